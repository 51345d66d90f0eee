"""The rule of an integral over knobs. The solution is smooth in them, so a sparse grid gives many digits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._backend import HostArray
from .._geometry import Bounds, Locations, Rule, SparseGrid
from .._language import Field, Integral, intervals_in, unknowns_in
from .program import Context

_MOST_NODES = 3000
"""On a large surrogate, so many take about a second."""
_FEWEST_NODES, _MOST_POINTS = 200, 500_000
"""There are fewer nodes if each brings many points of the other coordinates."""
_GROWTH, _LEAST_BATCH = 0.4, 4
"""A batch adds this share to the nodes."""


def knobs_under(leaf: Integral, context: Context) -> Bounds:
    """Return the knobs of its fields that an integral runs over, with its own ends."""
    models, intervals = context.layout.models, intervals_in(leaf._domain)
    fields = (unknown for unknown in unknowns_in(leaf._args) if isinstance(unknown, Field))
    names = {field._names[axis] for field in fields for axis in models[context.unknowns[field]].knob_axes}
    return {name: ends for name, ends in intervals.items() if name in names}


def _times(knobs: Bounds, others: Rule, nodes: HostArray, weights: HostArray) -> Rule:
    """Return all of the `others` at each node in turn."""
    lows, highs = np.transpose(list(knobs.values()))[..., None]
    places = np.repeat(lows + (highs - lows) * (nodes + 1) / 2, len(others), axis=1)
    points = {name: np.tile(values, len(weights)) for name, values in others.points.items()}
    measure = np.outer(np.prod(highs - lows) * weights, others.measure).ravel()
    return Rule(points | dict(zip(knobs, places, strict=True)), measure, measure / measure.sum())


def over_knobs(
    knobs: Bounds, others: Rule, integrands: Callable[[Locations], HostArray], tol: float
) -> tuple[Rule, float]:
    """Return a rule for some integrands, and its error. `others` is the rule for the domain's other coordinates."""
    times = partial(_times, knobs, others)
    most = np.clip(_MOST_POINTS // len(others), _FEWEST_NODES, _MOST_NODES)
    grid, found, magnitudes, means = SparseGrid.first(len(knobs)), list[HostArray](), np.zeros(1), list[HostArray]()
    while True:
        new = grid.nodes[:, sum(map(len, found)) :]
        values = np.nan_to_num(integrands(times(new, np.ones(new.shape[1])).points))
        values = values.reshape(len(values), -1, len(others))
        found.append((values @ others.measure).T)
        magnitudes = np.maximum(magnitudes, (abs(values) @ abs(others.measure)).max(axis=1))
        surpluses = grid.surpluses(np.vstack(found))
        means.append(grid.means() @ surpluses)

        # One batch may add only odd terms, so the last two count.
        units = magnitudes.max() or 1.0
        error = float(np.ptp(means[-3:], axis=0).max() / units) if len(means) > 2 else np.inf
        sizes = abs(surpluses).max(axis=1) * grid.norms() / units
        larger = grid.grown(sizes, max(int(_GROWTH * grid.count), _LEAST_BATCH * len(knobs)))
        if error <= tol or not grid.count < larger.count <= most:
            return times(grid.nodes, grid.weights()), error
        grid = larger
