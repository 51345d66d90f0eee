"""The loop of hp-adaptivity: whether to go on to finer meshes, and how much finer they can be."""

from math import inf, sqrt
from typing import NamedTuple

from .._adaptivity.phase import Stop
from .._assembly.assembler import Assembler
from .._backend import AMPLIFIED_ROUNDING, EPS
from .._core import Status
from .._resumable import resumable
from .._work import Work, worth
from .indicators import NOISE_LEVEL, CellIndicators
from .price import fits_in_memory, price
from .transfer import Meshes

ROUND_OFF = 20 * EPS
"""Only chance could lower a smaller indicator."""
BELOW_TOL = 1e-2
"""The last refinement aims at this share of `tol`, so that it is the last."""
NO_MEMORY = "a finer mesh would not fit in memory"

_REDUCTIONS = (1e-3, 1e-2, 1e-1)
"""A refinement aims at the first of these factors on the error that it can afford. Beyond, rates of decay mislead."""
_ASYMPTOTIC = 1e-3
"""Below this error they mislead less."""
_LONGEST_REDUCTIONS = {1: 1e-6, 2: 1e-4, 3: 1e-3}
"""By dimension, the factor that is then tried first. The next lies halfway to the usual ones."""
_IMBALANCE_PER_ERROR = 10
"""If the imbalance is so many times the indicator, it is the one that says how many digits are right."""
_SLIGHT_WORK = 0.05
"""A step that adds this share to the work so far is worth taking for any digit."""
_LEAST_SHARE_OF_PRICE = 0.7
"""A finer mesh costs at least this share of the last, even if many degrees fall."""
_PATIENCE, _PATIENCE_IF_ROUGH = 2, 5
"""The refinements that may fail to halve the indicator."""


@resumable
class Refiner(NamedTuple):
    """What the loop remembers from one set of meshes to the next."""

    work: Work = Work()
    least_error: float = inf
    idle: int = 0
    """The refinements since that was last halved."""
    search_work: float = 0.0
    """What went into easier problems and failed attempts. It turns on luck, so it doesn't count against the digits."""

    def charged(self, work: float) -> "Refiner":
        return self._replace(work=self.work.after(work))

    def for_another_problem(self) -> "Refiner":
        return Refiner(self.work, search_work=self.work.spent)

    def without_errors(self) -> "Refiner":
        """Return it with the earlier indicators forgotten."""
        return self._replace(least_error=inf, idle=0)

    def after(self, error: float) -> "Refiner":
        """Return it with the indicator of one more set of meshes."""
        if error < self.least_error / 2:
            return self._replace(least_error=error, idle=0)
        return self._replace(idle=self.idle + 1)

    def is_idle(self, error: float) -> bool:
        """Return whether refinement has stopped lowering this indicator."""
        return self.idle >= (_PATIENCE_IF_ROUGH if error > AMPLIFIED_ROUNDING else _PATIENCE)

    def stop(self, error: float, tol: float) -> Stop | None:
        """Return the reason to stop at this indicator, whatever a finer mesh would cost."""
        is_idle = self.is_idle(error)
        if error <= max(tol, ROUND_OFF) or (is_idle and error < NOISE_LEVEL):
            return Stop(Status.converged)
        if is_idle:
            return Stop(Status.stalled, f"refinement no longer lowered the cells' indicator, {error:.0e}")
        return None

    def next_meshes(self, assembler: Assembler, found: CellIndicators, tol: float, iterations: float) -> Meshes | Stop:
        """Return the finest meshes on which so many iterations are affordable, or the reason to stop refining."""
        if stop := self.stop(found.error, tol):
            return stop
        statement = found.statement
        least_work = _LEAST_SHARE_OF_PRICE * price(statement, found.meshes).work
        true_error = max(found.error * found.amplification, found.imbalance / _IMBALANCE_PER_ERROR)
        for reduction in _reductions(found):
            reason = "more digits would take much longer (tol=0 asks for them)"
            spare_work = self._work_for(reduction * true_error, tol)
            if spare_work < least_work:
                continue
            meshes = found.refined(max(reduction * found.error, BELOW_TOL * max(tol, ROUND_OFF)))
            if meshes == found.meshes:
                reason = "no cell can be refined further"
                break
            work, floats = price(statement, meshes)
            if not fits_in_memory(assembler, floats, tol):
                reason = NO_MEMORY
            elif iterations * work <= spare_work:
                return meshes
        return Stop(Status.stalled, f"the cells' indicator is {found.error:.0e}, and {reason}")

    def _work_for(self, error: float, tol: float) -> float:
        """Return how much more work it is worth to reach this error."""
        if not tol:
            return self.work.left
        spent = self.work.spent - self.search_work
        return min(max(worth(error) - spent, _SLIGHT_WORK * self.work.spent), self.work.left)


def _reductions(found: CellIndicators) -> list[float]:
    """Return the factors on the error to aim at, the boldest first."""
    reductions = set(_REDUCTIONS)
    if found.error < _ASYMPTOTIC:
        longest = _LONGEST_REDUCTIONS[max(mesh.dimension for mesh in found.meshes.values())]
        reductions |= {longest, sqrt(longest * min(_REDUCTIONS))}
    return sorted(reductions)
