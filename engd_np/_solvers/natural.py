"""The methods that solve with a Gram matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isfinite, sqrt

from .._backend import Array
from .._checks import positive_number
from .._objectives import Objective, Point, choose_route, linearise
from .damping import CHOLESKY_FLOOR, damped_steps
from .first_order import Descent
from .ridge import ridge_steps
from .searches import best_power_of_two
from .steps import Memory, Method, Step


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
            # Within √ε of a minimum the energy can't see a step's gain, so it only must not rise.
            rise = point.energy - model.point.energy
            is_best = decrement < 1e-7 * reference and rise < 1e-14 * (point.bulk + point.residual_norm**2)
            yield Step(point, remaining=remaining, is_best=is_best)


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
        if self == ENGD() and objective.layout.is_linear and objective.squares_only:
            return ridge_steps(objective, start, memory)
        if self.damping is None:
            return damped_steps(objective, start, memory, self.step or 1.0)
        return self._fixed_steps(objective, start, plain=False)


@dataclass(frozen=True, kw_only=True)
class NGD(_Natural, Descent):
    """Natural gradient descent: ENGD with ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩ in the place of G.

    That metric says nothing of the right length, so by default a line search finds it.
    """

    def _direction(self, objective: Objective, point: Point, gradient: Array) -> Array:
        model = linearise(objective, point, plain=True)
        return model.solver(100 * CHOLESKY_FLOOR * model.units)(*model.right_sides)

    def _steps(self, objective: Objective, start: Point, memory: Memory) -> Iterator[Step]:
        if self.damping is None and self.step is not None:
            return self._scaled_steps(objective, start, self.step)
        if self.damping is None:
            return Descent._steps(self, objective, start, memory)
        return self._fixed_steps(objective, start, plain=True)

    def _scaled_steps(self, objective: Objective, point: Point, length: float) -> Iterator[Step]:
        while True:
            point = objective.evaluate(point.theta + length * self._direction(objective, point, None))
            yield Step(point)
