"""Cutting patches: what is left of them inside or outside another domain."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from typing import Protocol

import numpy as np

from .._backend import EPS, ROOT_ROUNDING, HostArray
from .patches import SPACE, Bounds, Cap, Cell, Locations, Patch, Predicate, Product, Segment, Sphere, Trimmed
from .rules import SAMPLES
from .sections import by_sections
from .surfaces import crossings, surfaces_of
from .sweep import unwrapped

_BISECTIONS = 42
"""They narrow the gap between two samples to a rounding error."""
_FAR = 1e4
"""A face that is so much larger than a solid is cut down first, as its parameters would lose digits."""
_ROUNDING = 16 * EPS
"""That of a point on a patch, as a share of its coordinates."""
_NUDGE = 16 * _ROUNDING
_BEYOND_NUDGE = 4 * _NUDGE / _ROUNDING
"""A piece of a curve must be longer than so many rounding errors."""
_NEAR = 1e-6
"""Boxes that are nearer than this share of their coordinates may touch."""

_BEHIND, _AHEAD = -1, 1
"""The sides of a boundary, along its normal."""


class Region(Protocol):
    _bounds: dict[str, tuple[float, float]]
    _inside: Predicate
    _rim: Sequence[Patch] | None

    @property
    def _outline(self) -> Sequence[Patch]: ...


def beyond(holes: Sequence[Region]) -> Predicate:
    """Return the test that a point is in none of the holes."""

    def holds(points: Locations) -> np.ndarray:
        box = {name: (at.min(initial=np.inf), at.max(initial=-np.inf)) for name, at in points.items()}
        is_kept = np.ones(len(next(iter(points.values()))), dtype=bool)
        for hole in holes:
            if not are_apart(hole._bounds, box):
                is_kept &= ~hole._inside(points)
        return is_kept

    return holds


def trimmed(faces: Sequence[Sequence[Patch]], holes: Sequence[Region]) -> list[list[Patch]]:
    """Return what is left of faces beyond some holes."""
    keep = beyond(holes)
    cutters = [patch for hole in holes for patch in hole._outline]
    left = ([piece for patch in face for piece in _trim(patch, keep, cutters)] for face in faces)
    return [face for face in left if face]


def parted(faces: Sequence[Sequence[Patch]], solid: Region, is_inside: bool) -> list[list[Patch]]:
    """Return the parts of faces that are in a solid or on its rim, or else the other parts."""

    def pieces(patch: Patch) -> list[Patch]:
        def keep(points: Locations) -> np.ndarray:
            behind, ahead = (solid._inside(nudged(patch, points, solid._bounds, side)) for side in (_BEHIND, _AHEAD))
            return np.asarray((behind | ahead) == is_inside)

        return _trim(patch, keep, solid._outline)

    left = ([piece for patch in face for piece in pieces(patch)] for face in faces)
    return [face for face in left if face]


def _rim_where(solid: Region, other: Region, sides: Mapping[int, bool], bounds: Bounds, sign: int = 1) -> list[Patch]:
    """Return the parts of a solid's rim that have the other solid on these sides, or haven't."""
    must_touch = any(sides.values())
    far_larger = _FAR * size_of(Cell(other._bounds))

    def pieces(patch: Patch) -> list[Patch]:
        if are_apart(patch.box, other._bounds):
            return [] if must_touch else [patch]
        if must_touch and isinstance(patch, Cell) and np.ptp(list(patch.box.values()), axis=1).max() > far_larger:
            patch = _focused(patch, other._bounds)

        def keep(points: Locations) -> np.ndarray:
            tests = [other._inside(nudged(patch, points, bounds, side)) == has for side, has in sides.items()]
            return np.asarray(np.all(tests, axis=0))

        return _trim(patch, keep, other._outline, sign)

    return [piece for patch in solid._rim or () for piece in pieces(patch)]


def rim_of_difference(solid: Region, hole: Region) -> list[Patch]:
    outer = _rim_where(solid, hole, {_BEHIND: False}, solid._bounds)
    return outer + _rim_where(hole, solid, {_AHEAD: True}, solid._bounds, sign=-1)


def rim_of_intersection(one: Region, other: Region, bounds: Bounds) -> list[Patch]:
    """Where the two rims run together, it has the first one's."""
    first = _rim_where(one, other, {_BEHIND: True}, bounds)
    return as_boxes(first + _rim_where(other, one, {_BEHIND: True, _AHEAD: True}, bounds))


