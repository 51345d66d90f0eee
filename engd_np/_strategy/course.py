"""The course of a solve: runs of the loop, with a review between them."""

from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

from .._backend import HostArray
from .._objectives import ProblemObjective
from .._solvers import ENGD, Loop, Method, Run, Status, Track
from .plan import Plan, Workshop, weighted
from .policy import Change, Policy
from .stage import Candidate, Notes, Snapshot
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

    def __init__(self, workshop: Workshop, method: Method, start: Snapshot | tuple[Plan, HostArray]) -> None:
        self._workshop, self._method = workshop, method
        self._adapts = isinstance(method, ENGD) and method.damping is None
        self._interval = 10 if self._adapts else 100 if workshop.statement.is_constrained else inf
        if isinstance(start, Snapshot):
            objective = weighted(workshop.objective(start.plan, start.theta0), start.plan)
            method._prepare(objective)
            track = start.track.moved(workshop.backend.asarray)
            run = Run(objective, method, objective.evaluate(track.theta), track)
            self.stage = _Stage(start.plan, objective, run, Examiner(workshop, start.plan), start.notes)
        else:
            self._enter(Change(*start, Notes(), None, rebalance=True), None)

    def _enter(self, change: Change, before: Track | None) -> None:
        plan, objective = change.plan, self._workshop.objective(change.plan, change.theta)
        self._method._prepare(objective)
        plan, objective = (
            settle(self._workshop, plan, objective) if change.rebalance else (plan, weighted(objective, plan))
        )
        point = objective.evaluate(objective.theta0)
        memory = {}
        if before and change.redamp and "mu" in before.memory:
            jump = sqrt(point.energy / before.best_energy) if objective.squares_only and before.best_energy else 1.0
            memory["mu"] = min(1e-2, max(before.memory["mu"], 1e-12) * max(change.redamp, jump))
        run = Run(objective, self._method, point, Track(point.theta, point.theta, point.energy, memory))
        notes = replace(change.notes, energies=(point.energy,))
        self.stage = _Stage(plan, objective, run, Examiner(self._workshop, plan), notes)

    def follow(self, loop: Loop) -> Status:
        while True:
            stage = self.stage
            with self._workshop.backend.threads_for(stage.objective.flops):
                status = loop.advance(stage.run, until_age=self._interval * len(stage.notes.energies))
                if status not in (None, Status.converged, Status.stalled):
                    return status
                track = stage.run.track
                policy = Policy(
                    self._workshop,
                    stage.examiner,
                    stage.plan,
                    stage.objective,
                    track,
                    stage.notes,
                    status,
                    loop.budget.tol,
                )
                outcome = policy.adaptive() if self._adapts else policy.plain()
                if isinstance(outcome, Status):
                    return outcome
                if outcome is None:
                    self.stage = stage._replace(notes=replace(policy.notes, energies=policy.energies))
                elif interruption := loop.interruption():
                    return interruption  # a resumed solve comes to the same change
                else:
                    self._enter(outcome, track)

    def snapshot(self) -> Snapshot:
        stage, to_host = self.stage, self._workshop.backend.to_host
        return Snapshot(stage.plan, to_host(stage.objective.theta0), stage.run.track.moved(to_host), stage.notes)

    def result(self) -> tuple[Plan, HostArray, list[float], Review]:
        """The best iterate, the energy of each term and the review. Fresh points may prefer an earlier one."""
        stage, workshop = self.stage, self._workshop
        plan, best = replace(stage.plan, window=1.0), stage.run.track.best
        with workshop.backend.threads_for(stage.objective.flops):
            examiner = stage.examiner if stage.plan.window == 1 else Examiner(workshop, plan)
            review = examiner.judge(best, with_fit=workshop.statement.is_fit)
            champion: Candidate | None = stage.notes.champion
            margin = 10 if workshop.statement.energies else 1.5
            if champion and not review.score <= max(margin * champion.score, 0.1 * bool(workshop.statement.energies)):
                plan, best = champion.plan, workshop.backend.asarray(champion.theta)
                review = Examiner(workshop, plan).judge(best, with_fit=workshop.statement.is_fit)
            theta, is_current = workshop.backend.to_host(best), stage.plan.window == 1 and best is stage.run.track.best
            objective = stage.objective if is_current else workshop.objective(plan, theta)
            bare = objective.weighted(plan.weights, [None] * len(plan.weights), [])
            return plan, theta, bare.evaluate(best).energies, review
