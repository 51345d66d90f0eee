"""Gauss rules that follow the cells of meshes: on a domain, and on the faces between cells."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, product
from math import ceil, hypot, sqrt
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import HostArray, Indices
from .clipping import Clipper
from .mesh import Mesh, Slabs, intersection
from .patches import Bounds, Cell, Locations, Patch
from .rules import Rule, gauss_grid, join, spans

_OTHER_DEGREE = 16
"""Along a coordinate that no mesh has."""
_CURVE, _FILTERED = 1.4, 1.4
"""More nodes: on a curve, along which a polynomial has a higher degree, and where some of them are dropped."""
_MOST_OVERLAID = (1, 1000, 12, 3)
"""Edges along each axis, by dimension, where the cells of all windows of time are laid over each other."""
_KEPT_RULES = 24

_Norm: TypeAlias = Callable[..., float]
"""From the nodes that each coordinate needs on a path, to the path's: the dual of the norm that bounds the degrees."""


class View(NamedTuple):
    """A mesh as a term sees it. Each axis is one of the term's coordinates, a fixed number, or (None) neither."""

    mesh: Mesh
    axes: tuple[str | float | None, ...]


class CellRule(NamedTuple):
    rule: Rule
    """Its `mean` sums to 1 in each region."""
    regions: Indices
    """For each point: its cell if there is one mesh, its face, or else its part of the meshes' overlay."""
    is_exact: bool
    """Whether it integrates as Gauss rules do."""


def _seen(view: View, bounds: Bounds) -> tuple[HostArray, Indices, Indices]:
    """Boxes and degrees in the domain's coordinates, and their cells; −1 where they stand for several."""
    (mesh, axes), names = view, list(bounds)
    # A domain may stand out of a mesh, if only by rounding.
    boxes, cells = np.where(mesh.boxes == mesh.bounds, [-np.inf, np.inf], mesh.boxes), np.arange(len(mesh))
    for axis, at in enumerate(axes):
        if isinstance(at, float):
            cells = cells[(boxes[cells, axis, 0] <= at) & (at <= boxes[cells, axis, 1])]
    own = [axis for axis, at in enumerate(axes) if isinstance(at, str)]
    boxes, degrees = boxes[cells][:, own], mesh.degrees[cells][:, own]
    if None in axes and len(cells):
        every = [np.unique(edges) for edges in boxes.transpose(1, 0, 2)]
        most = _MOST_OVERLAID[len(own)] if isinstance(mesh, Slabs) else np.inf
        kept = (
            edges[np.linspace(0, len(edges) - 1, int(min(len(edges), most))).round().astype(int)] for edges in every
        )
        grid = list(product(*map(pairwise, kept)))
        boxes, cells = np.reshape(grid, (len(grid), len(own), 2)), np.full(len(grid), -1)
        degrees = np.tile(degrees.max(axis=0), (len(grid), 1))
    places = [names.index(at) for at in axes if isinstance(at, str)]
    whole, padded = np.tile([-np.inf, np.inf], (len(cells), len(names), 1)), np.zeros((len(cells), len(names)), int)
    whole[:, places], padded[:, places] = boxes, degrees
    return whole, padded, cells


def _share(length: float) -> float:
    """Of the nodes across a cell, for a path of so many of its widths. They crowd towards its ends."""
    return max(length, sqrt(length))


def _placed(
    patch: Patch, nodes: Mapping[str, float], widths: Mapping[str, float], norm: _Norm
) -> tuple[Locations, HostArray]:
    """A polynomial takes so many `nodes` across such `widths`."""
    if isinstance(patch, Cell):
        needs = [
            nodes[name] * sqrt((high - low) / widths[name]) for name, (low, high) in patch.box.items() if low < high
        ]
    else:
        factor = _FILTERED if not patch.smooth else _CURVE if len(patch.periodic) == 1 else 1.0
        needs = [
            1
            + factor * norm(0, *(nodes[name] * _share(length / widths[name]) for name, length in own.items() if length))
            for own in spans(patch)
        ]
    unit, weights = gauss_grid(tuple(max(2, ceil(need - 1e-6)) for need in needs), patch.periodic)
    points, density = patch.place(unit)
    if isinstance(patch, Cell):
        return points, density * weights
    return {name: at[density > 0] for name, at in points.items()}, (density * weights)[density > 0]


