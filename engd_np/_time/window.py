"""What passes into a window, and from one window to the next."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple, Protocol

import numpy as np

from .._assembly.evaluator import Values
from .._backend import HOST, Backend, HostArray
from .._cells.refinement import ROUND_OFF
from .._geometry import Mesh
from .._language import Field
from .._resumable import resumable
from .radau import Collocation

UNDERFLOW = 1e-290
"""Near underflow, relative accuracy ends."""
ROUGH_TAIL = 1e-3
"""A window whose last coefficients are below this share of a field shows the field's size."""
_THINNEST = 1e-6
"""A cell under this share of its space holds a shock."""


class Inputs(NamedTuple):
    """Those of one march. It carries the derivatives in all its parameters."""

    tol: float
    parameters: Values
    guesses: Mapping[Field, float]
    """They choose among the solutions of algebraic equations."""
    backend: Backend = HOST
    """That of the windows in space. Ordinary equations have too little in a window to leave the host."""

    @property
    def attainable_tol(self) -> float:
        """`tol=0` asks for round-off."""
        return max(self.tol, ROUND_OFF)


@resumable
class FieldSizes(NamedTuple):
    """Each has an entry for each field."""

    last: HostArray
    """Its size in the last window."""
    floors: HostArray
    """A size that it is about to reach, where it starts from next to nothing."""
    peaks: HostArray
    changes: HostArray
    """Its change in the last window, relative to its size."""

    @staticmethod
    def first(sizes: HostArray) -> "FieldSizes":
        return FieldSizes(sizes, np.zeros_like(sizes), np.zeros_like(sizes), np.zeros_like(sizes))


@resumable
class RelaxedTolerances(NamedTuple):
    """Errors above the tolerance that are allowed in space, as less would take too long."""

    to_size: float = 0.0
    """The least for which a mesh is affordable."""
    to_windows: float = 0.0
    """The least for which the windows are, where a kink travels or rough waves ring."""
    past: float = 0.0
    """The error that they have caused so far, over space and time."""
    lately: float = 0.0
    """The cells' recent error in the L² norm, by which a field still shifts on other cells."""
    rough: int = 0
    """How many windows in a row were rough in time, and hardly shrank."""
    share: float = 0.0
    """The share of the whole time that the first of them took."""
    work: float = 0.0
    """That of all windows so far, with those that were rejected."""
    recent_work: float = 0.0
    recent_share: float = 0.0
    """The work of the last few windows, and their share of the whole time."""


@resumable
class MatrixOrigin(NamedTuple):
    """The window for which a matrix was made. A resumed march makes the same one again from it."""

    state: HostArray
    length: float
    times: HostArray
    sizes: HostArray

    def is_same(self, other: "MatrixOrigin") -> bool:
        return self.length == other.length and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in ("times", "sizes", "state")
        )


@resumable
class WindowStart(NamedTuple):
    """All that a march needs in order to carry on exactly."""

    time: float
    meshes: tuple[Mesh, ...]
    """One for each space."""
    state: HostArray
    """(1 + parameters) × depths × coefficients: the values, and their derivatives in the parameters."""
    sizes: FieldSizes
    relaxed: RelaxedTolerances = RelaxedTolerances()
    length: float = inf
    """The length for the next window to try."""
    ideal: float = 0.0
    """The length that the last window should have had."""

    forced: int = 0
    """How many windows in a row were too short to be shortened, and missed their tolerance."""
    origin: MatrixOrigin | None = None
    """That of the last matrix on these meshes, if it may serve again."""

    @property
    def is_steep(self) -> bool:
        return bool(min(mesh.shares.min() for mesh in self.meshes) < _THINNEST)


class Window(NamedTuple):
    start: float
    end: float
    meshes: tuple[Mesh, ...]
    series: HostArray
    """(1 + parameters) × Legendre's degrees in time × coefficients."""
    energy: float
    """Half the square of its relative indicator, times its share of the whole time."""

    def nodes(self, order: int) -> int:
        """Return at how many it was collocated, for equations of this order in time."""
        return int(self.series.shape[1]) - order


class Span(NamedTuple):
    """A window to be tried."""

    end: float
    times: HostArray
    """Those at which to take given functions: just after the start, and at the nodes."""
    share: float
    """Its share of the whole time."""
    age: float
    """The share from the last onset to its end. An onset is the start, or a jump in the data."""
    is_shortest: bool

    @property
    def is_onset(self) -> bool:
        return self.age == self.share


class WindowAttempt(NamedTuple):
    start: WindowStart
    """That of the next window; or else of this one again, with what has been learnt."""
    excess: HostArray | None = None
    """The size of each degree in time over its tolerance; None if Newton's method failed."""
    window: Window | None = None
    """None unless it is accepted."""


def is_resolved(excess: HostArray) -> bool:
    """Go by the last two degrees, as a symmetric field has only every other."""
    return bool(excess[-2:].max() <= 1)


class WindowSolver(Protocol):
    precision: np.dtype
    """The type of the `levels` and the `times` of a correction."""

    def first(self) -> WindowStart: ...

    def attempt(self, start: WindowStart, span: Span) -> WindowAttempt: ...

    def carried(self, start: WindowStart | None, meshes: tuple[Mesh, ...], levels: HostArray) -> WindowStart:
        """Return a start, or else the first, on these meshes, for a window whose fields are about these `levels`."""

    def correction(
        self, start: WindowStart, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray | None:
        """Return Newton's step in Y from the `levels` that begin at this start, if that start moves by `change`."""
