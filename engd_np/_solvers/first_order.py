"""The methods that use only gradients. Their `tol` is relative to the first gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

from .._backend import Array
from .._checks import positive_number
from .._objectives import Objective, Point
from .searches import line_minimum
from .steps import Memory, Method, Step


def _first_length(point: Point, slope: float) -> float:
    """A length that would change the energy by about a tenth."""
    return (point.bulk + point.residual_norm**2 or 1.0) / (abs(slope) or 1.0) / 10


class Descent(Method):
    """A direction, then the minimum along it."""

    def _direction(self, objective: Objective, point: Point, gradient: Array) -> Array:
        return -gradient

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        point, gradient = start, start.gradient()
        first, length = memory.get("first", objective.backend.norm(gradient)), memory.get("length", 0.0)
        while first:
            direction = self._direction(objective, point, gradient)
            slope = objective.team.agree(float((gradient * direction).sum()))
            guess = length or _first_length(point, slope)
            if not (found := line_minimum(objective, point, direction, slope, guess)):
                return
            point, length = found
            gradient = point.gradient()
            yield Step(point, {"first": first, "length": length}, objective.backend.norm(gradient) / first)
        yield Step(point, remaining=0.0)


@dataclass(frozen=True)
class GD(Descent):
    """Steepest descent with a nearly exact line search: the reference."""


@dataclass(frozen=True)
class BFGS(Method):
    """BFGS on the full inverse Hessian, with the same line search as `GD`."""

    def _prepare(self, objective: Objective) -> None:
        size = objective.layout.size
        objective.backend.require(3 * size**2, f"BFGS with {size:,} parameters", "reduce the widths in hidden=")

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        backend, xp = objective.backend, objective.backend.xp
        point, gradient, inverse = start, start.gradient(), None
        first = memory.get("first", backend.norm(gradient))
        while first:
            direction = -gradient if inverse is None else -backend.matmul(inverse, gradient)
            slope = objective.team.agree(float((gradient * direction).sum()))
            guess = 1.0 if inverse is not None else _first_length(point, slope)
            if not (found := line_minimum(objective, point, direction, slope, guess)):
                if inverse is None:
                    return
                inverse = None
                continue
            point, move, before = found[0], found[1] * direction, gradient
            gradient = point.gradient()
            turn = gradient - before
            if (curvature := objective.team.agree(float((move * turn).sum()))) > 0:
                if inverse is None:
                    inverse = xp.eye(len(move)) * (curvature / (turn * turn).sum())
                image = backend.matmul(inverse, turn) / curvature
                partner = move * ((1 + (turn * image).sum()) / (2 * curvature)) - image
                inverse += backend.matmul(xp.stack([move, partner], axis=1), xp.stack([partner, move]))
            yield Step(point, {"first": first}, backend.norm(gradient) / first)
        yield Step(point, remaining=0.0)


@dataclass(frozen=True, kw_only=True)
class Adam(Method):
    """Adam (Kingma and Ba, 2015), with the moments' usual decay rates 0.9 and 0.999."""

    step: float = 1e-3

    def __post_init__(self) -> None:
        object.__setattr__(self, "step", positive_number(self.step, "step"))

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        point, gradient = start, start.gradient()
        first = memory.get("first", objective.backend.norm(gradient))
        count, mean, square = (memory.get(name, 0.0) for name in ("count", "mean", "square"))
        while first:
            count, mean, square = count + 1, 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            # The usual 1e-8 is taken relative to the first gradient, so that units don't matter.
            size = objective.backend.xp.sqrt(square / (1 - 0.999**count)) + 1e-8 * first / sqrt(len(gradient))
            point = objective.evaluate(point.theta - self.step / (1 - 0.9**count) * mean / size)
            gradient = point.gradient()
            memory = {"first": first, "count": count, "mean": mean, "square": square}
            yield Step(point, memory, objective.backend.norm(gradient) / first)
        yield Step(point, remaining=0.0)
