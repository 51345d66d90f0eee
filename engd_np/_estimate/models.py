"""The assessment of a solution that is found whole, whatever its models."""

from collections.abc import Collection
from functools import cache

from .._adaptivity import Review
from .._discretisation import Discretisation, Discretiser, ProblemPoint
from .._settings import Estimation, Verdict
from .assessment import Assessment, Finding
from .comparison import Approximation, Comparison
from .on_cells import Correction, bounded
from .reference import Reference


def assess(
    discretiser: Discretiser,
    comparison: Comparison,
    chosen: Discretisation,
    point: ProblemPoint,
    review: Review,
    ignored: Collection[int],
    is_final: bool,
    is_short: bool,
) -> Assessment:
    """`ignored` are parameters that the data don't determine. The work waits where the verdict is clear without it.

    The run `is_final` unless a budget ended it, and `is_short` if that was after a few iterations.
    """
    solution = Approximation(chosen.models, discretiser.backend.to_host(point.theta))
    is_hopeless = not review.score <= Estimation.hopeless

    @cache
    def in_full() -> Assessment:
        if chosen.is_piecewise:
            return Correction(discretiser, comparison, chosen, solution.theta).assessed(solution, ignored, is_final)
        return Reference(comparison, chosen, solution, review, ignored, not is_hopeless).assessed()

    found = None
    if is_short and is_hopeless:
        found = Assessment(Finding.FAR, is_deferred=True)
    elif chosen.is_piecewise and review.defect <= Verdict.holds:
        found = bounded(comparison, chosen, point)
    return found._replace(estimate=lambda: in_full().estimate()) if found else in_full()
