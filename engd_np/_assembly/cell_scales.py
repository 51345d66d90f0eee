"""The size of each row of a problem on meshes, by which it is divided.

In a cell of width h, a derivative along an axis counts κ = 2/h. A row's size is
Σ|∂e/∂leaf|·unit·κ^α over its leaves, so every cell weighs the same, however small it is, and no
row depends on the problem's units. A field's unit in a cell is its scale, or more where it must balance
other fields in every equation: a pressure's is νU/h in a small cell.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray, Indices
from .._geometry import CellRule, Mesh, Rule
from .._language import Expression, FieldValue, Integral, Parameter
from .evaluator import Site, given_values
from .program import Context, Program
from .sampling import evaluate, places_of

_REACH_POWER = 2 / 3
"""A cell's error spreads with this power of its size, as at a re-entrant corner."""
_LEAST_ROW = 0.1
"""A row has at least this share of the sizes around it, so that one whose coefficients vanish can't swamp them."""
_DEGENERATE, _DISTRUST = 3, 1e4
"""Rows whose residuals outgrow their tangents by the first factor get a size that is larger by the second."""
_LAYER_PECLET = 10
"""At this Péclet number, a cell is as wide as a whole layer."""


def wavenumbers(mesh: Mesh) -> HostArray:
    """Return κ for each cell and axis."""
    return np.asarray(2 / mesh.widths)


def reach(mesh: Mesh) -> HostArray:
    """Return how much an error in each cell matters. One in a small cell hardly spreads, except along a line."""
    return np.asarray(mesh.shares.max(axis=1) ** (_REACH_POWER if mesh.dimension > 1 else 0))


class Contribution(NamedTuple):
    """What one derivative of a field adds to the size of each of an equation's rows, for each unit of that field."""

    field: int
    order: int
    """That of the derivative in space."""
    cells: Indices
    """The cell of each row."""
    sizes: HostArray


def by_cell(cells: Indices, mean: HostArray, values: Any, count: int) -> HostArray:
    return np.bincount(cells, mean * values, count).astype(float)


def balanced_units(
    equations: Iterable[tuple[HostArray, Sequence[Contribution]]], scales: Mapping[int, float], cells: Mapping[int, int]
) -> dict[int, HostArray]:
    """Return the unit of each field in each cell: the least at which it matches a whole equation.

    Args:
        equations: For each one that fills a domain, the weights that average its rows, and their contributions.
        scales: Those of all fields.
        cells: How many there are, for each field that is to get units.
    """
    units = {field: np.full(count, np.inf) for field, count in cells.items()}
    for mean, contributions in equations:
        total = sum(part.sizes * scales[part.field] for part in contributions)
        for field, rows_cells in {part.field: part.cells for part in contributions if part.field in cells}.items():
            of_field = sum(part.sizes for part in contributions if part.field == field)
            whole, share = (by_cell(rows_cells, mean, sizes, cells[field]) for sizes in (total, of_field))
            units[field] = np.fmin(units[field], whole / share)
    return {field: np.where(np.isfinite(found), found, scales[field]) for field, found in units.items()}


