"""One damped step, bent to follow the model's curvature.

The step v solves (G + damping²)·v = −g. The rows at θ + v miss their prediction by the
curvature of the model. Solving again for that remainder, on the same factorisation, bends
the step along the valley, for the price of an evaluation.
"""

from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np

from .._backend import EPS, Array, HostArray
from .._objectives import Linearisation, Objective, Point, Solver, linearise

NEWTON = 0.02
"""A step with a smaller share of damping is in effect Newton's."""

_CORRECTIONS = 4
_MOST_BEND = 0.25


class Trial(NamedTuple):
    point: Point
    decrement: float
    """√(−g·v): Newton's decrement, damped."""
    share: float
    """Of the damping in the step's curvature: about the factor by which it lets the error fall."""
    is_flat: bool
    """The step is too small for the energy to judge."""
    is_sound: bool
    is_poor: bool
    """It gains less than half of what it promised."""

    @property
    def is_newton(self) -> bool:
        return self.share < NEWTON


def is_large(objective: Objective) -> bool:
    """A model with weights to spare has many equal minima and may roam. A small one must not."""
    return bool(objective.layout.networks) or objective.layout.size > 24


def try_step(model: Linearisation, damping: Array, length: float, noise: float, is_regular: bool) -> Trial:
    """`noise` is the energy's rounding error. Near a regular solution a good step is left unbent."""
    objective, point, backend = model.objective, model.point, model.backend
    solve, (residual, rest), is_small = model.solver(damping), model.right_sides, not is_large(objective)
    velocity = solve(residual, rest)
    products = backend.xp.stack([abs((model.gradient * velocity).sum()), ((damping * velocity) ** 2).sum()])
    squared, damped = objective.team.agree(backend.to_host(products).tolist())
    share, is_flat = damped / squared if squared else 0.0, squared <= 8 * noise
    step = first = length * _within_reach(solve, model, velocity)
    promised = point.energy - (squared + damped) / 2
    aim = model.push(first) if is_flat else None

    def shortfall(trial: Point) -> float:
        """How much less the step gains than it promised, as the rows tell it if the energy can't."""
        return float(trial.energy - promised) if aim is None else model.squared_miss(trial, aim) / 2

    if is_flat:
        tolerable = 0.02 * squared
    elif is_small or (is_regular and share < NEWTON):
        tolerable = 0.1 * squared
    else:
        tolerable = max(0.03 * min(squared, 2 * promised if objective.squares_only else squared), noise)
    trial = objective.evaluate(point.theta + step)
    lost, is_sound = shortfall(trial), isfinite(trial.energy)
    for _ in range(_CORRECTIONS if length == 1 and is_sound else 0):
        if lost <= tolerable:
            break
        step = _within_reach(solve, model, solve(residual + point.change(trial) - model.push(step), rest))
        if is_small and not is_flat:  # a step that needs much bending has left its model behind
            is_sound = objective.team.agree(backend.norm(damping * (step - first)) <= _MOST_BEND * sqrt(damped))
        if not is_sound or not (less := shortfall(corrected := objective.evaluate(point.theta + step))) < lost:
            break
        trial, lost = corrected, less
    if is_flat:
        is_sound &= lost <= max(0.2 * squared, 100 * EPS * noise) and trial.energy <= point.energy + 8 * noise
    elif is_sound and is_small and trial.energy < point.energy:
        is_sound = not _evaporates(model, trial)
    return Trial(trial, sqrt(squared), share, is_flat, is_sound, is_poor=lost > (squared + damped) / 4)


def _evaporates(model: Linearisation, trial: Point) -> bool:
    """Whether a parameter leaps to where it has no effect, as a rate does in exp(−rate·t)."""
    leaps = abs(trial.theta - model.point.theta) > abs(model.point.theta)
    return bool(leaps.any()) and bool((leaps & (linearise(model.objective, trial).scales < 1e-3 * model.scales)).any())


def _within_reach(solve: Solver, model: Linearisation, step: Array) -> Array:
    """The model's best step with each parameter that would exceed its reach held at that bound."""
    if not (reach := model.reach):
        return step
    backend, indices, limits = model.backend, list(reach), np.array(list(reach.values()))

    def in_reaches(vector: Array) -> HostArray:
        return np.asarray(backend.to_host(backend.xp.stack([vector[index] for index in indices])) / limits)

    result = step
    free = moves = in_reaches(step)
    held: dict[int, tuple[float, Array]] = {}  # each with its side, and the step's response to a push on it
    while abs(moves).max() > 1 + 1e-6 and (worst := int(abs(moves).argmax())) not in held:
        push = backend.xp.zeros(len(step))
        push[indices[worst]] = 1.0
        response = solve(None, push)
        held[worst] = np.sign(moves[worst]), response * (limits[worst] / response[indices[worst]])
        sides, responses = zip(*held.values(), strict=True)
        coupling = np.array([in_reaches(one)[list(held)] for one in responses]).T
        amounts = np.linalg.pinv(np.nan_to_num(coupling)) @ (sides - free[list(held)])
        result = step + sum(float(amount) * one for amount, one in zip(amounts, responses, strict=True))
        moves = in_reaches(result)
    return result / max(1.0, float(abs(moves).max()))
