"""The points of each term on one mesh."""

from functools import cached_property
from math import ceil

import numpy as np

from .._assembly.body import Pieces, SurfaceRule, solids_in
from .._assembly.cell_rules import axes_in
from .._assembly.counts import is_same
from .._assembly.evaluator import Site
from .._assembly.integrals import quadrature
from .._assembly.materials import holds
from .._assembly.points import plain_rule, stacked
from .._assembly.sampling import places_of
from .._backend import Backend, HostArray, Indices
from .._geometry import Mesh, NodeCounts, Nodes, Rule, View, cell_rule
from .._language import Domain, Points
from .._work import work_of
from .basis import basis_of
from .batches import Batch, Located, batches_of, condensed, condensed_batches, whole_batches
from .structure import Integrand, Structure, TermKind

_FOUND = 0.9
"""A rule on a surface must have this share of what scattered points find. Otherwise a condition would go unheld."""
_DENSITY = 1.3
"""The nodes for each degree, where a density is no polynomial. With fewer, aliasing would be the largest error."""
_BLOCKS_PER_SEARCH = 8
"""The search for the jumps in one cell takes as long as so many blocks."""


def node_counts(degree: int, dimension: int, is_polynomial: bool) -> NodeCounts:
    """Return those of a cut cell. A density that is no polynomial gets one more node along each line."""
    counts = NodeCounts.like_gauss(degree + 1, dimension)
    return counts if is_polynomial else counts._replace(along_lines=degree + 2)


