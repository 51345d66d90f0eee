"""The part of a domain that lies in a box, as patches. A flat box gives a solid's section.

Boxes, plane figures and their products are clipped exactly. Of other shapes, points are kept or dropped.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np

from .._backend import EPS, ROOT_ROUNDING, HostArray
from .cuts import scatter
from .patches import Bounds, Cell, Locations, Patch, Predicate, Product, Trimmed
from .rules import SAMPLES, join
from .surfaces import Plane, crossings
from .sweep import strips, turning_points, unwrapped

_ROUNDING = 32 * EPS
_SNAP = 1e-11
"""This share of the bounds is well beyond the error of a crossing, which is some hundred rounding errors."""
_KEPT_BOXES = 8192


def _slack(low: float, high: float) -> float:
    return _ROUNDING * max(abs(low), abs(high))


def _within(points: Locations, box: Bounds, margin: float) -> np.ndarray:
    """Mark the points that are in the box by at least so many rounding errors."""
    tests = [
        (low + margin * _slack(low, high) <= points[name]) & (points[name] <= high - margin * _slack(low, high))
        for name, (low, high) in box.items()
        if name in points
    ]
    return np.asarray(np.all(tests, axis=0))


def _everywhere(points: Locations) -> np.ndarray:
    return np.ones(len(next(iter(points.values()))), dtype=bool)


def _crossings(curve: Patch, box: Bounds) -> list[float]:
    """Return the parameters at which a line or a circle meets a side of the box, produced, or turns back."""
    sides = [Plane.across(name, end) for name in curve.box for end in box[name]]
    return crossings(curve, sides) + [turn for name in curve.box for turn in turning_points(curve, name)]


def _arcs(curve: Patch, box: Bounds) -> list[Patch]:
    whole, low, high = unwrapped(curve)
    ends = np.array(sorted({low, high, *(at for at in _crossings(whole, box) if low < at < high)}))
    middles, _ = whole.place((ends[None, 1:] + ends[:-1]) / 2)
    windows = compress(pairwise(ends), _within(middles, box, -1))
    return [Trimmed(whole, _everywhere, 1.0, window) for window in windows]


@dataclass(eq=False, repr=False)
class _ParameterRange(Patch):
    """A range of a patch's parameters, with no density outside the box."""

    whole: Patch
    low: HostArray
    high: HostArray
    within: Bounds
    smooth = False

    @property
    def periodic(self) -> tuple[bool, ...]:
        return (False,) * len(self.low)

    def place(self, unit: HostArray) -> tuple[Locations, HostArray]:
        points, density = self.whole.place(self.low[:, None] + (self.high - self.low)[:, None] * unit)
        return points, density * np.prod(self.high - self.low) * _within(points, self.within, -1)


def _windowed(patch: Patch, box: Bounds) -> list[Patch]:
    axes = len(patch.periodic)
    steps = round(SAMPLES ** (1 / axes))
    unit = (np.indices((steps,) * axes).reshape(axes, -1) + 0.5) / steps
    low, high = np.zeros(axes), np.ones(axes)
    for _ in range(2):  # the second look is a closer one
        parameters = low[:, None] + (high - low)[:, None] * unit
        is_kept = _within(patch.place(parameters)[0], box, -1)
        if not is_kept.any():
            return []
        step = (high - low) / steps
        low = np.maximum(parameters[:, is_kept].min(axis=1) - step, 0)
        high = np.minimum(parameters[:, is_kept].max(axis=1) + step, 1)
    return [patch if is_kept.all() else _ParameterRange(patch, low, high, box)]


def _is_curve(patch: Patch) -> bool:
    return len(patch.periodic) == 1 and not isinstance(unwrapped(patch)[0], Product | Trimmed)


def _clip(patch: Patch, box: Bounds) -> list[Patch]:
    if isinstance(patch, Trimmed) and len(patch.box) == len(patch.periodic) == 1:  # so that a flat box gives a point
        patch = Cell({name: (float(at[0]), float(at[1])) for name, at in outline(patch).items()})
    if isinstance(patch, Cell):
        ranges = {name: (max(low, box[name][0]), min(high, box[name][1])) for name, (low, high) in patch.box.items()}
        return [Cell(ranges)] if all(low <= high for low, high in ranges.values()) else []
    if isinstance(patch, Product):
        return [Product(*pair) for pair in product(_clip(patch.left, box), _clip(patch.right, box))]
    if _is_curve(patch):
        return _arcs(patch, box)
    if isinstance(patch, Trimmed) and patch.window is None:
        return [Trimmed(piece, patch.keep, cutters=patch.cutters) for piece in _clip(patch.whole, box)]
    if patch.periodic:
        return _windowed(patch, box)
    return [patch] if _within(patch.middle(), box, -1)[0] else []