def rim_of_union(one: Region, other: Region, bounds: Bounds) -> list[Patch]:
    first = _rim_where(one, other, {_AHEAD: False}, bounds)
    return as_boxes(first + _rim_where(other, one, {_BEHIND: False, _AHEAD: False}, bounds))


def _as_boxes(patch: Patch) -> list[Patch]:
    if not (isinstance(patch, Trimmed) and isinstance(patch.whole, Cell) and len(patch.box) == SPACE):
        return [patch]
    if not all(isinstance(cutter, Cell) for cutter in patch.cutters):
        return [patch]
    whole, ranges = patch.whole, []
    for name, (low, high) in whole.box.items():
        places = [low, high, *(end for cutter in patch.cutters for end in cutter.box[name])]
        ranges.append(list(pairwise(np.unique(np.clip(places, low, high)))) if low < high else [whole.bounds[name]])
    boxes = (Cell(dict(zip(whole.box, extent, strict=True)), whole.side) for extent in product(*ranges))
    return [box for box in boxes if patch.keep(box.middle())[0]]


def as_boxes(patches: Sequence[Patch]) -> list[Patch]:
    """In space, a box or a face that only boxes cut is a few of its kind, which have Gauss rules."""
    return [piece for patch in patches for piece in _as_boxes(patch)]


def size_of(patch: Patch) -> float:
    """Return its least extent, or that of the solid that it bounds."""
    match patch:
        case Trimmed():
            return size_of(patch.whole)
        case Product():
            return min(size_of(patch.left), size_of(patch.right))
        case Segment():
            return max(high - low for low, high in patch.box.values())
    box = patch.bounds if isinstance(patch, Cell) else patch.box
    return float(min((high - low for low, high in box.values() if low < high), default=np.inf))


def rounding_of(patch: Patch) -> float:
    """Return the rounding error of its points, relative to its size."""
    largest = max((abs(end) for ends in patch.box.values() for end in ends), default=0.0)
    return _ROUNDING * largest / size_of(patch)


def scatter(patch: Patch, count: int) -> Locations:
    """Return some points of a patch, the same ones each time."""
    points, density = patch.place(np.random.default_rng(0).random((len(patch.periodic), count)))
    return {name: values[density > 0] for name, values in points.items()}


def nudged(patch: Patch, points: Locations, bounds: Bounds, direction: float) -> Locations:
    """Return the points moved along the normal by just more than their rounding error."""
    moved = dict(points)
    for name, part in patch.normal(points).items():
        moved[name] = points[name] + direction * _NUDGE * max(map(abs, bounds[name])) * part
    return moved


def are_apart(one: Bounds, other: Bounds) -> bool:
    """Return whether two boxes miss each other, by more than rounding and the tolerance of touching."""
    for name in one.keys() & other.keys():
        (low, high), (start, stop) = one[name], other[name]
        if max(start - high, low - stop) > _NEAR * (abs(low) + abs(high) + abs(start) + abs(stop)):
            return True
    return False


def _cell_within(cell: Cell, box: Bounds) -> Cell:
    ranges = {name: (max(low, box[name][0]), min(high, box[name][1])) for name, (low, high) in cell.bounds.items()}
    across = cell.side and cell.side[0]
    if across and box[across][0] == box[across][1]:
        ranges[across] = cell.bounds[across]
    part = Cell(ranges, cell.side)
    is_empty = any(low >= high for low, high in ranges.values())
    has_moved = across and part.box[across] != cell.box[across]
    return cell if is_empty or has_moved else part


