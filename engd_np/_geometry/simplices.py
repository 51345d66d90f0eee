"""Meshes of segments, triangles or tetrahedra, and how surfaces cut them."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._backend import FORMULA_ROUNDING, HostArray, Indices
from .quadrics import Border, Quadric

_NEWTON_STEPS = 5
"""They take a point from a chord to where two surfaces cross, to rounding."""
_REFLECTIONS = 4
"""They suffice unless two surfaces cross at a very acute angle."""
_OFF_VERTEX = 1e-3
"""A point this share of the way from a vertex to the centroid is on that vertex's side of any curved surface."""


class Simplices(NamedTuple):
    points: HostArray
    """One row for each coordinate."""
    corners: Indices
    """For each simplex, the columns of its vertices in `points`."""
    owners: Indices
    """For each simplex, the box that it is a part of."""

    @property
    def vertices(self) -> HostArray:
        """Coordinates × simplices × corners."""
        return self.points[:, self.corners]

    def subset(self, is_kept: np.ndarray) -> "Simplices":
        """Return some of the simplices, with only the points that they use."""
        corners = self.corners[is_kept]
        is_used = np.zeros(self.points.shape[1], dtype=bool)
        is_used[corners] = True
        renumbered = np.cumsum(is_used) - 1
        return Simplices(self.points[:, is_used], renumbered[corners], self.owners[is_kept])

    def oriented(self) -> "Simplices":
        """Return them with their corners in the order that gives each a positive volume."""
        vertices = self.vertices.transpose(1, 2, 0)
        is_reversed = np.linalg.det(vertices[:, 1:] - vertices[:, :1]) < 0
        corners = self.corners.copy()
        corners[is_reversed, :2] = corners[is_reversed, 1::-1]
        return self._replace(corners=corners)

    def facets(self) -> tuple["Simplices", Indices]:
        """Return the simplices of one dimension less that bound them, and how many of them share each."""
        size = self.corners.shape[1]
        of_each = np.sort(self.corners)[:, list(combinations(range(size), size - 1))]
        corners, numbers = distinct_rows(of_each.reshape(-1, size - 1))
        owners = np.empty(len(corners), dtype=np.intp)
        owners[numbers] = np.repeat(self.owners, size)
        return Simplices(self.points, corners, owners), np.bincount(numbers)

    def surface(self) -> "Simplices":
        """Return the facets on the boundary of a conforming mesh."""
        facets, sharers = self.facets()
        return facets.subset(sharers == 1)


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, Indices]:
    """Return a table's distinct rows in lexical order, and the place of each of its rows among them.

    `np.unique(axis=0)` does the same, but far more slowly on the million rows of a mesh.
    """
    order = np.lexsort(table.T[::-1])
    in_order = table[order]
    is_new = np.ones(len(table), dtype=bool)
    is_new[1:] = (in_order[1:] != in_order[:-1]).any(axis=1)
    numbers = np.empty(len(table), dtype=np.intp)
    numbers[order] = np.cumsum(is_new) - 1
    return in_order[is_new], numbers


def sides(quadric: Quadric, points: HostArray) -> HostArray:
    """Return the sign of a quadric at each point, which is 0 if only rounding parts the point from it."""
    values = quadric.values(points)
    rounding = FORMULA_ROUNDING * (abs(quadric.gradients(points)) * (abs(points) + abs(quadric.centre[:, None]))).sum(0)
    return np.where(abs(values) <= rounding, 0.0, np.sign(values))


def _edge_keys(corners: Indices, count: int) -> tuple[Indices, Indices]:
    """Return the pairs of corners that make a simplex's edges, and a number for each edge among `count` points."""
    pairs = np.array(list(combinations(range(corners.shape[1]), 2)))
    ones, others = corners[:, pairs[:, 0]], corners[:, pairs[:, 1]]
    return pairs, np.minimum(ones, others) * count + np.maximum(ones, others)


def _split(mesh: Simplices, edges: Indices, new_points: HostArray) -> Simplices:
    """Split some edges at a new point each, in every simplex that has them.

    `edges` has a row for each, with the lower end first, in lexical order. A simplex takes its own in that order, so
    two neighbours divide their common facet alike, and a conforming mesh stays so.
    """
    points = np.hstack([mesh.points, new_points])
    keys = edges[:, 0] * points.shape[1] + edges[:, 1]
    may_split = np.isin(mesh.corners, edges).sum(axis=1) > 1
    done = [(mesh.corners[~may_split], mesh.owners[~may_split])]
    corners, owners = mesh.corners[may_split], mesh.owners[may_split]
    while len(corners):
        pairs, own_keys = _edge_keys(corners, points.shape[1])
        places = keys.searchsorted(own_keys).clip(max=len(keys) - 1)
        places[keys[places] != own_keys] = len(keys)
        is_whole = places.min(axis=1) == len(keys)
        done.append((corners[is_whole], owners[is_whole]))

        # Each half has the new point in the place of one end of the edge.
        places = places[~is_whole]
        ends = pairs[places.argmin(axis=1)].T.ravel()
        corners, owners = np.tile(corners[~is_whole], (2, 1)), np.tile(owners[~is_whole], 2)
        corners[np.arange(len(corners)), ends] = np.tile(mesh.points.shape[1] + places.min(axis=1), 2)
    all_corners, all_owners = map(np.concatenate, zip(*done, strict=True))
    return Simplices(points, all_corners, all_owners)


