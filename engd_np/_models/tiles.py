"""The tangents of a model on a mesh. A tile holds those of one cell's weights, where they don't vanish."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._backend import PADDING, Array, Indices, as_slice


@dataclass(frozen=True, eq=False)
class TilePlaces:
    """Where some tiles are. It is the same object at every θ, so what follows from it can be kept."""

    cells: Indices
    sizes: Indices
    """How many weights each has."""
    rows: Indices
    """Tiles × their points, with `PADDING`."""


class _Matrices(Protocol):
    def __call__(self, chosen: Any = ..., /) -> Array:
        """Return a stack of some tiles or of all, as tiles × weights × points. Padded weights may hold any number."""


class Tiles(NamedTuple):
    """Tiles of different cells. They are formed only on demand, as all of them together are large."""

    places: TilePlaces
    matrices: _Matrices

    @staticmethod
    def one(cell: int, rows: Indices, matrix: Array) -> "Tiles":
        """Return a single tile that is formed already."""
        places = TilePlaces(np.array([cell]), np.array([len(matrix)]), rows[None])
        return Tiles(places, lambda chosen=slice(None): matrix[None][chosen])

    def summed(self, factors: Array | None = None) -> "Tiles":
        """Return the sum over the points, as in an integral: in one row, or in a row for each of some factors."""
        cells, count = self.places.cells, 1 if factors is None else len(factors)
        places = TilePlaces(cells, self.places.sizes, np.tile(np.arange(count), (len(cells), 1)))

        def matrices(chosen: Any = slice(None)) -> Array:
            sums = self.matrices(chosen).sum(axis=2)[:, :, None]
            return sums if factors is None else sums * factors

        return Tiles(places, matrices)

    def one_by_one(self, cells: Indices | None = None) -> Iterator[tuple[int, Indices, Array]]:
        """Yield the cell, the points and the matrix of each tile, or of those in some `cells`."""
        places = self.places
        chosen = np.arange(len(places.cells)) if cells is None else np.flatnonzero(np.isin(places.cells, cells))
        if not len(chosen):
            return
        for index, matrix in zip(chosen.tolist(), self.matrices(chosen), strict=True):
            used = as_slice(np.flatnonzero(places.rows[index] != PADDING))
            yield int(places.cells[index]), places.rows[index, used], matrix[: places.sizes[index], used]
