"""The default step rule: Levenberg-Marquardt damping, bent to follow a curved valley.

A step solves (G + μ²D²)·v = −g. Three things set the rule apart from the textbook's.

* Corrections. The rows at θ + v miss their prediction by the model's curvature. Solving
  again for that remainder, on the same factorisation, bends the step along the valley.
* Excursions. A network's long step lands on the valley's wall, far along it. The rule
  carries on from there, with more damping the higher it is, and returns to the best θ
  only after many steps without a new best.
* Order 2. Near a regular solution the damping lets the error fall by a factor of about
  μ²/σ². μ² is multiplied by a little less than that factor, so it falls at least as fast
  as the error, and Newton's own quadratic term is what remains.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, isfinite, sqrt

import numpy as np

from .._backend import EPS, Array, HostArray
from .._objectives import Linearisation, Objective, Point, Solver, linearise
from .steps import Memory, Step

CHOLESKY_FLOOR = 1e-7
"""Below this μ, the rounding errors of G itself would spoil the step."""

_LEAST, _MOST = 1e-17, 1e9
_SHRINK, _GROW = 2.4, 5.0
_NEWTON = 0.02
_BEND = 0.25
_FORGET = 2.0
_CORRECTIONS = 4
_EXCURSIONS_BELOW = 1e-3
_PATIENCE = 25
_IDLE_LIMIT = 200
_FLAT_LIMIT = 30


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
    is_regular: bool = False
    """The last step behaved as Newton's does near a regular solution."""
    streak: float = 0
    """Steps in a row, from best to best, that the damping hardly shaped."""
    decrement: float = inf
    """Of the last step from a best θ; at round-off, the least so far."""
    reference: float = 0.0
    remaining: float = inf
    flat: float = 0
    """Steps too small for the energy to judge, since the decrement last fell."""

    def returned(self) -> "_State":
        return replace(self, mu=self.mu * _GROW, away=None, misses=0)


@dataclass(frozen=True)
class _Trial:
    point: Point
    decrement: float
    """√(−g·v): Newton's decrement, damped."""
    share: float
    """Of the damping in the step's curvature: about the factor by which it lets the error fall."""
    is_flat: bool
    """The step is too small for the energy to judge."""
    is_sound: bool

    @property
    def is_newton(self) -> bool:
        return self.share < _NEWTON


def _is_large(objective: Objective) -> bool:
    """A model with weights to spare has many equal minima and may roam. A small one must not."""
    return bool(objective.layout.networks) or objective.layout.size > 24


def _evaporates(model: Linearisation, trial: Point) -> bool:
    """Whether a parameter leaps to where it has no effect, as a rate does in exp(−rate·t)."""
    leaps = abs(trial.theta - model.point.theta) > abs(model.point.theta)
    if not bool(leaps.any()):
        return False
    return bool((leaps & (linearise(model.objective, trial).scales < 1e-3 * model.scales)).any())


def _capped(solve: Solver, model: Linearisation, step: Array) -> Array:
    """The model's best step that keeps each parameter within its reach."""
    if not (reach := model.reach):
        return step
    backend, indices, limits = model.backend, list(reach), np.array(list(reach.values()))

    def entries(vector: Array) -> HostArray:
        return backend.to_host(backend.xp.stack([vector[index] for index in indices]))

    free = moves = entries(step)
    result, held, responses, targets = step, list[int](), list[Array](), list[float]()
    while len(held) < len(indices) and (excess := abs(moves) / limits).max() > 1 + 1e-6:
        if (worst := int(excess.argmax())) in held:  # rounding has undone the bound
            return result / float(excess.max())
        force = backend.xp.zeros(len(step))
        force[indices[worst]] = 1.0
        response = solve(None, force)
        held, responses = [*held, worst], [*responses, response / response[indices[worst]]]
        targets.append(np.sign(moves[worst]) * limits[worst])
        coupling = np.array([entries(one)[held] for one in responses]).T
        amounts = np.linalg.pinv(np.nan_to_num(coupling * limits[held] / limits[held, None])) @ (
            (targets - free[held]) / limits[held]
        )
        result = step + sum(float(amount) * one for amount, one in zip(amounts * limits[held], responses, strict=True))
        moves = entries(result)
    return result / max(1.0, float((abs(moves) / limits).max()))


