"""Line searches."""

from math import isfinite

from .._backend import Array
from .._objectives import Objective, Point

_MOST_TRIALS = 60


def best_power_of_two(objective: Objective, point: Point, direction: Array) -> Point | None:
    """The paper's search: the best of the lengths 2⁻ᵏ, k = 0..30, if any is finite."""
    trials = (objective.evaluate(point.theta + 2.0**-power * direction) for power in range(31))
    return min((trial for trial in trials if isfinite(trial.energy)), key=lambda trial: trial.energy, default=None)


def line_minimum(
    objective: Objective, point: Point, direction: Array, slope: float, guess: float
) -> tuple[Point, float] | None:
    """Nearly the minimum along a line, by parabolas through the energy and its slope.

    It is exact on a quadratic, and the length has no upper bound, so that steepest descent
    gets the rate (κ − 1)/(κ + 1) that theory gives it. None if no length lowers the energy.
    """
    best, best_length, length, refinements = point, 0.0, guess, 0
    for _ in range(_MOST_TRIALS if slope < 0 else 0):
        trial = objective.evaluate(point.theta + length * direction)
        if trial.energy < best.energy and isfinite(trial.energy):
            best, best_length = trial, length
        elif best is not point:
            break
        bend = trial.energy - point.energy - slope * length
        ratio = 0.01 if not isfinite(bend) else -slope * length / (2 * bend) if bend > 0 else 100.0
        ratio = min(max(ratio, 0.01), 100.0)
        if best is not point:
            refinements += ratio < 100
            if abs(ratio - 1) < (0.1 if refinements > 1 else 1e-3) or refinements > 3:
                break
        length *= ratio
    return None if best is point else (best, best_length)
