"""The planes, spheres and cylinders on which patches lie, and where they cross. All of it is in closed form."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import acos, atan2, hypot, pi, sqrt
from typing import NamedTuple

import numpy as np

from .patches import Bounds, Cell, Patch, Product, Segment, Shell, Sphere, Trimmed

_PARALLEL = 1e-9
"""A singular value of unit normals below which their planes don't meet."""


class Plane(NamedTuple):
    """normal·p = level, in the coordinates that the normal has."""

    normal: tuple[tuple[str, float], ...]
    level: float

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.normal}


class Round(NamedTuple):
    """A sphere in its own coordinates, and so a cylinder in more."""

    centre: tuple[tuple[str, float], ...]
    radius: float

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.centre}


Surface = Plane | Round


def _plane(normal: Mapping[str, float], through: Mapping[str, float]) -> Plane:
    return Plane(
        tuple(pair for pair in normal.items() if pair[1]), sum(normal[name] * through[name] for name in normal)
    )


def surfaces_of(patch: Patch) -> Iterator[Surface]:
    """Those on which it lies, or ends."""
    match patch:
        case Cell():
            yield from (Plane(((name, 1.0),), end) for name, ends in patch.box.items() for end in ends)
        case Segment(names, start, end):
            normal, along = patch.normal({}), (end - start) / np.linalg.norm(end - start)
            for direction, point in (
                (normal, start),
                *((dict(zip(names, along, strict=True)), at) for at in (start, end)),
            ):
                yield _plane(direction, dict(zip(names, point, strict=True)))
        case Sphere():
            yield Round(tuple(patch.centre.items()), patch.radius)
        case Shell(outer, inner):
            yield from (Round(tuple(outer.centre.items()), radius) for radius in (outer.radius, inner) if radius)
        case Product(left, right):
            yield from (*surfaces_of(left), *surfaces_of(right))
        case Trimmed():
            yield from (own for part in (patch.whole, *patch.cutters) for own in surfaces_of(part))


def meets(surface: Surface, box: Bounds) -> bool:
    if isinstance(surface, Plane):
        low, high = np.sum([sorted(part * end for end in box[name]) for name, part in surface.normal], axis=0)
        return bool(low <= surface.level <= high)
    gaps = [(box[name][0] - at, at - box[name][1]) for name, at in surface.centre]
    return hypot(*(max(0.0, *own) for own in gaps)) <= surface.radius <= hypot(*(min(own) for own in gaps))


def sliced(surfaces: Iterable[Surface], name: str, at: float) -> list[Surface]:
    """Where one coordinate has this value."""
    found: list[Surface] = []
    for own in surfaces:
        parts = dict(own[0])
        if (part := parts.pop(name, None)) is None:
            found.append(own)
        elif isinstance(own, Plane):
            found += [Plane(tuple(parts.items()), own.level - part * at)] * bool(parts)
        elif abs(at - part) < own.radius:
            radius = sqrt((own.radius - at + part) * (own.radius + at - part))
            pair = (
                Plane(((other, 1.0),), middle + side) for other, middle in parts.items() for side in (-radius, radius)
            )
            found += [Round(tuple(parts.items()), radius)] if len(parts) > 1 else pair
    return found


def _about(surface: Surface, origin: Mapping[str, float], radius: float) -> tuple[list[float], float]:
    """The plane n·d = b in which it meets a sphere about the origin, with d measured from there."""
    parts = dict(surface[0])
    if isinstance(surface, Plane):
        return [parts.get(name, 0.0) for name in origin], surface.level - sum(parts[own] * origin[own] for own in parts)
    gaps = [parts[name] - at for name, at in origin.items()]
    distance = hypot(*gaps)
    return gaps, ((distance - surface.radius) * (distance + surface.radius) + radius**2) / 2


def _extremes(group: Sequence[Surface], name: str) -> list[float]:
    """Of one coordinate, on the intersection of these surfaces."""
    names = set().union(*(own.names for own in group))
    rounds = sorted((own for own in group if isinstance(own, Round)), key=lambda own: own.radius)
    if name not in names or len(group) > len(names) or any(own.names != names for own in rounds):
        return []
    origin, radius = (dict(rounds[0].centre), rounds[0].radius) if rounds else (dict.fromkeys(names, 0.0), 0.0)
    planes = [_about(own, origin, radius) for own in group if not (rounds and own is rounds[0])]
    if not planes:
        return [origin[name] - radius, origin[name] + radius]
    table = np.array([[*normal, level] for normal, level in planes])
    table /= np.linalg.norm(table[:, :-1], axis=1, keepdims=True) + np.finfo(float).tiny
    left, values, right = np.linalg.svd(table[:, :-1], full_matrices=False)
    if values[-1] < _PARALLEL:
        return []
    axis, nearest = list(origin).index(name), right.T @ (left.T @ table[:, -1] / values)
    free, middle = max(1 - right[:, axis] @ right[:, axis], 0.0), origin[name] + nearest[axis]
    if not rounds:
        return [middle] * bool(free < _PARALLEL)
    return (
        [middle + side * sqrt(room * free) for side in (-1, 1)] if (room := radius**2 - nearest @ nearest) >= 0 else []
    )


def events(surfaces: Sequence[Surface], name: str, dimension: int, on: Surface | None = None) -> list[float]:
    """The values of a coordinate at which the slices of these surfaces appear, vanish, touch or cross `on` one."""
    groups = (
        group for size in range(1, dimension + 1) for group in combinations(surfaces, size) if not on or on in group
    )
    slanted = (group for group in groups if len(group) == 1 or any(len(own[0]) > 1 for own in group))
    return [at for group in slanted for at in _extremes(group, name)]


def crossings(curve: Patch, surfaces: Iterable[Surface]) -> list[float]:
    """The parameters at which a whole line or circle meets them."""
    found: list[float] = []
    if isinstance(curve, Sphere):
        for own in surfaces:
            (a, b), level = _about(own, curve.centre, curve.radius)
            if abs(level) < (reach := hypot(a, b) * curve.radius):
                found += [(atan2(b, a) + side * acos(level / reach)) / (2 * pi) % 1 for side in (-1, 1)]
        return found
    ends = {name: at.tolist() for name, at in curve.place(np.array([[0.0, 1.0]]))[0].items()}
    for own in surfaces:
        parts = np.array([part for _, part in own[0]])
        start, end = np.transpose([ends[name] for name, _ in own[0]])
        if isinstance(own, Plane):
            found += [(own.level - parts @ start) / slope] if (slope := parts @ (end - start)) else []
        elif square := (end - start) @ (end - start):
            nearest = (parts - start) @ (end - start) / square
            room = own.radius**2 - ((start + nearest * (end - start) - parts) ** 2).sum()
            found += [nearest + side * sqrt(room / square) for side in (-1, 1)] if room > 0 else []
    return found
