"""Cutting patches: what is left of them inside or outside another domain."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from typing import Protocol

import numpy as np

from .._backend import EPS, HostArray
from .patches import Bounds, Cap, Cell, Locations, Patch, Predicate, Product, Segment, Sphere, Trimmed
from .sections import by_sections
from .surfaces import crossings, surfaces_of
from .sweep import unwrapped

_SAMPLES = 4096
_BISECTIONS = 42
_SECTION_NODES = 3
_FAR = 1e4
"""A face that is so much larger than a solid is cut down first, as its parameters would lose digits."""
_TOUCH = 1e-7
"""Of the smaller of two curves: where they touch, they seem to cross so far apart."""
_ROUNDING, _NUDGES = 16 * EPS, 64
"""Of a coordinate; and so many of those are well beyond a nudge."""


class Region(Protocol):
    _bounds: dict[str, tuple[float, float]]
    _inside: Predicate
    _rim: Sequence[Patch] | None

    @property
    def _outline(self) -> Sequence[Patch]: ...


def beyond(holes: Sequence[Region]) -> Predicate:
    def holds(points: Locations) -> np.ndarray:
        box = {name: (at.min(initial=np.inf), at.max(initial=-np.inf)) for name, at in points.items()}
        kept = np.ones(len(next(iter(points.values()))), dtype=bool)
        for hole in holes:
            if not _are_apart(hole._bounds, box):
                kept &= ~hole._inside(points)
        return kept

    return holds


def _reaching(patch: Patch, solid: Region) -> Predicate:
    """Where a boundary is in a solid or on its rim, whichever way rounding falls."""
    return lambda points: np.any([solid._inside(nudged(patch, points, solid._bounds, own)) for own in (-1, 1)], axis=0)


def trimmed(faces: Sequence[Sequence[Patch]], holes: Sequence[Region]) -> list[list[Patch]]:
    keep, cutters = beyond(holes), [patch for hole in holes for patch in hole._outline]
    return [kept for face in faces if (kept := [piece for patch in face for piece in _trim(patch, keep, cutters)])]


def parted(faces: Sequence[Sequence[Patch]], solid: Region, is_inside: bool) -> list[list[Patch]]:
    """Their parts in a solid, or the others."""

    def pieces(patch: Patch) -> list[Patch]:
        reaches = _reaching(patch, solid)
        return _trim(patch, lambda points: reaches(points) == is_inside, solid._outline)

    return [kept for face in faces if (kept := [piece for patch in face for piece in pieces(patch)])]


def _rim_where(own: Region, other: Region, sides: Mapping[int, bool], bounds: Bounds, sign: int = 1) -> list[Patch]:
    """The parts of a rim that have the other solid, or haven't, just behind them (−1) and just ahead (1)."""

    def pieces(patch: Patch) -> list[Patch]:
        if _are_apart(patch.box, other._bounds):
            return [] if any(sides.values()) else [patch]
        is_large = isinstance(patch, Cell) and np.ptp(list(patch.box.values()), axis=1).max() > _FAR * least
        near = _focused(patch, other._bounds) if is_large and any(sides.values()) else patch

        def keep(points: Locations) -> np.ndarray:
            tests = [other._inside(nudged(near, points, bounds, side)) == has for side, has in sides.items()]
            return np.asarray(np.all(tests, axis=0))

        return _trim(near, keep, other._outline, sign)

    least = size_of(Cell(other._bounds))
    return [piece for patch in own._rim or () for piece in pieces(patch)]


def rim_of_difference(solid: Region, hole: Region) -> list[Patch]:
    return _rim_where(solid, hole, {-1: False}, solid._bounds) + _rim_where(hole, solid, {1: True}, solid._bounds, -1)


def rim_of_intersection(one: Region, other: Region, bounds: Bounds) -> list[Patch]:
    """Where the two rims run together, it has the first one's."""
    return as_boxes(_rim_where(one, other, {-1: True}, bounds) + _rim_where(other, one, {-1: True, 1: True}, bounds))


def rim_of_union(one: Region, other: Region, bounds: Bounds) -> list[Patch]:
    return as_boxes(_rim_where(one, other, {1: False}, bounds) + _rim_where(other, one, {-1: False, 1: False}, bounds))


def as_boxes(patches: Sequence[Patch]) -> list[Patch]:
    """In space, a box or a face that only boxes cut is a few of its kind, which have Gauss rules."""

    def pieces(patch: Patch) -> list[Patch]:
        if not (isinstance(patch, Trimmed) and len(patch.box) == 3 and isinstance(whole := patch.whole, Cell)):
            return [patch]
        if not all(isinstance(own, Cell) for own in patch.cutters):
            return [patch]
        ranges = [
            pairwise(np.unique(np.clip([low, high, *(at for own in patch.cutters for at in own.box[name])], low, high)))
            if low < high
            else [whole.bounds[name]]
            for name, (low, high) in whole.box.items()
        ]
        cells = [Cell(dict(zip(whole.box, own, strict=True)), whole.side) for own in product(*ranges)]
        return [own for own in cells if patch.keep(own.place(np.full((len(own.periodic), 1), 0.5))[0])[0]]

    return [piece for patch in patches for piece in pieces(patch)]


def size_of(patch: Patch) -> float:
    """Its least extent, or that of the solid that it bounds."""
    if isinstance(patch, Trimmed | Product):
        return min(map(size_of, [patch.whole] if isinstance(patch, Trimmed) else [patch.left, patch.right]))
    extents = np.ptp(list((patch.bounds if isinstance(patch, Cell) else patch.box).values() or [[0, np.inf]]), axis=1)
    return float(extents.max() if isinstance(patch, Segment) else extents[extents > 0].min(initial=np.inf))