def _cap_within(sphere: Sphere, box: Bounds) -> Cap:
    stretches = [sphere.stretch.get(name, 1.0) for name in sphere.centre]
    x, y, z = np.divide([np.mean(box[name]) - at for name, at in sphere.centre.items()], stretches)
    half_widths = np.divide([np.ptp(box[name]) / 2 for name in sphere.centre], stretches)
    sine = np.hypot(*half_widths[:2]) / (np.hypot(x, y) + EPS)
    half_turn = np.arcsin(sine) / (2 * np.pi) if sine < 1 else 0.5

    sides = np.array([-1, 1])
    turns = np.arctan2(y, x) / (2 * np.pi) + sides * half_turn
    heights = np.clip((1 + (z + sides * half_widths[2]) / sphere.radius) / 2, 0, 1)
    low, high = np.transpose([turns, heights])
    return Cap(sphere.centre, sphere.radius, low, high, stretch=sphere.stretch)


def _focused(patch: Patch, box: Bounds) -> Patch:
    """Return the part of a patch around a much smaller box, which its own parameters would hardly find."""
    wider = {name: (2 * low - high, 2 * high - low) for name, (low, high) in box.items()}
    if isinstance(patch, Cell):
        return _cell_within(patch, wider)
    if type(patch) is Sphere and len(patch.centre) == SPACE:
        return _cap_within(patch, wider)
    return patch


def _trim(patch: Patch, keep: Predicate, cutters: Sequence[Patch], sign: float = 1.0) -> list[Patch]:
    """Return the pieces of a patch where `keep` holds. An untouched patch is returned itself."""
    cutters = [cutter for cutter in cutters if not are_apart(cutter.box, patch.box)]
    if len(patch.periodic) == 1:
        windows = _kept_windows(patch, keep, cutters)
    else:
        is_kept = keep(scatter(patch, SAMPLES))
        cut = Trimmed(patch, keep, sign, None, cutters)
        if is_kept.any() and not is_kept.all():
            return [cut]

        # What the samples miss, the sections find: they have points between any two surfaces.
        unseen = Trimmed(patch, lambda points: ~keep(points), sign, None, cutters) if is_kept.any() else cut
        found = by_sections(unseen, SPACE) if cutters else None
        if found and len(found.weights):
            box = {name: (at.min(), at.max()) for name, at in found.points.items()}
            return [cut if is_kept.any() else Trimmed(_focused(patch, box), keep, sign, None, cutters)]
        windows = [(0.0, 1.0)] if is_kept.any() else []
    if windows == [(0.0, 1.0)] and sign > 0:
        return [patch]
    return [Trimmed(patch, keep, sign, window) for window in windows]


def _between_crossings(curve: Patch, cutters: Sequence[Patch]) -> HostArray:
    """Return a parameter in each piece of a curve that is more than a touch."""
    whole, low, high = unwrapped(curve)
    is_circle = isinstance(whole, Sphere) and len(whole.box) == 2
    if not cutters or not (is_circle or isinstance(whole, Cell | Segment)):
        return np.zeros(0)
    surfaces = dict.fromkeys(surface for cutter in cutters for surface in surfaces_of(cutter))
    ends = np.unique(np.clip([low, *crossings(whole, surfaces), high], low, high))
    _, (length,) = whole.place(np.zeros((1, 1)))
    touch = ROOT_ROUNDING * min(length, *map(size_of, cutters))
    is_long = np.diff(ends) * length > max(touch, _BEYOND_NUDGE * rounding_of(whole) * size_of(whole))
    middles = (ends[1:] + ends[:-1])[is_long] / 2
    return np.asarray((middles - low) / (high - low))


def _kept_windows(curve: Patch, keep: Predicate, cutters: Sequence[Patch]) -> list[tuple[float, float]]:
    """Return the ranges of a curve's parameter in which `keep` holds. Their ends are found by bisection."""

    def holds(parameters: HostArray) -> np.ndarray:
        return keep(curve.place(parameters[None])[0])

    grid = np.union1d((np.arange(SAMPLES) + 0.5) / SAMPLES, _between_crossings(curve, cutters))
    is_kept = holds(grid)
    changes = np.flatnonzero(is_kept[1:] != is_kept[:-1])
    low, high = grid[changes], grid[changes + 1]
    for _ in range(_BISECTIONS if len(changes) else 0):
        middle = (low + high) / 2
        is_before = holds(middle) == is_kept[changes]
        low = np.where(is_before, middle, low)
        high = np.where(is_before, high, middle)
    windows = list(pairwise([0.0, *map(float, low), 1.0]))
    return windows[::2] if is_kept[0] else windows[1::2]
