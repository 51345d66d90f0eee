"""What passes from one window to the next."""

from math import inf
from typing import NamedTuple, Protocol

from .._backend import HostArray
from .._geometry import Mesh
from .._resumable import resumable


@resumable
class Front(NamedTuple):
    """All that a march needs in order to carry on exactly."""

    time: float
    meshes: tuple[Mesh, ...]
    """One for each space."""
    state: HostArray
    """(1 + parameters) × depths × coefficients: the values, and their derivatives in the parameters."""
    scales: HostArray
    """In space, each field's size in the last window."""
    floors: HostArray
    """A size that each field is about to reach, where it starts from next to nothing."""
    peaks: HostArray
    """The greatest size that each field has had."""
    changes: HostArray
    """Of each field in the last window, relative to its size."""
    length: float = inf
    """For the next window to try."""
    ideal: float = 0.0
    """The length that the last window should have had."""
    attainable: float = 0.0
    """The least error for which a mesh was affordable."""
    past: float = 0.0
    """The largest error, over space and time, that has been left for want of an affordable mesh."""
    rounds: int = 0
    """Of refinement, in the window that is being tried."""
    forced: int = 0
    """How many windows in a row were too short to be shortened, and missed their tolerance."""


class Window(NamedTuple):
    start: float
    end: float
    meshes: tuple[Mesh, ...]
    series: HostArray
    """(1 + parameters) × Legendre's degrees in time × coefficients."""
    energy: float
    """Half the squared size of its last coefficients, relative to the fields."""


class Span(NamedTuple):
    """A window to be tried."""

    end: float
    times: HostArray
    """At which to take given functions: just after the start, and at the nodes."""
    slack: float
    """The whole span over the time since the last onset: the start, or a jump in the data."""
    is_onset: bool
    is_shortest: bool


class Attempt(NamedTuple):
    front: Front
    """At the window's end, or else at its start with what has been learnt."""
    excess: HostArray | None = None
    """The size of each degree in time over its tolerance; None if Newton's method failed."""
    window: Window | None = None
    """If it is accepted."""


class WindowSolver(Protocol):
    count: int
    """Of the nodes in time."""

    def first(self) -> Front: ...

    def attempt(self, front: Front, span: Span) -> Attempt: ...
