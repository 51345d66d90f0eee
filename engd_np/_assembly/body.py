"""A solid that other solids divide, with Gauss rules on its parts and its surfaces in any boxes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._backend import AS_GOOD_AS_ZERO, EPS, FORMULA_ROUNDING, HostArray, Indices
from .._deadline import check_deadline
from .._geometry import (
    Cell,
    Chords,
    NodeCounts,
    Nodes,
    Patch,
    Product,
    Quadric,
    Skin,
    Switch,
    Trimmed,
    crossings_in,
    gauss_grid,
    on_surface,
)
from .._geometry.cuts import rounding_of, scatter
from .._language import Domain, Expression, Inside, as_text, sheets_of, walk
from .materials import SplitMesh, codes_for, holds, materials_at
from .points import plain_rule, stacked

_PROBE = NodeCounts(1, 3)
"""Any rule has a line through every part of a box, so a coarse one finds them all."""
_NARROW_GAP = 0.3
"""A box is doubled about its middle. If a gap is under this share of that, its cells tie the gap's two sides."""
_NUDGE = 1e-7
"""The two sides of a surface are looked at so far off it, as a share of the cell."""
_PLACE_ROUNDING = 16 * EPS
"""A point on a surface may be off it by this share of its coordinates."""
_BEYOND_SLACK = 4 * AS_GOOD_AS_ZERO
"""A ball holds the points just outside its surface too, so its outer side is looked at beyond those."""
_WIDTH_OVER_RADIUS = 1.3
"""A curved surface is a gentle graph in a box that is no wider than this."""
_VOID = -1

T = TypeVar("T")


class Piece(NamedTuple):
    """The part of one material in one box."""

    material: int
    is_whole: bool
    """Whether no surface of any consequence passes through the box."""
    is_bridged: bool = False
    """Whether it lies on both sides of a narrow gap."""


class Pieces(NamedTuple):
    """Those of some boxes. They are the cells of a mesh."""

    mesh: SplitMesh
    are_whole: np.ndarray
    are_bridged: np.ndarray
    crossings: HostArray
    """How squarely each axis crosses the jumps of the body's switch in each. One that has any is not whole."""

    @property
    def are_crossed(self) -> np.ndarray:
        return np.asarray(self.crossings.any(axis=1))


class SurfaceRule(NamedTuple):
    points: HostArray
    weights: HostArray
    normals: HostArray
    sides: Indices
    """The cell behind each point and the cell ahead of it, along the normal, or −1 outside the body."""
    surfaces: Indices
    """The place of each point's quadric in the skin, which lists those of the body first."""

    @property
    def cells(self) -> Indices:
        """One beside each point."""
        behind, ahead = self.sides
        return np.asarray(np.where(behind < 0, ahead, behind))

    @property
    def is_on_wall(self) -> np.ndarray:
        """It marks the points that have the body on one side only."""
        return np.asarray((self.sides < 0).any(axis=0))

    @property
    def outward(self) -> HostArray:
        """The normals that point out of the body. Inside it they are zero."""
        behind, ahead = self.sides
        return np.asarray(self.normals * (1.0 * (ahead < 0) - (behind < 0)))

    def where(self, is_kept: np.ndarray) -> "SurfaceRule":
        return SurfaceRule._make(part[..., is_kept] for part in self)


def solids_in(expressions: Iterable[Expression]) -> list[Domain]:
    """Return those that `inside` names."""
    return [node._domain for node in walk(expressions) if isinstance(node, Inside)]


def is_aligned(solid: Domain) -> bool:
    """Return whether it is made of boxes, so that the faces of cells can follow its boundary."""
    return all(isinstance(sheet.patch, Cell) for sheet in sheets_of(solid))


def _untrimmed(patch: Patch) -> Patch:
    if isinstance(patch, Product):
        return Product(_untrimmed(patch.left), _untrimmed(patch.right))
    return _untrimmed(patch.whole) if isinstance(patch, Trimmed) else patch


def _rounding_off(surface: Quadric, points: HostArray) -> HostArray:
    """Return the distance from a surface beyond which each of its points is clearly on one side."""
    gradients = surface.gradients(points)
    steepness = np.linalg.norm(gradients, axis=0)
    of_place = (abs(gradients) * (abs(points) + abs(surface.centre[:, None]))).sum(axis=0)
    return np.asarray((_PLACE_ROUNDING * of_place + _BEYOND_SLACK * abs(surface.level)) / steepness)


