"""A multifrontal QR factorisation of a matrix that comes in dense tiles, one cell's columns to a tile.

It keeps no Q. In the plane, n cells cost about n^1.5 in time and n·log n in memory.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, Indices, as_slice
from .._deadline import check_deadline
from .fronts import GroupRows, Plan
from .pattern import SHARED_COLUMNS, Pattern, Tiles


class Elements:
    """Aᵀ in each group's columns and rows, and in the shared columns. It uses up the `tiles`."""

    def __init__(self, pattern: Pattern, tiles: Tiles, backend: Backend) -> None:
        groups, order, shared, count = pattern
        self.pattern = pattern
        self.backend = backend
        self.size = sum(map(len, groups.columns)) + len(shared)

        self._shared = backend.xp.zeros((len(shared), count))
        by_group: list[Tiles] = [[] for _ in groups.columns]
        while tiles:
            check_deadline()
            index, tile = tiles.pop()
            if index == SHARED_COLUMNS:
                self._shared[:, tile.rows] = tile.matrix
            else:
                group, first_column = groups.places[index, tile.cell]
                by_group[group].append((first_column, tile))

        self._elements = []
        places = np.empty(count, dtype=np.intp)
        for columns, leaf, waiting in zip(groups.columns, order.leaves, by_group, strict=True):
            element = backend.xp.zeros((len(columns), len(leaf.rows)))
            places[leaf.rows] = np.arange(len(leaf.rows))
            while waiting:
                check_deadline()
                first_column, (_, rows, matrix) = waiting.pop()
                element[first_column : first_column + len(matrix), as_slice(places[rows])] += matrix
            self._elements.append(element)

    @cached_property
    def squares(self) -> Array:
        """The squared norm of each column of A."""
        xp = self.backend.xp
        squares = xp.zeros(self.size)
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
        groups, order, shared, _ = self.pattern
        result = self.backend.xp.empty((self.size, *right.shape[1:]))
        for columns, leaf, element in zip(groups.columns, order.leaves, self._elements, strict=True):
            result[columns] = self.backend.matmul(element, right[leaf.rows])
        result[shared] = self._shared @ right
        return result

    def _leaf(self, leaf: GroupRows, size: int, element: Array, damping: Array) -> Array:
        """Return the triangle of one group's front, which has so many columns."""
        backend, xp = self.backend, self.backend.xp
        pivots, shared = len(element), self._shared
        inner = 0 if len(shared) else leaf.unlinked  # these rows have no entry beyond the group's own columns
        upper = xp.diag(damping).T
        if inner:
            upper = backend.absorb(upper, element[:, :inner])
        if size == pivots:
            return upper

        front = xp.zeros((size, size)).T
        front[:pivots, :pivots] = upper
        vectors = xp.zeros((size, len(leaf.rows) - inner))
        vectors[:pivots] = element[:, inner:]
        columns, rows, signs = leaf.links
        vectors[columns, rows - inner] = backend.asarray(signs)
        if len(shared):
            vectors[-len(shared) :] = shared[:, leaf.rows] * backend.asarray(leaf.is_first)
        return backend.absorb(front, vectors * backend.asarray(np.sqrt(leaf.parts[inner:])))

    def _merged(self, size: int, children: list[tuple[Indices, Array]], damping: Array | None) -> Array:
        """Return the triangle of a front. A child's row stays a row of it, unless that place is taken."""
        xp = self.backend.xp
        lower = xp.zeros((size, size)) if damping is None else xp.diag(damping)
        is_taken = np.full(size, damping is not None)
        displaced = []
        for places, upper in children:
            clashes, free = np.flatnonzero(is_taken[places]), np.flatnonzero(~is_taken[places])
            lower[places[:, None], places[free]] = upper.T[:, as_slice(free)]
            rows = xp.zeros((size, len(clashes)))
            rows[places] = upper.T[:, as_slice(clashes)]
            displaced.append(rows)
            is_taken[places] = True
        return self.backend.absorb(lower.T, xp.concatenate(displaced, axis=1))

    def factor(self, damping: Array, may_square: bool = False) -> "Multifrontal":
        """Where A `may_square` its condition number, a single front takes Cholesky's factor, in a third of the time."""
        order, backend = self.pattern.order, self.backend
        if may_square and len(order.fronts) == 1:
            whole = backend.cholesky(backend.gram(self._elements[0]), damping[order.fronts[0].columns] ** 2)
            if whole is not None:
                return Multifrontal(backend, order, self.size, [(whole, whole[:0])])

        waiting: dict[int, tuple[Indices, Array]] = {}  # what each front leaves to its parent, with the columns' ranks
        rows = []
        for index, (columns, pivots, children) in enumerate(order.fronts):
            check_deadline()
            if children:
                ranks = order.ranks[columns]
                parts = [(ranks.searchsorted(some), part) for some, part in map(waiting.pop, children)]
                has_only_links = columns[0] >= self.size
                upper = self._merged(len(columns), parts, None if has_only_links else damping[columns[:pivots]])
                del parts
            else:
                upper = self._leaf(order.leaves[index], len(columns), self._elements[index], damping[columns[:pivots]])
            waiting[index] = order.ranks[columns[pivots:]], upper.T[pivots:, pivots:].copy().T
            rows.append((upper.T[:pivots, :pivots].copy().T, upper.T[pivots:, :pivots].copy()))
        return Multifrontal(backend, order, self.size, rows)


class Multifrontal(NamedTuple):
    """R with the links, whose RᵀR has AᵀA + diag(damping²) as its Schur complement."""

    backend: Backend
    order: Plan
    size: int
    """That of θ, without the links."""
    rows: list[tuple[Array, Array]]
    """For each front: the triangle of its pivots, and the transpose of the rest of their rows."""

    def inverse_times(self, right: Array) -> Array:
        """Return (AᵀA + diag(damping²))⁻¹·right."""
        return self.backward(self.forward(right))

    def forward(self, right: Array) -> Array:
        """Return R⁻ᵀ·right, with zeros for the links."""
        backend = self.backend
        values = backend.xp.concatenate([right, backend.xp.zeros((self.order.size - len(right), *right.shape[1:]))])
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts, self.rows, strict=True):
            solved = backend.solve_triangular(upper, values[columns[:pivots]], transposed=True)
            values[columns[:pivots]] = solved
            if len(rest):
                values[columns[pivots:]] -= backend.matmul(rest, solved)
        return values

    def backward(self, right: Array) -> Array:
        """Return R⁻¹·right, without the links."""
        backend, values = self.backend, right.copy()
        for (columns, pivots, _), (upper, rest) in zip(self.order.fronts[::-1], self.rows[::-1], strict=True):
            known = backend.matmul(rest.T, values[columns[pivots:]]) if len(rest) else 0.0
            values[columns[:pivots]] = backend.solve_triangular(upper, values[columns[:pivots]] - known)
        return values[: self.size]
