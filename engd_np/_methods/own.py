"""Whatever is given as a method, users' own functions included."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, is_dataclass
from typing import Any

from .._core import Method, Objective, Point, Step
from .view import ObjectiveView


class OwnMethod(Method[None]):
    """A user's callable, which takes an objective and yields iterates."""

    def __init__(self, function: Callable[[Any], Iterable[Any]]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def _steps(self, objective: Objective, start: Point, state: None, tol: float) -> Iterator[Step]:
        iterates = self.function(view := ObjectiveView(objective, start.theta))
        if not isinstance(iterates, Iterable) or hasattr(iterates, "shape"):
            raise TypeError(f"the method {self.name} must yield its iterates, not return {iterates!r:.60}")
        for theta in iterates:
            yield Step(view._point(theta))


def as_method(method: Any) -> Method[Any]:
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        raise TypeError(f"method must be an instance: write {method.__name__}(), with the parentheses")
    if not callable(method):
        raise TypeError(
            f"method must be ENGD(), NGD(), GD(), Adam(), BFGS() or a generator function, not {method!r:.60}"
        )
    return OwnMethod(method)


def describe(method: Method[Any]) -> dict[str, Any]:
    """Return its public name and the options that it was given, by which a saved run recognises it."""
    options: dict[str, Any] = asdict(method) if is_dataclass(method) else {}
    name = method.name if isinstance(method, OwnMethod) else type(method).__name__
    return {"name": name, "options": {option: value for option, value in options.items() if value is not None}}


def settings_of(method: Method[Any]) -> str:
    """For people to read."""
    given = method.function if isinstance(method, OwnMethod) else method
    return repr(given) if is_dataclass(given) else str(describe(method)["name"])
