"""The equations of an evolution on the points of its meshes, and the seams between their cells."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import Projection
from .._backend import HOST, HostArray
from .._discretisation import SIDES, Program, Site, axes_in, axis_orders, given_values, jump, plain_rule, quadrature
from .._geometry import CellRule, Indices, Mesh, Rule, View, cell_rule, face_rule
from .._language import Domain, Expression, Field, FieldValue, walk
from .._linalg import Layout, as_slice
from .._models import Cells, Orders, numbering
from .._settings import Meshing
from .evolution import NOWHERE, Evolution
from .pointwise import Pointwise, Values


class Sample:
    """One derivative in space of the polynomials of a mesh, at some points."""

    def __init__(self, mesh: Mesh, points: HostArray, orders: Orders, jet: Any) -> None:
        self.count, self.is_derivative, starts = points.shape[1], any(orders), numbering(mesh).starts.tolist()
        self.tiles: list[tuple[int, Indices, HostArray]] = list(jet.tangents({orders: np.ones(self.count)}).tiles())
        self._blocks = [(slice(*starts[cell : cell + 2]), as_slice(rows), matrix) for cell, rows, matrix in self.tiles]
        self.place = hash((mesh, points.tobytes()))
        """The same for those at the same points, whose tiles match."""
        self.cells = np.empty(self.count, dtype=np.intp)
        for cell, rows, _ in self.tiles:
            self.cells[rows] = cell
        self.gains = ((2 / mesh.widths) ** orders).prod(axis=1)[self.cells]

    def __call__(self, coefficients: HostArray) -> HostArray:
        """Along their last axis."""
        values = np.empty((*coefficients.shape[:-1], self.count))
        for columns, rows, matrix in self._blocks:
            values[..., rows] = coefficients[..., columns] @ matrix
        return values


def samples(mesh: Mesh, points: HostArray, orders: list[Orders]) -> list[Sample]:
    jet = (model := Cells(mesh)).at(points, [], HOST)(HOST.xp.zeros(model.size))
    return [Sample(mesh, points, own, jet) for own in orders]


class Leaf(NamedTuple):
    field: int
    depth: int
    time_order: int
    sample: Sample


class Rows(NamedTuple):
    """An equation, a seam or an integrand, on its points."""

    program: Program
    pointwise: Pointwise
    rule: Rule
    regions: Indices
    leaves: dict[Expression, Leaf]
    integrands: dict[Expression, "Rows"]
    is_inner: bool = False


class Space:
    """`compiled` keeps what does not depend on the meshes."""

    def __init__(self, evolution: Evolution, meshes: tuple[Mesh, ...], compiled: dict[Program, Pointwise]) -> None:
        self.meshes, self._evolution, self._compiled = meshes, evolution, compiled
        by_space = dict(zip(evolution.groups, meshes, strict=True))
        self._mesh_of = {field: by_space[space] for field, space in evolution.spaces.items()}
        self._places = {field: place for place, field in enumerate(evolution.fields)}
        self.layout = Layout(map(Cells, self._mesh_of.values()))
        self.orders = np.repeat(list(evolution.orders.values()), [model.size for model in self.layout.models])
        projections = {space: Projection.on(space, mesh) for space, mesh in by_space.items()}
        self.projections = [projections[space] for space in evolution.spaces.values()]
        """For each field."""
        self._samples: dict[tuple[Mesh, bytes, Orders], Sample] = {}
        self.rows = [
            self._rows(part.program, self._rule(part.program, part.space))._replace(is_inner=evolution.is_inner(part))
            for part in evolution.equations
        ]
        self.rows += self._seams()
        self._samples.clear()
        self.is_linear = evolution.is_linear
        self.is_cut = np.concatenate(
            [
                np.repeat(np.isin(range(len(own.mesh)), list(own.cut)), np.diff(numbering(own.mesh).starts))
                for own in self.projections
            ]
        )
        """For each coefficient, whether its cell is."""

    def _rule(self, program: Program, space: Domain | None, density: float = 1.0) -> CellRule:
        views = {
            View(self._mesh_of[node._field], axes_in(self._evolution.in_space(node._field, node._args), space)): None
            for node in (walk([program.expression], lambda node: node not in program.integrands) if space else ())
            if space and isinstance(node, FieldValue) and self._evolution.spaces[node._field] is not NOWHERE
        }
        if space and views and (found := cell_rule(space._clipper, space._dimension, tuple(views), density)):
            return found
        rule = plain_rule(space) if space else Rule.uniform({})
        return CellRule(rule, np.zeros(len(rule), dtype=np.intp), True)

    def _rows(self, program: Program, found: CellRule) -> Rows:
        evolution, rule, leaves = self._evolution, found.rule, dict[Expression, Leaf]()
        for (field, args), by_orders in program.sources.items():
            if isinstance(field, Field):
                mesh, places = self._mesh_of[field], evolution.in_space(field, args)
                given = given_values(places, Site.of(rule), quadrature(1.0))
                points = np.array([given[arg] * np.ones(len(rule)) for arg in places] or [np.zeros(len(rule))])
                keys = {own: (mesh, points.tobytes(), evolution.in_space(field, own) or (0,)) for own in by_orders}
                if new := list({key: None for key in keys.values() if key not in self._samples}):
                    self._samples.update(zip(new, samples(mesh, points, [key[2] for key in new]), strict=True))
                for own, leaf in by_orders.items():
                    assert isinstance(leaf, FieldValue)
                    order, sample = evolution.time_order(leaf), self._samples[keys[own]]
                    leaves[leaf] = Leaf(self._places[field], evolution.depth(leaf), order, sample)
        if program not in self._compiled:
            self._compiled[program] = Pointwise([program])
        integrands: dict[Expression, Rows] = {
            leaf: self._rows(inner, self._rule(inner, leaf._domain, Meshing.integration))
            for leaf, inner in program.integrands.items()
        }
        return Rows(program, self._compiled[program], rule, found.regions, leaves, integrands)

    def _seams(self) -> Iterator[Rows]:
        evolution = self._evolution
        for field, mesh in self._mesh_of.items():
            orders = axis_orders(evolution.statement, field)
            for along, axis in enumerate(evolution.in_space(field, tuple(range(len(orders)))) if len(mesh) > 1 else ()):
                if orders[axis] and (faces := face_rule(evolution.spaces[field]._clipper, mesh, along)):
                    found, *sides = faces
                    points = found.rule.points | {
                        name: cells.astype(float) for name, cells in zip(SIDES, sides, strict=True)
                    }
                    found = found._replace(rule=Rule(points, found.rule.measure, found.rule.mean))
                    yield from (self._rows(jump(field, axis, order), found) for order in range(orders[axis]))

    def given(self, rows: Rows, times: HostArray, parameters: Values) -> Values:
        """With that of each integrand under its own expression."""
        shape = (len(times) if self._evolution.time in rows.pointwise.free else 1, len(rows.rule))
        return rows.pointwise.given(rows.rule.points | {self._evolution.time: times[:, None]}, shape) | parameters

    def mean_squares(self, coefficients: HostArray) -> list[HostArray]:
        """Of each field in each cell."""
        pairs = zip(self.projections, self.layout.spans, strict=True)
        return [projection.mean_squares(coefficients[..., span]) for projection, span in pairs]

    def norms(self, coefficients: HostArray, units: list[HostArray]) -> HostArray:
        """Of each field, in these units."""
        triples = zip(self.mean_squares(coefficients), units, self.projections, strict=True)
        return np.sqrt([own / unit**2 @ projection.volumes for own, unit, projection in triples])
