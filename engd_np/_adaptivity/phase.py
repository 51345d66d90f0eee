"""A phase is a frozen state that reviews the run, and says what happens next.

Every decision rests on iterates and counted work, never on the clock or the budget.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

from .._backend import HostArray
from .._core import Status
from .._discretisation import Discretisation
from .diagnostics import Candidate, Diagnostics


class Refinement(NamedTuple):
    """Another objective, and where to start on it."""

    chosen: Discretisation
    theta: HostArray
    caution: float | None = None
    """The factor on the method's damping, or None to start the method afresh."""
    rebalance: bool = False
    """Whether to weight the equations anew."""
    least_damping: float = 0.0
    state: Any = None
    """For a method that starts afresh."""


Decision: TypeAlias = tuple["Phase", Refinement | Status | None]
"""The next phase, and what to do: change the objective, stop, or (None) carry on."""


class Phase(Protocol):
    @property
    def interval(self) -> float:
        """The iterations between reviews."""

    @property
    def incumbent(self) -> Candidate | None:
        """The iterate that has done best on fresh points."""

    def review(self, now: Diagnostics) -> Decision: ...
