"""The phases on cells: the first mesh, continuation where that can't find the solution, and refinement."""

from math import ceil, inf, isfinite, log, log10, sqrt
from typing import NamedTuple

import numpy as np

from .._core import Status
from .._discretisation import Discretisation, Discretiser, Stream, by_domain, highest_derivatives, stiffened
from .._models import Cells, numbering
from .._resumable import resumable
from .._settings import Continuation, Cost, Meshing, Penalty, Verdict
from .diagnostics import Candidate, Diagnostics
from .effort import Effort
from .growth import as_networks
from .meshing import Resolution, cost, least_degrees, meshes_of, moved_to, suits_mesh
from .phase import Decision, Refinement
from .survey import Surveyor
from .training import Marching, Training
import os
DEBUG = os.environ.get("DBG")


def on_cells(discretiser: Discretiser, start: Refinement, given: tuple[int, ...], kept: dict) -> Refinement:
    """The first meshes, but for those that are `kept`. Fields with no `given` start are level, or nearly."""
    statement, chosen = discretiser.statement, start.chosen
    meshes = {
        domain: kept.get(domain) or Surveyor(statement, domain, fields).first_mesh(least_degrees(statement, fields))
        for domain, fields in by_domain(statement).items()
    }
    # An eigenvalue's or a coefficient's tangent vanishes with its field, so that needs a start of some size.
    level = [] if statement.has_parameters else [statement.index[one] for one in statement.networks if statement.index[one] not in given]
    chosen, theta, *_ = moved_to(statement, chosen, start.theta, meshes, level)
    for index in level if statement.is_nonlinear else []:
        model, rng = chosen.models[index], chosen.random(Stream.RIPPLES, index)
        assert isinstance(model, Cells)
        degrees = np.concatenate(numbering(model.mesh).modes, axis=1).sum(axis=0)
        theta[chosen.layout.spans[index]] = Meshing.ripple * rng.normal(size=model.size) * (degrees <= 2)
    penalty = (Penalty.first_beside_energy if statement.energies else Penalty.first) if statement.is_fit else 1.0
    weights = tuple(penalty if term in statement.equations else weight for term, weight in enumerate(chosen.weights))
    return Refinement(chosen._replace(weights=weights, penalty=penalty, window=1.0, density=1.0, relaxations=()), theta)


def taken_over(discretiser: Discretiser, start: Refinement, given, refines: bool) -> Refinement:
    """From a solution on cells. Its meshes are kept where they still fit their domains."""
    statement, models, kept = discretiser.statement, start.chosen.models, {}
    for domain, fields in by_domain(statement).items():
        meshes = {getattr(models[statement.index[field]], "mesh", None) for field in fields} - {None}
        if len(meshes) == 1 and suits_mesh(domain, mesh := meshes.pop(), least_degrees(statement, fields)):
            kept[domain] = mesh
    return on_cells(discretiser, start, tuple(given), kept)._replace(rebalance=True)


@resumable
class Opening(NamedTuple):
    """Before any step, exchange the starting networks for cells. They are kept to fall back on."""

    training: Training
    given: tuple[int, ...]
    """The unknowns whose start is a guess or an earlier solution."""
    interval: float = 0
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        start = on_cells(now.discretiser, Refinement(now.chosen, now.theta), self.given, {})
        phase = Piecewise(self.training, Candidate(now.chosen, now.theta, inf), Candidate(start.chosen, start.theta, inf))
        if now.statement.is_nonlinear:
            objective = now.discretiser.objective(start.chosen, start.theta)
            if not isfinite(objective.evaluate(objective.theta0).energy):
                return phase.fall_back(now, None)
        return phase, start


def _is_unconverged(now: Diagnostics, found: Resolution) -> bool:
    floor = Meshing.rounding * now.reference
    return now.statement.is_nonlinear and not now.progress.decrement <= max(Continuation.unconverged * found.imbalance, floor)


