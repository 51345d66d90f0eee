"""Whether the weights of paths have a finite mean. At a resonance and beyond, they have none.

For Δu + c·u, a path that lives for a time t has the weight exp(c·t). The share of those that live so long falls like
exp(−λ·t), with the least eigenvalue λ of −Δ. So the logarithms of the largest weights are spread by c/λ (Hill, 1975).
"""

import numpy as np

from .._backend import HostArray, Indices
from .walk import Diffusion, PathSums

_HARMLESS = 1.0
"""No weight needs a closer look if its logarithm times the dimension is under this. At a resonance it is over 30."""
_PATHS, _TAIL = 2000, 0.05
"""The largest weights are this share of so many. They give their spread to a tenth."""
_GENERATIONS = 5
"""Each may halve the starts' distance from their middle."""
_NEAR_RESONANCE = 0.75
"""A larger spread can't be told from 1."""


def _heaviest(sums: PathSums) -> Indices:
    return np.argsort(sums.peaks)[-round(_TAIL * len(sums.peaks)) :]


def _has_time(diffusion: Diffusion, places: HostArray) -> bool:
    """Return whether paths only drift along some axis, and always one way. That bounds their weights."""
    found = diffusion.inner.coefficients(places)
    drifts = found.drift[diffusion.drifting_axes(found)]
    is_one_way = (drifts > 0).all(axis=1) | (drifts < 0).all(axis=1)
    return bool(is_one_way.any())


def _next_starts(diffusion: Diffusion, sums: PathSums) -> HostArray:
    """Return places where the heaviest paths have been. Half of them are moved towards their middle.

    In many dimensions nearly every place is beside some wall, so selection alone would never reach the slowest mode.
    Paths from the middle outlive that mode's for a while, which errs on the safe side.
    """
    field = diffusion.equation.field
    places = sums.places[:, _heaviest(sums)]
    nearer = (places + places.mean(axis=1, keepdims=True)) / 2
    is_inside = field.domain._inside(dict(zip(field._names, nearer, strict=True)))
    parents = np.hstack([places, nearer[:, is_inside]])
    return parents[:, np.arange(_PATHS) % parents.shape[1]]


def is_near_resonance(diffusion: Diffusion, sums: PathSums, rng: np.random.Generator) -> bool:
    """Return whether c/λ is near 1 or above it, by generations of paths that start where the heaviest have been."""
    dimension = len(sums.places)
    if sums.peaks.max() < np.exp(_HARMLESS / dimension) or _has_time(diffusion, sums.places):
        return False
    for _ in range(_GENERATIONS):
        sums = diffusion.followed(_next_starts(diffusion, sums), rng)
        logarithms = np.log(sums.peaks[_heaviest(sums)])
        spread = logarithms.mean() - logarithms.min()
        if not spread < _NEAR_RESONANCE:
            return True
    return False
