"""What the next round may take, in work and in memory, and which plan makes the most of that."""

from collections.abc import Iterable
from math import inf, log, log10
from typing import NamedTuple

from .._backend import SOLVE_ROUNDING
from .._cells.price import MOST_FLOATS
from .._evidence.verdict import ACCURATE
from .._work import MOST_WORK, worth
from .refinement import NextMesh
from .rounds import Round

_LEAST_GAIN = 0.8
"""A round must promise to shrink the error by this factor."""
_MARGIN, _WORK_FOR_MARGIN = 0.7, MOST_WORK / 3
"""So much work may take the error down to this share of that of a success, as the estimate has an error too."""
_MORE_MEMORY = 1.6
"""A mesh may take so many times the usual limit, for the sake of a success."""
_MEMORY_POWER = 0.8
"""Memory grows with about this power of the work."""
_ROUND_WORK = 0.05
"""Any round takes so much more, for Python's own time."""
_LONG_ROUND, _AIM = 1.0, ACCURATE / 3
"""After a round of so much work that is no safe success, the next aims no further than at this error."""
_MOST_GROWTH = 5.0
"""A promise is trusted for so many times the last round's work. Halving a cell often shows a singularity in it."""


class Allowance(NamedTuple):
    """A `tol` of 0 lifts its limits."""

    last: Round
    spent: float
    tol: float

    @property
    def _is_safe(self) -> bool:
        return self.last.error <= _MARGIN * ACCURATE

    @property
    def floats(self) -> float:
        return MOST_FLOATS * (1 if self._is_safe else _MORE_MEMORY) if self.tol else inf

    def may_fit(self, plan: NextMesh) -> bool:
        return bool(plan.growth**_MEMORY_POWER * self.last.floats <= self.floats)

    def is_worth(self, plan: NextMesh) -> bool:
        """Beyond a success, a plan that promises a part of a digit is worth only that part of the work."""
        allowed = worth(self.last.error * plan.gain) * min(-log10(plan.gain), 1.0)
        if not self._is_safe:
            allowed = MOST_WORK if self.last.error > ACCURATE else _WORK_FOR_MARGIN
        return plan.gain < _LEAST_GAIN and (not self.tol or self.spent + plan.growth * self.last.work <= allowed)

    def best_of(self, plans: Iterable[NextMesh]) -> NextMesh:
        """Return the one whose error falls with the highest power of all work so far."""
        work = self.last.work
        aim = _AIM if work > _LONG_ROUND and not self._is_safe else max(self.tol, SOLVE_ROUNDING) / 2

        def merit(plan: NextMesh) -> float:
            planned = plan.growth * work + _ROUND_WORK
            doubt = max(planned / (_MOST_GROWTH * (work + _ROUND_WORK)), 1.0)
            gain = max(plan.gain, aim / self.last.error)
            return -log(gain) / log(1 + doubt * planned / (self.spent + _ROUND_WORK))

        return max(plans, key=merit)
