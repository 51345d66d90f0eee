"""The step rule for equations on meshes: Newton's method, damped by its corrections (Deuflhard, 2004).

At θ the correction is δ = −A⁺r. At the trial θ + λδ, the same factors give a simplified correction. The length λ is
accepted if that is shorter than (1 − λ/4)·δ. Both are measured as changes of the unknowns, so no scaling of an
equation can sway the test, and a small residual that hides a large error doesn't pass it.
"""

from collections.abc import Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, Array
from .._core import Factorisation, Linearisation, Objective, Point, Step
from .._resumable import resumable
from .newton import CONTRACTION, ENOUGH, MOST_CHORDS, NOISE, ROUND_OFF, is_as_damped, least_damping

_SHORTEST = 1e-3
"""If no longer share of a correction, or of the unknowns themselves, is accepted, the path leads to a singular A."""
_MOST_CUT = 10
"""A rejected length is divided by at least 2, and by at most this, which is for a trial that isn't finite."""
_SHORTEST_BEFORE_LEAP, FIRST_LEAP = 0.05, 0.5
"""Where a shorter length would be needed, a leap changes the unknowns by this share, whatever the test says."""
_BELOW_TOL = 1e-2
"""Where steps cost little, they leave only this share of `tol`, so that the cells' own error is all that counts."""


@resumable
class CorrectionState(NamedTuple):
    leap: float = 0.0
    """How far to leap over a singular A, in the hope of a better path beyond it. It doubles, so as to leave a cycle."""
    start: Array | None = None
    correction: Array | None = None
    """The θ from which the last step was taken, and the whole correction there."""
    size: float = inf
    """That of the correction."""
    length: float = 1.0
    """The share of it that was taken. If that is 0, the run is lost."""
    is_settled: bool = False
    is_exact: bool = False
    """Whether A was square and regular."""


def corrected_steps(objective: Objective, point: Point, state: CorrectionState) -> Iterator[Step]:
    while state.length and not state.is_settled:
        linear = objective.linearise(point, 0.0)
        if not (isfinite(point.energy) and 0 < linear.reference < inf):
            return
        exact = linear.exact_factor()
        step = (_Exact(linear, exact) if exact else _LeastSquares(linear)).step(state)
        del linear, exact  # the factorisation is the largest thing in memory
        point, state = step.point, step.state
        yield step


def _size_of_unknowns(linear: Linearisation) -> float:
    """Return it in the measure of steps. It is at least 1, their expected size."""
    return max(1.0, linear.length_of(linear.point.theta))


