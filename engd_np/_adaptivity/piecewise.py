"""The phases on cells: solve, then refine, with continuation or networks where Newton's steps need them."""

from functools import partial
from math import inf, isfinite, sqrt
from typing import NamedTuple

from .._core import Status
from .._discretisation import clips_exactly, stiffened
from .._methods import NewtonState
from .._resumable import resumable
from .._settings import Continuation, Cost, Meshing, Newton, Penalty
from .continuation import Homotopy, first_stage
from .cost import finer_meshes, has_room, price
from .diagnostics import Candidate, Diagnostics
from .effort import Effort
from .growth import as_networks
from .meshing import elevated, meshes_of, moved_to, on_cells
from .phase import Decision, Refinement
from .resolution import Resolution
from .training import Training


@resumable
class Opening(NamedTuple):
    """Before any step, exchange the starting networks for cells. They are kept to fall back on."""

    training: Training
    given: tuple[int, ...]
    """The unknowns whose start is a guess or an earlier solution."""
    interval: float = 0
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        start = on_cells(now.statement, Refinement(now.chosen, now.theta), self.given)
        statement = now.statement
        is_guessed = any(statement.index[field] in self.given for field in statement.networks)
        if statement.has_parameters and not (statement.is_fit or is_guessed):
            start = elevated(start)._replace(state=NewtonState(held=Newton.held))
        networks, cells = Candidate(now.chosen, now.theta, inf), Candidate(start.chosen, start.theta, inf)
        phase = Piecewise(self.training, networks, cells)
        if now.statement.is_nonlinear:
            objective = now.discretiser.objective(start.chosen, start.theta)
            if not isfinite(objective.evaluate(objective.theta0).energy):
                return phase.fall_back(now, None)
        return phase, start


