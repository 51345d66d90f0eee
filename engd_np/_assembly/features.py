"""What the detector of features needs from assembly: the values of what is given, and residuals beyond rounding."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from .._backend import HostArray
from .._features import Given
from .._geometry import Bounds, Locations, Rule
from .._language import (
    Call,
    Data,
    Expression,
    as_expression,
    is_pointwise,
    substitute,
    walk,
)
from .evaluator import Quadrature, Site, given_values

MOST_BREAKS = 200
"""A table with more is as good as smooth."""

_SAMPLES, _ABOVE_ROUNDING = 3, 100
"""The largest of so many samples of a rounding error is hardly ever too small by this factor."""


def within(expression: Expression, bounds: Bounds) -> Expression:
    """Return an expression with the coordinates fixed that these bounds fix."""
    return substitute(expression, {name: as_expression(low) for name, (low, high) in bounds.items() if low == high})


def _given_nodes(expressions: Iterable[Expression]) -> list[Expression]:
    """Return the subexpressions that vary with the coordinates alone. A divisor may, where its quotient doesn't."""
    nodes = list(walk(expressions, is_pointwise))
    nodes += [1 / node._args[1] for node in nodes if isinstance(node, Call) and node._function is np.divide]
    with_data: set[Expression] = set()
    for node in nodes:
        if isinstance(node, Data) or not with_data.isdisjoint(node._args):
            with_data.add(node)
    return [node for node in nodes if node._free and not node._varies and node not in with_data]


def given_features(
    expressions: Iterable[Expression], bounds: Bounds, quadrature: Quadrature, most: int = MOST_BREAKS
) -> Given:
    """Search the parts of some expressions that hold no unknown, and vary over these bounds alone."""

    def sampler(nodes: Sequence[Expression], points: Locations) -> Mapping[Expression, HostArray]:
        return given_values(nodes, Site.of(Rule.uniform(points)), quadrature)

    parts = [within(expression, bounds) for expression in expressions]
    free = {name: ends for name, ends in bounds.items() if ends[0] < ends[1]}
    return Given([node for node in _given_nodes(parts) if node._free <= set(free)], free, sampler, most)


def beyond_rounding(residuals_at: Callable[[HostArray], tuple[HostArray, HostArray]], places: HostArray) -> HostArray:
    """Return residuals at these places, or zero where they may be rounding, as beside the zero of s/(eˢ − 1).

    `residuals_at` gives their values and a random sample of their rounding errors, each with places on its last axis.
    """
    values, rounding = (
        found.reshape(*found.shape[:-1], _SAMPLES, places.shape[-1])
        for found in residuals_at(np.tile(places, _SAMPLES))
    )
    residuals = np.nan_to_num(values[..., 0, :], posinf=0.0, neginf=0.0)
    return np.where(abs(residuals) > _ABOVE_ROUNDING * abs(rounding).max(axis=-2), residuals, 0.0)
