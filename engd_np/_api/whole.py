"""A problem that is solved over its whole domain at once."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from .._adaptivity import Driver, DriverState, Refinement, parameter_errors
from .._core import Loop, Status
from .._discretisation import Discretisation, Statement, first_discretisation, first_theta
from .._estimate import FINAL, Approximation, Finding, assess, stuck_above, underfitted
from .._io import Record
from .._language import Field, Parameter
from .._linalg import Sparse, refuse_early
from .._methods import ENGD, NGD
from .._nesting import Nesting
from .._settings import Estimation, Verdict
from . import messages, warm_start
from .evaluation import Fields, Snapshot
from .request import Request
from .solution import Solution
from .verdict import Judged, undetermined


class Whole:
    def __init__(self, request: Request, loop: Loop) -> None:
        discretiser, method, seed = request.discretiser, request.adaptivity.method, request.seed
        self._request, self._discretiser, self._loop = request, discretiser, loop
        self._driver, (statement, backend, _) = Driver(discretiser, method, loop), discretiser
        if request.saved:
            self._resume(request.saved)
            return
        warm_start.refuse_unfinished(request.start)
        chosen = first_discretisation(statement, request.probe, seed, request.inherited)
        if isinstance(method, ENGD | NGD):
            refuse_early(sum(chosen.counts), chosen.layout.size, backend)
        first = Refinement(chosen, first_theta(discretiser, chosen, request.inherited), rebalance=True)
        given = [statement.index[one] for one in request.inherited]
        self._enter(first, given, is_new=not isinstance(request.start, Solution))
        loop.begin([(self._driver.stage.run.progress.best_energy, 0.0)])

    def _enter(self, first: Refinement, given: Sequence[int], is_new: bool) -> None:
        self._driver.enter(*self._request.adaptivity.opening(self._discretiser, first, given, is_new))

    def _resume(self, saved: Record) -> None:
        assert saved.chosen
        if isinstance(saved.state, DriverState):
            self._driver.resume(saved.state)
        else:  # another version's points may differ, and multipliers belong to them
            first = Refinement(saved.chosen.without_multipliers(), saved.theta)
            self._enter(first, range(len(saved.chosen.models)), is_new=len(saved.history) == 1)
        self._loop.begin(saved.history.tolist())

    def run(self) -> Status:
        return self._driver.run()

    def snapshot(self) -> Snapshot:
        (statement, backend, _), stage = self._discretiser, self._driver.stage
        fields = Fields(statement.unknowns, statement.labels, stage.chosen.models, stage.chosen.density, backend)
        taken = stage.run.progress.theta, fields
        return lambda: taken

    def standing(self) -> tuple[str, None]:
        return f"energy {self._driver.stage.run.progress.best_energy:.3e}", None

    def draft(self) -> Record:
        state, (objective, _, run, *_) = self._driver.state(), self._driver.stage
        best = objective.backend.to_host(run.progress.best), run.progress.best_energy
        record = self._request.record(*best, objective.route, self._loop, state, state.chosen)
        return record._replace(nesting=nesting_of(self._discretiser.statement, state.chosen), rows=objective.rows)

    def judged(self, status: Status) -> Record:
        with self._discretiser.backend.threads_for(self._driver.stage.objective.flops):
            return self._judged(status)

    def _judged(self, status: Status) -> Record:
        statement, (chosen, point, validation) = self._discretiser.statement, self._driver.result()
        is_short = status not in FINAL and len(self._loop.history) <= Estimation.few_iterations
        review = validation.review(point.theta, with_fit=is_short and statement.is_fit)
        theta = self._discretiser.backend.to_host(point.theta)
        energies = point.objective.weighted(chosen.weights).evaluate(point.theta).energies
        entries, numbers, errors = {}, {}, {}
        for label, unknown, span in zip(statement.labels, statement.unknowns, chosen.layout.spans, strict=True):
            if isinstance(unknown, Parameter):
                entries[label] = at = span.start
                numbers[label] = float(np.exp(theta[at]) if unknown.positive else theta[at])
        if entries and statement.misfits and not statement.energies:
            with suppress(MemoryError):  # no reason to lose the verdict
                spreads = parameter_errors(self._discretiser, chosen, theta, list(entries.values()))
                errors = dict(zip(entries, spreads.tolist(), strict=True))
        unweighted = {term: energies[term] / weight for term, weight in enumerate(chosen.weights)}
        report = messages.report(statement, review, unweighted, numbers, errors)
        comparison, loose = self._request.comparison(chosen), undetermined(statement, errors)
        solution, stuck = Approximation(chosen.models, theta), stuck_above(status, self._loop.budget.tol)
        is_zero = comparison.is_zero(solution)  # first, as the estimate may use up the time
        found = self._request.assessed(
            partial(assess, self._discretiser, comparison, chosen, point, solution, review, loose, stuck, is_short)
        )
        if found.finding is Finding.UNCHECKED and statement.is_fit and not is_short:
            review = validation.review(point.theta, with_fit=True)
        overfitted = [
            term for term, rms in review.residuals.items() if rms**2 > Verdict.overfitted * 2 * unweighted[term]
        ]
        judged = Judged(statement, status, review, found, errors, self._driver.reason, chosen.is_piecewise)._replace(
            may_refine=self._request.adaptivity.refines,
            overfitted=() if chosen.is_piecewise else overfitted,
            underfitted=underfitted(comparison, solution) if found.finding is Finding.UNCHECKED else {},
            is_zero=is_zero,
        )
        return (draft := self.draft())._replace(
            theta=theta,
            energy=sum(energies),
            status=status,
            success=judged.success,
            message=judged.message,
            estimate=found.for_record(),
            chosen=chosen,
            route=Sparse.name if chosen.is_piecewise and draft.route else draft.route,  # cells may win after a fallback
            nesting=nesting_of(statement, chosen),
            report=(*report, *messages.on_models(statement, chosen.models)),
            errors=errors,
            rows=point.objective.rows,
        )


def nesting_of(statement: Statement, chosen: Discretisation) -> Nesting | None:
    """If a user's function has nested parameters: its nesting, or with more unknowns a dict by their labels."""
    items = tuple(
        one._formula[0].nesting if isinstance(one, Field) and one._formula else Nesting("array", (model.size,))
        for one, model in zip(statement.unknowns, chosen.models, strict=True)
    )
    if all(item.is_vector for item in items):
        return None
    return items[0] if len(items) == 1 else Nesting("dict", keys=tuple(statement.labels), items=items)