class _Part(NamedTuple):
    region: int
    points: Locations
    measure: HostArray
    is_smooth: bool


def _parts(
    clipper: Clipper, dimension: int, boxes: HostArray, nodes: HostArray, widths: HostArray, norm: _Norm = hypot
) -> list[_Part]:
    parts = []
    for region, tables in enumerate(zip(boxes.tolist(), nodes.tolist(), widths.tolist(), strict=True)):
        box, counts, lengths = (dict(zip(clipper.bounds, table, strict=True)) for table in tables)
        for patch in clipper(box):
            if len(patch.periodic) == dimension and len((placed := _placed(patch, counts, lengths, norm))[1]):
                parts.append(_Part(region, *placed, patch.smooth))
    return parts


def _joined(parts: Sequence[_Part]) -> CellRule | None:
    if not parts:
        return None
    regions = np.repeat([part.region for part in parts], [len(part.measure) for part in parts])
    measure = np.concatenate([part.measure for part in parts])
    rule = Rule(join([part.points for part in parts]), measure, measure / np.bincount(regions, measure)[regions])
    return CellRule(rule, regions, all(part.is_smooth for part in parts))


@lru_cache(_KEPT_RULES)
def cell_rule(
    clipper: Clipper, dimension: int, views: tuple[View, ...], density: float = 1.0, least: int = 0
) -> CellRule | None:
    """With `density` times one more node than the degree, and at least as close as `least` points would lie."""
    bounds = np.array([list(clipper.bounds.values())])
    boxes, degrees, cells = bounds, np.zeros(bounds.shape[:2], int), np.zeros((1, 0), int)
    widths = np.ptp(bounds, axis=2)
    for view in views:
        seen, own_degrees, own_cells = _seen(view, clipper.bounds)
        shared = intersection(boxes[:, None], seen)
        extents = shared[..., 1] - shared[..., 0]
        old, new = np.nonzero((extents >= 0).all(axis=2) & ((extents > 0).sum(axis=2) >= dimension))
        boxes, degrees = shared[old, new], np.maximum(degrees[old], own_degrees[new])
        widths = np.minimum(widths[old], np.ptp(intersection(seen[new], bounds), axis=2))
        cells = np.column_stack([cells[old], own_cells[new]])
    evenly = least ** (1 / max(dimension, 1)) * np.sqrt(widths / np.maximum(np.ptp(bounds, axis=2), 1e-300))
    nodes = np.maximum(density * (np.where(degrees, degrees, _OTHER_DEGREE) + 1), evenly)
    norm: _Norm = max if all(view.mesh.is_total for view in views) else hypot
    parts = _parts(clipper, dimension, boxes, nodes, np.where(widths > 0, widths, np.inf), norm)
    # A part that lies on a face between cells has been found from both sides.
    owners, kept = cells[[part.region for part in parts]].T, [np.ones(len(parts), dtype=bool)]
    for (mesh, axes), own in zip(views, owners, strict=True):
        is_thin = sum(isinstance(at, str) for at in axes) < len(axes) or dimension < len(clipper.bounds)
        if is_thin and None not in axes and len(mesh) > 1:
            middles = [
                [part.points[at][len(part.measure) // 2] if isinstance(at, str) else at for part in parts]
                for at in axes
            ]
            kept.append(mesh.locate(np.array(middles)) == own)
    return _joined([part for part, own in zip(parts, np.all(kept, axis=0), strict=True) if own])


@lru_cache(_KEPT_RULES)
def face_rule(clipper: Clipper, mesh: Mesh, axis: int) -> tuple[CellRule, Indices, Indices] | None:
    """On the faces across an axis, with the cell below and the cell above each point."""
    below, above, boxes = mesh.faces(axis)
    nodes = np.maximum(mesh.degrees[below], mesh.degrees[above]) + 1.0
    widths = np.minimum(mesh.widths[below], mesh.widths[above])
    found = _joined(_parts(clipper, mesh.dimension - 1, boxes, nodes, widths))
    return found and (found, below[found.regions], above[found.regions])
