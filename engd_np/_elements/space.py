"""The continuous functions that are a polynomial on each cell of a mesh. Each material has its own.

Cells share the modes of their common vertices, edges and faces. One of those that lies within a larger edge or face
of a neighbour is hanging: its modes follow from that neighbour's polynomial. The others are the coordinates θ.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._assembly.materials import SplitMesh
from .._backend import HostArray, Indices
from .._geometry import touching
from .._resumable import resumable
from .basis import HIGH, LOW, OPEN, ContinuousBasis, basis_of
from .batches import stretches_of


class Expansion(NamedTuple):
    """How the modes of one cell follow from θ."""

    entries: Indices
    matrix: HostArray | None
    """Modes × entries, or None if the modes are those entries."""


class Topology:
    """The vertices, edges, faces and insides of a mesh's cells. They don't depend on the degree."""

    def __init__(self, mesh: SplitMesh) -> None:
        self.mesh = mesh
        self._kinds = np.indices((3,) * mesh.dimension).reshape(mesh.dimension, -1)
        keys = np.unique(mesh.materials, return_inverse=True)[1][:, None]
        for intervals, kinds in zip(mesh.boxes.transpose(1, 0, 2), self._kinds, strict=True):
            edges, ends = np.unique(intervals, return_inverse=True)
            lows, highs = ends.reshape(-1, 2).T
            along = np.column_stack([lows, highs, lows]) * len(edges) + np.column_stack([lows, highs, highs])
            keys = np.unique(keys * len(edges) ** 2 + along[:, kinds], return_inverse=True)[1].reshape(len(mesh), -1)
        self.entities: Indices = keys
        """Cells × 3ᵈ: the number of each."""
        self.hanging, self.masters = self._hanging()
        """One place in `entities` for each that is hanging, as a flat index, and a cell that it follows."""

    def _hanging(self) -> tuple[Indices, Indices]:
        ones, others = touching(self.mesh.boxes)
        is_alike = self.mesh.materials[ones] == self.mesh.materials[others]
        ones, others = ones[is_alike], others[is_alike]
        is_within = np.ones((len(ones), self._kinds.shape[1]), dtype=bool)
        is_smaller = np.zeros_like(is_within)
        for intervals, kinds in zip(self.mesh.boxes.transpose(1, 0, 2), self._kinds, strict=True):
            own, theirs = intervals[ones], intervals[others]
            within, smaller = np.zeros((2, len(ones), 3), dtype=bool)
            within[:, :OPEN] = (theirs[:, :1] <= own) & (own <= theirs[:, 1:])
            smaller[:, :OPEN] = (theirs[:, :1] < own) & (own < theirs[:, 1:])
            within[:, OPEN] = within[:, LOW] & within[:, HIGH]
            smaller[:, OPEN] = smaller[:, LOW] | smaller[:, HIGH]
            is_within &= within[:, kinds]
            is_smaller |= smaller[:, kinds]
        pairs, kinds = np.nonzero(is_within & is_smaller)
        _, firsts = np.unique(self.entities[ones[pairs], kinds], return_index=True)
        return (ones[pairs] * self._kinds.shape[1] + kinds)[firsts], others[pairs[firsts]]


class Space:
    """Those of one degree, for one scalar field."""

    def __init__(self, skeleton: Topology, mesh: SplitMesh) -> None:
        self.mesh = mesh
        self.basis: ContinuousBasis = basis_of(mesh.degree, mesh.dimension)
        kinds = self.basis.entities
        counts = np.zeros(skeleton.entities.max() + 1, dtype=np.intp)
        counts[skeleton.entities] = np.bincount(kinds, minlength=skeleton.entities.shape[1])
        ranks = np.tril(kinds[:, None] == kinds, -1).sum(axis=1)
        numbers = (np.cumsum(counts) - counts)[skeleton.entities[:, kinds]] + ranks
        """Cells × modes: one number for each mode that cells share, hanging or not."""

        ties, is_free = self._ties(skeleton, numbers)
        free = np.flatnonzero(is_free)
        self.size = len(free)
        to_all = further = csr_array((np.ones(self.size), (free, np.arange(self.size))), (len(is_free), self.size))
        while (further := ties @ further).nnz:  # a master's own edges may hang on a larger cell still
            to_all = to_all + further
        self.to_modes = to_all[numbers.ravel()]
        """The sparse matrix from θ to the modes of one cell after another."""
        self._sources = np.unique(numbers, return_index=True)[1][free]
        self._has_hanging = ~is_free[numbers].all(axis=1)

    def _ties(self, skeleton: Topology, numbers: Indices) -> tuple[csr_array, np.ndarray]:
        """Return the matrix that gives the hanging modes from their masters' modes, and mark the free ones."""
        total, modes = numbers.max() + 1, self.basis.modes
        cells, kinds = np.divmod(skeleton.hanging, skeleton.entities.shape[1])
        parts, wholes = self.mesh.boxes[cells], self.mesh.boxes[skeleton.masters]
        restrictions = self.basis.restrictions(np.clip(parts, wholes[..., :1], wholes[..., 1:]), wholes)
        entities, own_modes = np.nonzero(kinds[:, None] == self.basis.entities)
        factors = np.ones((len(entities), self.basis.size))
        for axis, along in enumerate(modes):
            factors *= restrictions[entities, axis, along[own_modes]][:, along]
        hanging = numbers[cells[entities], own_modes]
        rows, their_modes = np.nonzero(factors)
        places = hanging[rows], numbers[skeleton.masters[entities[rows]], their_modes]
        is_free = np.ones(total, dtype=bool)
        is_free[hanging] = False
        return csr_array((factors[rows, their_modes], places), (total, total)), is_free

    def modes(self, theta: HostArray) -> HostArray:
        """Return cells × fields × modes, from a row of θ for each field."""
        return np.asarray(self.to_modes @ theta.T).reshape(len(self.mesh), self.basis.size, -1).transpose(0, 2, 1)

    def pulled_back(self, by_mode: HostArray) -> HostArray:
        """Apply the adjoint of `modes`."""
        return np.asarray(self.to_modes.T @ by_mode.transpose(0, 2, 1).reshape(-1, by_mode.shape[1])).T

    def theta_of(self, modes: HostArray) -> HostArray:
        """Invert `modes`, for functions that are continuous."""
        return modes.transpose(1, 0, 2).reshape(modes.shape[1], -1)[:, self._sources]

    @cached_property
    def expansions(self) -> list[Expansion]:
        size, matrix, found = self.basis.size, self.to_modes, []
        rows = np.repeat(np.tile(np.arange(size), len(self.mesh)), np.diff(matrix.indptr))
        for cell, has_hanging in enumerate(self._has_hanging.tolist()):
            span = slice(matrix.indptr[cell * size], matrix.indptr[(cell + 1) * size])
            entries, dense = matrix.indices[span].astype(np.intp), None
            if has_hanging:
                entries, columns = np.unique(entries, return_inverse=True)
                dense = np.zeros((size, len(entries)))
                dense[rows[span], columns] = matrix.data[span]
            found.append(Expansion(entries, dense))
        return found


