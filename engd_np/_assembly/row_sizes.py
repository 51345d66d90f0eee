"""The size of a row on a mesh, by which it is divided: in a steady problem, and in a window of time.

In a cell of width h, a derivative along an axis counts κ = 2/h. A row's size is Σ|∂e/∂leaf|·unit·κ^α over its leaves,
so no row depends on the problem's units. A field's unit in a cell is its scale, or more where it must balance
other fields in every equation: a pressure's is νU/h in a small cell.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray, Indices
from .._geometry import Mesh

_LEAST_ROW = 0.1
"""A row has at least this share of the sizes around it, so that one whose coefficients vanish can't swamp them."""


def wavenumbers(mesh: Mesh) -> HostArray:
    """Return κ for each cell and axis."""
    return np.asarray(2 / mesh.widths)


def by_cell(cells: Indices, mean: HostArray, values: Any, count: int) -> HostArray:
    return np.bincount(cells, mean * values, count).astype(float)


class Contribution(NamedTuple):
    """What one derivative of a field adds to the size of each of an equation's rows, for each unit of that field."""

    field: int
    order: int
    """That of the derivative in space."""
    cells: Indices
    """The cell of each row."""
    sizes: HostArray
    time_order: int = 0


class RowParts(NamedTuple):
    """The parts of one equation's rows."""

    contributions: Sequence[Contribution]
    others: HostArray
    """The sum of the parts that belong to no cell, such as integrals."""
    mean: HostArray
    """The weights that average the rows of each region."""
    regions: Indices

    def sizes(self, units: Mapping[int, HostArray]) -> HostArray:
        """Return the size of each row. Where it vanishes, those around it stand in, if they don't too."""
        sizes = sum((part.sizes * units[part.field][part.cells] for part in self.contributions), self.others)
        is_known = sizes > 0
        logarithms = np.bincount(self.regions, np.log(np.where(is_known, sizes, 1.0)))
        around = np.exp(logarithms / np.bincount(self.regions, is_known))
        return np.asarray(np.fmax(sizes, _LEAST_ROW * around[self.regions]))


def positive(sizes: HostArray) -> HostArray:
    """Return sizes with the largest in the place of any zeros."""
    return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def balanced_units(
    equations: Iterable[RowParts], scales: Mapping[int, float], cells: Mapping[int, int]
) -> dict[int, HostArray]:
    """Return the unit of each field in each cell: the least at which it matches a whole equation.

    Args:
        equations: Those that fill a domain.
        scales: Those of all fields.
        cells: How many there are, for each field that is to get units.
    """
    units = {field: np.full(count, np.inf) for field, count in cells.items()}
    for contributions, _, mean, _ in equations:
        total = sum(part.sizes * scales[part.field] for part in contributions)
        for field, rows_cells in {part.field: part.cells for part in contributions if part.field in cells}.items():
            of_field = sum(part.sizes for part in contributions if part.field == field)
            whole, share = (by_cell(rows_cells, mean, sizes, cells[field]) for sizes in (total, of_field))
            units[field] = np.fmin(units[field], whole / share)
    return {field: np.where(np.isfinite(found), found, scales[field]) for field, found in units.items()}
