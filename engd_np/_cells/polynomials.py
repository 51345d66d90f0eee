"""A polynomial on each cell of a mesh: u(x) = offset + scale·Σ_k θ_k Π_a P_{k_a}(ξ_a).

ξ maps the cell to [−1, 1], and the P are Legendre's polynomials with a mean square of 1. Nothing here makes
neighbouring cells agree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from .._backend import Array, Backend, HostArray, Indices, Namespace
from .._geometry import Mesh
from .._models import MeshModel, Orders, Sampler
from .basis import Basis, CellTangents, basis_at
from .batches import derivative_matrix
from .numbering import KEPT_MESHES, numbering


@lru_cache(KEPT_MESHES)
def _magnitudes(mesh: Mesh, xp: Namespace) -> Array:
    return xp.asarray(numbering(mesh).magnitudes)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"


@dataclass(frozen=True, eq=False)
class Cells(MeshModel, saved_as="cells"):
    @property
    def starts(self) -> Indices:
        return numbering(self.mesh).starts

    def constant(self) -> HostArray:
        theta = np.zeros(self.size)
        theta[self.starts[:-1]] = 1.0
        return theta

    def embedded(self, theta: HostArray, mesh: Mesh) -> HostArray:
        old, new = numbering(self.mesh), numbering(mesh)
        common = tuple(map(slice, np.minimum(old.entries.shape, new.entries.shape)))
        source, target = old.entries[common], new.entries[common]
        is_shared = (source < old.starts[-1]) & (target < new.starts[-1])
        found = np.zeros((*theta.shape[:-1], new.starts[-1]))
        found[..., target[is_shared]] = theta[..., source[is_shared]]
        return found

    def describe(self) -> str:
        count, low, high = len(self.mesh), self.mesh.degrees.min(), self.mesh.degrees.max()
        degrees = f"{low} to {high}" if high > low else f"{low}"
        return f"{counted(count, 'cell')} of degree {degrees}"

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        """One more row of `points` may name each one's cell, as on a face."""
        basis = basis_at(self.mesh, points, backend)
        return lambda theta: _Jet(self, basis, orders, theta)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        return 2 * (len(orders) + self.mesh.dimension)

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        return _magnitudes(self.mesh, xp)

    def coefficients(self, theta: HostArray) -> HostArray:
        """Return them as cells × the highest degrees, with zeros for the modes that a cell lacks."""
        return np.append(theta, 0.0)[numbering(self.mesh).entries]

    def differentiated(self, theta: HostArray, orders: Orders) -> tuple[Self, HostArray]:
        mesh, coefficients = self.mesh, self.coefficients(theta)
        for axis, order in enumerate(orders):
            size = coefficients.shape[axis + 1]
            matrix = derivative_matrix(size, order) / np.sqrt(2 * np.arange(size) + 1.0)
            coefficients = np.moveaxis(np.moveaxis(coefficients, axis + 1, -1) @ matrix, -1, axis + 1)
        found = np.zeros(self.size + 1)
        found[numbering(mesh).entries] = coefficients
        # The factors of the cells' widths go into θ, and that of the whole domain's into the scale.
        stretches = (mesh.shares ** -np.array(orders)).prod(axis=1)
        scale = self.scale * float(np.prod((2 / np.ptp(mesh.bounds, axis=1)) ** np.array(orders)))
        return replace(self, offset=0.0, scale=scale), found[:-1] * np.repeat(stretches, np.diff(self.starts))


class _Jet:
    def __init__(self, model: Cells, basis: Basis, orders: Sequence[Orders], theta: Array) -> None:
        self._model = model
        self._basis = basis
        self.values = {
            alpha: values if any(alpha) else values + model.offset
            for alpha, values in basis.values(model.scale * theta, orders).items()
        }

    def tangents(self, adjoints: Mapping[Orders, Array]) -> CellTangents:
        return CellTangents(self._basis, {alpha: self._model.scale * row for alpha, row in adjoints.items()})
