"""The error of a solution that is found whole, whatever its models.

A network or a user's function is held against a reference: the same problem, solved on cells from that solution, or
in windows from its start. It gets few more digits than the solution has, and then its own correction.
"""

from collections.abc import Collection
from functools import cache
from math import inf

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
    price,
)
from .._backend import SERIAL, HostArray
from .._core import Budget, Loop, Status
from .._discretisation import Discretisation, Discretiser, ProblemPoint, Program, suits_cells
from .._drivers import evolution_of
from .._geometry import Rule
from .._language import Field
from .._methods import ENGD
from .._models import Formula
from .._settings import Estimation, Reviews, Verdict
from .assessment import Assessment, Finding
from .comparison import Approximation, Comparison
from .implied import restated
from .on_cells import Correction, bounded
from .on_windows import by_marching

_FINAL = Status.converged, Status.stalled
_UNSUITED = "cells can't hold this problem"


def unchecked(why: str) -> Assessment:
    return Assessment(Finding.UNCHECKED, why=why)


def assess(
    discretiser: Discretiser,
    comparison: Comparison,
    chosen: Discretisation,
    point: ProblemPoint,
    review: Review,
    ignored: Collection[int],
    status: Status,
) -> Assessment:
    """`ignored` are parameters that the data don't determine."""
    solution = Approximation(chosen.models, discretiser.backend.to_host(point.theta))
    if not chosen.is_piecewise:
        return _against_reference(discretiser, comparison, chosen, solution, review, ignored)
    correction = cache(
        lambda: Correction(discretiser, comparison, chosen, solution.theta).assessed(
            solution, ignored, status in _FINAL
        )
    )
    if review.defect <= Verdict.holds and (found := bounded(comparison, chosen, point)):
        return found._replace(estimate=lambda: correction().estimate())
    return correction()


def _against_reference(
    discretiser: Discretiser,
    comparison: Comparison,
    chosen: Discretisation,
    solution: Approximation,
    review: Review,
    ignored: Collection[int],
) -> Assessment:
    statement = restated(comparison, solution)
    if not np.isfinite(review.defect):
        return unchecked("a term is not finite")
    if not statement:
        return unchecked(_UNSUITED)
    least, most = Estimation.tolerances
    tol = float(np.clip(Estimation.below_defect * review.defect, least, most))
    work = Estimation.work[not review.defect > Verdict.lost]
    evolution = None if statement.is_fit else evolution_of(statement)
    if evolution and (found := by_marching(evolution, comparison, solution, tol)):
        return found
    if statement.networks and not suits_cells(statement):
        return unchecked(_UNSUITED)
    discretiser = Discretiser(statement, discretiser.backend, SERIAL)
    if not statement.networks:  # parameters alone have no richer space, and their correction is all
        return Correction(discretiser, comparison, chosen, solution.theta).assessed(solution, ignored, False)
    start = _on_cells(discretiser, comparison, chosen, solution)
    if price(statement, meshes_of(statement, start.chosen)).seconds > Estimation.first_work * work:
        return unchecked("a reference on cells would take much longer")
    for _ in range(Estimation.rounds):
        driver, status = _solved(discretiser, start, tol, work)
        start = Refinement(driver.stage.chosen, discretiser.backend.to_host(driver.stage.run.progress.best))
        found = Correction(discretiser, comparison, start.chosen, start.theta).assessed(
            solution, ignored, status in _FINAL
        )
        if status is not Status.converged or tol == least or not found.doubt > found.error:
            break
        tol = max(least, tol * Estimation.below_defect)
    if found.is_accurate or found.doubt < Estimation.sure * found.error:
        return found
    if any(isinstance(model, Formula) for model in solution.models) and found.free:
        return unchecked("your function may hold a condition that no term states")
    _, point, validation = driver.result()
    is_poorer = not found.free and validation.review(point.theta, False).defect > Estimation.poorer * review.defect
    if is_poorer and not review.failing and not statement.is_fit:
        return unchecked("cells did worse than this model")
    return Assessment(Finding.NO_SOLUTION) if driver.reason == LOST and not found.free else found


def _on_cells(
    discretiser: Discretiser, comparison: Comparison, chosen: Discretisation, solution: Approximation
) -> Refinement:
    """The same fields on their first meshes, each in its own offset and scale."""
    statement, values, sizes = discretiser.statement, comparison.values(solution), comparison.sizes(solution)
    frames = {
        field: (float(values[at].mean()), sizes[at])
        for field in statement.networks
        if (at := statement.index[field]) >= 0
    }
    more = len(statement.terms) - len(chosen.counts)
    chosen = chosen._replace(
        counts=chosen.counts + (1,) * more, weights=chosen.weights + (1.0,) * more, ridges=(0.0,) * len(chosen.models)
    )

    def sampled(field: Field, points: HostArray) -> HostArray:
        rule = Rule.uniform(dict(zip(field._names, points, strict=True)))
        return comparison.sampled(Program(field, 0), rule, solution)

    return fitted_cells(statement, Refinement(chosen, solution.theta), frames, sampled)


def _solved(discretiser: Discretiser, start: Refinement, tol: float, work: float) -> tuple[Driver, Status]:
    def is_spent(_: float) -> bool:
        phase = driver.stage.phase
        return isinstance(phase, Piecewise) and phase.work > work

    driver = Driver(discretiser, ENGD(), loop := Loop(Budget(tol, inf, inf), SERIAL, is_spent))
    loop.begin([(0.0, 0.0)])
    phase = Piecewise(Training(Reviews.interval), None, Candidate(start.chosen, start.theta, inf), most_work=work)
    driver.enter(phase, start)
    return driver, driver.run()