class Wall(NamedTuple):
    """A flat piece of a solid's boundary that faces along an axis."""

    box: Bounds
    across: str
    outwards: int


class Clipper:
    """It clips a domain that is made of these patches."""

    def __init__(self, patches: Sequence[Patch], bounds: Bounds) -> None:
        self.bounds = bounds
        self._patches = patches
        self._cached = lru_cache(_KEPT_BOXES)(lambda *ranges: self._pieces(dict(zip(bounds, ranges, strict=True))))

    def __call__(self, box: Bounds) -> list[Patch]:
        """Some pieces may have fewer axes than the domain, where it only touches the box."""
        ranges = [(max(low, box[name][0]), min(high, box[name][1])) for name, (low, high) in self.bounds.items()]
        return self._cached(*ranges) if all(low <= high for low, high in ranges) else []

    @cached_property
    def walls(self) -> list[Wall]:
        """Those that are inside the bounds."""
        return []

    def snapped(self, name: str, places: Iterable[float]) -> list[float]:
        """Where curves cross is known less precisely than a wall's place, and a cut beside a wall would lose it."""
        levels = [wall.box[name][0] for wall in self.walls if wall.across == name]
        near = _SNAP * np.ptp(self.bounds[name])
        return [next((level for level in levels if abs(level - at) < near), at) for at in places]

    @cached_property
    def _ranges(self) -> HostArray:
        return np.array([[patch.box.get(name, ends) for name, ends in self.bounds.items()] for patch in self._patches])

    def _near(self, box: Bounds) -> list[Patch]:
        low, high = np.array([(low - _slack(low, high), high + _slack(low, high)) for low, high in box.values()]).T
        is_near = ((self._ranges[..., 0] <= high) & (low <= self._ranges[..., 1])).all(axis=1)
        return [self._patches[index] for index in np.flatnonzero(is_near).tolist()]

    def _pieces(self, box: Bounds) -> list[Patch]:
        if box == self.bounds:
            return list(self._patches)
        return [piece for patch in self._near(box) for piece in _clip(patch, box)]

    def tight(self, box: Bounds) -> Bounds | None:
        """Return the least box around a solid's part in this one, or None if there is no such part."""
        corners = [outline(piece) for piece in self(box) if len(piece.periodic) == len(self.bounds)]
        if not corners or box == self.bounds:
            return box if corners else None
        ranges = {}
        for name, (start, stop) in box.items():
            places = np.concatenate([points[name] for points in corners])
            ranges[name] = _range_of(places, start, stop, snap=ROOT_ROUNDING * (stop - start) + _slack(start, stop))
        return ranges if all(low + _slack(low, high) < high for low, high in ranges.values()) else None


def _range_of(places: HostArray, start: float, stop: float, snap: float) -> tuple[float, float]:
    """Return the least and the greatest of some places. Within `snap` of a given end, they are that end."""
    low, high = float(places.min()), float(places.max())
    return start if low < start + snap else low, stop if high > stop - snap else high


def outline(patch: Patch) -> Locations:
    """Return the images of the cube's corners."""
    axes = len(patch.periodic)
    return patch.place(np.array(list(product((0.0, 1.0), repeat=axes))).reshape(2**axes, axes).T)[0]


def hull(patches: Sequence[Patch], bounds: Bounds) -> Bounds:
    """Return narrower bounds for patches that are in these; the least, if they are points or curves."""
    if any(len(patch.periodic) > 1 or isinstance(unwrapped(patch)[0], Product) for patch in patches):
        return bounds
    ends = join([outline(piece) for patch in patches for piece in _clip(patch, bounds)])
    return {name: _range_of(ends[name], low, high, _SNAP * (high - low)) for name, (low, high) in bounds.items()}


class ProductClipper(Clipper):
    def __init__(self, left: Clipper, right: Clipper) -> None:
        super().__init__((), {**left.bounds, **right.bounds})
        self._factors = left, right

    @cached_property
    def walls(self) -> list[Wall]:
        return [wall._replace(box={**self.bounds, **wall.box}) for factor in self._factors for wall in factor.walls]

    def _pieces(self, box: Bounds) -> list[Patch]:
        return [
            Cell({**left.box, **right.box}) if type(left) is type(right) is Cell else Product(left, right)
            for left, right in product(*(factor(box) for factor in self._factors))
        ]

    def tight(self, box: Bounds) -> Bounds | None:
        left, right = (factor.tight({name: box[name] for name in factor.bounds}) for factor in self._factors)
        return left and right and {**left, **right}


