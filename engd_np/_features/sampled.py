"""The jumps, kinks and peaks of a function that can only be evaluated. One that falls between the samples is missed."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._backend import EPS, HostArray

Function: TypeAlias = Callable[[HostArray], HostArray]

_NOISE = 1e-10
"""A difference under this share of a function's size is rounding, or smooth."""
_ZOOMS, _ZOOM = 20, 8
"""Each closer look magnifies so much, and all together reach rounding."""
_DECIDING_ZOOM = 3
"""This look tells a kink from a bend."""
_POINTS_FOR_BREAKS = 2049
"""They take a tenth of a millisecond."""
_BREAKS_AT_ONCE = 200
"""So many stay apart on those points."""
_POINTS_FOR_PEAKS = 2**17 + 1
"""A peak shows nothing from afar, so it is sought on more."""
_SHARP = 0.05
"""A peak is sharp if its width is under this share of the way to the next. A sine's has 0.16."""


def _breaks(function: Function, low: float, high: float) -> list[float]:
    """A closer look at a smooth peak of the second differences makes them fall with its square."""
    places = np.linspace(low, high, _POINTS_FOR_BREAKS)
    values = function(places)
    bends, noise = np.pad(abs(np.diff(values, 4)), 3), _NOISE * abs(values).max()
    peaks = np.flatnonzero((bends[1:-1] > noise) & (bends[1:-1] >= bends[:-2]) & (bends[1:-1] > bends[2:]))
    middles, width = places[peaks[np.argsort(-bends[peaks + 1])[:_BREAKS_AT_ONCE]]], 3 * (places[1] - places[0])
    first = None
    for zoom in range(_ZOOMS):
        if not len(middles) or width < EPS * abs(middles).min():
            break
        starts = np.clip(middles - width, low, high - 2 * width)
        places = starts[:, None] + np.linspace(0, 2 * width, 6 * _ZOOM + 1)
        bends = abs(np.diff(function(places), 2))
        middles, width = places[np.arange(len(places)), bends.argmax(axis=1) + 1], width / _ZOOM
        first = bends.max(axis=1) if first is None else first
        if zoom == _DECIDING_ZOOM:
            middles = middles[bends.max(axis=1) > first / _ZOOM ** (1.5 * zoom)]
    return list(map(float, middles))


def sampled_breaks(function: Function, low: float, high: float, most: int) -> list[float]:
    """Return jumps and kinks. Where there are many, as in a train of pulses, overlapping halves get a closer look."""
    found = _breaks(function, low, high)
    if len(found) < _BREAKS_AT_ONCE / 2 or most <= _BREAKS_AT_ONCE:
        return found
    middle, overlap = (low + high) / 2, (high - low) / _BREAKS_AT_ONCE
    halves = (low, middle + overlap), (middle - overlap, high)
    return [at for ends in halves for at in sampled_breaks(function, *ends, most // 2)]


def sampled_summits(function: Function, low: float, high: float) -> list[float]:
    """Return the local maxima and minima that are much narrower than the way to the next."""
    places = np.linspace(low, high, _POINTS_FOR_PEAKS)
    values = function(places)
    return _maxima(function, places, values) + _maxima(lambda at: -function(at), places, -values)


def _maxima(function: Function, places: HostArray, values: HostArray) -> list[float]:
    low, high = places[[0, -1]]
    at = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    bends = 2 * values[at] - values[at - 1] - values[at + 1]
    is_kept = bends > _NOISE * abs(values[at])
    at, bends = at[is_kept], bends[is_kept]
    heights, gaps = values[at] - np.median(values), np.diff([0, *at, len(places) - 1])
    at = at[(heights > 0) & (heights < bends * (_SHARP * np.maximum(gaps[1:], gaps[:-1])) ** 2)]

    middles, width = places[at], places[1] - places[0]
    for _ in range(_ZOOMS if len(at) else 0):
        places = np.clip(middles[:, None] + np.linspace(-width, width, 2 * _ZOOM + 1), low, high)
        middles, width = places[np.arange(len(at)), function(places).argmax(axis=1)], width / _ZOOM
    return list(map(float, middles))