def _try(model: Linearisation, damping: Array, length: float, noise: float, is_regular: bool) -> _Trial:
    """One damped step, with as many corrections as help. `noise` is the energy's rounding error."""
    objective, point, backend = model.objective, model.point, model.backend
    solve, (residual, rest) = model.solver(damping), model.right_sides
    velocity = solve(residual, rest)
    products = backend.xp.stack([-(model.gradient * velocity).sum(), ((damping * velocity) ** 2).sum()])
    squared, damped = objective.team.agree(backend.to_host(products).tolist())
    share, is_flat = damped / abs(squared) if squared else 0.0, abs(squared) <= 8 * noise
    step = first = length * _capped(solve, model, velocity)
    promised = point.energy - (squared + damped) / 2
    aim = model.push(first) if is_flat else None

    def shortfall(trial: Point) -> float:
        """How much less the step gains than it promised, as the rows tell it if the energy can't."""
        if aim is None:
            return float(trial.energy - promised)
        miss = point.change(trial) - aim
        return float(objective.team.sum((miss * miss).sum()[None], backend)[0]) / 2

    if is_flat or (share < _NEWTON and is_regular) or not _is_large(objective):
        tolerable = 0.02 * squared if is_flat else 0.1 * squared
    else:
        tolerable = max(0.03 * min(squared, 2 * promised if objective.squares_only else squared), noise)
    trial = objective.evaluate(point.theta + step)
    lost, is_sound = shortfall(trial), isfinite(trial.energy)
    for _ in range(_CORRECTIONS if length == 1 and is_sound else 0):
        if lost <= tolerable:
            break
        step = _capped(solve, model, solve(residual + point.change(trial) - model.push(step), rest))
        # A step that needs much bending has left the region that its model describes.
        if not _is_large(objective) and not is_flat:
            is_sound = objective.team.agree(backend.norm(damping * (step - first)) <= _BEND * sqrt(damped))
        if not is_sound or not (less := shortfall(corrected := objective.evaluate(point.theta + step))) < lost:
            break
        trial, lost = corrected, less
    if is_flat:
        is_sound &= lost <= max(0.2 * squared, 100 * EPS * noise) and trial.energy <= point.energy + 8 * noise
    elif is_sound and not _is_large(objective) and trial.energy < point.energy:
        is_sound = not _evaporates(model, trial)
    return _Trial(trial, sqrt(abs(squared)), share, is_flat, is_sound)


def _search(
    model: Linearisation, best: Point, state: _State, units: Array, length: float, noise: float
) -> tuple[_Trial, float] | None:
    """Raise μ until a step from the best θ is of use. An excursion gets one try."""
    mu = state.mu
    while mu <= _MOST:
        trial = _try(model, mu * units, length, noise, state.is_regular)
        if model.point is not best or (
            trial.is_sound
            and (
                trial.is_flat
                or trial.point.energy < best.energy
                or (mu < _EXCURSIONS_BELOW and _is_large(model.objective))
            )
        ):
            return trial, mu
        # Far less damping than the step can feel would take many tries to matter.
        mu *= 100.0 if trial.is_newton else _GROW
    return None


