"""The form for models on cells: a multifrontal QR factorisation, made of dense blocks.

Like the other forms it keeps no Q. In the plane, n cells cost about n^1.5 in time and n·log n in memory.
"""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._backend import Array
from .._core import gradient
from .._deadline import check_deadline
from .._geometry import Indices
from .._models import Tile
from .._settings import Algebra
from .form import Form
from .fronts import Leaf, Plan, plan
from .rows import Layout, RowObjective, RowPoint


class _Groups(NamedTuple):
    """The columns that are eliminated together: those of all models on one cell."""

    columns: list[Indices]
    places: dict[tuple[int, int], tuple[int, int]]
    """For a model and its cell: the group, and the first column in it."""

    @staticmethod
    def of(layout: Layout, as_one: bool = False) -> "_Groups":
        runs: dict[Hashable, tuple[int, list[Indices]]] = {}
        places = {}
        for index, (model, span) in enumerate(zip(layout.models, layout.spans, strict=True)):
            if model.partition:
                mesh, starts = model.partition
                for cell, own in enumerate(np.split(np.arange(span.start, span.stop), starts[1:-1])):
                    group, earlier = runs.setdefault(as_one or (mesh, cell), (len(runs), []))
                    places[index, cell] = group, sum(map(len, earlier))
                    earlier.append(own)
        return _Groups([np.concatenate(own) for _, own in runs.values()], places)


_PLANS: WeakKeyDictionary[RowObjective, tuple[_Groups, Plan]] = WeakKeyDictionary()


class Sparse(Form):
    """Under MPI the ranks share the forming of A, and each factors all of it."""

    name = "sparse"
    advice = "ask for less with tol=, or use networks (hidden=)"

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        return objective.is_piecewise and not square

    @staticmethod
    def floats(objective: RowObjective) -> float:
        """A lower bound. The plan has the true figure, which is checked before anything is factored."""
        return Algebra.vectors * objective.rows

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        super().__init__(objective, point, mu, l2)
        self._held = self._hold_blocks()
        self._others = [index for index, model in enumerate(self.layout.models) if not model.partition]
        spans = (self.layout.spans[index] for index in self._others)
        self._shared = np.array([entry for span in spans for entry in range(span.start, span.stop)], dtype=np.intp)

    def _own_tiles(self) -> Iterator[tuple[int, Tile]]:
        """With the rows numbered over all ranks. The shared columns come as the tiles of a model −1."""
        xp, counts = self.backend.xp, self.communicator.gather(sum(block.count for block in self._held))
        start = sum(counts[: self.communicator.rank])
        for block in self._held:
            check_deadline()
            for index, tangents in block.parts:
                local: Any = tangents
                for cell, rows, matrix in local.tiles() if index not in self._others else ():
                    yield index, Tile(cell, rows + start, matrix)
            if self._others:
                matrices = [xp.empty((self.layout.models[index].size, block.count)) for index in self._others]
                for index, matrix in zip(self._others, matrices, strict=True):
                    block.fill(matrix, index, slice(0, len(matrix)), self.backend)
                yield -1, Tile(0, start + np.arange(block.count), xp.concatenate(matrices))
            start += block.count

    def _tiles(self) -> list[tuple[int, Tile]]:
        if self.communicator.size == 1:
            return list(self._own_tiles())
        own = [(index, cell, rows, self.backend.to_host(matrix)) for index, (cell, rows, matrix) in self._own_tiles()]
        every = (tile for tiles in self.communicator.gather(own) for tile in tiles)
        return [(index, Tile(cell, rows, self.backend.asarray(matrix))) for index, cell, rows, matrix in every]

    def _planned(self, tiles: list[tuple[int, Tile]], count: int) -> tuple[_Groups, Plan]:
        """Where integrals tie most rows to most cells, A is dense, and all cells make one group."""
        local = [(index, tile) for index, tile in tiles if index >= 0]
        rows = np.concatenate([np.zeros(0, np.intp), *(tile.rows for _, tile in local)])
        groups = _Groups.of(self.layout, as_one=len(rows) > Algebra.tiles_per_row * len(self.layout.models) * count)
        owners = np.repeat(
            [groups.places[index, tile.cell][0] for index, tile in local], [len(tile.rows) for _, tile in local]
        )
        others = np.flatnonzero(np.bincount(rows, minlength=count) == 0)  # rows with no cell join the first
        found = plan(
            groups.columns, self._shared, np.append(rows, others), np.append(owners, 0 * others).astype(np.intp)
        )
        what = f"a step with {count:,} rows and {self.layout.size:,} parameters"
        self.backend.require(found.floats, what, self.advice)
        return groups, found

    @cached_property
    def _elements(self) -> tuple[Plan, list[Array], Array]:
        """Aᵀ in each group's columns and rows, and in the shared columns."""
        xp, tiles = self.backend.xp, self._tiles()
        count = 1 + max(int(tile.rows.max()) for _, tile in tiles)
        if not (self._l2 or self.objective in _PLANS):
            _PLANS[self.objective] = self._planned(tiles, count)
        groups, order = self._planned(tiles, count) if self._l2 else _PLANS[self.objective]
        shared, places = xp.zeros((len(self._shared), count)), np.empty(count, dtype=np.intp)
        by_group: list[list[tuple[int, Tile]]] = [[] for _ in groups.columns]
        while tiles:
            index, tile = tiles.pop()
            if index < 0:
                shared[:, tile.rows] = tile.matrix
            else:
                group, first = groups.places[index, tile.cell]
                by_group[group].append((first, tile))
        elements = []
        for columns, leaf, own in zip(groups.columns, order.leaves, by_group, strict=True):
            elements.append(element := xp.zeros((len(columns), len(leaf.rows))))
            places[leaf.rows] = np.arange(len(leaf.rows))
            while own:
                first, (_, rows, matrix) = own.pop()
                element[first : first + len(matrix), _as_slice(places[rows])] += matrix
        return order, elements, shared

    @cached_property
    def _squares(self) -> Array:
        xp, (order, elements, shared) = self.backend.xp, self._elements
        squares = xp.zeros(self.layout.size)
        for front, element in zip(order.fronts, elements, strict=False):
            squares[front.columns[: front.pivots]] = xp.einsum("ij,ij->i", element, element)
        squares[self._shared] = (shared * shared).sum(axis=1)
        return squares

    def _squared_norms(self) -> Array:
        return self._squares

    def _leaf(self, leaf: Leaf, size: int, element: Array, damping: Array) -> Array:
        backend, xp, pivots, shared = self.backend, self.backend.xp, len(element), self._elements[2]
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
            lower[places[:, None], places[free]] = upper.T[:, _as_slice(free)]
            spare.append(xp.zeros((size, taken)))
            spare[-1][places] = upper.T[:, _as_slice(clashes)]
            is_taken[places] = True
        return self.backend.absorb(lower.T, xp.concatenate(spare, axis=1))

    def factor(self, damping: Array) -> "Multifrontal":
        order, elements, _ = self._elements
        waiting: dict[int, tuple[Indices, Array]] = {}
        rows = []
        for index, (columns, pivots, children) in enumerate(order.fronts):
            check_deadline()
            own = damping[columns[:pivots]] if columns[0] < self.layout.size else None
            if children:
                ranks, parts = order.ranks[columns], map(waiting.pop, children)
                upper = self._merged(len(columns), [(ranks.searchsorted(some), part) for some, part in parts], own)
            else:
                assert own is not None
                upper = self._leaf(order.leaves[index], len(columns), elements[index], own)
            waiting[index] = order.ranks[columns[pivots:]], upper.T[pivots:, pivots:].copy().T
            rows.append((upper.T[:pivots, :pivots].copy().T, upper.T[pivots:, :pivots].copy()))
        return Multifrontal(self, order, rows)


