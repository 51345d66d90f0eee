"""One damped step, bent to follow the model's curvature.

The step v solves (G + damping²)·v = −g. The rows at θ + v miss their prediction by the
curvature of the model. Solving again for that remainder, on the same factorisation, bends
the step along the valley, for the price of an evaluation.
"""

from math import isfinite, sqrt
from typing import NamedTuple

from .._backend import Array
from .._core import Linearisation, Objective, Point
from .._settings import RoundOff, Trials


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
    is_faithful: bool
    """It gains nearly all of that without any correction."""

    @property
    def is_newton(self) -> bool:
        return self.share < Trials.newton_share


def is_large(objective: Objective) -> bool:
    """A model with weights to spare has many equal minima and may go uphill. So may many parameters that can
    reach zero. Any other model must keep to its own minimum."""
    return objective.is_redundant or (objective.minimum == 0 and len(objective.theta0) > Trials.most_small)


def try_step(linear: Linearisation, damping: Array, length: float, noise: float, is_regular: bool) -> Trial:
    """`noise` is the energy's rounding error. Near a regular solution a good step is left unbent."""
    objective, point, is_small = linear.objective, linear.point, not is_large(linear.objective)
    factor = linear.factor_within(damping, point.step_limits)
    velocity = factor.solve(linear.residual, linear.remainder)
    scaled = damping * velocity
    squared, damped = abs(objective.dot(linear.gradient, velocity)), objective.dot(scaled, scaled)
    share, is_flat = damped / squared if squared else 0.0, squared <= RoundOff.noises * noise
    step = first = length * velocity
    is_free = not (objective.bounds or point.step_limits)
    gain = (
        (squared + damped) / 2 if is_free else squared - objective.dot(velocity, linear.vjp(linear.jvp(velocity))) / 2
    )
    promised = point.energy - gain
    aim = linear.jvp(first) if is_flat else None

    def shortfall(trial: Point) -> float:
        """How much less the step gains than it promised, as the rows tell it if the energy can't."""
        return float(trial.energy - promised) if aim is None else linear.squared_miss(trial, aim) / 2

    if is_flat:
        tolerable = Trials.flat_shortfall * squared
    elif is_small or (is_regular and share < Trials.newton_share):
        tolerable = Trials.regular_shortfall * squared
    else:
        tolerable = max(Trials.shortfall * min(squared, 2 * promised if objective.squares_only else squared), noise)
    trial = objective.evaluate(point.theta + step)
    lost, is_sound = shortfall(trial), isfinite(trial.energy)
    is_faithful = lost < Trials.faithful * gain
    for _ in range(Trials.corrections if length == 1 and is_sound else 0):
        if lost <= tolerable:
            break
        step = factor.solve(linear.residual + point.change(trial) - linear.jvp(step), linear.remainder)
        if is_small and not is_flat:
            is_sound = objective.norm(damping * (step - first)) <= Trials.most_bend * sqrt(damped)
        if not is_sound or not (less := shortfall(corrected := objective.evaluate(point.theta + step))) < lost:
            break
        trial, lost = corrected, less
    if is_flat:
        is_sound &= lost <= max(RoundOff.most_shortfall * squared, RoundOff.row_noise * noise)
        is_sound &= trial.energy <= point.energy + RoundOff.noises * noise
    return Trial(trial, sqrt(squared), share, is_flat, is_sound, lost > gain / 2, is_faithful)
