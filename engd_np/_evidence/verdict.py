"""The evidence for a result, and the one function that judges it."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from math import inf, nan
from typing import NamedTuple

from .._core import Status
from .._io.record import Estimate, Record

ACCURATE = 1e-3
"""The largest estimated error of a success. It is a digit from both a wrong answer and a good one."""
FINAL = Status.converged, Status.stalled
"""No larger budget would change a run that has ended so."""


class Finding(Enum):
    """What the search for a better solution has found."""

    ESTIMATED = auto()
    FITTED = auto()
    """No equation determines an unknown, so there is no better solution to look for than a minimum."""
    UNCHECKED = auto()
    """There is no richer space to look in. Small residuals may hide any error, so the run is no success."""
    OUT_OF_TIME = auto()
    """`max_time` ended the estimate. It might have shown a failure, so the run is no success."""
    FAR = auto()
    """The residuals are so large that they settle the verdict."""
    UNRESOLVED = auto()
    """The richer space leaves most of the residual as it is."""
    HIDDEN = auto()
    """A term has a narrow feature that neither the solution nor the richer space has met."""
    WRONG_SPACE = auto()
    """The solution may be unbounded at a corner, in a way that no continuous field comes near."""
    NO_SOLUTION = auto()
    """The richer space leaves all of it."""
    NO_MINIMUM = auto()
    NOT_UNIQUE = auto()
    OUT_OF_TURN = auto()
    """The richer space has a nearer eigenmode that the result lacks."""


def no_estimate() -> None:
    return None


class Evidence(NamedTuple):
    finding: Finding
    error: float = nan
    """The largest error of an unknown, relative to its variation."""
    estimate: Callable[[], Estimate | None] = no_estimate
    is_deferred: bool = False
    """Whether that has yet to be worked out, as the verdict is clear without it. `error` is then only a bound."""
    worst: int = 0
    """The unknown with that error."""
    place: Mapping[str, float] = {}
    """Where it is largest."""
    free: tuple[int, ...] = ()
    """The unknowns that can change without any term noticing."""
    is_level: bool = False
    """Whether they can do so only by constants."""
    doubt: float = 0.0
    """The error of the solution from which the reference was corrected."""
    is_extrapolated: bool = False
    """Whether that correction left much of the residual, as at a singularity, and was lengthened by a rule of thumb."""
    why: str = ""
    """Why it is unchecked."""
    remedy: str = ""
    """What would let it be checked."""
    unjudged: tuple[int, ...] = ()
    """The equations that the estimate leaves out, so that their residuals must speak for them."""
    is_conditional: bool = False
    """Whether the estimate takes what was fitted as given, so that the fit must be stationary too."""
    equations_hold: bool = True
    """False if residuals on fresh points speak against the result."""
    is_stationary: bool = True
    """False if what is being minimised can still fall."""
    is_falling: bool = False
    """Whether a misfit still falls. It is then a success only if it is negligible already."""
    idle: tuple[int, ...] = ()
    """The parameters on a plateau: the terms have no slope in them, which says nothing of a minimum."""
    is_local: bool = False
    """Whether `error` is relative to the unknown's size at that place, as it has decayed there."""

    @property
    def is_accurate(self) -> bool:
        return self.finding is Finding.ESTIMATED and self.error <= ACCURATE

    @property
    def rests_on_fit(self) -> bool:
        """Whether only stationarity shows that the fit has ended."""
        return self.finding is Finding.FITTED or self.is_conditional


class UncheckableError(Exception):
    """There is no richer space in which to look for a better solution."""

    def __init__(self, why: str, remedy: str = "") -> None:
        super().__init__(why)
        self.remedy = remedy


def unchecked(why: str, remedy: str) -> Evidence:
    return Evidence(Finding.UNCHECKED, why=why, remedy=remedy)


def is_success(evidence: Evidence) -> bool:
    """Return the verdict, for every engine."""
    is_close = evidence.is_accurate or evidence.finding is Finding.FITTED
    return is_close and evidence.equations_hold and evidence.is_stationary and not evidence.idle


def with_verdict(record: Record, status: Status, evidence: Evidence, message: str) -> Record:
    estimate = evidence.estimate if evidence.is_deferred else evidence.estimate()
    if evidence.idle:  # on a plateau, Newton's step says nothing of the way to a minimum
        estimate = None
    if not is_success(evidence):  # standard errors are those about a minimum
        record = record._replace(errors={label: inf if error == inf else nan for label, error in record.errors.items()})
    return record._replace(status=status, success=is_success(evidence), message=message, estimate=estimate)


def stuck_above(status: Status, tol: float) -> float:
    """Return the residual above which the run was stuck, as neither a budget nor `tol` ended it."""
    return {Status.converged: tol, Status.stalled: 0.0}.get(status, inf)
