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
from .charts import Chart, Probes, charts_of, features_in, probes_in

BEYOND_LARGEST = 2
"""An integrand that is so many times the largest value that was seen of it has a feature that was not."""

Values = Callable[[Sequence[Expression], Locations], HostArray]
"""It gives one row for each of some given expressions."""


class UnseenFeature(NamedTuple):
    share: float = 0.0
    """The integral of what was not seen, relative to that of the whole. It is a rough relative error."""
    place: Mapping[str, float] = {}


class ProbedFeature(NamedTuple):
    probes: Probes
    sizes: HostArray
    """Those of each factor, at each probe."""


def _sizes(factors: Sequence[Expression], points: Locations, values: Values) -> HostArray:
    return np.nan_to_num(abs(values(factors, points)), posinf=0.0)


def _on_chart(chart: Chart, factors: Sequence[Expression], domain: Domain, values: Values) -> Iterator[ProbedFeature]:
    def sampler(nodes: Sequence[Expression], parameters: Locations) -> Mapping[Expression, HostArray]:
        return dict(zip(nodes, values(nodes, chart.placed(parameters)), strict=True))

    gauges = gauges_of(map(chart.restricted, factors))
    for found in features_in(chart, domain, gauges, sampler):
        probes = probes_in(chart, domain, found)
        if len(probes.volumes):
            yield ProbedFeature(probes, _sizes(factors, probes.points, values))


def probed_features(factors: Sequence[Expression], domain: Domain, values: Values) -> list[ProbedFeature]:
    """Return the narrow features of some factors. They are the same for any rule."""
    if not gauges_of(factors):
        return []
    return [feature for chart in charts_of(domain) for feature in _on_chart(chart, factors, domain, values)]


def unseen_by(
    rule: Rule, factors: Sequence[Expression], features: Sequence[ProbedFeature], values: Values
) -> UnseenFeature:
    """Return the largest feature of a factor that a rule has missed."""
    worst = UnseenFeature()
    seen = _sizes(factors, rule.points, values)
    largest, means = seen.max(axis=1, keepdims=True), seen @ rule.measure / rule.measure.sum()
    for probes, sizes in features:
        missed = np.where(sizes > BEYOND_LARGEST * largest, sizes * probes.volumes, 0.0)
        shares = missed.sum(axis=1) / (means + missed.sum(axis=1) + np.finfo(float).tiny)
        if shares.max() > worst.share:
            point = missed[shares.argmax()].argmax()
            worst = UnseenFeature(float(shares.max()), {name: float(at[point]) for name, at in probes.points.items()})
    return worst
