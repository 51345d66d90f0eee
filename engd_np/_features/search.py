"""Branch and bound for the places where a gauge changes by much of its range within a small box.

A box is divided for as long as a gauge's enclosure over it is wider than a third of that gauge's range. That ends at
the width of a peak or a front, and never at a jump. Along a curve the boxes multiply, so only a sample is followed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import EPS, HostArray
from .._deadline import check_deadline
from .._geometry import SPACE, Locations
from .._language import Call, Coordinate, Expression, Numeral, walk
from .enclosures import Enclosure, enclose, hull
from .gauges import is_switch

Sampler: TypeAlias = Callable[[Sequence[Expression], Locations], Mapping[Expression, HostArray]]
"""It gives the values at some points of nodes that have no formula: unknowns, integrals and `known` functions."""

FIRST_HALVINGS = 6
"""The search starts from 2⁶ boxes. A feature that changes little over those is wide enough for any rule to see."""
_HALVINGS = 3
"""A box is divided into 2³ at once, as each round costs Python's time more than NumPy's."""
_CONFIRMING = 2.0 ** -(_HALVINGS + 2)
"""A peak's box is one division finer than the last steep one. Its values must show a quarter of that part's change."""
_STEEP = 1 / 3
"""A gauge is steep in a box if it may change there by this share of its range."""
MOST_BOXES = 64
"""With more boxes than this, a gauge is steep along a curve or a surface."""
_THINNEST_ON_LINE, _THINNEST = 1e-40, 1e-10
"""As a share of the first box. On a line, the search ends before that wherever floating point does."""


class Boxes(NamedTuple):
    """The last axis runs over the boxes, and the one before over the coordinates."""

    lows: HostArray
    highs: HostArray
    counts: HostArray
    """The number of boxes that each stands for, as only a sample of them was followed."""

    @staticmethod
    def of(ranges: HostArray | Sequence[Sequence[Sequence[float]]]) -> "Boxes":
        """`ranges` is boxes × coordinates × (low, high)."""
        lows, highs = np.array(ranges, dtype=float).T
        return Boxes(lows, highs, np.ones(lows.shape[1]))

    @staticmethod
    def joined(parts: Sequence["Boxes"]) -> "Boxes":
        return Boxes(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def where(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(self.lows[:, chosen], self.highs[:, chosen], self.counts[chosen])

    @property
    def widths(self) -> HostArray:
        return self.highs - self.lows

    @property
    def middles(self) -> HostArray:
        return self.lows + self.widths / 2

    @property
    def volumes(self) -> HostArray:
        return np.asarray(self.counts * self.widths.prod(axis=0))


class Features(NamedTuple):
    """What was found of one gauge."""

    gauge: Call
    names: tuple[str, ...]
    """The coordinates of the boxes."""
    probes: Boxes
    """They tile the surroundings of each feature, and are ever smaller towards it."""
    peaks: Boxes
    """One or a few on the steepest part of each peak or front, and narrower than that."""
    jumps: Boxes
    """They are as thin as boxes can be, and the gauge still changes steeply across them."""
    curves: Boxes
    """Those at which the boxes first became too many. They are far smaller than the curve is long."""


@cache
def _parts(dimension: int, first_axis: int, halvings: int) -> tuple[HostArray, HostArray]:
    """Return the two corners of each part of a unit cube that is halved along one axis after another."""
    divisions = 2 ** np.bincount((first_axis + np.arange(halvings)) % dimension, minlength=dimension)
    corners = np.zeros((dimension, 2**halvings))
    cut = np.flatnonzero(divisions > 1)
    corners[cut] = np.indices(divisions[cut].tolist()).reshape(len(cut), -1)
    return corners / divisions[:, None], (corners + 1) / divisions[:, None]


def _divided(boxes: Boxes, done: int, halvings: int) -> Boxes:
    """Return the parts of one box after another, after `done` halvings so far."""
    dimension = len(boxes.lows)
    lows, highs = boxes.lows[..., None], boxes.highs[..., None]
    lower, upper = (
        np.where(shares[:, None] < 1, lows + (highs - lows) * shares[:, None], highs).reshape(dimension, -1)
        for shares in _parts(dimension, done % dimension, halvings)
    )
    return Boxes(lower, upper, np.repeat(boxes.counts, 2**halvings))


class _Encloser:
    """It encloses some gauges over any boxes."""

    def __init__(self, gauges: Sequence[Call], names: tuple[str, ...], sampler: Sampler) -> None:
        self._gauges = gauges
        self._names = names
        self._sampler = sampler
        self._nodes = list(walk(gauges, lambda node: isinstance(node, Call)))
        coordinates = (node for node in self._nodes if isinstance(node, Coordinate) and node.name in names)
        self._coordinates = {node: names.index(node.name) for node in coordinates}
        leaves = (node for node in self._nodes if not isinstance(node, Call | Numeral))
        self._sampled = [node for node in leaves if node not in self._coordinates]

    def _by_samples(self, boxes: Boxes) -> Iterator[tuple[Expression, Enclosure]]:
        """A resolved function is nearly a sum of parabolas along the axes. The faces and the middle give those."""
        dimension, axes = len(self._names), np.arange(len(self._names))
        places = np.tile(boxes.middles[:, None], (1, 1 + 2 * dimension, 1))
        places[axes, 1 + axes], places[axes, 1 + dimension + axes] = boxes.lows, boxes.highs
        found = self._sampler(self._sampled, dict(zip(self._names, places.reshape(dimension, -1), strict=True)))
        for node in self._sampled:
            values = np.broadcast_to(found[node], places[0].size).reshape(places[0].shape)
            changes = np.nan_to_num(values[1:] - values[0]).reshape(2, dimension, -1)
            bulges = abs(changes.sum(axis=0)) / 8
            low = values[0] + (changes.min(axis=0, initial=0) - bulges).sum(axis=0)
            high = values[0] + (changes.max(axis=0, initial=0) + bulges).sum(axis=0)
            yield node, hull(np.vstack([low, high, values]))

    def __call__(self, boxes: Boxes) -> tuple[HostArray, HostArray]:
        """Return the lower and the upper ends, as gauges × boxes."""
        enclosures = dict(self._by_samples(boxes)) if self._sampled else {}
        enclosures |= {node: Enclosure(boxes.lows[axis], boxes.highs[axis]) for node, axis in self._coordinates.items()}
        enclose(self._nodes, enclosures)
        lows, highs = np.array([enclosures[gauge] for gauge in self._gauges]).transpose(1, 0, 2)
        return lows, highs

    def values_at(self, places: HostArray) -> HostArray:
        """Return them as gauges × places. A box without width encloses a single value."""
        values, _ = self(Boxes(places, places, np.ones(places.shape[1])))
        return values


class _Round(NamedTuple):
    boxes: Boxes
    changes: HostArray
    """The width of the gauge's enclosure over each."""
    divided: np.ndarray
    """The places of those that the next round has the parts of."""
    is_thinned: bool


