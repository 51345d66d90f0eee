"""The default step rule: Levenberg-Marquardt damping, bent to follow a curved valley.

A step solves (G + μ²D²)·v = −g. Three things set the rule apart from the textbook's.

* Corrections. The rows at θ + v miss their prediction by the model's curvature. Solving
  again for that remainder, on the same factorisation, bends the step along the valley.
* Excursions. A network's long step lands on the valley's wall, far along it. The rule
  carries on from there, with more damping the higher it is, and returns to the best θ
  only after many steps without a new best.
* Order 2. Where the damping no longer shapes the step, μ² falls in proportion to ‖g‖.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, isfinite, sqrt

from .._backend import EPS, Array
from .._objectives import Linearisation, Objective, Point, Solver, linearise
from .steps import Memory, Step

CHOLESKY_FLOOR = 1e-7
"""Below this μ, the rounding errors of G itself would spoil the step."""

_LEAST, _MOST = 1e-17, 1e9
_SHRINK, _GROW = 2.2, 5.0
_CORRECTIONS = 4
_EXCURSIONS_BELOW = 1e-3
_PATIENCE = 25
_LOG_STEP = 2.0
_IDLE_LIMIT = 200
_FLAT_LIMIT = 6


@dataclass(frozen=True)
class _State:
    mu: float = 1e-2
    away: Array | None = None
    """Where the excursion is."""
    misses: float = 0
    """Steps of the excursion that made no headway."""
    idle: float = 0
    """Steps since the last new best."""
    scales: Array | None = None
    slope: float = 0.0
    """‖g‖ before the last step."""
    streak: float = 0
    """Steps in a row, from best to best, that the damping hardly shaped."""
    least_decrement: float = inf
    flat: float = 0
    """Steps too small for the energy to judge, since the decrement last fell."""


@dataclass(frozen=True)
class _Trial:
    point: Point
    decrement: float
    """√(−g·v): Newton's decrement, damped."""
    is_newton: bool
    """The damping hardly shaped it."""
    is_sound: bool


def _capped(solve: Solver, objective: Objective, step: Array) -> Array:
    """The model's best step that changes no positive parameter by more than a fixed factor."""
    backend, indices = objective.backend, objective.layout.logarithms
    for index in indices:
        change = float(step[index])
        if abs(change) > _LOG_STEP:
            unit = backend.xp.zeros(len(step))
            unit[index] = 1.0
            response = solve(None, unit)
            step = step - response * ((change - _LOG_STEP * change / abs(change)) / response[index])
    for index in indices:
        step[index] = backend.xp.clip(step[index], -_LOG_STEP, _LOG_STEP)
    return step


def _try(model: Linearisation, damping: Array, length: float, noise: float, is_regular: bool) -> _Trial:
    objective, point, backend = model.objective, model.point, model.backend
    solve, (residual, rest) = model.solver(damping), model.right_sides
    velocity = solve(residual, rest)
    products = backend.xp.stack([-(model.gradient * velocity).sum(), ((damping * velocity) ** 2).sum()])
    squared, damped = objective.team.agree(backend.to_host(products).tolist())
    step = first = length * _capped(solve, objective, velocity)
    trial = objective.evaluate(point.theta + step)
    promised = point.energy - (squared + damped) / 2
    is_newton = damped < 0.02 * squared
    for count in range(_CORRECTIONS if length == 1 else 0):
        shortfall = trial.energy - promised
        tolerable = 0.1 * squared if is_newton and is_regular else 0.03 * min(squared, point.residual_norm**2 if point.bulk else 2 * promised)
        if not isfinite(trial.energy) or shortfall <= max(tolerable, noise) and (count or squared > noise or is_newton):
            break
        step = _capped(solve, objective, solve(residual + point.change(trial) - model.push(step), rest))
        if count == 0 and not objective.layout.networks and backend.norm(damping * (step - first)) > 0.5 * sqrt(damped):
            return _Trial(trial, sqrt(max(squared, 0)), is_newton, is_sound=False)
        corrected = objective.evaluate(point.theta + step)
        if not corrected.energy < trial.energy + noise:
            break
        trial = corrected
    return _Trial(trial, sqrt(max(squared, 0)), is_newton, isfinite(trial.energy))


def damped_steps(objective: Objective, best: Point, memory: Memory, length: float = 1.0) -> Iterator[Step]:
    backend, xp = objective.backend, objective.backend.xp
    state = _State(**memory)
    here = best if state.away is None else objective.evaluate(state.away)
    while state.idle < _IDLE_LIMIT:
        level = max(best.residual_norm**2 / 2 if objective.squares_only else state.least_decrement**2, 1e-300)
        height = (1 + max(here.energy - best.energy, 0) / level) ** (1 / 3)
        model = linearise(objective, here, precise=state.mu * height < CHOLESKY_FLOOR)
        reference = model.reference()
        if not isfinite(reference):
            if here is best:
                return
            here, state = best, replace(state, away=None, misses=0, mu=state.mu * _GROW)
            continue
        # A column that fades keeps its damping, or its parameter would run away (Moré's rule).
        scales = model.scales if state.scales is None else xp.where(objective.in_network > 0, model.scales, xp.maximum(model.scales, 0.5 * state.scales))
        units = xp.where(scales > 0, scales, 1.0)
        slope = objective.team.agree(backend.norm(model.gradient / units))
        if slope == 0 and here is best:
            yield Step(best, vars(state), 0.0)
            return
        mu = state.mu * min(1, _SHRINK * sqrt(slope / state.slope)) if state.streak > 1 else state.mu
        noise = 2 * EPS * (best.bulk + (best.residual_norm * reference / 50))
        while True:
            trial = _try(model, max(mu, _LEAST) * height * units, length, noise, state.streak > 0)
            is_flat = trial.decrement**2 < 8 * noise and here is best
            improves = trial.is_sound and trial.point.energy < best.energy + (4 * noise if is_flat else 0)
            may_roam = trial.is_sound and mu < _EXCURSIONS_BELOW and state.misses < _PATIENCE and not is_flat
            if improves or may_roam or here is not best:
                break
            # Much less damping than the step can feel would take many tries to matter.
            mu *= 100.0 if trial.is_newton else _GROW
            if mu > _MOST:
                return

        streak = (state.streak + 1) * (improves and trial.is_newton and here is best)
        state = replace(state, scales=scales, slope=slope, streak=streak, idle=state.idle + 1)
        if here is best:
            fell = trial.decrement < 0.9 * state.least_decrement or not is_flat
            state = replace(state, flat=0, least_decrement=trial.decrement) if fell else replace(state, flat=state.flat + 1)
        remaining = inf
        if improves:
            here = best = trial.point
            state = replace(state, mu=max(mu / _SHRINK, _LEAST), away=None, misses=0, idle=0)
            if streak and mu < CHOLESKY_FLOOR:
                remaining = trial.decrement / reference if reference else 0.0
        elif may_roam:
            misses = state.misses + (trial.point.energy - best.energy + level > (here.energy - best.energy + level) / 2)
            here = trial.point
            state = replace(state, mu=mu, away=here.theta, misses=misses)
        else:
            here, state = best, replace(state, mu=mu * _GROW, away=None, misses=0)
        if objective.squares_only and reference and here is best:
            remaining = min(remaining, best.residual_norm / reference)
        if state.flat >= _FLAT_LIMIT:
            remaining = 0.0
        yield Step(best, vars(state), remaining, is_best=True)
