"""The planes, ellipsoids and cylinders on which patches lie, and where they cross, in closed form."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import acos, atan2, hypot, isclose, pi, sqrt
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, FORMULA_ROUNDING
from .patches import Bounds, Cell, Patch, Product, Segment, Shell, Sphere, Trimmed

_ON_CIRCLE = 1e-6
"""A double root is found only to √ε, and one root too many does no harm."""


class Plane(NamedTuple):
    """normal·p = level, in the coordinates that the normal has."""

    normal: tuple[tuple[str, float], ...]
    level: float

    @staticmethod
    def through(point: Mapping[str, float], normal: Mapping[str, float]) -> "Plane":
        level = sum(normal[name] * point[name] for name in normal)
        return Plane(tuple((name, part) for name, part in normal.items() if part), level)

    @staticmethod
    def across(name: str, at: float) -> "Plane":
        return Plane(((name, 1.0),), at)

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.normal}

    def meets(self, box: Bounds) -> bool:
        low, high = np.sum([sorted(part * end for end in box[name]) for name, part in self.normal], axis=0)
        return bool(low <= self.level <= high)

    def sliced(self, name: str, at: float) -> list["Surface"]:
        """Return what is left where one of its coordinates has this value."""
        normal = dict(self.normal)
        level = self.level - normal.pop(name) * at
        return [Plane(tuple(normal.items()), level)] if normal else []

    def common_plane(self, base: "RoundSurface") -> tuple[list[float], float] | None:
        """Return n and b of the plane n·d = b in which it meets `base`; d is from that one's centre, unstretched."""
        normal, centre = dict(self.normal), dict(base.centre)
        level = self.level - sum(normal[name] * centre[name] for name in normal)
        return [normal.get(name, 0.0) * base.along(name) for name in centre], level

    def along_line(self, ends: Mapping[str, Sequence[float]]) -> list[float]:
        """Return the parameters at which it meets the line that has these coordinates at 0 and 1."""
        normal = np.array([part for _, part in self.normal])
        start, end = np.transpose([ends[name] for name, _ in self.normal])
        slope = normal @ (end - start)
        return [(self.level - normal @ start) / slope] if slope else []


class RoundSurface(NamedTuple):
    """A sphere in its own coordinates, and so a cylinder in more. It may be stretched along them."""

    centre: tuple[tuple[str, float], ...]
    radius: float
    stretch: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(sphere: Sphere) -> "RoundSurface":
        return RoundSurface(tuple(sphere.centre.items()), sphere.radius, tuple(sphere.stretch.items()))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.centre}

    @property
    def sphere(self) -> Sphere:
        return Sphere(dict(self.centre), self.radius, stretch={name: self.along(name) for name, _ in self.centre})

    def along(self, name: str) -> float:
        """Return its stretch along a coordinate."""
        return dict(self.stretch).get(name, 1.0)

    def radius_at(self, name: str, at: Any) -> Any:
        """Return the radius of the slice where a coordinate has this value, or 0 if there is none."""
        gap = (at - dict(self.centre)[name]) / self.along(name)
        return np.sqrt(np.maximum((self.radius - gap) * (self.radius + gap), 0))

    def meets(self, box: Bounds) -> bool:
        gaps = [np.divide((box[name][0] - at, at - box[name][1]), self.along(name)) for name, at in self.centre]
        nearest = hypot(*(max(0.0, *pair) for pair in gaps))
        farthest = hypot(*map(min, gaps))
        return nearest <= self.radius <= farthest

    def sliced(self, name: str, at: float) -> list["Surface"]:
        radius = float(self.radius_at(name, at))
        if not radius:
            return []
        centre = tuple(pair for pair in self.centre if pair[0] != name)
        if len(centre) > 1:
            return [self._replace(centre=centre, radius=radius)]
        return [
            Plane.across(other, middle + side * self.along(other))
            for other, middle in centre
            for side in (-radius, radius)
        ]

    def common_plane(self, base: "RoundSurface") -> tuple[list[float], float] | None:
        """Return None for ellipsoids of different shapes, which meet in no plane."""
        ratio, *other_ratios = (self.along(name) / base.along(name) for name, _ in base.centre)
        if not all(isclose(other, ratio, rel_tol=FORMULA_ROUNDING) for other in other_ratios):
            return None
        centre = dict(self.centre)
        gaps = [(centre[name] - at) / base.along(name) for name, at in base.centre]
        distance, radius = hypot(*gaps), ratio * self.radius
        return gaps, ((distance - radius) * (distance + radius) + base.radius**2) / 2

    def along_line(self, ends: Mapping[str, Sequence[float]]) -> list[float]:
        centre, start, end = np.transpose([np.array([at, *ends[name]]) / self.along(name) for name, at in self.centre])
        direction = end - start
        squared_length = direction @ direction
        if not squared_length:
            return []
        nearest = (centre - start) @ direction / squared_length
        room = self.radius**2 - ((start + nearest * direction - centre) ** 2).sum()
        return [nearest + side * sqrt(room / squared_length) for side in (-1, 1)] if room > 0 else []


Surface: TypeAlias = Plane | RoundSurface


