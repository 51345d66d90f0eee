"""How a solution on cells changes with a constant c of its equations r(θ, c) = 0: by θ̇ = −A⁺·∂r/∂c."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from .._assembly.program import Program
from .._assembly.sampling import evaluate
from .._assembly.terms import ProblemPoint
from .._backend import AMPLIFIED_ROUNDING, Array
from .._core import Factorisation
from .._language import ZERO, Expression
from .._methods import least_damping
from .._models import Approximation, Number, Part
from .._sparse.form import Sparse

_MOST_REFINEMENTS = 8
"""The last factors of a solve belong to the iterate before its last step. Each refinement gains that step's size."""
_BELOW_RESIDUAL = 1e-2
"""Refinement ends when it changes θ̇ by this share of what the cells leave of its equations."""
_BEYOND_SOLUTION = 30
"""A derivative is a little rougher than its solution, so the same cells may leave so many times the residual."""


class Tangent(NamedTuple):
    rates: Approximation
    """The derivative of each unknown."""
    is_resolved: bool
    """Whether the cells are known to hold it about as well as they hold the solution."""


def _rate_of(part: Part, change: Part) -> Part:
    (model, theta), (_, rate) = part, change
    if model.meshed:
        return replace(model.meshed, offset=0.0), rate
    return Number(False), rate * np.exp(theta) if model.is_logarithm else rate


class Linearised:
    """Equations on cells at their solution. It takes the solve's last factors, if the `point` still has them."""

    def __init__(self, point: ProblemPoint) -> None:
        self._point = point
        self._objective = point.objective
        self._linear = linear = point.objective.by_qr(point)
        assert isinstance(linear, Sparse)
        self._factor: Factorisation = (
            linear.exact_factor()
            or linear.last_factor()
            or linear.factor(least_damping(point, linear.reference) * linear.units)
        )

    def _rows_of(self, sources: Sequence[Expression]) -> Array:
        """Return these expressions in the places of the terms. No constant enters the interfaces, which come last."""
        objective, theta = self._objective, self._objective.backend.to_host(self._point.theta)
        rows = [np.zeros(len(piece.rule)) for piece in objective.pieces]
        for term, source in enumerate(sources):
            if source is not ZERO:
                rule = objective.pieces[term].rule
                values = evaluate(Program(source, 0), rule, theta, objective.context)
                rows[term] = sqrt(objective.weights[term]) * np.sqrt(rule.mean) * values
        return objective.backend.asarray(np.concatenate(rows))

    def tangent(self, sources: Sequence[Expression]) -> Tangent:
        """`sources` are the derivatives of the terms in the constant."""
        linear, point, backend = self._linear, self._point, self._objective.backend
        source, importance = self._rows_of(sources), point.importance()
        rates, left = 0 * point.theta, source
        size = residual = inf
        has_settled = False
        for _ in range(_MOST_REFINEMENTS):
            correction = self._factor.solve(left, None)
            rates = rates + correction
            left = source + linear.jvp(rates)
            size, residual = linear.length_of(rates), backend.norm(importance * left)
            if has_settled := linear.length_of(correction) <= _BELOW_RESIDUAL * residual + AMPLIFIED_ROUNDING * size:
                break

        # Collocation leaves no residual at its own points, so it shows nothing.
        allowed = _BEYOND_SOLUTION * point.significant_norm * size
        is_resolved = has_settled and residual <= allowed and not self._objective.is_square
        solution = Approximation(self._objective.layout.models, backend.to_host(point.theta))
        parts = map(_rate_of, solution.parts, solution.at(backend.to_host(rates)).parts)
        return Tangent(Approximation.of(parts), is_resolved)