class SolidClipper(Clipper):
    """It clips a solid in two or three dimensions, by the patches of its rim."""

    def __init__(self, patches: Sequence[Patch], bounds: Bounds, rim: Sequence[Patch], inside: Predicate) -> None:
        super().__init__(patches, bounds)
        self._rim = Clipper(rim, bounds)
        self._inside = inside

    @cached_property
    def walls(self) -> list[Wall]:
        return [wall for patch in self._rim._patches if (wall := self._as_wall(patch))]

    def _as_wall(self, patch: Patch) -> Wall | None:
        middle = patch.middle()
        box = {name: (float(at.min()), float(at.max())) for name, at in join([outline(patch), middle]).items()}
        flat = [name for name, (low, high) in box.items() if high - low <= _slack(*self.bounds[name])]
        if len(flat) != 1 or any(patch.periodic):
            return None
        (across,) = flat
        if not _within(middle, {across: self.bounds[across]}, 1)[0]:
            return None
        above = middle | {across: middle[across] + _slack(*self.bounds[across])}
        return Wall(box, across, -1 if self._inside(above)[0] else 1)

    def _pieces(self, box: Bounds) -> list[Patch]:
        if box == self.bounds:
            return list(self._patches)
        flat = [name for name, (low, high) in box.items() if low == high]
        if len(box) > 2:
            return self._sampled(box, flat)
        if flat:
            return self._chords(box, *flat) if len(flat) == 1 else []
        rim = [arc for arc in self._rim(box) if arc.periodic and _within(arc.middle(), box, 1)[0]]
        if not rim:
            return [Cell(box)] if self._inside(Cell(box).middle())[0] else []
        sides = [Cell(box, (list(box)[1], sign)) for sign in (-1, 1)]
        return strips([*rim, *sides], tuple(box), lambda points: self._inside(points) & _within(points, box, 1))

    def _on_both_sides(self, points: Locations, flat: Sequence[str]) -> np.ndarray:
        shifts = {name: _slack(*self.bounds[name]) for name in flat}
        sides = (points | {name: points[name] + sign * shifts[name] for name in flat} for sign in (-1, 1))
        return np.asarray(np.all(list(map(self._inside, sides)), axis=0))

    def _chords(self, box: Bounds, across: str) -> list[Patch]:
        ((along, (low, high)),) = (pair for pair in box.items() if pair[0] != across)
        found = [low, high]
        for whole, first, last in map(unwrapped, self._rim._near(box)):
            points = whole.place(np.clip([[first, last, *_crossings(whole, box)]], first, last))[0]
            found += points[along][abs(points[across] - box[across][0]) <= _slack(*self.bounds[across])].tolist()
        ends = np.unique(np.clip(found, low, high))
        middles = {along: (ends[1:] + ends[:-1]) / 2, across: np.full(len(ends) - 1, box[across][0])}
        is_kept = self._on_both_sides(middles, [across]) & (np.diff(ends) > _slack(low, high))
        return [Cell({**box, along: chord}) for chord in compress(pairwise(ends.tolist()), is_kept)]

    @cached_property
    def _rim_points(self) -> list[Locations]:
        return [scatter(patch, SAMPLES) for patch in self._rim._patches]

    def _sampled(self, box: Bounds, flat: Sequence[str]) -> list[Patch]:
        kept = self._on_both_sides(scatter(Cell(box), SAMPLES), flat)
        if kept.all() and not any(_within(points, box, 1).any() for points in self._rim_points):
            return [Cell(box)]
        return [Trimmed(Cell(box), self._inside)] if kept.any() else []

    def tight(self, box: Bounds) -> Bounds | None:
        pieces = self(box)
        if len(box) == 2 or not pieces or pieces[0].smooth or box == self.bounds:
            return super().tight(box)
        points, ranges = scatter(pieces[0], SAMPLES), {}
        for name, (low, high) in box.items():
            gap = 2 * (high - low) / SAMPLES ** (1 / len(box))  # what samples so far apart may miss
            ranges[name] = max(low, float(points[name].min()) - gap), min(high, float(points[name].max()) + gap)
        return ranges
