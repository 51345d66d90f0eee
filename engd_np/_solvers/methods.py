"""The methods: frozen options, each with the recipe for its steps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import Any

from .._backend import Array
from .._checks import positive_number
from .._objectives import Objective, Point, choose_route, linearise
from .damping import CHOLESKY_FLOOR, damped_steps
from .searches import best_power_of_two, line_minimum
from .steps import Memory, Method, Step
from .view import ObjectiveView


@dataclass(frozen=True, kw_only=True)
class _Natural(Method):
    damping: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        if self.damping is not None:
            object.__setattr__(self, "damping", positive_number(self.damping, "damping", or_zero=True))
        if self.step is not None:
            object.__setattr__(self, "step", positive_number(self.step, "step"))

    def _prepare(self, objective: Objective) -> None:
        objective.route = objective.route or choose_route(objective, square=self.damping == 0)

    def _fixed_steps(self, objective: Objective, point: Point, plain: bool) -> Iterator[Step]:
        xp = objective.backend.xp
        while True:
            squared = self.damping == 0 and self.step is None
            model = linearise(objective, point, precise=not squared, square=self.damping == 0, plain=plain)
            if not isfinite(reference := model.reference()):
                return
            if self.damping:
                direction = model.solver(sqrt(self.damping) * xp.ones(objective.layout.size))(*model.right_sides)
            else:
                direction = model.undamped_step(squared)
            decrement = objective.team.agree(sqrt(abs(float((model.gradient * direction).sum()))))
            if self.step is not None:
                point = objective.evaluate(point.theta + self.step * direction)
            elif trial := best_power_of_two(objective, point, direction):
                point = trial
            else:
                return
            distance = point.residual_norm if objective.squares_only else inf
            distance = distance if self.damping or plain else min(distance, decrement)
            remaining = distance / reference if reference else inf
            yield Step(
                point,
                remaining=remaining,
                is_best=decrement < 1e-7 * reference
                and point.energy - model.point.energy < 1e-14 * (point.bulk + point.residual_norm**2),
            )


@dataclass(frozen=True, kw_only=True)
class ENGD(_Natural):
    """Energy natural gradient descent: θ ← θ − step·(G + damping·I)⁺g.

    By default the damping adapts, and nothing needs tuning. With a fixed `damping` and no
    `step`, the best of the lengths 2⁻ᵏ, k = 0..30, is taken. An iteration with N rows and P
    parameters costs about N·P² operations, or N²·P if that is less.
    """

    @classmethod
    def paper(cls) -> "ENGD":
        """The rule of Müller and Zeinhofer (2023): least squares on G, and a grid of lengths."""
        return cls(damping=0)

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        if self.damping is None:
            return damped_steps(objective, start, memory, self.step or 1.0)
        return self._fixed_steps(objective, start, plain=False)


class _Descent(Method):
    """A direction, then the minimum along it."""

    def _direction(self, objective: Objective, point: Point, gradient: Array) -> Array:
        return -gradient

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        point, gradient = start, start.gradient()
        first, length = memory.get("first", objective.backend.norm(gradient)), memory.get("length", 0.0)
        while first:
            direction = self._direction(objective, point, gradient)
            slope = objective.team.agree(float((gradient * direction).sum()))
            guess = length or (point.bulk + point.residual_norm**2 or 1.0) / (abs(slope) or 1.0) / 10
            if not (found := line_minimum(objective, point, direction, slope, guess)):
                return
            point, length = found
            gradient = point.gradient()
            yield Step(point, {"first": first, "length": length}, objective.backend.norm(gradient) / first)
        yield Step(point, remaining=0.0)


@dataclass(frozen=True)
class GD(_Descent):
    """Steepest descent with a nearly exact line search: the reference."""


@dataclass(frozen=True, kw_only=True)
class NGD(_Natural, _Descent):
    """Natural gradient descent: ENGD with ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩ in the place of G.

    That metric says nothing of the right length, so by default a line search finds it.
    """

    def _direction(self, objective: Objective, point: Point, gradient: Array) -> Array:
        model = linearise(objective, point, plain=True)
        units = objective.backend.xp.where(model.scales > 0, model.scales, 1.0)
        return model.solver(100 * CHOLESKY_FLOOR * units)(*model.right_sides)

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        if self.damping is None and self.step is not None:
            return self._scaled_steps(objective, start, self.step)
        if self.damping is None:
            return _Descent._steps(self, objective, start, memory)
        return self._fixed_steps(objective, start, plain=True)

    def _scaled_steps(self, objective: Objective, point: Point, length: float) -> Iterator[Step]:
        while True:
            point = objective.evaluate(point.theta + length * self._direction(objective, point, None))
            yield Step(point)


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
            guess = (
                1.0 if inverse is not None else (point.bulk + point.residual_norm**2 or 1.0) / (abs(slope) or 1.0) / 10
            )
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


@dataclass(frozen=True)
class OwnMethod(Method):
    """A user's callable, which takes an objective and yields iterates."""

    function: Callable[[Any], Iterable[Any]]

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        iterates = self.function(view := ObjectiveView(objective, start.theta))
        if not isinstance(iterates, Iterable) or hasattr(iterates, "shape"):
            raise TypeError(f"the method {self!r} must yield its iterates, not return {iterates!r:.60}")
        for theta in iterates:
            yield Step(view._point(theta))


def as_method(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        raise TypeError(f"method must be an instance: write {method.__name__}(), with the parentheses")
    if not callable(method):
        raise TypeError(
            f"method must be ENGD(), NGD(), GD(), Adam(), BFGS() or a generator function, not {method!r:.60}"
        )
    return OwnMethod(method)
