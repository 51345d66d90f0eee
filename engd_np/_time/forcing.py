"""The times at which a window must end: where given functions jump or kink, and where they peak sharply.

A window's last point is its end, so a window that ends on a pulse sees it, however long it is.
"""

import numpy as np

from .._assembly.features import given_features
from .._assembly.integrals import quadrature
from .._features import distinct
from .evolution import Evolution

_MOST_STOPS = 20_000
"""Of one function. So many windows take some tens of seconds."""


def stops(evolution: Evolution) -> tuple[list[float], list[float]]:
    """Return the breaks, and the pulses."""
    time, (low, high) = evolution.time, sorted((evolution.start, evolution.end))
    expressions = [part.program.expression for part in evolution.equations]
    in_time = given_features(expressions, {time: (low, high)}, quadrature(1.0), _MOST_STOPS)
    breaks, pulses = in_time.breaks(time), in_time.pulses(time) + in_time.edges(time)
    for _, program, space in evolution.equations:
        if space and time in program.evaluator.free:
            bounds = {time: (low, high)} | space._bounds
            anywhere = given_features([program.expression], bounds, quadrature(1.0))
            pulses += anywhere.pulses(time, beside_others=True) + anywhere.edges(time)

    beside = np.array([low, *breaks, high])
    apart = [at for at in pulses if distinct([at], beside[beside <= at].max(), beside[beside >= at].min())]
    return breaks, distinct(apart, low, high)
