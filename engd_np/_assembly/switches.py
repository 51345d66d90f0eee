"""The jumps and kinks of what is given, as rules take them."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._backend import HostArray
from .._features import excess_of
from .._geometry import Switch
from .._language import Call, Expression
from .evaluator import Evaluator, Site
from .integrals import quadrature


def given_switch(gauges: Iterable[Expression], names: Sequence[str]) -> Switch | None:
    """Return the gauges that hold no unknown, as one function of these coordinates, or None if there are none."""
    given = [gauge for gauge in dict.fromkeys(gauges) if isinstance(gauge, Call) and not gauge._varies]
    excesses = list(map(excess_of, given))
    evaluator = Evaluator([*given, *excesses])

    def switch(points: HostArray) -> HostArray:
        site = Site(dict(zip(names, points, strict=True)), slice(None), points.shape[1])
        values, found = evaluator.given(site, quadrature(1.0)), np.empty((2, len(given), site.count))
        for row, (gauge, excess) in enumerate(zip(given, excesses, strict=True)):
            found[0, row], found[1, row] = values[gauge], abs(values[excess])
        return np.where(np.isfinite(found), found, 0.0)

    return switch if given else None
