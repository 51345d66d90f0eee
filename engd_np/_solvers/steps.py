"""What a method hands to the loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any, NamedTuple, TypeAlias

from .._objectives import Objective, Point

Memory: TypeAlias = Mapping[str, Any]
"""The numbers and arrays from which a method can carry on exactly."""


class Step(NamedTuple):
    point: Point
    memory: Memory = {}  # noqa: RUF012  (never changed in place)
    remaining: float = inf
    """The relative distance from a solution, which `tol` bounds."""
    is_best: bool = False
    """The method vouches for this point, even if rounding gave it a higher energy."""


class Method(ABC):
    """A method only proposes steps. It ends its iterator when it can find no more."""

    @abstractmethod
    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]: ...

    def _prepare(self, objective: Objective) -> None:  # noqa: B027  (most methods fit anywhere)
        """Refuse a size that can't fit."""
