"""The polynomials of a mesh at some points. Cells with about the same degrees and points are treated as one array."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial, reduce
from operator import iadd
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.polynomial import legendre

from .._backend import PADDING, Array, Backend, HostArray, Indices, padded, ranges
from .._geometry import Mesh
from .._models import Orders, TilePlaces, Tiles
from .numbering import numbering

_CALLS_PER_BATCH = 4
"""An entry of a tile is seldom formed, so padding costs less here than in a matrix that is kept."""


@cache
def derivative_matrix(size: int, order: int) -> HostArray:
    """Return the matrix from the values of Legendre's polynomials to the derivatives of the normalised ones."""
    matrix = legendre.legder(np.diag(np.sqrt(2 * np.arange(size) + 1.0)), order).T
    return np.pad(matrix, ((0, 0), (0, size - matrix.shape[1])))


class _Batch:
    """Some cells, each with a row of `points`. Its tables are cells × degrees × points."""

    def __init__(self, mesh: Mesh, cells: Indices, points: Indices, values: Array, backend: Backend) -> None:
        """`values` are those of Legendre's polynomials, as axes × degrees × the points of all rows."""
        self._backend = backend
        self._numbering = numbering(mesh)
        self._values = values
        self._stretches = 2 / mesh.widths[cells]
        self._sizes = (mesh.degrees[cells].max(axis=0) + 1).tolist()
        self._cells = cells
        self._rows = points
        self._tables: dict[tuple[int, int], Array] = {}
        self.points = backend.indices(points)
        self.entries = backend.indices(self._numbering.entries[:, *map(slice, self._sizes)][cells])

    def _table(self, axis: int, order: int) -> Array:
        """Return a derivative of the polynomials along one axis."""
        if (axis, order) not in self._tables:
            size = self._sizes[axis]
            matrices = derivative_matrix(size, order) * self._stretches[:, axis, None, None] ** order
            by_cell = self._values[axis, :size].reshape(size, *self._rows.shape).transpose(1, 0, 2)
            self._tables[axis, order] = self._backend.asarray(matrices) @ by_cell
        return self._tables[axis, order]

    def values(self, theta: Array, orders: Sequence[Orders]) -> dict[Orders, Array]:
        """Sum the series over one axis after another, so that derivatives share what they can. θ ends in a zero."""
        count, length = self._rows.shape
        coefficients = theta[self.entries].reshape(count, self._sizes[0], -1).transpose(0, 2, 1)
        sums = {alpha: coefficients @ self._table(0, alpha[0]) for alpha in {alpha[:1] for alpha in orders}}
        for axis, size in enumerate(self._sizes[1:], 1):
            sums = {
                alpha: self._backend.xp.einsum(
                    "rijn,rin->rjn", sums[alpha[:-1]].reshape(count, size, -1, length), self._table(axis, alpha[-1])
                )
                for alpha in {alpha[: axis + 1] for alpha in orders}
            }
        return sums

    def transposed(self, weights: Mapping[Orders, Array]) -> Array:
        """Apply the adjoint of `values`, and return a number for each of the `entries`. The weights end in a zero."""
        count, length = self._rows.shape
        sums = {alpha: row[self.points][:, None] for alpha, row in weights.items()}
        for axis in range(len(self._sizes) - 1, 0, -1):
            terms, sums = sums, {}
            for alpha, term in terms.items():
                outer = (self._table(axis, alpha[-1])[:, :, None] * term[:, None]).reshape(count, -1, length)
                sums[alpha[:-1]] = sums[alpha[:-1]] + outer if alpha[:-1] in sums else outer
        products = (self._table(0, alpha[0]) @ term.transpose(0, 2, 1) for alpha, term in sums.items())
        return reduce(iadd, products).reshape(self.entries.shape)

    @cached_property
    def places(self) -> TilePlaces:
        starts = self._numbering.starts
        return TilePlaces(self._cells, starts[self._cells + 1] - starts[self._cells], self._rows)

    @cached_property
    def _modes(self) -> list[Any]:
        """For each axis, as cells × modes: the row of a table that has the factor of each mode."""
        by_cell = [self._numbering.modes[cell] for cell in self._cells.tolist()]
        firsts = np.arange(len(by_cell))[:, None]
        return [
            self._backend.indices(size * firsts + padded([modes[axis] for modes in by_cell]))
            for axis, size in enumerate(self._sizes)
        ]

    def tiles(self, adjoints: Mapping[Orders, Array], chosen: Any = slice(None)) -> Array:
        """Return the tangents of the `chosen` cells, as cells × modes × points. The adjoints end in a zero."""
        modes = [of_axis[chosen] for of_axis in self._modes]
        length = self._rows.shape[1]

        # The derivatives that differ only along the first axis share all other factors.
        firsts: dict[Orders, Array] = {}
        for alpha, adjoint in adjoints.items():
            weighted = self._table(0, alpha[0]) * adjoint[self.points][:, None]
            firsts[alpha[1:]] = firsts[alpha[1:]] + weighted if alpha[1:] in firsts else weighted

        def product(others: Orders, first: Array) -> Array:
            found = first.reshape(-1, length)[modes[0]]
            for axis, order in enumerate(others, 1):
                found *= self._table(axis, order).reshape(-1, length)[modes[axis]]
            return found

        return reduce(iadd, map(product, firsts, firsts.values()))


