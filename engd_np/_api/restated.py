"""The engine for a problem that is solved in other terms, for the same unknowns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity.request import Request
from .._assembly.points import scattered_rule
from .._assembly.program import Program
from .._assembly.scaling import Probe
from .._assembly.start import first_discretisation
from .._assembly.statement import Statement
from .._core import Status
from .._evidence.diagnosis import Diagnosis
from .._evidence.report import report
from .._evidence.validation import Review
from .._evidence.verdict import Evidence, Finding
from .._io.record import Estimate, Record
from .._language import Expression, Problem, Term, as_expression
from .._models import Approximation
from .._resumable import resumable
from .attempts import Attempt


@resumable
class RestatedState(NamedTuple):
    """It tells a run on the other terms from one on the problem as it was written."""

    of_engine: Any


def may_restate(request: Request) -> bool:
    saved, statement = request.saved, request.statement
    has_begun_otherwise = saved and (
        not isinstance(saved.state, RestatedState) if saved.state else len(saved.history) > 1
    )
    return request.adaptivity.refines and statement.is_open and not statement.is_fit and not has_begun_otherwise


def _moved(record: Record, old: Statement, new: Statement, state: Any) -> Record:
    assert record.discretisation
    parts = record.approximation.parts
    approximation = Approximation.of(parts[old.index[unknown]] for unknown in new.unknowns)
    discretisation = first_discretisation(new, approximation, record.discretisation.seed)
    return record._replace(theta=approximation.theta, discretisation=discretisation, state=state)


def restated(request: Request, terms: Mapping[str, Term]) -> Request:
    """Return the same request for these terms."""
    whole, saved, statement = request.statement, request.saved, Statement(Problem(**terms))
    statement.labels = [whole.labels[whole.index[unknown]] for unknown in statement.unknowns]
    return replace(
        request,
        assembler=request.assembler._replace(statement=statement),
        probe=Probe(statement, request.assembler.backend),
        saved=saved and _moved(saved, whole, statement, saved.state and saved.state.of_engine),
    )


class RestatedEngine:
    """The `margins` are those of the terms that springs hold. How far they give way is a part of the error."""

    def __init__(self, whole: Request, inner: Request, engine: Attempt, margins: Sequence[Expression] = ()) -> None:
        self._whole = whole
        self._inner = inner.statement
        self._engine = engine
        self._margins = margins
        self.run = engine.run
        self.standing = engine.standing

    @property
    def has_given_up(self) -> bool:
        return self._engine.has_given_up

    def _reordered(self, found: Approximation) -> Approximation:
        return Approximation.of(found.parts[self._inner.index[unknown]] for unknown in self._whole.statement.unknowns)

    def snapshot(self) -> Callable[[], Approximation]:
        inner = self._engine.snapshot()
        return lambda: self._reordered(inner())

    def _as_written(self, record: Record) -> Record:
        return _moved(record, self._inner, self._whole.statement, record.state and RestatedState(record.state))

    def draft(self) -> Record:
        return self._as_written(self._engine.draft())

    def _violation(self, solution: Approximation) -> float:
        """Return the most by which a field oversteps a bound, over its variation. No error from that is larger."""
        statement, comparison, worst = self._whole.statement, self._whole.comparison(solution.models), 0.0
        for margin in self._margins:
            ((value, slope),) = Program(margin, 1).field_partials.items()
            index = statement.index[value._field]
            program = Program(as_expression(np.minimum(margin, 0) / slope), 0)
            excess = comparison.sampled(program, comparison.rules[index], solution)
            worst = max(worst, float(abs(excess).max()) / comparison.sizes(solution)[index])
        return worst

    def _evidence(self, found: Evidence, solution: Approximation) -> Evidence:
        violation = self._violation(solution) if found.finding is Finding.ESTIMATED else 0.0

        def estimate() -> Estimate | None:
            inner = found.estimate()
            return inner and Estimate(self._reordered(inner.reference), max(inner.relative, violation))

        return found._replace(error=found.error + violation, estimate=estimate)

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        inner, diagnosis = self._engine.diagnosed(status)
        record, statement = self._as_written(inner), self._whole.statement
        if not diagnosis:
            return record, None
        solution, residuals = record.approximation, {}
        comparison = self._whole.comparison(solution.models)
        for term, stated in enumerate(statement.terms):
            if stated.domain is None or stated._given:
                residuals[term] = diagnosis.review.residuals[self._inner.names.index(statement.names[term])]
            else:
                rule = scattered_rule(stated.domain)
                residuals[term] = float(
                    np.sqrt(comparison.sampled(statement.programs[term], rule, solution) ** 2 @ rule.mean)
                )
        lines = report(statement, solution, Review(residuals, {}, {}), {}, {})
        return record._replace(report=lines), diagnosis._replace(found=self._evidence(diagnosis.found, solution))
