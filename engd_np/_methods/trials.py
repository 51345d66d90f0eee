"""One damped step, bent to follow the model's curvature.

The step v solves (G + damping²)·v = −g. The rows at θ + v miss their prediction by the
curvature of the model. Solving again for that remainder, on the same factorisation, bends
the step along the valley, for the price of an evaluation.
"""

from math import isfinite, sqrt
from typing import NamedTuple

from .._backend import FORMULA_ROUNDING, Array
from .._core import SMALL_MODEL, Linearisation, Objective, Point

NEWTON_SHARE = 0.02
"""A step with a smaller share of damping is in effect Newton's."""
VISIBLE_GAIN = 8
"""A gain under so many rounding errors of the energy can't be seen in it."""

_CORRECTIONS = 4
"""Each costs an evaluation, and later ones rarely gain."""
_SHORTFALL = 0.03
"""The share of its promise that a step may lose without being corrected."""
_LOOSE_SHORTFALL = 0.1
"""The same near a regular solution, where a correction would only blur order 2. At round-off, more is refused."""


class Trial(NamedTuple):
    point: Point
    decrement: float
    """√(−g·v): Newton's decrement, damped."""
    share: float
    """That of the damping in the step's curvature. It is about the factor by which the step lets the error fall."""
    is_flat: bool
    """Whether the step is too small for the energy to judge."""
    is_sound: bool
    """Whether it is finite, and has stayed near enough to its linearisation."""
    is_poor: bool
    """Whether it gains less than half of what it promised."""
    is_faithful: bool
    """Whether it gains nearly all of that without any correction."""

    @property
    def is_newton(self) -> bool:
        return self.share < NEWTON_SHARE


def is_large(objective: Objective) -> bool:
    """Return whether steps may go uphill, as a small model must keep to its own minimum.

    A model with weights to spare has many equal minima, and so have many parameters that can reach zero.
    """
    return objective.is_redundant or (objective.minimum == 0 and len(objective.theta0) > SMALL_MODEL)


def try_step(linear: Linearisation, damping: Array, length: float, noise: float, is_regular: bool) -> Trial:
    """Take a step and correct it. `noise` is the energy's rounding error."""
    objective, point = linear.objective, linear.point
    is_small = not is_large(objective)
    factor = linear.factor_within(damping, point.step_limits)
    velocity = factor.solve(linear.residual, linear.remainder)
    first = length * velocity

    descent = abs(objective.dot(linear.gradient, velocity))
    damped = objective.dot(damping * velocity, damping * velocity)
    share = damped / descent if descent else 0.0
    is_flat = descent <= VISIBLE_GAIN * noise
    if objective.bounds or point.step_limits:
        gain = descent - objective.dot(velocity, linear.vjp(linear.jvp(velocity))) / 2
    else:
        gain = (descent + damped) / 2
    promised_energy = point.energy - gain
    promised_change = linear.jvp(first) if is_flat else None

    def shortfall(trial: Point) -> float:
        """Return how much less the step gains than it promised. The rows tell that where the energy can't."""
        if promised_change is None:
            return float(trial.energy - promised_energy)
        return linear.squared_miss(trial, promised_change) / 2

    if is_flat:
        tolerable = _SHORTFALL * descent
    elif is_small or (is_regular and share < NEWTON_SHARE):
        tolerable = _LOOSE_SHORTFALL * descent
    else:
        at_stake = min(descent, 2 * promised_energy) if objective.squares_only else descent
        tolerable = max(_SHORTFALL * at_stake, noise)

    step = first
    trial = objective.evaluate(point.theta + step)
    lost = shortfall(trial)
    is_sound = isfinite(trial.energy)
    is_faithful = lost < _SHORTFALL * descent
    for _ in range(_CORRECTIONS if length == 1 and is_sound else 0):
        if lost <= tolerable:
            break
        step = factor.solve(linear.residual + point.change(trial) - linear.jvp(step), linear.remainder)
        if is_small and not is_flat:  # a step that bends by half its length has left its linearisation behind
            is_sound = objective.norm(damping * (step - first)) <= sqrt(damped) / 2
        if not is_sound:
            break
        corrected = objective.evaluate(point.theta + step)
        lost_if_corrected = shortfall(corrected)
        if not lost_if_corrected < lost:
            break
        trial, lost = corrected, lost_if_corrected

    if is_flat:
        is_sound &= lost <= max(_LOOSE_SHORTFALL * descent, FORMULA_ROUNDING * noise)
        is_sound &= trial.energy <= point.energy + VISIBLE_GAIN * noise
    return Trial(trial, sqrt(descent), share, is_flat, is_sound, lost > gain / 2, is_faithful)
