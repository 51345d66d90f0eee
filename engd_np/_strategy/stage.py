"""All that a solve must remember in order to carry on exactly."""

from math import inf
from typing import NamedTuple

from .._backend import HostArray
from .._solvers import Track
from .plan import Plan


class Candidate(NamedTuple):
    """An iterate, with the plan that gives it meaning and its score on fresh points."""

    plan: Plan
    theta: HostArray
    score: float


class Notes(NamedTuple):
    """What the reviews have seen so far."""

    energies: tuple[float, ...] = ()
    """At the start of this objective, and at each review since."""
    champion: Candidate | None = None
    is_fresh: bool = False
    """The first stage, on waves, is still to come."""
    given: tuple[int, ...] = ()
    """Until then, the unknowns whose start is a guess or an earlier solution."""
    reserve: Candidate | None = None
    """During that stage, the start that it set aside."""
    work: float = 0.0
    """Arithmetic so far, in rough seconds. It is counted, not timed, so that runs repeat."""
    milestone: tuple[float, float] = (inf, 0.0)
    """The score and the work when the score last made a clear gain."""
    defect_at_growth: float = inf
    is_reshaped: bool = False
    restarts: int = 0
    rescales: int = 0
    stride: float = 0.0
    """How far the window of time grows at once; zero unless the run is marching in time."""
    foothold: Candidate | None = None
    """The last window of time that was solved."""
    previous: HostArray | None = None
    """The iterate before the last draw of points."""
    violation: float = inf
    """Of the equations, at the last update of their multipliers."""
    updates: int = 0
    is_enforced: bool = False


class Snapshot(NamedTuple):
    plan: Plan
    theta0: HostArray
    track: Track
    """In host arrays."""
    notes: Notes
