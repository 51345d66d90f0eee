"""What passes into a window, and from one window to the next."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple, Protocol

import numpy as np

from .._backend import HostArray
from .._geometry import Mesh
from .._language import Field
from .._resumable import resumable
from .._settings import Meshing, Remeshing
from .pointwise import Values
from .radau import Collocation


class Inputs(NamedTuple):
    """Of one march. It carries the derivatives in all its parameters."""

    tol: float
    parameters: Values
    guesses: Mapping[Field, float]
    """They choose among the solutions of algebraic equations."""

    @property
    def attainable_tol(self) -> float:
        """`tol=0` asks for round-off."""
        return max(self.tol, Meshing.round_off)


@resumable
class Sizes(NamedTuple):
    """Each has an entry for each field."""

    last: HostArray
    """In the last window."""
    floors: HostArray
    """A size that it is about to reach, where it starts from next to nothing."""
    peaks: HostArray
    changes: HostArray
    """In the last window, relative to its size."""

    @staticmethod
    def first(sizes: HostArray) -> "Sizes":
        return Sizes(sizes, *np.zeros((3, len(sizes))))


@resumable
class Concessions(NamedTuple):
    """Errors above the tolerance that are allowed in space, as less would take too long."""

    to_size: float = 0.0
    """The least for which a mesh is affordable."""
    to_windows: float = 0.0
    """The least for which the windows are, where a kink travels or rough waves ring."""
    past: float = 0.0
    """What they have cost so far, over space and time."""
    lately: float = 0.0
    """The cells' recent error in the L² norm, by which a field still shifts on other cells."""
    rough: int = 0
    share: float = 0.0
    """How many windows in a row were rough in time and hardly shrank, and the share of the first of them."""


@resumable
class Front(NamedTuple):
    """All that a march needs in order to carry on exactly."""

    time: float
    meshes: tuple[Mesh, ...]
    """One for each space."""
    state: HostArray
    """(1 + parameters) × depths × coefficients: the values, and their derivatives in the parameters."""
    sizes: Sizes
    concessions: Concessions = Concessions()
    length: float = inf
    """For the next window to try."""
    ideal: float = 0.0
    """The length that the last window should have had."""
    rounds: int = 0
    """Of refinement, in the window that is being tried."""
    forced: int = 0
    """How many windows in a row were too short to be shortened, and missed their tolerance."""

    @property
    def is_steep(self) -> bool:
        return bool(min(mesh.shares.min() for mesh in self.meshes) < Remeshing.thinnest)


class Window(NamedTuple):
    start: float
    end: float
    meshes: tuple[Mesh, ...]
    series: HostArray
    """(1 + parameters) × Legendre's degrees in time × coefficients."""
    energy: float
    """Half the square of its relative indicator, times its share of the whole time."""


class Span(NamedTuple):
    """A window to be tried."""

    end: float
    times: HostArray
    """At which to take given functions: just after the start, and at the nodes."""
    share: float
    """Of the whole time."""
    age: float
    """The share from the last onset to its end. An onset is the start, or a jump in the data."""
    is_shortest: bool

    @property
    def is_onset(self) -> bool:
        return self.age == self.share


class Attempt(NamedTuple):
    front: Front
    """At the window's end, or else at its start with what has been learnt."""
    excess: HostArray | None = None
    """The size of each degree in time over its tolerance; None if Newton's method failed."""
    window: Window | None = None
    """If it is accepted."""


def is_resolved(excess: HostArray) -> bool:
    """By the last two degrees, as a symmetric field has only every other."""
    return bool(excess[-2:].max() <= 1)


class WindowSolver(Protocol):
    def first(self) -> Front: ...

    def attempt(self, front: Front, span: Span) -> Attempt: ...

    def carried(self, front: Front | None, meshes: tuple[Mesh, ...], levels: HostArray) -> Front:
        """A front, or else the first, on these meshes, for a window whose fields are about these `levels`."""

    def correction(
        self, front: Front, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray | None:
        """Newton's step in Y from the `levels` that start at this front, if that start moves by `change`."""
