"""The start of a field that has no guess: the polynomial of lowest degree that meets its linear conditions."""

from collections.abc import Mapping

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.evaluator import Site
from .._assembly.sampling import Sampled
from .._assembly.start import first_discretisation
from .._assembly.statement import Statement
from .._assembly.suitability import inner_equations
from .._backend import AMPLIFIED_ROUNDING, HOST, HostArray
from .._geometry import Mesh
from .._language import Field
from .._linalg import Block, assemble
from .._models import Approximation
from .numbering import numbering
from .polynomials import Cells

_SPARE_DEGREES = 2
"""Conditions that need more degrees than so many beyond the equations' order are met only in the mean."""
_DENSITY = 2.0
"""With fewer nodes, a wild polynomial might meet a condition on a curve at those alone."""
_MOST_EXCESS = 10.0
"""A low degree is passed over if it must be so much larger than a higher one, as a line must between two materials."""
_RIDGE = 0.03
"""That mean is damped by so much. Otherwise a polynomial would swing far out, away from a small hole."""


def _conditions(statement: Statement) -> list[int]:
    inner = inner_equations(statement, statement.plain_fields)
    return [term for term in statement.equations if term not in inner and statement.programs[term].is_linear_throughout]


def _rows(statement: Statement, approximation: Approximation, units: HostArray) -> tuple[HostArray, HostArray]:
    """Return the conditions' tangents, for θ in these units, and their values. Each row is divided by its norm."""
    assembler = Assembler(statement, HOST)
    discretisation = first_discretisation(statement, approximation)
    context = assembler.context(discretisation)
    matrices, values = [np.zeros((0, np.count_nonzero(units)))], [np.zeros(0)]
    for term in _conditions(statement):
        rule = assembler.cell_rule(discretisation, term, _DENSITY).rule
        found = Sampled(statement.programs[term], Site.of(rule), context)(HOST.asarray(approximation.theta))
        block = Block(len(rule), found.tangents(HOST.xp.ones(len(rule))), found.result)
        matrix = (HOST.to_host(assemble([block], context.layout, HOST)).T * units)[:, units > 0]
        norms, result = np.linalg.norm(matrix, axis=1), HOST.to_host(found.result)
        is_kept = (norms > AMPLIFIED_ROUNDING * norms.max()) & np.isfinite(norms) & np.isfinite(result)
        weights = np.sqrt(rule.mean[is_kept]) / norms[is_kept]
        matrices.append(weights[:, None] * matrix[is_kept])
        values.append(weights * result[is_kept])
    return np.concatenate(matrices), np.concatenate(values)


def _lowest_degree(matrix: HostArray, values: HostArray, degrees: HostArray) -> HostArray:
    """Return the least s with values + matrix·s = 0 among those of the lowest degree, or else a modest compromise."""
    exact: list[HostArray] = []
    for degree in np.unique(degrees):
        step = -np.linalg.lstsq(matrix * (degrees <= degree), values, rcond=AMPLIFIED_ROUNDING)[0]
        if np.linalg.norm(values + matrix @ step) <= AMPLIFIED_ROUNDING * np.linalg.norm(values):
            exact.append(step)
    if exact:
        return next(step for step in exact if np.linalg.norm(step) <= _MOST_EXCESS * np.linalg.norm(exact[-1]))
    return np.asarray(-np.linalg.solve(matrix.T @ matrix + _RIDGE**2 * np.eye(len(degrees)), matrix.T @ values))


def simplest(
    statement: Statement, start: Approximation, fields: Mapping[Field, Cells]
) -> dict[Field, tuple[Cells, HostArray]]:
    """Return these fields on one cell each. They are level in `start`, and its other unknowns stay as they are."""
    highest = max(map(statement.order, fields)) + _SPARE_DEGREES
    models = {
        statement.index[field]: model.on(Mesh(model.mesh.bounds[None], np.full((1, model.mesh.dimension), highest)))
        for field, model in fields.items()
    }
    level = start.with_parts({index: (model, np.zeros(model.size)) for index, model in models.items()})
    spans = level.layout.spans

    # In these units, the least θ that meets the conditions is the smoothest.
    degrees, units = np.zeros((2, len(level.theta)))
    for index, model in models.items():
        numbers = numbering(model.mesh)
        degrees[spans[index]] = numbers.modes[0].sum(axis=0)
        units[spans[index]] = numbers.magnitudes
    theta = units.copy()
    theta[units > 0] *= _lowest_degree(*_rows(statement, level, units), degrees[units > 0])
    return {field: (models[index], theta[spans[index]]) for field, index in zip(fields, models, strict=True)}
