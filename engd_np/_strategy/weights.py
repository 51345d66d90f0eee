"""The weights of equations, and the multipliers that make them hold beside other terms."""

import numpy as np

from .._backend import HostArray
from .._objectives import ProblemObjective, ProblemPoint
from .plan import Plan
from .statement import Statement

_CONDITION_BOOST = 25.0
"""Errors on a boundary reach the solution undamped, so conditions weigh more than the interior."""


def term_sizes(objective: ProblemObjective, point: ProblemPoint) -> HostArray:
    """The squared norm of each term's rows in the networks' columns, or else in all columns."""
    backend = objective.backend
    squares, in_network = point.squared_norms(), backend.to_host(objective.in_network)
    magnitudes = backend.to_host(objective.magnitudes(point.theta))
    overall = squares @ np.where(magnitudes > 0, magnitudes, 1.0) ** 2
    return np.where(squares @ in_network > 0, squares @ in_network, overall)


def balanced(statement: Statement, plan: Plan, sizes: HostArray) -> Plan:
    """Give each equation's rows the same norm. `sizes` were measured with the plan's weights."""
    target = plan.penalty * (sizes[statement.soft].sum() or 1.0)
    weights = list(plan.weights)
    for term in statement.equations:
        if 0 < sizes[term] < np.inf:
            weights[term] *= float(target * (1.0 if statement.is_interior(term) else _CONDITION_BOOST) / sizes[term])
    return reweighted(plan, weights)


def reweighted(plan: Plan, weights: list[float]) -> Plan:
    """Other weights for the same multipliers."""
    pairs = zip(plan.shifts, plan.weights, weights, strict=True)
    shifts = tuple(None if shift is None else shift * (old / new) for shift, old, new in pairs)
    return plan._replace(weights=tuple(weights), shifts=shifts)


def stiffened(statement: Statement, plan: Plan, factor: float) -> Plan:
    weights = [weight * (factor if term in statement.equations else 1.0) for term, weight in enumerate(plan.weights)]
    return reweighted(plan, weights)._replace(penalty=plan.penalty * factor)


def shifted(plan: Plan, violations: dict[int, HostArray]) -> Plan:
    """The update of the augmented Lagrangian method, λ ← λ + weight·e."""
    shifts = list(plan.shifts)
    for term, values in violations.items():
        shifts[term] = values + (0.0 if (old := shifts[term]) is None else old)
    return plan._replace(shifts=tuple(shifts))
