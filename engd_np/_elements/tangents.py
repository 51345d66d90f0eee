"""The tangent space of all unknowns on one mesh: from θ to series and back, and the factorisation of a Gram matrix.

θ lists the unknowns in turn. A parameter has one entry, and counts as a field that is the same constant in all cells.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from .._backend import Array, Backend, HostArray
from .._sparse.cholesky import Cholesky
from .._sparse.dissection import Dissection
from .._work import work_of
from .batches import Batch, Curvatures, stretches_of
from .space import Expansion, Space


class Gram:
    """A sum of dense blocks in the modes: one for each cell, and one for each set of cells that a term ties."""

    def __init__(self, tangents: "TangentSpace") -> None:
        shape = tangents.count, tangents.space.basis.size
        self._blocks = {cells: tangents.backend.xp.zeros((len(cells), *shape) * 2) for cells in tangents.blocks}

    def add(self, batch: Batch, curvatures: Curvatures) -> None:
        targets = [self._blocks[tuple(cells)] for cells in batch.cells.T.tolist()]
        for row, column, blocks in batch.stiffness(curvatures):
            for target, block in zip(targets, blocks, strict=True):
                target[row.side, row.unknown, :, column.side, column.unknown] += block
                if row != column:
                    target[column.side, column.unknown, :, row.side, row.unknown] += block.T

    def pop(self, cells: tuple[int, ...]) -> Array:
        """Give up a block, so that the factor can have its memory."""
        found = self._blocks.pop(cells)
        return found.reshape(round(found.size**0.5), -1)


class TangentSpace:
    def __init__(self, space: Space, are_fields: Sequence[bool], batches: Iterable[Batch], backend: Backend) -> None:
        self.space = space
        self.backend = backend
        self.count = len(are_fields)
        self._are_fields = np.array(are_fields)
        sizes = np.where(are_fields, space.size, 1)
        self._starts = np.cumsum(sizes) - sizes
        self._is_of_field = np.repeat(self._are_fields, sizes)
        """It marks the entries of θ that belong to fields."""
        self.size = len(self._is_of_field)
        tied = (batch.cells.T.tolist() for batch in batches if len(batch.cells) > 1)
        ties = list(dict.fromkeys(tuple(cells) for groups in tied for cells in groups))
        self.blocks = [*((cell,) for cell in range(len(space.mesh))), *ties]
        self._constant = 1.0 * np.isin(np.arange(space.basis.size), space.basis.vertices)
        self._stretches = backend.asarray(stretches_of(space.mesh)[:, None, :, None])
        self._to_series = backend.asarray(np.hstack(list(space.basis.to_legendre)))

    def modes(self, theta: HostArray) -> HostArray:
        """Return cells × unknowns × modes."""
        found = np.empty((len(self.space.mesh), self.count, self.space.basis.size))
        found[:, self._are_fields] = self.space.modes(theta[self._is_of_field].reshape(-1, self.space.size))
        found[:, ~self._are_fields] = theta[~self._is_of_field, None] * self._constant
        return found

    def _joined(self, of_fields: HostArray, of_parameters: HostArray) -> HostArray:
        theta = np.empty(self.size)
        theta[self._is_of_field] = of_fields.ravel()
        theta[~self._is_of_field] = of_parameters
        return theta

    def theta_of(self, modes: HostArray) -> HostArray:
        return self._joined(self.space.theta_of(modes[:, self._are_fields]), modes[0, ~self._are_fields, 0])

    def series_of(self, modes: HostArray) -> Array:
        """Return cells × unknowns × derivatives × Legendre's polynomials."""
        size = modes.shape[2]
        on_cube = self.backend.asarray(modes.reshape(-1, size)) @ self._to_series
        return on_cube.reshape(*modes.shape[:2], -1, size) * self._stretches

    def series(self, theta: HostArray) -> Array:
        return self.series_of(self.modes(theta))

    def no_loads(self) -> Array:
        mesh = self.space.mesh
        return self.backend.xp.zeros((len(mesh), self.count, 1 + mesh.dimension, self.space.basis.size))

    def pulled_back(self, loads: Array) -> HostArray:
        """Apply the adjoint of `series`."""
        flat = (loads * self._stretches).reshape(-1, self._to_series.shape[1]) @ self._to_series.T
        by_mode = self.backend.to_host(flat).reshape(len(loads), self.count, -1)
        of_parameters = by_mode[:, ~self._are_fields].sum(axis=0) @ self._constant
        return self._joined(self.space.pulled_back(by_mode[:, self._are_fields]), of_parameters)

    def affine(self, coefficients: HostArray) -> HostArray:
        """Return θ for each unknown's level and slopes. The coordinates run from −1 to 1 over the whole mesh."""
        mesh, basis = self.space.mesh, self.space.basis
        corners = mesh.boxes[:, np.arange(mesh.dimension)[:, None], basis.modes[:, basis.vertices]]
        scaled = (corners - mesh.bounds.mean(axis=1)[:, None]) / (np.ptp(mesh.bounds, axis=1)[:, None] / 2)
        modes = np.zeros((len(mesh), self.count, basis.size))
        modes[..., basis.vertices] = coefficients[:, :1] + (coefficients[:, 1:] * self._are_fields[:, None]) @ scaled
        return self.theta_of(modes)

    def _expansion(self, cells: tuple[int, ...]) -> Expansion:
        """Return that of all unknowns in some cells. With fields alone in one cell, each has the same matrix."""
        own = [self.space.expansions[cell] for cell in cells]
        if len(cells) == 1 and self._are_fields.all():
            return Expansion((self._starts[:, None] + own[0].entries).ravel(), own[0].matrix)
        entries, matrices = [], []
        for of_field, matrix in own:
            for start, is_field in zip(self._starts, self._are_fields, strict=True):
                entries.append(start + of_field if is_field else [start])
                of_modes = np.eye(len(of_field)) if matrix is None else matrix
                matrices.append(of_modes if is_field else self._constant[:, None])
        distinct, places = np.unique(np.concatenate(entries), return_inverse=True)
        merged = np.zeros((len(distinct), len(cells) * self.count * self.space.basis.size))
        np.add.at(merged, places, block_diag(*matrices).T)
        return Expansion(distinct, merged.T)

    @cached_property
    def _expansions(self) -> list[Expansion]:
        return list(map(self._expansion, self.blocks))

    @cached_property
    def dissection(self) -> Dissection:
        middles = self.space.mesh.boxes.mean(axis=2)
        centres = middles[[cells[0] for cells in self.blocks]]
        return Dissection([expansion.entries for expansion in self._expansions], centres, self.size)

    @property
    def _block_floats(self) -> int:
        return sum(len(cells) ** 2 for cells in self.blocks) * (self.count * self.space.basis.size) ** 2

    @property
    def floats(self) -> float:
        """The numbers that are held at once, as the factor takes the place of the Gram matrix."""
        return max(self._block_floats, self.dissection.floats) + min(self._block_floats, self.dissection.floats) / 3

    @cached_property
    def factor_work(self) -> float:
        dissection = self.dissection
        entries = self._block_floats / 2 + dissection.entries / 6
        return work_of(blocks=len(dissection.fronts) / 4, entries=entries, flops=dissection.flops)

    @cached_property
    def solve_work(self) -> float:
        return work_of(blocks=len(self.dissection.fronts) / 16, entries=self.dissection.floats / 10)

    def factor(self, gram: Gram, damping: float) -> Cholesky | None:
        """It uses the Gram matrix up."""

        def in_theta(index: int) -> Array:
            block, matrix = gram.pop(self.blocks[index]), self._expansions[index].matrix
            if matrix is None:
                return block
            on_device = self.backend.asarray(matrix)
            for _ in range(2):
                block = (block.reshape(-1, len(matrix)) @ on_device).reshape(len(block), -1).T
            return block

        with self.backend.threads_for(self.dissection.flops):
            return Cholesky.of(self.dissection, in_theta, damping, self.backend)
