"""The default step rule: Levenberg-Marquardt, with the damping μ·D for scales D.

μ falls at each new best θ and rises when a step fails, as in the textbook. Beyond that:

* Relative steps. D weighs a change of each parameter by that parameter's size, and by no less than
  its column's norm. A column alone would let a parameter run away just where its tangent vanishes.
* A linear first step. It moves the amplitudes alone, with little damping, as the model is
  linear in them. It is kept only if it gains two digits with modest amplitudes. Even those
  raise the field's rounding error, so a run to round-off does without.
* Non-monotone steps. A large model's long step lands on the valley's wall, far along it. The
  rule carries on from there, with more damping the higher it is, and returns to the best θ
  only after many steps without headway.
* Order 2. Near a regular solution the damping lets the error fall by a factor of about
  μ²/σ². μ² is multiplied by a little less than that factor, so it falls at least as fast
  as the error, and Newton's own quadratic term is what remains.
* The true curvature. Where steps crawl or end above zero, a model without spare weights tries
  Newton's step with the whole Hessian, and any direction in which that is negative.
* Round-off. Where the minimum isn't zero, energies can't tell apart points within √ε of
  it. Steps are then judged by their rows, until the decrement no longer falls.
"""

from collections.abc import Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import EPS, Array
from .._core import Linearisation, Objective, Point, Step
from .._resumable import resumable
from .._settings import Curving, Damping, RoundOff, Trials
from .curvature import Curvature
from .trials import Trial, is_large, try_step

_TINY = 1e-300


@resumable
class DampingState(NamedTuple):
    mu: float
    scales: Array | None = None
    reference: float = 0.0
    decrement: float = inf
    """Of the last step from a best θ; at round-off, the least so far."""
    remaining: float = inf
    uphill: Array | None = None
    """Where non-monotone steps have led."""
    misses: int = 0
    """Those of them that made no headway."""
    idle: int = 0
    """Steps since the last new best."""
    flat: int = 0
    """Steps at round-off since the decrement last fell."""
    slow: int = 0
    """Steps that promised little and hardly cut the decrement, counted towards a try of the true curvature."""
    was_newton: bool = False
    """The last step led from best to best, and the damping hardly shaped it."""
    is_regular: bool = False
    """It also cut the decrement as Newton's step does near a regular solution."""


def damped_steps(objective: Objective, best: Point, state: DampingState, length: float, tol: float) -> Iterator[Step]:
    rule = _Rule(objective, best, state, length, tol)
    while rule.state.idle < Damping.most_idle and rule.advance():
        state = rule.state
        yield Step(rule.best, state, state.remaining, True, state.reference, state.decrement)


