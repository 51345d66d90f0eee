"""The narrow features of an integrand's given factors that a rule has no node in.

Rules follow peaks at points and breaks along the axes. A thin band along a curve falls between all their nodes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._features import gauges_of
from .._geometry import Locations, Rule
from .._language import Domain, Expression
from .charts import Chart, charts_of, features_in, probes_in

BEYOND_LARGEST = 2
"""An integrand that is so many times the largest value that was seen of it has a feature that was not."""

Values = Callable[[Sequence[Expression], Locations], HostArray]
"""It gives one row for each of some given expressions."""


class Hidden(NamedTuple):
    share: float = 0.0
    """The integral of what was not seen, relative to that of the whole. It is a rough relative error."""
    place: Mapping[str, float] = {}


class Probes(NamedTuple):
    """Points in and around one feature."""

    points: Locations
    volumes: HostArray
    """The share of its chart that each stands for."""
    sizes: HostArray
    """Factors × points."""


def _probes_in(chart: Chart, factors: Sequence[Expression], domain: Domain, values: Values) -> Iterator[Probes]:
    def sampler(nodes: Sequence[Expression], parameters: Locations) -> Mapping[Expression, HostArray]:
        return dict(zip(nodes, values(nodes, chart.placed(parameters)), strict=True))

    gauges = gauges_of(map(chart.restricted, factors))
    for found in features_in(chart, domain, gauges, sampler):
        parameters, volumes = probes_in(chart, found)
        points = chart.placed(dict(zip(chart.bounds, parameters, strict=True)))
        if (is_inside := domain._inside(points)).any():
            points = {name: at[is_inside] for name, at in points.items()}
            yield Probes(points, volumes[is_inside], np.nan_to_num(abs(values(factors, points)), posinf=0.0))


def probes_of(factors: Sequence[Expression], domain: Domain, values: Values) -> list[Probes]:
    if not gauges_of(factors):
        return []
    return [probes for chart in charts_of(domain) for probes in _probes_in(chart, factors, domain, values)]


def unseen_by(rule: Rule, factors: Sequence[Expression], all_probes: Sequence[Probes], values: Values) -> Hidden:
    """Return the largest feature of a factor that a rule has missed."""
    worst = Hidden()
    seen = np.nan_to_num(abs(values(factors, rule.points)), posinf=0.0)
    largest, means = seen.max(axis=1, keepdims=True), seen @ rule.measure / rule.measure.sum()
    for points, volumes, sizes in all_probes:
        missed = np.where(sizes > BEYOND_LARGEST * largest, sizes * volumes, 0.0)
        shares = missed.sum(axis=1) / (means + missed.sum(axis=1) + np.finfo(float).tiny)
        if shares.max() > worst.share:
            point = missed[shares.argmax()].argmax()
            worst = Hidden(float(shares.max()), {name: float(at[point]) for name, at in points.items()})
    return worst
