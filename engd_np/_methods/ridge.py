"""The step rule for redundant models that are linear in θ: Gauss-Newton on ½‖r‖² + ½μ²‖Dθ‖².

Only the equations can bend such a model, so steps need next to no damping. The ridge μ
picks small amplitudes among the many that fit. With ρ the scaled residual, rounding errors
put about ε·ρ/μ² into θ, so μ follows √(ε·ρ) down.
"""

from collections.abc import Iterator
from math import hypot, inf, sqrt
from typing import NamedTuple

from .._backend import EPS, Array
from .._core import Objective, Point, Step
from .._resumable import resumable
from .._settings import Ridge


@resumable
class RidgeState(NamedTuple):
    mu: float = Ridge.first
    damping: float = 0.0
    """Beyond the ridge, where the equations' curvature calls for it."""
    is_settled: bool = False


def ridge_steps(objective: Objective, point: Point, state: RidgeState) -> Iterator[Step]:
    def with_ridge(at: Point, ridge: Array) -> float:
        return hypot(at.residual_norm, objective.norm(ridge * at.theta))

    while not state.is_settled:
        mu, damping, _ = state
        linear = objective.linearise(point, hypot(mu, damping))
        if not 0 < (reference := linear.reference) < inf:
            return
        before, ridge = point.residual_norm / reference, mu * linear.units
        while True:
            step = linear.factor(hypot(mu, damping) * linear.units).solve(linear.residual, ridge * ridge * point.theta)
            trial = objective.evaluate(point.theta + step)
            if with_ridge(trial, ridge) < with_ridge(point, ridge):
                break
            if damping >= 1 or before < Ridge.round_off:
                return
            damping = Ridge.factor * max(damping, Ridge.factor * mu, before / Ridge.residual_per_damping)

        point, after = trial, trial.residual_norm / reference
        bend = sqrt(linear.squared_miss(point, linear.jvp(step))) / reference
        following = Ridge.first if after > Ridge.rough else sqrt(EPS * max(after, EPS))
        is_solved = (damping <= mu and bend < max(Ridge.straight * after, EPS)) or after > (1 - Ridge.gain) * before
        ridge_hinders = (
            following < mu / Ridge.least_fall
            and with_ridge(point, ridge) > (1 + Ridge.gain) * point.residual_norm
            and objective.norm(point.theta) < Ridge.most_amplitude
        )
        relief = Ridge.factor ** (2 if bend < Ridge.gentle * after else 1)
        state = RidgeState(following, damping / relief, is_solved and not ridge_hinders)
        yield Step(point, state, after, is_best=True, reference=reference)
