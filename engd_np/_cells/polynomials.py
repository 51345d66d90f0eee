"""A polynomial on each cell of a mesh: u(x) = offset + scale·Σ_k θ_k Π_a P_{k_a}(ξ_a).

ξ maps the cell to [−1, 1], and the P are Legendre's polynomials with a mean square of 1. A cell of degrees
p has the modes with ‖k/(p + ½)‖ ≤ 1, which resolve all directions alike (Trefethen, 2017). θ lists the
cells in turn, each with its modes in order of that norm. Nothing here makes neighbouring cells agree.
In a window of time, the cell has those modes of space for each degree in time, one degree after another.
A `TotalDegreeCell` has those of them with Σ k ≤ p, in order of that sum.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from math import ceil
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.polynomial import legendre

from .._backend import Array, Backend, HostArray, Indices, Namespace
from .._geometry import Mesh, Slabs
from .._models import MeshModel, Orders, Sampler, Tile

_DECAY = 4
"""The power of the degree by which the modes of an ordinary field fall off."""
_KEPT_NUMBERINGS = 8


@cache
def modes(degrees: tuple[int, ...]) -> tuple[Indices, HostArray]:
    """Return the multi-indices k, one axis to a row, and their norms. Files rely on their order, so it is exact."""
    every = np.indices([degree + 1 for degree in degrees]).reshape(len(degrees), -1)
    odd = 2 * np.array(degrees) + 1
    squares = ((2 * every * (odd.prod() // odd)[:, None]) ** 2).sum(axis=0)
    order = np.argsort(squares, kind="stable")[: np.count_nonzero(squares <= odd.prod() ** 2)]
    return every[:, order], np.sqrt(squares[order]) / odd.prod()


@cache
def _total_degree_modes(degrees: tuple[int, ...]) -> Indices:
    every = modes(degrees)[0]
    totals = every.sum(axis=0)
    return every[:, np.argsort(totals, kind="stable")[: np.count_nonzero(totals <= max(degrees))]]


@cache
def _modes_in_window(degrees: tuple[int, ...], axis: int) -> Indices:
    others, count = degrees[:axis] + degrees[axis + 1 :], degrees[axis] + 1
    space = modes(others)[0] if others else np.zeros((0, 1), dtype=np.intp)
    return np.insert(np.tile(space, count), axis, np.repeat(np.arange(count), space.shape[1]), axis=0)


class Numbering(NamedTuple):
    modes: list[Indices]
    starts: Indices
    """Where each cell begins in θ, and then the size of θ."""
    entries: Indices
    """Cells × the highest degrees: where each mode is in θ, or the size of θ if the cell lacks it."""
    magnitudes: HostArray


@lru_cache(_KEPT_NUMBERINGS)
def numbering(mesh: Mesh) -> Numbering:
    rows = map(tuple, mesh.degrees.tolist())
    if isinstance(mesh, Slabs):
        by_cell = [_modes_in_window(row, mesh.time_axis) for row in rows]
    else:
        by_cell = [_total_degree_modes(row) if mesh.is_total else modes(row)[0] for row in rows]
    sizes = [of_cell.shape[1] for of_cell in by_cell]
    all_modes = np.concatenate(by_cell, axis=1)
    entries = np.full((len(mesh), *(mesh.degrees.max(axis=0) + 1)), sum(sizes))
    entries[np.repeat(np.arange(len(mesh)), sizes), *all_modes] = np.arange(sum(sizes))
    return Numbering(by_cell, np.cumsum([0, *sizes]), entries, (1.0 + all_modes.sum(axis=0)) ** -_DECAY)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"


@cache
def _derivative(size: int, order: int) -> HostArray:
    """Return the matrix from the values of Legendre's polynomials to the derivatives of the normalised ones."""
    matrix = legendre.legder(np.diag(np.sqrt(2 * np.arange(size) + 1.0)), order).T
    return np.pad(matrix, ((0, 0), (0, size - matrix.shape[1])))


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
        key = self.mesh, points.tobytes(), backend
        if (basis := _BASES.get(key)) is None:  # the fields and equations of a system share their points
            basis = _BASES[key] = _Basis(self.mesh, points, backend)
        return lambda theta: _Jet(self, basis, orders, theta)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        return 2 * (len(orders) + self.mesh.dimension)

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        return xp.asarray(numbering(self.mesh).magnitudes)

    def coefficients(self, theta: HostArray) -> HostArray:
        """Return them as cells × the highest degrees, with zeros for the modes that a cell lacks."""
        return np.append(theta, 0.0)[numbering(self.mesh).entries]

    def differentiated(self, theta: HostArray, orders: Orders) -> tuple[Self, HostArray]:
        mesh, coefficients = self.mesh, self.coefficients(theta)
        for axis, order in enumerate(orders):
            size = coefficients.shape[axis + 1]
            matrix = _derivative(size, order) / np.sqrt(2 * np.arange(size) + 1.0)
            coefficients = np.moveaxis(np.moveaxis(coefficients, axis + 1, -1) @ matrix, -1, axis + 1)
        found = np.zeros(self.size + 1)
        found[numbering(mesh).entries] = coefficients
        # The factors of the cells' widths go into θ, and that of the whole domain's into the scale.
        stretches = (mesh.shares ** -np.array(orders)).prod(axis=1)
        scale = self.scale * float(np.prod((2 / np.ptp(mesh.bounds, axis=1)) ** np.array(orders)))
        return replace(self, offset=0.0, scale=scale), found[:-1] * np.repeat(stretches, np.diff(self.starts))


