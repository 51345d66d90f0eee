"""Where some given expressions break, and where they peak."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from .._backend import EPS, HostArray
from .._language import Call, Expression, Known, Solved, is_pointwise, walk
from .gauges import gauges_of, is_switch
from .sampled import Function, sampled_breaks, sampled_summits
from .search import FIRST_HALVINGS, Boxes, Features, Sampler, features_of

OFF_BREAK = 16 * EPS
"""A break is known only to this share of its place, so points keep so far off it."""
_APART = 4096
"""Places within so many rounding errors of each other are one."""
_HALVINGS_IF_KNOWN = 13
"""A `known` function is enclosed only by its samples, so a search over one starts from more boxes."""
_NARROW = 2.0**-8
"""A feature of this share of an axis can fall between the nodes of a first rule."""
_ON_SHORT_CURVE = 2.0**-10
"""A curve whose boxes are so small is under a tenth of the domain long."""
_FEW_WIDTHS = 8
"""Boxes within so many of their widths mark one peak."""


def distinct(places: Iterable[float], low: float, high: float) -> list[float]:
    """Return them in order, and clear of each other and of the ends."""
    kept = [low]
    for at in sorted(places):
        if min(at - kept[-1], high - at) > _APART * EPS * abs(at):
            kept.append(at)
    return kept[1:]


def _edges_of(node: Expression, name: str) -> list[float]:
    return node._edges(name) if isinstance(node, Solved) else []


class Given:
    """Some expressions over a box, with what can be found of their features before any unknown has a value.

    Args:
        nodes: Subexpressions that the `sampler` can evaluate.
        most: About so many features of one subexpression are found.
    """

    def __init__(
        self, nodes: Sequence[Expression], bounds: dict[str, tuple[float, float]], sampler: Sampler, most: int
    ) -> None:
        self._bounds = bounds
        self._sampler = sampler
        self._most = most
        self._known = [node for node in walk(nodes, is_pointwise) if isinstance(node, Known)]
        self.features = list(self._features(gauges_of(nodes))) if bounds else []

    def _features(self, gauges: Sequence[Call]) -> Iterator[Features]:
        roots, names = Boxes.of([list(self._bounds.values())]), list(self._bounds)
        has_known = {gauge: not set(self._known).isdisjoint(walk([gauge])) for gauge in gauges}
        for is_sampled, halvings in ((False, FIRST_HALVINGS), (True, _HALVINGS_IF_KNOWN)):
            chosen = [gauge for gauge in gauges if has_known[gauge] == is_sampled]
            yield from features_of(chosen, names, roots, self._sampler, halvings, self._most)

    def _known_along(self, name: str) -> Iterator[Function]:
        def on_line(node: Expression) -> Function:
            def values(places: HostArray) -> HostArray:
                found = self._sampler([node], {name: places.ravel()})[node]
                return np.nan_to_num(found * np.ones(places.size), posinf=0.0, neginf=0.0).reshape(places.shape)

            return values

        return (on_line(node) for node in self._known if node._free == {name} and not _edges_of(node, name))

    def breaks(self, name: str) -> list[float]:
        """Return the jumps and the kinks of what varies along this coordinate alone, in order."""
        (low, high), found = self._bounds[name], list[float]()
        for features in self.features:
            if features.names == (name,) and is_switch(features.gauge):
                (starts,), (stops,), _ = features.jumps
                found += np.where((starts <= 0) & (stops >= 0), 0.0, (starts + stops) / 2).tolist()
        for function in self._known_along(name):
            for start, stop in pairwise([low, *distinct(found, low, high)[: self._most], high]):
                ends = start + OFF_BREAK * abs(start), stop - OFF_BREAK * abs(stop)
                found += sampled_breaks(function, *ends, self._most)
        return distinct(found, low, high)

    def edges(self, name: str) -> list[float]:
        """Return the places where the cells of an earlier solution end. Between them it has no narrow feature."""
        return distinct((at for node in self._known for at in _edges_of(node, name)), *self._bounds[name])

    def narrow(self) -> Iterator[tuple[tuple[str, ...], Boxes]]:
        """Yield small boxes on each peak, front or small region, with their coordinates. Long curves have none."""
        for features in self.features:
            extents = np.ptp([self._bounds[name] for name in features.names], axis=1)[:, None]
            narrow = [features.peaks.where((features.peaks.widths <= _NARROW * extents).all(axis=0))]
            if len(features.names) > 1:
                narrow.append(features.curves.where((features.curves.widths <= _ON_SHORT_CURVE * extents).all(axis=0)))
            if len((boxes := Boxes.joined(narrow)).counts):
                yield features.names, boxes

    def pulses(self, name: str, beside_others: bool = False) -> list[float]:
        """Return a place on each feature that is narrow along this coordinate: alone, or else `beside_others`."""
        found = list[float]()
        for names, boxes in self.narrow():
            if name in names and (len(names) > 1) == beside_others:
                axis, last = names.index(name), -np.inf
                for middle, width in sorted(np.column_stack([boxes.middles[axis], boxes.widths[axis]]).tolist()):
                    if middle - last > _FEW_WIDTHS * width:
                        found.append(middle)
                        last = middle
        for function in () if beside_others else self._known_along(name):
            found += sampled_summits(function, *self._bounds[name])
        return found
