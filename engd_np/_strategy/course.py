"""The course of a solve: runs of the loop, with a review between them."""

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

from .._backend import HostArray
from .._objectives import ProblemObjective
from .._solvers import ENGD, Loop, Method, Run, Status, Track
from . import policy, spectral
from .plan import Plan, Workshop, weighted
from .situation import Change, Situation
from .stage import Notes, Snapshot
from .start import settle
from .verdict import Examiner, Review


class _Stage(NamedTuple):
    plan: Plan
    objective: ProblemObjective
    run: Run
    examiner: Examiner
    notes: Notes


class Course:
    """`stage` is replaced whole, so Ctrl-C never leaves a plan with another plan's θ."""

    stage: _Stage

    def __init__(self, workshop: Workshop, method: Method, start: Snapshot | tuple[Plan, HostArray, Notes]) -> None:
        self._workshop, self._method = workshop, method
        if isinstance(start, Snapshot):
            objective = weighted(workshop.objective(start.plan, start.theta0), start.plan)
            method._prepare(objective)
            track = start.track.moved(workshop.backend.asarray)
            run = Run(objective, method, objective.evaluate(track.theta), track)
            self.stage = _Stage(start.plan, objective, run, Examiner(workshop, start.plan), start.notes)
        else:
            self._enter(Change(*start, rebalance=True), None)

    def _enter(self, change: Change, before: Track | None) -> None:
        plan, objective = change.plan, self._workshop.objective(change.plan, change.theta)
        self._method._prepare(objective)
        with self._workshop.backend.threads_for(objective.flops):
            if change.rebalance:
                plan = settle(self._workshop, plan, objective)
            objective = weighted(objective, plan)
            point = objective.evaluate(objective.theta0)
        memory = {}
        if before and change.redamp and "mu" in before.memory:
            jump = sqrt(point.energy / before.best_energy) if objective.squares_only and before.best_energy else 1.0
            memory["mu"] = min(1e-2, max(before.memory["mu"], 1e-12) * max(change.redamp, jump))
        run = Run(objective, self._method, point, Track(point.theta, point.theta, point.energy, memory))
        notes = change.notes._replace(energies=(point.energy,))
        self.stage = _Stage(plan, objective, run, Examiner(self._workshop, plan), notes)

    def _policy(self) -> tuple[Callable[[Situation], Change | Status | None], float]:
        """Who decides at a review, and the iterations between reviews."""
        statement, method = self._workshop.statement, self._method
        if not isinstance(method, ENGD) or method.damping is not None:
            return policy.plain, 100 if statement.is_constrained else inf
        if self.stage.notes.reserve:
            return spectral.climb, 10
        if self.stage.notes.is_fresh and statement.suits_waves and method.step is None:
            return spectral.begin, 0
        if self.stage.plan.has_waves:
            return spectral.leave, 0
        if statement.can_redraw and self.stage.objective.route == "row-space":
            return policy.redrawing, 1
        return policy.adaptive, 10

    def follow(self, loop: Loop) -> Status:
        while True:
            _, objective, run, examiner, notes = self.stage
            decide, interval = self._policy()
            objective.to_round_off = not loop.budget.tol
            with self._workshop.backend.threads_for(objective.flops):
                status = loop.advance(run, until_age=interval * len(notes.energies))
                if status not in (None, Status.converged, Status.stalled):
                    return status
                now = Situation(examiner, objective, run.track, notes, status, loop.budget.tol)
                decision = decide(now)
            if isinstance(decision, Status):
                return decision
            if decision is None:
                self.stage = self.stage._replace(notes=now.notes)
            elif interruption := loop.interruption():
                return interruption  # a resumed solve comes to the same decision
            else:
                self._enter(decision, run.track)

    def snapshot(self) -> Snapshot:
        stage, to_host = self.stage, self._workshop.backend.to_host
        return Snapshot(stage.plan, to_host(stage.objective.theta0), stage.run.track.moved(to_host), stage.notes)

    def result(self) -> tuple[Plan, HostArray, list[float], Review]:
        """The best iterate, with its plan, the energy of each term and its review."""
        (plan, objective, run, examiner, notes), workshop = self.stage, self._workshop
        backend, statement, best = workshop.backend, workshop.statement, run.track.best
        with backend.threads_for(objective.flops):
            if plan.window < 1:
                examiner = Examiner(workshop, plan._replace(window=1.0))
            review = examiner.judge(best, with_fit=statement.is_fit)
            # Fresh points may prefer an earlier iterate. An energy's score is too rough for a close call.
            if (champion := notes.champion) and not review.score <= (
                max(10 * champion.score, 0.1) if statement.energies else 1.5 * champion.score
            ):
                examiner, best = Examiner(workshop, champion.plan), backend.asarray(champion.theta)
                review = examiner.judge(best, with_fit=statement.is_fit)
            if examiner.plan is not plan:
                plan, objective = examiner.plan, workshop.objective(examiner.plan, backend.to_host(best))
            bare = objective.weighted(plan.weights, [None] * len(plan.weights), [])
            return plan, backend.to_host(best), bare.evaluate(best).energies, review
