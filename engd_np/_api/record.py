"""The plain data of a solution: all that is saved."""

from dataclasses import dataclass, field
from typing import Any

from .._backend import HostArray
from .._solvers import Track
from .._strategy import Plan, Snapshot


@dataclass(frozen=True)
class Identity:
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


@dataclass(frozen=True)
class Record:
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
    errors: dict[str, Any] = field(default_factory=dict)
    """The standard error of each parameter."""
