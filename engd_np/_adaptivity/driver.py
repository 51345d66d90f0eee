"""The outer loop of a solve: iterate, let the phase review the run, and do as it decides."""

from functools import partial
from math import sqrt
from typing import Any, NamedTuple

from .._backend import HostArray
from .._core import Loop, Method, Progress, Run, Status
from .._discretisation import Discretisation, Discretiser, ProblemObjective, ProblemPoint, settled
from .._resumable import moved, resumable
from .._settings import Verdict
from .diagnostics import Diagnostics
from .phase import Phase, Refinement
from .validation import Validation


@resumable
class DriverState(NamedTuple):
    """All that a solve must remember in order to carry on exactly, in host arrays."""

    chosen: Discretisation
    theta0: HostArray
    progress: Progress
    phase: Phase
    energies: tuple[float, ...]


class _Stage(NamedTuple):
    objective: ProblemObjective
    validation: Validation
    run: Run
    phase: Phase
    energies: tuple[float, ...]
    """At the start of this objective, and at each review since."""

    @property
    def chosen(self) -> Discretisation:
        return self.validation.chosen


class Driver:
    """`stage` is replaced whole, so Ctrl-C never leaves a discretisation with another's θ."""

    stage: _Stage
    reason = ""
    """Why the last phase ended the run, if it says."""

    def __init__(self, discretiser: Discretiser, method: Method[Any], loop: Loop) -> None:
        self._discretiser, self._backend, self._method, self._loop = discretiser, discretiser.backend, method, loop

    def run(self) -> Status:
        while True:
            objective, validation, run, phase, energies = self.stage
            with self._backend.threads_for(objective.flops):
                status = self._loop.advance(run, until=phase.interval * len(energies))
                if status not in (None, Status.converged, Status.stalled):
                    return status
                energies = (*energies, run.progress.best_energy)
                now = Diagnostics(validation, objective, run.progress, energies, status, self._loop.budget.tol)
                phase, action = phase.review(now)
            if isinstance(action, Status):
                self.reason = getattr(phase, "reason", "")
                return action
            if action is None:
                self.stage = self.stage._replace(phase=phase, energies=energies)
            elif interruption := self._loop.interruption():
                return interruption  # a resumed solve comes to the same decision
            else:
                self.enter(phase, action, run.progress)

    def enter(self, phase: Phase, refinement: Refinement, before: Progress | None = None) -> None:
        """Start on another objective."""
        chosen, theta, caution, rebalance, least_damping, state = self._loop.agree(refinement)
        objective = self._discretiser.objective(chosen, theta)
        self._method._prepare(objective)  # before any evaluation; rebalancing then makes another objective
        with self._backend.threads_for(objective.flops):
            if rebalance:
                chosen, point = settled(self._discretiser.statement, chosen, objective)
            else:
                point = objective.evaluate(objective.theta0)
        if before and caution and before.state is not None:
            jump = sqrt(point.energy / before.best_energy) if objective.squares_only and before.best_energy else 1.0
            state = self._method._restart(before.state, max(caution, jump), least_damping)
        self._begin(chosen, point, Progress(point.theta, point.theta, point.energy, state), phase, (point.energy,))

    def resume(self, saved: DriverState) -> None:
        objective = self._discretiser.objective(saved.chosen, saved.theta0)
        progress = moved(saved.progress, self._backend.asarray)
        self._begin(saved.chosen, objective.evaluate(progress.theta), progress, saved.phase, saved.energies)

    def _begin(
        self, chosen: Discretisation, point: ProblemPoint, progress: Progress, phase: Phase, energies: tuple[float, ...]
    ) -> None:
        self._method._prepare(point.objective)
        run = Run(point.objective, self._method, point, progress, self._loop.budget.tol)
        validation = Validation(self._discretiser, chosen, self._loop.agree)
        self.stage = _Stage(point.objective, validation, run, phase, energies)

    def state(self) -> DriverState:
        stage, to_host = self.stage, self._backend.to_host
        progress = moved(stage.run.progress, to_host)
        return DriverState(stage.chosen, to_host(stage.objective.theta0), progress, stage.phase, stage.energies)

    def result(self) -> tuple[Discretisation, ProblemPoint, Validation]:
        """The best iterate, on the objective of the problem itself, with its fresh points."""
        objective, validation, run, phase, _ = self.stage
        backend, statement = self._backend, self._discretiser.statement
        chosen, best = validation.chosen, run.progress.best
        if max(chosen.relaxations, default=1) > 1:
            validation = validation.of(chosen._replace(relaxations=()))
        factor, floor = Verdict.close_calls[bool(statement.energies)]
        review = partial(validation.review, best, with_fit=statement.is_fit)
        if (incumbent := phase.incumbent) and not review().score <= max(factor * incumbent.score, floor):
            chosen, best = incumbent.chosen, backend.asarray(incumbent.theta)
            validation = validation.of(chosen._replace(relaxations=()))
        if validation is not self.stage.validation:
            objective = self._discretiser.objective(validation.chosen, backend.to_host(best))
        return chosen, objective.evaluate(best), validation
