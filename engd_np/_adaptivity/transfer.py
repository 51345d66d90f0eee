"""A field's coefficients on a mesh, from its values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, HostArray
from .._geometry import Cell, Mesh, Patch, View, cell_rule
from .._language import Box, Domain
from .._models import Cells, numbering
from .._settings import Meshing


def box_of(domain: Domain, box: Sequence[Sequence[float]]) -> dict[str, tuple[float, float]]:
    return {name: (low, high) for name, (low, high) in zip(domain._names, box, strict=True)}


class Projection(NamedTuple):
    """The L² projection on the part of each cell that is inside the domain."""

    mesh: Mesh
    points: HostArray
    roots: HostArray
    """Of the points' weights."""
    volumes: HostArray
    """Each cell's share of the domain's measure."""
    tangents: Any
    cut: dict[int, tuple[np.ndarray, HostArray]]
    """The points and the weighted modes of each cell that the boundary cuts. Elsewhere the modes are orthonormal."""

    @staticmethod
    def on(domain: Domain, mesh: Mesh, density: float = 1.0, source: Mesh | None = None) -> "Projection":
        """Its points follow the cells of any `source` too."""
        views = tuple(View(own, domain._names) for own in (mesh, source) if own is not None)
        found = cell_rule(domain._clipper, domain._dimension, views, density, 0)
        assert found
        model, orders, rule = Cells(mesh), (0,) * mesh.dimension, found.rule
        points = np.array([rule.points[name] for name in domain._names])
        cells = found.regions if source is None else mesh.locate(points)
        volumes = np.bincount(cells, rule.measure, len(mesh)).astype(float)
        roots = np.sqrt(rule.measure / volumes[cells])
        jet = model.at(points, [orders], HOST)(HOST.asarray(np.zeros(model.size)))
        tangents: Any = jet.tangents({orders: HOST.asarray(roots)})
        are_cut = [is_cut(domain, box) for box in mesh.boxes.tolist()]
        cut = {
            cell: (rows, matrix) for cell, rows, matrix in (tangents.tiles() if any(are_cut) else ()) if are_cut[cell]
        }
        return Projection(mesh, points, roots, volumes / volumes.sum(), tangents, cut)

    def coefficients(self, values: HostArray) -> HostArray:
        """Of one function, or of several along the last axis."""
        weighted, starts = (self.roots * values).reshape(-1, len(self.roots)), numbering(self.mesh).starts
        theta = np.array([self.tangents.vjp(own) for own in weighted])
        for cell, (rows, matrix) in self.cut.items():
            size = len(matrix)
            ridge = HOST.asarray(np.diag([Meshing.transfer_ridge] * size + [0.0] * len(theta)))
            upper = HOST.absorb(ridge, HOST.asarray(np.vstack([matrix, weighted[:, rows]])))
            own = HOST.solve_triangular(upper[:size, :size], upper[:size, size:])
            theta[:, starts[cell] : starts[cell + 1]] = HOST.to_host(own).T
        return theta.reshape(*values.shape[:-1], -1)

    def mean_squares(self, theta: HostArray) -> HostArray:
        """Of a field in each cell, or of several along the last axis."""
        starts = numbering(self.mesh).starts
        squares: HostArray = np.add.reduceat(theta * theta, starts[:-1], axis=-1)
        for cell, (_, matrix) in self.cut.items():
            squares[..., cell] = ((theta[..., starts[cell] : starts[cell + 1]] @ matrix) ** 2).sum(axis=-1)
        return squares


def pieces_in(domain: Domain, box: Sequence[Sequence[float]]) -> list[Patch]:
    return [piece for piece in domain._clipper(box_of(domain, box)) if len(piece.periodic) == domain._dimension]


def is_cut(domain: Domain, box: Sequence[Sequence[float]]) -> bool:
    """Whether the domain fills less than all of a box."""
    if isinstance(domain, Box):
        return False
    pieces = pieces_in(domain, box)
    return not (len(pieces) == 1 and isinstance(pieces[0], Cell) and dict(pieces[0].box) == box_of(domain, box))


def values_of(model: Any, theta: HostArray) -> Callable[[HostArray], HostArray]:
    """A model as a function of points."""

    def values(points: HostArray) -> HostArray:
        orders = (0,) * len(points)
        parts = np.array_split(points, 1 + points.shape[1] // Meshing.points_at_once, axis=1)
        return np.concatenate([model.at(part, [orders], HOST)(theta).values[orders] for part in parts])

    return values