class _Rule:
    def __init__(self, objective: Objective, best: Point, state: DampingState, length: float, tol: float) -> None:
        self.objective, self.best, self.state, self.length, self.tol = objective, best, state, length, tol
        self.here = best if state.uphill is None else objective.evaluate(state.uphill)
        self.is_large = is_large(objective)
        # If it has weights to spare and can reach zero, a small decrement is a plateau to leave, never a minimum.
        self.seeks_zero = objective.minimum == 0 and objective.is_redundant

    def advance(self) -> bool:
        """One iteration; False if no step is to be had."""
        before, (stake, patience) = self.best, self._stakes()
        height = (1 + max(self.here.energy - before.energy, 0) / stake) ** Damping.height_power
        linear = self.objective.linearise(self.here, self.state.mu * height)
        if not isfinite(linear.reference):
            if self.here is before:
                return False
            self._go_back()
            return True
        is_first = self.state.scales is None and self.state.mu == Damping.first
        scales = height * self._measure(linear)
        if not (trial := (is_first and self._linear_step(linear, scales)) or self._search(linear, scales)):
            return self._try_curvature() or self.state.remaining == 0
        self._move(trial, stake, patience)
        if self.here is self.best:
            # A small model takes one step beyond `tol`: it is cheap, and doubles the digits.
            self.state = self.state._replace(remaining=self._remaining(self.best if self.is_large else before))
        if self.state.remaining <= self.tol or (self.state.slow >= Curving.patience and self.length == 1):
            self._try_curvature()
        return True

    def _try_curvature(self) -> bool:
        """True if it leads lower. Spare weights make it useless, unless nothing else moves."""
        objective, best, state = self.objective, self.best, self.state
        self.state = waiting = state._replace(slow=Curving.patience - Curving.wait)
        is_zero = objective.squares_only and best.residual_norm <= max(self.tol, Curving.zero) * state.reference
        if is_zero or (objective.is_redundant and state.decrement):
            return False
        curvature, noise = Curvature(objective.linearise(best, state.mu)), RoundOff.noises * self._noise()
        if (lower := curvature.lowest(noise)) is not best:
            fall = sqrt(best.energy - lower.energy)
            slow = Curving.patience if fall > state.decrement else waiting.slow
            remaining = state.remaining if fall <= self.tol * state.reference else inf
            self.here = self.best = lower
            self.state = DampingState(
                min(state.mu, Damping.first), state.scales, state.reference, inf, remaining, slow=slow
            )
        elif curvature.decrement < sqrt(noise) and (curvature.is_definite or not state.was_newton):
            last = curvature.newton_point()  # a step too small for the energy to judge
            self.here = self.best = last if last.energy <= best.energy + noise else best
            self.state = waiting._replace(remaining=0.0 if curvature.is_definite else state.remaining, uphill=None)
        return lower is not best

    def _stakes(self) -> tuple[float, int]:
        """What the best θ still has to gain, and how many misses may be taken on the way from it."""
        objective, energy, promise = self.objective, self.best.energy, self.state.decrement * self.state.decrement
        if objective.squares_only and (objective.minimum == 0 or energy < Damping.promises_to_zero * promise):
            return max(energy, _TINY), Damping.misses_to_zero
        return max(promise, _TINY), Damping.misses

    def _noise(self) -> float:
        """The rounding error of the energy. Those of many rows average out."""
        averaging = sqrt(self.objective.rows) * (RoundOff.rows_per_value if self.objective.is_redundant else 1)
        norm = self.best.residual_norm
        least = 0.0 if self.objective.is_redundant else norm  # where G vanishes, so does the reference
        size = self.best.other_size + norm * max(self.state.reference / averaging, least)
        return 0.0 if self.seeks_zero else 2 * EPS * size

    def _measure(self, linear: Linearisation) -> Array:
        """Note the model's sizes, and give the scales D."""
        xp, state, scales, reference = self.objective.backend.xp, self.state, linear.scales, linear.reference
        if self.objective.is_redundant and state.reference:  # swelling tangents bring no solution nearer
            reference = min(reference, state.reference)
        if state.scales is not None:
            scales = xp.where(self.objective.redundant > 0, scales, xp.maximum(scales, state.scales * Damping.fading))
        self.state = state._replace(scales=scales, reference=reference)
        if not self.objective.is_redundant:
            return xp.maximum(scales, linear.relative_scales)
        return xp.where(scales > 0, scales, 1.0)

    def _linear_step(self, linear: Linearisation, scales: Array) -> Trial | None:
        """A step of the amplitudes alone, which saves the long descent of μ if the field is smooth."""
        objective, amplitudes = self.objective, self.objective.amplitudes
        suits = self.seeks_zero and self.length == 1 and self.tol and linear.damps_each_weight
        if not (suits and objective.norm(amplitudes)):
            return None
        damping = objective.backend.xp.where(amplitudes > 0, Damping.of_linear_step, Damping.most) * scales
        trial = try_step(linear, damping, 1.0, 0.0, False)
        is_modest = objective.norm(amplitudes * trial.point.theta) < Damping.most_amplitude
        if not (is_modest and trial.point.residual_norm < self.best.residual_norm / Damping.linear_gain):
            return None
        self.state = self.state._replace(mu=Damping.after_linear_step)
        return trial._replace(share=1.0)

    def _search(self, linear: Linearisation, scales: Array) -> Trial | None:
        """Raise μ until a step from the best θ is of use. A step from uphill gets one try."""
        while (mu := self.state.mu) <= Damping.most:
            trial = try_step(linear, mu * scales, self.length, self._noise(), self.state.is_regular)
            may_climb = self.is_large and mu < Damping.non_monotone_below
            is_choosy = linear.refactors_cheaply or not linear.reference  # where G is zero, a poor step is a blind jump
            gains = trial.point.energy < self.best.energy and not (trial.is_poor and is_choosy)
            if (trial.is_sound and (trial.is_flat or gains or may_climb)) or self.here is not self.best:
                return trial
            self.state = self.state._replace(mu=mu * (Damping.rise_from_newton if trial.is_newton else Damping.rise))
        return None

    def _move(self, trial: Trial, stake: float, patience: int) -> None:
        state, point, from_best = self.state, trial.point, self.here is self.best
        is_newton = from_best and trial.is_newton
        is_regular = is_newton and trial.decrement < Trials.newton_share * state.decrement < inf
        is_slow = trial.decrement < Curving.slow * self.best.size
        state = state._replace(slow=state.slow + (is_slow and trial.decrement > Curving.rate * state.decrement))
        if from_best and trial.is_flat and trial.decrement >= RoundOff.least_fall * state.decrement:
            state = state._replace(flat=state.flat + 1)
        elif from_best:
            state = state._replace(flat=0, decrement=trial.decrement)
        self.state = state = state._replace(was_newton=False, is_regular=is_regular, idle=state.idle + 1)

        if trial.is_sound and (point.energy < self.best.energy or (trial.is_flat and from_best)):
            mu = self._lowered(trial)
            self.here = self.best = point
            self.state = state._replace(mu=mu, uphill=None, misses=0, idle=0, was_newton=is_newton)
        elif trial.is_sound and state.misses < patience:
            floor = self.best.energy - stake
            is_miss = point.energy - floor > (self.here.energy - floor) / 2
            self.here, self.state = point, state._replace(uphill=point.theta, misses=state.misses + is_miss)
        else:
            self._go_back()

    def _lowered(self, trial: Trial) -> float:
        """μ after a step to a new best."""
        state = self.state
        is_noisy = trial.is_flat and not trial.is_newton and trial.decrement > sqrt(self._noise() / RoundOff.quiet)
        if is_noisy or (trial.is_poor and not (self.is_large or trial.is_flat)):
            return state.mu
        quadratic = trial.share**Damping.share_power if state.is_regular or not self.is_large else 1.0
        least = Damping.least
        if state.reference and not self.objective.is_redundant:
            least = max(least, min(state.mu, Damping.least_per_decrement * trial.decrement / state.reference))
        fall = Damping.fall ** (2 if trial.is_faithful and not self.is_large else 1)
        return max(state.mu * min(1 / fall, quadratic), least)

    def _go_back(self) -> None:
        self.here, self.state = self.best, self.state._replace(mu=self.state.mu * Damping.rise, uphill=None, misses=0)

    def _remaining(self, point: Point) -> float:
        """The scaled residual or decrement; zero at round-off."""
        state = self.state
        distance = point.residual_norm if self.objective.squares_only else inf
        limit = RoundOff.flat_steps_if_large if self.is_large else RoundOff.flat_steps_if_small
        if state.decrement == 0 or distance < RoundOff.residual * state.reference or state.flat >= limit:
            return 0.0
        if state.flat >= RoundOff.flat_steps_for_tol:
            return _TINY
        if state.was_newton and state.mu < Damping.negligible and not self.seeks_zero:
            distance = min(distance, state.decrement)
        return distance / state.reference if state.reference else inf
