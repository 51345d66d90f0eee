"""The models of the fitted fields: one polynomial on the box around each domain, or the exponential of one."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from .._assembly.points import stacked
from .._assembly.start import FieldFunction, FieldStart, guess_rule
from .._assembly.statement import Statement
from .._backend import HostArray
from .._cells.numbering import modes
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._geometry import Mesh
from .._language import Box, Field, Unknown
from .._models import Approximation, Part
from .inversion import Inversion, is_stationary_at_zero, must_keep_its_sign, states_of

_FIRST_DEGREES = {1: 32, 2: 16, 3: 7}
"""By dimension. With fewer, the evidence could not tell short waves from noise."""
_GROWTH = 1.4
_MOST_MODES, _HIGHEST_DEGREE = 1100, 128
"""The evidence costs the cube of the modes."""
_DEGREES_OF_EXPONENTIAL = 3
"""The exponential of a resolved polynomial is met to rounding with so many times its degree."""
_FROM_THE_DOMAIN = 1e-6
"""A guess is continued beyond its domain by least squares, with this damping on the modes that vanish inside it."""


def _one_cell(field: Field, degree: int) -> Mesh:
    bounds = np.array([[field.domain._bounds[name] for name in field._names]], dtype=float)
    return Mesh(bounds, np.full((1, len(field._names)), degree))


def _is_affordable(degree: int, dimension: int) -> bool:
    return degree <= _HIGHEST_DEGREE and modes((degree,) * dimension)[0].shape[1] <= _MOST_MODES


def raised(part: Part) -> Part | None:
    """Return a fitted field with more degrees, unless it has the most."""
    model, theta = part[0].meshed, part[1]
    if not model or not _is_affordable(degree := int(_GROWTH * model.mesh.degrees.max()), model.mesh.dimension):
        return None
    mesh = Mesh(model.mesh.boxes, np.full_like(model.mesh.degrees, degree))
    return model.on(mesh), model.embedded(theta, mesh)


def _sign_of(statement: Statement, field: Field, start: FieldStart) -> float:
    if not must_keep_its_sign(statement, field):
        return 0.0
    values = start.values(stacked(guess_rule(field).points, field._names)) if start.values else np.array([start.offset])
    if (values > 0).all() or not values.any():
        return 1.0
    return -1.0 if (values < 0).all() else 0.0


def _degree_for(field: Field, sign: float, start: FieldStart) -> int:
    """An earlier fit keeps its degree."""
    first, earlier = _FIRST_DEGREES[len(field._names)], start.part and start.part[0].meshed
    if not earlier or len(earlier.mesh) > 1:
        return first
    degree = int(earlier.mesh.degrees.max()) // (_DEGREES_OF_EXPONENTIAL if sign else 1)
    return degree if degree > first and _is_affordable(degree, len(field._names)) else first


def _fitted_to(field: Field, mesh: Mesh, function: FieldFunction) -> HostArray:
    projection = Projection.on(field.domain, mesh)
    values = function(projection.points)
    if not np.ptp(values):
        return np.asarray(values[0] * Cells(mesh).constant())
    if not projection.cut:
        return projection.coefficients(values)
    ((_, matrix),) = projection.cut.values()
    level = float(projection.roots**2 @ values)
    damping = np.diag(_FROM_THE_DOMAIN * (1.0 + modes(tuple(mesh.degrees[0].tolist()))[0].sum(axis=0)) ** 2)
    right = np.append(projection.roots * (values - level), np.zeros(len(matrix)))
    return np.asarray(np.linalg.lstsq(np.vstack([matrix.T, damping]), right)[0] + level * Cells(mesh).constant())


def _first_part(field: Field, sign: float, start: FieldStart) -> Part:
    model = Cells(_one_cell(field, _degree_for(field, sign, start)))

    def function(points: HostArray) -> HostArray:
        values = start.values(points) if start.values else np.full(points.shape[1], start.offset)
        return np.log(np.where(values, abs(values), 1.0)) if sign else values

    return model, _fitted_to(field, model.mesh, function)


def first_iterate(
    statement: Statement, fields: Mapping[Field, FieldStart], parts: Mapping[Unknown, Part]
) -> tuple[Inversion, Approximation]:
    """A state that has no part among the `parts` is a constant, until it is solved."""
    signs, found = dict[Unknown, float](), dict(parts)
    states = set(states_of(statement))
    for field, start in fields.items():
        if field not in states:
            signs[field] = _sign_of(statement, field, start)
            is_stuck = not (signs[field] or start.values or start.offset) and is_stationary_at_zero(statement, field)
            found[field] = _first_part(field, signs[field], start._replace(offset=start.scale) if is_stuck else start)
        elif field not in found:
            found[field] = Cells(_one_cell(field, 0), start.offset, start.scale), np.zeros(1)
    inversion = Inversion(statement, tuple(signs.get(unknown, 0.0) for unknown in statement.unknowns))
    return inversion, Approximation.of(found[unknown] for unknown in statement.unknowns)


@lru_cache(4)
def _projection_on(mesh: Mesh) -> Projection:
    """It is over the whole box, where the logarithm is as tame as its prior."""
    return Projection.on(Box(**{f"x{axis}": ends for axis, ends in enumerate(mesh.bounds.tolist())}), mesh)


def _exponential(logarithm: Part, sign: float) -> tuple[Part, Callable[[HostArray], HostArray]]:
    """Return ±exp of a polynomial as a polynomial, and the map from changes of the one to those of the other."""
    model, theta = logarithm[0].meshed, logarithm[1]
    assert model
    projection = _projection_on(Mesh(model.mesh.boxes, _DEGREES_OF_EXPONENTIAL * model.mesh.degrees))
    scale = float(np.exp(theta[0]))
    values = sign * np.exp(model.values(theta, projection.points)) / scale

    def changes(directions: HostArray) -> HostArray:
        return projection.coefficients(values * model.values(directions, projection.points))

    return (Cells(projection.mesh, 0.0, scale), projection.coefficients(values)), changes


def as_written(inversion: Inversion, iterate: Approximation) -> Approximation:
    """Return the unknowns as they were written."""
    pairs = zip(iterate.parts, inversion.signs, strict=True)
    return Approximation.of(_exponential(part, sign)[0] if sign else part for part, sign in pairs)


def directions_of(inversion: Inversion, iterate: Approximation, directions: HostArray) -> HostArray:
    """Return some changes of an iterate, one to a row, as changes of its solution's θ."""
    found = []
    for part, sign, span in zip(iterate.parts, inversion.signs, iterate.layout.spans, strict=True):
        is_changed = sign and len(directions)
        found.append(_exponential(part, sign)[1](directions[:, span]) if is_changed else directions[:, span])
    return np.hstack(found)
