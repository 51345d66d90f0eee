"""The multifrontal Cholesky factorisation of a sum of small dense blocks, on either backend."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._backend import TINY, Array, Backend, HostArray, Indices
from .._deadline import check_deadline
from .dissection import Dissection

_ENTRIES_FOR_A_CALL = 300
"""Scattering so many numbers one by one takes as long as one more call on a block of them."""


class _Rows(NamedTuple):
    """The rows of R for the unknowns that one front eliminates."""

    pivots: Indices
    border: Indices
    upper: Array
    coupling: Array


def _runs(places: Indices) -> list[tuple[slice, slice]]:
    """Return each run of consecutive places: where it is among them, and where it leads."""
    starts = [0, *(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
    return [(slice(start, stop), slice(places[start], places[stop - 1] + 1)) for start, stop in pairwise(starts)]


def _add(target: Array, rows: Indices, columns: Indices, source: Array) -> None:
    """Add a matrix at rising places, on and above the diagonal. Its rows are the first of its columns."""
    if not source.size:
        return
    row_runs, column_runs = _runs(rows), _runs(columns)
    if len(column_runs) * _ENTRIES_FOR_A_CALL > source.size:
        target.T[columns[:, None], rows] += source.T
        return
    is_in_blocks = len(row_runs) * len(column_runs) * _ENTRIES_FOR_A_CALL < source.size
    for from_columns, to_columns in column_runs:
        strip, part = target[:, to_columns], source[: from_columns.stop, from_columns]
        if not is_in_blocks:
            strip[rows[: from_columns.stop]] += part
            continue
        for from_rows, to_rows in row_runs:
            if from_rows.start < from_columns.stop:
                part_of_run = part[from_rows]
                strip[to_rows.start : to_rows.start + len(part_of_run)] += part_of_run


class Cholesky:
    """RᵀR = G + damping·diag(G), in the order of a dissection."""

    def __init__(self, rows: list[_Rows], shift: HostArray, backend: Backend) -> None:
        self._rows = rows
        self._backend = backend
        self.shift = shift
        """What the damping has added to the diagonal."""

    @staticmethod
    def of(
        dissection: Dissection, block: Callable[[int], Array], damping: float, backend: Backend
    ) -> "Cholesky | None":
        """Return the factor of the sum of these symmetric blocks, or None if that is not positive definite.

        The fronts hold −G, as eliminating unknowns then adds a Gram matrix to the rest. Only upper triangles count.
        """
        xp = backend.xp
        diagonal, shift = xp.zeros(dissection.size), xp.zeros(dissection.size)
        places = np.zeros(dissection.size, dtype=np.intp)
        rows, updates = [], list[tuple[Indices, Array]]()
        for pivots, border, blocks in dissection.fronts:
            check_deadline()
            count, size = len(pivots), len(pivots) + len(border)
            places[pivots], places[border] = np.arange(count), np.arange(count, size)
            if blocks:
                front = xp.zeros((size, size))
                for index in blocks:
                    unknowns, matrix = dissection.unknowns[index], block(index)
                    front.reshape(-1)[(size * places[unknowns, None] + places[unknowns]).ravel()] -= matrix.reshape(-1)
                    diagonal[unknowns] += matrix.diagonal()
                top, update = front.T[:count], front[count:, count:].copy().T
            else:
                top, update = xp.zeros((size, count)).T, xp.zeros((len(border), len(border))).T
                for unknowns, left_over in (updates.pop(), updates.pop()):
                    among = places[unknowns]
                    split = int(among.searchsorted(count))
                    _add(top, among[:split], among, left_over[:split])
                    _add(update, among[split:] - count, among[split:] - count, left_over[split:, split:])
                del left_over

            if count:
                shift[pivots] = damping * abs(diagonal[pivots]) + TINY
                upper = backend.cholesky(-top[:, :count], shift[pivots])
                if upper is None:
                    return None
                coupling = -top[:, count:]
                if len(border):
                    coupling = backend.solve_triangular(upper, coupling, transposed=True)
                    update = backend.gram(coupling.T, onto=update)
                rows.append(_Rows(pivots, border, upper, coupling))
            updates.append((border, update))
        return Cholesky(rows, backend.to_host(shift), backend)

    def solve(self, right: HostArray) -> HostArray:
        """Return (RᵀR)⁻¹ times a vector, or times the columns of a matrix."""
        backend = self._backend
        found = backend.asarray(right).copy()
        for pivots, border, upper, coupling in self._rows:
            found[pivots] = part = backend.solve_triangular(upper, found[pivots], transposed=True)
            if len(border):
                found[border] -= backend.matmul(coupling.T, part)
        for pivots, border, upper, coupling in reversed(self._rows):
            part = found[pivots] - backend.matmul(coupling, found[border]) if len(border) else found[pivots]
            found[pivots] = backend.solve_triangular(upper, part)
        return backend.to_host(found)
