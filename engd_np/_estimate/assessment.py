"""What an estimate shows."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from math import inf, nan
from typing import NamedTuple

from .._backend import HostArray
from .._core import Status
from .._models import Model
from .._settings import Verdict

FINAL = Status.converged, Status.stalled
"""No larger budget would change such a run."""


def stuck_above(status: Status, tol: float) -> float:
    """A larger residual is one that the run could not lower, as neither a budget nor `tol` ended it."""
    return {Status.converged: tol, Status.stalled: 0.0}.get(status, inf)


class Estimate(NamedTuple):
    """A better solution, the reference. An expression's error is its distance from its value there."""

    models: tuple[Model, ...]
    theta: HostArray
    relative: float
    """The largest relative L² distance of an unknown."""


class Finding(Enum):
    ESTIMATED = auto()
    UNCHECKED = auto()
    """There is no richer space to look in, so residuals are all that is known."""
    OUT_OF_TIME = auto()
    """`max_time` ended the estimate. It might have shown a failure, so the run is no success."""
    FAR = auto()
    """The residuals are so large that they settle the verdict."""
    UNRESOLVED = auto()
    """The richer space leaves most of the residual as it is,"""
    NO_SOLUTION = auto()
    """or all of it."""
    NO_MINIMUM = auto()
    NOT_UNIQUE = auto()


def no_estimate() -> None:
    return None


class Assessment(NamedTuple):
    finding: Finding
    error: float = nan
    """The largest of an unknown, relative to its variation."""
    estimate: Callable[[], Estimate | None] = no_estimate
    is_deferred: bool = False
    """Whether that has yet to be worked out, as the verdict is clear without it. `error` is then only a bound."""
    worst: int = 0
    place: Mapping[str, float] = {}
    """The unknown with that error, and where it is largest."""
    free: tuple[int, ...] = ()
    """The unknowns that can change without any term noticing,"""
    is_level: bool = False
    """and whether only by constants."""
    doubt: float = 0.0
    """The same error, of the solution from which the reference was corrected."""
    why: str = ""
    """Why it is unchecked."""

    @property
    def is_accurate(self) -> bool:
        return self.finding is Finding.ESTIMATED and self.error <= Verdict.accurate

    def for_record(self) -> Estimate | Callable[[], Estimate | None] | None:
        return self.estimate if self.is_deferred else self.estimate()


def unchecked(why: str) -> Assessment:
    return Assessment(Finding.UNCHECKED, why=why)
