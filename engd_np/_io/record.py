"""The plain data of a solution: all that is saved."""

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backend import HostArray
from .._models import Approximation
from .._nesting import Nesting

if TYPE_CHECKING:
    from .._assembly.discretisation import Discretisation
    from .._assembly.terms import ProblemPoint


class Estimate(NamedTuple):
    """The error of a solution. That of any expression is its distance from its value in a better solution."""

    reference: Approximation
    relative: float
    """The largest relative L² distance of an unknown."""
    constants: tuple[float, ...] = ()
    """Their values in the better solution, if one of them was solved for, as at a fold."""


class Rates(NamedTuple):
    """The derivatives of a solution's unknowns in one constant."""

    constant: int
    """Its place among the problem's constants."""
    approximation: Approximation


class Signature(NamedTuple):
    """Enough of a problem to recognise it again, and to evaluate its models without it."""

    fingerprint: Mapping[str, Any]
    """That of its numbers, as JSON, with a `version` of its own."""
    terms: tuple[str, ...] = ()
    structure: tuple[str, ...] = ()
    """Its kinds of terms and unknowns, which a change of coefficients keeps."""
    labels: tuple[str, ...] = ()
    named: tuple[bool, ...] = ()
    bounds: tuple[dict[str, list[float]], ...] = ()
    """That of each unknown's own coordinates."""
    groups: Mapping[str, list[int]] = {}
    """The places among `terms` of each term as it was written. Files of the first release have only scalar ones."""
    compounds: Mapping[str, list[Any]] = {}
    """The axes of each tensor or complex unknown, and whether it is complex."""
    unbounded: tuple[str, ...] = ()
    """The coordinates that run over the whole line. Their bounds only say where the solution is wanted."""
    constants: tuple[tuple[str | None, float], ...] = ()
    """The name and the value of each `Constant`, in order of appearance. The rest is of the problem with those."""
    solids: tuple[str, ...] = ()
    """The construction of each unknown's domain, as JSON, or "" if it has no solid. Files of version 2 have none."""


class Record(NamedTuple):
    theta: HostArray
    energy: float
    route: str | None
    history: HostArray
    """Columns: energy, seconds."""
    method: Mapping[str, Any]
    signature: Signature
    state: Any = None
    """From which to resume exactly; None if another version saved it."""
    discretisation: "Discretisation | None" = None
    """That of a `Problem`, at this θ."""
    adapt: bool | None = None
    status: str = "stopped"
    success: bool = False
    message: str = "This is a checkpoint of an unfinished run, so it has no verdict. Carry on with start=solution."
    report: tuple[str, ...] = ()
    """A line on each term."""
    errors: Mapping[str, float] = {}
    """The standard error of each parameter."""
    nesting: Nesting | None = None
    """That of `x`, unless that is θ itself."""
    estimate: Estimate | Callable[[], Estimate | None] | None = None
    """That of the error. A function stands for one that waits until it is asked for."""
    tol: float = 0.0
    """That which was asked for. Files of the first two releases don't say."""
    is_mode: bool = False
    """Whether it is an eigenmode, whose norm no term states."""
    rates: tuple[Rates, ...] = ()
    """Its derivatives in some constants, as far as they came with the solve."""
    rows: int | None = None
    """That of A, for the suite. No file holds it."""
    work: float = 0.0
    """About what the run has cost, for one that is a part of another. No file holds it."""
    point: "ProblemPoint | None" = None
    """Its equations on cells, with their last factors. They are large, so no solution keeps them."""

    @property
    def approximation(self) -> Approximation:
        """A plain function has θ, but no models."""
        return Approximation(self.discretisation.models if self.discretisation else (), self.theta)

    def settled(self) -> "Record":
        """Return it with that estimate worked out. If that fails, warn and return it with none."""
        if not callable(self.estimate):
            return self
        try:
            with np.errstate(all="ignore"):
                return self._replace(estimate=self.estimate())
        except Exception as error:  # the solution must still be printed, saved and pickled
            warnings.warn(
                f"there is no error estimate, as it failed with {type(error).__name__}: {error}", stacklevel=2
            )
            return self._replace(estimate=None)


class BranchRecord(NamedTuple):
    solutions: tuple[Record, ...]
    constant: int
    """The place of the one that was followed, among the problem's constants."""
    folds: tuple[int, ...]
    """Their places among the solutions."""
    success: bool
    message: str
