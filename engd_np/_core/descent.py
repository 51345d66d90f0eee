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
    """Take the steps θ ← θ − length·(G + damping·I)⁺g. With no length, take the best of 2⁻ᵏ. With `l2`, this is NGD."""
    backend = objective.backend
    as_published = not damping and length is None
    while True:
        linear = objective.linearise(point, None if as_published else 0.0, square=not damping, l2=l2)
        reference = linear.reference
        if not isfinite(reference):
            return
        if damping:
            direction = damped_direction(linear, sqrt(damping) * backend.xp.ones(len(point.theta)))
        else:
            direction = undamped_direction(linear, by_qr=not as_published)

        lengths = [length] if length else [2.0**-power for power in range(_HALVINGS + 1)]
        trials = (objective.evaluate(point.theta + one * direction) for one in lengths)
        before = point
        point = min(trials, key=lambda trial: trial.energy if isfinite(trial.energy) else inf)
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
    """Go to the minimum along a direction that the gradient gives, again and again."""
    gradient = objective.projected(point.gradient(), point.theta)
    first_norm, length = state or DescentState(objective.norm(gradient))
    while first_norm:
        found = line_minimum(objective, point, gradient, direction(point, gradient), length)
        if not found:
            return
        point, length = found
        gradient = objective.projected(point.gradient(), point.theta)
        yield Step(point, DescentState(first_norm, length), objective.norm(gradient) / first_norm)
    yield Step(point, remaining=0.0)


def _to_vertex(linear_gain: float, bend: float) -> float:
    """Return the factor on a length that leads to the lowest point of its parabola, as far as that can be trusted."""
    if not isfinite(bend):
        return 1 / _MOST_RATIO
    ratio = linear_gain / (2 * bend) if bend > 0 else _MOST_RATIO
    return min(max(ratio, 1 / _MOST_RATIO), _MOST_RATIO)


def line_minimum(
    objective: Objective, point: Point, gradient: Array, direction: Array, guess: float
) -> tuple[Point, float] | None:
    """Return nearly the minimum along a line with its length, or None if no length lowers the energy.

    It goes by parabolas through the energy and its slope. So it is exact on a quadratic, and the length has no upper
    bound, which gives steepest descent its rate (κ − 1)/(κ + 1).
    """
    slope = objective.dot(gradient, direction)
    if not slope < 0:
        return None
    length = guess or (point.other_size + point.residual_norm**2 or 1.0) / -slope / _FIRST_PARTS
    best, best_length, parabolas = point, 0.0, 0
    for _ in range(_MOST_TRIALS):
        trial = objective.evaluate(point.theta + length * direction)
        if trial.energy < best.energy and isfinite(trial.energy):
            best, best_length = trial, length
        elif best is not point:
            break
        linear_gain = -slope * length
        ratio = _to_vertex(linear_gain, bend=trial.energy - point.energy + linear_gain)
        if best is not point:
            parabolas += ratio < _MOST_RATIO
            tolerance = _LATER_TOLERANCE if parabolas > 1 else _FIRST_TOLERANCE
            if abs(ratio - 1) < tolerance or parabolas > _MOST_PARABOLAS:
                break
        length *= ratio
    return None if best is point else (best, best_length)
