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
from .._models import Approximation, MeshModel, Part
from .polynomials import numbering

_SPARE_DEGREES = 2
"""Conditions that need more degrees than so many beyond the equations' order are met only in the mean."""
_RIDGE = 0.03
"""That mean is damped by so much. Otherwise a polynomial would swing far out, away from a small hole."""


def _conditions(statement: Statement) -> list[int]:
    inner = inner_equations(statement, statement.plain_fields)
    return [term for term in statement.equations if term not in inner and statement.programs[term].is_linear_throughout]


def _rows(statement: Statement, approximation: Approximation, is_free: np.ndarray) -> tuple[HostArray, HostArray]:
    """Return the conditions' tangents in the free entries of θ, and their values. Each row has a norm of its own."""
    assembler, layout = Assembler(statement, HOST), approximation.layout
    discretisation = first_discretisation(statement, approximation)
    context = assembler.context(discretisation)
    magnitudes = np.concatenate([model.magnitudes(theta, np) for model, theta in approximation.parts])[is_free]
    matrices, values = [np.zeros((0, len(magnitudes)))], [np.zeros(0)]
    for term in _conditions(statement):
        rule = assembler.cell_rule(discretisation, term).rule
        found = Sampled(statement.programs[term], Site.of(rule), context)(approximation.theta)
        block = Block(len(rule), found.tangents(np.ones(len(rule))), found.result)
        matrix = assemble([block], layout, HOST).T[:, is_free]
        norms = np.linalg.norm(matrix * magnitudes, axis=1)
        is_kept = (norms > AMPLIFIED_ROUNDING * norms.max()) & np.isfinite(norms) & np.isfinite(found.result)
        weights = np.sqrt(rule.mean[is_kept]) / norms[is_kept]
        matrices.append(weights[:, None] * matrix[is_kept])
        values.append(weights * found.result[is_kept])
    return np.concatenate(matrices), np.concatenate(values)


def _lowest_degree(matrix: HostArray, values: HostArray, degrees: HostArray) -> HostArray:
    """Return the least s with values + matrix·s = 0 among those of the lowest degree, or else a modest compromise."""
    for degree in np.unique(degrees):
        step: HostArray = -np.linalg.lstsq(matrix * (degrees <= degree), values, rcond=AMPLIFIED_ROUNDING)[0]
        if np.linalg.norm(values + matrix @ step) <= AMPLIFIED_ROUNDING * np.linalg.norm(values):
            return step
    return -np.linalg.solve(matrix.T @ matrix + _RIDGE**2 * np.eye(len(degrees)), matrix.T @ values)


def simplest(statement: Statement, start: Approximation, fields: Mapping[Field, MeshModel]) -> dict[Field, Part]:
    """Return these fields on one cell each. They are level in `start`, and its other unknowns stay as they are."""
    highest = max(map(statement.order, fields)) + _SPARE_DEGREES
    parts = {}
    for field, model in fields.items():
        one_cell = model.on(Mesh(model.mesh.bounds[None], np.full((1, model.mesh.dimension), highest)))
        parts[statement.index[field]] = one_cell, np.zeros(one_cell.size)
    level = start.with_parts(parts)

    degrees, magnitudes = np.full(len(level.theta), np.inf), np.zeros(len(level.theta))
    for index, (model, _) in parts.items():
        span, numbers = level.layout.spans[index], numbering(model.mesh)
        degrees[span], magnitudes[span] = numbers.modes[0].sum(axis=0), numbers.magnitudes
    is_free = degrees <= highest
    matrix, values = _rows(statement, level, is_free)

    theta = level.theta.copy()
    theta[is_free] = magnitudes[is_free] * _lowest_degree(matrix * magnitudes[is_free], values, degrees[is_free])
    found = level.at(theta).parts
    return {field: found[statement.index[field]] for field in fields}