def _least_steep(gauge: Call, least_range: float) -> float:
    return 0.0 if is_switch(gauge) else _STEEP * max(least_range, 0.0)


def _thinned(boxes: Boxes, changes: HostArray, steep: np.ndarray, most: int) -> tuple[np.ndarray, Boxes]:
    """Return a random sample of the steepest boxes, which then stand for all of them, with its places."""
    if len(steep) > most:
        steep = steep[changes[steep] >= _STEEP * np.sort(changes[steep])[-most]]
    if len(steep) <= most:
        return steep, boxes.where(steep)
    chosen = np.random.default_rng(0).choice(steep, most, replace=False)
    steepest = steep[changes[steep].argmax()]
    if changes[chosen].max() < changes[steepest]:  # a peak may stand alone among the boxes of its long tails
        chosen[0] = steepest
    chosen.sort()
    return chosen, boxes.where(chosen)._replace(counts=boxes.counts[chosen] * (len(steep) / most))


def _rounds(gauge: Call, encloser: _Encloser, boxes: Boxes, halvings: int, most: int) -> tuple[list[_Round], float]:
    """Return each round's boxes, from those of so many halvings on; and the change that is steep in the end."""
    rounds, highest_low, lowest_high = [], -np.inf, np.inf
    dimension = len(boxes.lows)
    if dimension > SPACE:  # there the first enclosures are so wide that they all overlap, and show nothing of its range
        (values,) = encloser.values_at(boxes.middles)
        lowest_high, highest_low = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    thinnest = _THINNEST_ON_LINE if dimension == 1 else _THINNEST
    for done in count(halvings, _HALVINGS):
        check_deadline()
        (lows,), (highs,) = encloser(boxes)
        highest_low, lowest_high = np.fmax.reduce(lows, initial=highest_low), np.fmin.reduce(highs, initial=lowest_high)
        changes, least = np.nan_to_num(highs - lows, posinf=np.inf), _least_steep(gauge, highest_low - lowest_high)
        can_divide = (boxes.widths > 2 * EPS * abs(boxes.lows)).any(axis=0) & (0.5 ** (done / dimension) > thinnest)
        steep = np.flatnonzero((changes > least) & can_divide)
        chosen, followed = _thinned(boxes, changes, steep, most)
        rounds.append(_Round(boxes, changes, chosen, bool((followed.counts > 1).any())))
        if not len(chosen):
            break
        boxes = _divided(followed, done, _HALVINGS)
    return rounds, least


