"""Where a function jumps that is known only by its values. Rules then end their panels there."""

from collections.abc import Callable

import numpy as np

from .._backend import HostArray
from .bisection import without_rims

Switch = Callable[[HostArray], HostArray]
"""It takes points as coordinates × points. It returns rows of labels, which are constant but for their jumps."""

_GRID = 9
"""A box is searched at so many points along each axis, which is about as many as its rule has."""
_SECTIONS, _PASSES = 32, 10
"""A line is cut into so many sections, and so again is each that holds a jump. The passes end at rounding."""
_MOST_JUMPS = 16
"""A line with more is left whole, as its cell is too coarse for the data anyway."""


def changes_in(box: HostArray, switch: Switch) -> HostArray:
    """Return how often it changes along each axis of a grid. The faces count, but a jump right on one doesn't."""
    axes = [np.linspace(low, high, _GRID) for low, high in without_rims(box)]
    grid = np.array(np.meshgrid(*axes, indexing="ij"))
    labels = switch(grid.reshape(len(box), -1)).reshape(-1, *grid.shape[1:])
    return np.array([np.count_nonzero(np.diff(labels, axis=1 + axis)) for axis in range(len(box))])


def _above(switch: Switch, base: HostArray, heights: HostArray) -> HostArray:
    """Return its labels at some heights over each point of a base, as rows × points × heights."""
    points = np.vstack([np.repeat(base, heights.shape[1], axis=1), heights.ravel()])
    return switch(points).reshape(-1, *heights.shape)


def restricted(switch: Switch, heights: Callable[[HostArray], HostArray]) -> Switch:
    """Return it on some graphs over all coordinates but the last. Their `heights` are given as points × graphs."""
    return lambda base: np.concatenate(_above(switch, base, heights(base)).transpose(0, 2, 1))


def jumps(switch: Switch, base: HostArray) -> HostArray:
    """Return their last coordinates between −1 and 1, over each point of the others. NaN stands for a missing one."""
    count = base.shape[1]
    lines, lows, width = np.arange(count), np.full(count, -1.0), 2.0
    for _ in range(_PASSES):
        if not len(lines):
            break
        width /= _SECTIONS
        places = lows[:, None] + width * np.arange(_SECTIONS + 1)
        brackets, sections = np.nonzero(np.diff(_above(switch, base[:, lines], places)).any(axis=0))
        lines, lows = lines[brackets], places[brackets, sections]
        are_few = np.bincount(lines)[lines] <= _MOST_JUMPS
        lines, lows = lines[are_few], lows[are_few]

    ranks = np.arange(len(lines)) - lines.searchsorted(lines)
    found = np.full((count, ranks.max(initial=-1) + 1), np.nan)
    found[lines, ranks] = lows + width / 2
    return found
