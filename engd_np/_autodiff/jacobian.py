"""The tangents of recorded values: by one reverse pass if they go row by row, and by many passes if not."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Indices, as_slice
from .adjoints import Adjoint, NotRowwiseError
from .parts import Parts, add_at, dense_parts
from .probing import irregular, is_close
from .rowwise import CallBudget, Sweep
from .tape import RecordedCall, Tape, ancestry, backward, forward, units

_FEW_PASSES = 8
"""So many plain passes through a user's function cost less than finding its rows' structure."""
_SHARE_OF_CALLS = 0.3
"""If the one pass needs more of the calls that all plain passes would make, it is the slower."""


class Seed(NamedTuple):
    """Each entry of a call's value, times its weight, is added to the row that owns it. Row −1 is none."""

    call: RecordedCall | None
    weights: Array
    owners: Indices


class Jacobian:
    """The `Tangents` of `count` rows. Nothing is computed until it is needed."""

    def __init__(self, tape: Tape, seeds: Sequence[Seed], count: int) -> None:
        self._tape = tape
        self._backend = tape.backend
        self._count = count
        self._size = len(tape.theta.value)
        self._seeds = [(call, Adjoint(weights, owners)) for call, weights, owners in seeds if call]
        self._calls = ancestry(call for call, _ in self._seeds)
        self._passes = min(self._size, count)
        self._allowance = CallBudget(_SHARE_OF_CALLS * self._passes * len(self._calls))
        self._inner: dict[RecordedCall, Array] = {}

    @classmethod
    def of(cls, tape: Tape, call: RecordedCall | None, shape: tuple[int, ...]) -> "Jacobian":
        """Return the Jacobian with a row for each entry of a call's value."""
        rows = np.arange(prod(shape)).reshape(shape)
        return cls(tape, [Seed(call, tape.backend.xp.ones(shape), rows)], rows.size)

    @cached_property
    def parts(self) -> Parts:
        with self._backend.guard(), np.errstate(all="ignore"):
            return self._in_one_pass() or self._by_passes()

    def _in_one_pass(self) -> Parts | None:
        if self._passes <= _FEW_PASSES:
            return None
        # autograd reports a missing or unfit rule in any of these ways.
        with suppress(NotRowwiseError, RecursionError, NotImplementedError, TypeError, ValueError, AssertionError):
            sweep = Sweep(self._tape.theta, self._count, self._backend, self._allowance, self._tangents_of)
            for call, adjoint in self._seeds:
                sweep.add(call, adjoint)
            parts = sweep.run(self._calls)
            # Going backwards, the branch that a `where` didn't take can leave 0·NaN.
            arrays = (array for part in parts.parts for array in part[2:] if array is not None)
            if abs(float(sum((array.sum() for array in arrays), self._backend.xp.zeros(())))) < inf:
                return parts
        return None

    def _tangents_of(self, call: RecordedCall) -> Array:
        """Return those of a value that the rows share."""
        if call not in self._inner:
            inner = Jacobian.of(self._tape, call, call.shape)
            inner._allowance = self._allowance
            inner._inner = self._inner
            parts = inner._in_one_pass()
            if not parts:
                self._allowance.spend(_SHARE_OF_CALLS * inner._passes * len(inner._calls))
            self._inner[call] = (parts or inner._by_passes()).formed()
        return self._inner[call]

    def _by_passes(self) -> Parts:
        """Use the mode that takes fewer passes, unless a rule is missing. Reverse rules are the less reliable."""
        what = f"a model that isn't row by row, with {self._count:,} rows and {self._size:,} parameters,"
        self._backend.require(2 * self._size * self._count, what, "use fewer of either")
        matrix = None
        modes = [self._forwards, self._backwards]
        for passes in modes if self._size <= self._count else reversed(modes):
            try:
                matrix = passes()
            except (NotImplementedError, ValueError, AssertionError) as error:
                failure = error
            else:
                if passes == self._forwards or self._agrees_with_forward_rules(matrix):
                    break
        if matrix is None:
            raise failure
        return dense_parts(matrix, self._backend)

    def _agrees_with_forward_rules(self, matrix: Array) -> bool:
        direction = self._backend.asarray(irregular(self._size))
        with suppress(NotImplementedError):
            return is_close(self._backend.matmul(matrix.T, direction), self._forward(direction))
        return True

    def _forwards(self) -> Array:
        return self._backend.xp.stack(list(map(self._forward, units(self._size, self._backend))))

    def _backwards(self) -> Array:
        return self._backend.xp.stack(list(map(self._backward, units(self._count, self._backend))), axis=1)

    @cached_property
    def _rows(self) -> list[Any]:
        """That of each entry of each seed. One more row takes those of nobody."""
        owners = (np.broadcast_to(adjoint.owners, call.shape).ravel() for call, adjoint in self._seeds)
        return [as_slice(rows % (self._count + 1)) for rows in owners]

    def _forward(self, direction: Array) -> Array:
        tangents = forward(self._calls, {self._tape.theta: direction})
        total = self._backend.xp.zeros(self._count + 1)
        for rows, (call, adjoint) in zip(self._rows, self._seeds, strict=True):
            add_at(total, rows, (adjoint.weights * tangents[call]).ravel(), self._backend)
        return total[:-1]

    def _backward(self, weights: Array) -> Array:
        padded = self._backend.xp.concatenate([weights, self._backend.xp.zeros(1)])
        seeds = [(call, adjoint.weights * padded[adjoint.owners]) for call, adjoint in self._seeds]
        return backward(self._calls, seeds, self._tape.theta)

    def gradient(self, weights: Array) -> Array:
        """Return that of the weighted sum of the rows, by one plain reverse pass if that works."""
        with suppress(NotImplementedError, ValueError, AssertionError), self._backend.guard():
            found = self._backward(weights)
            if bool(self._backend.xp.isfinite(found).all()):
                return found
        return self.parts.vjp(weights)

    def fill(self, out: Array, block: slice) -> None:
        self.parts.fill(out, block)

    def vjp(self, weights: Array) -> Array:
        return self.parts.vjp(weights) if "parts" in vars(self) else self.gradient(weights)

    def jvp(self, direction: Array) -> Array:
        return self.parts.jvp(direction)
