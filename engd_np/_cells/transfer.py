"""The one way in which fields move from one mesh to another."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import numpy as np

from .._assembly.statement import Statement
from .._assembly.suitability import by_domain
from .._backend import HostArray
from .._geometry import Mesh
from .._language import Domain
from .._models import Approximation, MeshModel
from .projection import Projection, cut_cells

EXTRA_DEGREES = 2
"""An error is estimated with so many more degrees, as a symmetric field has only every other."""

Meshes: TypeAlias = Mapping[Domain, Mesh]


def meshes_of(statement: Statement, approximation: Approximation) -> dict[Domain, Mesh]:
    return {
        domain: model.mesh
        for domain, fields in by_domain(statement).items()
        for field in fields
        if (model := approximation.models[statement.index[field]].meshed)
    }


def enriched(meshes: Meshes) -> dict[Domain, Mesh]:
    return {domain: mesh.raised(EXTRA_DEGREES) for domain, mesh in meshes.items()}


def _is_truncation_exact(domain: Domain, old: Mesh, new: Mesh) -> bool:
    """Return whether the projection only adds or drops modes. On a cut cell they are not orthogonal."""
    if type(old) is not type(new) or not np.array_equal(old.boxes, new.boxes):
        return False
    return bool((old.degrees <= new.degrees).all()) or not cut_cells(domain, new)


def _projected(model: MeshModel, theta: HostArray, projection: Projection) -> HostArray:
    """The cells' levels are kept apart, or their rounding would swamp the slopes of a field that is nearly level."""
    firsts, new_firsts = model.starts[:-1], model.on(projection.mesh).starts[:-1]
    variation = theta.copy()
    variation[..., firsts] = 0.0
    levels = theta[..., firsts[model.mesh.locate(projection.points)]]
    cells, new_levels = projection.mesh.locate(projection.points), np.zeros((*theta.shape[:-1], len(new_firsts)))
    new_levels[..., cells] = levels

    values = replace(model, offset=0.0, scale=1.0).values(variation, projection.points)
    found = projection.coefficients(values + (levels - new_levels[..., cells]))
    found[..., new_firsts] += new_levels
    return found


def transferred(approximation: Approximation, targets: Mapping[int, tuple[Domain, Mesh]]) -> Approximation:
    """Move the fields at these places to other meshes of their domains.

    It is the exact L² projection, so what the new meshes lose is orthogonal to every smooth function.
    """
    projection_on = cache(Projection.on)
    parts, new = approximation.meshed_parts, {}
    for index, (domain, mesh) in targets.items():
        model, theta = parts[index]
        if model.mesh == mesh:
            continue
        if _is_truncation_exact(domain, model.mesh, mesh):
            new[index] = model.on(mesh), model.embedded(theta, mesh)
        else:
            new[index] = model.on(mesh), _projected(model, theta, projection_on(domain, mesh, source=model.mesh))
    return approximation.with_parts(new)


def on_meshes(statement: Statement, approximation: Approximation, meshes: Meshes) -> Approximation:
    """Move all the fields of a problem, each to the mesh of its domain."""
    groups = by_domain(statement)
    targets = {statement.index[field]: (domain, mesh) for domain, mesh in meshes.items() for field in groups[domain]}
    return transferred(approximation, targets)
