"""Adam (Kingma and Ba, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

from .._backend import Array
from .._checks import positive_number
from .._core import Method, Objective, Point, Step
from .._resumable import resumable


@resumable
class AdamState(NamedTuple):
    first_norm: float
    steps: int
    mean: Array
    square: Array


@dataclass(frozen=True, kw_only=True)
class Adam(Method[AdamState]):
    """Adam with a constant step, and the moments' usual decay rates 0.9 and 0.999.

    Args:
        step: The learning rate.
    """

    step: float = 1e-3

    def __post_init__(self) -> None:
        object.__setattr__(self, "step", positive_number(self.step, "step"))

    def _steps(self, objective: Objective, start: Point, state: AdamState | None, tol: float) -> Iterator[Step]:
        point, gradient = start, objective.projected(start.gradient(), start.theta)
        first, count, mean, square = state or AdamState(objective.norm(gradient), 0, 0 * gradient, 0 * gradient)
        while first:
            count, mean, square = count + 1, 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            # The usual 1e-8 is taken relative to the first gradient, so that units don't matter.
            size = objective.backend.xp.sqrt(square / (1 - 0.999**count)) + 1e-8 * first / sqrt(len(gradient))
            point = objective.evaluate(point.theta - self.step / (1 - 0.9**count) * mean / size)
            gradient = objective.projected(point.gradient(), point.theta)
            yield Step(point, AdamState(first, count, mean, square), objective.norm(gradient) / first)
        yield Step(point, remaining=0.0)
