"""The first meshes of a solve, and the fields on them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .._assembly.discretisation import Discretisation
from .._assembly.materials import SplitMesh
from .._assembly.points import scattered_rule, stacked
from .._assembly.start import Beginning
from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders, by_domain, clips_exactly
from .._geometry import Mesh, Slabs, TotalDegreeCell
from .._language import Domain, Field
from .._models import Part
from .guesses import mesh_for_guesses, projected, with_simplest
from .polynomials import Cells
from .projection import Projection, box_of
from .survey import Surveyor

_FIRST_TOTAL_DEGREE = 14
"""Around a curved solid in space, it gives about as many modes as a box's first cell has."""
_PENALTY_BESIDE_ENERGY = 1e4
"""A small penalty may leave an energy without a minimum. Beside data, or on nonlinear equations, it starts at 1, so
that what is minimised leads at first."""


def least_degrees(orders: Sequence[int]) -> list[int]:
    """Return three more than the equations' orders along each axis, so that a spectrum shows a rate."""
    return [order + 3 for order in orders]


def orders_of(statement: Statement, fields: Sequence[Field]) -> list[int]:
    """Return the highest derivative of any of these fields along each axis."""
    return [max(along) for along in zip(*(axis_orders(statement, field) for field in fields), strict=True)]


def first_mesh(statement: Statement, domain: Domain, fields: Sequence[Field]) -> Mesh:
    mesh = Surveyor(statement, domain, fields).first_mesh(least_degrees(orders_of(statement, fields)))
    if len(mesh) > 1 or clips_exactly(domain):
        return mesh
    return TotalDegreeCell(mesh.boxes, np.full_like(mesh.degrees, max(mesh.degrees.max(), _FIRST_TOTAL_DEGREE)))


def _tiles(mesh: Mesh, domain: Domain) -> bool:
    """Return whether the cells cover the domain, and each has a part in it."""
    points = stacked(scattered_rule(domain).points, domain._names)
    low, high = mesh.boxes[mesh.locate(points)].T
    return (
        np.array_equal(mesh.bounds, list(domain._bounds.values()))
        and bool(((low <= points) & (points <= high)).all())
        and all(domain._clipper.tight(box_of(domain, box)) for box in mesh.boxes.tolist())
    )


def _earlier_mesh(beginning: Beginning, domain: Domain, fields: Sequence[Field]) -> Mesh | None:
    """Return the mesh of an earlier solution, if it still suits this domain and these equations."""
    least = least_degrees(orders_of(beginning.statement, fields))
    for field in fields:
        part = beginning.fields[field].part
        model = part[0].meshed if part else None
        if (
            model
            and not isinstance(model.mesh, Slabs | SplitMesh)
            and (model.mesh.degrees >= least).all()
            and _tiles(model.mesh, domain)
            and Surveyor(beginning.statement, domain, fields).ends_at_breaks(model.mesh)
        ):
            return model.mesh
    return None


def _mesh(beginning: Beginning, domain: Domain, fields: Sequence[Field]) -> Mesh:
    statement = beginning.statement
    if earlier := _earlier_mesh(beginning, domain, fields):
        return earlier
    starts = [beginning.fields[field] for field in fields if statement.is_nonlinear]
    guesses = [start.values for start in starts if start.values]
    return mesh_for_guesses(domain, first_mesh(statement, domain, fields), guesses)


def on_cells(beginning: Beginning) -> Discretisation:
    """Return the first discretisation on cells, with what is known of the fields projected on them."""
    statement, parts, unguessed = beginning.statement, dict[Field, Part](), dict[Field, Cells]()
    projection_on = cache(Projection.on)
    for domain, fields in by_domain(statement).items():
        mesh = _mesh(beginning, domain, fields)
        for field in fields:
            offset, scale, function, earlier = beginning.fields[field]
            model = Cells(mesh, offset, scale)
            if earlier and (meshed := earlier[0].meshed) and meshed.mesh == mesh:
                parts[field] = earlier
            elif function:
                parts[field] = model, projected(function, model, projection_on(domain, mesh))
            else:
                parts[field] = model, np.zeros(model.size)
                unguessed[field] = model
    if unguessed and statement.is_nonlinear:
        parts = with_simplest(beginning, parts, unguessed)

    # The rows are scaled cell by cell, so the equations need no other weight than their penalty.
    discretisation = beginning.discretisation(parts)
    are_linear = all(statement.programs[term].is_linear_throughout for term in statement.equations)
    penalty = _PENALTY_BESIDE_ENERGY if statement.energies and are_linear else 1.0
    weights = [penalty if term in statement.equations else weight for term, weight in enumerate(discretisation.weights)]
    return discretisation._replace(weights=tuple(weights), penalty=penalty, is_collocated=bool(statement.pairings))