@resumable
class Piecewise(NamedTuple):
    training: Training
    fallback: Candidate | None
    """The networks to fall back on."""
    start: Candidate | None = None
    """On the first meshes, for continuation to begin at, until it has."""
    homotopy: Homotopy | None = None
    work: float = 0.0
    """In rough seconds."""
    most_work: float = inf
    is_first: bool = True
    has_returned: bool = False
    """From a detour by networks."""
    least_error: float = inf
    idle: int = 0
    """Refinements since that error last made a clear gain."""
    violation: float = inf
    """Of the equations beside a fit, when their penalty last rose."""
    reason: str = ""
    """Why refinement ended short of `tol`."""
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        statement = now.statement
        self = self._replace(work=self.work + price(statement, meshes_of(statement, now.chosen)).seconds)
        if not now.ended and now.reviews < Continuation.most_iterations[statement.is_fit]:
            return self, None
        found, is_first, self = Resolution(now, self.least_error), self.is_first, self._replace(is_first=False)
        if self.start and (is_first or found.is_wrong) and (easier := first_stage(now, found, self.start, is_first)):
            homotopy = Homotopy(Candidate(easier.chosen, easier.theta, inf))
            return self._replace(start=None, homotopy=homotopy, least_error=inf), easier
        if self.homotopy:
            if now.tol and self.work > Cost.most and self.least_error == inf:
                return self._end(now, Status.stalled, "continuation used up its allowance of work")
            homotopy, stage = self.homotopy.review(now, found, is_new=self.least_error == inf)
            if isinstance(stage, str):
                return self._end(now, Status.stalled, stage)
            if stage:
                return self._replace(homotopy=homotopy, least_error=inf), stage
        is_lost = found.is_wrong or (found.is_unconverged and found.imbalance > Continuation.rough)
        if is_lost and self.fallback and not statement.is_fit:
            return self.fall_back(now, now.better(None))
        return self._refine(now, found)

    def _stiffening(self, now: Diagnostics) -> tuple[float, float]:
        """The factor on the penalty of the equations beside a fit, and their violation.

        Too small a penalty leaves them loose by its inverse, and too large a one makes their own error pull at the fit.
        """
        statement, penalty, energies = now.statement, now.chosen.penalty, now.point.energies
        hard = sum(energy for term, energy in enumerate(energies) if term not in statement.soft)
        violation = sqrt(2 * hard / penalty / now.objective.cells.unit)
        if not (violation and (statement.energies or sum(energies[term] for term in statement.soft) > hard)):
            return 1.0, violation
        wanted = max(Penalty.rise / violation, penalty * Penalty.rise * (violation < self.violation / Penalty.gain))
        factor = min(wanted, Penalty.most, penalty * Penalty.most_rise if statement.is_nonlinear else inf) / penalty
        return (factor if factor > Penalty.gain else 1.0), violation

    def _refine(self, now: Diagnostics, found: Resolution) -> Decision:
        error, start, stiffer = found.error, found.start, None
        factor, violation = self._stiffening(now) if now.statement.is_fit else (1.0, 0.0)
        if factor > 1:
            self = self._replace(violation=violation)
            start = stiffer = start._replace(chosen=stiffened(now.statement, start.chosen, factor))
        if error <= max(now.tol, Meshing.round_off) or (stiffer and error < violation):
            return (self, stiffer) if stiffer else self._end(now, Status.converged)
        has_gained = error < self.least_error / Meshing.clear_gain
        self = self._replace(least_error=error, idle=0) if has_gained else self._replace(idle=self.idle + 1)
        if self.idle >= Meshing.patience[error > Meshing.rough]:
            if error < Meshing.rounding:
                return self._end(now, Status.converged)
            return self._end(now, Status.stalled, f"refinement no longer lowered the cells' indicator, {error:.0e}")
        scattered = [domain for domain in found.meshes if self.fallback and not clips_exactly(domain)]
        if any(len(found.refined(max(now.tol, error * Meshing.below_tol))[domain]) > 1 for domain in scattered):
            return self.fall_back(now, now.better(None))  # several such cells cost more than they gain
        finer = self._finer(now, found, start)
        if isinstance(finer, Refinement):
            return self, finer
        reason = f"the cells' indicator is {error:.0e}, and {finer}"
        return (self, stiffer) if stiffer else self._end(now, Status.stalled, reason)

    def _finer(self, now: Diagnostics, found: Resolution, start: Refinement) -> Refinement | str:
        statement = now.statement
        iterations = min(max(now.progress.steps, 1), Cost.iterations) if statement.is_nonlinear else 1
        meshes = finer_meshes(statement, found, now.tol, self.work, partial(has_room, now), iterations, self.most_work)
        return meshes if isinstance(meshes, str) else moved_to(statement, start, meshes)

    def _end(self, now: Diagnostics, status: Status, reason: str = "") -> Decision:
        """Networks get their turn where Newton's steps may merely have started in the wrong place."""
        may_help = status is Status.stalled or now.statement.is_nonlinear or now.statement.is_fit
        if self.fallback and may_help and self.work < Cost.before_fallback and not self._has_arrived(now):
            return self.fall_back(now, now.better(None))
        return self._replace(reason=reason), status

    def _has_arrived(self, now: Diagnostics) -> bool:
        """Where Newton's steps have settled on an energy, a linearisation on fresh points would only repeat that."""
        is_settled = now.ended is Status.converged
        return (now.validation.review(now.progress.best, with_fit=False) if is_settled else now.review).score <= 1

    def fall_back(self, now: Diagnostics, incumbent: Candidate | None) -> Decision:
        assert self.fallback
        refinement = as_networks(now.discretiser, self.fallback.chosen, self.fallback.theta)
        training = self.training._replace(effort=Effort(incumbent))
        may_return = now.statement.is_nonlinear and not self.has_returned
        return Detour(training) if may_return else training, refinement


@resumable
class Detour(NamedTuple):
    """Networks, whose damped steps find a solution from farther away, until they can hand one back to cells."""

    phase: Training

    @property
    def interval(self) -> float:
        return self.phase.interval

    @property
    def incumbent(self) -> Candidate | None:
        return self.phase.incumbent

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        if now.statement.is_fit:
            has_arrived = isinstance(action, Status) and now.review.score <= 1
        else:
            has_arrived = now.review.defect < Continuation.handover
        if not has_arrived:
            assert isinstance(phase, Training)
            return Detour(phase), action
        here = Candidate(now.chosen, now.theta, now.review.score)
        start = on_cells(now.statement, Refinement(now.chosen, now.theta), range(len(now.chosen.models)))
        return Piecewise(Training(self.interval), here, is_first=False, has_returned=True), start
