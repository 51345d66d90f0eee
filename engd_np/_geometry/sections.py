"""Gauss rules on cut solids and surfaces in space, slice by slice.

Between two events of the surfaces that cut it, a slice changes smoothly but for square roots at the ends, which a
substitution removes (after Saye, 2015).
"""

from collections.abc import Iterator, Sequence
from math import pi, prod
from typing import NamedTuple

import numpy as np

from .._backend import EPS, HostArray
from .patches import SPACE, Bounds, Cell, Locations, Patch, Predicate, Sphere, Trimmed
from .rules import gauss_grid, join
from .surfaces import Plane, RoundSurface, Surface, crossings, events, sliced, surfaces_of

_MOST_ROUND, _MOST_HALVINGS = 2, 15
"""A box with more curved surfaces is halved, as the events of each would cut through all the others."""
_APART = 1e3 * EPS
"""Events that are nearer than this share of their coordinate are one."""
_ARCS_OF_ELLIPSE = 8
"""An ellipse is integrated in so many parts, as an ellipsoid's area is densest at the ends of its axes."""


class SliceNodes(NamedTuple):
    points: Locations
    weights: HostArray

    @staticmethod
    def joined(parts: Sequence["SliceNodes"]) -> "SliceNodes":
        return SliceNodes(join([part.points for part in parts]), np.concatenate([part.weights for part in parts]))

    def in_slice(self, name: str, at: float, weight: float) -> "SliceNodes":
        """Return them with one more coordinate."""
        return SliceNodes(self.points | {name: np.full(len(self.weights), at)}, weight * self.weights)


def _panels(ends: HostArray, count: int, has_roots: bool) -> tuple[HostArray, HostArray]:
    """Return nodes and weights between each two of the ends, along their last axis."""
    (unit,), weights = gauss_grid((count,), (False,))
    if has_roots:
        weights = weights * pi / 2 * np.sin(pi * unit)
        unit = (1 - np.cos(pi * unit)) / 2
    widths = np.diff(ends)[..., None]
    widths = np.where(widths > _APART * abs(ends).max(), widths, 0.0)
    shape = *ends.shape[:-1], -1
    return (ends[..., :-1, None] + widths * unit).reshape(shape), (widths * weights).reshape(shape)


def _between(
    places: Sequence[float], low: float, high: float, count: int, has_roots: bool = True
) -> tuple[HostArray, HostArray]:
    nodes, weights = _panels(np.unique(np.clip([low, *places, high], low, high)), count, has_roots)
    return nodes[weights > 0], weights[weights > 0]


def _chords(surfaces: Sequence[Surface], box: Bounds, places: HostArray, weights: HostArray, count: int) -> SliceNodes:
    """Return nodes in a plane box: along its second coordinate, at these places of its first."""
    first, second = box
    ends = [np.full(len(places), end) for end in box[second]]
    for surface in surfaces:
        if second not in surface.names:
            continue
        if isinstance(surface, Plane):
            normal = dict(surface.normal)
            ends.append((surface.level - normal.get(first, 0.0) * places) / normal[second])
        else:
            middle = dict(surface.centre)[second]
            half_chord = surface.along(second) * surface.radius_at(first, places)
            ends += [middle - half_chord, middle + half_chord]

    nodes, along_chords = _panels(np.sort(np.clip(ends, *box[second]).T), count, False)
    is_kept = along_chords > 0
    points = {first: np.broadcast_to(places[:, None], is_kept.shape)[is_kept], second: nodes[is_kept]}
    return SliceNodes(points, (weights[:, None] * along_chords)[is_kept])


def _in_box(surfaces: Sequence[Surface], box: Bounds, count: int, halvings: int = 0) -> Iterator[SliceNodes]:
    surfaces = [surface for surface in dict.fromkeys([*surfaces, *surfaces_of(Cell(box))]) if surface.meets(box)]
    rounds = sum(isinstance(surface, RoundSurface) for surface in surfaces)
    if rounds > _MOST_ROUND and halvings < _MOST_HALVINGS:
        longest = max(box, key=lambda name: box[name][1] - box[name][0])
        low, high = box[longest]
        middle = (low + high) / 2
        for half in ((low, middle), (middle, high)):
            yield from _in_box(surfaces, {**box, longest: half}, count, halvings + 1)
        return

    first, *others = box
    places, weights = _between(events(surfaces, first, len(box)), *box[first], count, has_roots=rounds > 0)
    if len(box) == 2:
        yield _chords(surfaces, box, places, weights, count)
        return
    plane = {name: box[name] for name in others}
    for at, weight in zip(places.tolist(), weights.tolist(), strict=True):
        for nodes in _in_box(sliced(surfaces, first, at), plane, count, halvings):
            yield nodes.in_slice(first, at, weight)


def _on_sphere(sphere: Sphere, surfaces: Sequence[Surface], count: int) -> Iterator[SliceNodes]:
    """By Archimedes, its measure is the radius times those of height and angle, but for any stretch."""
    *across, (name, _) = sphere.centre.items()
    whole = RoundSurface.of(sphere)
    equator = 2 * pi * sphere.radius * prod(whole.along(axis) for axis, _ in across)
    cutters = [surface for surface in dict.fromkeys(surfaces) if surface != whole and surface.meets(sphere.box)]
    arcs = _ARCS_OF_ELLIPSE if sphere.stretch else 2

    heights, weights = _between(events([whole, *cutters], name, SPACE, whole), *sphere.box[name], count)
    for at, weight in zip(heights.tolist(), weights.tolist(), strict=True):
        circle = whole._replace(centre=tuple(across), radius=float(whole.radius_at(name, at))).sphere
        ends = [*np.arange(1, arcs) / arcs, *crossings(circle, sliced(cutters, name, at))]
        turns, shares = _between(ends, 0.0, 1.0, count, has_roots=False)
        on_circle, _ = circle.at_radius(circle.radius, turns[None])
        points, measure = SliceNodes(on_circle, shares).in_slice(name, at, equator * weight)
        yield SliceNodes(points, measure * sphere.steepness(points))


def _on_whole(whole: Patch, surfaces: Sequence[Surface], count: int) -> list[SliceNodes]:
    """Return nodes for a sphere or for a patch's box, in panels that end at these surfaces."""
    box = whole.box
    if isinstance(whole, Sphere):
        return list(_on_sphere(whole, surfaces, count))
    if len(whole.periodic) == SPACE:
        return list(_in_box(surfaces, box, count))
    plane = {name: (low, high) for name, (low, high) in box.items() if low < high}
    if len(plane) != 2:
        return []
    (name,) = box.keys() - plane.keys()
    at = box[name][0]
    return [nodes.in_slice(name, at, 1.0) for nodes in _in_box(sliced(surfaces, name, at), plane, count)]


def by_sections(patch: Patch, count: int) -> SliceNodes | None:
    """Return so many nodes between each two events, or None unless it is a cut box, ball, face or sphere in space."""
    whole, tests = patch, list[Predicate]()
    while isinstance(whole, Trimmed) and not whole.window:
        tests.append(whole.keep)
        whole = whole.whole
    if not tests or len(whole.box) != SPACE or len(whole.periodic) < 2:
        return None
    parts = _on_whole(whole, list(surfaces_of(patch)), count)
    if not parts:
        return None

    points, weights = SliceNodes.joined(parts)
    if not isinstance(whole, Cell | Sphere):
        tests.append(lambda at: whole.distance(at) == 0)
    is_kept = np.all([test(points) for test in tests], axis=0)
    return SliceNodes({name: points[name][is_kept] for name in whole.box}, weights[is_kept])
