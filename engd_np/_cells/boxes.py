"""Cutting boxes, and making a mesh of those that have a part in a domain."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np

from .._backend import EPS
from .._geometry import Mesh, Wall
from .._language import Domain
from .projection import box_of

_THINNEST = 2048 * EPS
"""In a cell of this share of its coordinate, the Gauss nodes stay apart."""
_CLEARANCE = 128 * EPS
"""This share of a coordinate is more than the rounding of a point on the boundary."""

Extent: TypeAlias = tuple[tuple[float, float], ...]
"""A box, as its range along each axis."""
Cuts: TypeAlias = Mapping[int, Iterable[float]]
"""Places along some axes."""


def _least_width(low: float, high: float) -> float:
    return _THINNEST * max(abs(low), abs(high))


def _ranges(low: float, high: float, places: Iterable[float]) -> Iterable[tuple[float, float]]:
    ends, gap = [low], _least_width(low, high)
    for at in sorted(places):
        if ends[-1] + gap < at < high - gap:
            ends.append(at)
    return pairwise([*ends, high])


def divided(box: Extent, cuts: Cuts) -> Iterator[Extent]:
    """Yield the parts of a box. Cuts that would leave one too thin for floating point are left out."""
    return product(*(_ranges(low, high, cuts.get(axis, ())) for axis, (low, high) in enumerate(box)))


def at_shares(box: Extent, shares: Mapping[int, Sequence[float]]) -> Cuts:
    """Return the cuts at these shares of a box's widths."""
    cuts = {}
    for axis, along_axis in shares.items():
        low, high = box[axis]
        cuts[axis] = [low + share * (high - low) for share in along_axis]
    return cuts


def boxes_of(mesh: Mesh) -> list[Extent]:
    return [tuple((low, high) for low, high in box) for box in mesh.boxes.tolist()]


def _stood_back(domain: Domain, box: Extent, wall: Wall) -> list[Extent] | None:
    """Return a box that touches a wall from outside, cut at the wall's ends or moved off it; or None if it doesn't."""
    across = domain._names.index(wall.across)
    place, ends = wall.box[wall.across][0], list(box[across])
    near_end = 1 if wall.outwards < 0 else 0
    clearance = _CLEARANCE * max(map(abs, ends))
    if not abs(ends[near_end] - place) < clearance / 2:
        return None

    spans = {
        axis: domain._clipper.snapped(name, wall.box[name]) for axis, name in enumerate(domain._names) if axis != across
    }
    for axis, (low, high) in spans.items():
        if not min(box[axis][1] - low, high - box[axis][0]) > _least_width(*box[axis]):
            return None
    parts = list(divided(box, spans))
    if len(parts) > 1:
        return parts
    ends[near_end] = place + wall.outwards * clearance
    return [(*box[:across], (ends[0], ends[1]), *box[across + 1 :])]


def _fitted(domain: Domain, box: Extent) -> list[Extent]:
    """Return the least boxes around a domain's part in this one.

    A cut cell that touches a wall from outside would take its points from the cell within, so it stands back.
    """
    tight = domain._clipper.tight(box_of(domain, box))
    if not tight:
        return []
    box = tuple(tight[name] for name in domain._names)
    for wall in domain._clipper.walls:
        if parts := _stood_back(domain, box, wall):
            return [fitted for part in parts for fitted in _fitted(domain, part)]
    return [box]


def mesh_of(domain: Domain, cells: Iterable[tuple[Extent, Sequence[int]]]) -> Mesh:
    """Return a mesh of boxes with their degrees. Each shrinks around its part of the domain, or goes if it has none."""
    kept = [(fitted, degrees) for box, degrees in cells for fitted in _fitted(domain, box)]
    boxes, degrees = zip(*kept, strict=True)
    return Mesh(np.array(boxes, dtype=float), np.array(degrees, dtype=np.intp))


def halved(domain: Domain, mesh: Mesh, chosen: Container[int] | None = None) -> Mesh:
    """Return a mesh with each cell, or each of the `chosen` ones, halved along every axis."""
    middles = {axis: [0.5] for axis in range(mesh.dimension)}
    cells = []
    for cell, (box, degrees) in enumerate(zip(boxes_of(mesh), mesh.degrees.tolist(), strict=True)):
        cuts = at_shares(box, middles) if chosen is None or cell in chosen else {}
        cells += [(part, degrees) for part in divided(box, cuts)]
    return mesh_of(domain, cells)