def _sorted_out(gauge: Call, names: tuple[str, ...], rounds: Sequence[_Round], least: float) -> Features:
    none = rounds[0].boxes.where(np.arange(0))
    probes, peaks, curves, jumps = [none], [none], [none], [none]
    for before, after in zip([None, *rounds], rounds, strict=False):
        is_leaf = np.ones(len(after.changes), dtype=bool)
        is_leaf[after.divided] = False
        is_steep = after.changes > least
        if after.is_thinned and len(curves) == 1:
            curves.append(after.boxes.where(after.divided[is_steep[after.divided]]))
        if not before:
            continue
        if after.is_thinned:  # the others are stood for
            probes.append(after.boxes.where(is_leaf & ~is_steep))
        else:
            probes.append(after.boxes.where(is_leaf))
        if after is rounds[-1] or not after.is_thinned:
            jumps.append(after.boxes.where(is_leaf & is_steep))
        if not (before.is_thinned or is_switch(gauge)):
            by_parent = after.changes.reshape(len(before.divided), -1)
            is_innermost = (before.changes[before.divided] > least) & (by_parent.max(axis=1) <= least)
            steepest = by_parent.argmax(axis=1) + np.arange(len(by_parent)) * by_parent.shape[1]
            peaks.append(after.boxes.where(steepest[is_innermost]))
    return Features(gauge, names, *map(Boxes.joined, (probes, peaks, jumps, curves)))


def _confirmed(encloser: _Encloser, boxes: Boxes, least: float) -> Boxes:
    """Return those over which the gauge's values differ by more than this, as an enclosure may be far too wide."""
    if not len(boxes.counts):
        return boxes
    places = np.hstack([boxes.lows, boxes.middles, boxes.highs])
    (values,) = encloser.values_at(places)
    found = hull(values.reshape(3, -1))
    return boxes.where(found.high - found.low > least)


def features_of(
    gauges: Sequence[Call],
    names: Sequence[str],
    roots: Boxes,
    sampler: Sampler,
    halvings: int = FIRST_HALVINGS,
    most: int = MOST_BOXES,
    moves: Mapping[str, Collection[str]] = {},
) -> Iterator[Features]:
    """Yield the features of each gauge that has some, over the coordinates on which it depends.

    Args:
        names: The coordinates of the `roots`, which are the boxes to search.
        halvings: Those of each root before the first look. All that is sampled must be smooth over its parts.
        most: So many boxes of a gauge are divided in one round.
        moves: If the `names` are the parameters of a surface, the coordinates that change with each. The `sampler`
            then gives those too.
    """
    by_axes: dict[tuple[int, ...], list[Call]] = {}
    for gauge in gauges:
        axes = tuple(axis for axis, name in enumerate(names) if not gauge._free.isdisjoint(moves.get(name, [name])))
        if axes:
            by_axes.setdefault(axes, []).append(gauge)

    for axes, group in by_axes.items():
        own_names = tuple(names[axis] for axis in axes)
        boxes = _divided(Boxes(roots.lows[list(axes)], roots.highs[list(axes)], roots.counts), 0, halvings)
        lows, highs = _Encloser(group, own_names, sampler)(boxes)  # most gauges need no more than this one look
        least_ranges = np.fmax.reduce(lows, axis=1) - np.fmin.reduce(highs, axis=1)
        for gauge, changes, least_range in zip(group, highs - lows, least_ranges, strict=True):
            if (changes > _least_steep(gauge, least_range)).any():
                encloser = _Encloser([gauge], own_names, sampler)
                rounds, least = _rounds(gauge, encloser, boxes, halvings, most)
                if np.isinf(rounds[-1].changes).any():  # a pole has no width, and hides from no rule
                    continue
                found = _sorted_out(gauge, own_names, rounds, least)
                peaks = _confirmed(encloser, found.peaks, least * _CONFIRMING)
                yield found._replace(peaks=peaks, jumps=_confirmed(encloser, found.jumps, 0.0))
