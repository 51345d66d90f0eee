"""The weight of each row in a window.

A row's size is as on other cells, with a factor σ for each derivative in time. Divided by that, rows are weighted so
that their squares add up to the residual's energy norm: by a cell's measure where the derivative in time leads, and
more where the cell is stiff. Interface and boundary conditions weigh far more.

So does a constraint such as incompressibility. With an equation's weight, what it misses would fade at a rate like σ,
and every window would show that in its last degrees, however short it was.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from .._assembly.row_sizes import Contribution, RowParts, balanced_units, by_cell, positive
from .._backend import Backend, HostArray
from .._geometry import Mesh
from .linearised import Coupling, WindowEquation
from .rows import EquationRows, SpatialRows

_STRESS = 100.0
"""This factor on the rows of conditions lets them stand for constraints, without locking curved cells."""


def _mean_in_time(values: Any) -> Any:
    if np.ndim(values) < 2:
        return values
    return values[0] if len(values) == 1 else values.mean(axis=0)


def frozen(coupling: Coupling, rows: int) -> Coupling:
    """Return one that is the same at all times. An integral in many rows would fill A, so it is left out."""
    outer = None if coupling.outer is None else _mean_in_time(coupling.outer) * (rows == 1)
    return Coupling(coupling.leaf, _mean_in_time(coupling.partial), outer)


def _magnitude(partial: Any, backend: Backend) -> HostArray:
    return backend.to_host(backend.asarray(_mean_in_time(abs(partial))))


def _parts(equation: WindowEquation, shift: float, scales: HostArray) -> RowParts:
    rows = equation.rows
    contributions, others = [], np.zeros(len(rows.rule))
    for (field, _, time_order, table), first, outer in equation.couplings():
        sizes = np.nan_to_num(_magnitude(first, equation.backend), posinf=0.0) * table.gains * abs(shift) ** time_order
        if outer is None:
            contributions.append(Contribution(field, table.order, table.cells, sizes, time_order))
        else:
            others += sizes.sum() * _magnitude(outer, equation.backend) * scales[field]
    return RowParts(contributions, others, rows.rule.mean, rows.regions)


def _even_sizes(rows: RowParts, units: Sequence[HostArray]) -> HostArray:
    """Return one size for all rows of a cell. Its residual is then orthogonal to smooth functions, and fades."""
    sizes = rows.sizes(dict(enumerate(units)))
    means = np.bincount(rows.regions, rows.mean * sizes) / np.bincount(rows.regions, rows.mean)
    return positive(means[rows.regions])


def _squared_weights(volumes: HostArray, stiffness: HostArray) -> HostArray:
    """Return that of each cell: its share of the measure, times about its stiffness.

    Cells that are not stiff get exactly the L² norm, as a step in it would spoil the moments of their fields.
    """
    gains = stiffness**2 / np.maximum(stiffness - 1, 1)
    return np.asarray(np.minimum(volumes * gains / gains.min(), 1.0))


class RowScales:
    """`scales` are the fields' own sizes."""

    def __init__(
        self, space: SpatialRows, equations: Sequence[WindowEquation], shift: float, scales: HostArray
    ) -> None:
        self._meshes = [projection.mesh for projection in space.projections]
        parts = [_parts(equation, shift, scales) for equation in equations]
        are_inner = [equation.rows.is_inner for equation in equations]
        inner = list(compress(parts, are_inner))

        cells = {field: len(mesh) for field, mesh in enumerate(self._meshes) if self._has_space(field)}
        in_space = balanced_units(inner, dict(enumerate(scales)), cells)
        self.units = [in_space.get(field, np.array([scale])) for field, scale in enumerate(scales)]
        """That of each field in each cell: its scale, or more where it must balance other fields, like a pressure."""
        self.stiffness = self._stiffness(inner)
        """That of each mesh's cells: all the parts of an equation over those without a derivative in space."""
        self._in_cells = [_squared_weights(one.volumes, self.stiffness[one.mesh]) for one in space.projections]
        self.sizes = [_even_sizes(rows, self.units) for rows in parts]
        self.weights = [
            self._weights(rows, equation.rows) / sizes
            for rows, equation, sizes in zip(parts, equations, self.sizes, strict=True)
        ]

    def share_of(self, equation: int, coupling: Coupling, shift: float, backend: Backend) -> float:
        """Return the largest part that a coupling has in the size of any of an equation's rows."""
        field, _, time_order, table = coupling.leaf
        sizes = _magnitude(coupling.partial, backend) * table.gains * abs(shift) ** time_order
        return float((sizes * self.units[field][table.cells] / self.sizes[equation]).max())

    def _has_space(self, field: int) -> bool:
        return bool(self._meshes[field].degrees.any())

    def _weights(self, rows: RowParts, equation: EquationRows) -> HostArray:
        squares = np.zeros(len(rows.mean))
        for part in rows.contributions:
            if self._has_space(part.field) or not equation.is_inner:
                squares = np.maximum(squares, self._in_cells[part.field][part.cells])
        stress = _STRESS if equation.binds_state or not equation.is_inner else 1.0
        return np.asarray(stress * np.sqrt(rows.mean * np.where(squares > 0, squares, 1.0)))

    def _stiffness(self, inner: Sequence[RowParts]) -> dict[Mesh, HostArray]:
        stiffness = {mesh: np.ones(len(mesh)) for mesh in self._meshes}
        for contributions, _, mean, _ in inner:
            for field, cells in {part.field: part.cells for part in contributions if part.time_order}.items():
                mesh = self._meshes[field]
                of_field = [part for part in contributions if part.field == field]
                whole = sum(part.sizes for part in of_field)
                slow = sum(part.sizes for part in of_field if part.time_order or not part.order)
                ratio = by_cell(cells, mean, whole, len(mesh)) / by_cell(cells, mean, slow, len(mesh))
                stiffness[mesh] = np.fmax(stiffness[mesh], np.nan_to_num(ratio, posinf=0.0))
        return stiffness