def _as_slice(indices: Indices) -> Indices | slice:
    """A run of neighbours is copied several times faster."""
    is_run = len(indices) and indices[-1] - indices[0] == len(indices) - 1 and (indices[1:] > indices[:-1]).all()
    return slice(indices[0], indices[-1] + 1) if is_run else indices


class Multifrontal(NamedTuple):
    """R with the links, whose RᵀR has AᵀA + diag(damping²) as its Schur complement."""

    form: Sparse
    order: Plan
    rows: list[tuple[Array, Array]]
    """For each front: the triangle of its pivots, and the transpose of the rest of their rows."""

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        """Unrefined: the step rule for cells solves again for what a step leaves."""
        form = self.form
        if residual is None:
            slope = 0 * form.point.theta if remainder is None else remainder
        else:
            is_own = residual is form.residual and remainder is form.remainder
            slope = form.gradient if is_own else gradient(form, residual, remainder)
        return form.communicator.agree_on_array(-self.inverse_times(slope), form.backend)

    def _forward(self, right: Array) -> Array:
        """R⁻ᵀ·right, with zeros for the links."""
        backend = self.form.backend
        values = backend.xp.concatenate([right, backend.xp.zeros((self.order.size - len(right), *right.shape[1:]))])
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts, self.rows, strict=True):
            values[columns[:pivots]] = own = backend.solve_triangular(upper, values[columns[:pivots]], transposed=True)
            if len(rest):
                values[columns[pivots:]] -= backend.matmul(rest, own)
        return values

    def inverse_times(self, right: Array) -> Array:
        backend, values = self.form.backend, self._forward(right)
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts[::-1], self.rows[::-1], strict=True):
            own = values[columns[:pivots]] - (backend.matmul(rest.T, values[columns[pivots:]]) if len(rest) else 0.0)
            values[columns[:pivots]] = backend.solve_triangular(upper, own)
        return values[: len(right)]

    def leverage(self, rows: Array) -> float:
        """trace(rows·(RᵀR)⁻¹·rowsᵀ): how many degrees of freedom these rows use up."""
        solved = self._forward(rows.T)
        return self.form.objective.dot(solved, solved)
