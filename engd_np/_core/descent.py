"""θ ← θ + length·direction: bare ENGD, and gradient descent as its reference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import FORMULA_ROUNDING, ROOT_ROUNDING, Array
from .._resumable import resumable
from .direction import damped_direction, undamped_direction
from .loop import Method, Step
from .objective import Objective, Point

_HALVINGS = 30
"""The paper's grid of lengths has so many."""
_FIRST_PARTS = 10
"""With no length to go by, the first trial aims to change the energy by a tenth."""
_MOST_RATIO = 100.0
"""A parabola is not trusted farther than this factor from its own length."""
_MOST_TRIALS = 60
"""At that ratio, they are enough for any choice of units."""
_MOST_PARABOLAS = 3
"""One is exact on a quadratic, and each costs an evaluation."""
_FIRST_TOLERANCE, _LATER_TOLERANCE = 1e-3, 0.1
"""They are those of a parabola's length. The rate of gradient descent needs the first."""


def natural_steps(
    objective: Objective, point: Point, damping: float, length: float | None, l2: bool = False
) -> Iterator[Step]:
    """θ ← θ − length·(G + damping·I)⁺g. With no length, the best of 2⁻ᵏ. With `l2`, this is NGD."""
    backend, as_published = objective.backend, not damping and length is None
    while True:
        linear = objective.linearise(point, None if as_published else 0.0, square=not damping, l2=l2)
        if not isfinite(reference := linear.reference):
            return
        if damping:
            direction = damped_direction(linear, sqrt(damping) * backend.xp.ones(len(point.theta)))
        else:
            direction = undamped_direction(linear, by_qr=not as_published)

        lengths = [length] if length else [2.0**-power for power in range(_HALVINGS + 1)]
        trials = (objective.evaluate(point.theta + one * direction) for one in lengths)
        before, point = point, min(trials, key=lambda trial: trial.energy if isfinite(trial.energy) else inf)
        if not (length or isfinite(point.energy)):
            return

        decrement = sqrt(abs(objective.dot(linear.gradient, direction)))
        distance = min(point.residual_norm if objective.squares_only else inf, inf if damping or l2 else decrement)
        # So near a minimum the energy can't see a gain, so it only must not rise by more than its noise.
        noise = FORMULA_ROUNDING * (point.other_size + point.residual_norm**2)
        is_best = decrement < ROOT_ROUNDING * reference and point.energy - before.energy < noise
        yield Step(point, remaining=distance / reference if reference else inf, is_best=is_best)


@resumable
class DescentState(NamedTuple):
    first_norm: float
    """That of the gradient. It is the unit of `tol`."""
    length: float = 0.0


@dataclass(frozen=True)
class GD(Method[DescentState]):
    """Steepest descent with a nearly exact line search: the reference."""

    def _steps(self, objective: Objective, start: Point, state: DescentState | None, tol: float) -> Iterator[Step]:
        return line_descent(objective, start, state, lambda point, gradient: -gradient)


def line_descent(
    objective: Objective, point: Point, state: DescentState | None, direction: Callable[[Point, Array], Array]
) -> Iterator[Step]:
    """A direction from the gradient, then the minimum along it."""
    gradient = objective.projected(point.gradient(), point.theta)
    first, length = state or DescentState(objective.norm(gradient))
    while first:
        if not (found := line_minimum(objective, point, gradient, direction(point, gradient), length)):
            return
        point, length = found
        gradient = objective.projected(point.gradient(), point.theta)
        yield Step(point, DescentState(first, length), objective.norm(gradient) / first)
    yield Step(point, remaining=0.0)


def line_minimum(
    objective: Objective, point: Point, gradient: Array, direction: Array, guess: float
) -> tuple[Point, float] | None:
    """Nearly the minimum along a line, and its length, by parabolas through the energy and its slope.

    It is exact on a quadratic, and the length has no upper bound, so that steepest descent
    gets the rate (κ − 1)/(κ + 1) that theory gives it. None if no length lowers the energy.
    """
    slope, most = objective.dot(gradient, direction), _MOST_RATIO
    length = guess or (point.other_size + point.residual_norm**2 or 1.0) / (abs(slope) or 1.0) / _FIRST_PARTS
    best, best_length, parabolas = point, 0.0, 0
    for _ in range(_MOST_TRIALS if slope < 0 else 0):
        trial = objective.evaluate(point.theta + length * direction)
        if trial.energy < best.energy and isfinite(trial.energy):
            best, best_length = trial, length
        elif best is not point:
            break
        bend = trial.energy - point.energy - slope * length
        ratio = 0.0 if not isfinite(bend) else -slope * length / (2 * bend) if bend > 0 else most
        ratio = min(max(ratio, 1 / most), most)
        if best is not point:
            parabolas += ratio < most
            if (
                abs(ratio - 1) < (_LATER_TOLERANCE if parabolas > 1 else _FIRST_TOLERANCE)
                or parabolas > _MOST_PARABOLAS
            ):
                break
        length *= ratio
    return None if best is point else (best, best_length)
