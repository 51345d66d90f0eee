"""Users' own methods."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._objectives import Objective, Point
from .steps import Memory, Method, Step
from .view import ObjectiveView


class OwnMethod(Method):
    """A user's callable, which takes an objective and yields iterates."""

    def __init__(self, function: Callable[[Any], Iterable[Any]]) -> None:
        self.function = function

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        iterates = self.function(view := ObjectiveView(objective, start.theta))
        if not isinstance(iterates, Iterable) or hasattr(iterates, "shape"):
            raise TypeError(f"the method {self!r} must yield its iterates, not return {iterates!r:.60}")
        for theta in iterates:
            yield Step(view._point(theta))


def as_method(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        raise TypeError(f"method must be an instance: write {method.__name__}(), with the parentheses")
    if not callable(method):
        raise TypeError(
            f"method must be ENGD(), NGD(), GD(), Adam(), BFGS() or a generator function, not {method!r:.60}"
        )
    return OwnMethod(method)
