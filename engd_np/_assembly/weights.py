"""The weights of equations, and the multipliers that make them hold beside other terms."""

from collections.abc import Mapping
from math import sqrt

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, HostArray
from .discretisation import Discretisation
from .points import scattered_rule
from .program import Program
from .sampling import changes, evaluate
from .statement import Statement
from .terms import ProblemPoint

_WEIGHT_OF_CONDITIONS = 25.0
"""Errors on a boundary reach the solution undamped, so conditions weigh more."""


def term_sizes(point: ProblemPoint) -> HostArray:
    """Return the squared norm of each term's rows in the redundant columns, or else in all columns."""
    objective, to_host = point.objective, point.objective.backend.to_host
    squares, redundant = point.squared_norms(), to_host(objective.redundant)
    magnitudes = to_host(objective.magnitudes(point.theta))
    units = np.where(magnitudes > 0, magnitudes, 1.0) ** 2
    return np.asarray(np.where(squares @ redundant > 0, squares @ (redundant * units), squares @ units))


def soft_share(statement: Statement, point: ProblemPoint) -> float:
    """Return the part of the rows' norm that belongs to the terms that are being minimised."""
    if point.objective.is_piecewise:
        penalties = [weight for term, weight in enumerate(point.objective.weights) if term not in statement.soft]
        return 1 / sqrt(max([1.0, *penalties]))
    if not statement.equations:
        return 1.0
    sizes = term_sizes(point)
    return sqrt(sizes[statement.soft].sum() / sizes.sum()) or 1.0


def _size_inside(point: ProblemPoint, term: int) -> float:
    """Return the squared size that a condition's rows would have, if its fields changed there as they do inside."""
    objective, to_host = point.objective, point.objective.backend.to_host
    program, rule, *_ = objective.pieces[term]
    theta, magnitudes = to_host(point.theta), to_host(objective.magnitudes(point.theta))
    direction = np.where(magnitudes > 0, magnitudes, 1.0) * np.random.default_rng(0).normal(size=len(theta))
    total = 0.0
    for leaf, slope in program.field_partials.items():
        field = leaf._field
        anywhere = Program(field._value(leaf._orders, *field._args), 1)
        change = changes(anywhere, scattered_rule(field.domain), theta, direction[None], objective.context)
        total += np.mean(evaluate(Program(slope, 0), rule, theta, objective.context) ** 2) * np.mean(change**2)
    return float(total)


def balanced(statement: Statement, discretisation: Discretisation, point: ProblemPoint) -> Discretisation:
    """Give each equation's rows the same norm, at a point of this discretisation's objective."""
    sizes, weights = term_sizes(point), list(discretisation.weights)
    target = discretisation.penalty * (sizes[statement.soft].sum() or 1.0)
    for term in statement.equations:
        size = sizes[statement.siblings[term]].mean()
        if statement.fields[term] and not statement.is_interior(term) and point.objective.layout.has_users_functions:
            # A condition that a user's function meets by itself has only rounding for rows, which must stay small.
            inside = weights[term] * _size_inside(point, term)
            size = size if size > AMPLIFIED_ROUNDING**2 * inside else inside
        if 0 < size < np.inf:
            is_inside = any(map(statement.is_interior, statement.siblings[term]))
            weights[term] *= float(target * (1.0 if is_inside else _WEIGHT_OF_CONDITIONS) / size)
    return _reweighted(discretisation, weights)


def stiffened(statement: Statement, discretisation: Discretisation, factor: float) -> Discretisation:
    weights = [
        weight * (factor if term in statement.equations else 1.0) for term, weight in enumerate(discretisation.weights)
    ]
    return _reweighted(discretisation, weights)._replace(penalty=discretisation.penalty * factor)


def _reweighted(discretisation: Discretisation, weights: list[float]) -> Discretisation:
    """Return it with other weights, and with multipliers that pull as before."""
    triples = zip(discretisation.multipliers, discretisation.weights, weights, strict=True)
    multipliers = tuple(None if shift is None else shift * (old / new) for shift, old, new in triples)
    return discretisation._replace(weights=tuple(weights), multipliers=multipliers)


def with_multipliers_updated(discretisation: Discretisation, violations: Mapping[int, HostArray]) -> Discretisation:
    """Apply the augmented Lagrangian method's λ ← λ + weight·e."""
    multipliers = list(discretisation.multipliers)
    for term, values in violations.items():
        multipliers[term] = values + (0.0 if (old := multipliers[term]) is None else old)
    return discretisation._replace(multipliers=tuple(multipliers))
