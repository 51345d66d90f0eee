"""A problem that is solved over its whole domain at once."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from .._adaptivity.driver import Driver, DriverState
from .._adaptivity.phase import Restart
from .._adaptivity.request import Request
from .._assembly.discretisation import Discretisation
from .._assembly.terms import ProblemObjective
from .._cells.price import price
from .._cells.transfer import meshes_of
from .._core import Loop, Status
from .._evidence.diagnosis import Diagnosis, undetermined, with_residuals
from .._evidence.idle import idle_parameters
from .._evidence.plateaus import has_vanished, is_negligible, is_still_falling
from .._evidence.report import report
from .._evidence.spread import parameter_errors
from .._evidence.underfit import underfitted
from .._evidence.verdict import FINAL, is_success, stuck_above
from .._io.record import Record
from .._models import Approximation
from .._sparse.form import Sparse
from .._work import work_of
from .estimate import Outcome
from .spaces import Opening

_FEW_ITERATIONS = 20
"""A run that a budget ends so soon is judged cheaply, if it is far from a solution."""
_OVERFITTED = 100
"""A term whose energy is so much larger on fresh points lacks points."""


class SteadyEngine:
    has_given_up = False

    def __init__(self, request: Request, loop: Loop, start: Opening | DriverState | Discretisation) -> None:
        """A bare discretisation is only judged. It has no state, so a later call may still change its models."""
        self._request = request
        self._assembler = request.assembler
        self._loop = loop
        self._driver = Driver(request.assembler, request.adaptivity.method, loop)
        self._has_state = not isinstance(start, Discretisation)
        if isinstance(start, DriverState):
            self._driver.resume(start)
        elif isinstance(start, Discretisation):
            self._driver.enter(request.adaptivity.phase_for_fixed_models(), Restart(start))
        else:
            self._driver.enter(*start)
        first = [(self._driver.stage.run.progress.best_energy, 0.0)]
        loop.begin(request.saved.history.tolist() if request.saved else first)

    def run(self) -> Status:
        return self._driver.run()

    def snapshot(self) -> Callable[[], Approximation]:
        stage = self._driver.stage
        models, theta = stage.discretisation.models, stage.run.progress.theta
        return lambda: Approximation(models, self._assembler.backend.to_host(theta))

    def standing(self) -> tuple[str, None]:
        return f"energy {self._driver.stage.run.progress.best_energy:.3e}", None

    def draft(self) -> Record:
        stage = self._driver.stage
        return self._record(self._driver.best(), stage.run.progress.best_energy, stage.objective)

    def _record(self, discretisation: Discretisation, energy: float, objective: ProblemObjective) -> Record:
        stage = self._driver.stage
        have_cells_won = discretisation.is_piecewise and not stage.discretisation.is_piecewise
        route = Sparse.name if have_cells_won else stage.objective.route
        state = self._driver.state() if self._has_state else None
        record = self._request.record(discretisation, energy, route, self._loop, state)
        statement = self._assembler.statement
        if discretisation.is_piecewise:
            work = price(statement, meshes_of(statement, discretisation.approximation)).work
        else:
            work = work_of(passes=1, flops=objective.flops)
        return record._replace(rows=objective.rows, work=work * (len(self._loop.history) - 1))

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis]:
        with self._assembler.backend.threads_for(self._driver.stage.objective.flops):
            return self._diagnosed(status)

    def _standard_errors(self, discretisation: Discretisation) -> dict[str, float]:
        statement = self._assembler.statement
        if statement.parameters and statement.misfits and not statement.energies:
            with suppress(MemoryError):  # that is no reason to lose the verdict
                return parameter_errors(self._assembler, discretisation)
        return {}

    def _diagnosed(self, status: Status) -> tuple[Record, Diagnosis]:
        statement = self._assembler.statement
        discretisation, point, validation = self._driver.result()
        solution = discretisation.approximation
        is_short = status not in FINAL and len(self._loop.history) <= _FEW_ITERATIONS
        review = validation.review(point.theta, with_fit=is_short and statement.is_fit)
        energies = point.objective.weighted(discretisation.weights).evaluate(point.theta).energies
        unweighted = {term: energies[term] / weight for term, weight in enumerate(discretisation.weights)}
        errors = self._standard_errors(discretisation)

        comparison = self._request.comparison(solution.models)
        is_zero = comparison.is_zero(solution)  # first, as the estimate may use up the time
        outcome = Outcome(self._assembler, comparison, discretisation, review, undetermined(statement, errors))
        stuck = stuck_above(status, self._loop.budget.tol)
        evidence = self._request.gathered(partial(outcome.evidence, point, stuck, is_short))
        missed: Mapping[int, float] = {}
        if evidence.rests_on_fit:
            missed = underfitted(comparison, solution)
            if not is_short:
                review = validation.review(point.theta, with_fit=True)
        history = [energy for energy, _ in self._loop.history]
        is_falling = bool(solution.layout.redundant) and is_still_falling(history, status)
        can_fall = bool(missed) or (is_falling and not is_negligible(history))
        evidence = with_residuals(evidence._replace(is_falling=is_falling), statement, review, can_fall)
        if not has_vanished(history):
            evidence = evidence._replace(idle=idle_parameters(comparison, solution, outcome.ignored))

        # Python's power of a float raises where it overflows, and its product doesn't.
        overfitted = [term for term, rms in review.residuals.items() if rms * rms / 2 > _OVERFITTED * unweighted[term]]
        diagnosis = Diagnosis(
            statement,
            status,
            review,
            evidence,
            errors,
            reason=self._driver.reason,
            on_cells=discretisation.is_piecewise,
            may_refine=self._request.adaptivity.refines,
            overfitted=() if discretisation.is_piecewise else overfitted,
            underfitted=missed,
            is_zero=is_zero,
        )
        record = self._record(discretisation, sum(energies), point.objective)
        record = record._replace(
            report=report(statement, solution, review, unweighted, errors if is_success(evidence) else {}),
            errors=errors,
            point=point if discretisation.is_piecewise and not statement.is_fit else None,
        )
        return record, diagnosis
