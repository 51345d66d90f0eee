"""What a model of a field offers: its derivatives in x, and theirs in θ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias

from .._backend import Array, Backend, HostArray

Orders: TypeAlias = tuple[int, ...]
"""A multi-index α: how often to differentiate in each coordinate."""


class Tangents(Protocol):
    """The P × N matrix ∂/∂θ of Σ_α a_α(x_n)·∂^α u(x_n), not yet formed."""

    def fill(self, out: Array, block: slice) -> None:
        """Write the rows of one of the model's `blocks`."""

    def pull(self, weights: Array) -> Array:
        """The matrix times a vector over the points."""

    def push(self, direction: Array) -> Array:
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


class Model(Protocol):
    @property
    def size(self) -> int: ...

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        """Bind to `points`, which has one row for each coordinate."""

    def blocks(self, limit: int) -> Iterator[slice]:
        """Split θ into runs of about `limit` entries that can be filled separately."""

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        """How many numbers a jet or its tangents hold for each point."""
