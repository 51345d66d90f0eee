"""What every model offers. A model is a space of functions, or a curved family of them, with coordinates θ.

It tabulates its functions' derivatives at points, and the tangents of those in θ. Other code goes by what it offers
here, and never asks of which kind it is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from .._backend import HOST, Array, Backend, HostArray, Indices, Namespace

if TYPE_CHECKING:
    from .._geometry import Mesh

Orders: TypeAlias = tuple[int, ...]
"""A multi-index α: how often to differentiate in each coordinate."""


_POINTS_AT_ONCE = 2**15
"""The tables of polynomials at so many points take some tens of megabytes."""


class Bulk(NamedTuple):
    """A normal distribution in a model's unbounded coordinates."""

    centre: HostArray
    factor: HostArray
    """Its covariance is factor·factorᵀ."""

    def placed(self, offsets: HostArray) -> HostArray:
        """Return the images of points from the standard normal distribution."""
        return np.asarray(self.centre[:, None] + self.factor @ offsets)

    def offsets_of(self, points: HostArray) -> HostArray:
        return np.asarray(np.linalg.solve(self.factor, points - self.centre[:, None]))

    def stretch_to(self, other: "Bulk") -> float:
        """Return the greatest factor by which another is wider, in any direction."""
        return float(np.linalg.norm(np.linalg.solve(self.factor, other.factor), 2))


