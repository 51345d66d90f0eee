"""The one measure of work, and what a digit is worth in it.

Work is counted in nominal seconds of one core. It is never timed, so that a run repeats on any machine.
"""

from collections.abc import Mapping
from math import inf, log10
from typing import NamedTuple

import numpy as np

from ._resumable import resumable

_SECONDS_PER_PASS = 1.5e-3
"""Python's own time for one pass through a term, or through a small network's whole objective."""
_SECONDS_PER_BLOCK = 3.5e-4
"""The same for one small dense block, such as a cell's."""
_SECONDS_PER_ENTRY = 2e-8
"""For forming one number of an array."""
_SECONDS_PER_FLOP = 3e-11
"""For one operation inside LAPACK."""

_WORK_FOR_DIGITS = {3: 40, 5: 25, 6: 13, 7: 8, 8: 4, 10: 2.2, 12: 1.6, 14: 1}
"""The work that a solve may reach by default, for the sake of so many digits."""


@resumable
class Work(NamedTuple):
    """A budget of work, with what has been spent of it."""

    spent: float = 0.0
    limit: float = inf

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def after(self, work: float) -> "Work":
        return Work(self.spent + work, self.limit)


def work_of(*, passes: float = 0, blocks: float = 0, entries: float = 0, flops: float = 0) -> float:
    overhead = _SECONDS_PER_PASS * passes + _SECONDS_PER_BLOCK * blocks
    return overhead + _SECONDS_PER_ENTRY * entries + _SECONDS_PER_FLOP * flops


def worth(error: float, by_digits: Mapping[int, float] = _WORK_FOR_DIGITS) -> float:
    """Return what it is worth to reach this error, by interpolation in a table."""
    logarithms = np.log(list(by_digits.values()))
    return float(np.exp(np.interp(-log10(error), list(by_digits), logarithms)))
