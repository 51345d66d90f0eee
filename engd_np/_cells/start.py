"""The first meshes of a solve, and the fields on them."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from .._assembly.discretisation import Discretisation
from .._assembly.points import scattered_rule, stacked
from .._assembly.start import Beginning, FieldFunction
from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders, by_domain, clips_exactly
from .._backend import AMPLIFIED_ROUNDING
from .._geometry import Mesh, TotalDegreeCell
from .._language import Domain, Field
from .._models import Part
from .polynomials import Cells, numbering
from .projection import Projection, box_of
from .simplest import simplest
from .survey import Surveyor

_FIRST_TOTAL_DEGREE = 14
"""Around a curved solid in space, it gives about as many modes as a box's first cell has."""
_RIPPLE = 1e-2
"""On a field that is exactly level the tangents of some nonlinear terms vanish, so it gets a lopsided ripple this high."""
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
        if model and model.time_axis is None and (model.mesh.degrees >= least).all() and _tiles(model.mesh, domain):
            return model.mesh
    return None


def _is_level(part: Part) -> bool:
    return not abs(part[1][1:]).max() > AMPLIFIED_ROUNDING


def _unguessed(beginning: Beginning, parts: Mapping[Field, Part], models: Mapping[Field, Cells]) -> dict[Field, Part]:
    """Return the simplest functions that meet the conditions, for the fields of these `models`."""
    statement = beginning.statement
    found = simplest(statement, beginning.discretisation(parts).approximation, models)
    are_all_level = len(found) == len(parts) and all(map(_is_level, found.values()))
    for field, (model, theta) in found.items():
        assert model.meshed
        degrees = numbering(model.meshed.mesh).modes[0].sum(axis=0)
        if _is_level((model, theta)):
            theta = theta + _RIPPLE * degrees * (degrees <= 2) / 2
        if are_all_level and needs_ground_state(beginning):  # an eigenvalue's tangent vanishes with its field
            theta = theta + (degrees == 0)
        found[field] = model, theta
    return found


def needs_ground_state(beginning: Beginning) -> bool:
    """Return whether a parameter may be an eigenvalue, for whose field there is no guess."""
    statement = beginning.statement
    is_guessed = any(start.values for start in beginning.fields.values())
    return bool(statement.parameters) and not statement.is_fit and not is_guessed


def on_cells(beginning: Beginning) -> Discretisation:
    """Return the first discretisation on cells, with what is known of the fields projected on them."""
    statement, parts, unguessed = beginning.statement, dict[Field, Part](), dict[Field, Cells]()
    projection_on = cache(Projection.on)

    def projected(function: FieldFunction, field: Field, model: Cells) -> Part:
        projection = projection_on(field.domain, model.mesh)
        values = np.nan_to_num((function(projection.points) - model.offset) / model.scale, posinf=0, neginf=0)
        return model, projection.coefficients(values)

    for domain, fields in by_domain(statement).items():
        mesh = _earlier_mesh(beginning, domain, fields) or first_mesh(statement, domain, fields)
        for field in fields:
            offset, scale, function, earlier = beginning.fields[field]
            model = Cells(mesh, offset, scale)
            if earlier and (meshed := earlier[0].meshed) and meshed.mesh == mesh:
                parts[field] = earlier
            elif function:
                parts[field] = projected(function, field, model)
            else:
                parts[field] = model, np.zeros(model.size)
                unguessed[field] = model

    if unguessed and statement.is_nonlinear:
        for field, (one_cell, theta) in _unguessed(beginning, parts, unguessed).items():
            parts[field] = projected(partial(one_cell.values, theta), field, unguessed[field])

    # The rows are scaled cell by cell, so the equations need no other weight than their penalty.
    discretisation = beginning.discretisation(parts)
    are_linear = all(statement.programs[term].is_linear_throughout for term in statement.equations)
    penalty = _PENALTY_BESIDE_ENERGY if statement.energies and are_linear else 1.0
    weights = [penalty if term in statement.equations else weight for term, weight in enumerate(discretisation.weights)]
    return discretisation._replace(weights=tuple(weights), penalty=penalty, is_collocated=bool(statement.pairings))
