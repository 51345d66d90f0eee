"""A multifrontal QR factorisation of a matrix that comes in dense tiles, one cell's columns to a tile.

It keeps no Q. In the plane, n cells cost about n^1.5 in time and n·log n in memory.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, Indices
from .._deadline import check_deadline
from .._models import Layout, Tile
from .fronts import GroupRows, Plan, plan

_TILES_PER_ROW = 4
"""A face makes two for each model, so with more it is integrals that fill A."""
_SHARED_ROWS = 0.15
"""If two models share less of their rows, links between them cost less than one front for both."""

SPARSE_ADVICE = "ask for less with tol=, or use networks (hidden=)"
SHARED_COLUMNS = -1
"""It stands for the model of a tile that holds the columns of all models without a mesh."""


class _Groups(NamedTuple):
    """The columns that are eliminated together: on one cell, those of all models that share many rows."""

    columns: list[Indices]
    places: dict[tuple[int, int], tuple[int, int]]
    """For a model and its cell: the group, and the first column in it."""

    @staticmethod
    def of(layout: Layout, systems: Mapping[int, int], least: float) -> "_Groups":
        """Cells that follow each other are joined until they have so many columns."""
        cells: dict[Hashable, list[tuple[int, int, Indices]]] = {}
        for index, (model, span) in enumerate(zip(layout.models, layout.spans, strict=True)):
            if model.meshed:
                mesh, starts = model.meshed.mesh, model.meshed.starts
                for cell, own in enumerate(np.split(np.arange(span.start, span.stop), starts[1:-1])):
                    cells.setdefault((mesh, cell, systems.get(index)), []).append((index, cell, own))
        groups, places, size = list[list[Indices]](), {}, 0
        for runs in cells.values():
            if not groups or size >= least:
                groups.append([])
                size = 0
            for index, cell, own in runs:
                places[index, cell], size = (len(groups) - 1, size), size + len(own)
                groups[-1].append(own)
        return _Groups([np.concatenate(own) for own in groups], places)


def _systems(tiles: list[tuple[int, Tile]], rows: int) -> dict[int, int]:
    """A label for each model. Two that only meet on a boundary cost a quarter as much apart, with links there."""
    has_row: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(rows))
    for index, tile in tiles:
        has_row[index][tile.rows] = 1.0
    table = np.reshape(list(has_row.values()), (len(has_row), rows))
    shared, counts = table @ table.T, table.sum(axis=1)
    labels = connected(shared > _SHARED_ROWS * np.minimum.outer(counts, counts))
    return dict(zip(has_row, labels.tolist(), strict=True))


def connected(are_tied: np.ndarray) -> Indices:
    """For each node of a small graph, the first one that it reaches."""
    return np.asarray(
        np.linalg.matrix_power(are_tied | np.eye(len(are_tied), dtype=bool), len(are_tied)).argmax(axis=1)
    )


class Pattern(NamedTuple):
    """What depends only on where the tiles are. Each comes with its model, or with `SHARED_COLUMNS`."""

    groups: _Groups
    order: Plan
    shared: Indices
    """The columns of the models that have no cells."""
    rows: int

    @staticmethod
    def of(layout: Layout, tiles: list[tuple[int, Tile]], backend: Backend, least: float = 0) -> "Pattern":
        """A group has at `least` so many columns. Where integrals tie most rows to most cells, it has all."""
        count, local = (
            1 + max(int(tile.rows.max()) for _, tile in tiles),
            [pair for pair in tiles if pair[0] != SHARED_COLUMNS],
        )
        spans = (span for model, span in zip(layout.models, layout.spans, strict=True) if not model.meshed)
        shared = np.array([entry for span in spans for entry in range(span.start, span.stop)], dtype=np.intp)
        rows = np.concatenate([np.zeros(0, np.intp), *(tile.rows for _, tile in local)])
        is_dense = len(rows) > _TILES_PER_ROW * len(layout.models) * count
        groups = _Groups.of(layout, _systems(local, count), np.inf if is_dense else least)
        owners = np.repeat(
            [groups.places[index, tile.cell][0] for index, tile in local], [len(tile.rows) for _, tile in local]
        )
        others = np.flatnonzero(np.bincount(rows, minlength=count) == 0)  # rows with no cell join the first
        found = plan(groups.columns, shared, np.append(rows, others), np.append(owners, 0 * others).astype(np.intp))
        backend.require(found.floats, f"a step with {count:,} rows and {layout.size:,} parameters", SPARSE_ADVICE)
        return Pattern(groups, found, shared, count)


class Elements:
    """Aᵀ in each group's columns and rows, and in the shared columns. It uses up the `tiles`."""

    def __init__(self, pattern: Pattern, tiles: list[tuple[int, Tile]], backend: Backend) -> None:
        (groups, order, shared, count), xp = pattern, backend.xp
        self.pattern, self.backend, self.size = pattern, backend, sum(map(len, groups.columns)) + len(shared)
        self._shared, places = xp.zeros((len(shared), count)), np.empty(count, dtype=np.intp)
        by_group: list[list[tuple[int, Tile]]] = [[] for _ in groups.columns]
        while tiles:
            index, tile = tiles.pop()
            check_deadline()
            if index == SHARED_COLUMNS:
                self._shared[:, tile.rows] = tile.matrix
            else:
                group, first = groups.places[index, tile.cell]
                by_group[group].append((first, tile))
        self._elements = []
        for columns, leaf, own in zip(groups.columns, order.leaves, by_group, strict=True):
            self._elements.append(element := xp.zeros((len(columns), len(leaf.rows))))
            places[leaf.rows] = np.arange(len(leaf.rows))
            while own:
                check_deadline()
                first, (_, rows, matrix) = own.pop()
                element[first : first + len(matrix), as_slice(places[rows])] += matrix

    @cached_property
    def squares(self) -> Array:
        """The squared norm of each column of A."""
        xp, squares = self.backend.xp, self.backend.xp.zeros(self.size)
        for columns, element in zip(self.pattern.groups.columns, self._elements, strict=True):
            check_deadline()
            squares[columns] = xp.einsum("ij,ij->i", element, element)
        squares[self.pattern.shared] = (self._shared * self._shared).sum(axis=1)
        return squares

    def jvp(self, step: Array) -> Array:
        """Return A·step."""
        groups, order, shared, _ = self.pattern
        result = self._shared.T @ step[shared]
        for columns, leaf, element in zip(groups.columns, order.leaves, self._elements, strict=True):
            result[leaf.rows] += self.backend.matmul(element.T, step[columns])
        return result

    def vjp(self, right: Array) -> Array:
        """Return Aᵀ·right."""
        (groups, order, shared, _), result = self.pattern, self.backend.xp.empty((self.size, *right.shape[1:]))
        for columns, leaf, element in zip(groups.columns, order.leaves, self._elements, strict=True):
            result[columns] = self.backend.matmul(element, right[leaf.rows])
        result[shared] = self._shared @ right
        return result

    def _leaf(self, leaf: GroupRows, size: int, element: Array, damping: Array) -> Array:
        backend, xp, pivots, shared = self.backend, self.backend.xp, len(element), self._shared
        upper, first = xp.diag(damping).T, 0 if len(shared) else leaf.unlinked
        if first:  # these rows have no entry beyond the group's own columns
            upper = backend.absorb(upper, element[:, :first])
        if size == pivots:
            return upper
        front, vectors = xp.zeros((size, size)).T, xp.zeros((size, len(leaf.rows) - first))
        front[:pivots, :pivots], vectors[:pivots] = upper, element[:, first:]
        columns, rows, signs = leaf.links
        vectors[columns, rows - first] = backend.asarray(signs)
        if len(shared):
            vectors[-len(shared) :] = shared[:, leaf.rows] * backend.asarray(leaf.is_first)
        return backend.absorb(front, vectors * backend.asarray(np.sqrt(leaf.parts[first:])))

    def _merged(self, size: int, children: list[tuple[Indices, Array]], damping: Array | None) -> Array:
        """A row of a child's triangle stays a row of the front's, unless that place is taken."""
        xp, is_taken, spare = self.backend.xp, np.full(size, damping is not None), []
        lower = xp.zeros((size, size)) if damping is None else xp.diag(damping)
        for places, upper in children:
            taken = int(is_taken[places].sum())
            clashes, free = np.flatnonzero(is_taken[places]), np.flatnonzero(~is_taken[places])
            lower[places[:, None], places[free]] = upper.T[:, as_slice(free)]
            spare.append(xp.zeros((size, taken)))
            spare[-1][places] = upper.T[:, as_slice(clashes)]
            is_taken[places] = True
        return self.backend.absorb(lower.T, xp.concatenate(spare, axis=1))

    def factor(self, damping: Array, may_square: bool = False) -> "Multifrontal":
        """Where A `may_square` its condition number, a single front takes Cholesky's factor, in a third of the time."""
        order, elements, backend = self.pattern.order, self._elements, self.backend
        if may_square and len(order.fronts) == 1:
            squares = damping[order.fronts[0].columns] ** 2
            if (whole := backend.cholesky(backend.gram(elements[0]), squares)) is not None:
                return Multifrontal(backend, order, self.size, [(whole, whole[:0])])
        waiting: dict[int, tuple[Indices, Array]] = {}
        rows = []
        for index, (columns, pivots, children) in enumerate(order.fronts):
            check_deadline()
            own = damping[columns[:pivots]] if columns[0] < self.size else None
            if children:
                ranks, parts = order.ranks[columns], map(waiting.pop, children)
                upper = self._merged(len(columns), [(ranks.searchsorted(some), part) for some, part in parts], own)
            else:
                assert own is not None
                upper = self._leaf(order.leaves[index], len(columns), elements[index], own)
            waiting[index] = order.ranks[columns[pivots:]], upper.T[pivots:, pivots:].copy().T
            rows.append((upper.T[:pivots, :pivots].copy().T, upper.T[pivots:, :pivots].copy()))
        return Multifrontal(self.backend, order, self.size, rows)