def whole_nodes(boxes: HostArray, count: int) -> Nodes:
    """Return Gauss's rule in each box, as coordinates × boxes × nodes and boxes × nodes."""
    dimension = boxes.shape[1]
    unit, weights = gauss_grid((count,) * dimension, (False,) * dimension)
    lows, widths = boxes[..., 0].T[..., None], np.ptp(boxes, axis=2).T[..., None]
    return Nodes(lows + widths * unit[:, None], widths.prod(axis=0) * weights)


class Body:
    """The `regions` are solids at whose boundaries integrands jump. Those that are not aligned make materials.

    Integrands also jump with the `switch`. Rules follow that too, but the fields stay smooth there.
    """

    def __init__(self, domain: Domain, regions: Iterable[Domain] = (), switch: Switch | None = None) -> None:
        self.domain = domain
        self._switch = switch
        self.names = domain._names
        self.regions = [region for region in dict.fromkeys(regions) if region is not domain]
        self.solids = [region for region in self.regions if not is_aligned(region)]
        self._codes = codes_for(self.solids)
        self.skin = self._skin_with()
        self._found: dict[Any, Any] = {}
        self._found_before: dict[Any, Any] = {}

    def _skin_with(self, *others: Domain) -> Skin:
        domains = dict.fromkeys([self.domain, *self.regions, *others])
        return Skin([sheet for domain in domains for sheet in sheets_of(domain)], self.domain._bounds)

    def kept(self, key: Any, find: Callable[..., T], *arguments: Any) -> T:
        """Return what a function finds, or has found under this key for this mesh or the last."""
        if key not in self._found:
            check_deadline()
            self._found[key] = self._found_before.pop(key) if key in self._found_before else find(*arguments)
        found: T = self._found[key]
        return found

    def forget_unused(self) -> None:
        """Drop what was not asked for since the last call. Most boxes of one mesh are in the next."""
        self._found_before, self._found = self._found, {}

    def holds(self, points: HostArray) -> np.ndarray:
        return holds(self.domain, self.names, points)

    def _sampled_measure(self, part: Domain) -> float:
        rule = plain_rule(part)
        points, steps = stacked(rule.points, self.names), _NUDGE * np.ptp(list(self.domain._bounds.values()), axis=1)
        beside = [self.holds(points + sign * step[:, None]) for step in np.diag(steps) for sign in (-1, 1)]
        return float(rule.measure @ np.any(beside, axis=0))

    def measure_of(self, part: Domain) -> float:
        """Return roughly that of a surface, where it is in the body or on it."""
        return self.kept(part, self._sampled_measure, part)

    def _materials(self, points: HostArray) -> Indices:
        return np.where(self.holds(points), materials_at(self.solids, self._codes, self.names, points), _VOID)

    def _cutters(self, boxes: HostArray) -> list[list[Quadric]]:
        passes, _ = self.skin.meetings(boxes)
        return [[self.skin.quadrics[place] for place in np.flatnonzero(row).tolist()] for row in passes]

    def are_too_wide(self, boxes: HostArray) -> np.ndarray:
        """Mark the axes along which a curved surface bends too far within each box."""
        passes, _ = self.skin.meetings(boxes)
        bends = passes[..., None] * np.array([quadric.squares for quadric in self.skin.quadrics])
        return np.asarray(np.ptp(boxes, axis=2) ** 2 * bends.max(axis=1) > _WIDTH_OVER_RADIUS**2)

    def _probed(self, box: HostArray, cutters: Sequence[Quadric]) -> list[Piece]:
        chords = Chords(box, cutters, _PROBE)
        middles = chords.middles
        materials = self._materials(middles)
        is_divided = any(len(set(holds(region, self.names, middles).tolist())) > 1 for region in self.regions)
        is_whole = not is_divided and (materials == materials[0]).all()
        nodes, owners = chords.nodes(materials != _VOID)

        least_volume = AS_GOOD_AS_ZERO * np.ptp(box, axis=1).prod()
        bridged = set() if is_whole else self._around_gaps(box)
        return [
            Piece(material, bool(is_whole), material in bridged)
            for material in sorted(set(materials.tolist()) - {_VOID})
            if nodes.weights[materials[owners] == material].sum() > least_volume
        ]

    def _around_gaps(self, box: HostArray) -> set[int]:
        """Return the materials that lie on both sides of a narrow gap, in a box or just beside it."""
        doubled = box + np.ptp(box, axis=1, keepdims=True) * np.array([-0.5, 0.5])
        chords = Chords(doubled, self._cutters(doubled[None])[0], _PROBE)
        materials = self._materials(chords.middles)

        # A run of chords of one material is one stretch. A gap lies between two stretches of one material on a line.
        firsts = np.flatnonzero(np.diff(materials, prepend=0) | np.diff(chords.lines, prepend=-1))
        ends = np.cumsum(chords.shares)
        starts, stops = (ends - chords.shares)[firsts], ends[np.append(firsts[1:], len(ends)) - 1]
        found = set()
        for material in set(materials.tolist()) - {_VOID}:
            own = np.flatnonzero(materials[firsts] == material)
            gaps = (starts[own[1:]] - stops[own[:-1]])[np.diff(chords.lines[firsts[own]]) == 0]
            if len(gaps) and gaps.max() < _NARROW_GAP:
                found.add(material)
        return found

    @cached_property
    def _constructions(self) -> tuple[str, ...]:
        return tuple(map(as_text, self.solids))

    def _pieces_in(self, boxes: HostArray) -> Iterator[list[Piece]]:
        in_middles = self._materials(boxes.mean(axis=2).T).tolist()
        for box, cutters, material in zip(boxes, self._cutters(boxes), in_middles, strict=True):
            if cutters:
                yield self.kept(box.tobytes(), self._probed, box, cutters)
            else:
                yield [] if material == _VOID else [Piece(material, is_whole=True)]

    def _crossings(self, boxes: HostArray) -> HostArray:
        if not (switch := self._switch):
            return np.zeros(boxes.shape[:2])
        return np.array([self.kept((box.tobytes(), switch), crossings_in, box, switch) for box in boxes], dtype=float)

    def meets(self, boxes: HostArray) -> np.ndarray:
        """Mark the boxes in which it has a part."""
        return np.array(list(map(bool, self._pieces_in(boxes))))

    def pieces(self, boxes: HostArray, degree: int) -> Pieces:
        """Return those of some boxes, as cells of this degree. A box outside the body has none."""
        owners, found = list[int](), list[Piece]()
        for place, pieces in enumerate(self._pieces_in(boxes)):
            owners += [place] * len(pieces)
            found += pieces
        materials, are_whole, are_bridged = (np.array(column) for column in zip(*found, strict=True))
        crossings = self._crossings(boxes)[owners]
        degrees = np.full((len(owners), len(self.names)), degree)
        mesh = SplitMesh(boxes[owners], degrees, materials, self.names, self._constructions, self._codes)
        return Pieces(mesh, are_whole & ~crossings.any(axis=1), are_bridged, crossings)

    def _by_material(self, box: HostArray, cutters: Sequence[Quadric], counts: NodeCounts) -> dict[int, Nodes]:
        if not cutters:  # every line is then integrated whole, which gives a polynomial of no higher degree
            counts = counts._replace(across_lines=counts.along_lines)
        chords = Chords(box, cutters, counts, self._switch)
        materials = self._materials(chords.middles)
        (points, weights), owners = chords.nodes(materials != _VOID)
        masks = {material: materials[owners] == material for material in set(materials.tolist()) - {_VOID}}
        return {material: Nodes(points[:, mask], weights[mask]) for material, mask in masks.items()}

    def cut_nodes(self, mesh: SplitMesh, are_cut: np.ndarray, counts: NodeCounts) -> Iterator[tuple[int, Nodes]]:
        """Yield each of some pieces that are not whole boxes, with its rule."""
        cells = np.flatnonzero(are_cut)
        boxes = mesh.boxes[cells]
        for cell, box, cutters in zip(cells.tolist(), boxes, self._cutters(boxes), strict=True):
            by_material = self.kept((box.tobytes(), counts), self._by_material, box, cutters, counts)
            if (material := int(mesh.materials[cell])) in by_material:
                yield cell, by_material[material]

    def _on_quadric(
        self, mesh: SplitMesh, skin: Skin, place: int, counts: NodeCounts, switch: Switch | None = None
    ) -> SurfaceRule:
        """Return a rule on the part of one surface that has the body on at least one side."""
        surface, boxes = skin.quadrics[place], np.unique(mesh.boxes, axis=0)
        passes, lines = self.kept((skin, mesh), skin.meetings, boxes)
        met = np.flatnonzero(passes[:, place] | lines[:, place])
        parts = [Nodes(np.zeros((len(self.names), 0)), np.zeros(0))]
        for box, cutters in zip(boxes[met], passes[met], strict=True):
            others = [skin.quadrics[other] for other in np.flatnonzero(cutters).tolist() if other != place]
            key = skin, place, box.tobytes(), counts, switch
            parts.append(self.kept(key, on_surface, box, surface, others, counts, switch))
        points, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        owners = np.repeat(met, [len(part.weights) for part in parts[1:]])

        gradients = surface.gradients(points)
        normals = gradients / np.linalg.norm(gradients, axis=0)
        nudges = normals * (_NUDGE * np.ptp(boxes[owners], axis=2).min(axis=1) + _rounding_off(surface, points))
        sides = np.full((2, len(weights)), -1)
        for cells, beside in zip(sides, (points - nudges, points + nudges), strict=True):
            is_in = self.holds(beside)
            cells[is_in] = mesh.locate(beside[:, is_in])

        # A face between cells has been found from both. The rule of the smaller one resolves the other too.
        areas = np.where(sides < 0, np.inf, np.delete(mesh.widths, surface.across or 0, axis=1).prod(axis=1)[sides])
        smaller = np.take_along_axis(sides, areas.argmin(axis=0)[None], axis=0)[0]
        is_own = passes[owners, place] | (mesh.boxes[smaller] == boxes[owners]).all(axis=(1, 2))
        return SurfaceRule(points, weights, normals, sides, np.full(len(weights), place)).where(is_own & (smaller >= 0))

    def on_wall(self, mesh: SplitMesh, place: int, counts: NodeCounts) -> tuple[SurfaceRule, HostArray]:
        """Return a rule on one quadric, where it bounds the body.

        Also return its points moved just inside, where a coefficient that jumps at the wall has the body's value.
        """
        rule = self._on_quadric(mesh, self.skin, place, counts, self._switch)
        rule = rule.where(rule.is_on_wall)
        depths = AS_GOOD_AS_ZERO * mesh.widths[rule.cells].min(axis=1)
        depths += _rounding_off(self.skin.quadrics[place], rule.points)
        return rule, rule.points - depths * rule.outward

    def _joined(self, rules: Sequence[SurfaceRule]) -> SurfaceRule:
        nowhere = np.zeros((len(self.names), 0))
        no_cells = np.zeros((2, 0), dtype=np.intp)
        empty = SurfaceRule(nowhere, np.zeros(0), nowhere, no_cells, no_cells[0])
        return SurfaceRule(*(np.concatenate(arrays, axis=-1) for arrays in zip(empty, *rules, strict=True)))

    def _surfaces_of(self, part: Domain, regions: Sequence[Domain]) -> tuple[Skin, dict[int | None, list[Patch]]]:
        """Return a skin that has a part of a boundary, with that part's patches on each of its quadrics."""
        skin = self._skin_with(part, *regions)
        patches: dict[int | None, list[Patch]] = {}
        for patch in part._patches:
            points = stacked(scatter(_untrimmed(patch), len(self.names) + 1), self.names)
            places = (place for place, quadric in enumerate(skin.quadrics) if quadric.holds(points, skin.size))
            patches.setdefault(next(places, None), []).append(patch)
        return skin, patches

    def on_boundary(
        self, mesh: SplitMesh, part: Domain, regions: Sequence[Domain], counts: NodeCounts, switch: Switch | None = None
    ) -> SurfaceRule | None:
        """Return a rule on a part of a boundary, where it is in the body or on it.

        It also follows these `regions` and this `switch`. Return None for a surface that bounds no solid.
        """
        skin, patches = self.kept((part, *regions), self._surfaces_of, part, regions)
        rules = []
        for place, on_it in patches.items():
            if place is None:
                return None
            rule = self._on_quadric(mesh, skin, place, counts, switch)
            at = dict(zip(self.names, rule.points, strict=True))
            touches = [patch.touches(at, FORMULA_ROUNDING + rounding_of(patch)) for patch in on_it]
            rules.append(rule.where(np.any(touches, axis=0)))
        return self._joined(rules)

    @cached_property
    def _between_materials(self) -> list[int]:
        """The quadrics on which materials may meet."""
        of_solids = Skin([sheet for solid in self.solids for sheet in sheets_of(solid)], self.domain._bounds).quadrics
        places = range(len(self.skin.quadrics))
        return [at for at in places if any(self.skin.quadrics[at].is_same(one, self.skin.size) for one in of_solids)]

    def on_interfaces(self, mesh: SplitMesh, counts: NodeCounts) -> SurfaceRule:
        """Return a rule on the surfaces between materials."""
        rule = self._joined([self._on_quadric(mesh, self.skin, place, counts) for place in self._between_materials])
        behind, ahead = mesh.materials[rule.sides]
        return rule.where((rule.sides >= 0).all(axis=0) & (behind != ahead))
