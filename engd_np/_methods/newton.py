"""The step rule that lowers the energy of fields that are linear in θ: damped Newton, with chord steps.

Only the equations can bend such a model, so steps need next to no damping. With ρ the scaled residual,
rounding errors put about ε·ρ/μ² into θ, so μ follows √(ε·ρ) down. After the step, chord steps solve again
for what it left. They undo the damping and the rounding, and much of any bend, for an evaluation each.
"""

from collections.abc import Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import EPS, Array
from .._core import CHOLESKY_FLOOR, Factorisation, Linearisation, Objective, Point, Step
from .._resumable import resumable

_MARGIN = 3
"""This factor on the least damping keeps rounding errors in invisible directions a digit below θ."""
ROUND_OFF = 8 * EPS
"""Rounding explains a decrement or a residual under this share of the reference."""
NOISE = 1e3
"""Within this factor of that, a step that fails or gains nothing has met rounding too."""
ENOUGH = 0.1
"""A decrement under this share of the residual leaves only the model's own error."""
_STRAIGHT = 1e-2
"""If a bend accounts for a smaller share of the decrement, new tangents would change nothing."""
_HALVINGS = 3
"""Shorter steps are tried before more damping, as an evaluation is far cheaper than a factorisation."""
CONTRACTION, MOST_CHORDS = 0.5, 12
"""Slower chord steps, or more of them, cost more than a new factorisation."""
_FIRST_MU, _MOST_MU = 1e-5, 1e4
"""The damping where no length gains, and one with which a step is the gradient's, and short."""
_MU_FACTOR = 30
"""The damping moves by large factors, as each costs a factorisation."""
_PIN = 1e4
"""The damping on parameters while they are held."""
_SLOW = 0.9
"""An iteration is slow if it leaves more than this share of the last decrement."""
_SLOW_ITERATIONS, _SLOW_ITERATIONS_OF_FIT = 3, 30
"""So many slow iterations in a row show a wrong minimum. A fit may have far to go."""


@resumable
class NewtonState(NamedTuple):
    mu: float = 0.0
    """The damping beyond the least, where the equations' curvature calls for it."""
    first: float = inf
    """The decrement at the start of the last iteration."""
    slow: int = 0
    """The iterations in a row at which that hardly fell."""
    is_settled: bool = False
    held: int = 0
    """The iterations to come in which only the fields move. For an eigenvalue, that is inverse iteration."""


def least_damping(point: Point, reference: float) -> float:
    scaled_residual = max(min(point.size / reference, 1.0) if reference else 1.0, EPS)
    return _MARGIN * sqrt(EPS * scaled_residual)


def is_as_damped(linear: Linearisation, point: Point) -> bool:
    """Return whether a factorisation at a later point would be hardly less damped than this one's."""
    return least_damping(point, linear.reference) > least_damping(linear.point, linear.reference) / _MU_FACTOR


def newton_steps(objective: Objective, point: Point, state: NewtonState) -> Iterator[Step]:
    while not state.is_settled:
        step = _iterate(objective, point, state)
        if step is not None:
            point, state = step.point, step.state
            yield step
        elif state.held:
            state = NewtonState()
        else:
            return


def _iterate(objective: Objective, point: Point, state: NewtonState) -> Step | None:
    """Raise the damping until a step gains. Return None if none does."""
    linear = objective.linearise(point, 0.0)
    reference = linear.reference
    if not 0 < reference < inf:
        return None

    mu = state.mu
    while True:
        iteration = _Iteration(linear, mu, is_held=state.held > 0)
        if length := iteration.search():
            break
        if mu >= _MOST_MU or iteration.first_decrement <= max(NOISE * iteration.floor, iteration.enough):
            return None
        mu = max(_MU_FACTOR * mu, _FIRST_MU)
        del iteration  # its factorisation is the largest thing in memory

    took_full_step = length == 1
    if took_full_step:
        iteration.take_chord_steps()

    slow = state.slow + 1 if iteration.first_decrement > _SLOW * state.first else 0
    is_settled = slow >= (_SLOW_ITERATIONS if iteration.seeks_zero else _SLOW_ITERATIONS_OF_FIT)
    if not mu:
        is_settled |= iteration.has_met_rounding(slow > 0) or iteration.decrement <= iteration.enough
        is_settled = is_settled or (took_full_step and iteration.would_repeat())
    if took_full_step:
        mu = mu / _MU_FACTOR if mu > CHOLESKY_FLOOR else 0.0

    if state.held:
        state = NewtonState(mu, held=state.held - 1)
    else:
        state = NewtonState(mu, iteration.first_decrement, slow, bool(is_settled))
    remaining = 0.0 if state.is_settled else inf
    if iteration.seeks_zero:
        remaining = iteration.point.residual_norm / reference
    return Step(iteration.point, state, remaining, True, reference, iteration.decrement)


