"""The error of a solution in windows of time, and of any other model of an initial-value problem."""

from collections.abc import Callable, Collection
from math import inf
from typing import NamedTuple

import numpy as np

from .._adaptivity import Review
from .._backend import HOST, SERIAL, HostArray
from .._core import Budget, Loop, Status
from .._deadline import allowance
from .._discretisation import Discretisation, Discretiser, Program, clips_exactly, frame
from .._drivers import (
    Evolution,
    Inputs,
    Models,
    Onwards,
    WindowValidation,
    corrected,
    lacks_conditions,
    laid_out,
    poorer,
)
from .._geometry import Rule
from .._settings import Estimation, Verdict
from .assessment import Assessment, Estimate, Finding, unchecked
from .comparison import Approximation, Comparison


class Marched(NamedTuple):
    """A march that has reached the end."""

    evolution: Evolution
    inputs: Inputs
    chosen: Discretisation
    theta: HostArray

    def review(self, at: Approximation | None = None) -> Review:
        """Of it, or of another solution in windows."""
        models, theta = at or (self.chosen.models, self.theta)
        discretiser = Discretiser(self.evolution.statement, HOST, SERIAL)
        validation = WindowValidation(discretiser, self.chosen._replace(models=models), SERIAL.agree)
        return validation.review(HOST.asarray(theta), with_fit=False)

    def corrected(self) -> tuple[Models, HostArray] | None:
        return corrected(self.evolution, self.chosen.models, self.theta, self.inputs)

    def _bounded(self, comparison: Comparison, solution: Approximation, review: Review) -> Assessment | None:
        """If lower degrees, which cost far less in a plane or in space, would still make a success."""
        if self.evolution.dimension < 2 or not review.defect <= Verdict.holds:
            return None
        if not (worse := corrected(self.evolution, self.chosen.models, self.theta, self.inputs, poorer)):
            return None
        if not (found := comparison.assessed(solution, Approximation(*worse))).is_accurate:
            return None

        def estimate() -> Estimate | None:
            return (better := self.corrected()) and comparison.assessed(solution, Approximation(*better)).estimate()

        return found._replace(estimate=estimate, is_deferred=True)

    def assessed(
        self,
        comparison: Comparison,
        solution: Approximation,
        review: Review,
        reference: Callable[[], tuple[Models, HostArray] | None] | None,
        ignored: Collection[int] = (),
    ) -> Assessment:
        """Of any solution that it is no worse than. `review` is its own.

        With no `reference`, its own correction is that, and it may wait where a bound settles the verdict.
        """
        evolution, sizes = self.evolution, comparison.sizes(solution)
        fields = [evolution.statement.index[field] for field in evolution.fields]
        if lacks_conditions(evolution, self.inputs, [sizes[index] for index in fields]):
            return Assessment(Finding.NOT_UNIQUE, free=tuple(fields))
        if reference is None and (bound := self._bounded(comparison, solution, review)):
            return bound
        if not (found := (reference or self.corrected)()):
            return Assessment(Finding.UNRESOLVED)
        better, failing = Approximation(*found), [own for own in review.defects if review.defects[own] > Verdict.holds]
        after = self.review(better).defects if failing else {}
        stay = [abs(after[term] / review.defects[term] - 1) < 1 - Estimation.unchanged for term in failing]
        assessment = comparison.assessed(solution, better, ignored)
        return Assessment(Finding.NO_SOLUTION) if any(stay) and (all(stay) or assessment.is_accurate) else assessment


def by_marching(
    evolution: Evolution,
    comparison: Comparison,
    chosen: Discretisation,
    solution: Approximation,
    tol: float,
    work: float,
) -> Assessment | None:
    """Against windows. None if they give out, or would fix a free constant in their own way."""
    if any(part.term < 0 for part in evolution.equations) or not all(map(clips_exactly, evolution.groups)):
        return None
    guesses, status = {}, None
    for field in evolution.fields:
        place = dict(zip(field._names, frame(field)[0], strict=True)) | {evolution.time: evolution.start}
        rule = Rule.uniform({name: np.array([at]) for name, at in place.items()})
        guesses[field] = float(comparison.sampled(Program(field, 0), rule, solution)[0])
    loop, inputs = Loop(Budget(tol, inf, inf), SERIAL, lambda _: False), Inputs(tol, {}, guesses)
    loop.begin([(0.0, 0.0)])
    with allowance(work):
        status = (onwards := Onwards(evolution, loop, guesses, None, {})).run()
    if status is not Status.converged:
        return None if status else unchecked("a reference in windows would take much longer")
    models, (theta,) = laid_out(evolution, onwards.now.pieces(), np.zeros(0))
    march = Marched(evolution, inputs, chosen._replace(models=models), theta)
    return march.assessed(comparison, solution, march.review(), march.corrected)