def damped_steps(objective: Objective, best: Point, memory: Memory, length: float = 1.0) -> Iterator[Step]:
    xp, state = objective.backend.xp, _State(**memory)
    here = best if state.away is None else objective.evaluate(state.away)
    while state.idle < _IDLE_LIMIT:
        # Heights are measured against what the best θ still has to gain.
        vanishes = objective.squares_only and (
            objective.must_vanish or best.energy < 4 * state.decrement * state.decrement
        )
        level = max(best.energy if vanishes else state.decrement * state.decrement, 1e-300)
        height = 1 + max(here.energy - best.energy, 0) / level
        model = linearise(objective, here, precise=state.mu * height ** (1 / 3) < CHOLESKY_FLOOR)
        if not isfinite(reference := model.reference()):
            if here is best:
                return
            here, state = best, state.returned()
            continue
        if objective.layout.networks and state.reference:  # a network whose tangents swell is no nearer a solution
            reference = min(reference, state.reference)
        scales = model.scales
        if state.scales is not None:  # a column that fades keeps its damping, or its parameter runs away
            scales = xp.where(objective.in_network > 0, scales, xp.maximum(scales, state.scales / _FORGET))
        units = xp.where(scales > 0, scales, 1.0)
        # The rounding errors of many rows average out, and a network's rows far exceed its residual's parts.
        averaging = sqrt(objective.rows) * (10 if objective.layout.networks else 1)
        noise = 2 * EPS * (best.bulk + best.residual_norm * reference / averaging)
        if objective.must_vanish and objective.layout.networks:
            noise = 0.0  # a small decrement is then a plateau to leave, never a minimum
        if not (found := _search(model, best, state, units * height ** (1 / 3), length, noise)):
            return
        trial, mu = found
        state = replace(state, mu=mu, scales=scales, reference=reference)
        before = best
        here, best, state = _moved_on(
            here, best, trial, state, level, noise, _PATIENCE if vanishes else _PATIENCE // 8, _is_large(objective)
        )
        # A small model takes one step beyond `tol`: it is cheap, and doubles the digits.
        state = replace(state, remaining=_remaining(objective, best if _is_large(objective) else before, state))
        yield Step(best, vars(state), state.remaining, is_best=True)


def _moved_on(
    here: Point, best: Point, trial: _Trial, state: _State, level: float, noise: float, patience: int, is_large: bool
) -> tuple[Point, Point, _State]:
    """Where the next step starts, the best point, and the state."""
    point, from_best = trial.point, here is best
    state = replace(
        state, is_regular=from_best and trial.is_newton and trial.decrement < _NEWTON * state.decrement < inf
    )
    if from_best:
        fell = not trial.is_flat or trial.decrement < 0.7 * state.decrement
        state = replace(state, flat=0, decrement=trial.decrement) if fell else replace(state, flat=state.flat + 1)
    if trial.is_sound and (point.energy < best.energy or (trial.is_flat and from_best)):
        # Less damping would only amplify the rounding errors of a gradient that doesn't vanish.
        holds = trial.is_flat and not trial.is_newton and trial.decrement**2 > noise / 500
        streak = (state.streak + 1) * (trial.is_newton and from_best)
        is_regular = state.is_regular or not is_large
        mu = state.mu if holds else max(state.mu * min(1 / _SHRINK, trial.share**0.55 if is_regular else 1), _LEAST)
        return point, point, replace(state, mu=mu, away=None, misses=0, idle=0, streak=streak)
    state = replace(state, idle=state.idle + 1, streak=0)
    if not trial.is_sound or state.misses >= patience:
        return best, best, state.returned()
    missed = point.energy - best.energy + level > (here.energy - best.energy + level) / 2
    return point, best, replace(state, away=point.theta, misses=state.misses + missed)


def _remaining(objective: Objective, best: Point, state: _State) -> float:
    if state.away is not None:
        return state.remaining
    if state.decrement == 0 or (objective.squares_only and best.residual_norm < EPS * state.reference / 30):
        return 0.0
    if state.flat >= 4 and not _is_large(objective):
        return 0.0
    if state.flat >= _FLAT_LIMIT:  # at round-off any tol is met, but tol=0 may still average some noise away
        return 0.0 if state.flat >= 5 * _FLAT_LIMIT else 1e-300
    distance = best.residual_norm if objective.squares_only else inf
    if state.streak and state.mu < CHOLESKY_FLOOR and not (objective.must_vanish and objective.layout.networks):
        distance = min(distance, state.decrement)
    return distance / state.reference if state.reference else inf
