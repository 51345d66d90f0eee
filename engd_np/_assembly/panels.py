"""The rule of an integral between variable limits, which follows a field's cells anew for each point."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, HostArray
from .._geometry import Rule, gauss_grid
from .._language import Expression, FieldValue, Integral, UnitInterval, Unknown, is_pointwise, walk
from .._models import Model
from .cell_rules import INTEGRATION_DENSITY
from .evaluator import Site, given_values

_MOST_PANELS_ON_LINE, _MOST_PANELS = 300, 12
"""Each point of a term has them all, so there are fewer beyond one dimension."""


@dataclass(eq=False, repr=False)
class PanelRule(Rule):
    """Gauss nodes on as many parts of the interval as there are cells. As a plain rule, it has equal parts."""

    edges: Mapping[Expression, HostArray]
    """Those between the cells, for each argument of a field that runs with the integral."""

    def at(self, site: Site, leaf: Integral, quadrature: Callable[[Integral], Rule]) -> tuple[Site, HostArray]:
        """Return the nodes for each point, and its row of weights."""
        (name,) = self.points
        ends = site.times(Rule.uniform({name: np.array([0.0, 1.0])}), leaf._free)
        values, count = given_values(self.edges, ends, quadrature), ends.count // 2
        breaks = [np.zeros((count, 1)), np.ones((count, 1))]
        for argument, edges in self.edges.items():
            first, last = np.reshape(values[argument], (count, 2, 1)).transpose(1, 0, 2)
            shares = np.nan_to_num((edges - first) / (last - first))
            is_inside = abs(shares - 0.5) < 0.5 - AMPLIFIED_ROUNDING
            breaks.append(UnitInterval.inverse(np.where(is_inside, shares, 0.0)))
        sides = np.sort(np.hstack(breaks))
        widths = np.diff(sides)[..., None]
        (unit,), weights = gauss_grid((len(self) // widths.shape[1],), (False,))
        nodes = np.where(widths > 0, sides[:, :-1, None] + widths * unit, 0.5)  # a kernel may be infinite at a limit
        inner = site.times(self, leaf._free)
        inner.points[name] = nodes.ravel()
        return inner, (widths * weights).reshape(count, -1)


def panels(
    leaf: Integral, index: Mapping[Unknown, int], models: Sequence[Model], least: int, density: float
) -> PanelRule | None:
    """Return at `least` so many nodes, or None unless a field on cells runs with the integral's one variable."""
    if not isinstance(leaf._domain, UnitInterval):
        return None
    (name,) = leaf._domain._names
    degree, edges = 0, dict[Expression, HostArray]()
    for node in walk(leaf._args, is_pointwise):
        if isinstance(node, FieldValue) and (model := models[index[node._field]].meshed):
            for axis, argument in enumerate(node._args):
                if name in argument._free:
                    inner = np.union1d(np.unique(model.mesh.boxes[:, axis])[1:-1], edges.get(argument, []))
                    most = _MOST_PANELS if model.mesh.dimension > 1 else _MOST_PANELS_ON_LINE
                    edges[argument] = inner[:: 1 + len(inner) // most]
                    degree = max(degree, int(model.mesh.degrees[:, axis].max()))
    if not edges:
        return None
    parts = 1 + sum(map(len, edges.values()))
    count = ceil(max(density * INTEGRATION_DENSITY * (degree + 1), least / parts))
    (unit,), weights = gauss_grid((count,), (False,))
    measure = np.tile(weights / parts, parts)
    return PanelRule({name: ((np.arange(parts)[:, None] + unit) / parts).ravel()}, measure, measure, edges)
