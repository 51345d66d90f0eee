"""Where a function jumps that is known only by its values. Rules then end their panels there."""

from collections.abc import Callable, Iterator

import numpy as np

from .._backend import HostArray, Indices
from .bisection import without_rims

Switch = Callable[[HostArray], HostArray]
"""It takes coordinates × points, and returns 2 × rows × points: labels that are constant but for their jumps, and
margins that fall to zero at those."""

_GRID = 9
"""A box is searched at so many points along each axis, which is about as many as its rule has."""
_SECTIONS = 32
"""A line is cut into so many sections, and in each further pass so is each that may hold a jump."""
TO_ROUNDING, ROUGHLY = 10, 4
"""The passes for a jump of an integrand, and for an event. An integral over lines has only a kink at that."""
_MOST_JUMPS = 16
"""The search on a line ends where it finds more. They are rounding errors, or the cell is too coarse for the data."""


def _may_jump(values: HostArray) -> np.ndarray:
    """Mark the sections between a switch's samples on their last axis.

    A thin band has the same labels on both sides. It shows as a dip of the margin, sharp enough to reach zero.
    """
    labels, margins = values
    differs = np.diff(labels) != 0
    slopes = np.diff(margins)
    bends = np.diff(slopes)
    dips = margins < np.concatenate([bends[..., :1], bends, bends[..., -1:]], axis=-1)
    dips[..., 1:] &= ~differs & (slopes <= 0)
    dips[..., :-1] &= ~differs & (slopes >= 0)
    return np.asarray(differs | dips[..., 1:] | dips[..., :-1])


def crossings_in(box: HostArray, switch: Switch) -> HostArray:
    """Return how squarely each axis crosses its jumps in a box, or zeros if it has none but on its faces."""
    axes = [np.linspace(low, high, _GRID) for low, high in without_rims(box)]
    grid = np.array(np.meshgrid(*axes, indexing="ij"))
    values = switch(grid.reshape(len(box), -1)).reshape(2, -1, *grid.shape[1:])

    # For each axis and each row of the switch: how often it may jump, and how much its margin changes.
    along_axes = np.stack([np.moveaxis(values, 2 + axis, -1) for axis in range(len(box))], axis=1)
    _, margins = along_axes
    by_axis_and_row = len(box), values.shape[1], -1
    counts = _may_jump(along_axes).reshape(by_axis_and_row).sum(axis=2)
    slopes = abs(np.diff(margins)).reshape(by_axis_and_row).sum(axis=2)

    # Margins show the direction even of a cap that only grazes a face. A row that has none goes by its counts.
    has_margins, has_jumps = slopes.any(axis=0), counts.any(axis=0)
    steepness = np.where(has_margins, slopes, counts)[:, has_jumps]
    return np.asarray((steepness / steepness.max(axis=0)).sum(axis=1))


def _above(switch: Switch, base: HostArray, heights: HostArray) -> HostArray:
    """Return its values at some heights over each point of a base, with those points × heights as the last axes."""
    points = np.vstack([np.repeat(base, heights.shape[1], axis=1), heights.ravel()])
    return switch(points).reshape(2, -1, *heights.shape)


def restricted(switch: Switch, heights: Callable[[HostArray], HostArray]) -> Switch:
    """Return it on some graphs over all coordinates but the last. Their `heights` are given as points × graphs."""
    return lambda base: _above(switch, base, heights(base)).swapaxes(2, 3).reshape(2, -1, base.shape[1])


def _brackets(switch: Switch, base: HostArray, passes: int) -> Iterator[tuple[Indices, HostArray]]:
    """Yield the line and the middle of each section at which the search ends."""
    count = base.shape[1]
    lines, lows, width = np.arange(count), np.full(count, -1.0), 2.0
    for _ in range(passes):
        if not len(lines):
            break
        places = lows[:, None] + np.linspace(0, width, _SECTIONS + 1)
        owners, sections = np.nonzero(_may_jump(_above(switch, base[:, lines], places)).any(axis=0))
        has_ended = (np.bincount(lines[owners], minlength=count) > _MOST_JUMPS)[lines]
        yield lines[has_ended], lows[has_ended] + width / 2
        owners, sections = owners[~has_ended[owners]], sections[~has_ended[owners]]
        lines, lows, width = lines[owners], places[owners, sections], width / _SECTIONS
    yield lines, lows + width / 2


def jumps(switch: Switch, base: HostArray, passes: int) -> HostArray:
    """Return their last coordinates between −1 and 1, over each point of the others. NaN stands for a missing one."""
    lines, places = map(np.concatenate, zip(*_brackets(switch, base, passes), strict=True))
    order = np.argsort(lines)
    lines, places = lines[order], places[order]
    ranks = np.arange(len(lines)) - lines.searchsorted(lines)
    found = np.full((base.shape[1], ranks.max(initial=-1) + 1), np.nan)
    found[lines, ranks] = places
    return found
