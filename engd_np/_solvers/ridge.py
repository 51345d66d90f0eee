"""The step rule for networks that are linear in θ: Gauss-Newton on ½‖r‖² + ½μ²‖Dθ‖².

Only the equations can bend such a model, so steps need next to no damping. The ridge μ
picks small amplitudes among the many that fit. With ρ the scaled residual, rounding errors
put about ε·ρ/μ² into θ, so μ follows √(ε·ρ) down.
"""

from collections.abc import Iterator
from math import hypot, inf, sqrt

from .._backend import EPS, Array
from .._objectives import Objective, Point, linearise
from .damping import CHOLESKY_FLOOR
from .steps import Memory, Step

_ROUGH = 1e-4
"""Above this scaled residual, the ridge that Cholesky needs costs no accuracy."""
_STRAINED = 1e3
"""Amplitudes this large cancel each other: the field needs more waves, not a weaker ridge."""


def ridge_steps(objective: Objective, point: Point, memory: Memory) -> Iterator[Step]:
    """`caution` damps a step beyond the ridge, where the equations' curvature calls for it."""
    mu, caution = memory.get("mu", CHOLESKY_FLOOR), memory.get("caution", 0.0)
    while not memory.get("is_settled"):
        model = linearise(objective, point, precise=hypot(mu, caution) < CHOLESKY_FLOOR)
        if not 0 < (reference := model.reference()) < inf:
            return
        before, ridge = point.residual_norm / reference, mu * model.units
        while True:
            step = model.solver(hypot(mu, caution) * model.units)(model.right_sides[0], ridge * ridge * point.theta)
            trial = objective.evaluate(point.theta + step)
            if _with_ridge(objective, trial, ridge) < _with_ridge(objective, point, ridge):
                break
            if caution >= 1 or before < 100 * EPS:
                return
            caution = 10 * max(caution, 10 * mu, before / 1000)

        point, after = trial, trial.residual_norm / reference
        bend = sqrt(model.squared_miss(point, model.push(step))) / reference
        following = CHOLESKY_FLOOR if after > _ROUGH else sqrt(EPS * max(after, EPS))
        is_solved = (caution <= mu and bend < max(after / 10, EPS)) or after > 0.98 * before
        ridge_hinders = (
            following < mu / 3
            and _with_ridge(objective, point, ridge) > 1.02 * point.residual_norm
            and objective.team.agree(objective.backend.norm(point.theta)) < _STRAINED
        )
        mu, caution = following, caution / (100 if bend < 0.3 * after else 10)
        memory = {"mu": mu, "caution": caution, "reference": reference, "is_settled": is_solved and not ridge_hinders}
        yield Step(point, memory, after, is_best=True)


def _with_ridge(objective: Objective, point: Point, ridge: Array) -> float:
    return hypot(point.residual_norm, objective.team.agree(objective.backend.norm(ridge * point.theta)))
