"""The plain data of a solution: all that is saved."""

from collections.abc import Mapping
from typing import NamedTuple

from .._backend import HostArray
from .._solvers import Track
from .._strategy import Plan, Snapshot


class Identity(NamedTuple):
    """Enough of a problem to recognise it again, and to evaluate its networks without it."""

    terms: tuple[str, ...] = ()
    structure: tuple[str, ...] = ()
    """Its kinds of terms and unknowns, which a change of coefficients keeps."""
    options: tuple[str, ...] = ()
    marks: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    named: tuple[bool, ...] = ()
    bounds: tuple[dict[str, tuple[float, float]], ...] = ()
    """Of each unknown's own coordinates."""


class Record(NamedTuple):
    theta: HostArray
    energy: float
    status: str
    success: bool
    message: str
    method: str
    route: str | None
    history: HostArray
    """Columns: energy, seconds."""
    identity: Identity
    progress: Snapshot | Track
    """Where to resume."""
    plan: Plan | None = None
    report: tuple[str, ...] = ()
    """A line on each term."""
    errors: Mapping[str, float] = {}
    """The standard error of each parameter."""
