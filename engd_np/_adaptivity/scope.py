"""What the library may change during a solve, which follows from the method and from `adapt=`."""

from enum import Enum, auto
from typing import Any, NamedTuple

from .._core import Method
from .._methods import ENGD, FixedENGD
from .enforcement import Fixed, Penalised
from .phase import Phase

REVIEW_INTERVAL = 10
"""A review costs an iteration or so, and this keeps the reviews to a small share."""

_SLOW_REVIEW_INTERVAL = 100
"""The other methods need many iterations to settle."""
_INTERVAL_BESIDE_DATA = 2
"""With more steps between updates of the multipliers, a network would chase the noise."""


class Scope(Enum):
    MULTIPLIERS = auto()
    PENALTIES = auto()
    EVERYTHING = auto()


class Adaptivity(NamedTuple):
    """A method, and the `adapt` that it was given."""

    method: Method[Any]
    adapt: bool | None

    @property
    def _damps_itself(self) -> bool:
        return isinstance(self.method, ENGD) and self.method.damping is None

    @property
    def scope(self) -> Scope:
        if self.adapt is None and not isinstance(self.method, FixedENGD):
            return Scope.EVERYTHING if self._damps_itself else Scope.PENALTIES
        return Scope.EVERYTHING if self.adapt else Scope.MULTIPLIERS

    @property
    def refines(self) -> bool:
        """Whether it may put the fields on cells and refine them."""
        return self.scope is Scope.EVERYTHING and self._damps_itself and not getattr(self.method, "step", None)

    @property
    def interval(self) -> int:
        return REVIEW_INTERVAL if self._damps_itself else _SLOW_REVIEW_INTERVAL

    def phase_for_fixed_models(self) -> Phase:
        """Return the phase that enforces the equations, and leaves models and points as they are."""
        if self.scope is Scope.MULTIPLIERS:
            return Fixed(self.interval, _INTERVAL_BESIDE_DATA if self._damps_itself else self.interval)
        return Penalised(self.interval)
