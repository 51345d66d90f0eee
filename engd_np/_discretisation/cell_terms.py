"""The pieces of an objective on cells: the terms on the cells' points, and the seams.

A seam is an equation on the faces between cells: a field's jump, or that of one of its normal derivatives
below the order of its equations.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import CellRule, Indices, Mesh, Rule, face_rule
from .._language import Call, Expression, Field, FieldValue, coordinate, is_pointwise, walk
from .._models import Cells
from .cell_scales import CellScales, wavenumbers
from .discretisation import Discretisation
from .program import Context, Program
from .statement import Role, Statement
from .suitability import axis_orders, by_domain, governing, inner_equations
from .terms import Piece

SIDES = "cell below", "cell above"
_KEPT_PROGRAMS = 64


def highest_derivatives(program: Program) -> set[Expression]:
    """Those that continuation strengthens; none if the term has no lower ones."""
    orders = {leaf: sum(leaf._orders) for leaf in program.leaves if isinstance(leaf, FieldValue)}
    top = max(orders.values(), default=0)
    return {leaf for leaf, order in orders.items() if order == top} if len(set(orders.values())) > 1 else set()


def _relaxed(program: Program, factor: float) -> Program:
    done: dict[Expression, Expression] = {leaf: factor * leaf for leaf in highest_derivatives(program)}
    for node in walk([program.expression], is_pointwise):
        if isinstance(node, Call) and node._varies:
            done[node] = node._maker()(*(done.get(arg, arg) for arg in node._args))
    return Program(done[program.expression], 1)


@lru_cache(_KEPT_PROGRAMS)
def jump(field: Field, axis: int, order: int) -> Program:
    orders = tuple(order * (own == axis) for own in range(len(field._names)))
    below, above = (field._value(orders, *field._args, coordinate(side)) for side in SIDES)
    return Program(below - above, 1)


class Seam(NamedTuple):
    piece: Piece
    term: int
    """One that governs its field."""
    cells: list[tuple[Mesh, Indices]]
    """On either side of each point."""


def _seams(statement: Statement, chosen: Discretisation, scales: CellScales, unit: float) -> Iterator[Seam]:
    for domain, fields in by_domain(statement).items():
        for field in fields:
            model = chosen.models[index := statement.index[field]]
            assert isinstance(model, Cells)
            for axis, highest in enumerate(axis_orders(statement, field) if len(model.mesh) > 1 else []):
                if not (highest and (found := face_rule(domain._clipper, model.mesh, axis))):
                    continue
                (rule, *_), *sides = found
                points = rule.points | {name: cells.astype(float) for name, cells in zip(SIDES, sides, strict=True)}
                places = [(model.mesh, cells) for cells in sides]
                for order in range(highest):
                    sizes = (scales.units[index] * wavenumbers(model.mesh)[:, axis] ** order)[np.array(sides)].max(
                        axis=0
                    )
                    scaled = Rule(points, rule.measure, unit * rule.mean / sizes**2)
                    piece = Piece(jump(field, axis, order), scaled, False, scales.importance_of(places))
                    yield Seam(piece, governing(statement, field)[0], places)


def _soft_size(statement: Statement, chosen: Discretisation, rules: Sequence[CellRule], scales: CellScales) -> float:
    """The squared size of the rows of the terms that are being minimised."""
    total = 0.0
    for term in statement.soft:
        program, rule = statement.programs[term], rules[term].rule
        if statement.roles[term] is Role.ENERGY:
            bends = [row[place] for place, row in enumerate(program.curvatures)]
            sizes = scales.response(program, rule, bends, 2) + scales.response(program, rule, program.slopes)
            total += float(rule.measure @ sizes)
        else:
            total += chosen.weights[term] * float(rule.mean @ scales.response(program, rule, program.slopes) ** 2)
    return total or 1.0


class CellTerms(NamedTuple):
    pieces: list[Piece]
    """One for each term."""
    seams: list[Seam]
    scales: CellScales
    unit: float
    """The squared size of a row of an equation, but for its weight."""


def cell_terms(
    statement: Statement, chosen: Discretisation, rules: Sequence[CellRule], theta: HostArray, context: Context
) -> CellTerms:
    programs = list(statement.programs)
    for term, factor in enumerate(chosen.relaxations):
        programs[term] = programs[term] if factor == 1 else _relaxed(programs[term], factor)
    rules = list(rules)
    for term in set(range(len(rules))) - set(statement.must_hold) - set(statement.misfits):
        rule = rules[term].rule
        rules[term] = rules[term]._replace(rule=Rule(rule.points, rule.measure, rule.measure / rule.measure.sum()))
    scales = CellScales(programs, rules, inner_equations(statement, statement.networks), theta, context)
    unit, pieces = _soft_size(statement, chosen, rules, scales) if statement.is_fit else 1.0, []
    sizes = {term: scales.sizes(term) for term in statement.must_hold}
    for term, (program, (rule, *_)) in enumerate(zip(programs, rules, strict=True)):
        if term in statement.must_hold:
            weight = unit / (statement.terms[term].weight or 1.0)
            shared = np.max([sizes[own] for own in statement.siblings[term]], axis=0)
            rule = Rule(rule.points, rule.measure, weight * rule.mean / shared**2)
        importance = scales.importance_of(scales.cells_of(term)) if term in statement.must_hold else None
        pieces.append(Piece(program, rule, statement.roles[term] is Role.ENERGY, importance))
    return CellTerms(pieces, list(_seams(statement, chosen, scales, unit)), scales, unit)
