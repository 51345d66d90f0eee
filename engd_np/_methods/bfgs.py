"""The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._core import Method, Objective, Point, Step, line_minimum
from .._resumable import resumable


@resumable
class BFGSState(NamedTuple):
    """The inverse Hessian is too large to save, so a resumed run starts it afresh."""

    first_norm: float


@dataclass(frozen=True)
class BFGS(Method[BFGSState]):
    """BFGS on the full inverse Hessian, with the same line search as `GD`."""

    def _prepare(self, objective: Objective) -> None:
        size = len(objective.theta0)
        objective.backend.require(3 * size**2, f"BFGS with {size:,} parameters", "reduce the widths in hidden=")

    def _steps(self, objective: Objective, start: Point, state: BFGSState | None, tol: float) -> Iterator[Step]:
        backend, xp = objective.backend, objective.backend.xp
        point, gradient, inverse = start, objective.projected(start.gradient(), start.theta), None
        state = state or BFGSState(objective.norm(gradient))
        while state.first_norm:
            direction = -gradient if inverse is None else -backend.matmul(inverse, gradient)
            if not (found := line_minimum(objective, point, gradient, direction, 0.0 if inverse is None else 1.0)):
                if inverse is None:
                    return
                inverse = None
                continue
            point, move, before = found[0], found[1] * direction, gradient
            gradient = objective.projected(point.gradient(), point.theta)
            if objective.bounds and bool(((gradient == 0) != (before == 0)).any()):  # another set of bounds binds
                inverse, before = None, gradient
            turn = gradient - before
            if (curvature := objective.dot(move, turn)) > 0:
                if inverse is None:
                    inverse = xp.eye(len(move)) * (curvature / (turn * turn).sum())
                image = backend.matmul(inverse, turn) / curvature
                partner = move * ((1 + (turn * image).sum()) / (2 * curvature)) - image
                inverse += backend.matmul(xp.stack([move, partner], axis=1), xp.stack([partner, move]))
            yield Step(point, state, objective.norm(gradient) / state.first_norm)
        yield Step(point, remaining=0.0)
