"""The default network for many dimensions: a polynomial, plus a small network on a few polynomial features.

    net(x) = p(x) + F(z(x))

What can be approximated at all in many dimensions has some structure. A sum or a quadratic form is a sparse
polynomial p. A ridge, a radial function or a product is a function of a few sparse polynomials z. So a neuron costs a
few weights and not one for each coordinate, and the network starts small.

θ lists the coefficients of p, then those of z monomial by monomial, and then the weights of F.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from .._backend import HOST, Array, Backend, HostArray, Indices
from .._models import Matrix, Model, Orders, Sampler
from .channels import Channels, channels_of
from .monomials import Monomials, MonomialTable
from .network import Network

_KEPT_ENTRIES = 4000
"""With more derivatives of monomials at each point, they are tabulated anew at each θ, to save the memory."""
_START = 0.1
"""A field starts with this share of its scale, as a nonlinear term may have no slope at a level one."""


class Weights(NamedTuple):
    polynomial: Any
    features: Any
    """Monomials × features."""
    neurons: Any

    def packed(self) -> HostArray:
        return np.concatenate([np.ravel(part) for part in self])


@dataclass(frozen=True, eq=False)
class Composite(Model, saved_as="composite"):
    terms: Indices
    """The degrees of the monomials of p."""
    inner_terms: Indices
    """Those of the monomials that the features share."""
    outer: Network | None
    """The network on the features, if there are any yet."""
    centre: tuple[float, ...]
    half_width: tuple[float, ...]
    """Along an unbounded coordinate it is the standard deviation of the points."""
    is_unbounded: tuple[bool, ...]
    peaking: tuple[float, ...]
    """Along each bounded coordinate, the points have a density like (1 − x²) to this power."""
    offset: float = 0.0
    scale: float = 1.0

    is_redundant = True
    can_grow = True
    saved_fields: ClassVar[Mapping[str, str]] = {
        name: name for name in ("terms", "inner_terms", "outer", "centre", "half_width", "peaking", "offset", "scale")
    } | {"unbounded": "is_unbounded"}

    @cached_property
    def monomials(self) -> tuple[Monomials, Monomials]:
        """Those of p, and those of z."""
        axes = self.is_unbounded, self.peaking
        return Monomials(self.terms, *axes), Monomials(self.inner_terms, *axes)

    @property
    def features(self) -> int:
        return self.outer.dimension if self.outer else 0

    @property
    def size(self) -> int:
        return len(self.terms) + len(self.inner_terms) * self.features + (self.outer.size if self.outer else 0)

    def unpack(self, theta: Any) -> Weights:
        """θ may have more axes, which stay the last."""
        first, second = len(self.terms), len(self.terms) + len(self.inner_terms) * self.features
        features = theta[first:second].reshape(len(self.inner_terms), self.features, *theta.shape[1:])
        return Weights(theta[:first], features, theta[second:])

    def describe(self) -> str:
        polynomial = f"a polynomial of {len(self.terms):,} terms"
        return (
            f"{polynomial}, plus {self.outer.describe()} on {len(self.inner_terms):,} more"
            if self.outer
            else polynomial
        )

    def typical_size(self) -> float:
        return self.scale

    def level(self) -> float:
        return self.offset

    def amplitudes(self) -> HostArray:
        marks = np.zeros(self.size)
        weights = self.unpack(marks)
        weights.polynomial[:] = 1
        weights.neurons[:] = self.outer.amplitudes() if self.outer else ()
        return marks

    def draw(self, rng: np.random.Generator) -> HostArray:
        return rng.normal(0, _START / self.size**0.5, self.size)

    def shrunk(self, theta: HostArray, factor: float) -> HostArray:
        return np.asarray(np.where(self.amplitudes(), factor * theta, theta))

    def gradients(self, theta: HostArray, points: HostArray) -> HostArray:
        """Return them on the host, as coordinates × points."""
        slopes = list(map(tuple, np.eye(len(points), dtype=int).tolist()))
        values = self.at(points, slopes, HOST)(HOST.asarray(theta)).values
        return np.array([values[alpha] for alpha in slopes])

    def framed(self, means: Mapping[int, float], spreads: Mapping[int, float]) -> "Composite":
        centre = tuple(means.get(axis, old) for axis, old in enumerate(self.centre))
        half_width = tuple(spreads.get(axis, old) for axis, old in enumerate(self.half_width))
        return replace(self, centre=centre, half_width=half_width)

    def inputs(self, points: HostArray) -> HostArray:
        return np.asarray((points - np.array(self.centre)[:, None]) / np.array(self.half_width)[:, None])

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        return _Sampler(self, points, channels_of(tuple(orders)), backend)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        channels = channels_of(tuple(orders))
        entries = sum(len(monomials.plan(channels).monomials) for monomials in self.monomials)
        return entries + len(channels.axes) * (self.features + 1) + self.size


def units_of(channels: Channels, half_width: Sequence[float]) -> HostArray:
    """Return the factor that takes each channel from the coordinates of a frame to the user's own."""
    return np.asarray(np.prod(np.power(half_width, -np.array(channels.orders, dtype=float)), axis=1))


