"""Boxes that are cut in two, so that any two intervals along an axis are nested or apart.

Continuity across a face then only ties the smaller side to the larger one.
"""

from collections.abc import Sequence

import numpy as np

from .._backend import FORMULA_ROUNDING, HostArray, Indices
from .mesh import intersection

_PAIRS_AT_ONCE = 2**22
_MOST_RATIO = 4.5
"""A cell is tied to a larger neighbour along their face, so it gains little from being smaller than this share."""


def touching(boxes: HostArray) -> tuple[Indices, Indices]:
    """Return the pairs of different boxes that have a point in common, in both orders."""
    lows, highs = boxes.transpose(2, 1, 0).copy()
    pairs = []
    for some in np.array_split(np.arange(len(boxes)), 1 + len(boxes) ** 2 // _PAIRS_AT_ONCE):
        meets = some[:, None] != np.arange(len(boxes))
        for low, high in zip(lows, highs, strict=True):
            meets &= (low[some, None] <= high) & (low <= high[some, None])
        rows, columns = np.nonzero(meets)
        pairs.append([some[rows], columns])
    ones, others = np.concatenate(pairs, axis=1)
    return ones, others


def without_rims(boxes: HostArray) -> HostArray:
    """Return them smaller by the rounding of their coordinates."""
    return np.asarray(boxes + FORMULA_ROUNDING * abs(boxes).max(axis=-1, keepdims=True) * np.array([1, -1]))


class Cutter:
    """It cuts an interval at the landmark that is nearest to its middle, or in its middle if it holds none."""

    def __init__(self, landmarks: Sequence[HostArray]) -> None:
        self._landmarks = [np.unique([-np.inf, *along, np.inf]) for along in landmarks]

    def places(self, boxes: HostArray) -> HostArray:
        """Return where each box would be cut along each axis."""
        found, inner = boxes.mean(axis=2), without_rims(boxes)
        for axis, landmarks in enumerate(self._landmarks):
            middles = found[:, axis]
            after = landmarks.searchsorted(middles)
            is_after = landmarks[after] - middles < middles - landmarks[after - 1]
            nearest = landmarks[after - 1 + is_after]
            found[:, axis] = np.where((inner[:, axis, 0] < nearest) & (nearest < inner[:, axis, 1]), nearest, middles)
        return np.asarray(found)

    def cut(self, boxes: HostArray, along: np.ndarray) -> tuple[HostArray, Indices]:
        """Cut each box along the axes that are marked for it. Return the parts, with the box that each is from."""
        parents, places = np.arange(len(boxes)), self.places(boxes)
        for axis in range(boxes.shape[1]):
            is_cut = along[parents, axis]
            lower, upper = boxes.copy(), boxes[is_cut]
            lower[is_cut, axis, 1] = upper[:, axis, 0] = places[parents[is_cut], axis]
            boxes, parents = np.concatenate([lower, upper]), np.concatenate([parents, parents[is_cut]])
        return boxes, parents

    def balanced(self, boxes: HostArray) -> HostArray:
        """Cut boxes until, of any two faces that overlap, one holds the other and is not very much larger."""
        while True:
            ones, others = touching(boxes)
            widths = np.ptp(boxes, axis=2)
            overlaps = np.ptp(intersection(boxes[ones], boxes[others]), axis=2) > 0
            ratios = np.where(overlaps, widths[ones] / widths[others], 1.0)

            # Where two faces cross, the one that needs fewer cuts gives way.
            longer, shorter = ratios.max(axis=1), 1 / ratios.min(axis=1)
            is_even = np.isclose(longer, shorter)
            gives_way = (np.minimum(longer, shorter) > 1) & np.where(is_even, ones < others, longer < shorter)
            gives_way |= longer > _MOST_RATIO
            if not gives_way.any():
                return boxes
            along = np.zeros(widths.shape, dtype=bool)
            along[ones[gives_way], ratios[gives_way].argmax(axis=1)] = True
            boxes, _ = self.cut(boxes, along)
