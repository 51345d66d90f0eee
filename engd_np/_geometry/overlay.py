"""Gauss rules that follow the cells of meshes: on a domain, and on the faces between cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress, pairwise, product
from math import ceil, hypot, prod, sqrt
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import TINY, HostArray, Indices
from .clipping import Clipper
from .mesh import Mesh, Slabs, intersection
from .patches import Bounds, Cell, Locations, Patch
from .rules import Rule, extents, gauss_grid, join, legendre_nodes, spans

_OTHER_DEGREE = 16
"""It stands for the degree along a coordinate that no mesh has."""
_MORE_NODES = 1.4
"""A polynomial has a higher degree along a curve, and a cut patch drops some of its nodes."""
_MOST_OVERLAID = (1, 1000, 12, 3)
"""By dimension, the edges along each axis where the cells of all windows of time are laid over each other."""
_WHOLE = 1e-6
"""A number of nodes that is so little above a whole one is not rounded up."""
_SIDE_WEIGHT = 0.5
"""Two opposite sides of a cell weigh as much as its inside. From a quarter to 2, errors vary by a factor of up to 4."""
_KEPT_RULES = 24

_Norm: TypeAlias = Callable[..., float]
"""It combines the nodes that each coordinate needs on a path. It is dual to the norm that bounds the degrees."""


class View(NamedTuple):
    """A mesh as a term sees it. Each axis is one of the term's coordinates, a fixed number, or (None) neither."""

    mesh: Mesh
    axes: tuple[str | float | None, ...]


class CellRule(NamedTuple):
    rule: Rule
    """Its `mean` sums to 1 in each region. On a boundary it goes by the region's share of a side of its cell."""
    regions: Indices
    """For each point: its cell if there is one mesh, its face, its piece of a boundary, or its part of an overlay."""
    is_exact: bool
    """Whether it integrates as Gauss rules do."""


def _overlaid(boxes: HostArray, most_edges: float) -> HostArray:
    """Return the boxes of the grid that has the edges of all these, or some of them."""
    lines = []
    for ends in boxes.transpose(1, 0, 2):
        edges = np.unique(ends)
        chosen = np.linspace(0, len(edges) - 1, int(min(len(edges), most_edges))).round().astype(int)
        lines.append(pairwise(edges[chosen]))
    grid = list(product(*lines))
    return np.reshape(grid, (len(grid), boxes.shape[1], 2))


def _seen(view: View, bounds: Bounds) -> tuple[HostArray, Indices, Indices]:
    """Return a mesh's boxes and degrees in a domain's coordinates, and their cells; −1 stands for several."""
    mesh, axes = view
    boxes = np.where(mesh.boxes == mesh.bounds, [-np.inf, np.inf], mesh.boxes)  # a domain may stand out, by rounding
    cells = np.arange(len(mesh))
    for axis, at in enumerate(axes):
        if isinstance(at, float):
            cells = cells[(boxes[cells, axis, 0] <= at) & (at <= boxes[cells, axis, 1])]

    places = {axis: list(bounds).index(at) for axis, at in enumerate(axes) if isinstance(at, str)}
    boxes, degrees = boxes[cells][:, list(places)], mesh.degrees[cells][:, list(places)]
    if None in axes and len(cells):
        boxes = _overlaid(boxes, _MOST_OVERLAID[len(places)] if isinstance(mesh, Slabs) else np.inf)
        degrees = np.tile(degrees.max(axis=0), (len(boxes), 1))
        cells = np.full(len(boxes), -1)

    all_boxes = np.tile([-np.inf, np.inf], (len(cells), len(bounds), 1))
    all_degrees = np.zeros((len(cells), len(bounds)), int)
    all_boxes[:, list(places.values())] = boxes
    all_degrees[:, list(places.values())] = degrees
    return all_boxes, all_degrees, cells


def _share(length: float) -> float:
    """Return the share of a cell's nodes that a path of so many of its widths needs. They crowd towards its ends."""
    return max(length, sqrt(length))