def _is_wrong(now: Diagnostics, found: Resolution) -> bool:
    """Whether the fields are resolved, and yet the equations don't hold: a minimum that is no solution."""
    floor = max(Continuation.unexplained * found.error, Continuation.least_wrong)
    return now.statement.is_nonlinear and not now.statement.is_fit and found.imbalance > floor


@resumable
class Piecewise(NamedTuple):
    training: Training
    fallback: Candidate | None
    """The networks to fall back on."""
    start: Candidate | None = None
    """On the first meshes, for continuation to begin at, until it has."""
    work: float = 0.0
    """In rough seconds."""
    is_first: bool = True
    has_returned: bool = False
    """From a detour by networks."""
    solved: Candidate | None = None
    """During continuation: the last easier problem that was solved, or with a score of inf the start."""
    stride: float = 0.0
    rounds: int = 0
    """Of refinement at this stage of the continuation, or since the error last fell."""
    least_error: float = inf
    violation: float = inf
    """Of the equations beside a fit, when their penalty last rose."""
    reason: str = ""
    """Why refinement ended short of `tol`."""
    interval: float = 1
    incumbent: Candidate | None = None

    def review(self, now: Diagnostics) -> Decision:
        statement = now.statement
        self = self._replace(work=self.work + cost(statement, meshes_of(statement, now.chosen))[0])
        most = Continuation.most_iterations[statement.is_fit]
        if DEBUG and int(DEBUG) > 1: print("   it", now.reviews, now.progress.best_energy, now.progress.state)
        if not now.ended and now.reviews < most:
            return self, None
        found = Resolution(now)
        if DEBUG:
            import time; print(f"{time.perf_counter()%1000:.2f} w={self.work:.2f} it={now.progress.steps}", [m.describe() for m in now.chosen.models][:1], len(now.theta), f"err={found.error:.1e} imb={found.imbalance:.1e} pen={now.chosen.penalty:.0e}", [f"{g:.2g}" for g in now.chosen.relaxations], [f"{getattr(m,'scale',0):.2g}" for m in found.chosen.models])
        is_wrong = _is_wrong(now, found)
        if self.start and (self.is_first or is_wrong) and (decision := self._relax(now, found)):
            return decision
        self = self._replace(is_first=False)
        if self.solved and (decision := self._continue(now, found)):
            return decision
        if self.fallback and not statement.is_fit and (is_wrong or (_is_unconverged(now, found) and found.imbalance > Continuation.rough)):
            return self.fall_back(now, now.better(None))
        return self._refine(now, found)

    def _relax(self, now: Diagnostics, found: Resolution) -> Decision | None:
        """Start again on an easier problem, if this one has a layer that the mesh misses, or Newton's steps got lost."""
        assert self.start
        statement = now.statement
        scales = (now.objective if self.is_first else now.discretiser.objective(*self.start[:2])).cells.scales
        if statement.is_fit or statement.has_parameters or (self.is_first and found.imbalance < Continuation.resolved):
            return None
        is_lost = statement.is_nonlinear and (_is_wrong(now, found) or _is_unconverged(now, found) or found.imbalance > Continuation.first_lost)
        factors = [1.0] * len(statement.terms)
        waves = {term for domain, fields in by_domain(statement).items() for term in scales.inner if set(statement.fields[term]) & set(fields) and any(Surveyor(statement, domain, fields).wavenumbers(term))}
        for term in set(scales.inner) - waves:
            if highest_derivatives(statement.programs[term]):
                factors[term] = max(float(scales.peclet(term).max()) / Continuation.first_peclets[statement.is_nonlinear], Continuation.least_first * is_lost, 1.0)
        if max(factors) == 1 or not (is_lost or max(factors) * Continuation.first_peclets[statement.is_nonlinear] > Continuation.least_peclet):
            return None
        start = self.start._replace(chosen=self.start.chosen._replace(relaxations=tuple(factors)))
        return self._replace(is_first=False, start=None, solved=start, rounds=0, least_error=inf, stride=Continuation.stride), Refinement(start.chosen, start.theta)

    def _continue(self, now: Diagnostics, found: Resolution) -> Decision | None:
        """None once the problem itself is roughly solved."""
        assert self.solved
        statement, solved, is_start = now.statement, self.solved, self.solved.score == inf
        if now.tol and self.work > Cost.most and self.least_error == inf:
            return self.end(now, Status.stalled, "continuation used up its allowance of work")
        limit = Continuation.surely_lost if is_start else max(Continuation.lost, Continuation.lost_ratio * solved.score)
        is_new = self.least_error == inf
        if (is_new and (not found.imbalance < limit or _is_unconverged(now, found))) or (not is_new and _is_wrong(now, found)):
            if is_start and self.rounds < Continuation.most_rounds:
                factors = tuple(own * Continuation.first_retreat if own > 1 else own for own in solved.chosen.relaxations)
                solved = solved._replace(chosen=solved.chosen._replace(relaxations=factors))
                return self._replace(solved=solved, rounds=self.rounds + 1), Refinement(solved.chosen, solved.theta)
            taken = max(np.divide(solved.chosen.relaxations, now.chosen.relaxations))
            if is_start or sqrt(taken) < Continuation.shortest_stride:
                return self.end(now, Status.stalled, "continuation from an easier problem lost its way")
            return self._onwards(solved, sqrt(taken))
        if max(now.chosen.relaxations) == 1:
            return None
        meshes = found.sharpened(max(Continuation.sharp, found.imbalance * Continuation.sharp / Continuation.rough))
        if not self._fits(now, meshes):
            return self.end(now, Status.stalled, "a finer mesh would not fit in memory")
        chosen, theta, *_ = moved_to(statement, found.chosen, found.theta, meshes)
        if meshes != found.meshes and found.imbalance > Continuation.rough and self.rounds < Continuation.most_rounds:
            return self._replace(rounds=self.rounds + 1), Refinement(chosen, theta)
        is_easy = now.progress.steps <= Continuation.few_iterations and not self.rounds
        longest = Continuation.longest_stride if meshes == found.meshes else Continuation.stride
        stride = min(self.stride * (Continuation.quickening if is_easy else 1.0), longest)
        return self._onwards(Candidate(chosen, theta, found.imbalance), stride)

    def _onwards(self, solved: Candidate, stride: float) -> Decision:
        rest = max(solved.chosen.relaxations)
        stages = ceil(log(rest) / log(stride))
        factors = tuple(max(own / rest ** (1 / stages), 1.0) if stages > 1 else 1.0 for own in solved.chosen.relaxations)
        phase = self._replace(solved=solved, stride=stride, rounds=0, least_error=inf)
        return phase, Refinement(solved.chosen._replace(relaxations=factors), solved.theta)

    def _fits(self, now: Diagnostics, meshes: dict) -> bool:
        floats = cost(now.statement, meshes)[1]
        has_room = now.objective.backend.has_room(Cost.memory_margin * floats) and (floats < Cost.most_floats or not now.tol)
        return all(now.discretiser.communicator.gather(has_room))

    def _stiffer(self, now: Diagnostics) -> tuple[float, float]:
        """The factor on the penalty, and the violation. Too small a penalty leaves the equations loose by its
        inverse, and too large a one makes their own error pull at the fit."""
        statement, chosen, point = now.statement, now.chosen, now.point
        soft = sum(point.energies[term] for term in statement.soft)
        hard = sum(energy for term, energy in enumerate(point.energies) if term not in statement.soft)
        violation = sqrt(2 * hard / chosen.penalty / now.objective.cells.unit)
        if not (statement.is_fit and violation and (statement.energies or soft > hard)):
            return 1.0, violation
        wanted = max(Penalty.rise / violation, chosen.penalty * Penalty.rise * (violation < self.violation / Penalty.gain))
        most = Penalty.most if not statement.is_nonlinear else min(Penalty.most, chosen.penalty * Penalty.most_rise)
        factor = min(wanted, most) / chosen.penalty
        return (factor if factor > Penalty.gain else 1.0), violation

    def _refine(self, now: Diagnostics, found: Resolution) -> Decision:
        statement, error, chosen = now.statement, found.error, found.chosen
        factor, violation = self._stiffer(now)
        if factor > 1:
            self, chosen = self._replace(violation=violation), stiffened(statement, chosen, factor)
        tol = max(now.tol, Meshing.round_off)
        if error <= tol or (factor > 1 and error < violation):
            return (self, Refinement(chosen, found.theta)) if factor > 1 else self.end(now, Status.converged)
        has_gained = error < self.least_error / Meshing.clear_gain
        self = self._replace(least_error=error, rounds=0) if has_gained else self._replace(rounds=self.rounds + 1)
        if self.rounds >= Meshing.patience[error > Meshing.rough]:
            if error < Meshing.rounding:
                return self.end(now, Status.converged)
            return self.end(now, Status.stalled, f"refinement no longer lowered the cells' estimated error, {error:.0e}")
        iterations = max(now.progress.steps, 1) if statement.is_nonlinear else 1
        reason = "no cell can be refined further"
        for reduction in Meshing.reductions:
            meshes = found.refined(max(error * reduction, Meshing.below_tol * tol))
            seconds, digits = cost(statement, meshes)[0], -log10(reduction * max(error, found.imbalance / Meshing.imbalances))
            allowance = float(np.exp(np.interp(digits, Cost.digits, np.log(Cost.allowances))))
            if DEBUG: print('    ',reduction,cost(statement, meshes),allowance)
            if meshes == found.meshes:
                break
            if not self._fits(now, meshes):
                reason = "a finer mesh would not fit in memory"
            elif now.tol and self.work + min(iterations, Cost.iterations) * seconds > allowance:
                reason = "more digits would take much longer (tol=0 asks for them)"
            else:
                return self, moved_to(statement, chosen, found.theta, meshes)
        if factor > 1:
            return self, Refinement(chosen, found.theta)
        return self.end(now, Status.stalled, f"the cells' estimated error is {error:.0e}, and {reason}")

    def end(self, now: Diagnostics, status: Status, reason: str = "") -> Decision:
        """Networks get their turn where Newton's steps may merely have started in the wrong place."""
        if self.fallback and self.work < Cost.before_fallback and not now.review.score <= 1:
            return self.fall_back(now, now.better(None))
        return self._replace(reason=reason), status

    def fall_back(self, now: Diagnostics, incumbent: Candidate | None) -> Decision:
        assert self.fallback
        refinement = as_networks(now.discretiser, self.fallback.chosen, self.fallback.theta)
        training = self.training._replace(effort=Effort(incumbent))
        may_return = now.statement.is_nonlinear and not self.has_returned
        return Detour(training) if may_return else training, refinement


@resumable
class Detour(NamedTuple):
    """Networks, whose damped steps find a solution from farther away, until they can hand one back to cells."""

    phase: Training | Marching

    @property
    def interval(self) -> float:
        return self.phase.interval

    @property
    def incumbent(self) -> Candidate | None:
        return self.phase.incumbent

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        has_arrived = isinstance(action, Status) if now.statement.is_fit else now.review.defect < Continuation.handover
        if not (has_arrived and now.chosen.window == 1 and (now.review.score <= 1 or not now.statement.is_fit)):
            assert isinstance(phase, Training | Marching)
            return Detour(phase), action
        here = Candidate(now.chosen, now.theta, now.review.score)
        start = on_cells(now.discretiser, Refinement(now.chosen, now.theta), tuple(range(len(now.chosen.models))), {})
        return Piecewise(Training(self.interval), here, is_first=False, has_returned=True), start
