"""The evidence for a solution that is found whole, whatever its models."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from math import inf

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.terms import ProblemPoint
from .._backend import AMPLIFIED_ROUNDING
from .._cells.correction import Correction, error_bound
from .._cells.price import price
from .._cells.transfer import meshes_of
from .._evidence.comparison import Comparison
from .._evidence.hidden import with_hidden_features
from .._evidence.idle import jump_movers
from .._evidence.validation import HOLDS, Review
from .._evidence.verdict import ACCURATE, Evidence, Finding, unchecked
from .._evidence.walls import fault_of_walls
from .._io.record import Estimate
from .._work import SPARE_WORK

_HOPELESS = 100
"""A run with this score on fresh points has failed, whatever an estimate would say."""

_MARGIN = 10
"""A step on coarse cells may be off by so much, so nearer to a success's error it settles no verdict."""
_COARSE, _BEYOND_COARSE = 0.5, 2.0
"""Where an iteration takes less than the first work, a whole solve gets much further with the second."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a run has ended. Its estimate waits where the verdict is clear without it."""

    assembler: Assembler
    comparison: Comparison
    discretisation: Discretisation
    review: Review
    ignored: Collection[int]
    """The parameters that the data don't determine."""

    @property
    def _is_hopeless(self) -> bool:
        return not self.review.score <= _HOPELESS

    def evidence(self, point: ProblemPoint, stuck_above: float, is_short: bool) -> Evidence:
        """The run could not lower a residual above `stuck_above`. It `is_short` if a budget soon ended it."""
        statement = self.assembler.statement
        if movers := jump_movers(statement):
            label = statement.labels[statement.index[movers[0]]]
            why = f"a fit that is solved whole can't see how {label!r} moves a jump"
            return unchecked(why, "Smooth the jump with tanh, or map each side of it to a fixed domain.")
        solution = self.discretisation.approximation
        if fault := fault_of_walls(self.comparison, solution):
            return fault
        evidence = self._by_better_solution(point, stuck_above, is_short)
        evidence = with_hidden_features(evidence, self.comparison, solution)
        if evidence.finding is Finding.HIDDEN and statement.pairings:  # on an interval, a whole solve may meet it
            return evidence._replace(estimate=self._estimate_afresh, is_deferred=True)
        return evidence

    def _estimate_afresh(self) -> Estimate | None:
        found = self._by_reference(may_be_right=True, is_afresh=True)
        # One that agrees with this solution may have stepped over the feature too.
        return found.estimate() if found.finding is Finding.ESTIMATED and not found.is_accurate else None

    def _by_better_solution(self, point: ProblemPoint, stuck_above: float, is_short: bool) -> Evidence:
        is_piecewise = self.discretisation.is_piecewise
        has_had_all = point.significant_norm > stuck_above if is_piecewise else not self._is_hopeless
        first_look = cache(partial(self._first_look, stuck_above))

        @cache
        def closer_look() -> Evidence:
            """A whole solve is the reference where one step is none, unless it would repeat the run's own work."""
            first = first_look()
            if stuck_above and self._is_coarse(first):
                return self._beyond_coarse_cells(first)
            if first.finding in (Finding.FAR, Finding.UNRESOLVED) and not has_had_all:
                return self._by_reference(may_be_right=True, is_afresh=self._is_hopeless)
            return first

        def estimate() -> Estimate | None:
            return closer_look().estimate()

        if is_short and self._is_hopeless:
            return Evidence(Finding.FAR, estimate=estimate, is_deferred=True)
        if is_piecewise and self.review.defect <= HOLDS:
            bound = error_bound(self.comparison, self.discretisation, point)
            if bound:
                return bound._replace(estimate=estimate)
        first = first_look()
        if first.finding is Finding.ESTIMATED and 1 / _MARGIN < first.error / ACCURATE < _MARGIN:
            return closer_look()
        is_rough = first.finding is not Finding.ESTIMATED or self._is_coarse(first)
        return first._replace(estimate=estimate, is_deferred=is_rough)

    def _is_coarse(self, first: Evidence) -> bool:
        """Return whether a few cells may have a singularity that they have not closed in on.

        Collocation checks its own reference.
        """
        statement = self.assembler.statement
        if first.finding is not Finding.ESTIMATED or not self.discretisation.is_piecewise or statement.pairings:
            return False
        if not first.error > (AMPLIFIED_ROUNDING if first.is_extrapolated else ACCURATE / _MARGIN):
            return False
        return price(statement, meshes_of(statement, self.discretisation.approximation)).work < _COARSE

    def _beyond_coarse_cells(self, first: Evidence) -> Evidence:
        found = self._by_reference(may_be_right=True, is_afresh=False, most_work=_BEYOND_COARSE)
        return found if found.finding is Finding.ESTIMATED and found.doubt < found.error else first

    def _first_look(self, stuck_above: float) -> Evidence:
        if self.discretisation.is_piecewise:
            correction = Correction(self.assembler, self.comparison, self.discretisation)
            evidence = correction.evidence(self.discretisation.approximation, self.ignored, stuck_above)
            # On its way, an energy may curve downwards and still have a minimum.
            is_under_way = evidence.finding is Finding.NO_MINIMUM and not evidence.free and stuck_above == inf
            return Evidence(Finding.UNRESOLVED) if is_under_way else evidence
        evidence = self._by_reference(may_be_right=not self._is_hopeless, is_afresh=False)
        has_none = evidence.finding in (Finding.FITTED, Finding.UNCHECKED)
        return Evidence(Finding.FAR) if self._is_hopeless and has_none else evidence

    def _by_reference(self, may_be_right: bool, is_afresh: bool, most_work: float = SPARE_WORK) -> Evidence:
        from .reference import Reference

        return Reference(
            self.comparison, self.discretisation, self.review, self.ignored, may_be_right, is_afresh, most_work
        ).evidence()