def rounding_of(patch: Patch) -> float:
    """Of its points, relative to its size."""
    return _ROUNDING * max((abs(end) for ends in patch.box.values() for end in ends), default=0.0) / size_of(patch)


def scatter(patch: Patch, count: int) -> Locations:
    """Some points of a patch, the same ones each time."""
    points, density = patch.place(np.random.default_rng(0).random((len(patch.periodic), count)))
    return {name: values[density > 0] for name, values in points.items()}


def nudged(patch: Patch, points: Locations, bounds: Bounds, direction: float) -> Locations:
    """The points moved along the normal by just more than their rounding error."""
    moved = dict(points)
    for name, part in patch.normal(points).items():
        moved[name] = points[name] + direction * 256 * EPS * max(map(abs, bounds[name])) * part
    return moved


def _are_apart(one: Bounds, other: Bounds) -> bool:
    """Whether two boxes miss each other, by more than rounding and the tolerance of touching."""
    for name in one.keys() & other.keys():
        (low, high), (start, stop) = one[name], other[name]
        if max(start - high, low - stop) > 1e-6 * (abs(low) + abs(high) + abs(start) + abs(stop)):
            return True
    return False


def _focused(patch: Patch, box: Bounds) -> Patch:
    """Its part around a much smaller box, which its own parameters would hardly find."""
    wider = {name: (2 * low - high, 2 * high - low) for name, (low, high) in box.items()}
    if isinstance(patch, Cell):
        ranges = {
            name: (max(low, wider[name][0]), min(high, wider[name][1])) for name, (low, high) in patch.bounds.items()
        }
        if patch.side and wider[patch.side[0]][0] == wider[patch.side[0]][1]:
            ranges[patch.side[0]] = patch.bounds[patch.side[0]]
        is_there = all(low < high for low, high in ranges.values())
        is_same = is_there and (
            not patch.side or Cell(ranges, patch.side).box[patch.side[0]] == patch.box[patch.side[0]]
        )
        return Cell(ranges, patch.side) if is_same else patch
    if type(patch) is not Sphere or len(patch.centre) != 3:
        return patch
    (x, y, z), half = np.transpose(
        [(np.mean(wider[name]) - at, np.ptp(wider[name]) / 2) for name, at in patch.centre.items()]
    ) / [patch.stretch.get(name, 1.0) for name in patch.centre]
    turn = np.arcsin(share) / (2 * np.pi) if (share := np.hypot(*half[:2]) / (np.hypot(x, y) + EPS)) < 1 else 0.5
    heights = np.clip((1 + (z + np.array([-1, 1]) * half[2]) / patch.radius) / 2, 0, 1)
    low, high = np.transpose([np.arctan2(y, x) / (2 * np.pi) + np.array([-turn, turn]), heights])
    return Cap(patch.centre, patch.radius, low, high, stretch=patch.stretch)


def _trim(patch: Patch, keep: Predicate, cutters: Sequence[Patch], sign: float = 1.0) -> list[Patch]:
    """The pieces of a patch where `keep` holds. An untouched patch is returned itself."""
    cutters = [own for own in cutters if not _are_apart(own.box, patch.box)]
    if len(patch.periodic) == 1:
        windows = _kept_windows(patch, keep, cutters)
    else:
        cut, kept = Trimmed(patch, keep, sign, None, cutters), keep(scatter(patch, _SAMPLES))
        if kept.any() and not kept.all():
            return [cut]
        # What the samples miss, the sections find: they have points between any two surfaces.
        rest = cut if not kept.any() else Trimmed(patch, lambda points: ~keep(points), sign, None, cutters)
        if cutters and (found := by_sections(rest, _SECTION_NODES)) and len(found[1]):
            box = {name: (at.min(), at.max()) for name, at in found[0].items()}
            return [cut if kept.any() else Trimmed(_focused(patch, box), keep, sign, None, cutters)]
        windows = [(0.0, 1.0)] if kept.any() else []
    if windows == [(0.0, 1.0)] and sign > 0:
        return [patch]
    return [Trimmed(patch, keep, sign, window) for window in windows]


def _between_crossings(curve: Patch, cutters: Sequence[Patch]) -> HostArray:
    """A parameter in each piece that is more than a touch."""
    whole, low, high = unwrapped(curve)
    if not cutters or not (isinstance(whole, Cell | Segment) or (isinstance(whole, Sphere) and len(whole.box) == 2)):
        return np.zeros(0)
    found = crossings(whole, dict.fromkeys(own for cutter in cutters for own in surfaces_of(cutter)))
    ends, length = np.unique(np.clip([low, *found, high], low, high)), whole.place(np.zeros((1, 1)))[1][0]
    least = max(_TOUCH * min(length, *map(size_of, cutters)), _NUDGES * rounding_of(whole) * size_of(whole))
    return np.asarray(((ends[1:] + ends[:-1])[np.diff(ends) * length > least] / 2 - low) / (high - low))


def _kept_windows(curve: Patch, keep: Predicate, cutters: Sequence[Patch]) -> list[tuple[float, float]]:
    def holds(parameters: HostArray) -> np.ndarray:
        return keep(curve.place(parameters[None])[0])

    grid = np.union1d((np.arange(_SAMPLES) + 0.5) / _SAMPLES, _between_crossings(curve, cutters))
    kept = holds(grid)
    changes = np.flatnonzero(kept[1:] != kept[:-1])
    low, high = grid[changes], grid[changes + 1]
    for _ in range(_BISECTIONS if len(changes) else 0):
        middle = (low + high) / 2
        same = holds(middle) == kept[changes]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return list(pairwise([0.0, *map(float, low), 1.0]))[0 if kept[0] else 1 :: 2]
