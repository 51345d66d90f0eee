"""The weight of each row in a window.

A row's size is Σ|∂e/∂leaf|·unit·σ^k·κ^α, as on other cells, with σ for each derivative in time. Divided by that,
rows are weighted so that their squares add up to the residual's energy norm: by a cell's measure where the
derivative in time leads, and more where the cell is stiff. Interface and boundary conditions weigh far more.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._assembly.cell_scales import Contribution, balanced_units, by_cell
from .._backend import HostArray
from .._geometry import Mesh
from .linearised import Coupling, WindowEquation
from .rows import EquationRows, FieldLeaf, SpatialRows

_STRESS = 100.0
"""This factor on the rows of conditions lets them stand for constraints, without locking curved cells."""

_Sized: TypeAlias = list[tuple[FieldLeaf, HostArray]]
"""The leaves of an equation, each with what it adds to the rows' sizes for a unit of its field."""


def _mean_in_time(values: Any) -> Any:
    if np.ndim(values) < 2:
        return values
    return values[0] if len(values) == 1 else values.mean(axis=0)


def frozen(coupling: Coupling, rows: int) -> Coupling:
    """Return one that is the same at all times. An integral in many rows would fill A, so it is left out."""
    outer = None if coupling.outer is None else _mean_in_time(coupling.outer) * (rows == 1)
    return Coupling(coupling.leaf, _mean_in_time(coupling.partial), outer)


def varies_in_time(coupling: Coupling) -> bool:
    first = coupling.partial
    return np.ndim(first) == 2 and bool((first != _mean_in_time(first)).any())


def _sized(equation: WindowEquation, shift: float) -> _Sized:
    def magnitude(partial: Any) -> HostArray:
        return equation.backend.to_host(equation.backend.asarray(_mean_in_time(abs(partial))))

    sized = []
    for leaf, first, outer in equation.couplings():
        size = np.nan_to_num(magnitude(first), posinf=0.0) * leaf.table.gains * abs(shift) ** leaf.time_order
        if outer is not None:
            size = size.sum() * magnitude(outer) * np.ones(len(equation.rows.rule))
        sized.append((leaf, size))
    return sized


def _is_local(leaf: FieldLeaf, size: HostArray) -> bool:
    """Return whether a leaf is taken at the equation's own points, and not under an integral."""
    return bool(leaf.table.count == len(size))


def _mean_by_region(rows: EquationRows, values: HostArray) -> HostArray:
    means = np.bincount(rows.regions, rows.rule.mean * values) / np.bincount(rows.regions, rows.rule.mean)
    return np.asarray(means[rows.regions])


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
        self._scales = scales
        sized = [(equation.rows, _sized(equation, shift)) for equation in equations]
        inner = [(rows, [pair for pair in leaves if _is_local(*pair)]) for rows, leaves in sized if rows.is_inner]
        self.units = self._units(inner)
        """That of each field in each cell: its scale, or more where it must balance other fields, like a pressure."""
        self.stiffness = self._stiffness(inner)
        """That of each mesh's cells: all the parts of an equation over those without a derivative in space."""
        self._in_cells = [_squared_weights(one.volumes, self.stiffness[one.mesh]) for one in space.projections]
        self.sizes = [self._sizes(rows, leaves) for rows, leaves in sized]
        self.weights = [self._weights(*pair) / sizes for pair, sizes in zip(sized, self.sizes, strict=True)]

    def _has_space(self, field: int) -> bool:
        return bool(self._meshes[field].degrees.any())

    def _sizes(self, rows: EquationRows, leaves: _Sized) -> HostArray:
        sizes = np.zeros(len(rows.rule))
        for leaf, size in leaves:
            unit = self.units[leaf.field][leaf.table.cells] if _is_local(leaf, size) else self._scales[leaf.field]
            sizes += size * unit
        sizes = _mean_by_region(rows, sizes)
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)

    def _weights(self, rows: EquationRows, leaves: _Sized) -> HostArray:
        squares = np.zeros(len(rows.rule))
        for leaf, size in leaves:
            if _is_local(leaf, size) and (self._has_space(leaf.field) or not rows.is_inner):
                squares = np.maximum(squares, self._in_cells[leaf.field][leaf.table.cells])
        stress = 1.0 if rows.is_inner else _STRESS
        return np.asarray(stress * np.sqrt(rows.rule.mean * np.where(squares > 0, squares, 1.0)))

    def _units(self, inner: Sequence[tuple[EquationRows, _Sized]]) -> list[HostArray]:
        equations = [
            (
                rows.rule.mean,
                [Contribution(leaf.field, leaf.table.order, leaf.table.cells, size) for leaf, size in leaves],
            )
            for rows, leaves in inner
        ]
        cells = {field: len(mesh) for field, mesh in enumerate(self._meshes) if self._has_space(field)}
        units = balanced_units(equations, dict(enumerate(self._scales)), cells)
        return [units.get(field, np.array([scale])) for field, scale in enumerate(self._scales)]

    def _stiffness(self, inner: Sequence[tuple[EquationRows, _Sized]]) -> dict[Mesh, HostArray]:
        stiffness = {mesh: np.ones(len(mesh)) for mesh in self._meshes}
        for rows, leaves in inner:
            for field, cells in {leaf.field: leaf.table.cells for leaf, _ in leaves if leaf.time_order}.items():
                mesh = self._meshes[field]
                of_field = [(leaf, size) for leaf, size in leaves if leaf.field == field]
                whole = sum(size for _, size in of_field)
                slow = sum(size for leaf, size in of_field if leaf.time_order or not leaf.table.order)
                ratio = by_cell(cells, rows.rule.mean, whole, len(mesh)) / by_cell(
                    cells, rows.rule.mean, slow, len(mesh)
                )
                stiffness[mesh] = np.fmax(stiffness[mesh], np.nan_to_num(ratio, posinf=0.0))
        return stiffness
