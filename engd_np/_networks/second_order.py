"""A deep network's derivatives up to the second order, at the cost of its gradient.

Only the value and the gradient go forward through the layers. With g_l = ∂u/∂σ(z_l) from one reverse pass,

    ∂_i∂_j u = Σ_l Σ_neurons g_l·σ″(z_l)·∂_i z_l·∂_j z_l,

so a pair of coordinates costs one product for each neuron. Tangents are only ever wanted of one combination
a:∇²u at each point, which is then carried forward as a single quantity (the forward Laplacian, arXiv 2307.08214).
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, as_slice
from .._models import Orders
from .activations import ActivationDerivatives
from .channels import axes_of
from .layers import LayerTangents
from .network import Network

_KEPT_PLANS = 64


class _OperatorPlan(NamedTuple):
    axes: Any
    """Those along which the gradient is carried: a slice if they are a run, so that a device needs no indices."""
    directions: int
    first: dict[Orders, int]
    second: dict[Orders, tuple[int, int]]
    """The places of each wanted derivative's axes among those."""
    is_diagonal: bool


@lru_cache(_KEPT_PLANS)
def _planned(orders: tuple[Orders, ...]) -> _OperatorPlan:
    wanted = {alpha: axes_of(alpha) for alpha in orders}
    place = {axis: index for index, axis in enumerate(sorted({axis for axes in wanted.values() for axis in axes}))}
    first = {alpha: place[axes[0]] for alpha, axes in wanted.items() if len(axes) == 1}
    second = {alpha: (place[axes[0]], place[axes[1]]) for alpha, axes in wanted.items() if len(axes) == 2}
    return _OperatorPlan(
        as_slice(np.array(list(place), dtype=int)),
        len(place),
        first,
        second,
        all(row == column for row, column in second.values()),
    )


class SecondOrder:
    """A network bound to its inputs, without the row of ones."""

    def __init__(self, network: Network, inputs: Array, orders: Sequence[Orders], backend: Backend) -> None:
        self.network = network
        self.inputs = inputs
        self.backend = backend
        self.plan = _planned(tuple(orders))
        self.units = network.units(tuple(orders))

    def __call__(self, theta: Array) -> "_Jet":
        return _Jet(self, theta)


class _HiddenLayer(NamedTuple):
    """One hidden layer."""

    sigma: ActivationDerivatives
    slopes: Array
    """The gradient of z, as axes × neurons × points. In the first layer it is the same at all points."""


