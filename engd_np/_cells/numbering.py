"""The modes of each cell, and their places in θ.

A cell of degrees p has the modes with ‖k/(p + ½)‖ ≤ 1, which resolve all directions alike (Trefethen, 2017). θ lists
the cells in turn, each with its modes in order of that norm. In a window of time, the cell has those modes of space
for each degree in time, one degree after another. A `TotalDegreeCell` has those of them with Σ k ≤ p, in order of
that sum.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from .._backend import HostArray, Indices
from .._geometry import Mesh, Slabs

_DECAY = 4
"""The power of the degree by which the modes of an ordinary field fall off."""
KEPT_MESHES = 8


@cache
def modes(degrees: tuple[int, ...]) -> tuple[Indices, HostArray]:
    """Return the multi-indices k, one axis to a row, and their norms. Files rely on their order, so it is exact."""
    every = np.indices([degree + 1 for degree in degrees]).reshape(len(degrees), -1)
    odd = 2 * np.array(degrees) + 1
    squares = ((2 * every * (odd.prod() // odd)[:, None]) ** 2).sum(axis=0)
    order = np.argsort(squares, kind="stable")[: np.count_nonzero(squares <= odd.prod() ** 2)]
    return every[:, order], np.sqrt(squares[order]) / odd.prod()


@cache
def _total_degree_modes(degrees: tuple[int, ...]) -> Indices:
    every = modes(degrees)[0]
    totals = every.sum(axis=0)
    return every[:, np.argsort(totals, kind="stable")[: np.count_nonzero(totals <= max(degrees))]]


@cache
def _modes_in_window(degrees: tuple[int, ...], axis: int) -> Indices:
    others, count = degrees[:axis] + degrees[axis + 1 :], degrees[axis] + 1
    space = modes(others)[0] if others else np.zeros((0, 1), dtype=np.intp)
    return np.insert(np.tile(space, count), axis, np.repeat(np.arange(count), space.shape[1]), axis=0)


class Numbering(NamedTuple):
    modes: list[Indices]
    starts: Indices
    """Where each cell begins in θ, and then the size of θ."""
    entries: Indices
    """Cells × the highest degrees: where each mode is in θ, or the size of θ if the cell lacks it."""
    magnitudes: HostArray


@lru_cache(KEPT_MESHES)
def numbering(mesh: Mesh) -> Numbering:
    rows = map(tuple, mesh.degrees.tolist())
    if isinstance(mesh, Slabs):
        by_cell = [_modes_in_window(row, mesh.time_axis) for row in rows]
    else:
        by_cell = [_total_degree_modes(row) if mesh.is_total else modes(row)[0] for row in rows]
    sizes = [of_cell.shape[1] for of_cell in by_cell]
    all_modes = np.concatenate(by_cell, axis=1)
    entries = np.full((len(mesh), *(mesh.degrees.max(axis=0) + 1)), sum(sizes))
    entries[np.repeat(np.arange(len(mesh)), sizes), *all_modes] = np.arange(sum(sizes))
    return Numbering(by_cell, np.cumsum([0, *sizes]), entries, (1.0 + all_modes.sum(axis=0)) ** -_DECAY)
