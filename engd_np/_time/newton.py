"""When Newton's method in a window has converged, and when it has failed.

It needs no damping, as a shorter window brings the solution as near as it must be.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")

FIRST_ITERATIONS = 3
"""In these it may be finding its way, so they need not contract."""

CONTRACTION = 1 / 3
"""If an iteration leaves more of the last one's error, it has met rounding, or a shorter window is quicker."""
_MOST_ITERATIONS = 12
_MOST_ITERATIONS_FROM_GUESS = 100
"""At the start, algebraic fields have only a guess, which no shorter window improves."""


@dataclass(frozen=True)
class NewtonOutcome(Generic[T]):
    result: T
    is_accurate: bool
    contraction: float
    """Its error over that of the last iteration; 0 for the first."""
    may_be_rounding: bool = False
    """Whether its error is so small that rounding could explain it."""


def converged(iterations: Iterator[NewtonOutcome[T]], is_guessed: bool, is_linear: bool = False) -> T | None:
    """Return the result of the first iteration that will do, or None if they end or are too slow."""
    most = _MOST_ITERATIONS_FROM_GUESS if is_guessed else _MOST_ITERATIONS
    for count, iteration in enumerate(islice(iterations, most)):
        is_slow = iteration.contraction > CONTRACTION
        if iteration.is_accurate or (is_slow and iteration.may_be_rounding):
            return iteration.result
        must_contract = is_linear or count >= FIRST_ITERATIONS
        if is_slow and must_contract and not is_guessed:
            break
    return None
