"""The error of a network or of a user's function.

It is held against the same problem solved on cells from that solution, or in windows from its start. This reference
gets only a few more digits than the solution has, and then its own correction unless that can't matter.
"""

from collections.abc import Collection
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from .._adaptivity import (
    LOST,
    Candidate,
    Driver,
    Piecewise,
    Refinement,
    Review,
    Training,
    fitted_cells,
    meshes_of,
    on_cells,
    price,
)
from .._backend import SERIAL, HostArray
from .._core import Budget, Loop, Status
from .._deadline import allowance
from .._discretisation import Discretisation, Discretiser, Program, Statement, suits_cells
from .._drivers import evolution_of
from .._geometry import Rule
from .._language import Field
from .._methods import ENGD
from .._models import Formula
from .._settings import Estimation, Reviews
from .assessment import Assessment, Finding, stuck_above, unchecked
from .comparison import Approximation, Comparison
from .implied import restated
from .on_cells import Correction, bounded
from .on_windows import by_marching


def _solved(discretiser: Discretiser, start: Refinement, tol: float, work: float) -> tuple[Driver, Status]:
    loop, status = Loop(Budget(tol, inf, inf), SERIAL, lambda _: False), Status.stopped
    loop.begin([(0.0, 0.0)])
    driver, first = Driver(discretiser, ENGD(), loop), Candidate(start.chosen, start.theta, inf)
    driver.enter(Piecewise(Training(Reviews.interval), None, first, most_work=work), start)
    with allowance(work):
        status = driver.run()
    return driver, status


class Reference(NamedTuple):
    comparison: Comparison
    chosen: Discretisation
    solution: Approximation
    review: Review
    ignored: Collection[int]
    may_be_right: bool
    is_afresh: bool = False
    """Whether it starts as a solve would, since from a wild solution Newton's method gets lost."""

    def assessed(self) -> Assessment:
        comparison, solution, defect = self.comparison, self.solution, self.review.defect
        if not isfinite(defect):
            return unchecked("a term is not finite")
        statement, work = restated(comparison, solution), Estimation.work[self.may_be_right]
        if isinstance(statement, str):
            return unchecked(statement)
        tol = float(
            np.clip(Estimation.below_defect * (1.0 if comparison.statement.is_fit else defect), *Estimation.tolerances)
        )
        evolution = not statement.is_fit and evolution_of(statement)
        if evolution and (
            found := by_marching(evolution, comparison, self._for(evolution.statement), solution, tol, work)
        ):
            return found
        if statement.networks and not suits_cells(statement):
            return unchecked("cells can't hold this problem")
        discretiser = Discretiser(statement, comparison.backend, SERIAL)
        if not statement.networks:  # parameters alone have no richer space, so their correction is all
            return Correction(discretiser, comparison, self.chosen, solution.theta).assessed(
                solution, self.ignored, inf
            )
        start = self._on_cells(statement)
        if price(statement, meshes_of(statement, start.chosen)).seconds > Estimation.work[-1]:
            return unchecked("a reference on cells would take much longer")
        found = self._against_cells(discretiser, start, tol)
        may_be_lost = found.finding is Finding.NO_SOLUTION and statement.is_nonlinear
        return self._replace(is_afresh=True).assessed() if may_be_lost and not self.is_afresh else found

    def _for(self, statement: Statement) -> Discretisation:
        """With a place for any conditions that it has gained."""
        chosen, more = self.chosen, len(statement.terms) - len(self.chosen.counts)
        counts, weights = chosen.counts + (1,) * more, chosen.weights + (1.0,) * more
        return chosen._replace(counts=counts, weights=weights, ridges=(0.0,) * len(chosen.models)).without_additions()

    def _on_cells(self, statement: Statement) -> Refinement:
        """The same fields on their first meshes, each in its own offset and scale."""
        comparison, chosen, solution = self.comparison, self._for(statement), self.solution
        pairs = zip(statement.unknowns, comparison.values(solution), comparison.sizes(solution), strict=True)
        frames = {one: (float(values.mean()), size) for one, values, size in pairs if isinstance(one, Field)}

        def sampled(field: Field, points: HostArray) -> HostArray:
            rule = Rule.uniform(dict(zip(field._names, points, strict=True)))
            return comparison.sampled(Program(field, 0), rule, solution)

        is_level = self.is_afresh and not statement.has_parameters
        frames |= comparison.expected if is_level else {}
        start = fitted_cells(statement, Refinement(chosen, solution.theta), frames, sampled)
        return on_cells(statement, start, ()) if is_level else start

    def _uncorrected(self, driver: Driver, end: Refinement) -> Assessment | None:
        """If the cells' own error is bounded far below their distance from the solution."""
        bound = bounded(self.comparison, end.chosen, driver.stage.objective.evaluate(driver.stage.run.progress.best))
        if not bound or bound.free:
            return None
        found = self.comparison.assessed(self.solution, Approximation(end.chosen.models, end.theta), self.ignored)
        return found if bound.error < Estimation.exact * found.error else None

    def _against_cells(self, discretiser: Discretiser, start: Refinement, tol: float) -> Assessment:
        """Most verdicts are clear after little work. Only a run that may be right gets more."""
        (little, much), review = Estimation.work, self.review
        for work in (little, much, much):
            driver, status = _solved(discretiser, start, tol, work)
            end = Refinement(driver.stage.chosen, discretiser.backend.to_host(driver.stage.run.progress.best))
            if status is Status.converged and (plain := self._uncorrected(driver, end)):
                return plain
            correction = Correction(discretiser, self.comparison, end.chosen, end.theta)
            is_cut_short = driver.reason not in ("", LOST)
            found = correction.assessed(self.solution, self.ignored, inf if is_cut_short else stuck_above(status, tol))
            least, is_resolved = Estimation.tolerances[0], found.doubt < Estimation.sharp * found.error
            is_sharp = is_resolved and (
                tol * Estimation.above_tol < found.error or found.doubt < Estimation.exact * found.error
            )
            is_named = found.finding not in (Finding.ESTIMATED, Finding.UNRESOLVED)
            if is_sharp or is_named or driver.reason == LOST or not self.may_be_right:
                break
            if status is Status.converged and tol > least:
                wanted = Estimation.below_defect * found.error if is_resolved else tol * Estimation.tightening
                start, tol = end, max(least, wanted)
            elif status is Status.converged or work == much:
                break
        if found.is_accurate or is_resolved or found.finding is Finding.NO_MINIMUM:
            return found
        if found.free:
            is_own = any(isinstance(model, Formula) for model in self.solution.models)
            return unchecked("your function may hold a condition that no term states") if is_own else found
        _, point, validation = driver.result()
        is_poorer = validation.review(point.theta, False).defect > Estimation.poorer * review.defect
        if is_poorer and not review.failing and not discretiser.statement.is_fit:
            return unchecked("cells did worse than this model")
        return Assessment(Finding.NO_SOLUTION) if driver.reason == LOST and discretiser.statement.may_fold else found
