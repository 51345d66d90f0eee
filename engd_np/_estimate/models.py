"""The assessment of a solution that is found whole, whatever its models."""

from collections.abc import Collection
from functools import cache

from .._adaptivity import Review
from .._discretisation import Discretisation, Discretiser, ProblemPoint
from .._settings import Estimation, Verdict
from .assessment import Assessment, Estimate, Finding
from .comparison import Approximation, Comparison
from .on_cells import Correction, bounded
from .reference import Reference


def assess(
    discretiser: Discretiser,
    comparison: Comparison,
    chosen: Discretisation,
    point: ProblemPoint,
    solution: Approximation,
    review: Review,
    ignored: Collection[int],
    stuck_above: float,
    is_short: bool,
) -> Assessment:
    """`ignored` are parameters that the data don't determine. The work waits where the verdict is clear without it.

    A residual above `stuck_above` is one that the run could not lower. It `is_short` if a budget soon ended it.
    """
    is_hopeless = not review.score <= Estimation.hopeless
    has_had_all = point.significant_norm > stuck_above if chosen.is_piecewise else not is_hopeless
    reference = Reference(comparison, chosen, solution, review, ignored, not is_hopeless)

    @cache
    def at_first() -> Assessment:
        if chosen.is_piecewise:
            return Correction(discretiser, comparison, chosen, solution.theta).assessed(solution, ignored, stuck_above)
        found = reference.assessed()
        return Assessment(Finding.FAR) if is_hopeless and found.finding is Finding.UNCHECKED else found

    @cache
    def estimate() -> Estimate | None:
        """A failure gets a reference in full only now, unless that would repeat its own work."""
        if at_first().finding in (Finding.FAR, Finding.UNRESOLVED) and not has_had_all:
            return reference._replace(may_be_right=True, is_afresh=is_hopeless).assessed().estimate()
        return at_first().estimate()

    if is_short and is_hopeless:
        return Assessment(Finding.FAR, estimate=estimate, is_deferred=True)
    if chosen.is_piecewise and review.defect <= Verdict.holds and (found := bounded(comparison, chosen, point)):
        return found._replace(estimate=estimate)
    return at_first()._replace(estimate=estimate, is_deferred=at_first().finding is not Finding.ESTIMATED)
