"""Gauss rules on cut solids and surfaces in space, slice by slice.

Between two events of the surfaces that cut it, a slice changes smoothly but for square roots at the ends, which a
substitution removes (after Saye, 2015).
"""

from collections.abc import Iterator, Sequence
from math import pi, prod

import numpy as np

from .._backend import EPS, HostArray
from .patches import Bounds, Cell, Locations, Patch, Predicate, Sphere, Trimmed
from .rules import gauss_grid, join
from .surfaces import Plane, Round, Surface, crossings, events, meets, sliced, surfaces_of

_MOST_ROUND, _MOST_HALVINGS = 2, 15
"""A box with more curved surfaces is halved, as the events of each would cut through all the others."""
_APART = 1e3 * EPS
"""Of a coordinate: nearer events are one."""
_EIGHTHS = np.arange(1, 8) / 8
"""Of a turn, as an ellipsoid's area is densest at the ends of its axes."""

Nodes = tuple[Locations, HostArray]


def _nodes(ends: HostArray, count: int, has_roots: bool) -> tuple[HostArray, HostArray]:
    """Between each two of the ends, along their last axis."""
    (unit,), weights = gauss_grid((count,), (False,))
    if has_roots:
        unit, weights = (1 - np.cos(pi * unit)) / 2, weights * pi / 2 * np.sin(pi * unit)
    widths = np.diff(ends)[..., None]
    widths = np.where(widths > _APART * abs(ends).max(), widths, 0.0)
    return (ends[..., :-1, None] + widths * unit).reshape(*ends.shape[:-1], -1), (widths * weights).reshape(
        *ends.shape[:-1], -1
    )


def _between(
    places: Sequence[float], low: float, high: float, count: int, has_roots: bool = True
) -> tuple[HostArray, HostArray]:
    nodes, weights = _nodes(np.unique(np.clip([low, *places, high], low, high)), count, has_roots)
    return nodes[weights > 0], weights[weights > 0]


def _chords(surfaces: Sequence[Surface], box: Bounds, places: HostArray, weights: HostArray, count: int) -> Nodes:
    """In a plane box: along its second coordinate, at these places of its first."""
    (first, _), (second, (low, high)) = box.items()
    ends = [np.full(len(places), low), np.full(len(places), high)]
    for own in (own for own in surfaces if second in own.names):
        parts = dict(own[0])
        if isinstance(own, Plane):
            ends.append((own.level - parts.get(first, 0.0) * places) / parts[second])
        else:
            half = own.along(second) * own.radius_at(first, places)
            ends += [parts[second] - half, parts[second] + half]
    nodes, own_weights = _nodes(np.sort(np.clip(ends, low, high).T), count, False)
    kept = own_weights > 0
    return {first: np.broadcast_to(places[:, None], kept.shape)[kept], second: nodes[kept]}, (
        weights[:, None] * own_weights
    )[kept]


def _at(found: Nodes, name: str, at: float, weight: float) -> Nodes:
    return found[0] | {name: np.full(len(found[1]), at)}, weight * found[1]


def _in_box(surfaces: Sequence[Surface], box: Bounds, count: int, halvings: int = 0) -> Iterator[Nodes]:
    surfaces = [own for own in dict.fromkeys([*surfaces, *surfaces_of(Cell(box))]) if meets(own, box)]
    rounds = sum(isinstance(own, Round) for own in surfaces)
    if rounds > _MOST_ROUND and halvings < _MOST_HALVINGS:
        name = max(box, key=lambda own: box[own][1] - box[own][0])
        for half in ((box[name][0], sum(box[name]) / 2), (sum(box[name]) / 2, box[name][1])):
            yield from _in_box(surfaces, {**box, name: half}, count, halvings + 1)
        return
    name, *others = box
    places, weights = _between(events(surfaces, name, len(box)), *box[name], count, rounds > 0)
    if len(box) == 2:
        yield _chords(surfaces, box, places, weights, count)
        return
    for at, weight in zip(places.tolist(), weights.tolist(), strict=True):
        for found in _in_box(sliced(surfaces, name, at), {own: box[own] for own in others}, count, halvings):
            yield _at(found, name, at, weight)


def _on_sphere(sphere: Sphere, surfaces: Sequence[Surface], count: int) -> Iterator[Nodes]:
    """By Archimedes, its measure is the radius times those of height and angle, but for any stretch."""
    *across, (name, _) = sphere.centre.items()
    own, around = Round.of(sphere), 2 * pi * sphere.radius * prod(sphere.stretch.get(axis, 1.0) for axis, _ in across)
    others = [other for other in dict.fromkeys(surfaces) if other != own and meets(other, sphere.box)]
    heights, weights = _between(events([own, *others], name, 3, own), *sphere.box[name], count)
    for at, weight in zip(heights.tolist(), weights.tolist(), strict=True):
        circle = own._replace(centre=tuple(across), radius=float(own.radius_at(name, at))).sphere
        ends = [*(_EIGHTHS if sphere.stretch else [0.5]), *crossings(circle, sliced(others, name, at))]
        turns, shares = _between(ends, 0.0, 1.0, count, False)
        points, measure = _at((circle.at_radius(circle.radius, turns[None])[0], shares), name, at, around * weight)
        yield points, measure * sphere.steepness(points)


def by_sections(patch: Patch, count: int) -> Nodes | None:
    """With so many nodes between each two events. None unless it is a cut box, ball, face or sphere in space."""
    whole, keeps = patch, list[Predicate]()
    while isinstance(whole, Trimmed) and not whole.window:
        keeps.append(whole.keep)
        whole = whole.whole
    box, surfaces = whole.box, list(surfaces_of(patch))
    if not keeps or len(box) != 3 or len(whole.periodic) < 2:
        return None
    if isinstance(whole, Sphere):
        parts = list(_on_sphere(whole, surfaces, count))
    elif len(whole.periodic) == 3:
        parts = list(_in_box(surfaces, box, count))
    elif len(flat := [name for name, (low, high) in box.items() if low == high]) == 1:
        (name,), at = flat, box[flat[0]][0]
        plane = {own: ends for own, ends in box.items() if own != name}
        parts = [_at(found, name, at, 1.0) for found in _in_box(sliced(surfaces, name, at), plane, count)]
    else:
        return None
    points, weights = join([own for own, _ in parts]), np.concatenate([own for _, own in parts])
    keeps += [] if isinstance(whole, Cell | Sphere) else [lambda at: whole.distance(at) == 0]
    kept = np.all([keep(points) for keep in keeps], axis=0)
    return {name: points[name][kept] for name in box}, weights[kept]
