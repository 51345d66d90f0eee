"""What a callback sees."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._backend import Backend, HostArray
from .._models import Approximation

if TYPE_CHECKING:
    from .._assembly.statement import Statement
    from .._language import Points
    from .._results.evaluation import Fields


@dataclass(frozen=True, eq=False)
class State:
    """What a callback sees after an iteration. Call it as you would a solution.

    Attributes:
        iteration: Its number.
        energy: The sum of the terms.
    """

    iteration: int
    energy: float
    _snapshot: Callable[[], Approximation] = field(repr=False)
    """The iterate is put together only if it is looked at."""
    _statement: "Statement | None" = field(repr=False)
    _backend: Backend = field(repr=False)

    @cached_property
    def _approximation(self) -> Approximation:
        return self._snapshot()

    @cached_property
    def _fields(self) -> "Fields":
        from .._results.evaluation import Fields

        if not (statement := self._statement):
            return Fields(self._approximation, backend=self._backend)
        unknowns, labels = statement.unknowns, statement.labels
        return Fields(self._approximation, unknowns, labels, backend=self._backend, constants=statement.constants)

    @property
    def theta(self) -> HostArray:
        """The parameters θ."""
        return self._approximation.theta

    def __call__(self, expression: Any, points: "Points | None" = None, /, **coordinates: Any) -> Any:
        if self._fields.is_symbolic(points, coordinates):
            return self._fields.as_given(expression, coordinates)
        return self._fields.evaluate(expression, points, coordinates)
