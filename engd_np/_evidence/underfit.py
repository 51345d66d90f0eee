"""Whether a network is too small for its data: noise changes from sample to sample, but a model's error doesn't."""

from math import sqrt

import numpy as np

from .._assembly.points import plain_rule
from .._backend import HostArray
from .._language import Points
from .._models import Approximation
from .comparison import Comparison

_UNDERFIT = 3e-3
"""If neighbouring samples share a misfit above this part of the data's variation, it is the model's."""
_NEIGHBOURS = 2000
"""So many pairs of them are compared."""
_BEYOND_CHANCE = 4
"""What they share must exceed so many standard deviations."""
_NEAR_DIMENSIONS = 4
"""In more dimensions, no sample has a near neighbour."""


def _shared(residuals: HostArray, points: HostArray) -> float:
    """Return the root mean square of what each residual has in common with its neighbour's, if beyond chance."""
    from scipy.spatial import KDTree

    scaled = points / (points.std(axis=0) + np.finfo(float).tiny)
    some = np.arange(0, len(points), 1 + len(points) // _NEIGHBOURS)
    first, second = KDTree(scaled).query(scaled[some], 2)[1].T
    products = residuals[first] * residuals[second]
    return sqrt(products.mean()) if products.sum() > _BEYOND_CHANCE * np.linalg.norm(products) else 0.0


def underfitted(comparison: Comparison, solution: Approximation) -> dict[int, float]:
    """Return the misfits that alone determine a network of a user's size, with the share of the data that they miss."""
    statement, found = comparison.statement, {}
    for term in statement.misfits:
        fields, domain, program = statement.fields[term], statement.terms[term].domain, statement.programs[term]
        is_alone = {other for field in fields for other in statement.terms_with[field]} == {term}
        if not (is_alone and isinstance(domain, Points) and all(field._hidden for field in fields)):
            continue
        rule = plain_rule(domain, 1.0)
        if len(rule) < 2 or len(rule.points) > _NEAR_DIMENSIONS:
            continue
        residuals = comparison.sampled(program, rule, solution)
        variation = comparison.sampled(program, rule, solution._replace(theta=0 * solution.theta)).std()
        shared = _shared(residuals, np.column_stack(list(rule.points.values())))
        if shared > _UNDERFIT * variation > 0:
            found[term] = shared / variation
    return found