class _Iteration:
    """The steps on one factorisation. `point` and `decrement` follow them."""

    def __init__(self, linear: Linearisation, mu: float, is_held: bool) -> None:
        self.linear = linear
        self.objective = linear.objective
        self.point = linear.point
        self.seeks_zero = self.objective.minimum == 0
        self.floor = ROUND_OFF * linear.reference

        damping = least_damping(linear.point, linear.reference) * linear.units
        if mu:  # beyond the least, a damping favours smooth steps
            damping = damping + mu * linear.relative_scales
        if is_held:
            damping = damping + _PIN * linear.scales * (1 - self.objective.amplitudes)
        self._factor: Factorisation | None = linear.factor(damping)
        self._step = self._factor.solve(linear.residual, linear.remainder)
        if self._oversteps(self._step):
            self._factor = None
            bounded = linear.factor_within(damping, self.point.step_limits)
            self._step = bounded.solve(linear.residual, linear.remainder)
        self.first_decrement = self.decrement = sqrt(abs(self.objective.dot(linear.gradient, self._step)))

    @property
    def enough(self) -> float:
        """A decrement that leaves nothing to gain."""
        return max(self.floor, ENOUGH * self.point.significant_norm) if self.seeks_zero else self.floor

    def _oversteps(self, step: Array) -> bool:
        """Return whether a step would leave the bounds, or exceed the limit of one entry."""
        objective = self.objective
        moved = self.point.theta + step
        if objective.bounds and objective.norm(objective.clipped(moved) - moved) > 0:
            return True
        return any(objective.norm(step[at : at + 1]) > most for at, most in self.point.step_limits.items())

    def _is_lower(self, trial: Point) -> bool:
        """Return whether a trial is lower, as far as rounding lets one tell."""
        point = self.point
        noise = self.floor * (point.residual_norm + self.floor) + ROUND_OFF * point.other_size
        return isfinite(trial.energy) and trial.energy < point.energy + noise

    def search(self) -> float:
        """Take the longest step that gains, and return its length, or 0."""
        for halvings in range(_HALVINGS + 1):
            length = 0.5**halvings
            trial = self.objective.evaluate(self.point.theta + length * self._step)
            if length == 1 and isfinite(trial.energy) and not self._is_lower(trial) and self._factor:
                # Go back into a curved valley, whose wall hides what the step gained along it.
                bend = self.point.change(trial) - self.linear.jvp(self._step)
                trial = self.objective.evaluate(trial.theta + self._factor.solve(bend, None))
            if self._is_lower(trial):
                self.point = trial
                return length
        return 0.0

    def take_chord_steps(self) -> None:
        """Equations keep the old tangents, which converges faster. A minimum above zero needs the true gradient."""
        if self._factor is None:
            return
        for _ in range(MOST_CHORDS):
            if self.seeks_zero:
                slope = self.linear.vjp(self.objective.linearise(self.point, 0.0).residual)
            else:
                slope = self.point.gradient()
            step = self._factor.solve(None, slope)
            decrement = sqrt(abs(self.objective.dot(slope, step)))
            if self._oversteps(step) or not decrement < self.decrement:
                return
            is_slow = decrement > CONTRACTION * self.decrement
            self.decrement = decrement
            trial = self.objective.evaluate(self.point.theta + step)
            if not self._is_lower(trial):
                return
            self.point = trial
            if is_slow or decrement <= self.enough:
                return

    def has_met_rounding(self, is_slow: bool) -> bool:
        """Return whether the decrement is near round-off and no longer falls."""
        is_stuck = not self.seeks_zero and self.decrement > CONTRACTION * self.first_decrement
        return (is_slow or is_stuck) and self.decrement < NOISE * self.floor

    def would_repeat(self) -> bool:
        """Return whether a new factorisation would be this one again: no less damped, and with the same tangents."""
        linear = self.linear
        if not is_as_damped(linear, self.point):
            return False
        predicted = linear.jvp(self.point.theta - linear.point.theta)
        if self.seeks_zero:
            return linear.squared_miss(self.point, predicted) <= self.enough**2
        if not self._factor or self.decrement < CONTRACTION * self.first_decrement:
            return False
        # Above zero, what is left may be the damping's doing, in modes that a cut cell hardly shows.
        miss = self.point.gradient() - linear.gradient - linear.vjp(predicted)
        return abs(self.objective.dot(miss, self._factor.solve(None, miss))) <= (_STRAIGHT * self.decrement) ** 2
