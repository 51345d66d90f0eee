"""Gauss rules for an integral over materials, or over a curved solid in space or its surface."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from .._backend import HostArray
from .._geometry import SPACE, Cutter, Mesh, NodeCounts, Nodes, Rule
from .._language import Domain, Expression, FieldValue, Points, Unknown, walk
from .._models import Model
from .body import Body, solids_in, whole_nodes
from .materials import SplitMesh
from .shapes_in_terms import with_solids
from .suitability import clips_exactly

_DEGREE_WITHOUT_CELLS = 10
"""It stands for that of an integrand that has no field."""


def _gentle(body: Body, boxes: HostArray) -> HostArray:
    """Halve boxes until every surface is a gentle graph in each."""
    dimension = boxes.shape[1]
    halving = Cutter([np.zeros(0)] * dimension)
    while (is_too_wide := body.are_too_wide(boxes)).any():
        is_worst_axis = np.arange(dimension) == is_too_wide.sum(axis=0).argmax()
        boxes, _ = halving.cut(boxes, is_too_wide & is_worst_axis)
    return boxes


def _nodes(body: Body, domain: Domain, boxes: HostArray, degree: int, density: float) -> Nodes | None:
    count = ceil(density * (degree + 1))
    counts = NodeCounts.like_gauss(count, len(body.names))
    boxes = _gentle(body, boxes)
    if not body.meets(boxes).any():
        return None
    pieces = body.pieces(boxes, degree)
    if not domain._solid:
        found = body.on_boundary(pieces.mesh, domain, (), counts)
        return found and Nodes(found.points, found.weights)
    points, weights = whole_nodes(pieces.mesh.boxes[pieces.are_whole], count)
    cut = dict(body.cut_nodes(pieces.mesh, ~pieces.are_whole, counts))
    parts = [(points.reshape(len(points), -1), weights.ravel()), *cut.values()]
    return Nodes(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def rule_in_solid(
    integrand: Expression, domain: Domain, index: Mapping[Unknown, int], models: Sequence[Model], density: float
) -> Rule | None:
    """Return None unless all its fields are on one mesh, and the plain rules on cells would miss a surface."""
    values = [node for node in walk([integrand]) if isinstance(node, FieldValue)]
    meshed = [models[index[value._field]].meshed for value in values]
    if isinstance(domain, Points) or domain._unbounded or not all(one and one.time_axis is None for one in meshed):
        return None
    meshes = {one.mesh for one in meshed if one}
    solid = domain if domain._solid else values[0]._field.domain if values else None
    if not solid or len(meshes) > 1 or not 1 < len(solid._names) <= min(domain._dimension + 1, SPACE):
        return None
    is_in_place = all(one._is_in_place and one._field._names == solid._names for one in values)
    if not is_in_place or set(domain._names) != set(solid._names):
        return None

    bounds = np.array([list(solid._bounds.values())])
    mesh = meshes.pop() if meshes else Mesh(bounds, np.full(bounds.shape[:2], _DEGREE_WITHOUT_CELLS))
    regions = solids_in([with_solids(integrand, solid._bounds)]) + (mesh.solids if isinstance(mesh, SplitMesh) else [])
    if (clips_exactly(domain) and not regions) or not all(set(one._names) <= set(solid._names) for one in regions):
        return None
    found = _nodes(Body(solid, regions), domain, np.unique(mesh.boxes, axis=0), int(mesh.degrees.max()), density)
    if not found or not len(found.weights):
        return None
    return Rule(dict(zip(solid._names, found.points, strict=True)), found.weights, found.weights / found.weights.sum())
