"""The outer loop of a solve: iterate, let the phase review the run, and do as it decides."""

from math import sqrt
from typing import Any, NamedTuple

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.start import settled
from .._assembly.terms import ProblemObjective, ProblemPoint
from .._backend import Array
from .._core import Loop, Method, Progress, Run, Status
from .._evidence.validation import Validation
from .._evidence.verdict import FINAL
from .._resumable import resumable, with_arrays_moved
from .diagnostics import Candidate, Diagnostics
from .phase import Phase, Restart, Stop

_CLOSE_CALL = 1.5
"""The last iterate wins against the incumbent if its score is within this factor."""
_CLOSE_CALL_OF_ENERGY, _GOOD_SCORE_OF_ENERGY = 10, 0.1
"""An energy's score is rough, so there it wins within a larger factor, and whenever its score is good."""


@resumable
class DriverState(NamedTuple):
    """All that a solve must remember in order to carry on exactly, in host arrays."""

    discretisation: Discretisation
    progress: Progress
    phase: Phase
    energies: tuple[float, ...]


class _InnerRun(NamedTuple):
    objective: ProblemObjective
    validation: Validation
    run: Run
    phase: Phase
    energies: tuple[float, ...]
    """The best energy at the start of this objective, and at each review since."""

    @property
    def discretisation(self) -> Discretisation:
        return self.validation.discretisation


class Driver:
    """`stage` is replaced whole, so Ctrl-C never leaves a discretisation with another's θ."""

    stage: _InnerRun
    reason = ""
    """Why the last phase ended the run, if it says."""
    _chosen: Discretisation | None = None

    def __init__(self, assembler: Assembler, method: Method[Any], loop: Loop) -> None:
        self._assembler = assembler
        self._backend = assembler.backend
        self._method = method
        self._loop = loop

    def run(self) -> Status:
        while True:
            action = self._iterate_and_review()
            if isinstance(action, Stop):
                self.reason, self._chosen = action.reason, action.result
                return action.status

    def _iterate_and_review(self) -> Restart | Stop | None:
        objective, validation, run, phase, energies = self.stage
        with self._backend.threads_for(objective.flops):
            status = self._loop.advance(run, until=phase.interval * len(energies))
            if status is not None and status not in FINAL:
                return Stop(status)
            energies = (*energies, run.progress.best_energy)
            now = Diagnostics(validation, objective, run.progress, energies, status, self._loop.budget.tol)
            phase, action = phase.review(now)
        if action is None:
            self.stage = self.stage._replace(phase=phase, energies=energies)
        elif isinstance(action, Restart):
            if interruption := self._loop.interruption():
                return Stop(interruption)  # a resumed solve comes to the same decision
            self.enter(phase, action, run.progress)
        return action

    def enter(self, phase: Phase, restart: Restart, before: Progress | None = None) -> None:
        """Start on another objective."""
        discretisation, caution, rebalance, least_damping, state = self._loop.agree(restart)
        objective = self._assembler.objective(discretisation)
        self._method._prepare(objective)  # before any evaluation; rebalancing then makes another objective
        with self._backend.threads_for(objective.flops):
            if rebalance:
                discretisation, point = settled(self._assembler.statement, discretisation, objective)
            else:
                point = objective.evaluate(objective.theta0)
        if before and caution and before.state is not None:
            if objective.squares_only and before.best_energy:
                caution = max(caution, sqrt(point.energy / before.best_energy))
            state = self._method._restart(before.state, caution, least_damping)
        progress = Progress(point.theta, point.theta, point.energy, state)
        self._begin(DriverState(discretisation, progress, phase, (point.energy,)), point)

    def resume(self, saved: DriverState) -> None:
        progress = with_arrays_moved(saved.progress, self._backend.asarray)
        point = self._assembler.objective(saved.discretisation).evaluate(progress.theta)
        self._begin(saved._replace(progress=progress), point)

    def _begin(self, state: DriverState, point: ProblemPoint) -> None:
        self._method._prepare(point.objective)
        run = Run(point.objective, self._method, point, state.progress, self._loop.budget.tol)
        validation = Validation(self._assembler, state.discretisation)
        self.stage = _InnerRun(point.objective, validation, run, state.phase, state.energies)

    def state(self) -> DriverState:
        stage = self.stage
        progress = with_arrays_moved(stage.run.progress, self._backend.to_host)
        return DriverState(stage.discretisation, progress, stage.phase, stage.energies)

    def best(self) -> Discretisation:
        """Return the present discretisation at its best θ."""
        return self.stage.discretisation.at(self._backend.to_host(self.stage.run.progress.best))

    def result(self) -> tuple[Discretisation, ProblemPoint, Validation]:
        """Return the best iterate, on the objective of the problem itself, with its fresh points."""
        objective, validation, run, phase, _ = self.stage
        discretisation, theta = self.best(), run.progress.best
        if discretisation.is_relaxed:
            validation = Validation(self._assembler, discretisation.as_posed())
        chosen = self._chosen
        if not chosen and phase.incumbent and not self._wins(validation, theta, phase.incumbent):
            chosen = phase.incumbent.discretisation
        if chosen:
            discretisation = chosen
            theta = self._backend.asarray(discretisation.theta)
            validation = Validation(self._assembler, discretisation.as_posed())
        if validation is not self.stage.validation:
            objective = self._assembler.objective(validation.discretisation)
        return discretisation, objective.evaluate(theta), validation

    def _wins(self, validation: Validation, theta: Array, incumbent: Candidate) -> bool:
        statement = self._assembler.statement
        score = validation.review(theta, with_fit=statement.is_fit).score
        if statement.energies:
            return score <= max(_CLOSE_CALL_OF_ENERGY * incumbent.score, _GOOD_SCORE_OF_ENERGY)
        return score <= _CLOSE_CALL * incumbent.score
