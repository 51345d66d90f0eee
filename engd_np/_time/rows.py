"""The equations of an evolution on the points of its meshes, with the interface conditions between their cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._assembly.cell_rules import INTEGRATION_DENSITY, as_one_region, axes_in, interface_rule, jump
from .._assembly.evaluator import Site, Values, on_backend
from .._assembly.integrals import quadrature
from .._assembly.points import plain_rule
from .._assembly.program import Program
from .._assembly.row_sizes import wavenumbers
from .._assembly.sampling import places_of
from .._assembly.suitability import axis_orders
from .._backend import Array, Backend, HostArray, Indices
from .._cells.basis import Basis, basis_at
from .._cells.numbering import numbering
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._geometry import CellRule, Mesh, Rule, View, cell_rule
from .._language import ZERO, Domain, Expression, FieldValue, Parameter
from .._models import Layout, Orders
from .._sparse.pattern import Pattern
from .evolution import NOWHERE, Evolution


class Tabulation:
    """One derivative in space of the polynomials of a mesh, at some points."""

    def __init__(self, mesh: Mesh, basis: Basis, orders: Orders) -> None:
        self.basis = basis
        """It is the same for those at the same points."""
        self.orders = orders
        self.order = sum(orders)
        self.cells = basis.cells
        self.gains = (wavenumbers(mesh) ** orders).prod(axis=1)[self.cells]
        self._samplers = [batch.sampler(orders) for batch in basis.batches]

    def __call__(self, coefficients: Array) -> Array:
        """Return times × points, from times × coefficients."""
        by_time = self.basis.backend.with_spare(coefficients.T)
        values = (sampler(by_time).transpose(1, 0, 2) for sampler in self._samplers)
        return self.basis.at_points([of_batch.reshape(len(coefficients), -1) for of_batch in values])


class FieldLeaf(NamedTuple):
    field: int
    depth: int
    time_order: int
    table: Tabulation


class EquationRows(NamedTuple):
    """An equation, an interface condition or an integrand, on its points."""

    program: Program
    rule: Rule
    regions: Indices
    leaves: dict[Expression, FieldLeaf]
    integrands: dict[Expression, "EquationRows"]
    is_inner: bool = False

    @property
    def binds_state(self) -> bool:
        """Whether it holds only what is carried on from window to window."""
        return all(leaf.depth for leaf in self.leaves.values()) and all(
            integrand.binds_state for integrand in self.integrands.values()
        )


class SpatialRows:
    """All that a window needs of its meshes. It serves every window until they change."""

    def __init__(self, evolution: Evolution, meshes: tuple[Mesh, ...], backend: Backend) -> None:
        self.backend = backend
        self.evolution = evolution
        self.meshes = meshes
        self._mesh_of = dict(zip(evolution.fields, evolution.meshes_of_fields(meshes), strict=True))
        self._places = {field: place for place, field in enumerate(evolution.fields)}
        self.layout = Layout(map(Cells, self._mesh_of.values()))
        self.orders = np.repeat(list(evolution.orders.values()), [model.size for model in self.layout.models])
        """For each coefficient, its field's order in time."""

        projections = {space: Projection.on(space, mesh) for space, mesh in zip(evolution.groups, meshes, strict=True)}
        self.projections = [projections[space] for space in evolution.spaces.values()]
        """One for each field."""
        self.is_cut = np.concatenate(list(map(_cut_coefficients, self.projections)))

        self._tables: dict[tuple[Basis, Orders], Tabulation] = {}
        self.rows = [
            self._rows(term.program, self._rule(term.program, term.space))._replace(is_inner=evolution.is_inner(term))
            for term in evolution.equations
        ]
        self.rows += self._interfaces()
        self._tables.clear()
        self.pattern: Pattern | None = None
        """That of the first window's matrix. It serves all."""

    def _rule(self, program: Program, space: Domain | None, density: float = 1.0) -> CellRule:
        if not space:
            return as_one_region(Rule.uniform({}))
        views = {
            View(self._mesh_of[leaf._field], axes_in(self.evolution.in_space(leaf._field, leaf._args), space)): None
            for leaf in program.leaves
            if isinstance(leaf, FieldValue) and self.evolution.spaces[leaf._field] is not NOWHERE
        }
        found = cell_rule(space._clipper, space._dimension, tuple(views), density) if views else None
        return found or as_one_region(plain_rule(space))

    def _tabulated(self, mesh: Mesh, points: HostArray, orders: Sequence[Orders]) -> list[Tabulation]:
        """The equations of a system share their points, so each table is made once."""
        basis = basis_at(mesh, points, self.backend)
        for alpha in orders:
            if (basis, alpha) not in self._tables:
                self._tables[basis, alpha] = Tabulation(mesh, basis, alpha)
        return [self._tables[basis, alpha] for alpha in orders]

    def _rows(self, program: Program, found: CellRule) -> EquationRows:
        evolution, rule, leaves = self.evolution, found.rule, dict[Expression, FieldLeaf]()
        for (field, args), by_orders in program.sources.items():
            if isinstance(field, Parameter):
                continue
            args_in_space = evolution.in_space(field, args) or (ZERO,)
            points = places_of(args_in_space, Site.of(rule), quadrature(1.0))
            orders_in_space = [evolution.in_space(field, alpha) or (0,) for alpha in by_orders]
            tables = self._tabulated(self._mesh_of[field], points, orders_in_space)
            for leaf, table in zip(by_orders.values(), tables, strict=True):
                assert isinstance(leaf, FieldValue)
                leaves[leaf] = FieldLeaf(self._places[field], evolution.depth(leaf), evolution.time_order(leaf), table)
        integrands: dict[Expression, EquationRows] = {
            leaf: self._rows(integrand, self._rule(integrand, leaf._domain, INTEGRATION_DENSITY))
            for leaf, integrand in program.integrands.items()
        }
        return EquationRows(program, rule, found.regions, leaves, integrands)

    def _interfaces(self) -> Iterator[EquationRows]:
        evolution = self.evolution
        for field, mesh in self._mesh_of.items():
            orders = axis_orders(evolution.statement, field)
            for axis_of_mesh, axis in enumerate(evolution.in_space(field, tuple(range(len(orders))))):
                if orders[axis] and (found := interface_rule(evolution.spaces[field], mesh, axis_of_mesh)):
                    yield from (self._rows(jump(field, axis, order), found) for order in range(orders[axis]))

    def given(self, rows: EquationRows, times: HostArray, parameters: Values) -> Values:
        """Return the values of all that holds no field, as times × points."""
        evaluator, time = rows.program.evaluator, self.evolution.time
        shape = len(times) if time in evaluator.free else 1, len(rows.rule)
        given = evaluator.given_on_grid(rows.rule.points | {time: times[:, None]}, shape, quadrature(1.0))
        return on_backend(given | parameters, self.backend)

    def mean_squares(self, coefficients: HostArray) -> list[HostArray]:
        """Return that of each field in each cell."""
        pairs = zip(self.projections, self.layout.spans, strict=True)
        return [projection.mean_squares(coefficients[..., span]) for projection, span in pairs]

    def norms(self, coefficients: HostArray, units: list[HostArray]) -> HostArray:
        """Return that of each field, in these units."""
        triples = zip(self.mean_squares(coefficients), units, self.projections, strict=True)
        return np.sqrt([squares / unit**2 @ projection.volumes for squares, unit, projection in triples])


def _cut_coefficients(projection: Projection) -> np.ndarray:
    """Mark the coefficients of the cells that the boundary cuts."""
    is_cut = np.isin(range(len(projection.mesh)), list(projection.cut))
    return np.repeat(is_cut, np.diff(numbering(projection.mesh).starts))
