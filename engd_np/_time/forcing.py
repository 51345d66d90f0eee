"""The times at which a window must end: where given functions jump or kink, and where they peak sharply.

A window's last point is its end, so a window that ends on a pulse sees it, however long it is.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from .._assembly.features import PEAKS, is_rough
from .._backend import EPS, HostArray
from .._cells.survey import MOST_BREAKS, SURVEY_NOISE, ZOOM, ZOOMS, breaks, on_line
from .._language import Call, Coordinate, Expression, is_pointwise, is_table, walk
from .evolution import Evolution
from .window import OFF_BREAK

_POINTS = 2**13 + 1
"""Pulses are sought on so many points."""
_POINTS_FOR_TABLE = 2**17 + 1
"""A table gives no hint from afar, so it gets more."""
_SHARP = 0.05
"""A peak is sharp if its width is under this share of the way to the next. A sine's has 0.16."""
_APART = 4096
"""Stops within so many rounding errors of each other are one."""
_SPLITS = 7
"""So many halvings in the search for breaks find some 20,000 of them."""

Function = Callable[[HostArray], HostArray]


def _distinct(places: list[float], low: float, high: float) -> list[float]:
    """In order, and clear of each other and of the ends."""
    kept = [low]
    for at in sorted(places):
        kept += [at] * (min(at - kept[-1], high - at) > _APART * EPS * abs(at))
    return kept[1:]


def _all_breaks(function: Function, low: float, high: float, splits: int = _SPLITS) -> list[float]:
    """Where there are many, as in a train of pulses, overlapping halves get a closer look."""
    found = breaks(function, low + OFF_BREAK * abs(low), high - OFF_BREAK * abs(high))
    if len(found) < MOST_BREAKS / 2 or not splits:
        return found
    middle, overlap = (low + high) / 2, (high - low) / MOST_BREAKS
    halves = (low, middle + overlap), (middle - overlap, high)
    return [at for ends in halves for at in _all_breaks(function, *ends, splits - 1)]


def _summits(function: Function, low: float, high: float, count: int, must_be_sharp: bool) -> list[float]:
    """Local maxima. A sharp one is much narrower than the way to the next."""
    places = np.linspace(low, high, count)
    values = function(places)
    at = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    bends = 2 * values[at] - values[at - 1] - values[at + 1]
    is_kept = bends > SURVEY_NOISE * abs(values[at])
    at, bends = at[is_kept], bends[is_kept]
    if must_be_sharp and len(at):
        heights, gaps = values[at] - np.median(values), np.diff([0, *at, count - 1])
        at = at[(heights > 0) & (heights < bends * (_SHARP * np.maximum(gaps[1:], gaps[:-1])) ** 2)]
    middles, width = places[at], places[1] - places[0]
    for _ in range(ZOOMS if len(at) else 0):
        places = np.clip(middles[:, None] + np.linspace(-width, width, 2 * ZOOM + 1), low, high)
        middles, width = places[np.arange(len(at)), function(places).argmax(axis=1)], width / ZOOM
    return list(map(float, middles))


def _of_time(roots: list[Expression], time: str) -> list[Expression]:
    """Return the largest parts of these expressions that are given functions of time alone."""

    def is_given(node: Expression) -> bool:
        return node._free == {time} and not node._varies

    found = filter(is_given, walk(roots, lambda node: isinstance(node, Call) and not is_given(node)))
    return [node for node in found if not isinstance(node, Coordinate)]


def _pulses(roots: list[Expression], time: str, low: float, high: float) -> Iterator[float]:
    """A function that underflows shows its peak from afar in its argument. Others are looked at closely."""
    nodes = [node for node in walk(roots, is_pointwise) if time in node._free]
    arguments = [node._args[0] for node in nodes if isinstance(node, Call) and node._function in PEAKS]
    for node in _of_time(arguments, time):
        yield from _summits(partial(on_line, -abs(node), time), low, high, _POINTS, False)
    tables = [node for node in nodes if is_table(node) and node._free == {time} and not node._varies]
    for node in dict.fromkeys(_of_time(roots, time) + tables):
        count = _POINTS_FOR_TABLE if any(map(is_table, walk([node]))) else _POINTS
        for signed in (node, -node):
            yield from _summits(partial(on_line, signed, time), low, high, count, True)


def stops(evolution: Evolution) -> tuple[list[float], list[float]]:
    """Return the breaks, and the pulses. Each switch is examined between the breaks of those inside it."""
    time, (low, high) = evolution.time, sorted((evolution.start, evolution.end))
    roots, found = [part.program.expression for part in evolution.equations], dict[Expression, list[float]]()
    for node in walk(_of_time(roots, time), is_pointwise):
        found[node] = _distinct([at for arg in node._args for at in found.get(arg, ())], low, high)
        if is_rough(node):
            pieces = list(pairwise([low, *found[node], high]))
            found[node] += [at for ends in pieces for at in _all_breaks(partial(on_line, node, time), *ends)]
    jumps = _distinct([at for places in found.values() for at in places], low, high)
    beside = np.array([low, *jumps, high])
    pulses = [at for at in _pulses(roots, time, low, high) if abs(beside - at).min() > _APART * EPS * abs(at)]
    return jumps, _distinct(pulses, low, high)