def _crossed_edges(mesh: Simplices, border: Border, signs: HostArray) -> Indices:
    """Return the edges that a border's surface passes through, of the simplices within its reach."""
    at_corners = signs[mesh.corners]
    corners = mesh.corners[(at_corners > 0).any(axis=1) & (at_corners < 0).any(axis=1)]
    vertices = mesh.points[:, corners]
    boxes = np.stack([vertices.min(axis=2).T, vertices.max(axis=2).T], axis=-1)
    _, keys = _edge_keys(corners[border.reaches(boxes)], len(signs))
    edges = np.column_stack(np.divmod(np.unique(keys), len(signs)))
    return np.asarray(edges[signs[edges].prod(axis=1) < 0])


def _roots(quadric: Quadric, inner: HostArray, outer: HostArray) -> HostArray:
    """Return the point of a surface on each segment from where the quadric is negative to where it is positive."""
    steps = outer - inner
    a, b, c = quadric.squares @ steps**2, (quadric.gradients(inner) * steps).sum(axis=0), quadric.values(inner)
    return np.asarray(inner - 2 * c / (b + np.sqrt(b * b - 4 * a * c)) * steps)


def _onto_creases(points: HostArray, ends: Sequence[HostArray], quadrics: Sequence[Quadric]) -> HostArray:
    """Move the new points that lie on a chord of an earlier curved surface to where that crosses the last surface.

    They stay in any plane that holds their edge.
    """
    *earlier, _ = quadrics
    must_hold = np.zeros((points.shape[1], len(quadrics)), dtype=bool)
    must_hold[:, -1] = True
    is_on_chord = np.zeros(points.shape[1], dtype=bool)
    for place, quadric in enumerate(earlier):
        one, other = (sides(quadric, end) for end in ends)
        if quadric.is_curved:
            must_hold[:, place] = (one >= 0) & (other >= 0) & (sides(quadric, points) < 0)
            is_on_chord |= must_hold[:, place]
        else:
            must_hold[:, place] = (one == 0) & (other == 0)

    moved, must_hold = points[:, is_on_chord], must_hold[is_on_chord, :, None]
    for _ in range(_NEWTON_STEPS if is_on_chord.any() else 0):
        values = np.array([quadric.values(moved) for quadric in quadrics]).T[..., None]
        gradients = np.array([quadric.gradients(moved) for quadric in quadrics]).transpose(2, 0, 1)
        moved = moved - (np.linalg.pinv(must_hold * gradients) @ (must_hold * values))[..., 0].T

    # Where two surfaces only touch, Newton's method may run off.
    found = points.copy()
    found[:, is_on_chord] = moved
    is_near = np.linalg.norm(found - points, axis=0) <= np.linalg.norm(ends[1] - ends[0], axis=0)
    return np.where(is_near, found, points)


def cut(mesh: Simplices, borders: Sequence[Border]) -> Simplices:
    """Divide the simplices until no border passes through any. The new points lie on the borders, to rounding.

    Planes come first, as an edge in a plane stays there when a curved surface cuts it.
    """
    done = list[Quadric]()
    for border in sorted(borders, key=lambda border: border.quadric.is_curved):
        quadric = border.quadric
        done.append(quadric)
        signs = sides(quadric, mesh.points)
        edges = _crossed_edges(mesh, border, signs)
        if not len(edges):
            continue
        from_inside = np.where(signs[edges[:, :1]] < 0, edges, edges[:, ::-1])
        inner, outer = mesh.points[:, from_inside[:, 0]], mesh.points[:, from_inside[:, 1]]
        new_points = _roots(quadric, inner, outer)
        if quadric.is_curved:
            new_points = _onto_creases(new_points, (inner, outer), done)
        mesh = _split(mesh, edges, new_points)
    return mesh


def witnesses(mesh: Simplices, borders: Sequence[Border]) -> HostArray:
    """Return a point for each simplex of a cut mesh that is on the same side of all borders as its corners.

    That is its centroid, unless a curved surface bulges over it. Then it is near a corner outside that surface.
    """
    found = mesh.vertices.mean(axis=2)
    curved = [border.quadric for border in borders if border.quadric.is_curved]
    outside = [np.flatnonzero((sides(quadric, mesh.points) > 0)[mesh.corners].any(axis=1)) for quadric in curved]
    for quadric, simplices in zip(curved, outside, strict=True):
        covered = simplices[quadric.values(found[:, simplices]) < 0]
        farthest = mesh.corners[covered, quadric.values(mesh.points)[mesh.corners[covered]].argmax(axis=1)]
        vertices = mesh.points[:, farthest]
        found[:, covered] = vertices + _OFF_VERTEX * (found[:, covered] - vertices)

    # Where two surfaces cross, no corner may be outside both. Reflections in them lead the point out.
    for _ in range(_REFLECTIONS if len(curved) > 1 else 0):
        for quadric, simplices in zip(curved, outside, strict=True):
            covered = simplices[quadric.values(found[:, simplices]) < 0]
            gradients = quadric.gradients(found[:, covered])
            found[:, covered] -= 2 * quadric.values(found[:, covered]) * gradients / (gradients**2).sum(axis=0)
    return np.asarray(found)
