"""The polynomials of a mesh at some points. Cells with about the same degrees and points go into one batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.polynomial import legendre

from .._backend import PADDING, Array, Backend, HostArray, Indices, ranges, slots_of
from .._geometry import Mesh
from .._models import Orders, Tiles
from .batches import CellBatch, GridBatch
from .numbering import numbering

_CALLS_PER_BATCH = 4
"""An entry of a tile is seldom formed, so padding costs less here than in a matrix that is kept."""
_POINTS_PER_DEGREE = 4
"""With fewer in a cell, as on its sides, it would not pay to look for grids."""


class _ByCell(NamedTuple):
    """Points in the order of their cells. Each array over the points ends in a spare entry."""

    cells: Indices
    firsts: Indices
    counts: Indices
    points: Indices
    places: HostArray
    """Axes × points, with each cell mapped to [−1, 1]."""

    @staticmethod
    def of(mesh: Mesh, points: HostArray, owners: Indices) -> "_ByCell":
        order = np.argsort(owners, kind="stable")
        counts = np.bincount(owners)
        cells = np.flatnonzero(counts)
        counts = counts[cells]
        places = np.zeros((mesh.dimension, len(order) + 1))
        from_low_end = points[: mesh.dimension].take(order, axis=1) - mesh.boxes[cells, :, 0].T.repeat(counts, axis=1)
        places[:, :-1] = from_low_end * (2 / mesh.widths[cells].T).repeat(counts, axis=1) - 1
        return _ByCell(cells, counts.cumsum() - counts, counts, np.append(order, PADDING), places)

    def only(self, chosen: np.ndarray) -> "_ByCell":
        return self._replace(cells=self.cells[chosen], firsts=self.firsts[chosen], counts=self.counts[chosen])

    def grids(self) -> tuple[np.ndarray, Indices]:
        """Mark the cells whose points are a grid with the last axis fastest, and return its nodes along each axis."""
        firsts, outer = self.firsts.repeat(self.counts), self.counts
        steps = np.arange(len(firsts)) - firsts
        is_grid, nodes = np.ones(len(outer), dtype=bool), []
        for places in self.places[:, :-1]:
            first_change = np.minimum.reduceat(np.where(places != places[firsts], steps, len(steps)), self.firsts)
            strides = np.minimum(first_change, outer)
            along = steps % outer.repeat(self.counts)
            on_axis = firsts + along - along % strides.repeat(self.counts)
            is_grid &= np.logical_and.reduceat(places == places[on_axis], self.firsts) & (outer % strides == 0)
            nodes.append(outer // strides)
            outer = strides
        return is_grid & (outer == 1), np.transpose(nodes)


def _sizes(shapes: Indices) -> Indices:
    return np.asarray(shapes.prod(axis=1))


def _scattered_batches(mesh: Mesh, by_cell: _ByCell, backend: Backend) -> Iterator[CellBatch]:
    cells, firsts, counts, points, places = by_cell
    batches = backend.batches(np.column_stack([mesh.degrees[cells] + 1, counts]), _sizes, _CALLS_PER_BATCH)
    tables = [ranges(firsts[chosen], counts[chosen]) for chosen in batches]
    in_slots = places.take(np.concatenate([table.ravel() for table in tables]), axis=1)
    values = backend.asarray(legendre.legvander(in_slots, mesh.degrees[cells].max()).transpose(0, 2, 1))
    start = 0
    for chosen, table in zip(batches, tables, strict=True):
        own = values[:, :, start : start + table.size].reshape(*values.shape[:2], *table.shape)
        yield CellBatch(mesh, cells[chosen], points[table], list(own.transpose(0, 2, 1, 3)), backend)
        start += table.size


def _grid_batches(mesh: Mesh, by_cell: _ByCell, nodes: Indices, backend: Backend) -> Iterator[GridBatch]:
    """Yield batches of cells whose points are grids, with so many `nodes` along each axis."""
    cells, firsts, counts, points, places = by_cell

    # As axes × cells × nodes: how far each node of an axis is from its cell's first point.
    strides = counts[:, None] // nodes.cumprod(axis=1)
    steps = np.arange(nodes.max())
    is_node = steps < nodes.T[:, :, None]
    padding = -len(points)  # with it, any sum of offsets is negative
    offsets = np.where(is_node, strides.T[:, :, None] * steps, padding)

    axes = np.arange(mesh.dimension)[:, None, None]
    on_axes = places[axes, firsts[:, None] + offsets * is_node]
    polynomials = legendre.legvander(on_axes, mesh.degrees[cells].max()).transpose(0, 1, 3, 2)

    shapes = np.column_stack([mesh.degrees[cells] + 1, nodes])
    for chosen in backend.batches(shapes, _sizes, _CALLS_PER_BATCH):
        table, along_axes = firsts[chosen, None], []
        for axis, count in enumerate(nodes[chosen].max(axis=0).tolist()):
            table = (table[:, :, None] + offsets[axis, chosen, None, :count]).reshape(len(chosen), -1)
            along_axes.append(backend.asarray(polynomials[axis, chosen, :, :count]))
        yield GridBatch(mesh, cells[chosen], points[np.maximum(table, PADDING)], along_axes, backend)


def _with_spares(rows: Mapping[Orders, Array], backend: Backend) -> dict[Orders, Array]:
    """Return vectors over the points as a batch takes them, with a zero after the end of each."""
    return {alpha: backend.with_spare(row) for alpha, row in rows.items()}


class Basis:
    """Use `basis_at`, as the fields and the equations of a system share their points."""

    def __init__(self, mesh: Mesh, points: HostArray, backend: Backend) -> None:
        self.backend = backend
        self.starts = numbering(mesh).starts
        self.cells = points[-1].astype(np.intp) if len(points) > mesh.dimension else mesh.locate(points)
        """That of each point."""

        scattered = _ByCell.of(mesh, points, self.cells)
        self.batches: list[CellBatch] = []
        if mesh.dimension > 1 and len(self.cells) > _POINTS_PER_DEGREE * mesh.degrees[scattered.cells, 0].sum():
            is_grid, nodes = scattered.grids()
            if is_grid.any():
                self.batches += _grid_batches(mesh, scattered.only(is_grid), nodes[is_grid], backend)
                scattered = scattered.only(~is_grid)
        if len(scattered.cells):
            self.batches += _scattered_batches(mesh, scattered, backend)

        self._slots = backend.indices(slots_of((batch.rows for batch in self.batches), len(self.cells)))
        """The place of each point, if the batches' rows are laid end to end."""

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
        weights = _with_spares(weights, self.backend)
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
        adjoints = _with_spares(self.adjoints, self.basis.backend)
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

    def tester(self) -> Callable[[Array], Array]:
        """Return `vjp` for several vectors at once, as columns. It pays if it is called many times."""
        backend, size = self.basis.backend, int(self.basis.starts[-1])
        adjoints = _with_spares(self.adjoints, backend)
        testers = [batch.tester(adjoints) for batch in self.basis.batches]

        def tested(rows: Array) -> Array:
            total, rows = backend.xp.zeros((size + 1, rows.shape[1])), backend.with_spare(rows)
            for entries, products in testers:
                total[entries] = products(rows)
            return total[:-1]

        return tested

    def jvp(self, direction: Array) -> Array:
        values = self.basis.values(direction, list(self.adjoints))
        return reduce(iadd, (adjoint * values[alpha] for alpha, adjoint in self.adjoints.items()))
