"""The damped step within bounds, by the active-set method."""

from functools import cached_property

from .._backend import EPS, Array
from .._core import Factorisation, Linearisation, gradient

PINNING_MU = 1e9
"""Under this damping, an entry's move is lost in rounding."""
OVERSHOOT = 4 * EPS
"""It keeps rounding from leaving an entry just short of its bound."""
_MOST_ROUNDS = 40
"""Each change of the active set takes a factorisation, and the next step carries on anyway."""
_MOST_HALVINGS = 10
"""After so many, a bent step stops at the first bound instead."""


class Bounded:
    """Minimises ½‖r + A·s‖² + g₀·s + ½‖damping ∘ s‖² over low ≤ s ≤ high, which includes 0.

    An entry is held at its bound by a damping so large that it can't move, so this serves any form of A.
    Each round lowers the quadratic, and any of them is a sound step.
    """

    def __init__(self, linear: Linearisation, damping: Array, low: Array, high: Array) -> None:
        self._linear = linear
        self._damping = damping
        self._low = low
        self._high = high
        self._xp = linear.objective.backend.xp
        self._last: tuple[Array, Factorisation] | None = None

    @cached_property
    def _pins(self) -> Array:
        return PINNING_MU * (self._damping + self._linear.units)

    def _factor(self, is_held: Array) -> Factorisation:
        if self._last is None or bool((self._last[0] != is_held).any()):
            self._last = is_held, self._linear.factor(self._xp.where(is_held, self._pins, self._damping))
        return self._last[1]

    def _presses(self, step: Array, direction: Array) -> Array:
        """Mark the entries for which going in that direction would leave the bounds at once."""
        return ((step <= self._low) & (direction <= 0)) | ((step >= self._high) & (direction >= 0))

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        linear, xp, squares = self._linear, self._xp, self._damping * self._damping
        residual = 0 * linear.residual if residual is None else residual
        right = residual, remainder
        step = xp.zeros(len(squares))
        is_held = (self._low >= 0) | (self._high <= 0)
        if bool(is_held.any()):  # a gradient may take a pass through the model, and most steps meet no bound
            is_held = self._presses(step, -gradient(linear, *right))
        for _ in range(_MOST_ROUNDS):
            move = xp.where(is_held, 0.0, self._factor(is_held).solve(*right))
            is_inside = not bool(((step + move < self._low) | (step + move > self._high)).any())
            step = step + move if is_inside else self._along(step, move, gradient(linear, *right))
            if is_inside and not bool(is_held.any()):
                break
            right = residual + linear.jvp(step), squares * step + (0.0 if remainder is None else remainder)
            if not is_inside:
                is_held = is_held | self._presses(step, move)
                continue
            presses = self._presses(step, -gradient(linear, *right))
            if not bool((is_held & ~presses).any()):
                break
            is_held = is_held & presses
        return step

    def _along(self, step: Array, move: Array, slope: Array) -> Array:
        """Follow a move that is bent at the bounds as far as it gains, and at least to the first of them."""
        linear, xp = self._linear, self._xp
        room = xp.where(move > 0, self._high, self._low) - step
        to_first_bound = float(xp.where(move == 0, 1.0, room / xp.where(move == 0, 1.0, move)).min()) * (1 + OVERSHOOT)
        length = 1.0
        for _ in range(_MOST_HALVINGS):
            trial = self._clipped(step + length * move)
            change = trial - step
            curved = linear.vjp(linear.jvp(change)) + self._damping * self._damping * change
            if linear.objective.dot(slope + curved / 2, change) < 0:
                return trial
            length /= 2
            if length <= to_first_bound:
                break
        return self._clipped(step + to_first_bound * move)

    def _clipped(self, step: Array) -> Array:
        return self._xp.minimum(self._xp.maximum(step, self._low), self._high)
