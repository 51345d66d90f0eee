"""The weight of each row in a window.

A row's size is Σ|∂e/∂leaf|·unit·σ^k·κ^α, as on other cells, with σ for each derivative in time. Divided by that,
rows are weighted so that their squares add up to the residual's energy norm: by a cell's measure where the
derivative in time leads, and more where the cell is stiff. Seams and conditions weigh far more.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import HostArray
from .._geometry import Mesh
from .._settings import Implicit
from .linearised import Bound, Coupling
from .space import Leaf, Rows, Space

_Inner = Sequence[tuple[Rows, list[tuple[Leaf, HostArray]]]]
"""The equations that fill a space, with the size of each leaf's part for a unit of its field."""


def _mean_in_time(values: Any) -> Any:
    return values if np.ndim(values) < 2 else values[0] if len(values) == 1 else values.mean(axis=0)


def frozen(coupling: Coupling, rows: int) -> Coupling:
    """The same at all times. An integral in many rows would fill A, so it is left out."""
    outer = None if coupling.outer is None else _mean_in_time(coupling.outer) * (rows == 1)
    return Coupling(coupling.leaf, _mean_in_time(coupling.slope), outer)


def _by_region(rows: Rows, values: HostArray) -> HostArray:
    return np.asarray(
        (np.bincount(rows.regions, rows.rule.mean * values) / np.bincount(rows.regions, rows.rule.mean))[rows.regions]
    )


def _reach(volumes: HostArray, stiffness: HostArray) -> HostArray:
    """The squared weight of each cell: its share of the measure, times about its stiffness.

    Cells that are not stiff get exactly the L² norm, as a step in it would spoil the moments of their fields.
    """
    reach = stiffness**2 / np.maximum(stiffness - 1, 1)
    return np.asarray(np.minimum(volumes * reach / reach.min(), 1.0))


class RowScales:
    """`scales` are the fields' own sizes."""

    def __init__(self, space: Space, equations: Sequence[Bound], shift: float, scales: HostArray) -> None:
        self._meshes = [projection.mesh for projection in space.projections]
        parts = [[self._part(own, equation.rows, shift) for own in equation.couplings()] for equation in equations]
        inner = [
            (equation.rows, [(leaf, size) for leaf, size in own if leaf.sample.count == len(size)])
            for equation, own in zip(equations, parts, strict=True)
            if equation.rows.is_inner
        ]
        self.units = self._units(inner, scales)
        """Of each field in each cell: its scale, or more where it must balance other fields, as a pressure does."""
        self.stiffness = self._stiffness(inner)
        """Of each mesh's cells: all the parts of an equation over those without a derivative in space."""
        reaches = [_reach(own.volumes, self.stiffness[own.mesh]) for own in space.projections]
        self.sizes, self.weights = [], []
        for equation, own in zip(equations, parts, strict=True):
            rows, sizes, reach = equation.rows, np.zeros(equation.shape[1]), np.zeros(equation.shape[1])
            for leaf, size in own:
                is_local = leaf.sample.count == len(size)
                sizes += size * (self.units[leaf.field][leaf.sample.cells] if is_local else scales[leaf.field])
                if is_local and (self._meshes[leaf.field].degrees.any() or not rows.is_inner):
                    reach = np.maximum(reach, reaches[leaf.field][leaf.sample.cells])
            sizes = _by_region(rows, sizes)
            self.sizes.append(np.where(sizes > 0, sizes, sizes.max() or 1.0))
            stress = 1.0 if rows.is_inner else Implicit.stress
            self.weights.append(stress * np.sqrt(rows.rule.mean * np.where(reach > 0, reach, 1.0)) / self.sizes[-1])

    @staticmethod
    def _part(coupling: Coupling, rows: Rows, shift: float) -> tuple[Leaf, HostArray]:
        leaf, slope, outer = coupling
        size = np.nan_to_num(_mean_in_time(abs(slope)), posinf=0.0) * leaf.sample.gains * abs(shift) ** leaf.time_order
        return leaf, size if outer is None else size.sum() * _mean_in_time(abs(outer)) * np.ones(len(rows.rule))

    def _by_cell(self, rows: Rows, leaf: Leaf, values: Any) -> HostArray:
        return np.bincount(leaf.sample.cells, rows.rule.mean * values, len(self._meshes[leaf.field])).astype(float)

    def _units(self, inner: _Inner, scales: HostArray) -> list[HostArray]:
        units = [np.full(len(mesh), np.inf) for mesh in self._meshes]
        for rows, parts in inner:
            total = sum(size * scales[leaf.field] for leaf, size in parts)
            for field, leaf in {
                leaf.field: leaf for leaf, _ in parts if self._meshes[leaf.field].degrees.any()
            }.items():
                own = sum(size for other, size in parts if other.field == field)
                units[field] = np.fmin(units[field], self._by_cell(rows, leaf, total) / self._by_cell(rows, leaf, own))
        return [np.where(np.isfinite(own), own, scale) for own, scale in zip(units, scales, strict=True)]

    def _stiffness(self, inner: _Inner) -> dict[Mesh, HostArray]:
        stiffness = {mesh: np.ones(len(mesh)) for mesh in self._meshes}
        for rows, parts in inner:
            for leaf in {leaf.field: leaf for leaf, _ in parts if leaf.time_order}.values():
                own = [(other, size) for other, size in parts if other.field == leaf.field]
                slow = sum(size for other, size in own if other.time_order or not other.sample.is_derivative)
                ratio = self._by_cell(rows, leaf, sum(size for _, size in own)) / self._by_cell(rows, leaf, slow)
                mesh = self._meshes[leaf.field]
                stiffness[mesh] = np.fmax(stiffness[mesh], np.nan_to_num(ratio, posinf=0.0))
        return stiffness
