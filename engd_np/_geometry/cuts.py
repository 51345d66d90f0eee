"""Cutting patches: what is left of them once another domain is taken away."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from .._backend import EPS, HostArray
from .patches import Bounds, Locations, Patch, Predicate, Trimmed

_SAMPLES = 4096
_BISECTIONS = 42


class Region(Protocol):
    _bounds: dict[str, tuple[float, float]]
    _inside: Predicate
    _rim: Sequence[Patch] | None


def beyond(holes: Sequence[Region]) -> Predicate:
    def holds(points: Locations) -> np.ndarray:
        box = {name: (at.min(initial=np.inf), at.max(initial=-np.inf)) for name, at in points.items()}
        kept = np.ones(len(next(iter(points.values()))), dtype=bool)
        for hole in holes:
            if not _are_apart(hole._bounds, box):
                kept &= ~hole._inside(points)
        return kept

    return holds


def trimmed(faces: Sequence[Sequence[Patch]], keep: Predicate) -> list[list[Patch]]:
    return [kept for face in faces if (kept := [piece for patch in face for piece in _trim(patch, keep)])]


def rim_of_difference(solid: Region, hole: Region) -> list[Patch]:
    def uncovered(patch: Patch) -> list[Patch]:
        if _are_apart(patch.box, hole._bounds):
            return [patch]
        return _trim(patch, lambda points: ~hole._inside(nudged(patch, points, solid._bounds, -1)))

    def exposed(patch: Patch) -> list[Patch]:
        return _trim(patch, lambda points: solid._inside(nudged(patch, points, solid._bounds, 1)), sign=-1)

    groups = *map(uncovered, solid._rim or ()), *map(exposed, hole._rim or ())
    return [piece for group in groups for piece in group]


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


def _trim(patch: Patch, keep: Predicate, sign: float = 1.0) -> list[Patch]:
    """The pieces of a patch where `keep` holds. An untouched patch is returned itself."""
    if len(patch.periodic) == 1:
        windows = _kept_windows(patch, keep)
    else:
        kept = keep(scatter(patch, _SAMPLES))
        if kept.any() and not kept.all():
            return [Trimmed(patch, keep, sign)]
        windows = [(0.0, 1.0)] if kept.any() else []
    if windows == [(0.0, 1.0)] and sign > 0:
        return [patch]
    return [Trimmed(patch, keep, sign, window) for window in windows]


def _kept_windows(curve: Patch, keep: Predicate) -> list[tuple[float, float]]:
    def holds(parameters: HostArray) -> np.ndarray:
        return keep(curve.place(parameters[None])[0])

    grid = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    kept = holds(grid)
    changes = np.flatnonzero(kept[1:] != kept[:-1])
    low, high = grid[changes], grid[changes + 1]
    for _ in range(_BISECTIONS if len(changes) else 0):
        middle = (low + high) / 2
        same = holds(middle) == kept[changes]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return list(pairwise([0.0, *map(float, low), 1.0]))[0 if kept[0] else 1 :: 2]