class _Jet:
    def __init__(self, sampler: SecondOrder, theta: Array) -> None:
        network, plan, xp = sampler.network, sampler.plan, sampler.backend.xp
        self._sampler = sampler
        layers = network.unpack(theta)
        self._matrices = [xp.ascontiguousarray(layer[:, :-1]) for layer in layers]

        self._hidden: list[_HiddenLayer] = []
        self._gradients: list[Array] = []
        """That of each hidden layer's σ(z)."""
        z = xp.matmul(self._matrices[0], sampler.inputs) + layers[0][:, -1:]
        slopes = self._matrices[0][:, plan.axes].T[..., None]
        for matrix, layer in zip(self._matrices[1:], layers[1:], strict=True):
            sigma = ActivationDerivatives(network.activation, z, xp)
            self._hidden.append(_HiddenLayer(sigma, slopes))
            self._gradients.append(sigma[1] * slopes)
            z, slopes = xp.matmul(matrix, sigma[0]) + layer[:, -1:], xp.matmul(matrix, self._gradients[-1])

        found = {alpha: slopes[place, 0] for alpha, place in plan.first.items()}
        if plan.second:
            found |= self._second_derivatives()
        self.values = {
            alpha: unit * found[alpha] if alpha in found else unit * z[0] + network.offset
            for alpha, unit in sampler.units.items()
        }

    def _second_derivatives(self) -> dict[Orders, Array]:
        plan, xp = self._sampler.plan, self._sampler.backend.xp
        by_output, total = self._matrices[-1].T, xp.zeros(())
        for (sigma, slopes), matrix in zip(self._hidden[::-1], self._matrices[-2::-1], strict=True):
            bends = by_output * sigma[2]
            if plan.is_diagonal:
                total = total + xp.einsum("ahn,hn->an", slopes * slopes, bends)
            else:
                total = total + xp.einsum("ahn,bhn->abn", slopes * bends, slopes)
            if slopes is not self._hidden[0].slopes:
                by_output = xp.matmul(matrix.T, by_output * sigma[1])
        return {alpha: total[pair[0] if plan.is_diagonal else pair] for alpha, pair in plan.second.items()}

    def _coefficients(self, adjoints: Mapping[Orders, Array]) -> tuple[Array, Array, Array]:
        """Return c, b and a of the combination c·u + b·∇u + a:∇²u."""
        plan, units, xp = self._sampler.plan, self._sampler.units, self._sampler.backend.xp
        axes, count = plan.directions, self._sampler.inputs.shape[1]
        of_value, of_first = xp.zeros(count), xp.zeros((axes, count))
        of_second = xp.zeros((axes, count) if plan.is_diagonal else (axes, axes, count))
        for alpha, adjoint in adjoints.items():
            if alpha in plan.first:
                of_first[plan.first[alpha]] = units[alpha] * adjoint
            elif alpha not in plan.second:
                of_value[:] = units[alpha] * adjoint
            elif plan.is_diagonal:
                of_second[plan.second[alpha][0]] = units[alpha] * adjoint
            else:
                of_second[plan.second[alpha]] += units[alpha] / 2 * adjoint
                of_second[plan.second[alpha][::-1]] += units[alpha] / 2 * adjoint
        return of_value, of_first, of_second

    def tangents(self, adjoints: Mapping[Orders, Array]) -> LayerTangents:
        """Each layer carries its value, its gradient, and last Lz = b·∇z + a:∇²z."""
        sampler = self._sampler
        plan, xp = sampler.plan, sampler.backend.xp
        of_value, of_first, of_second = self._coefficients(adjoints)

        turned, squares, combined = [], [], [xp.matmul(self._matrices[0][:, plan.axes], of_first)]
        inputs = []
        for (sigma, slopes), gradients, matrix in zip(self._hidden, self._gradients, self._matrices[1:], strict=True):
            turned.append(
                of_second[:, None] * slopes if plan.is_diagonal else xp.einsum("abn,bhn->ahn", of_second, slopes)
            )
            squares.append(xp.einsum("ahn,ahn->hn", turned[-1], slopes))
            of_output = sigma[1] * combined[-1] + sigma[2] * squares[-1]
            inputs.append(xp.concatenate([sigma[0][None], gradients, of_output[None]]))
            combined.append(xp.matmul(matrix, of_output))

        outputs = [xp.zeros((plan.directions + 2, 1, len(of_value)))]
        outputs[0][0, 0], outputs[0][-1, 0] = of_value, 1.0
        for index in reversed(range(len(self._hidden))):
            sigma, slopes = self._hidden[index]
            after = xp.matmul(self._matrices[index + 1].T, outputs[0])
            before = after * sigma[1]
            before[0] += sigma[2] * xp.einsum("ahn,ahn->hn", after[1:-1], slopes)
            before[0] += after[-1] * (sigma[2] * combined[index] + sigma[3] * squares[index])
            before[1:-1] += (2 * after[-1] * sigma[2]) * turned[index]
            outputs.insert(0, before)

        # The gradient of x is the identity, so the first layer needs no sum over it.
        by_slopes = outputs[0][1:-1] + outputs[0][-1] * of_first[:, None]
        return LayerTangents(
            sampler.network,
            sampler.backend,
            [sampler.inputs[None], *inputs],
            [outputs[0][:1], *outputs[1:]],
            plan.axes,
            by_slopes,
        )
