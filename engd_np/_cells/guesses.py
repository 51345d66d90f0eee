"""The fields from which Newton's method starts on cells: a guess as it is given, or else the simplest function."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import isfinite

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.points import scattered_rule, stacked
from .._assembly.start import Beginning, FieldFunction
from .._assembly.suitability import clips_exactly
from .._backend import AMPLIFIED_ROUNDING, HOST, HostArray
from .._geometry import Mesh
from .._language import Domain, Field
from .._models import Part
from .boxes import halved
from .numbering import numbering
from .polynomials import Cells
from .projection import Projection
from .simplest import simplest

_FAITHFUL = 1e-2
"""Cells hold a guess well enough if they miss it by no more than this share of its range."""
_POINTS = 2000
"""It is compared on so many points."""
_MOST_HALVINGS = 10
"""Smaller cells would lie between those points."""
_MOST_CELLS = {1: 200, 2: 40, 3: 1}
"""A guess that needs more has a jump, or noise."""
_SHRINKINGS = (1.0, 0.1, 0.0)
"""The simplest function is drawn towards its level by these factors in turn, until terms like log u are finite."""
_RIPPLE = 1e-2
"""On a level field the tangents of some nonlinear terms vanish. So it gets a lopsided ripple of this height."""


def projected(function: FieldFunction, model: Cells, projection: Projection) -> HostArray:
    values = (function(projection.points) - model.offset) / model.scale
    return projection.coefficients(np.nan_to_num(values, posinf=0, neginf=0))


def mesh_for_guesses(domain: Domain, mesh: Mesh, guesses: Sequence[FieldFunction]) -> Mesh:
    """Return a mesh whose cells are halved until they hold these functions, as those may pick a solution."""
    if not guesses or not clips_exactly(domain):
        return mesh
    points = stacked(scattered_rule(domain, _POINTS).points, domain._names)
    targets = [np.nan_to_num(guess(points), posinf=0, neginf=0) for guess in guesses]
    for _ in range(_MOST_HALVINGS):
        model, projection = Cells(mesh), Projection.on(domain, mesh)
        is_missed = np.zeros(points.shape[1], dtype=bool)
        for guess, target in zip(guesses, targets, strict=True):
            misses = abs(model.values(projected(guess, model, projection), points) - target)
            is_missed |= misses > _FAITHFUL * np.ptp(target) + AMPLIFIED_ROUNDING * abs(target)
        finer = halved(domain, mesh, set(mesh.locate(points)[is_missed].tolist()))
        if finer == mesh or len(finer) > _MOST_CELLS[mesh.dimension]:
            break
        mesh = finer
    return mesh


def needs_ground_state(beginning: Beginning) -> bool:
    """Return whether a parameter may be an eigenvalue, for whose field there is no guess."""
    statement = beginning.statement
    is_guessed = any(start.values for start in beginning.fields.values())
    return bool(statement.parameters) and not statement.is_fit and not is_guessed


def _is_level(theta: HostArray) -> bool:
    return not abs(theta[1:]).max() > AMPLIFIED_ROUNDING


def _disturbed(beginning: Beginning, on_one_cell: Mapping[Field, tuple[Cells, HostArray]]) -> dict[Field, Part]:
    """Return these fields with a ripple on the level ones. An eigenvalue's tangent vanishes with its field, too."""
    is_raised = needs_ground_state(beginning) and all(_is_level(theta) for _, theta in on_one_cell.values())
    found: dict[Field, Part] = {}
    for field, (model, theta) in on_one_cell.items():
        degrees = numbering(model.mesh).modes[0].sum(axis=0)
        ripple = _RIPPLE * np.where(degrees <= 2, degrees / 2, 0.0) + is_raised * (degrees == 0)
        found[field] = model, theta + ripple if _is_level(theta) else theta
    return found


def with_simplest(
    beginning: Beginning, parts: Mapping[Field, Part], models: Mapping[Field, Cells]
) -> dict[Field, Part]:
    """Return the parts of all fields, with the simplest functions on these `models`. In `parts` those are level."""
    statement = beginning.statement
    projections = {model.mesh: Projection.on(field.domain, model.mesh) for field, model in models.items()}

    def with_fields(on_one_cell: Mapping[Field, Part]) -> dict[Field, Part]:
        found = dict(parts)
        for field, (one_cell, theta) in on_one_cell.items():
            model = models[field]
            found[field] = model, projected(partial(one_cell.values, theta), model, projections[model.mesh])
        return found

    whole = simplest(statement, beginning.discretisation(parts).approximation, models)
    for factor in _SHRINKINGS:
        shrunk = {field: (model, factor * theta) for field, (model, theta) in whole.items()}
        if isfinite(Assembler(statement, HOST).first_point(beginning.discretisation(with_fields(shrunk))).energy):
            break
    return with_fields(_disturbed(beginning, shrunk))