def _needs(patch: Patch, nodes: Mapping[str, float], widths: Mapping[str, float], norm: _Norm) -> list[float]:
    """Return the nodes along each axis of a patch, for a polynomial that takes so many `nodes` across such `widths`."""
    if isinstance(patch, Cell):
        return [
            nodes[name] * sqrt((high - low) / widths[name]) for name, (low, high) in patch.box.items() if low < high
        ]
    factor = _MORE_NODES if not patch.smooth or len(patch.periodic) == 1 else 1.0
    needs = []
    for travels in spans(patch):
        by_coordinate = [nodes[name] * _share(length / widths[name]) for name, length in travels.items() if length]
        needs.append(1 + factor * norm(0, *by_coordinate))
    return needs


def _as_if_alone(patch: Patch, widths: Mapping[str, float]) -> dict[str, float]:
    """Return the widths within a piece of a boundary, so that its nodes don't depend on the others in its term."""
    return {name: min(widths[name], extent) for name, extent in extents(patch).items()}


def _placed(patch: Patch, needs: Sequence[float]) -> tuple[Locations, HostArray]:
    unit, weights = gauss_grid(tuple(max(2, ceil(need - _WHOLE)) for need in needs), patch.periodic)
    points, density = patch.place(unit)
    if isinstance(patch, Cell):
        return points, density * weights
    return {name: at[density > 0] for name, at in points.items()}, (density * weights)[density > 0]


class _RuleOnPatch(NamedTuple):
    region: int
    points: Locations
    measure: HostArray
    patch: Patch


def _parts(
    clipper: Clipper,
    dimension: int,
    boxes: HostArray,
    nodes: HostArray,
    widths: HostArray,
    norm: _Norm = hypot,
    is_boundary: bool = False,
) -> list[_RuleOnPatch]:
    parts = []
    for region, tables in enumerate(zip(boxes.tolist(), nodes.tolist(), widths.tolist(), strict=True)):
        box, counts, lengths = (dict(zip(clipper.bounds, table, strict=True)) for table in tables)
        for patch in clipper(box):
            if len(patch.periodic) == dimension:
                own_lengths = _as_if_alone(patch, lengths) if is_boundary else lengths
                points, measure = _placed(patch, _needs(patch, counts, own_lengths, norm))
                if len(measure):
                    parts.append(_RuleOnPatch(region, points, measure, patch))
    return parts


def _joined(parts: Sequence[_RuleOnPatch]) -> CellRule | None:
    if not parts:
        return None
    regions = np.repeat([part.region for part in parts], [len(part.measure) for part in parts])
    measure = np.concatenate([part.measure for part in parts])
    rule = Rule(join([part.points for part in parts]), measure, measure / np.bincount(regions, measure)[regions])
    return CellRule(rule, regions, all(part.patch.smooth for part in parts))


def _cell_widths(view: View, boxes: HostArray, names: Sequence[str]) -> HostArray:
    """Return those of the cells that a view shows as these boxes. They are infinite along other coordinates."""
    extent = np.tile([-np.inf, np.inf], (len(names), 1))
    for ends, at in zip(view.mesh.bounds, view.axes, strict=True):
        if isinstance(at, str):
            extent[names.index(at)] = ends
    return np.asarray(np.ptp(intersection(boxes, extent), axis=2))


def _share_of_side(patch: Patch, widths: Mapping[str, float]) -> float:
    """Return a piece's measure, with its cell's widths as the units of length."""
    if isinstance(patch, Cell):
        return prod((high - low) / widths[name] for name, (low, high) in patch.box.items() if low < high)
    return prod(
        hypot(*(length / widths[name] for name, length in travels.items() if length)) for travels in spans(patch)
    )


def _on_boundary(parts: Sequence[_RuleOnPatch], names: Sequence[str], widths: HostArray) -> CellRule | None:
    """Weight each piece by itself, so that it doesn't matter which others are in the same term.

    Where a cell's corner is on a curve, rounding may leave a piece with no length. That is dropped.
    """
    shares = np.array(
        [_share_of_side(part.patch, dict(zip(names, widths[part.region], strict=True))) for part in parts]
    )
    parts, shares = list(compress(parts, shares > 0)), shares[shares > 0]
    found = _joined([part._replace(region=place) for place, part in enumerate(parts)])
    if not found:
        return None
    return found._replace(rule=replace(found.rule, mean=_SIDE_WEIGHT * found.rule.mean * shares[found.regions]))