class _Sampler:
    def __init__(self, network: Composite, points: HostArray, channels: Channels, backend: Backend) -> None:
        self.network = network
        self.channels = channels
        self.backend = backend
        self.units = backend.asarray(network.scale * units_of(channels, network.half_width)[channels.of_wanted, None])
        self.centres = backend.asarray(np.array(network.outer.centre if network.outer else ())[:, None])
        self._inputs = backend.asarray(network.inputs(points))
        self._kept: list[MonomialTable] = []

    def tables(self) -> list[MonomialTable]:
        tables = self._kept or [
            one.tabulated(self._inputs, self.channels, self.backend) for one in self.network.monomials
        ]
        if sum(len(table.entries) for table in tables) <= _KEPT_ENTRIES:
            self._kept = tables
        return tables

    def __call__(self, theta: Array) -> "_Jet":
        return _Jet(self, theta)


@cache
def _entries(features: int, order: int) -> tuple[list[Orders], list[Indices]]:
    """Return all derivatives in the features up to this order, and which of them is each entry of ∇^m F."""
    orders: dict[Orders, int] = {}
    entries = []
    for rank in range(order + 1):
        counted = (tuple(map(axes.count, range(features))) for axes in np.ndindex((features,) * rank))
        entries.append(np.reshape([orders.setdefault(alpha, len(orders)) for alpha in counted], (features,) * rank))
    return list(orders), entries


class _Jet:
    def __init__(self, sampler: _Sampler, theta: Array) -> None:
        network, channels, backend = sampler.network, sampler.channels, sampler.backend
        xp = backend.xp
        self._sampler = sampler
        polynomial, features, self._neurons = network.unpack(theta)
        outer_table, inner_table = self._tables = sampler.tables()
        values = outer_table.combined(polynomial[None])[channels.of_wanted, 0]
        if network.outer:
            self._z = inner_table.combined(features.T)
            orders, entries = _entries(network.features, channels.order)
            inputs = xp.concatenate([self._z[0] - sampler.centres, xp.ones((1, values.shape[1]))])
            self._outer_jet = network.outer.on_inputs(inputs, orders, backend)(self._neurons)
            stacked = xp.stack([self._outer_jet.values[alpha] for alpha in orders])
            self._outer = [stacked[places] for places in entries]
            values += channels.composed(self._outer, self._z, xp)
        values *= sampler.units
        if not any(channels.wanted[0]):
            values[0] += network.offset
        self.values = dict(zip(channels.wanted, values, strict=True))

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Matrix:
        sampler = self._sampler
        network, channels, xp = sampler.network, sampler.channels, sampler.backend.xp
        of_wanted = channels.stacked(adjoints, xp) * sampler.units
        count = of_wanted.shape[1]
        rows = xp.zeros((network.size, count))
        by_polynomial, by_features, by_neurons = network.unpack(rows)
        outer_table, inner_table = self._tables

        of_polynomial = xp.zeros((len(channels.axes), 1, count))
        of_polynomial[channels.of_wanted, 0] = of_wanted
        outer_table.add_tangents(of_polynomial, by_polynomial[:, None])
        if network.outer:
            of_outer, of_features = channels.pulled_back(of_wanted, self._outer, self._z, xp)
            self._outer_jet.tangents(self._by_orders(of_outer)).fill(by_neurons, slice(0, len(by_neurons)))

            # A change of the features acts on the first layer as a change of its biases does.
            first_layer = network.outer.unpack(np.arange(len(by_neurons)))[0]
            weights, by_biases = self._neurons[first_layer[:, :-1]], by_neurons[first_layer[:, -1]]
            of_features[0] = sampler.backend.matmul(weights.T, by_biases)
            inner_table.add_tangents(of_features, by_features)
        return Matrix(rows, sampler.backend)

    def _by_orders(self, of_outer: Sequence[Array]) -> dict[Orders, Array]:
        """Sum the adjoints of those entries of ∇^m F that are the same derivative."""
        backend = self._sampler.backend
        orders, entries = _entries(self._sampler.network.features, len(of_outer) - 1)
        sums = np.arange(len(orders))[:, None] == np.concatenate([places.ravel() for places in entries])
        flat = backend.xp.concatenate([adjoint.reshape(-1, adjoint.shape[-1]) for adjoint in of_outer])
        return dict(zip(orders, backend.matmul(backend.asarray(sums * 1.0), flat), strict=True))


CompositePart: TypeAlias = tuple[Composite, HostArray]
