"""Whether the weights of paths have a finite mean. At a resonance and beyond, they have none.

For Δu + c·u, a path that lives for a time t has the weight exp(c·t). The share of those that live so long falls like
exp(−λ·t), with the least eigenvalue λ of −Δ. So the logarithms of the largest weights are spread by c/λ (Hill, 1975).
"""

import numpy as np

from .._backend import HostArray, Indices
from .walk import Diffusion, Sums

_HARMLESS = 2.0
"""If no weight grows by this factor, nothing needs a closer look."""
_PATHS, _TAIL = 2000, 0.05
"""The largest weights are this share of so many. They give their spread to a tenth."""
_AXES_PER_GENERATION = 4
"""One generation of paths moves the starts off the walls along about so many axes."""
_NEAR_RESONANCE = 0.75
"""A larger spread can't be told from 1."""


def _heaviest(sums: Sums) -> Indices:
    return np.argsort(sums.peaks)[-round(_TAIL * len(sums.peaks)) :]


def _has_time(diffusion: Diffusion, places: HostArray) -> bool:
    """Return whether paths only drift along some axis, and always one way. That bounds their weights."""
    found = diffusion.inner.coefficients(places)
    drifts = found.drift[diffusion.drifting_axes(found)]
    is_one_way = (drifts > 0).all(axis=1) | (drifts < 0).all(axis=1)
    return bool(is_one_way.any())


def is_near_resonance(diffusion: Diffusion, sums: Sums, rng: np.random.Generator) -> bool:
    """Return whether c/λ is near 1 or above it, by generations of paths that start where the heaviest have been.

    In many dimensions nearly all starts are beside a wall, so it takes more generations to reach the slowest mode.
    """
    if sums.peaks.max() < _HARMLESS or _has_time(diffusion, sums.places):
        return False
    dimension = len(sums.places)
    for _ in range(1 + dimension // _AXES_PER_GENERATION):
        parents = np.resize(_heaviest(sums), _PATHS)
        sums = diffusion.followed(sums.places[:, parents], rng)
        logarithms = np.log(sums.peaks[_heaviest(sums)])
        spread = logarithms.mean() - logarithms.min()
        if not spread < _NEAR_RESONANCE:
            return True
    return False
