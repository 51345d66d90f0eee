"""The engine for a system of first order, whose extra fields are eliminated."""

from collections.abc import Callable
from functools import cache

from .._adaptivity.reduction import Reduction
from .._core import Status
from .._evidence.diagnosis import Diagnosis
from .._evidence.report import lines_on_models, report
from .._evidence.verdict import Evidence
from .._io.record import Estimate, Record
from .._models import Approximation
from .attempts import Attempt


class ReducedEngine:
    """It shows the steps of another engine, on the reduced problem, as those of the whole problem."""

    def __init__(self, reduction: Reduction, engine: Attempt) -> None:
        self._reduction = reduction
        self._engine = engine
        self.run = engine.run
        self.standing = engine.standing

    @property
    def has_given_up(self) -> bool:
        return self._engine.has_given_up

    def snapshot(self) -> Callable[[], Approximation]:
        reduced = self._engine.snapshot()
        return lambda: self._reduction.completed(reduced())

    def draft(self) -> Record:
        return self._reduction.completed_record(self._engine.draft())

    def _evidence(self, found: Evidence, solution: Approximation) -> Evidence:
        """A derivative is less accurate than its field, so a success needs the estimate for the eliminated ones too."""
        reduction = self._reduction
        free = tuple(map(reduction.place_of, found.free))

        @cache
        def of_all() -> Evidence | None:
            if not (reduced := found.estimate()):
                return None
            comparison = reduction.whole.comparison(solution.models)
            ignored = () if found.is_level else free
            return comparison.evidence(solution, reduction.completed(reduced.reference), ignored)

        def estimate() -> Estimate | None:
            evidence = of_all()
            return evidence.estimate() if evidence else None

        if found.is_accurate and (evidence := of_all()):
            return evidence._replace(free=free, is_level=found.is_level, equations_hold=found.equations_hold)
        return found._replace(estimate=estimate, worst=reduction.place_of(found.worst), free=free)

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        reduction, whole = self._reduction, self._reduction.whole
        reduced, diagnosis = self._engine.diagnosed(status)
        record = reduction.completed_record(reduced)
        solution = record.approximation
        if not diagnosis:
            return record._replace(report=tuple(lines_on_models(whole.statement, solution.models))), None

        review = reduction.completed_review(diagnosis.review)
        evidence = whole.gathered(lambda: self._evidence(diagnosis.found, solution))
        overfitted = list(map(reduction.term_of, diagnosis.overfitted))
        record = record._replace(report=report(whole.statement, solution, review, {}, {}))
        return record, diagnosis._replace(
            statement=whole.statement, review=review, found=evidence, overfitted=overfitted
        )
