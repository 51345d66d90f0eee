"""Any number of hidden layers, in Taylor mode.

The derivatives ∂^α of each layer are carried forward together. One reverse pass then
gives the adjoints of the pre-activations, and a layer's tangents are outer products
of those with the layer's inputs. θ lists each layer's matrix row by row.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from math import comb, prod

import numpy as np

from .._backend import AnyArray, Array, Backend, HostArray
from .._models import Orders, Sampler
from .activations import ActivationDerivatives
from .layers import LayerTangents
from .network import Network
from .second_order import SecondOrder


class Deep(Network, saved_as="deep"):
    def pack(self, layers: Sequence[HostArray]) -> HostArray:
        return np.concatenate([layer.ravel() for layer in layers])

    def unpack(self, theta: AnyArray) -> list[AnyArray]:
        layers, start = [], 0
        for rows, columns in self.shapes:
            layers.append(theta[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return layers

    def on_inputs(self, inputs: Array, orders: Sequence[Orders], backend: Backend) -> Sampler:
        if max(map(sum, orders)) <= 2:
            return SecondOrder(self, inputs[:-1], orders, backend)
        return _Sampler(self, inputs, orders, backend)

    def blocks(self, limit: int) -> Iterator[slice]:
        if limit >= self.size:
            yield slice(0, self.size)
            return
        start = 0
        for rows, columns in self.shapes:
            stop, stride = start + rows * columns, columns * max(1, limit // columns)
            yield from (slice(at, min(at + stride, stop)) for at in range(start, stop, stride))
            start = stop

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        if max(map(sum, orders)) <= 2:
            return 2 * sum(self.hidden) * (int(np.any(orders, axis=0).sum()) + 2) + len(orders)
        return 2 * sum(self.hidden) * len(_closure(orders))


@cache
def _leibniz(orders: Orders) -> list[tuple[int, Orders, Orders]]:
    """Return the terms (C(α, β), β, α − β) of ∂^α of a product."""
    terms = []
    for low in product(*(range(order + 1) for order in orders)):
        high = tuple(order - taken for order, taken in zip(orders, low, strict=True))
        terms.append((prod(map(comb, orders, low)), low, high))
    return terms


def _closure(orders: Sequence[Orders]) -> list[Orders]:
    """Return every β ≤ α, lowest degree first."""
    return sorted({low for alpha in orders for _, low, _ in _leibniz(alpha)}, key=lambda low: (sum(low), low))


class _Composition:
    """`self(k, α)` is ∂^α of σ^(k)(z(x)), by the chain rule and Leibniz's rule."""

    def __init__(self, sigma: ActivationDerivatives, z: Mapping[Orders, Array]) -> None:
        self._sigma = sigma
        self._z = z
        self._known: dict[tuple[int, Orders], Array] = {}

    def __call__(self, degree: int, orders: Orders) -> Array:
        if not any(orders):
            return self._sigma[degree]
        if (degree, orders) not in self._known:
            axis = next(axis for axis, order in enumerate(orders) if order)
            total = None
            for count, low, high in _leibniz(_shifted(orders, axis, -1)):
                term = self(degree + 1, low) * self._z[_shifted(high, axis, 1)]
                if count != 1:
                    term *= count
                total = term if total is None else total + term
            assert total is not None
            self._known[degree, orders] = total
        return self._known[degree, orders]


def _shifted(orders: Orders, axis: int, change: int) -> Orders:
    return (*orders[:axis], orders[axis] + change, *orders[axis + 1 :])


class _Sampler:
    def __init__(self, network: Deep, inputs: Array, orders: Sequence[Orders], backend: Backend) -> None:
        self.network = network
        self.backend = backend
        self.units = network.units(tuple(orders))
        self.index = {alpha: position for position, alpha in enumerate(_closure(orders))}
        self.points = inputs[:-1]

    def inputs(self) -> Array:
        """Return the derivatives of x itself. Like those of every layer, they are derivatives × neurons × points."""
        inputs = self.backend.xp.zeros((len(self.index), *self.points.shape))
        inputs[0] = self.points
        for alpha, position in self.index.items():
            if sum(alpha) == 1:
                inputs[position, alpha.index(1)] = 1.0
        return inputs

    def __call__(self, theta: Array) -> "_Jet":
        return _Jet(self, theta)


class _Jet:
    def __init__(self, sampler: _Sampler, theta: Array) -> None:
        network, backend = sampler.network, sampler.backend
        self.sampler = sampler
        self.layers = network.unpack(theta)
        self.inputs: list[Iterable[Array]] = [sampler.inputs()]
        self.compositions: list[_Composition] = []
        for layer in self.layers:
            matrix = backend.xp.ascontiguousarray(layer[:, :-1])
            z = [backend.matmul(matrix, derivative) for derivative in self.inputs[-1]]
            z[0] += layer[:, -1:]
            if layer is not self.layers[-1]:
                sigma = ActivationDerivatives(network.activation, z[0], backend.xp)
                composition = _Composition(sigma, dict(zip(sampler.index, z, strict=True)))
                self.compositions.append(composition)
                self.inputs.append([composition(0, alpha) for alpha in sampler.index])
        self.values = {
            alpha: unit * z[sampler.index[alpha]][0] + (0.0 if any(alpha) else network.offset)
            for alpha, unit in sampler.units.items()
        }

    def tangents(self, adjoints: Mapping[Orders, Array]) -> LayerTangents:
        """Take the reverse pass, by ∂(∂^α σ(z))/∂(∂^β z) = C(α, β)·∂^(α−β) σ′(z)."""
        index, backend = self.sampler.index, self.sampler.backend
        xp, count = backend.xp, self.sampler.points.shape[1]
        outputs = [xp.zeros((len(index), 1, count))]
        for alpha, adjoint in adjoints.items():
            outputs[0][index[alpha], 0] = self.sampler.units[alpha] * adjoint
        for layer, composition in zip(self.layers[:0:-1], self.compositions[::-1], strict=True):
            matrix = xp.ascontiguousarray(layer[:, :-1].T)
            before = xp.zeros((len(index), len(matrix), count))
            for alpha, position in index.items():
                after = backend.matmul(matrix, outputs[0][position])
                for multiplicity, low, high in _leibniz(alpha):
                    term = composition(1, high) * after
                    if multiplicity != 1:
                        term *= multiplicity
                    before[index[low]] += term
            outputs.insert(0, before)
        slopes = {alpha.index(1): position for alpha, position in index.items() if sum(alpha) == 1}
        return LayerTangents(
            self.sampler.network,
            backend,
            [self.sampler.points[None], *(xp.stack(list(layer)) for layer in self.inputs[1:])],
            [outputs[0][:1], *outputs[1:]],
            np.array(list(slopes)),
            outputs[0][np.array(list(slopes.values()))],
        )
