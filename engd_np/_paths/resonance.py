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
    is_one_way = (found.drift > 0).all(axis=1) | (found.drift < 0).all(axis=1)
    return bool((is_one_way & ~found.diagonal.any(axis=1) & ~diffusion.is_unbounded).any())


def is_near_resonance(diffusion: Diffusion, sums: Sums, rng: np.random.Generator) -> bool:
    """New paths start where the heaviest have been.

    In many dimensions nearly all starts are beside a wall, so it takes more generations to reach the slowest mode.
    """
    if sums.peaks.max() < _HARMLESS or _has_time(diffusion, sums.visited):
        return False
    for _ in range(1 + len(sums.visited) // _AXES_PER_GENERATION):
        sums = diffusion.followed(sums.visited[:, np.resize(_heaviest(sums), _PATHS)], rng)
        logarithms = np.log(sums.peaks[_heaviest(sums)])
        if not logarithms.mean() - logarithms.min() < _NEAR_RESONANCE:
            return True
    return False
