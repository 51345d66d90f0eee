"""One hidden layer, whose Taylor expansion has a closed form.

With z_j = w_j·x + b_j,

    ∂^α Σ_j c_j σ(z_j) = Σ_j c_j w_j^α σ^(|α|)(z_j),

so all derivatives of one order share a single H × N array. θ lists (w_j, b_j, c_j)
neuron by neuron, then the output bias.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from operator import iadd, mul
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray, Indices, Namespace, as_slice
from .._models import Orders, Sampler
from .activations import ActivationDerivatives
from .channels import axes_of
from .network import Network

_KEPT_GROUPS = 64
_LEAST_TYPICAL = 0.25
"""It is added to the amplitudes' mean square, which is next to nothing at the start."""
_LEAST_STIFFNESS = 0.1
"""A silent ridge has this squared share of a typical one's damping, so that it doesn't stray."""


class Shallow(Network, saved_as="shallow"):
    def pack(self, layers: Sequence[HostArray]) -> HostArray:
        first, (last,) = layers
        return np.append(np.column_stack([first, last[:-1]]), last[-1])

    def unpack(self, theta: HostArray) -> list[HostArray]:
        neurons = theta[:-1].reshape(self.hidden[0], -1)
        return [neurons[:, :-1], np.append(neurons[:, -1], theta[-1])[None]]

    def damping_scales(self, theta: Array, effects: Array, xp: Namespace) -> Array:
        """Moving a ridge bends the model in proportion to its amplitude, so quiet ridges move more freely."""
        amplitudes = theta[:-1].reshape(self.hidden[0], -1)[:, -1:]
        typical = (amplitudes * amplitudes).mean() + _LEAST_TYPICAL
        stiffness = xp.ones(self.size)
        neurons = stiffness[:-1].reshape(self.hidden[0], -1)
        neurons[:, :-1] = xp.sqrt(amplitudes * amplitudes / typical + _LEAST_STIFFNESS)
        neurons[:, -1] = 0.5 / xp.sqrt(typical)
        return stiffness

    def on_inputs(self, inputs: Array, orders: Sequence[Orders], backend: Backend) -> Sampler:
        return _Sampler(self, inputs, orders, backend)

    def blocks(self, limit: int) -> Iterator[slice]:
        stride = (self.dimension + 2) * max(1, limit // (self.dimension + 2))
        for start in range(0, self.size - 1, stride):
            yield slice(start, start + stride if start + stride < self.size - 1 else self.size)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        return self.hidden[0] * (max(map(sum, orders)) + 2)


class _Powers(NamedTuple):
    """Monomials w^α of one degree. Runs of axes are slices, which a device takes without a transfer."""

    monomials: int
    factors: list[Any]
    """For each factor, its axis in each monomial."""

    @staticmethod
    def of(axes: Indices) -> "_Powers":
        return _Powers(len(axes), list(map(as_slice, axes.T)))


class _Group(NamedTuple):
    """The wanted derivatives of one order."""

    degree: int
    orders: list[Orders]
    powers: _Powers
    by_axis: list[tuple[int, Any, int, _Powers]]
    """An axis, some derivatives that are along it, how often they are, and their powers with one factor fewer."""


@lru_cache(_KEPT_GROUPS)
def _groups(orders: tuple[Orders, ...]) -> list[_Group]:
    groups = []
    for degree in dict.fromkeys(map(sum, orders)):
        members = sorted((alpha for alpha in orders if sum(alpha) == degree), reverse=True)
        counts, by_axis = np.array(members), []
        axes = np.array(list(map(axes_of, members)), dtype=int).reshape(len(members), degree)
        for axis, count in sorted({(axis, count) for alpha in members for axis, count in enumerate(alpha) if count}):
            along = np.flatnonzero(counts[:, axis] == count)
            is_other = np.arange(degree) != (axes[along] == axis).argmax(axis=1)[:, None]
            by_axis.append(
                (axis, as_slice(along), count, _Powers.of(axes[along][is_other].reshape(len(along), degree - 1)))
            )
        groups.append(_Group(degree, members, _Powers.of(axes), by_axis))
    return groups


class _Sampler:
    def __init__(self, network: Shallow, inputs: Array, orders: Sequence[Orders], backend: Backend) -> None:
        self.network = network
        self.backend = backend
        self.inputs = inputs
        self.groups = _groups(tuple(orders))
        units = network.units(tuple(orders))
        self.units = [backend.asarray(np.array([[units[alpha]] for alpha in group.orders])) for group in self.groups]

    def __call__(self, theta: Array) -> "_Jet":
        return _Jet(self, theta)


def _monomials(neurons: Array, powers: _Powers, xp: Namespace) -> Array:
    """Return w^α, as neurons × derivatives."""
    return reduce(mul, (neurons[:, axes] for axes in powers.factors), xp.ones((len(neurons), powers.monomials)))


class _Jet:
    def __init__(self, sampler: _Sampler, theta: Array) -> None:
        network, backend = sampler.network, sampler.backend
        self.sampler = sampler
        self.neurons = theta[:-1].reshape(network.hidden[0], -1)
        self.sigma = ActivationDerivatives(
            network.activation, backend.matmul(self.neurons[:, :-1], sampler.inputs), backend.xp
        )
        self.monomials = [_monomials(self.neurons, group.powers, backend.xp) for group in sampler.groups]
        self.values: dict[Orders, Array] = {}
        for group, monomials, units in zip(sampler.groups, self.monomials, sampler.units, strict=True):
            values = backend.matmul(units * (monomials * self.neurons[:, -1:]).T, self.sigma[group.degree])
            if not group.degree:
                values += units * theta[-1] + network.offset
            self.values.update(zip(group.orders, values, strict=True))

    def tangents(self, adjoints: Mapping[Orders, Array]) -> "_Tangents":
        xp, parts = self.sampler.backend.xp, []
        zeros = xp.zeros(self.sampler.inputs.shape[1])
        for group, monomials, units in zip(self.sampler.groups, self.monomials, self.sampler.units, strict=True):
            if any(alpha in adjoints for alpha in group.orders):
                stacked = xp.stack([adjoints.get(alpha, zeros) for alpha in group.orders])
                parts.append((group, monomials, units * stacked))
        return _Tangents(self, parts)


class _Tangents(NamedTuple):
    """With S_k = Σ_{|α|=k} a_α w^α, the operator's symbol of degree k:

    ∂/∂c = Σ S_k σ^(k),   ∂/∂b = c Σ S_k σ^(k+1),   ∂/∂w_i = x_i ∂/∂b + c Σ ∂S_k/∂w_i σ^(k).
    """

    jet: _Jet
    parts: list[tuple[_Group, Array, Array]]
    """Each group, with its monomials and its a_α."""

    def _lowered(self, group: _Group, neurons: Array) -> Iterator[tuple[int, Any, Array]]:
        """Yield each axis, the derivatives along it, and c·∂w^α/∂w for those."""
        for axis, along, count, powers in group.by_axis:
            yield axis, along, _monomials(neurons, powers, self.jet.sampler.backend.xp) * (count * neurons[:, -1:])

    def fill(self, out: Array, block: slice) -> None:
        sampler, sigma = self.jet.sampler, self.jet.sigma
        backend, dimension = sampler.backend, sampler.network.dimension
        chosen = slice(block.start // (dimension + 2), block.stop // (dimension + 2))
        neurons = self.jet.neurons[chosen]
        rows = out[: neurons.size].reshape(len(neurons), dimension + 2, -1)

        by_amplitude, by_bias = [], []
        for group, monomials, adjoints in self.parts:
            symbol = backend.matmul(monomials[chosen], adjoints)
            by_amplitude.append(symbol * sigma[group.degree][chosen])
            symbol *= sigma[group.degree + 1][chosen]
            by_bias.append(symbol)
        rows[:, -1], slope = reduce(iadd, by_amplitude), reduce(iadd, by_bias)
        slope *= neurons[:, -1:]
        backend.xp.multiply(slope[:, None], sampler.inputs, out=rows[:, :-1])

        for group, _, adjoints in self.parts:
            for axis, along, lowered in self._lowered(group, neurons):
                partial = backend.matmul(lowered, adjoints[along])
                partial *= sigma[group.degree][chosen]
                rows[:, axis] += partial
        if len(out) > neurons.size:
            out[-1] = next((adjoints[0] for group, _, adjoints in self.parts if not group.degree), 0.0)

    def vjp(self, weights: Array) -> Array:
        sampler, sigma, neurons = self.jet.sampler, self.jet.sigma, self.jet.neurons
        backend = sampler.backend
        total = backend.xp.zeros(neurons.size + 1)
        rows = total[:-1].reshape(neurons.shape)
        for group, monomials, adjoints in self.parts:
            weighted = adjoints * weights
            levels = backend.matmul(sigma[group.degree], weighted.T)
            slopes = backend.matmul(monomials * neurons[:, -1:], weighted) * sigma[group.degree + 1]
            rows[:, -1] += (monomials * levels).sum(axis=1)
            rows[:, :-1] += backend.matmul(slopes, sampler.inputs.T)
            for axis, along, lowered in self._lowered(group, neurons):
                rows[:, axis] += (lowered * levels[:, along]).sum(axis=1)
            if not group.degree:
                total[-1] = weighted.sum()
        return total

    def jvp(self, direction: Array) -> Array:
        sampler, sigma, neurons = self.jet.sampler, self.jet.sigma, self.jet.neurons
        backend, moves = sampler.backend, direction[:-1].reshape(neurons.shape)
        shifts = backend.matmul(moves[:, :-1] * neurons[:, -1:], sampler.inputs)
        total = backend.xp.zeros(sampler.inputs.shape[1])
        for group, monomials, adjoints in self.parts:
            levels = monomials * moves[:, -1:]
            for axis, along, lowered in self._lowered(group, neurons):
                levels[:, along] += lowered * moves[:, axis, None]
            changes = backend.matmul(levels.T, sigma[group.degree])
            changes += backend.matmul(monomials.T, shifts * sigma[group.degree + 1])
            total += (adjoints * (changes if group.degree else changes + direction[-1])).sum(axis=0)
        return total
