"""The step rule for fields that are linear in θ: Newton's, with each factorisation used for all it is worth.

Only the equations can bend such a model, so steps need next to no damping. With ρ the scaled residual,
rounding errors put about ε·ρ/μ² into θ, so μ follows √(ε·ρ) down. After the step, chord steps solve again
for what it left. They undo the damping and the rounding, and much of any bend, for an evaluation each.
"""

from collections.abc import Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import EPS, Array
from .._core import Factorisation, Linearisation, Objective, Point, Step
from .._resumable import resumable
from .._settings import Newton


@resumable
class NewtonState(NamedTuple):
    mu: float = 0.0
    """Beyond the least, where the equations' curvature calls for it."""
    first: float = inf
    """The decrement at the start of the last iteration."""
    slow: int = 0
    """Iterations in a row at which that hardly fell."""
    is_settled: bool = False
    held: int = 0
    """Iterations in which only the fields move. For an eigenvalue, that is inverse iteration."""


class _Iteration:
    """The steps on one factorisation."""

    def __init__(self, linear: Linearisation, least: float, mu: float, is_held: bool) -> None:
        self.linear, self.objective, self.point = linear, linear.objective, linear.point
        self.floor = Newton.round_off * linear.reference
        # Beyond the least, a damping favours smooth steps.
        damping = least * linear.units + (mu * linear.relative_scales if mu else 0.0)
        if is_held:
            damping = damping + Newton.pin * linear.scales * (1 - self.objective.amplitudes)
        self.factor: Factorisation | None = linear.factor(damping)
        self.step = self.factor.solve(linear.residual, linear.remainder)
        if self._oversteps(self.point, self.step):
            self.factor = None
            self.step = linear.factor_within(damping, self.point.step_limits).solve(linear.residual, linear.remainder)
        self.first = self.decrement = sqrt(abs(self.objective.dot(linear.gradient, self.step)))

    def _oversteps(self, point: Point, step: Array) -> bool:
        moved, limits = point.theta + step, point.step_limits.items()
        is_outside = (
            self.objective.bounds is not None and self.objective.norm(self.objective.clipped(moved) - moved) > 0
        )
        return is_outside or any(self.objective.norm(step[at : at + 1]) > most for at, most in limits)

    def _is_lower(self, trial: Point, point: Point) -> bool:
        """As far as rounding lets one tell."""
        noise = self.floor * (point.residual_norm + self.floor) + Newton.round_off * point.other_size
        return isfinite(trial.energy) and trial.energy < point.energy + noise

    def _chord(self, point: Point) -> tuple[Array, float] | None:
        """Equations keep the old tangents, which converges faster. A minimum above zero needs the true gradient."""
        if self.factor is None:
            return None
        is_zero = self.objective.minimum == 0
        slope = self.linear.vjp(self.objective.linearise(point, 0.0).residual) if is_zero else point.gradient()
        step = self.factor.solve(None, slope)
        return None if self._oversteps(point, step) else (step, sqrt(abs(self.objective.dot(slope, step))))

    def search(self) -> float:
        """Take the longest step that gains, and give its length, or 0."""
        for length in Newton.lengths:
            trial = self.objective.evaluate(self.point.theta + length * self.step)
            if length == 1 and isfinite(trial.energy) and not self._is_lower(trial, self.point) and self.factor:
                # Back into a curved valley, whose wall hides what the step gained along it.
                bend = self.point.change(trial) - self.linear.jvp(self.step)
                trial = self.objective.evaluate(trial.theta + self.factor.solve(bend, None))
            if self._is_lower(trial, self.point):
                self.point = trial
                return length
        return 0.0

    @property
    def enough(self) -> float:
        """A decrement that leaves nothing to gain."""
        return max(self.floor, Newton.share * self.point.significant_norm * (self.objective.minimum == 0))

    def is_straight(self) -> bool:
        """Whether the rows have kept to their tangents, so that new tangents would give the same step."""
        linear = self.linear
        predicted = linear.jvp(self.point.theta - linear.point.theta)
        if self.objective.minimum == 0:
            return linear.squared_miss(self.point, predicted) <= self.enough**2
        if not self.factor or self.decrement < Newton.contraction * self.first:
            return False
        # Above zero: whether what is left is the damping's doing, in modes that a cut cell hardly shows.
        miss = self.point.gradient() - linear.gradient - linear.vjp(predicted)
        return abs(self.objective.dot(miss, self.factor.solve(None, miss))) <= (Newton.straight * self.decrement) ** 2

    def polish(self) -> None:
        for _ in range(Newton.most_chords):
            if not (chord := self._chord(self.point)) or not chord[1] < self.decrement:
                return
            (step, self.decrement), before = chord, self.decrement
            if not self._is_lower(trial := self.objective.evaluate(self.point.theta + step), self.point):
                return
            self.point = trial
            if self.decrement <= self.enough or self.decrement > Newton.contraction * before:
                return


def least_damping(point: Point, reference: float) -> float:
    return Newton.margin * sqrt(EPS * max(min(point.size / reference, 1.0), EPS))


def newton_steps(objective: Objective, point: Point, state: NewtonState) -> Iterator[Step]:
    while not state.is_settled:
        linear, mu = objective.linearise(point, 0.0), state.mu
        if not 0 < (reference := linear.reference) < inf:
            return
        least = least_damping(point, reference)
        while not (length := (iteration := _Iteration(linear, least, mu, state.held > 0)).search()):
            if mu >= Newton.most_damping or iteration.first <= max(Newton.noise * iteration.floor, iteration.enough):
                yield from newton_steps(objective, point, NewtonState()) if state.held else ()
                return
            mu = max(Newton.factor * mu, Newton.first_damping)
        if length == 1:
            iteration.polish()
        point, is_zero = iteration.point, objective.minimum == 0
        slow = (state.slow + 1) * (iteration.first > Newton.slow * state.first)
        is_stuck = not is_zero and iteration.decrement > Newton.contraction * iteration.first
        is_noise = (slow or is_stuck) and iteration.decrement < Newton.noise * iteration.floor
        is_repeat = length == 1 and least_damping(point, reference) > least / Newton.factor and iteration.is_straight()
        is_settled = slow >= Newton.patience[is_zero] or (
            not mu and (is_noise or is_repeat or iteration.decrement <= iteration.enough)
        )
        mu = mu / Newton.factor if length == 1 and mu > Newton.least_damping else mu * (length < 1)
        state = (
            NewtonState(mu, held=state.held - 1)
            if state.held
            else NewtonState(mu, iteration.first, slow, bool(is_settled))
        )
        remaining = point.residual_norm / reference if is_zero else 0.0 if state.is_settled else inf
        step = Step(point, state, remaining, True, reference, iteration.decrement)
        del linear, iteration  # a factorisation is the largest thing in memory
        yield step