def as_slice(indices: Indices) -> Indices | slice:
    """A run of neighbours is copied several times faster."""
    is_run = len(indices) and indices[-1] - indices[0] == len(indices) - 1 and (indices[1:] > indices[:-1]).all()
    return slice(indices[0], indices[-1] + 1) if is_run else indices


class Multifrontal(NamedTuple):
    """R with the links, whose RᵀR has AᵀA + diag(damping²) as its Schur complement."""

    backend: Backend
    order: Plan
    size: int
    """Without the links."""
    rows: list[tuple[Array, Array]]
    """For each front: the triangle of its pivots, and the transpose of the rest of their rows."""

    def inverse_times(self, right: Array) -> Array:
        """Return (AᵀA + diag(damping²))⁻¹·right."""
        return self.backward(self.forward(right))

    def forward(self, right: Array) -> Array:
        """R⁻ᵀ·right, with zeros for the links."""
        backend = self.backend
        values = backend.xp.concatenate([right, backend.xp.zeros((self.order.size - len(right), *right.shape[1:]))])
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts, self.rows, strict=True):
            values[columns[:pivots]] = own = backend.solve_triangular(upper, values[columns[:pivots]], transposed=True)
            if len(rest):
                values[columns[pivots:]] -= backend.matmul(rest, own)
        return values

    def backward(self, right: Array) -> Array:
        """R⁻¹·right, without the links."""
        backend, values = self.backend, right.copy()
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts[::-1], self.rows[::-1], strict=True):
            own = values[columns[:pivots]] - (backend.matmul(rest.T, values[columns[pivots:]]) if len(rest) else 0.0)
            values[columns[:pivots]] = backend.solve_triangular(upper, own)
        return values[: self.size]
