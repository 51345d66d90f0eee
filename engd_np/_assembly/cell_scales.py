"""The sizes of a steady problem's rows on meshes. Divided by them, every cell weighs the same, however small it is."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._backend import HostArray, Indices
from .._geometry import CellRule, Mesh, Rule
from .._language import Expression, FieldValue, Integral, Parameter
from .evaluator import Site, given_values
from .program import Context, Program
from .row_sizes import Contribution, RowParts, balanced_units, positive, wavenumbers
from .sampling import evaluate, places_of

_REACH_POWER = 2 / 3
"""A cell's error spreads with this power of its size, as at a re-entrant corner."""

_LAYER_PECLET = 10
"""At this Péclet number, a cell is as wide as a whole layer."""


def reach(mesh: Mesh) -> HostArray:
    """Return how much an error in each cell matters. One in a small cell hardly spreads, except along a line."""
    return np.asarray(mesh.shares.max(axis=1) ** (_REACH_POWER if mesh.dimension > 1 else 0))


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
        self._found: dict[int, RowParts] = {}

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

    def _parts(self, term: int) -> RowParts:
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
        self._found[term] = RowParts(contributions, others, rule.mean, self._rules[term].regions)
        return self._found[term]

    @cached_property
    def units(self) -> dict[int, HostArray]:
        """The unit of each field in each cell."""
        equations = map(self._parts, self.inner)
        scales = {index: model.scale for index, model in self.models.items()}
        return balanced_units(equations, scales, {index: len(model.mesh) for index, model in self.models.items()})

    def sizes(self, term: int) -> HostArray:
        """Return the size at each of a term's points. Where it vanishes, those around stand in, or else its value."""
        program, rule = self._programs[term], self._rules[term].rule
        sizes = self._parts(term).sizes(self.units)
        if (sizes > 0).all() and not program.is_nonlinear:
            return sizes

        (values,) = self._magnitudes([program.expression], rule)
        return positive(np.fmax(sizes, values))

    def peclet(self, term: int) -> HostArray:
        """Return a term's lower derivatives over its highest, at each point. That is its cell's width in layers."""
        contributions, _, mean, regions = self._parts(term)
        highest_order = max(part.order for part in contributions)
        leading = {part.field for part in contributions if part.order == highest_order}
        alone = [part for part in contributions if part.field in leading]
        lower, highest = np.zeros((2, len(mean)))
        for part in alone if any(part.order < highest_order for part in alone) else contributions:
            total = highest if part.order == highest_order else lower
            total += part.sizes * self.models[part.field].scale
        ratios = np.bincount(regions, mean * lower) / np.bincount(regions, mean * highest)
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

    def weights_of_change(self, field: int, cells: Indices, measure: HostArray) -> HostArray:
        """Return the factors on a field's change at some points, whose norm is then a mean over the cells."""
        mesh = self.models[field].mesh
        shares = measure / np.bincount(cells, measure)[cells] / len(mesh)
        return np.asarray(np.sqrt(shares) * (self.importance[mesh] / self.units[field])[cells])

    def importance_of(self, places: Sequence[tuple[Mesh, Indices]]) -> HostArray | None:
        """Return that of rows in these cells."""
        return np.min([self.importance[mesh][cells] for mesh, cells in places], axis=0) if places else None

    def cells_of(self, term: int) -> list[tuple[Mesh, Indices]]:
        """Return the cells that each of a term's rows is in."""
        distinct = {id(part.cells): part for part in self._parts(term).contributions}.values()
        return [(self.models[part.field].mesh, part.cells) for part in distinct]
