"""The phase on cells: solve, then refine, with continuation where Newton's steps need it."""

from math import inf, sqrt
from typing import NamedTuple

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Restart, Stop
from .._assembly.discretisation import Discretisation
from .._assembly.suitability import clips_exactly
from .._assembly.weights import stiffened
from .._core import Status
from .._resumable import resumable
from .._work import MOST_WORK
from .continuation import ROUGH_IMBALANCE, Homotopy, first_stage
from .indicators import Indicators, Resolution, resolution_of
from .price import price
from .refinement import BELOW_TOL, ROUND_OFF, Refiner
from .transfer import meshes_of

PENALTY_RISE = 100.0
"""The penalty on equations beside a fit is kept so far above the inverse of their violation."""
MOST_PENALTY = 1e14
"""It makes rows of 1e7 times the size, which QR bears."""

_MOST_RISE_IF_NONLINEAR = 1e4
"""Newton's steps must be able to follow a rise of the penalty."""
_PENALTY_GAIN = 10
"""Such a fall of the violation shows that the penalty was its cause. A smaller rise of the penalty is not made."""
_MOST_ITERATIONS, _MOST_ITERATIONS_OF_FIT = 15, 60
"""On one objective. A fit gets more, as it has no easier problem to turn to."""


@resumable
class Piecewise(NamedTuple):
    start: Discretisation | None = None
    """The first one, at which continuation would begin, until it has."""
    refiner: Refiner = Refiner()
    may_give_up: bool = False
    """Whether there are other models to turn to, where cells do badly."""
    has_given_up: bool = False
    homotopy: Homotopy | None = None
    is_first: bool = True
    """Whether it is still on its first objective."""
    violation: float = inf
    """That of the equations beside a fit, when their penalty last rose."""
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> tuple["Piecewise", Restart | Stop | None]:
        statement = now.statement
        work = price(statement, meshes_of(statement, now.discretisation.approximation)).work
        phase = self._replace(refiner=self.refiner.charged(work))
        most_iterations = _MOST_ITERATIONS_OF_FIT if statement.is_fit else _MOST_ITERATIONS
        action = None
        if now.ended or now.reviews >= most_iterations:
            phase, action = phase._replace(is_first=False)._after_newton(now, self.is_first)
        if not isinstance(action, Stop) and phase.refiner.work.left < work:
            return phase, Stop(Status.stopped)
        return phase, action

    def _after_newton(self, now: Diagnostics, is_first: bool) -> tuple["Piecewise", Restart | Stop]:
        found = resolution_of(now, self.refiner.least_error)
        anew = self._replace(refiner=self.refiner.for_another_problem())
        if self.start and (is_first or found.is_wrong) and (easier := first_stage(now, found, self.start, is_first)):
            return anew._replace(start=None, homotopy=Homotopy(easier)), Restart(easier)

        if self.homotopy:
            is_new = self.refiner.least_error == inf
            if is_new and now.tol and self.refiner.work.spent > MOST_WORK:
                return self, Stop(Status.stalled, "continuation used up its allowance of work")
            homotopy, action = self.homotopy.review(now, found, is_new)
            if action:
                return anew._replace(homotopy=homotopy), action

        is_lost = found.is_wrong or (found.is_unconverged and found.imbalance > ROUGH_IMBALANCE)
        if is_lost and self.may_give_up and not now.statement.is_fit:
            return self._give_up()
        return self._refine(now, found)

    def _give_up(self) -> tuple["Piecewise", Stop]:
        return self._replace(has_given_up=True), Stop(Status.stalled)

    def _refine(self, now: Diagnostics, found: Resolution) -> tuple["Piecewise", Restart | Stop]:
        """Go on to finer meshes, to a larger penalty, or to both."""
        phase, error, stiffer = self, found.indicators.error, None
        factor, violation = self._stiffening(now) if now.statement.is_fit else (1.0, 0.0)
        if factor > 1:
            phase = self._replace(violation=violation)
            found = found._replace(discretisation=stiffened(now.statement, found.discretisation, factor))
            stiffer = Restart(found.discretisation)
            if error < violation or error <= max(now.tol, ROUND_OFF):
                return phase, stiffer

        phase = phase._replace(refiner=self.refiner.after(error))
        if stop := phase.refiner.stop(error, now.tol):
            return phase, stop
        if self.may_give_up and _needs_scattered_cells(found.indicators, now.tol):
            return phase._give_up()
        # From the solution on the last meshes, a nonlinear problem takes two iterations, if it took so many there.
        iterations = 2 if now.statement.is_nonlinear and now.progress.steps > 1 else 1
        meshes = phase.refiner.next_meshes(now.assembler, found.indicators, now.tol, iterations)
        if isinstance(meshes, Stop):
            return phase, stiffer or meshes
        return phase, Restart(found.on(meshes))

    def _stiffening(self, now: Diagnostics) -> tuple[float, float]:
        """Return the factor on the penalty of the equations beside a fit, and their violation.

        Too small a penalty leaves them loose by its inverse, and too large a one makes their own error pull at the fit.
        """
        statement, penalty, energies = now.statement, now.discretisation.penalty, now.point.energies
        soft_energy = sum(energies[term] for term in statement.soft)
        hard_energy = sum(energy for term, energy in enumerate(energies) if term not in statement.soft)
        violation = sqrt(2 * hard_energy / penalty / now.objective.cells.unit)
        if not violation or not (statement.energies or soft_energy > hard_energy):
            return 1.0, violation

        wanted = PENALTY_RISE / violation
        if violation < self.violation / _PENALTY_GAIN:
            wanted = max(wanted, penalty * PENALTY_RISE)
        if statement.is_nonlinear:
            wanted = min(wanted, penalty * _MOST_RISE_IF_NONLINEAR)
        factor = min(wanted, MOST_PENALTY) / penalty
        return (factor if factor > _PENALTY_GAIN else 1.0), violation


def _needs_scattered_cells(found: Indicators, tol: float) -> bool:
    """Return whether a curved solid would get several cells. Without Gauss rules, they cost more than they gain."""
    curved = [domain for domain in found.meshes if not clips_exactly(domain)]
    return any(len(found.refined(max(tol, found.error * BELOW_TOL))[domain]) > 1 for domain in curved)