class _Basis:
    """The polynomials of each axis at some points.

    The points are sorted by cell into runs of one length, the last of each cell padded, so that all
    cells are evaluated by one batched product.
    """

    def __init__(self, mesh: Mesh, points: HostArray, backend: Backend) -> None:
        self.backend = backend
        self.numbering = numbering(mesh)
        count = points.shape[1]
        cells = points[-1].astype(np.intp) if len(points) > mesh.dimension else mesh.locate(points)
        self.cells, self.counts = np.unique(cells, return_counts=True)

        self.length = ceil(count / (2 * len(self.cells) - 1))
        """That of a run. The padding then adds at most half."""
        runs = np.ceil(self.counts / self.length).astype(np.intp)
        owners = np.repeat(self.cells, runs)
        self.firsts = self.length * (np.cumsum(runs) - runs)
        """The first slot of each cell."""
        padding_before = self.firsts - (np.cumsum(self.counts) - self.counts)
        self.slots = np.empty(count, dtype=np.intp)
        self.slots[np.argsort(cells, kind="stable")] = np.arange(count) + np.repeat(padding_before, self.counts)
        self.points = np.full(len(owners) * self.length, count)
        """The point in each slot, or one beyond the last."""
        self.points[self.slots] = np.arange(count)

        self._sizes = (mesh.degrees[self.cells].max(axis=0) + 1).tolist()
        self.entries = self.numbering.entries[:, *map(slice, self._sizes)][owners]
        self._stretch = np.repeat(2 / mesh.widths[owners].T, self.length, axis=1)
        self._mapped = np.zeros(self._stretch.shape)
        from_low_end = points[: mesh.dimension] - mesh.boxes[cells, :, 0].T
        self._mapped[:, self.slots] = from_low_end * (2 / mesh.widths[cells].T) - 1
        self._tables: dict[tuple[int, int], Array] = {}

    @cached_property
    def _legendre(self) -> list[Array]:
        every = self.backend.asarray(legendre.legvander(self._mapped, max(self._sizes) - 1).transpose(0, 2, 1))
        return [every[axis, :size] for axis, size in enumerate(self._sizes)]

    def table(self, axis: int, order: int) -> Array:
        """Return a derivative of the polynomials along one axis, as degrees × slots."""
        if (axis, order) not in self._tables:
            backend = self.backend
            table = backend.matmul(backend.asarray(_derivative(self._sizes[axis], order)), self._legendre[axis])
            self._tables[axis, order] = table * backend.asarray(self._stretch[axis] ** order) if order else table
        return self._tables[axis, order]

    def _by_run(self, axis: int, order: int) -> Array:
        return self.table(axis, order).reshape(self._sizes[axis], -1, self.length).transpose(1, 0, 2)

    def padded(self, values: Array) -> Array:
        return self.backend.xp.concatenate([values, self.backend.xp.zeros(1)])

    def values(self, theta: Array, orders: Sequence[Orders]) -> dict[Orders, Array]:
        """Sum the series over one axis after another, so that derivatives share what they can."""
        runs = len(self.entries)
        coefficients = self.padded(theta)[self.entries].reshape(runs, self._sizes[0], -1).transpose(0, 2, 1)
        sums = {alpha: coefficients @ self._by_run(0, alpha[0]) for alpha in {alpha[:1] for alpha in orders}}
        for axis, size in enumerate(self._sizes[1:], 1):
            sums = {
                alpha: self.backend.xp.einsum(
                    "rijn,rin->rjn",
                    sums[alpha[:-1]].reshape(runs, size, -1, self.length),
                    self._by_run(axis, alpha[-1]),
                )
                for alpha in {alpha[: axis + 1] for alpha in orders}
            }
        return {alpha: sums[alpha].reshape(-1)[self.slots] for alpha in orders}

    def transposed(self, weights: Mapping[Orders, Array]) -> Array:
        """Apply the adjoint of `values`."""
        runs, xp = len(self.entries), self.backend.xp
        sums = {alpha: self.padded(row)[self.points].reshape(runs, 1, self.length) for alpha, row in weights.items()}
        for axis in range(len(self._sizes) - 1, 0, -1):
            terms, sums = sums, {}
            for alpha, term in terms.items():
                outer = (self._by_run(axis, alpha[-1])[:, :, None] * term[:, None]).reshape(runs, -1, self.length)
                sums[alpha[:-1]] = sums[alpha[:-1]] + outer if alpha[:-1] in sums else outer
        first, *others = (self._by_run(0, alpha[0]) @ term.transpose(0, 2, 1) for alpha, term in sums.items())
        total = xp.zeros(int(self.numbering.starts[-1]) + 1)
        self.backend.add_at(total, self.entries.ravel(), sum(others, first).reshape(-1))
        return total[:-1]


