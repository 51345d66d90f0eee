"""The multifrontal Cholesky factorisation of a sum of small dense blocks, on either backend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import TINY, Array, Backend, HostArray, Indices
from .._deadline import check_deadline
from .dissection import Dissection

_ENTRIES_FOR_A_CALL = 500
"""Scattering so many numbers one by one takes as long as one more call on a run of columns."""


class _Rows(NamedTuple):
    """The rows of R for the unknowns that one front eliminates."""

    own: Indices
    rest: Indices
    upper: Array
    coupling: Array


def _add_sorted(front: Array, places: Indices, update: Array) -> None:
    """Add the upper triangle of a matrix to a front, at rising places. These mostly come in long runs."""
    ends = [*(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
    if len(ends) * _ENTRIES_FOR_A_CALL > len(places) ** 2 / 2:
        front[places[:, None], places] += update
        return
    runs = [(slice(start, stop), places[start]) for start, stop in zip([0, *ends], ends, strict=False)]
    is_in_blocks = len(ends) ** 2 * _ENTRIES_FOR_A_CALL < len(places) ** 2
    for count, (columns, first) in enumerate(runs, 1):
        target, source = front[:, first : first + columns.stop - columns.start], update[:, columns]
        if is_in_blocks:
            for rows, top in runs[:count]:
                target[top : top + rows.stop - rows.start] += source[rows]
        else:
            target[places[: columns.stop]] += source[: columns.stop]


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
        for own, rest, blocks in dissection.fronts:
            check_deadline()
            count, size = len(own), len(own) + len(rest)
            places[own], places[rest] = np.arange(count), np.arange(count, size)
            front = xp.zeros((size, size)).T
            for index in blocks:
                unknowns, matrix = dissection.unknowns[index], block(index)
                front.T.reshape(-1)[(size * places[unknowns, None] + places[unknowns]).ravel()] -= matrix.reshape(-1)
                diagonal[unknowns] += matrix.diagonal()
            for _ in range(0 if blocks else 2):
                unknowns, update = updates.pop()
                if len(unknowns):
                    _add_sorted(front, places[unknowns], update)

            update = xp.asfortranarray(front[count:, count:])
            if count:
                shift[own] = damping * abs(diagonal[own]) + TINY
                upper = backend.cholesky(-front[:count, :count], shift[own])
                if upper is None:
                    return None
                coupling = front[:count, count:].copy()
                if len(rest):
                    coupling = backend.solve_triangular(upper, -coupling, transposed=True)
                    update = backend.gram(coupling.T, onto=update)
                rows.append(_Rows(own, rest, upper, coupling))
            updates.append((rest, update))
        return Cholesky(rows, backend.to_host(shift), backend)

    def solve(self, right: HostArray) -> HostArray:
        """Return (RᵀR)⁻¹ times a vector, or times the columns of a matrix."""
        backend = self._backend
        found = backend.asarray(right).copy()
        for own, rest, upper, coupling in self._rows:
            found[own] = part = backend.solve_triangular(upper, found[own], transposed=True)
            if len(rest):
                found[rest] -= backend.matmul(coupling.T, part)
        for own, rest, upper, coupling in reversed(self._rows):
            part = found[own] - backend.matmul(coupling, found[rest]) if len(rest) else found[own]
            found[own] = backend.solve_triangular(upper, part)
        return backend.to_host(found)
