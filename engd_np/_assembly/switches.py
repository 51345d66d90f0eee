"""The jumps and kinks of what is given, as rules take them."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._backend import HostArray
from .._geometry import Switch
from .._language import Expression
from .evaluator import Evaluator, Site
from .integrals import quadrature


def given_switch(gauges: Iterable[Expression], names: Sequence[str]) -> Switch | None:
    """Return the gauges that hold no unknown, as one function of these coordinates, or None if there are none."""
    evaluator = Evaluator([gauge for gauge in dict.fromkeys(gauges) if not gauge._varies])

    def labels(points: HostArray) -> HostArray:
        site = Site(dict(zip(names, points, strict=True)), slice(None), points.shape[1])
        values = evaluator.given(site, quadrature(1.0))
        found = np.array([values[gauge] for gauge in evaluator.expressions], dtype=float)
        return np.where(np.isfinite(found), found, 0.0)

    return labels if evaluator.expressions else None