@resumable
class Polynomials(NamedTuple):
    """Some fields, by their modes on each cell."""

    mesh: SplitMesh
    modes: HostArray
    """Cells × fields × modes."""

    @property
    def basis(self) -> ContinuousBasis:
        return basis_of(self.mesh.degree, self.mesh.dimension)

    def series(self) -> HostArray:
        """Return cells × fields × derivatives × Legendre's polynomials, as batches take them."""
        on_cube = np.stack([self.modes @ matrix for matrix in self.basis.to_legendre], axis=2)
        return np.asarray(on_cube * stretches_of(self.mesh)[:, None, :, None])

    def on(self, mesh: SplitMesh) -> "Polynomials":
        """Return the same functions on cells that lie within these, of a degree that is no lower."""
        old, new = self.basis, basis_of(mesh.degree, mesh.dimension)
        parents = self.mesh.parents_of(mesh)
        restrictions = old.restrictions(mesh.boxes, self.mesh.boxes[parents])
        padded = old.padded(self.modes[parents], old.degree + 1)
        for axis in range(mesh.dimension):
            flat = np.moveaxis(padded, axis + 2, -1)
            restricted = flat.reshape(len(mesh), -1, old.degree + 1) @ restrictions[:, axis].transpose(0, 2, 1)
            padded = np.moveaxis(restricted.reshape(flat.shape), -1, axis + 2)
        is_old = (new.modes <= old.degree).all(axis=0)
        modes = np.zeros((*padded.shape[:2], new.size))
        modes[..., is_old] = padded[..., *new.modes[:, is_old]]
        return Polynomials(mesh, modes)
