"""A matrix of tangents as a sum of parts, from which any of its rows or columns can be formed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, Indices, as_slice


def add_at(total: Array, indices: Any, values: Array, backend: Backend) -> None:
    """Add values at indices that may repeat, by the quickest way that they allow."""
    run = as_slice(indices)
    if isinstance(run, slice) or len(np.unique(indices)) == len(indices):
        total[run] += values
    else:
        backend.add_at(total, indices, values)


class Outer(NamedTuple):
    """∂(row `rows[n]`)/∂θ[`columns[i, j]`] = slopes[i, j]·Σ_t left[t, i, n]·right[t, j, n]. None is 1."""

    rows: Indices
    columns: Indices
    left: Array
    right: Array | None = None
    slopes: Array | None = None

    def of_samples(self, chosen: Any) -> "Outer":
        right = None if self.right is None else self.right[:, :, chosen]
        return self._replace(rows=self.rows[chosen], left=self.left[:, :, chosen], right=right)

    def formed(self, backend: Backend, some: slice = slice(None)) -> Array:
        """Return the tangents for some i, with one row for each (i, j)."""
        xp, left = backend.xp, self.left[:, some]
        if self.right is None:
            products = left[0][:, None]
        else:
            products = xp.empty((left.shape[1], *self.right.shape[1:]))
            backend.outer_sum(xp.ascontiguousarray(left), xp.ascontiguousarray(self.right), products)
        products = products if self.slopes is None else products * self.slopes[some, :, None]
        return products.reshape(-1, len(self.rows))

    def scaled(self, factor: float) -> "Outer":
        return self._replace(left=self.left * factor)

    def add_to(self, out: Array, block: slice, backend: Backend) -> None:
        is_inside = (self.columns >= block.start) & (self.columns < block.stop)
        touched = np.flatnonzero(is_inside.any(axis=1))
        if not len(touched):
            return
        some = slice(touched[0], touched[-1] + 1)
        kept = np.flatnonzero(is_inside[some])
        columns = self.columns[some].ravel()[kept] - block.start
        products = self.formed(backend, some)[as_slice(kept)]
        rows = as_slice(self.rows)
        if isinstance(rows, slice):
            add_at(out[:, rows], columns, products, backend)
        else:
            backend.add_at(out, (columns[:, None], rows), products)

    def vjp(self, weights: Array, backend: Backend) -> tuple[Indices, Array]:
        weights = weights[as_slice(self.rows)]
        if self.right is None:
            sums = backend.matmul(self.left[0], weights)[:, None]
        else:
            sums = _total([backend.matmul(a, (b * weights).T) for a, b in zip(self.left, self.right, strict=True)])
        return self.columns.ravel(), (sums if self.slopes is None else sums * self.slopes).ravel()

    def jvp(self, direction: Array, backend: Backend) -> Array:
        moves = direction[self.columns] if self.slopes is None else direction[self.columns] * self.slopes
        if self.right is None:
            return backend.matmul(self.left[0].T, moves[:, 0])
        return _total(
            [(backend.matmul(moves.T, a) * b).sum(axis=0) for a, b in zip(self.left, self.right, strict=True)]
        )


def _total(terms: Sequence[Array]) -> Array:
    return sum(terms[1:], terms[0])


class Entries(NamedTuple):
    """∂(row `rows[n]`)/∂θ[`columns[n]`] = values[n]."""

    rows: Indices
    columns: Indices
    values: Array

    def of_samples(self, chosen: Any) -> "Entries":
        return Entries(self.rows[chosen], self.columns[chosen], self.values[chosen])

    def scaled(self, factor: float) -> "Entries":
        return self._replace(values=self.values * factor)

    def add_to(self, out: Array, block: slice, backend: Backend) -> None:
        is_inside = (self.columns >= block.start) & (self.columns < block.stop)
        rows, columns, values = self.of_samples(np.flatnonzero(is_inside))
        backend.add_at(out, (columns - block.start, rows), values)

    def vjp(self, weights: Array, backend: Backend) -> tuple[Indices, Array]:
        return self.columns, self.values * weights[self.rows]

    def jvp(self, direction: Array, backend: Backend) -> Array:
        return self.values * direction[self.columns]


class Parts(NamedTuple):
    """The `Tangents` of `count` rows in `size` parameters. Each part's rows are in rising order."""

    parts: Sequence[Outer | Entries]
    size: int
    count: int  # type: ignore[assignment]
    backend: Backend

    def rows(self, start: int, stop: int) -> "Parts":
        cut = (part.of_samples(slice(*np.searchsorted(part.rows, [start, stop]))) for part in self.parts)
        parts = [part._replace(rows=part.rows - start) for part in cut if len(part.rows)]
        return Parts(parts, self.size, min(stop, self.count) - start, self.backend)

    def scaled(self, factor: float) -> "Parts":
        return self._replace(parts=[part.scaled(factor) for part in self.parts])

    def fill(self, out: Array, block: slice) -> None:
        out[...] = 0.0
        for part in self.parts:
            part.add_to(out, block, self.backend)

    def formed(self) -> Array:
        what = f"the {self.count:,} × {self.size:,} matrix of tangents"
        self.backend.require(2 * self.size * self.count, what, "use fewer samples or parameters")
        matrix = self.backend.xp.empty((self.size, self.count))
        self.fill(matrix, slice(0, self.size))
        return matrix

    def vjp(self, weights: Array) -> Array:
        total = self.backend.xp.zeros(self.size)
        for part in self.parts:
            add_at(total, *part.vjp(weights, self.backend), self.backend)
        return total

    def jvp(self, direction: Array) -> Array:
        total = self.backend.xp.zeros(self.count)
        for part in self.parts:
            add_at(total, part.rows, part.jvp(direction, self.backend), self.backend)
        return total


def dense_parts(matrix: Array, backend: Backend) -> Parts:
    """Wrap a matrix that has one row for each parameter."""
    size, count = matrix.shape
    return Parts([Outer(np.arange(count), np.arange(size)[:, None], matrix[None])], size, count, backend)