def surfaces_of(patch: Patch) -> Iterator[Surface]:
    """Yield those on which a patch lies, or ends."""
    match patch:
        case Cell():
            yield from (Plane.across(name, end) for name, ends in patch.box.items() for end in ends)
        case Segment(names, start, end):
            along = (end - start) / np.linalg.norm(end - start)
            first, last, tangent = (dict(zip(names, vector, strict=True)) for vector in (start, end, along))
            yield Plane.through(first, patch.normal({}))
            yield Plane.through(first, tangent)
            yield Plane.through(last, tangent)
        case Sphere():
            yield RoundSurface.of(patch)
        case Shell(outer, inner_radius):
            yield RoundSurface.of(outer)
            if inner_radius:
                yield RoundSurface.of(outer)._replace(radius=inner_radius)
        case Product(left, right):
            yield from surfaces_of(left)
            yield from surfaces_of(right)
        case Trimmed():
            for part in (patch.whole, *patch.cutters):
                yield from surfaces_of(part)


def sliced(surfaces: Iterable[Surface], name: str, at: float) -> list[Surface]:
    """Return the surfaces in the slice where one coordinate has this value."""
    return [part for surface in surfaces for part in (surface.sliced(name, at) if name in surface.names else [surface])]


def _turns_at_ellipse(base: RoundSurface, other: RoundSurface) -> list[float]:
    """Return the turns at which an ellipse meets another, whose equation on it has the degree 2 in e^(±iθ)."""
    points, _ = base.sphere.place(np.arange(5)[None] / 5)
    terms = np.fft.fftshift(np.fft.fft(other.sphere.relative_radius(points) ** 2 - 1))
    roots = np.roots(terms[::-1])
    turns: list[float] = (np.angle(roots[abs(abs(roots) - 1) < _ON_CIRCLE]) / (2 * pi) % 1).tolist()
    return turns


def _turns(ellipse: RoundSurface, surface: Surface) -> list[float]:
    """Return the turns at which an ellipse meets a surface."""
    plane = surface.common_plane(ellipse)
    if plane is None:
        assert isinstance(surface, RoundSurface)
        return _turns_at_ellipse(ellipse, surface)
    (a, b), level = plane
    reach = hypot(a, b) * ellipse.radius
    if abs(level) >= reach:
        return []
    return [(atan2(b, a) + side * acos(level / reach)) / (2 * pi) % 1 for side in (-1, 1)]


def crossings(curve: Patch, surfaces: Iterable[Surface]) -> list[float]:
    """Return the parameters at which a whole line or ellipse meets these surfaces."""
    if isinstance(curve, Sphere):
        ellipse = RoundSurface.of(curve)
        return [turn for surface in surfaces for turn in _turns(ellipse, surface)]
    points, _ = curve.place(np.array([[0.0, 1.0]]))
    ends = {name: at.tolist() for name, at in points.items()}
    return [at for surface in surfaces for at in surface.along_line(ends)]


def _extremes(group: Sequence[Surface], name: str) -> list[float]:
    """Return the extremes of one coordinate on the intersection of these surfaces.

    All others meet the smallest round one in planes. The extremes are those of a sphere on the flat that these share.
    """
    names = set().union(*(surface.names for surface in group))
    rounds = sorted(
        (surface for surface in group if isinstance(surface, RoundSurface)), key=lambda surface: surface.radius
    )
    if name not in names or len(group) > len(names) or any(surface.names != names for surface in rounds):
        return []
    base = rounds[0] if rounds else RoundSurface(tuple((each, 0.0) for each in names), 0.0)
    centre, stretch = dict(base.centre), base.along(name)
    others = [surface for surface in group if surface is not base]
    if not others:
        return [centre[name] - stretch * base.radius, centre[name] + stretch * base.radius]

    planes = [plane for surface in others if (plane := surface.common_plane(base))]
    if len(planes) < len(others):
        if len(names) != 2:
            return []
        points, _ = base.sphere.place(np.array([_turns_at_ellipse(base, rounds[1])]))
        return list(points[name])

    table = np.array([[*normal, level] for normal, level in planes])
    table /= np.linalg.norm(table[:, :-1], axis=1, keepdims=True) + np.finfo(float).tiny
    left, singular_values, right = np.linalg.svd(table[:, :-1], full_matrices=False)
    if singular_values[-1] < AMPLIFIED_ROUNDING:
        return []
    axis = list(centre).index(name)
    nearest = right.T @ (left.T @ table[:, -1] / singular_values)
    middle = centre[name] + stretch * nearest[axis]
    freedom = max(1 - right[:, axis] @ right[:, axis], 0.0)  # the square of the axis's part along the flat
    if not rounds:
        return [middle] if freedom < AMPLIFIED_ROUNDING else []
    room = base.radius**2 - nearest @ nearest
    return [middle + side * stretch * sqrt(room * freedom) for side in (-1, 1)] if room >= 0 else []


def events(surfaces: Sequence[Surface], name: str, dimension: int, on: Surface | None = None) -> list[float]:
    """Return the values of a coordinate at which the slices of surfaces appear, vanish, touch or cross `on` one."""
    found = []
    for size in range(1, dimension + 1):
        for group in combinations(surfaces, size):
            is_slanted = any(len(surface[0]) > 1 for surface in group)
            if (size == 1 or is_slanted) and (on is None or on in group):
                found += _extremes(group, name)
    return found
