"""The polynomials of some cells at their points, as one array for all of those cells.

On a grid of points the series is summed along one axis after another, which is called sum factorisation. For degree p
in d dimensions, that takes p^(d+1) operations in the place of p^(2d).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._backend import Array, Backend, HostArray, Indices, padded, ranges
from .._geometry import Mesh
from .._models import Orders, TilePlaces
from .numbering import numbering


@cache
def derivative_matrix(size: int, order: int) -> HostArray:
    """Return the matrix from the values of Legendre's polynomials to the derivatives of the normalised ones."""
    matrix = legendre.legder(np.diag(np.sqrt(2 * np.arange(size) + 1.0)), order).T
    return np.pad(matrix, ((0, 0), (0, size - matrix.shape[1])))


class Tester(NamedTuple):
    """The `products` of a batch's tangents with some vectors belong at these `entries` of θ."""

    entries: Any
    products: Callable[[Array], Array]


class CellBatch:
    """Cells with points anywhere in them. Vectors over θ or over the points must end in a spare zero.

    Args:
        points: Cells × their points, with `PADDING`.
        values: Those of Legendre's polynomials for each axis, as cells × degrees × the places along that axis.
    """

    def __init__(self, mesh: Mesh, cells: Indices, points: Indices, values: Sequence[Array], backend: Backend) -> None:
        self._backend = backend
        self._numbering = numbering(mesh)
        self._values = values
        self._stretches = 2 / mesh.widths[cells]
        self._sizes = (mesh.degrees[cells].max(axis=0) + 1).tolist()
        self._cells = cells
        self._tables: dict[tuple[int, int], Array] = {}
        self.rows = points
        self.points = backend.indices(points)
        self.entries = backend.indices(self._numbering.entries[:, *map(slice, self._sizes)][cells])

    def _table(self, axis: int, order: int) -> Array:
        """Return a derivative of the polynomials along one axis, as cells × degrees × the places along it."""
        if (axis, order) not in self._tables:
            size = self._sizes[axis]
            matrices = derivative_matrix(size, order) * self._stretches[:, axis, None, None] ** order
            self._tables[axis, order] = self._backend.asarray(matrices) @ self._values[axis][:, :size]
        return self._tables[axis, order]

    def _at_points(self, axis: int, order: int) -> Array:
        """Return the same as cells × degrees × points."""
        return self._table(axis, order)

    def values(self, theta: Array, orders: Sequence[Orders]) -> dict[Orders, Array]:
        """Sum the series over one axis after another, so that derivatives share what they can."""
        count, length = self.rows.shape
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
        """Apply the adjoint of `values`, and return a number for each of the `entries`."""
        count, length = self.rows.shape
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
        return TilePlaces(self._cells, starts[self._cells + 1] - starts[self._cells], self.rows)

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
        """Return the tangents of the `chosen` cells, as cells × modes × points."""
        modes = [of_axis[chosen] for of_axis in self._modes]
        length = self.rows.shape[1]

        # The derivatives that differ only along the first axis share all other factors.
        firsts: dict[Orders, Array] = {}
        for alpha, adjoint in adjoints.items():
            weighted = self._at_points(0, alpha[0]) * adjoint[self.points][:, None]
            firsts[alpha[1:]] = firsts[alpha[1:]] + weighted if alpha[1:] in firsts else weighted

        def product(others: Orders, first: Array) -> Array:
            found = first.reshape(-1, length)[modes[0]]
            for axis, order in enumerate(others, 1):
                found *= self._at_points(axis, order).reshape(-1, length)[modes[axis]]
            return found

        return reduce(iadd, map(product, firsts, firsts.values()))

    @cached_property
    def _columns(self) -> Any:
        """Where each row of the `tiles` is in θ."""
        return self._backend.indices(ranges(self._numbering.starts[self._cells], self.places.sizes))

    def sampler(self, orders: Orders) -> Callable[[Array], Array]:
        """Return a function from several θ, as columns, to one derivative as cells × those θ × points."""
        backend = self._backend
        matrices = self.tiles({orders: backend.xp.ones(int(self.rows.max()) + 1)})
        return lambda thetas: backend.matmul_each(thetas[self._columns].transpose(0, 2, 1), matrices)

    def tester(self, adjoints: Mapping[Orders, Array]) -> Tester:
        """Return what multiplies the tangents with several vectors over the points, which come as columns."""
        matrices = self.tiles(adjoints)
        return Tester(self._columns, lambda rows: self._backend.matmul_each(matrices, rows[self.points]))


def _contracted(tensor: Array, table: Array) -> Array:
    """Sum each cell's tensor over its first axis with a table, whose other axis comes last."""
    count, size, _ = table.shape
    return tensor.reshape(count, size, -1).transpose(0, 2, 1) @ table


class GridBatch(CellBatch):
    """Cells whose points are grids, with the last axis fastest."""

    def _at_points(self, axis: int, order: int) -> Array:
        table, nodes = self._table(axis, order), [values.shape[2] for values in self._values]
        along_axis = [count if other == axis else 1 for other, count in enumerate(nodes)]
        spread = self._backend.xp.broadcast_to(table.reshape(*table.shape[:2], *along_axis), (*table.shape[:2], *nodes))
        return spread.reshape(*table.shape[:2], -1)

    def values(self, theta: Array, orders: Sequence[Orders]) -> dict[Orders, Array]:
        sums: dict[Orders, Array] = {(): theta[self.entries]}
        for axis in range(len(self._sizes)):
            beginnings = {alpha[: axis + 1] for alpha in orders}
            sums = {alpha: _contracted(sums[alpha[:-1]], self._table(axis, alpha[-1])) for alpha in beginnings}
        return sums

    def transposed(self, weights: Mapping[Orders, Array]) -> Array:
        return self._summed({alpha: row[self.points] for alpha, row in weights.items()}).reshape(self.entries.shape)

    def _summed(self, sums: dict[Orders, Array]) -> Array:
        """Return cells × any columns × entries, from weights as cells × points × those columns."""
        for axis in range(len(self._sizes)):
            terms, sums = sums, {}
            for alpha, term in terms.items():
                product = _contracted(term, self._table(axis, alpha[0]).transpose(0, 2, 1))
                sums[alpha[1:]] = sums[alpha[1:]] + product if alpha[1:] in sums else product
        return sums[()].reshape(len(self.rows), -1, self.entries[0].size)

    def sampler(self, orders: Orders) -> Callable[[Array], Array]:
        return lambda thetas: self.values(thetas, [orders])[orders].reshape(len(self.rows), thetas.shape[1], -1)

    def tester(self, adjoints: Mapping[Orders, Array]) -> Tester:
        factors = {alpha: adjoint[self.points][:, :, None] for alpha, adjoint in adjoints.items()}

        def products(rows: Array) -> Array:
            own = rows[self.points]
            return self._summed({alpha: factor * own for alpha, factor in factors.items()}).transpose(0, 2, 1)

        return Tester(self.entries.reshape(len(self.rows), -1), products)
