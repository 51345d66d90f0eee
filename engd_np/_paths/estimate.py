"""The L² norm of Newton's correction, from a few paths at each of many starts."""

from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from .._assembly.points import scattered_rule, stacked
from .._backend import EPS, SOLVE_ROUNDING, HostArray
from .._evidence.comparison import Comparison, as_reference
from .._evidence.implied import built_in_conditions
from .._evidence.verdict import Evidence, Finding, UncheckableError
from .._geometry import Rule
from .._io.record import Estimate
from .._models import Approximation
from .equation import scalar_equation
from .model import ByPaths, Corrected
from .resonance import is_near_resonance
from .walk import Diffusion, MissingConditionError

_STARTS, _CANDIDATES = 400, 30_000
"""The starts are drawn from more points, as in many dimensions a few corners may hold most of the error."""
_ROUNDS = (2, 6, 24, 96)
"""The paths from each start, round after round. The first is small, as paths that don't end cost the most."""
_PRECISE = 0.3
"""No further round is made once the squared norm has this relative standard error."""
_MOST_NUMBERS = 2e7
"""Nor is one whose steps would have more coordinates in all, which is some seconds' worth."""
_DOMINANT = 0.2
"""If one of many paths has this share of all their lifetimes, those have no finite mean."""


class _Squares(NamedTuple):
    at_starts: HostArray
    """The square of the correction, less its sampling variance."""
    mean: float
    noise: float
    """The standard error that the paths leave in that mean."""
    corrections: HostArray
    """The correction itself, at each start."""


def _squares(corrections: HostArray, starts: Rule) -> _Squares:
    """`corrections` is starts × paths."""
    variances = corrections.var(axis=1, ddof=1) / corrections.shape[1]
    squares = corrections.mean(axis=1) ** 2 - variances
    noises = 2 * variances**2 + 4 * variances * np.maximum(squares, 0)
    return _Squares(squares, float(starts.mean @ squares), sqrt(starts.mean**2 @ noises), corrections.mean(axis=1))


def _starts(diffusion: Diffusion) -> Rule:
    """Return points of which half are drawn evenly, and half by the square of the residual. Their weights average."""
    field = diffusion.equation.field
    candidates = scattered_rule(field.domain, _CANDIDATES)
    shares = candidates.mean
    residuals = np.nan_to_num(diffusion.inner.residuals(stacked(candidates.points, field._names)), posinf=0, neginf=0)
    squares = (residuals / (abs(residuals).max() or 1.0)) ** 2 + EPS
    densities = (1 + squares / (shares @ squares)) / 2
    chosen = np.cumsum(shares * densities).searchsorted((np.arange(_STARTS) + 0.5) / _STARTS)
    weights = 1 / densities[chosen] / _STARTS
    return Rule(candidates[chosen].points, weights, weights)


def _is_dominated(lifetimes: HostArray) -> bool:
    return not abs(lifetimes).max() < _DOMINANT * abs(lifetimes).sum()


def _sampled(diffusion: Diffusion, starts: Rule, size: float) -> _Squares:
    """`size` is that of the field. A correction that is only its rounding never gets precise, and need not."""
    places, rng = stacked(starts.points, diffusion.equation.field._names), np.random.default_rng(0)
    corrections, lifetimes, steps_per_path = np.zeros((len(starts), 0)), np.zeros(0), 0.0
    for index, paths in enumerate(_ROUNDS):
        if steps_per_path * paths * places.size > _MOST_NUMBERS:
            break
        sums = diffusion.followed(np.repeat(places, paths, axis=1), rng)
        corrections = np.hstack([corrections, sums.corrections.reshape(-1, paths)])
        lifetimes, steps_per_path = np.append(lifetimes, sums.lifetimes), sums.mean_steps
        found = _squares(corrections, starts)
        is_rounding = max(found.mean, found.noise) < (SOLVE_ROUNDING * size) ** 2
        if index == 0:  # two paths say too little of their own noise, and one of so few may dominate by chance
            is_enough = is_rounding and not _is_dominated(lifetimes)
        else:
            is_enough = is_rounding or found.noise <= _PRECISE * found.mean
        if is_enough:
            break
    if _is_dominated(lifetimes) or is_near_resonance(diffusion, sums, rng):
        raise UncheckableError("the weights of its paths grow without bound, as they do near or beyond a resonance")
    return found


def _corrected(comparison: Comparison, solution: Approximation) -> Corrected:
    equation = scalar_equation(comparison.statement, built_in_conditions(comparison, solution))
    context = comparison.context(solution)
    return Corrected(Diffusion(equation, solution.theta, context), solution.theta, context)


def _reference(comparison: Comparison, solution: Approximation, corrected: Corrected) -> Approximation:
    index = comparison.statement.index[corrected.diffusion.equation.field]
    return as_reference(solution, {index: (ByPaths(corrected), np.zeros(0))})


def reference_by_paths(comparison: Comparison, solution: Approximation) -> Approximation:
    """Return it again, for a solution that was loaded."""
    return _reference(comparison, solution, _corrected(comparison, solution))


def evidence_by_paths(comparison: Comparison, solution: Approximation) -> Evidence:
    """Judge a solution of a scalar equation of second order.

    Raises:
        UncheckableError: If the problem has another form, or the paths show nothing.
    """
    statement, corrected = comparison.statement, _corrected(comparison, solution)
    equation = corrected.diffusion.equation
    index = statement.index[equation.field]
    starts, size = _starts(corrected.diffusion), comparison.sizes(solution)[index]
    unjudged = tuple(term for term in statement.must_hold if term not in equation.terms)
    try:
        found = _sampled(corrected.diffusion, starts, size)
    except MissingConditionError as error:
        if set(unjudged) & set(statement.terms_with[equation.field]) or equation.field._formula:
            raise UncheckableError("paths need a condition on the value or the slope at each wall") from error
        return Evidence(Finding.NOT_UNIQUE, free=(index,), place=error.place)

    distance = sqrt(max(found.mean, found.noise))
    values = comparison.function(equation.field, solution)(stacked(starts.points, equation.field._names))
    norm = max(sqrt(starts.mean @ (values + found.corrections) ** 2), size)
    estimate = Estimate(_reference(comparison, solution, corrected), hypot(distance / norm, EPS))
    worst = int(found.at_starts.argmax())
    return Evidence(
        Finding.ESTIMATED,
        max(distance / size, EPS),
        lambda: estimate,
        worst=index,
        place={name: float(at[worst]) for name, at in starts.points.items()},
        unjudged=unjudged,
        is_conditional=equation.is_open,
    )