class Quadrature:
    def __init__(self, structure: Structure, pieces: Pieces, backend: Backend) -> None:
        self._structure = structure
        self._body = structure.body
        self._pieces = pieces
        self._mesh = pieces.mesh
        self._backend = backend
        in_solids = filter(structure.fills, structure.integrands + structure.summands)
        self._is_polynomial = all(one.is_polynomial for one in in_solids)
        self._counts = node_counts(self._mesh.degree, self._mesh.dimension, self._is_polynomial)
        self._surface_counts = node_counts(self._mesh.degree, self._mesh.dimension, False)
        self.work = work_of(blocks=_BLOCKS_PER_SEARCH * int(pieces.are_crossed.sum()))
        """That of all its rules and tables, whether or not some were kept from the last mesh."""
        self._found: dict[object, list[Batch]] = {}

    def _count(self, cells: int, points: int, sides: int) -> None:
        modes = sides * basis_of(self._mesh.degree, self._mesh.dimension).size
        columns = min(modes, points / max(cells, 1))
        self.work += work_of(blocks=cells, entries=points * modes / 2, flops=3 * points * modes * columns)

    def _in_place(self, points: HostArray, weights: HostArray, cells: Indices) -> list[Batch]:
        """Return the batches of a rule at whose own points the fields are taken, in these cells on each side."""
        self._count(len(np.unique(cells[0])), len(weights), len(cells))
        places = np.broadcast_to(points, (len(cells), *points.shape))
        return batches_of(self._mesh, Located(points, weights, cells, places), self._backend)

    def _with_normals(self, batches: list[Batch], normals: HostArray) -> list[Batch]:
        for batch in batches:
            batch.normals = self._backend.asarray(normals[:, batch.entries])
        return batches

    def _is_undivided(self, nodes: Nodes) -> bool:
        """Materials never share a cell. A box does only if there were too many for the cells to follow."""
        boxes = set(self._body.regions) - set(self._body.solids)
        return not any(np.ptp(1 * holds(box, self._mesh.names, nodes.points)) for box in boxes)

    def _condensed(self, cell: int, nodes: Nodes) -> HostArray:
        mesh = self._mesh
        key = mesh.boxes[cell].tobytes(), int(mesh.materials[cell]), mesh.degree
        return self._body.kept(key, condensed, basis_of(mesh.degree, mesh.dimension), mesh.boxes[cell], nodes)

    def _in_solid(self, solid: Domain | None) -> list[Batch]:
        """Return those of the body, or of its part in a solid."""
        mesh, whole = self._mesh, np.flatnonzero(self._pieces.are_whole)
        if solid:
            whole = whole[holds(solid, mesh.names, mesh.boxes[whole].mean(axis=2).T)]
        count = mesh.degree + 1 if self._is_polynomial else ceil(_DENSITY * (mesh.degree + 1))
        batches = whole_batches(mesh, whole, count, self._backend)
        cut = dict(self._body.cut_nodes(mesh, ~self._pieces.are_whole, self._counts))
        level = {cell: cut.pop(cell) for cell in list(cut) if self._is_polynomial and self._is_undivided(cut[cell])}
        tables = {
            cell: (self._condensed(cell, nodes), nodes)
            for cell, nodes in level.items()
            if not solid or holds(solid, mesh.names, nodes.points[:, :1])[0]
        }
        self._count(len(tables), sum(len(nodes.weights) for _, nodes in tables.values()), 1)
        batches += condensed_batches(mesh, tables, self._backend)
        if cut:
            points, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*cut.values(), strict=True))
            cells = np.repeat(list(cut), [len(nodes.weights) for nodes in cut.values()])
            kept = holds(solid, mesh.names, points) if solid else slice(None)
            batches += self._in_place(points[:, kept], weights[kept], cells[None, kept])
        return batches

    @cached_property
    def volume(self) -> list[Batch]:
        return self._in_solid(None)

    def _on_surface(self, integrand: Integrand) -> SurfaceRule | None:
        domain, field = integrand.domain, self._structure.statement.all_fields[0]
        if domain is None or isinstance(domain, Points) or not set(integrand.sides) <= {field._args}:
            return None
        if set(domain._names) != set(field._names) or not 0 < domain._dimension == len(field._names) - 1:
            return None
        regions = solids_in([integrand.program.expression])
        switch = self._structure.switches[integrand]
        found = self._body.on_boundary(self._mesh, domain, regions, self._surface_counts, switch)
        return found if found and found.weights.sum() > _FOUND * self._body.measure_of(domain) else None

    def _own_rule(self, integrand: Integrand) -> Rule:
        """Return one that follows the boxes at all the places where a term takes its fields."""
        domain = integrand.domain
        if domain is None or isinstance(domain, Points):
            return Rule.uniform({}) if domain is None else plain_rule(domain)
        boxes = np.unique(self._mesh.boxes, axis=0)
        mesh = Mesh(boxes, self._mesh.degrees[: len(boxes)])
        views = tuple(dict.fromkeys(View(mesh, axes_in(args, domain)) for args in integrand.sides))
        found = cell_rule(domain._clipper, domain._dimension, views, _DENSITY) if views else None
        return found.rule if found else plain_rule(domain)

    def _elsewhere(self, integrand: Integrand) -> list[Batch]:
        """Return those of a term on lines, on points, or with fields at other places. A parameter is in any cell."""
        rule, mesh = self._own_rule(integrand), self._mesh
        places = [places_of(args, Site.of(rule), quadrature(1.0)) for args in integrand.sides]
        places = places or [np.repeat(mesh.boxes[0, :, :1], len(rule), axis=1)]
        points = stacked(rule.points, self.names(integrand)).reshape(-1, len(rule))
        located = Located(points, rule.measure, np.array(list(map(mesh.locate, places))), np.array(places))
        return batches_of(mesh, located, self._backend)

    def names(self, integrand: Integrand) -> tuple[str, ...]:
        """Return the coordinates of a term's points."""
        own = integrand.domain._names if integrand.domain else ()
        return self._mesh.names if integrand.kind is TermKind.INTERFACE or set(own) == set(self._mesh.names) else own

    def _new_batches(self, integrand: Integrand) -> list[Batch]:
        if integrand.kind is TermKind.INTERFACE:
            rule = self._body.on_interfaces(self._mesh, self._surface_counts)
            return self._with_normals(self._in_place(rule.points, rule.weights, rule.sides), rule.normals)
        if integrand.domain and self._structure.fills(integrand):
            is_whole = is_same(integrand.domain, self._body.domain)
            return self.volume if is_whole else self._in_solid(integrand.domain)
        if found := self._on_surface(integrand):
            batches = self._in_place(found.points, found.weights, found.cells[None])
            walls = np.where(found.is_on_wall, found.surfaces, -1)
            for batch in batches:
                batch.walls = walls[batch.entries]
            return self._with_normals(batches, found.outward)
        return self._elsewhere(integrand)

    def nodes_at_jumps(self) -> HostArray:
        """Return those of the rules that follow a switch: in the cells that it crosses, and on surfaces."""
        found = [nodes.points for _, nodes in self._body.cut_nodes(self._mesh, self._pieces.are_crossed, self._counts)]
        rules = (self._on_surface(integrand) for integrand, switch in self._structure.switches.items() if switch)
        return np.hstack([np.zeros((self._mesh.dimension, 0)), *found, *(rule.points for rule in rules if rule)])

    def batches(self, integrand: Integrand) -> list[Batch]:
        """The terms on one domain share them."""
        sides = len(integrand.sides) if integrand.kind is TermKind.INTERFACE else integrand.sides
        regions = tuple(solids_in([integrand.program.expression]))
        key = integrand.domain, sides, regions, self._structure.switches.get(integrand)
        if key not in self._found:
            self._found[key] = self._new_batches(integrand)
        return self._found[key]
