"""The engine for a problem that is solved in other terms, for the same unknowns."""

from collections.abc import Callable

import numpy as np

from .._adaptivity.request import Request
from .._adaptivity.restatement import RestatedState, moved, reordered
from .._assembly.points import scattered_rule
from .._assembly.program import Program
from .._core import Status
from .._evidence.diagnosis import Diagnosis
from .._evidence.report import report
from .._evidence.validation import Review
from .._evidence.verdict import Evidence, Finding
from .._io.record import Estimate, Record
from .._language import as_expression
from .._models import Approximation
from .attempts import Attempt


class RestatedEngine:
    """It shows another engine's steps as those of the written problem. How far springs give way adds to the error."""

    def __init__(self, whole: Request, inner: Request, engine: Attempt) -> None:
        self._whole = whole
        self._inner = inner.statement
        self._engine = engine
        self.run = engine.run
        self.standing = engine.standing

    @property
    def has_given_up(self) -> bool:
        return self._engine.has_given_up

    def _reordered(self, found: Approximation) -> Approximation:
        return reordered(found, self._inner, self._whole.statement)

    def snapshot(self) -> Callable[[], Approximation]:
        inner = self._engine.snapshot()
        return lambda: self._reordered(inner())

    def _as_written(self, record: Record) -> Record:
        return moved(record, self._inner, self._whole.statement, record.state and RestatedState(record.state))

    def draft(self) -> Record:
        return self._as_written(self._engine.draft())

    def _violation(self, solution: Approximation) -> float:
        """Return the most by which a field oversteps a bound, over its variation. No error from that is larger."""
        statement, comparison, worst = self._whole.statement, self._whole.comparison(solution.models), 0.0
        for margin in self._inner.springs:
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

    def _residuals(self, solution: Approximation, inner: Review) -> dict[int, float]:
        """Return the root mean square of each written term. Those at single points were not restated."""
        statement, comparison, found = self._whole.statement, self._whole.comparison(solution.models), {}
        for term, stated in enumerate(statement.terms):
            if stated.domain is None or stated._given:
                found[term] = inner.residuals[self._inner.names.index(statement.names[term])]
            else:
                rule = scattered_rule(stated.domain)
                values = comparison.sampled(statement.programs[term], rule, solution)
                found[term] = float(np.sqrt(values**2 @ rule.mean))
        return found

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        inner, diagnosis = self._engine.diagnosed(status)
        record, statement = self._as_written(inner), self._whole.statement
        if not diagnosis:
            return record, None
        solution = record.approximation
        residuals = self._residuals(solution, diagnosis.review)
        lines = report(statement, solution, Review(residuals, {}, {}), {}, {})
        return record._replace(report=lines), diagnosis._replace(found=self._evidence(diagnosis.found, solution))
