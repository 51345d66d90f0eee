"""The default step rule: Levenberg-Marquardt, with the damping μ·D for scales D.

μ falls at each new best θ and rises when a step fails, as in the textbook. Beyond that:

* A leap. The first step moves the output layers alone, with little damping, as the model is
  linear in them. It is kept only if it gains two digits with modest amplitudes. Even those
  raise the field's rounding error, so a run to round-off does without.
* Excursions. A network's long step lands on the valley's wall, far along it. The rule
  carries on from there, with more damping the higher it is, and returns to the best θ
  only after many steps without headway.
* Order 2. Near a regular solution the damping lets the error fall by a factor of about
  μ²/σ². μ² is multiplied by a little less than that factor, so it falls at least as fast
  as the error, and Newton's own quadratic term is what remains.
* Round-off. Where the minimum isn't zero, energies can't tell apart points within √ε of
  it. Steps are then judged by their rows, until the decrement no longer falls.
"""

from collections.abc import Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import EPS, Array
from .._objectives import Linearisation, Objective, Point, linearise
from .steps import Memory, Step
from .trials import NEWTON, Trial, is_large, try_step

CHOLESKY_FLOOR = 1e-7
"""Below this μ, the rounding errors of G itself would spoil the step."""

_LEAST, _MOST = 1e-17, 1e9
_SHRINK, _GROW = 2.4, 5.0
_EXCURSIONS_BELOW = 1e-3
_LEAP, _AFTER_LEAP = 1e-6, 2.4e-5
_MOST_AMPLITUDE = 100.0
_IDLE_LIMIT = 200
_FLAT_LIMIT = 30


class _State(NamedTuple):
    """Saved solutions hold these fields by name."""

    mu: float = 1e-2
    scales: Array | None = None
    reference: float = 0.0
    """The unit of residuals and decrements."""
    decrement: float = inf
    """Of the last step from a best θ; at round-off, the least so far."""
    remaining: float = inf
    away: Array | None = None
    """Where the excursion is."""
    misses: int = 0
    """Steps of the excursion that made no headway."""
    idle: int = 0
    """Steps since the last new best."""
    flat: int = 0
    """Steps at round-off since the decrement last fell."""
    was_newton: bool = False
    """The last step led from best to best, and the damping hardly shaped it."""
    is_regular: bool = False
    """It also cut the decrement as Newton's step does near a regular solution."""


def damped_steps(objective: Objective, best: Point, memory: Memory, length: float = 1.0) -> Iterator[Step]:
    walk = _Walk(objective, best, _State(**memory), length)
    while walk.state.idle < _IDLE_LIMIT and walk.advance():
        yield Step(walk.best, walk.state._asdict(), walk.state.remaining, is_best=True)


