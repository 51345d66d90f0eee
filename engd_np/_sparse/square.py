"""The LU factorisation of a matrix with as many rows as columns, which comes in tiles.

A square system has one solution however its rows are scaled, and LU finds it without squaring its condition number.
Such systems are on intervals. They are small and nearly banded, so SuperLU factors them on the host.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.sparse.linalg import splu

from .._backend import PADDING, Backend, HostArray, ranges
from .._models import Layout
from .pattern import SHARED_COLUMNS, PlacedTiles, shared_columns

_MOST_AMPLIFICATION = 1e10
"""A matrix that amplifies the rounding of its own entries by more is taken to be singular."""


def host_matrix(all_tiles: Sequence[PlacedTiles], layout: Layout, rows: int, backend: Backend) -> Any:
    """Return A as one of SciPy's sparse arrays, by columns."""
    starts = {index: layout.spans[index].start + model.starts for index, model in layout.meshed.items()}
    entries, row_indices, column_indices = [], [], []
    for model, first_row, (places, matrices) in all_tiles:
        is_shared = model == SHARED_COLUMNS
        columns = shared_columns(layout)[None] if is_shared else ranges(starts[model][places.cells], places.sizes)
        in_rows, in_columns = np.broadcast_arrays(places.rows[:, None], columns[:, :, None])
        is_used = (in_rows != PADDING) & (in_columns != PADDING)
        entries.append(backend.to_host(matrices())[is_used])
        row_indices.append(first_row + in_rows[is_used])
        column_indices.append(in_columns[is_used])
    indices = np.concatenate(row_indices), np.concatenate(column_indices)
    return coo_array((np.concatenate(entries), indices), shape=(rows, layout.size)).tocsc()


def _structural_rank(matrix: Any) -> int:
    """Return how many columns can each have a pivot in a row of its own. SuperLU can't bear fewer than all.

    It is the greatest flow from a source through the columns and the rows to a sink. SciPy's own `structural_rank`
    takes a time that grows exponentially with the cells of some systems.
    """
    rows, columns = matrix.shape
    source, sink = columns + rows, columns + rows + 1
    heads = np.concatenate([columns + matrix.indices, np.full(rows, sink), np.arange(columns)])
    counts = np.concatenate([[0], np.diff(matrix.indptr), np.ones(rows), [columns, 0]])
    graph = csr_array(
        (np.ones(len(heads), np.int32), heads.astype(np.int32), np.cumsum(counts, dtype=np.int32)), (sink + 1,) * 2
    )
    return int(maximum_flow(graph, source, sink).flow_value)


class LU:
    """The factors of a matrix whose rows are first scaled to one size, so that pivoting sees no units."""

    def __init__(self, matrix: Any) -> None:
        magnitudes = abs(matrix)
        self._row_sizes = magnitudes @ np.ones(matrix.shape[1])
        self._magnitudes = magnitudes
        scaled = matrix.copy()
        scaled.data = matrix.data / self._row_sizes[matrix.indices]
        self._factors = splu(scaled)

    @staticmethod
    def of(matrix: Any) -> "LU | None":
        """Return None unless the matrix is square and regular."""
        matrix.eliminate_zeros()
        if not np.isfinite(matrix.data).all() or _structural_rank(matrix) < max(matrix.shape):
            return None
        try:
            factors = LU(matrix)
        except RuntimeError:  # this is how SuperLU reports a pivot of zero
            return None
        return factors if factors._amplification() < _MOST_AMPLIFICATION else None

    def solve(self, right: HostArray) -> HostArray:
        """Return A⁻¹·right."""
        return np.asarray(self._factors.solve((right.T / self._row_sizes).T))

    def solve_transposed(self, right: HostArray) -> HostArray:
        """Return A⁻ᵀ·right."""
        return np.asarray((self._factors.solve(right, "T").T / self._row_sizes).T)

    def _amplification(self) -> float:
        """Estimate the spectral radius of |A⁻¹|·|A|, by the power method with random signs.

        It is the least condition number that any scaling of rows and columns can give (Bauer, 1963). So thin
        cells don't raise it, and only a mode that the equations hardly notice does.
        """
        rng = np.random.default_rng(0)
        mode = np.ones(len(self._row_sizes))
        for _ in range(3):
            response = self.solve(rng.normal(size=len(mode)) * (self._magnitudes @ abs(mode)))
            growth = float(abs(response).max())
            mode = response / growth
        return growth