def _owners(view: View, parts: Sequence[_RuleOnPatch]) -> Indices:
    """Return the cell that holds the middle of each part."""
    middles = [
        [part.points[at][len(part.measure) // 2] if isinstance(at, str) else at for part in parts] for at in view.axes
    ]
    return view.mesh.locate(np.array(middles))


@lru_cache(_KEPT_RULES)
def cell_rule(
    clipper: Clipper, dimension: int, views: tuple[View, ...], density: float = 1.0, least: int = 0
) -> CellRule | None:
    """Return a rule on the parts of a domain that lie in one cell of each mesh.

    It has `density` times one more node than the degree, and they lie at least as close as `least` points would.
    """
    bounds = np.array([list(clipper.bounds.values())])
    boxes, widths = bounds, np.ptp(bounds, axis=2)
    names, cell_widths = list(clipper.bounds), np.full(widths.shape, np.inf)
    degrees = np.zeros(widths.shape, int)
    cells = np.zeros((1, 0), int)
    for view in views:
        seen_boxes, seen_degrees, seen_cells = _seen(view, clipper.bounds)
        shared = intersection(boxes[:, None], seen_boxes)
        extents = shared[..., 1] - shared[..., 0]
        old, new = np.nonzero((extents >= 0).all(axis=2) & ((extents > 0).sum(axis=2) >= dimension))
        boxes = shared[old, new]
        degrees = np.maximum(degrees[old], seen_degrees[new])
        widths = np.minimum(widths[old], np.ptp(intersection(seen_boxes[new], bounds), axis=2))
        cell_widths = np.minimum(cell_widths[old], _cell_widths(view, seen_boxes[new], names))
        cells = np.column_stack([cells[old], seen_cells[new]])

    evenly = least ** (1 / max(dimension, 1)) * np.sqrt(widths / np.maximum(np.ptp(bounds, axis=2), TINY))
    nodes = np.maximum(density * (np.where(degrees, degrees, _OTHER_DEGREE) + 1), evenly)
    norm: _Norm = max if all(view.mesh.is_total for view in views) else hypot
    is_boundary = dimension < len(clipper.bounds)
    parts = _parts(clipper, dimension, boxes, nodes, np.where(widths > 0, widths, np.inf), norm, is_boundary)

    # A part that lies on a face between cells has been found from both sides.
    is_kept = np.ones(len(parts), dtype=bool)
    for view, found_in in zip(views, cells[[part.region for part in parts]].T, strict=True):
        is_thin = is_boundary or not all(isinstance(at, str) for at in view.axes)
        if is_thin and None not in view.axes and len(view.mesh) > 1:
            is_kept &= _owners(view, parts) == found_in
    parts = list(compress(parts, is_kept))
    if all(dimension >= view.mesh.dimension for view in views):
        return _joined(parts)
    return _on_boundary(parts, names, np.where(np.isfinite(cell_widths), cell_widths, widths))


@lru_cache(_KEPT_RULES)
def face_rule(clipper: Clipper, mesh: Mesh, axis: int) -> tuple[CellRule, Indices, Indices] | None:
    """Return a rule on the faces across an axis, with the cell below and the cell above each point."""
    below, above, boxes = mesh.faces(axis)
    nodes = np.maximum(mesh.degrees[below], mesh.degrees[above]) + 1.0
    widths = np.minimum(mesh.widths[below], mesh.widths[above])
    found = _joined(_parts(clipper, mesh.dimension - 1, boxes, nodes, widths))
    return found and (found, below[found.regions], above[found.regions])


@lru_cache(_KEPT_RULES)
def collocation_rule(name: str, mesh: Mesh, order: int) -> CellRule:
    """Return as many Gauss nodes in each cell of an interval as a field has coefficients there, less its `order`."""
    counts = mesh.degrees[:, 0] + 1 - order
    nodes, weights = np.concatenate([legendre_nodes(count) for count in counts.tolist()], axis=1)
    cells = np.repeat(np.arange(len(mesh)), counts)
    widths = mesh.widths[cells, 0]
    places = mesh.boxes[cells, 0, 0] + widths * (nodes + 1) / 2
    return CellRule(Rule({name: places}, widths * weights / 2, weights / 2), cells, True)