class _Walk:
    def __init__(self, objective: Objective, best: Point, state: _State, length: float) -> None:
        self.objective, self.best, self.state, self.length = objective, best, state, length
        self.here = best if state.away is None else objective.evaluate(state.away)
        self.is_large = is_large(objective)
        # With equations alone, a network's small decrement is a plateau to leave, never a minimum.
        self.seeks_zero = objective.must_vanish and bool(objective.layout.networks)

    def _update(self, **changes: object) -> None:
        self.state = self.state._replace(**changes)  # type: ignore[arg-type]

    def _stakes(self) -> tuple[float, int]:
        """What the best θ still has to gain, and how many misses an excursion from it may take."""
        energy, promise = self.best.energy, self.state.decrement * self.state.decrement
        if self.objective.squares_only and (self.objective.must_vanish or energy < 4 * promise):
            return max(energy, 1e-300), 25
        return max(promise, 1e-300), 3

    def _noise(self) -> float:
        """The rounding error of the energy. Those of many rows average out, and a network's rows exceed its values."""
        averaging = sqrt(self.objective.rows) * (10 if self.objective.layout.networks else 1)
        size = self.best.bulk + self.best.residual_norm * self.state.reference / averaging
        return 0.0 if self.seeks_zero else 2 * EPS * size

    def advance(self) -> bool:
        """One iteration; False if no step is to be had."""
        before, (stake, patience) = self.best, self._stakes()
        height = (1 + max(self.here.energy - before.energy, 0) / stake) ** (1 / 3)
        model = linearise(self.objective, self.here, precise=self.state.mu * height < CHOLESKY_FLOOR)
        model.expect(self.state.mu * height)
        if not isfinite(reference := model.reference()):
            if self.here is before:
                return False
            self._go_back()
            return True
        is_first = self.state.scales is None and self.state.mu == _State().mu
        scales = height * self._measure(model, reference)
        if not (trial := (is_first and self._leap(model, scales)) or self._search(model, scales)):
            return False
        self._move(trial, stake, patience)
        if self.here is self.best:
            # A small model takes one step beyond `tol`: it is cheap, and doubles the digits.
            self._update(remaining=self._remaining(self.best if self.is_large else before))
        return True

    def _measure(self, model: Linearisation, reference: float) -> Array:
        """Note the model's sizes, and give the scales D."""
        xp, state, scales = model.backend.xp, self.state, model.scales
        if self.objective.layout.networks and state.reference:  # swelling tangents bring no solution nearer
            reference = min(reference, state.reference)
        if state.scales is not None:  # a column that fades keeps its damping, or its parameter runs away
            scales = xp.where(self.objective.in_network > 0, scales, xp.maximum(scales, state.scales / 2))
        self._update(scales=scales, reference=reference)
        return xp.where(scales > 0, scales, 1.0)

    def _leap(self, model: Linearisation, scales: Array) -> Trial | None:
        """A step of the output layers alone, which saves the long descent of μ if the field is smooth."""
        objective, xp = self.objective, model.backend.xp
        if not self.seeks_zero or self.length != 1 or objective.to_round_off or objective.route == "row-space":
            return None
        is_output = objective.in_network * (1 - objective.in_hidden_layer)
        trial = try_step(model, xp.where(is_output > 0, _LEAP, _MOST) * scales, 1.0, 0.0, False)
        # Large amplitudes that cancel each other would make the later steps crawl.
        is_modest = objective.team.agree(model.backend.norm(is_output * trial.point.theta) < _MOST_AMPLITUDE)
        if not (is_modest and trial.point.residual_norm < self.best.residual_norm / 100):
            return None
        self._update(mu=_AFTER_LEAP)
        return trial._replace(share=1.0)

    def _search(self, model: Linearisation, scales: Array) -> Trial | None:
        """Raise μ until a step from the best θ is of use. An excursion gets one try."""
        while (mu := self.state.mu) <= _MOST:
            trial = try_step(model, mu * scales, self.length, self._noise(), self.state.is_regular)
            may_roam = self.is_large and mu < _EXCURSIONS_BELOW
            # In row space another try costs little beside the kernel, so a poor gain is not worth keeping.
            gains = trial.point.energy < self.best.energy and not (
                trial.is_poor and self.objective.route == "row-space"
            )
            is_of_use = trial.is_sound and (trial.is_flat or gains or may_roam)
            if is_of_use or self.here is not self.best:
                return trial
            # Far less damping than the step can feel would take many tries to matter.
            self._update(mu=mu * (100.0 if trial.is_newton else _GROW))
        return None

    def _move(self, trial: Trial, stake: float, patience: int) -> None:
        state, point, from_best = self.state, trial.point, self.here is self.best
        is_newton = from_best and trial.is_newton
        is_regular = is_newton and trial.decrement < NEWTON * state.decrement < inf
        if from_best and trial.is_flat and trial.decrement >= 0.7 * state.decrement:
            self._update(flat=state.flat + 1)
        elif from_best:
            self._update(flat=0, decrement=trial.decrement)
        self._update(was_newton=False, is_regular=is_regular, idle=state.idle + 1)

        if trial.is_sound and (point.energy < self.best.energy or (trial.is_flat and from_best)):
            factor = min(1 / _SHRINK, trial.share**0.55 if is_regular or not self.is_large else 1.0)
            if trial.is_flat and not trial.is_newton and trial.decrement**2 > self._noise() / 500:
                factor = 1.0  # less damping would only amplify the rounding errors of the gradient
            self.here = self.best = point
            self._update(mu=max(state.mu * factor, _LEAST), away=None, misses=0, idle=0, was_newton=is_newton)
        elif trial.is_sound and state.misses < patience:
            floor = self.best.energy - stake
            self._update(
                away=point.theta, misses=state.misses + (point.energy - floor > (self.here.energy - floor) / 2)
            )
            self.here = point
        else:
            self._go_back()

    def _go_back(self) -> None:
        self.here = self.best
        self._update(mu=self.state.mu * _GROW, away=None, misses=0)

    def _remaining(self, point: Point) -> float:
        """The scaled residual or decrement; zero at round-off."""
        state = self.state
        distance = point.residual_norm if self.objective.squares_only else inf
        limit = 5 * _FLAT_LIMIT if self.is_large else 4
        if state.decrement == 0 or distance < EPS * state.reference / 30 or state.flat >= limit:
            return 0.0
        if state.flat >= _FLAT_LIMIT:  # any tol is met, but tol=0 may still average some noise away
            return 1e-300
        if state.was_newton and state.mu < CHOLESKY_FLOOR and not self.seeks_zero:
            distance = min(distance, state.decrement)
        return distance / state.reference if state.reference else inf