_BASES: WeakValueDictionary[tuple[Mesh, bytes, Backend], _Basis] = WeakValueDictionary()


class _Jet:
    def __init__(self, model: Cells, basis: _Basis, orders: Sequence[Orders], theta: Array) -> None:
        self._model = model
        self._basis = basis
        self.values = {
            alpha: values if any(alpha) else values + model.offset
            for alpha, values in basis.values(model.scale * theta, orders).items()
        }

    def tangents(self, adjoints: Mapping[Orders, Array]) -> "_Tangents":
        return _Tangents(self._basis, {alpha: self._model.scale * row for alpha, row in adjoints.items()})


class _Tangents(NamedTuple):
    basis: _Basis
    adjoints: Mapping[Orders, Array]

    def tiles(self) -> Iterator[Tile]:
        basis, factors = self.basis, []
        for alpha, adjoint in self.adjoints.items():
            first, *others = (basis.table(*pair) for pair in enumerate(alpha))
            factors.append([first * basis.padded(adjoint)[basis.points], *others])
        for cell, start, count in zip(basis.cells.tolist(), basis.firsts.tolist(), basis.counts.tolist(), strict=True):
            slots, degrees = slice(start, start + count), basis.numbering.modes[cell]
            products = []
            for first, *others in factors:
                product = first[degrees[0], slots]
                for axis, table in enumerate(others, 1):
                    product *= table[degrees[axis], slots]
                products.append(product)
            yield Tile(cell, basis.points[slots], sum(products[1:], products[0]))

    def fill(self, out: Array, block: slice) -> None:
        starts = self.basis.numbering.starts
        out[...] = 0.0
        for cell, rows, matrix in self.tiles():
            out[starts[cell] : starts[cell + 1], rows] = matrix

    def vjp(self, weights: Array) -> Array:
        return self.basis.transposed({alpha: weights * adjoint for alpha, adjoint in self.adjoints.items()})

    def jvp(self, direction: Array) -> Array:
        values = self.basis.values(direction, list(self.adjoints))
        first, *others = (adjoint * values[alpha] for alpha, adjoint in self.adjoints.items())
        return sum(others, first)
