"""How fast a march's equations let a small change grow.

Radau's method damps a mode that grows by much more than e¹⁰ in a window, as it damps one that decays so fast. A march
takes such windows where the mode is below its tolerance, as on an unstable equilibrium. Its correction must not.
"""

from collections.abc import Sequence

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.points import scattered_rule
from .._assembly.sampling import Bundle
from .._backend import HOST, HostArray
from .._geometry import Rule
from .._models import Approximation
from .evolution import NOWHERE, Evolution
from .window import Window

_MOMENTS, _PLACES = 6, 8
"""The rate is taken at so many moments of each window, and at so many places in space."""
_GROWTH_PER_PART = 8.0
"""The logarithm of the growth that the fewest nodes of any window follow."""
_MOST_PARTS = 30
"""So many parts of a window grow any rounding error beyond any solution."""
_FASTEST = 1e4
"""A larger rate, in a window's length, may be the rounding of an algebraic equation's infinite one."""
_MOST_STATES = 100
"""With more, the eigenvalues would take longer than the march."""


def _symbols(evolution: Evolution, solution: Approximation, times: HostArray) -> HostArray:
    """Return points × orders in time × equations × fields: the partials, without those in derivatives in space."""
    space = max(evolution.groups, key=lambda space: (space is not NOWHERE) * len(space._names))
    places = {} if space is NOWHERE else scattered_rule(space, _PLACES).points
    count = max(map(len, places.values()), default=1)
    points = {name: np.tile(at, times.size) for name, at in places.items()}
    points[evolution.time] = np.repeat(times, count)

    columns = {field: column for column, field in enumerate(evolution.fields)}
    parts = [part for part in evolution.equations if evolution.is_inner(part) or not evolution.dimension]
    entries = [
        ((evolution.time_order(leaf), row, columns[leaf._field]), first)
        for row, part in enumerate(parts)
        for leaf, first in part.program.field_partials.items()
        if sum(leaf._orders) == evolution.time_order(leaf) and first._free <= set(points)
    ]
    context = context_of(evolution.statement.index, solution.models, HOST)
    values = Bundle([first for _, first in entries]).values(Rule.uniform(points), solution.theta, context)
    symbols = np.zeros((times.size * count, evolution.order + 1, len(parts), len(columns)))
    for place, first in entries:
        symbols[:, *place] += values[first]
    return np.nan_to_num(symbols, posinf=0.0, neginf=0.0)


def _largest_rates(symbols: HostArray) -> HostArray:
    """Return the largest |z| of a growing mode, for which Σ symbolsₖ·zᵏ is singular. 1/(z − 1) is an eigenvalue."""
    from scipy.linalg import pascal

    count, depths, _, fields = symbols.shape
    shifted = np.einsum("jk,pkef->pjef", pascal(depths, "upper"), symbols)
    for axis in (3, 2):  # so that no unit matters
        sizes = abs(shifted).max(axis=(1, axis), keepdims=True)
        shifted /= np.where(sizes > 0, sizes, 1.0)
    companion = np.tile(np.eye((depths - 1) * fields, k=-fields), (count, 1, 1))
    companion[:, :fields] = -np.linalg.pinv(shifted[:, 0]) @ np.concatenate(list(shifted.swapaxes(0, 1)[1:]), axis=2)
    inverses = np.linalg.eigvals(companion)
    roots = np.where(abs(inverses) > 1 / _FASTEST, 1 + 1 / inverses, 0.0)
    return np.asarray(np.where(roots.real > 1, abs(roots), 0.0).max(axis=1))


def cuts_for_growth(evolution: Evolution, solution: Approximation, windows: Sequence[Window]) -> list[HostArray]:
    """Return for each window the shares at which to cut it, so that a correction follows any growth.

    In space, only the growth of level fields counts.
    """
    if evolution.order * len(evolution.fields) > _MOST_STATES or not windows:
        return [np.zeros(0)] * len(windows)
    starts, ends = np.array([(window.start, window.end) for window in windows]).T
    times = starts[:, None] + (ends - starts)[:, None] * (np.arange(_MOMENTS) + 0.5) / _MOMENTS
    symbols = _symbols(evolution, solution, times.ravel())
    lengths = np.repeat(ends - starts, len(symbols) // len(windows))
    symbols /= (lengths[:, None] ** np.arange(evolution.order + 1))[..., None, None]
    rates = _largest_rates(symbols).reshape(len(windows), _MOMENTS, -1).max(axis=2, initial=0.0)

    growths = np.pad(rates.cumsum(axis=1) / _MOMENTS, ((0, 0), (1, 0)))
    levels, shares = _GROWTH_PER_PART * np.arange(1, _MOST_PARTS), np.linspace(0, 1, _MOMENTS + 1)
    counts = levels.searchsorted(growths[:, -1] - _GROWTH_PER_PART / 2)
    return [np.interp(levels[:count], growth, shares) for count, growth in zip(counts, growths, strict=True)]