class Tangents(Protocol):
    """The P × N matrix ∂/∂θ of Σ_α a_α(x_n)·∂^α u(x_n), not yet formed.

    Those of a `MeshModel` also have `tiles()`.
    """

    def fill(self, out: Array, block: slice) -> None:
        """Write the rows of one of the model's `blocks`."""

    def vjp(self, weights: Array) -> Array:
        """Return the matrix times a vector over the points."""

    def jvp(self, direction: Array) -> Array:
        """Return its transpose times a vector over θ."""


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
    """A parametrisation of an unknown. Only `size`, `at` and `saved_fields` have no default."""

    is_redundant = False
    """Whether it has weights to spare, so that its Gram matrix is singular by design."""
    is_linear = False
    """Whether it is a fixed basis that spans a field, so that no training could improve its functions."""
    is_logarithm = False
    """Whether its one weight is the logarithm of its value."""
    is_positive = False
    """Whether it is an exponential, so that an equation that is homogeneous in it may be divided by it."""
    can_grow = False
    """Whether it is a composite network, which the library may enlarge on scattered points."""
    is_users_function = False
    """Whether it calls a function of the user's, which files don't hold and which may be tied to the device."""
    needs_problem = False
    """Whether its values come from the problem's equations, which files don't hold."""
    is_finished = True
    """Whether it has values throughout its domain."""
    can_be_trained = True
    """Whether a solve on networks can carry on with it. Otherwise a network is fitted to its values."""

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
    def meshed(self) -> "MeshModel | None":
        """What it offers if it is on a mesh."""
        return None

    @property
    def knob_axes(self) -> tuple[int, ...]:
        """Those along which it is one polynomial on a sparse grid."""
        return ()

    @property
    def bulk(self) -> Bulk | None:
        """Where it is not negligible, if it decays on all of space."""
        return None

    def following(self, theta: HostArray) -> tuple["Model", HostArray]:
        """Return it with the `bulk` that it has at this θ. If it `is_positive`, a constant factor may change."""
        return self, theta

    def core(self, theta: HostArray) -> tuple["Model", HostArray]:
        """Return the model that is under its envelope, if it has one, and otherwise itself."""
        return self, theta

    def with_core(self, theta: HostArray, core: tuple["Model", HostArray]) -> tuple["Model", HostArray]:
        return core

    def framed(self, means: Mapping[int, float], spreads: Mapping[int, float]) -> "Model":
        """Return a new network with its inputs scaled for points that lie so along some unbounded axes."""
        return self

    def typical_size(self) -> float:
        """Return the size of the variation for which it is scaled, or 0 if it knows of none."""
        return 0.0

    def level(self) -> float:
        """Return the value about which it varies."""
        return 0.0

    def serves(self, hidden: tuple[int, ...] | None, activation: str | None) -> bool:
        """Return whether it can start a field that asks for a network with these widths and this activation."""
        return hidden is None and activation is None

    def shrunk(self, theta: HostArray, factor: float) -> HostArray:
        """Return θ with the variation multiplied by a factor, if that variation is only a random start."""
        return theta

    def values(self, theta: HostArray, points: HostArray) -> HostArray:
        """Return its values on the host, for each θ along the last axis."""
        orders = (0,) * len(points)
        found = []
        for some_points in np.array_split(points, 1 + points.shape[1] // _POINTS_AT_ONCE, axis=1):
            sampler: Any = self.at(some_points, [orders], HOST)
            found.append([sampler(one).values[orders] for one in theta.reshape(prod(theta.shape[:-1]), self.size)])
        return np.concatenate(found, axis=1).reshape(*theta.shape[:-1], -1)

    def describe(self) -> str:
        """Return a few words on it, for users."""
        return f"a model with {self.size:,} parameters"

    def draw(self, rng: np.random.Generator) -> HostArray:
        """Return starting weights, for where the user gives none."""
        return np.zeros(self.size)

    def blocks(self, limit: int) -> Iterator[slice]:
        """Split θ into runs of about `limit` entries that can be filled separately."""
        yield slice(0, self.size)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        """Return how many numbers a jet or its tangents hold for each point."""
        return self.size

    def amplitudes(self) -> HostArray:
        """Return 1 for the weights in which it is known to be linear, and 0 for the others."""
        return np.zeros(self.size)

    def nearly_linear(self) -> HostArray:
        """Return 1 for the weights whose tangents hold over an undamped step, and 0 for the others."""
        return self.amplitudes() if self.is_redundant and not self.is_users_function else np.ones(self.size)

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        """Return the size of a change of each weight that would count as large."""
        return xp.ones(self.size) if self.is_redundant else abs(theta)

    def pooled(self, values: Array, xp: Namespace) -> Array:
        """Return for each weight the root mean square of these values over the weights that share its unit."""
        return abs(values)

    def damping_scales(self, theta: Array, effects: Array, xp: Namespace) -> Array | float:
        """Return how much to damp each weight, relative to the others. `effects` are their tangents' squared norms."""
        return 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        """Those on each of its weights."""
        return -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class MeshModel(Model):
    """u = offset + scale·Σ θₖφₖ, where each φₖ acts in one cell of a mesh."""

    mesh: "Mesh"
    offset: float = 0.0
    scale: float = 1.0

    is_linear = True
    can_be_trained = False
    saved_fields: ClassVar[Mapping[str, str]] = {"mesh": "mesh", "offset": "offset", "scale": "scale"}

    @property
    @abstractmethod
    def starts(self) -> Indices:
        """Where in θ each cell starts, and where the last ends."""

    @abstractmethod
    def constant(self) -> HostArray:
        """Return the θ for which Σ θₖφₖ = 1."""

    @abstractmethod
    def embedded(self, theta: HostArray, mesh: "Mesh") -> HostArray:
        """Return θ for the same cells with other degrees. Lower ones cut its series short."""

    @abstractmethod
    def differentiated(self, theta: HostArray, orders: Orders) -> tuple[Self, HostArray]:
        """Return a derivative, exactly, on the same mesh."""

    @property
    def time_axis(self) -> int | None:
        """The axis along which its cells change from one window to the next, if they do."""
        return None

    @property
    def times_reached(self) -> tuple[float, float]:
        """The range along the `time_axis` in which it has values."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def meshed(self) -> "MeshModel":
        return self

    def on(self, mesh: "Mesh") -> Self:
        """Return the same kind of model, in the same units, on another mesh."""
        return replace(self, mesh=mesh)

    def rescaled(self, theta: HostArray, factor: float) -> tuple[Self, HostArray]:
        """Return the same function with its scale multiplied by a factor."""
        return replace(self, scale=self.scale * factor), theta / factor

    def typical_size(self) -> float:
        return self.scale

    def level(self) -> float:
        return self.offset

    def serves(self, hidden: tuple[int, ...] | None, activation: str | None) -> bool:
        """Any network can be fitted to it."""
        return True

    def amplitudes(self) -> HostArray:
        return np.ones(self.size)