class Basis:
    """Use `basis_at`, as the fields and the equations of a system share their points."""

    def __init__(self, mesh: Mesh, points: HostArray, backend: Backend) -> None:
        self.backend = backend
        self.starts = numbering(mesh).starts
        owners = points[-1].astype(np.intp) if len(points) > mesh.dimension else mesh.locate(points)
        self.cells = owners
        """That of each point."""
        cells, counts = np.unique(owners, return_counts=True)
        by_cell = np.append(np.argsort(owners, kind="stable"), PADDING)
        firsts = np.cumsum(counts) - counts
        shapes = np.column_stack([mesh.degrees[cells] + 1, counts])
        batches = backend.batches(shapes, lambda some: some.prod(axis=1), _CALLS_PER_BATCH)
        rows = [by_cell[ranges(firsts[batch], counts[batch])] for batch in batches]

        in_slots = np.concatenate([table.ravel() for table in rows])
        slots = np.empty(len(by_cell), dtype=np.intp)
        slots[in_slots] = np.arange(len(in_slots))
        self._slots = backend.indices(slots[:-1])
        """The place of each point, if the batches' rows are laid end to end."""

        from_low_end = points[: mesh.dimension] - mesh.boxes[:, :, 0].T[:, owners]
        mapped = from_low_end * (2 / mesh.widths.T)[:, owners] - 1
        mapped = np.append(mapped, np.zeros((len(mapped), 1)), axis=1)[:, in_slots]
        values = backend.asarray(legendre.legvander(mapped, shapes[:, :-1].max() - 1).transpose(0, 2, 1))
        ends = np.cumsum([table.size for table in rows]).tolist()
        self.batches = [
            _Batch(mesh, cells[batch], table, values[:, :, end - table.size : end], backend)
            for batch, table, end in zip(batches, rows, ends, strict=True)
        ]

    def values(self, theta: Array, orders: Sequence[Orders]) -> dict[Orders, Array]:
        theta = self.backend.with_spare(theta)
        sums = [batch.values(theta, orders) for batch in self.batches]
        return {alpha: self.at_points([of_batch[alpha].reshape(-1) for of_batch in sums]) for alpha in orders}

    def at_points(self, by_batch: Sequence[Array]) -> Array:
        """Return values in the order of the points. Those of each batch have its rows end to end, in the last axis."""
        joined = self.backend.xp.concatenate(by_batch, axis=-1) if len(by_batch) > 1 else by_batch[0]
        return self.backend.xp.take(joined, self._slots, axis=-1)

    def transposed(self, weights: Mapping[Orders, Array]) -> Array:
        """Apply the adjoint of `values`."""
        weights = {alpha: self.backend.with_spare(row) for alpha, row in weights.items()}
        total = self.backend.xp.zeros(int(self.starts[-1]) + 1)
        for batch in self.batches:
            total[batch.entries] = batch.transposed(weights)
        return total[:-1]


_BASES: WeakValueDictionary[tuple[Mesh, bytes, Backend], Basis] = WeakValueDictionary()


def basis_at(mesh: Mesh, points: HostArray, backend: Backend) -> Basis:
    """One more row of `points` may name each one's cell, as on a face."""
    key = mesh, points.tobytes(), backend
    if (basis := _BASES.get(key)) is None:
        basis = _BASES[key] = Basis(mesh, points, backend)
    return basis


class CellTangents(NamedTuple):
    basis: Basis
    adjoints: Mapping[Orders, Array]

    def tiles(self) -> Iterator[Tiles]:
        adjoints = {alpha: self.basis.backend.with_spare(row) for alpha, row in self.adjoints.items()}
        for batch in self.basis.batches:
            yield Tiles(batch.places, partial(batch.tiles, adjoints))

    def fill(self, out: Array, block: slice) -> None:
        starts = self.basis.starts
        out[...] = 0.0
        for tiles in self.tiles():
            for cell, rows, matrix in tiles.one_by_one():
                out[starts[cell] : starts[cell + 1], rows] = matrix

    def vjp(self, weights: Array) -> Array:
        return self.basis.transposed({alpha: weights * adjoint for alpha, adjoint in self.adjoints.items()})

    def jvp(self, direction: Array) -> Array:
        values = self.basis.values(direction, list(self.adjoints))
        return reduce(iadd, (adjoint * values[alpha] for alpha, adjoint in self.adjoints.items()))
