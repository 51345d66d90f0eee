"""What a model of a field offers: its derivatives in x, and theirs in θ."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._backend import Array, Backend, HostArray, Namespace
from .._geometry import Indices, Mesh

Orders: TypeAlias = tuple[int, ...]
"""A multi-index α: how often to differentiate in each coordinate."""


class Tile(NamedTuple):
    """The tangents of one cell's weights, at those points where they don't vanish."""

    cell: int
    rows: Indices
    matrix: Array


class Tangents(Protocol):
    """The P × N matrix ∂/∂θ of Σ_α a_α(x_n)·∂^α u(x_n), not yet formed.

    Those of a model with a `partition` also have `tiles()`.
    """

    def fill(self, out: Array, block: slice) -> None:
        """Write the rows of one of the model's `blocks`."""

    def vjp(self, weights: Array) -> Array:
        """The matrix times a vector over the points."""

    def jvp(self, direction: Array) -> Array:
        """Its transpose times a vector over θ."""


class Jet(Protocol):
    """The derivatives of a model at one θ and N points."""

    @property
    def values(self) -> Mapping[Orders, Array]: ...

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Tangents:
        """Differentiate in θ the combination with these coefficients a_α(x_n)."""


class Sampler(Protocol):
    """A model bound to fixed points and derivatives."""

    def __call__(self, theta: Array) -> Jet: ...


MODELS: dict[str, type["Model"]] = {}
"""Every model, by its name in files."""


class Model(ABC):
    """A parametrisation of an unknown. Step rules see only the properties here, never which model it is."""

    saved_fields: ClassVar[Mapping[str, str]]
    """Its constructor's arguments, which are its attributes too, by their names in files."""

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if saved_as:
            MODELS[saved_as] = cls

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        """Bind to `points`, which has one row for each coordinate."""

    @property
    def is_redundant(self) -> bool:
        """Whether it has weights to spare, so that its Gram matrix is singular by design."""
        return False

    @property
    def partition(self) -> tuple[Mesh, Indices] | None:
        """If each weight acts in one cell alone: the mesh, and where in θ each cell starts and the last ends."""
        return None

    def describe(self) -> str:
        """For users."""
        return f"a model with {self.size:,} parameters"

    def draw(self, rng: np.random.Generator) -> HostArray:
        """Starting weights, where the user gives none."""
        return np.zeros(self.size)

    def blocks(self, limit: int) -> Iterator[slice]:
        """Split θ into runs of about `limit` entries that can be filled separately."""
        yield slice(0, self.size)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        """How many numbers a jet or its tangents hold for each point."""
        return self.size

    def amplitudes(self) -> HostArray:
        """1 for the weights in which it is known to be linear, and 0 for the others."""
        return np.zeros(self.size)

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        """The size of a change of each weight that would count as large."""
        return xp.ones(self.size) if self.is_redundant else abs(theta)

    def pooled(self, values: Array, xp: Namespace) -> Array:
        """For each weight, the root mean square of these values over the weights that share its unit."""
        return abs(values)

    def damping_scales(self, theta: Array, effects: Array, xp: Namespace) -> Array | float:
        """How much to damp each weight, relative to the others. `effects` are their tangents' squared norms."""
        return 1.0

    @property
    def is_logarithm(self) -> bool:
        """Whether its one weight is the logarithm of its value."""
        return False

    @property
    def bounds(self) -> tuple[float, float]:
        """On each of its weights."""
        return -np.inf, np.inf