class CellScales:
    """The sizes at one θ. `inner` are the equations that fill a field's domain."""

    def __init__(
        self,
        programs: Sequence[Program],
        rules: Sequence[CellRule],
        inner: Sequence[int],
        theta: HostArray,
        context: Context,
    ) -> None:
        self.inner = inner
        self.models = context.layout.meshed
        self._programs = programs
        self._rules = rules
        self._theta = theta
        self._context = context
        self._found: dict[int, tuple[list[Contribution], HostArray]] = {}

    def _magnitudes(self, expressions: Sequence[Expression], rule: Rule) -> list[HostArray]:
        given = given_values(expressions, Site.of(rule), self._context.quadrature)
        magnitudes = []
        for expression in expressions:
            if expression._varies:
                values = evaluate(Program(expression, 0), rule, self._theta, self._context)
            else:
                values = given[expression] * np.ones(len(rule))
            magnitudes.append(np.nan_to_num(abs(values), posinf=0.0))
        return magnitudes

    def _overall_size(self, leaf: Expression, program: Program) -> float:
        """Return the size of a leaf, with no regard to cells."""
        if isinstance(leaf, FieldValue):
            model = self.models[self._context.unknowns[leaf._field]]
            half_widths = np.ptp(model.mesh.bounds, axis=1) / 2
            return model.scale / float(np.prod(half_widths**leaf._orders))
        if isinstance(leaf, Integral):
            integrand, rule = program.integrands[leaf], self._context.nodes(leaf)
            return 0.0 if leaf._free else float(rule.measure @ self.response(integrand, rule, integrand.partials))
        return float(self._magnitudes([leaf], Rule.uniform({}))[0][0])

    def response(self, program: Program, rule: Rule, partials: Sequence[Expression], power: int = 1) -> HostArray:
        """Return Σ|partial|·(the size of its leaf)^power."""
        total = np.zeros(len(rule))
        for leaf, magnitude in zip(program.leaves, self._magnitudes(partials, rule), strict=True):
            total = total + magnitude * self._overall_size(leaf, program) ** power
        return total

    def _contributions(self, term: int) -> tuple[list[Contribution], HostArray]:
        """Return those of the fields, and the sum of all others."""
        if term in self._found:
            return self._found[term]
        program, rule = self._programs[term], self._rules[term].rule
        contributions, others, located = [], np.zeros(len(rule)), {}
        has_fields = any(not isinstance(leaf, Parameter) for leaf in program.leaves)
        for leaf, magnitude in zip(program.leaves, self._magnitudes(program.partials, rule), strict=True):
            if isinstance(leaf, FieldValue):
                index = self._context.unknowns[leaf._field]
                mesh = self.models[index].mesh
                place = mesh, *map(id, leaf._args)
                if place not in located:
                    located[place] = mesh.locate(places_of(leaf._args, Site.of(rule), self._context.quadrature))
                cells = located[place]
                gains = (wavenumbers(mesh) ** leaf._orders).prod(axis=1)
                contributions.append(Contribution(index, sum(leaf._orders), cells, magnitude * gains[cells]))
            elif isinstance(leaf, Integral) or not has_fields:
                others += magnitude * self._overall_size(leaf, program)
        self._found[term] = contributions, others
        return contributions, others

    @cached_property
    def units(self) -> dict[int, HostArray]:
        """The unit of each field in each cell."""
        equations = [(self._rules[term].rule.mean, self._contributions(term)[0]) for term in self.inner]
        scales = {index: model.scale for index, model in self.models.items()}
        return balanced_units(equations, scales, {index: len(model.mesh) for index, model in self.models.items()})

    def _is_quasilinear(self, term: int) -> bool:
        """Return whether the coefficients of a term's highest derivatives all depend on the unknowns."""
        partials = self._programs[term].field_partials
        highest = max(sum(leaf._orders) for leaf in partials)
        return all(first._varies for leaf, first in partials.items() if sum(leaf._orders) == highest)

    def sizes(self, term: int) -> HostArray:
        """Return the size at each of a term's points. Where it vanishes, those around stand in, or else its value."""
        program = self._programs[term]
        rule, regions, _ = self._rules[term]
        contributions, others = self._contributions(term)
        sizes = sum((part.sizes * self.units[part.field][part.cells] for part in contributions), others)
        is_known = sizes > 0
        logarithms = np.bincount(regions, np.log(np.where(is_known, sizes, 1.0))) / np.bincount(regions, is_known)
        sizes = np.fmax(sizes, _LEAST_ROW * np.exp(logarithms)[regions])
        if (sizes > 0).all() and not program.is_nonlinear:
            return sizes

        (values,) = self._magnitudes([program.expression], rule)
        is_degenerate = term in self.inner and self._is_quasilinear(term) and np.median(values / sizes) > _DEGENERATE
        sizes = np.fmax(sizes, values)
        if is_degenerate:  # the highest derivatives have lost their coefficients, so let the conditions choose the step
            sizes = sizes * _DISTRUST
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)

    def peclet(self, term: int) -> HostArray:
        """Return a term's lower derivatives over its highest, at each point. That is its cell's width in layers."""
        rule, regions, _ = self._rules[term]
        contributions, _ = self._contributions(term)
        highest_order = max(part.order for part in contributions)
        lower, highest = np.zeros((2, len(rule)))
        for part in contributions:
            total = highest if part.order == highest_order else lower
            total += part.sizes * self.models[part.field].scale
        ratios = np.bincount(regions, rule.mean * lower) / np.bincount(regions, rule.mean * highest)
        return np.nan_to_num(ratios, posinf=0.0)[regions]

    @cached_property
    def importance(self) -> dict[Mesh, HostArray]:
        """The `reach` of each mesh's cells. A cell that is small only as its layer is thin counts in full."""
        found = {model.mesh: reach(model.mesh) for model in self.models.values()}
        for term in self.inner:
            for mesh, cells in self.cells_of(term):
                if found[mesh].min() < 1:
                    np.maximum.at(found[mesh], cells, np.minimum(1.0, self.peclet(term) / _LAYER_PECLET))
        return found

    def importance_of(self, places: Sequence[tuple[Mesh, Indices]]) -> HostArray | None:
        """Return that of rows in these cells."""
        return np.min([self.importance[mesh][cells] for mesh, cells in places], axis=0) if places else None

    def cells_of(self, term: int) -> list[tuple[Mesh, Indices]]:
        """Return the cells that each of a term's rows is in."""
        contributions, _ = self._contributions(term)
        distinct = {id(part.cells): part for part in contributions}.values()
        return [(self.models[part.field].mesh, part.cells) for part in distinct]
