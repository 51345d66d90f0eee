"""How far ahead of a window its fields have a singularity, which the next window must not reach.

Beside a singularity at z on the axis, where the window is [−1, 1], each Legendre coefficient is about r times the one
before, with z = (r + 1/r)/2. So the coefficients keep their sign if it is ahead, and alternate if it is behind. A fold
of a slow manifold looks like one until the solution jumps. No tolerance warns of it, as the window before is smooth.
"""

from math import inf

from .._backend import TINY, HostArray

_CLEAR = 1e-9
"""A smaller share of the largest coefficient may be the error of Newton's method."""
_LEAST_DEGREE = 4
"""The first degrees show the fields' shape, and no rate of decay."""


def distance_ahead(series: HostArray) -> float:
    """Return it in lengths of the window, from its end. `series` is degrees × fields, in any units."""
    scaled = series / (abs(series).max(axis=0) + TINY)
    degrees, _ = (abs(scaled) > _CLEAR).nonzero()
    last = int(degrees[-1]) if len(degrees) else 0
    if last < _LEAST_DEGREE:
        return inf
    # Fit higher = rate · lower, over the last three degrees that are clear.
    lower, higher = scaled[last - 2 : last].ravel(), scaled[last - 1 : last + 1].ravel()
    product, square = float(lower @ higher), float(lower @ lower)
    if not 0 < product < square:
        return inf
    rate = product / square
    return (1 - rate) ** 2 / (4 * rate)  # it is (z − 1)/2