class _Iteration:
    """The steps on one factorisation. `point` follows them, and `size` is that of the last correction."""

    is_exact = False

    def __init__(self, linear: Linearisation, factor: Factorisation) -> None:
        self.linear = linear
        self.objective = linear.objective
        self.point = linear.point
        self._factor = factor
        self._correction = factor.solve(linear.residual, None)
        self.first_size = self.size = self._size_of(self._correction, linear.residual)

    def _size_of(self, correction: Array, residual: Array) -> float:
        """Return the measure of a correction by which convergence is judged."""
        raise NotImplementedError

    def _is_enough(self) -> bool:
        """Return whether the last correction leaves nothing to gain."""
        raise NotImplementedError

    def _may_be_rounding(self) -> bool:
        """Return whether rounding would explain the first correction, if that doesn't contract."""
        raise NotImplementedError

    def _would_repeat(self) -> bool:
        """Return whether new factors would gain nothing, now that the chord steps have stopped gaining."""
        raise NotImplementedError

    def _remaining(self) -> float:
        """Return the distance from a solution that `tol` bounds."""
        raise NotImplementedError

    def step(self, last: CorrectionState) -> Step:
        linear = self.linear
        whole = linear.length_of(self._correction)
        may_be_rounding, leap = self._may_be_rounding(), last.leap
        if may_be_rounding or self._is_enough():
            length = self._take(1.0)
        else:
            length = self._search(whole, _SHORTEST_BEFORE_LEAP if leap else _SHORTEST / max(whole, 1.0))
            if leap and not length:
                length = self._take(min(0.5, leap * _size_of_unknowns(linear) / whole))
                leap *= 2

        is_settled, remaining = may_be_rounding and not length, inf
        if length == 1:
            is_stuck = may_be_rounding and self.first_size > CONTRACTION * last.size
            has_stagnated = self._take_chord_steps()
            is_settled = self._is_enough() or is_stuck or (has_stagnated and self._would_repeat())
            remaining = self._remaining()
        state = CorrectionState(
            leap, linear.point.theta, self._correction, self.first_size, length, is_settled, self.is_exact
        )
        return Step(self.point, state, remaining, True, linear.reference, self.size)

    def _take(self, length: float) -> float:
        """Take a step of this length if it is finite, and return its length, or 0."""
        trial = self.objective.evaluate(self.point.theta + length * self._correction)
        if not isfinite(trial.energy):
            return 0.0
        self.point = trial
        return length

    def _longest(self) -> float:
        """Return the length at which no entry exceeds its own limit."""
        lengths = [1.0]
        for at, most in self.point.step_limits.items():
            if (entry := self.objective.norm(self._correction[at : at + 1])) > most:
                lengths.append(most / entry)
        return min(lengths)

    def _search(self, whole: float, shortest: float) -> float:
        """Take the longest step that is accepted, and return its length, or 0. The `whole` correction is so long."""
        linear, point, correction = self.linear, self.point, self._correction
        predicted = linear.jvp(correction)
        length = self._longest()
        while isfinite(whole) and length >= shortest:
            trial = self.objective.evaluate(point.theta + length * correction)
            if not isfinite(trial.energy):
                length /= _MOST_CUT
                continue
            # The simplified correction is (1 − λ)·δ and a part from the bend. Only the equations can make that.
            from_bend = self._factor.solve(point.change(trial) - length * predicted, None)
            if linear.length_of((1 - length) * correction + from_bend) <= (1 - length / 4) * whole:
                self.point = trial
                return length
            # If the bend grows with λ², this length makes the most progress.
            bend = linear.length_of(from_bend)
            best = length**2 * whole / (2 * bend) if bend > 0 else 0.0
            length = min(max(best, length / _MOST_CUT), length / 2)
        return 0.0

    def _take_chord_steps(self) -> bool:
        """Solve again for what is left, while that contracts. Return whether it has ceased to."""
        for _ in range(MOST_CHORDS):
            residual = self.objective.linearise(self.point, 0.0).residual
            correction = self._factor.solve(residual, None)
            last_size, self.size = self.size, self._size_of(correction, residual)
            if not self.size <= CONTRACTION * last_size:
                return True
            trial = self.objective.evaluate(self.point.theta + correction)
            if not isfinite(trial.energy):
                return True
            self.point = trial
            if self._is_enough():
                break
        return False


class _Exact(_Iteration):
    """A is square and regular, so the corrections go to zero, and nothing but their own length says how far."""

    is_exact = True

    def __init__(self, linear: Linearisation, factor: Factorisation) -> None:
        self._unit = _size_of_unknowns(linear)
        super().__init__(linear, factor)

    def _size_of(self, correction: Array, residual: Array) -> float:
        return self.linear.length_of(correction) / self._unit

    def _is_enough(self) -> bool:
        return self.size <= ROUND_OFF

    def _may_be_rounding(self) -> bool:
        return self.first_size <= NOISE * AMPLIFIED_ROUNDING

    def _would_repeat(self) -> bool:
        return self.size <= max(AMPLIFIED_ROUNDING * self.first_size, AS_GOOD_AS_ZERO)

    def _remaining(self) -> float:
        return self.size / _BELOW_TOL


class _LeastSquares(_Iteration):
    """A residual is left, and θ has modes that A hardly sees. So Newton's decrement ‖A·δ‖ says when to stop."""

    def __init__(self, linear: Linearisation) -> None:
        self._floor = ROUND_OFF * linear.reference
        super().__init__(linear, linear.factor(least_damping(linear.point, linear.reference) * linear.units))

    def _size_of(self, correction: Array, residual: Array) -> float:
        linear = self.linear
        slope = linear.gradient if residual is linear.residual else linear.vjp(residual)
        return sqrt(abs(self.objective.dot(slope, correction)))

    @property
    def _enough(self) -> float:
        return max(self._floor, ENOUGH * self.point.significant_norm)

    def _is_enough(self) -> bool:
        return self.size <= self._enough

    def _may_be_rounding(self) -> bool:
        return self.first_size <= NOISE * self._floor

    def _would_repeat(self) -> bool:
        linear = self.linear
        predicted = linear.jvp(self.point.theta - linear.point.theta)
        return is_as_damped(linear, self.point) and linear.squared_miss(self.point, predicted) <= self._enough**2

    def _remaining(self) -> float:
        return self.point.residual_norm / self.linear.reference
