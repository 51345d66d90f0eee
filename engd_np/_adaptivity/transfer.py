"""A field's coefficients on a mesh, from its values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, HostArray
from .._geometry import Cell, Mesh, View, cell_rule
from .._language import Domain
from .._models import Cells, numbering
from .._settings import Meshing


def box_of(domain: Domain, box: HostArray) -> dict[str, tuple[float, float]]:
    return {name: (low, high) for name, (low, high) in zip(domain._names, box.tolist(), strict=True)}


class Projection(NamedTuple):
    """The L² projection on the part of each cell that is inside the domain."""

    mesh: Mesh
    points: HostArray
    roots: HostArray
    """Of the points' weights."""
    tangents: Any
    cut: dict[int, tuple[np.ndarray, HostArray]]
    """The points and the weighted modes of each cell that the boundary cuts. Elsewhere the modes are orthonormal."""

    @staticmethod
    def on(domain: Domain, mesh: Mesh) -> "Projection":
        found = cell_rule(domain._clipper, domain._dimension, (View(mesh, domain._names),), 1.0, 0)
        assert found
        model, orders, roots = Cells(mesh), (0,) * mesh.dimension, np.sqrt(found.rule.mean)
        points = np.array([found.rule.points[name] for name in domain._names])
        jet = model.at(points, [orders], HOST)(HOST.asarray(np.zeros(model.size)))
        tangents: Any = jet.tangents({orders: HOST.asarray(roots)})
        is_cut = [not _is_whole(domain, box) for box in mesh.boxes]
        cut = {cell: (rows, matrix) for cell, rows, matrix in (tangents.tiles() if any(is_cut) else ()) if is_cut[cell]}
        return Projection(mesh, points, roots, tangents, cut)

    def coefficients(self, values: HostArray) -> HostArray:
        weighted, starts = self.roots * values, numbering(self.mesh).starts
        theta: HostArray = self.tangents.vjp(weighted)
        for cell, (rows, matrix) in self.cut.items():
            ridge = HOST.asarray(np.diag([Meshing.transfer_ridge] * len(matrix) + [0.0]))
            upper = HOST.absorb(ridge, HOST.asarray(np.vstack([matrix, weighted[rows]])))
            theta[starts[cell] : starts[cell + 1]] = HOST.to_host(HOST.solve_triangular(upper[:-1, :-1], upper[:-1, -1]))
        return theta


def _is_whole(domain: Domain, box: HostArray) -> bool:
    own = box_of(domain, box)
    pieces = [one for one in domain._clipper(own) if len(one.periodic) == domain._dimension]
    return len(pieces) == 1 and isinstance(pieces[0], Cell) and dict(pieces[0].box) == own


def values_of(model: Any, theta: HostArray) -> Callable[[HostArray], HostArray]:
    """A model as a function of points."""

    def values(points: HostArray) -> HostArray:
        orders, parts = (0,) * len(points), np.array_split(points, 1 + points.shape[1] // Meshing.points_at_once, axis=1)
        return np.concatenate([model.at(part, [orders], HOST)(theta).values[orders] for part in parts])

    return values
