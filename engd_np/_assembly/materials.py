"""Materials: the parts into which some solids divide a domain, and meshes with a copy of a cell for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .._backend import HostArray, Indices
from .._geometry import Mesh
from .._language import Domain, contains, from_text

_CODE_BITS = 50
"""Sums of so many random bits don't collide, and thousands of them don't overflow."""

_solid_from = lru_cache(from_text)


def holds(solid: Domain, names: Sequence[str], points: HostArray) -> np.ndarray:
    """Mark the points that are in a solid. They have a row for each of these coordinates."""
    return np.asarray(contains(solid, dict(zip(names, points, strict=True))))


def codes_for(solids: Sequence[Domain]) -> Indices:
    """Return a number for each solid. A material is known by the sum of those of the solids that it is in."""
    return np.random.default_rng(0).integers(1, 2**_CODE_BITS, len(solids))


def materials_at(solids: Sequence[Domain], codes: Indices, names: Sequence[str], points: HostArray) -> Indices:
    found = np.zeros(points.shape[1:], dtype=np.int64)
    for solid, code in zip(solids, codes, strict=True):
        found += code * holds(solid, names, points)
    return found


@dataclass(frozen=True, eq=False, repr=False)
class SplitMesh(Mesh):
    """A mesh in which a box is listed once for each material that has a part in it."""

    materials: Indices
    """That of each cell."""
    names: tuple[str, ...]
    constructions: tuple[str, ...]
    """Those of the solids that make the materials."""
    codes: Indices

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitMesh, (self.boxes, self.degrees, self.materials, self.names, self.constructions, self.codes)

    @cached_property
    def _key(self) -> bytes:
        return self.boxes.tobytes() + self.degrees.tobytes() + "".join(self.constructions).encode()

    @property
    def degree(self) -> int:
        """That of all cells along all axes."""
        return int(self.degrees[0, 0])

    @cached_property
    def solids(self) -> list[Domain]:
        return list(map(_solid_from, self.constructions))

    @cached_property
    def _by_material(self) -> dict[int, tuple[Indices, Mesh]]:
        groups = {material: np.flatnonzero(self.materials == material) for material in set(self.materials.tolist())}
        return {material: (cells, Mesh(self.boxes[cells], self.degrees[cells])) for material, cells in groups.items()}

    def locate(self, points: HostArray) -> Indices:
        """A point in a material that has no cell, as in a hole, gets any cell there."""
        return self.locate_in(materials_at(self.solids, self.codes, self.names, points), points)

    def parents_of(self, finer: "SplitMesh") -> Indices:
        """Return the cell in which each cell of a finer mesh lies."""
        return self.locate_in(finer.materials, finer.boxes.mean(axis=2).T)

    def locate_in(self, materials: Indices, points: HostArray) -> Indices:
        """Return for each point the nearest cell of a given material."""
        found = np.zeros(len(materials), dtype=np.intp)
        for material in np.unique(materials).tolist():
            is_of_it = materials == material
            if material in self._by_material:
                cells, mesh = self._by_material[material]
                found[is_of_it] = cells[mesh.locate(points[:, is_of_it])]
            else:
                found[is_of_it] = super().locate(points[:, is_of_it])
        return found
