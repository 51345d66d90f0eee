"""The planes, ellipsoids and cylinders on which patches lie, and where they cross, in closed form."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import acos, atan2, hypot, isclose, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from .patches import Bounds, Cell, Patch, Product, Segment, Shell, Sphere, Trimmed

_PARALLEL = 1e-9
"""A singular value of unit normals below which their planes don't meet."""
_ALIKE = 1e-14
"""Ratios of axes that differ by rounding."""
_ON_CIRCLE = 1e-6
"""A double root is found only to √ε, and one root too many does no harm."""


class Plane(NamedTuple):
    """normal·p = level, in the coordinates that the normal has."""

    normal: tuple[tuple[str, float], ...]
    level: float

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.normal}


class Round(NamedTuple):
    """A sphere in its own coordinates, and so a cylinder in more. It may be stretched along them."""

    centre: tuple[tuple[str, float], ...]
    radius: float
    stretch: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(sphere: Sphere) -> "Round":
        return Round(tuple(sphere.centre.items()), sphere.radius, tuple(sphere.stretch.items()))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.centre}

    @property
    def sphere(self) -> Sphere:
        return Sphere(dict(self.centre), self.radius, stretch={name: self.along(name) for name, _ in self.centre})

    def along(self, name: str) -> float:
        return dict(self.stretch).get(name, 1.0)

    def radius_at(self, name: str, at: Any) -> Any:
        """Of the slice where a coordinate has this value; 0 if there is none."""
        gap = (at - dict(self.centre)[name]) / self.along(name)
        return np.sqrt(np.maximum((self.radius - gap) * (self.radius + gap), 0))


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
            yield Round.of(patch)
        case Shell(outer, inner):
            yield from (Round.of(outer)._replace(radius=radius) for radius in (outer.radius, inner) if radius)
        case Product(left, right):
            yield from (*surfaces_of(left), *surfaces_of(right))
        case Trimmed():
            yield from (own for part in (patch.whole, *patch.cutters) for own in surfaces_of(part))


def meets(surface: Surface, box: Bounds) -> bool:
    if isinstance(surface, Plane):
        low, high = np.sum([sorted(part * end for end in box[name]) for name, part in surface.normal], axis=0)
        return bool(low <= surface.level <= high)
    gaps = [np.divide((box[name][0] - at, at - box[name][1]), surface.along(name)) for name, at in surface.centre]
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
        elif radius := float(own.radius_at(name, at)):
            pair = (
                Plane(((other, 1.0),), middle + side * own.along(other))
                for other, middle in parts.items()
                for side in (-radius, radius)
            )
            found += [own._replace(centre=tuple(parts.items()), radius=radius)] if len(parts) > 1 else pair
    return found


def _about(surface: Surface, base: Round) -> tuple[list[float], float] | None:
    """The plane n·d = b in which it meets `base`, with d from that one's centre and without its stretch.

    Ellipsoids of different shapes meet in no plane.
    """
    parts, origin = dict(surface[0]), dict(base.centre)
    if isinstance(surface, Plane):
        normal = [parts.get(name, 0.0) * base.along(name) for name in origin]
        return normal, surface.level - sum(parts[own] * origin[own] for own in parts)
    ratio, *others = (surface.along(name) / base.along(name) for name in origin)
    if not all(isclose(own, ratio, rel_tol=_ALIKE) for own in others):
        return None
    gaps, radius = [(parts[name] - at) / base.along(name) for name, at in origin.items()], ratio * surface.radius
    distance = hypot(*gaps)
    return gaps, ((distance - radius) * (distance + radius) + base.radius**2) / 2


def _turns(base: Round, other: Round) -> list[float]:
    """At which an ellipse meets another. That one's equation is a polynomial in e^(iθ) on it."""
    points = base.sphere.place(np.arange(5)[None] / 5)[0]
    terms = np.fft.fftshift(np.fft.fft(other.sphere.relative_radius(points) ** 2 - 1))
    roots = np.roots(terms[::-1])
    turns: list[float] = (np.angle(roots[abs(abs(roots) - 1) < _ON_CIRCLE]) / (2 * pi) % 1).tolist()
    return turns


def _extremes(group: Sequence[Surface], name: str) -> list[float]:
    """Of one coordinate, on the intersection of these surfaces."""
    names = set().union(*(own.names for own in group))
    rounds = sorted((own for own in group if isinstance(own, Round)), key=lambda own: own.radius)
    if name not in names or len(group) > len(names) or any(own.names != names for own in rounds):
        return []
    base = rounds[0] if rounds else Round(tuple(dict.fromkeys(names, 0.0).items()), 0.0)
    origin, radius, stretch = dict(base.centre), base.radius, base.along(name)
    others = [own for own in group if own is not base]
    if not others:
        return [origin[name] - stretch * radius, origin[name] + stretch * radius]
    if len(planes := list(filter(None, (_about(own, base) for own in others)))) < len(others):
        return list(base.sphere.place(np.array([_turns(base, rounds[1])]))[0][name]) if len(names) == 2 else []
    table = np.array([[*normal, level] for normal, level in planes])
    table /= np.linalg.norm(table[:, :-1], axis=1, keepdims=True) + np.finfo(float).tiny
    left, values, right = np.linalg.svd(table[:, :-1], full_matrices=False)
    if values[-1] < _PARALLEL:
        return []
    axis, nearest = list(origin).index(name), right.T @ (left.T @ table[:, -1] / values)
    free, middle = max(1 - right[:, axis] @ right[:, axis], 0.0), origin[name] + stretch * nearest[axis]
    if not rounds:
        return [middle] * bool(free < _PARALLEL)
    room = radius**2 - nearest @ nearest
    return [middle + side * stretch * sqrt(room * free) for side in (-1, 1)] if room >= 0 else []


def events(surfaces: Sequence[Surface], name: str, dimension: int, on: Surface | None = None) -> list[float]:
    """The values of a coordinate at which the slices of these surfaces appear, vanish, touch or cross `on` one."""
    groups = (
        group for size in range(1, dimension + 1) for group in combinations(surfaces, size) if not on or on in group
    )
    slanted = (group for group in groups if len(group) == 1 or any(len(own[0]) > 1 for own in group))
    return [at for group in slanted for at in _extremes(group, name)]


def crossings(curve: Patch, surfaces: Iterable[Surface]) -> list[float]:
    """The parameters at which a whole line or ellipse meets them."""
    found: list[float] = []
    if isinstance(curve, Sphere):
        for own in surfaces:
            if not (plane := _about(own, Round.of(curve))):
                assert isinstance(own, Round)
                found += _turns(Round.of(curve), own)
                continue
            (a, b), level = plane
            if abs(level) < (reach := hypot(a, b) * curve.radius):
                found += [(atan2(b, a) + side * acos(level / reach)) / (2 * pi) % 1 for side in (-1, 1)]
        return found
    ends = {name: at.tolist() for name, at in curve.place(np.array([[0.0, 1.0]]))[0].items()}
    for own in surfaces:
        parts = np.array([part for _, part in own[0]])
        start, end = np.transpose([ends[name] for name, _ in own[0]])
        if isinstance(own, Plane):
            found += [(own.level - parts @ start) / slope] if (slope := parts @ (end - start)) else []
            continue
        parts, start, end = np.array([parts, start, end]) / [own.along(name) for name, _ in own.centre]
        if square := (end - start) @ (end - start):
            nearest = (parts - start) @ (end - start) / square
            room = own.radius**2 - ((start + nearest * (end - start) - parts) ** 2).sum()
            found += [nearest + side * sqrt(room / square) for side in (-1, 1)] if room > 0 else []
    return found
