"""The size of each row of a problem on cells, by which it is divided.

In a cell of width h, a derivative along an axis counts κ = 2/h. A row's size is
Σ|∂e/∂leaf|·unit·κ^α over its leaves, so every cell weighs the same, however small it is, and no
row depends on the problem's units. A field's unit in a cell is its scale, or more where it must balance
other fields in every equation: a pressure's is νU/h in a small cell.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import CellRule, Indices, Mesh, Rule
from .._language import Expression, FieldValue, Integral, Parameter
from .._models import Cells
from .._settings import Meshing
from .given import Site, given_values
from .program import Context, Program
from .sampling import evaluate


def wavenumbers(mesh: Mesh) -> HostArray:
    """κ, for each cell and axis."""
    return np.asarray(2 / mesh.widths)


def reach(mesh: Mesh) -> HostArray:
    """How much an error in each cell matters. One in a small cell hardly spreads, except along a line."""
    return np.asarray(mesh.shares.max(axis=1) ** (Meshing.reach_power * (mesh.dimension > 1)))


class _Part(NamedTuple):
    """What one derivative of a field adds to a term's rows, for each unit of that field."""

    field: int
    order: int
    cells: Indices
    sizes: HostArray


class CellScales:
    """Frozen at one θ. `inner` are the equations that fill a field's domain."""

    def __init__(
        self,
        programs: Sequence[Program],
        rules: Sequence[CellRule],
        inner: Sequence[int],
        theta: HostArray,
        context: Context,
    ) -> None:
        self._programs, self._rules, self.inner, self._theta, self._context = programs, rules, inner, theta, context
        self.models = {index: one for index, one in enumerate(context.layout.models) if isinstance(one, Cells)}
        self._found: dict[int, tuple[list[_Part], HostArray]] = {}

    def _values(self, expressions: Sequence[Expression], rule: Rule) -> list[HostArray]:
        given, context = given_values(expressions, Site.of(rule), self._context.quadrature), self._context
        return [
            evaluate(Program(one, 0), rule, self._theta, context) if one._varies else given[one] * np.ones(len(rule))
            for one in expressions
        ]

    def _magnitudes(self, expressions: Sequence[Expression], rule: Rule) -> list[HostArray]:
        return [np.nan_to_num(abs(values), posinf=0.0) for values in self._values(expressions, rule)]

    def _overall(self, leaf: Expression, program: Program) -> float:
        """The size of a leaf, with no regard to cells."""
        if isinstance(leaf, FieldValue):
            model = self.models[self._context.unknowns[leaf._field]]
            return model.scale / float(np.prod((np.ptp(model.mesh.bounds, axis=1) / 2) ** leaf._orders))
        if isinstance(leaf, Integral):
            inner, rule = program.integrands[leaf], self._context.nodes(leaf)
            return 0.0 if leaf._free else float(rule.measure @ self.response(inner, rule, inner.slopes))
        return float(self._magnitudes([leaf], Rule.uniform({}))[0][0])

    def response(self, program: Program, rule: Rule, slopes: Sequence[Expression], power: int = 1) -> HostArray:
        """Σ|slope|·(the size of its leaf)^power."""
        pairs = zip(program.leaves, self._magnitudes(slopes, rule), strict=True)
        return sum((slope * self._overall(leaf, program) ** power for leaf, slope in pairs), np.zeros(len(rule)))

    def _parts(self, term: int) -> tuple[list[_Part], HostArray]:
        """Those of the fields, and the sum of the others."""
        if term not in self._found:
            program, rule = self._programs[term], self._rules[term].rule
            parts, others, located = [], np.zeros(len(rule)), {}
            has_fields = any(not isinstance(leaf, Parameter) for leaf in program.leaves)
            for leaf, slope in zip(program.leaves, self._magnitudes(program.slopes, rule), strict=True):
                if isinstance(leaf, FieldValue):
                    mesh = self.models[index := self._context.unknowns[leaf._field]].mesh
                    if (key := (mesh, *map(id, leaf._args))) not in located:
                        located[key] = mesh.locate(np.array(self._values(leaf._args, rule)))
                    gains = (wavenumbers(mesh) ** leaf._orders).prod(axis=1)
                    parts.append(_Part(index, sum(leaf._orders), located[key], slope * gains[located[key]]))
                elif isinstance(leaf, Integral) or not has_fields:
                    others += slope * self._overall(leaf, program)
            self._found[term] = parts, others
        return self._found[term]

    def _by_cell(self, term: int, part: _Part, values: HostArray) -> HostArray:
        count = len(self.models[part.field].mesh)
        return np.bincount(part.cells, self._rules[term].rule.mean * values, count).astype(float)

    @cached_property
    def units(self) -> dict[int, HostArray]:
        """Of each field, in each cell."""
        gains = {index: np.full(len(model.mesh), np.inf) for index, model in self.models.items()}
        for term in self.inner:
            parts, _ = self._parts(term)
            total = sum(part.sizes * self.models[part.field].scale for part in parts)
            for index, part in {part.field: part for part in parts}.items():
                own = self._by_cell(term, part, np.sum([one.sizes for one in parts if one.field == index], axis=0))
                gains[index] = np.fmin(gains[index], self._by_cell(term, part, np.asarray(total)) / own)
        return {index: np.where(np.isfinite(own), own, self.models[index].scale) for index, own in gains.items()}

    def _is_quasilinear(self, term: int) -> bool:
        """Or worse: whether the coefficients of its highest derivatives all depend on the unknowns."""
        program = self._programs[term]
        orders = [sum(leaf._orders) if isinstance(leaf, FieldValue) else -1 for leaf in program.leaves]
        return all(slope._varies for slope, order in zip(program.slopes, orders, strict=True) if order == max(orders))

    def sizes(self, term: int) -> HostArray:
        """At each of a term's points. Where its slopes vanish, those around stand in, or else its own value."""
        (parts, others), (rule, regions, _) = self._parts(term), self._rules[term]
        sizes = sum((part.sizes * self.units[part.field][part.cells] for part in parts), others)
        is_known = sizes > 0
        logarithms = np.bincount(regions, np.log(np.where(is_known, sizes, 1.0))) / np.bincount(regions, is_known)
        sizes = np.fmax(sizes, Meshing.least_row * np.exp(logarithms)[regions])
        if not (sizes > 0).all() or any(slope._varies for slope in self._programs[term].slopes):
            (values,) = self._magnitudes([self._programs[term].expression], rule)
            # Where the highest derivatives have lost their coefficients, the conditions choose the first step.
            is_degenerate = (
                term in self.inner and self._is_quasilinear(term) and np.median(values / sizes) > Meshing.degenerate
            )
            sizes = np.fmax(sizes, values) * (Meshing.distrust if is_degenerate else 1.0)
            sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        return sizes

    def peclet(self, term: int) -> HostArray:
        """At each point, a term's lower derivatives over its highest. That is its cell's width in layers."""
        parts, _ = self._parts(term)
        top, sums = max(part.order for part in parts), np.zeros((2, len(parts[0].sizes)))
        for part in parts:
            sums[int(part.order == top)] += part.sizes * self.models[part.field].scale
        regions, mean = self._rules[term].regions, self._rules[term].rule.mean
        lower, highest = (np.bincount(regions, mean * own) for own in sums)
        return np.nan_to_num(lower / highest, posinf=0.0)[regions]

    @cached_property
    def importance(self) -> dict[Mesh, HostArray]:
        """The `reach` of each mesh's cells. A cell that is small only as its layer is thin counts in full."""
        found = {model.mesh: reach(model.mesh) for model in self.models.values()}
        for term in self.inner:
            for mesh, cells in self.cells_of(term):
                if found[mesh].min() < 1:
                    np.maximum.at(found[mesh], cells, np.minimum(1.0, self.peclet(term) / Meshing.layer_peclet))
        return found

    def importance_of(self, places: Sequence[tuple[Mesh, Indices]]) -> HostArray | None:
        """Of rows in these cells."""
        return np.min([self.importance[mesh][cells] for mesh, cells in places], axis=0) if places else None

    def cells_of(self, term: int) -> list[tuple[Mesh, Indices]]:
        """Those that each of its rows is in."""
        return list(
            {id(part.cells): (self.models[part.field].mesh, part.cells) for part in self._parts(term)[0]}.values()
        )
