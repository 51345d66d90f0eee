"""A field's coefficients on a mesh, from its values."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._assembly.points import stacked
from .._backend import HOST, NUMPY, HostArray, Indices
from .._geometry import Cell, Mesh, Patch, View, cell_rule
from .._language import Box, Domain
from .numbering import numbering
from .polynomials import Cells

RANK_TOLERANCE = 3e-11
"""Some modes of a cut cell vanish inside the domain. A damping of this share of a column's norm keeps them modest."""
_KEPT_MESHES = 2


@lru_cache(_KEPT_MESHES)
def _known_triangles(mesh: Mesh) -> dict[bytes, HostArray]:
    """Return a store for the R of each cut cell, which both a transfer and the indicators after it need."""
    return {}


def box_of(domain: Domain, box: Sequence[Sequence[float]]) -> dict[str, tuple[float, float]]:
    return {name: (low, high) for name, (low, high) in zip(domain._names, box, strict=True)}


def pieces_in(domain: Domain, box: Sequence[Sequence[float]]) -> list[Patch]:
    return [piece for piece in domain._clipper(box_of(domain, box)) if len(piece.periodic) == domain._dimension]


def is_cut(domain: Domain, box: Sequence[Sequence[float]]) -> bool:
    """Return whether the domain fills less than all of a box."""
    if isinstance(domain, Box):
        return False
    pieces = pieces_in(domain, box)
    return not (len(pieces) == 1 and isinstance(pieces[0], Cell) and dict(pieces[0].box) == box_of(domain, box))


def cut_cells(domain: Domain, mesh: Mesh) -> set[int]:
    return {cell for cell, box in enumerate(mesh.boxes.tolist()) if is_cut(domain, box)}


class Projection(NamedTuple):
    """The L² projection on the part of each cell that is inside the domain."""

    mesh: Mesh
    points: HostArray
    roots: HostArray
    """The roots of the points' weights."""
    volumes: HostArray
    """Each cell's share of the domain's measure."""
    tangents: Any
    cut: dict[int, tuple[Indices, HostArray]]
    """The points and the weighted modes of each cell that the boundary cuts. Elsewhere the modes are orthonormal."""

    @staticmethod
    def on(domain: Domain, mesh: Mesh, density: float = 1.0, source: Mesh | None = None) -> "Projection":
        """Its points follow the cells of any `source` too, so that it is exact for polynomials on those."""
        views = tuple(View(seen, domain._names) for seen in (mesh, source) if seen is not None)
        found = cell_rule(domain._clipper, domain._dimension, views, density, 0)
        assert found
        points = stacked(found.rule.points, domain._names)
        cells = found.regions if source is None else mesh.locate(points)
        volumes = np.bincount(cells, found.rule.measure, len(mesh)).astype(float)
        roots = np.sqrt(found.rule.measure / volumes[cells])

        model, orders = Cells(mesh), (0,) * mesh.dimension
        jet = model.at(points, [orders], HOST)(HOST.xp.zeros(model.size))
        tangents: Any = jet.tangents({orders: HOST.asarray(roots)})
        cut = np.array(list(cut_cells(domain, mesh)), dtype=np.intp)
        stacks = tangents.tiles() if len(cut) else ()
        tiles = {cell: (rows, matrix) for some in stacks for cell, rows, matrix in some.one_by_one(cut)}
        return Projection(mesh, points, roots, volumes / volumes.sum(), tangents, tiles)

    def _key(self, cell: int) -> bytes:
        """Return all that a cut cell's modes depend on."""
        rows, _ = self.cut[cell]
        return np.concatenate([[cell], *self.points[:, rows], self.roots[rows]]).tobytes()

    def triangle(self, cell: int) -> HostArray:
        """Return the R with which a cut cell's coefficients become those of orthonormal modes."""
        known, key = _known_triangles(self.mesh), self._key(cell)
        if key not in known:
            known[key] = NUMPY.triangle(self.cut[cell][1])
        return known[key]

    def coefficients(self, values: HostArray) -> HostArray:
        """Return those of one function, or of several whose values lie along the last axis."""
        weighted = (self.roots * values).reshape(-1, len(self.roots))
        theta = np.array([self.tangents.vjp(one) for one in weighted])
        starts = numbering(self.mesh).starts
        for cell, (rows, matrix) in self.cut.items():
            upper, reflected = NUMPY.reduced(matrix, weighted[:, rows])
            _known_triangles(self.mesh)[self._key(cell)] = upper
            size = len(matrix)
            ridge = np.diag([RANK_TOLERANCE] * size + [0.0] * len(theta))
            damped = NUMPY.absorb(ridge, np.hstack([upper, reflected]).T, staggered=size)
            in_cell = NUMPY.solve_triangular(damped[:size, :size], damped[:size, size:])
            theta[:, starts[cell] : starts[cell + 1]] = in_cell.T
        return theta.reshape(*values.shape[:-1], -1)

    def mean(self, theta: HostArray) -> float:
        """Return that of a field over the domain."""
        starts = numbering(self.mesh).starts
        in_cells = theta[starts[:-1]].copy()
        for cell, (rows, matrix) in self.cut.items():
            in_cells[cell] = theta[starts[cell] : starts[cell + 1]] @ matrix @ self.roots[rows]
        return float(self.volumes @ in_cells)

    def mean_squares(self, theta: HostArray) -> HostArray:
        """Return that of a field in each cell, or of several whose coefficients lie along the last axis."""
        starts = numbering(self.mesh).starts
        squares: HostArray = np.add.reduceat(theta * theta, starts[:-1], axis=-1)
        for cell, (_, matrix) in self.cut.items():
            squares[..., cell] = ((theta[..., starts[cell] : starts[cell + 1]] @ matrix) ** 2).sum(axis=-1)
        return squares
