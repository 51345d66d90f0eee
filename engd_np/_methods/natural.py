"""The methods that solve with a Gram matrix, and which step rule each of their options means."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._backend import Array
from .._checks import positive_number
from .._core import (
    CHOLESKY_FLOOR,
    DescentState,
    Method,
    Objective,
    Point,
    State,
    Step,
    damped_direction,
    line_descent,
    natural_steps,
)
from .corrections import CorrectionState, corrected_steps
from .damping import DampingState, damped_steps
from .newton import NewtonState, newton_steps

_MU_OF_NGD = 100 * CHOLESKY_FLOOR
"""This is as little as Cholesky's factorisation bears with a margin."""


@dataclass(frozen=True, kw_only=True)
class _Natural(Method[State]):
    damping: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        if self.damping is not None:
            object.__setattr__(self, "damping", positive_number(self.damping, "damping", or_zero=True))
        if self.step is not None:
            object.__setattr__(self, "step", positive_number(self.step, "step"))

    def _prepare(self, objective: Objective) -> None:
        objective.check_memory(square=self.damping == 0)


_Adaptive = DampingState | NewtonState | CorrectionState


@dataclass(frozen=True, kw_only=True)
class ENGD(_Natural[_Adaptive]):
    """Energy natural gradient descent: θ ← θ − step·(G + damping·I)⁺g.

    An iteration with N rows and P parameters costs about N·P² operations, or N²·P if that is less.

    Args:
        damping: By default it adapts, and nothing needs tuning.
        step: With a fixed `damping` and no `step`, the best of the lengths 2⁻ᵏ, k = 0..30, is taken.

    Examples:
        >>> engd.least_squares(lambda theta: theta**2 - 2, [1.0], engd.ENGD(damping=0, step=1)).x.round(8)
        array([1.41421356])
    """

    @classmethod
    def paper(cls) -> "ENGD":
        """Return the rule of Müller and Zeinhofer (2023): least squares on G, and a grid of lengths."""
        return cls(damping=0)

    def _steps(self, objective: Objective, start: Point, state: _Adaptive | None, tol: float) -> Iterator[Step]:
        if self.damping is not None:
            return natural_steps(objective, start, self.damping, self.step)
        are_equations_on_meshes = objective.is_piecewise and objective.minimum == 0
        if self.step is None and are_equations_on_meshes and not isinstance(state, NewtonState):
            return corrected_steps(objective, start, state if isinstance(state, CorrectionState) else CorrectionState())
        if self.step is None and (objective.is_piecewise or (objective.is_linear and objective.squares_only)):
            return newton_steps(objective, start, state if isinstance(state, NewtonState) else NewtonState())
        state = state if isinstance(state, DampingState) else DampingState()
        return damped_steps(objective, start, state, self.step or 1.0, tol)

    def _restart(self, state: _Adaptive, factor: float, least: float) -> _Adaptive:
        return state.restarted(factor, least) if isinstance(state, DampingState) else NewtonState()


class FixedENGD(ENGD):
    """`ENGD()` as an optimiser alone: it implies `adapt=False`."""


@dataclass(frozen=True, kw_only=True)
class NGD(_Natural[DescentState]):
    """Natural gradient descent: ENGD with the L² metric ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩ in the place of G.

    That metric says nothing of the right length, so by default a line search finds it.

    Args:
        damping, step: As for `ENGD`.
    """

    def _steps(self, objective: Objective, start: Point, state: DescentState | None, tol: float) -> Iterator[Step]:
        def direction(point: Point, *_: Array) -> Array:
            linear = objective.linearise(point, l2=True)
            return damped_direction(linear, _MU_OF_NGD * linear.units)

        if self.damping is not None:
            yield from natural_steps(objective, start, self.damping, self.step, l2=True)
        elif self.step is None:
            yield from line_descent(objective, start, state, direction)
        else:
            while True:
                yield Step(start := objective.evaluate(start.theta + self.step * direction(start)))
