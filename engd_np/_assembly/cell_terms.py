"""The pieces of an objective on meshes: the terms on the cells' points, and the interface conditions.

On each face between two cells, a field and its normal derivatives below the order of its equations must not jump.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend import AS_GOOD_AS_ZERO, HostArray, Indices
from .._geometry import CellRule, Mesh
from .._language import Domain, Expression, Field
from .cell_rules import SIDES, interface_rule, jump
from .cell_scales import CellScales
from .discretisation import Discretisation
from .inertia import diffusions, with_inertia
from .lagrangian import lagrangians
from .program import Context, Program, rewritten
from .roots import with_tolerant_roots
from .row_sizes import wavenumbers
from .statement import Statement
from .suitability import axis_orders, by_domain, governing, inner_equations
from .terms import PlacedTerm


def highest_derivatives(program: Program) -> set[Expression]:
    """Return the leaves that continuation strengthens. There are none if the term has no lower ones."""
    orders = {leaf: sum(leaf._orders) for leaf in program.field_partials}
    if len(set(orders.values())) < 2:
        return set()
    return {leaf for leaf, order in orders.items() if order == max(orders.values())}


def _relaxed(program: Program, factor: float) -> Program:
    """Return it with a factor on its highest derivatives."""
    highest = highest_derivatives(program)
    return rewritten(program, lambda old, new: factor * new if old in highest else new)


class Interface(NamedTuple):
    """One condition on all faces across one axis."""

    piece: PlacedTerm
    term: int
    """A term that governs its field."""
    cells: list[tuple[Mesh, Indices]]
    """The cells on either side of each point."""


class CellTerms(NamedTuple):
    pieces: list[PlacedTerm]
    """One for each term."""
    interfaces: list[Interface]
    scales: CellScales
    unit: float
    """The squared size of a row of an equation, but for its weight."""


def _interfaces(
    statement: Statement, domain: Domain, field: Field, scales: CellScales, unit: float
) -> Iterator[Interface]:
    index = statement.index[field]
    mesh = scales.models[index].mesh
    for axis, highest_order in enumerate(axis_orders(statement, field)):
        found = interface_rule(domain, mesh, axis) if highest_order else None
        if not found:
            continue
        rule = found.rule
        sides = np.array([rule.points[side] for side in SIDES], dtype=np.intp)
        cells = [(mesh, side) for side in sides]
        for order in range(highest_order):
            sizes_in_cells = scales.units[index] * wavenumbers(mesh)[:, axis] ** order
            sizes = sizes_in_cells[sides].max(axis=0)
            scaled = replace(rule, mean=unit * rule.mean / sizes**2)
            piece = PlacedTerm(jump(field, axis, order), scaled, False, scales.importance_of(cells))
            yield Interface(piece, governing(statement, field)[0], cells)


def _soft_size(statement: Statement, weights: Sequence[float], rules: Sequence[CellRule], scales: CellScales) -> float:
    """Return the squared size of the rows of the terms that are being minimised."""
    total = 0.0
    for term in statement.soft:
        program, rule = statement.programs[term], rules[term].rule
        first_order = scales.response(program, rule, program.partials)
        if term in statement.energies:
            diagonal = [row[place] for place, row in enumerate(program.second_partials)]
            total += float(rule.measure @ (scales.response(program, rule, diagonal, power=2) + first_order))
        else:
            total += weights[term] * float(rule.mean @ first_order**2)
    return total or 1.0


def _above_rounding(sizes: Mapping[int, HostArray], term: int, siblings: Sequence[int]) -> HostArray:
    """Return a term's sizes. An entry of a tensor that is zero but for rounding, as a normal's may be, stays small."""
    alike = [sizes[other] for other in siblings if len(sizes[other]) == len(sizes[term])]
    largest = np.max(alike, axis=0)
    return np.where(sizes[term] > AS_GOOD_AS_ZERO * largest, sizes[term], largest)


def cell_terms(
    statement: Statement, discretisation: Discretisation, rules: Sequence[CellRule], context: Context
) -> CellTerms:
    programs, theta = list(statement.programs), discretisation.theta
    for term, factor in enumerate(discretisation.relaxations):
        if factor != 1:
            programs[term] = _relaxed(programs[term], factor)
    for term, program in lagrangians(statement, discretisation.pulls).items():
        programs[term] = program
    for term, diffusion in diffusions(statement).items() if discretisation.inertia else ():
        rule = rules[term].rule
        programs[term] = with_inertia(programs[term], diffusion, discretisation.inertia, rule, theta, context)
    for term in statement.must_hold:
        programs[term] = with_tolerant_roots(programs[term], rules[term].rule, theta, context)

    # An equation weighs the same in each cell. What is minimised is weighted by its true measure.
    rules = list(rules)
    for term in set(range(len(rules))) - set(statement.must_hold) - set(statement.misfits):
        rule = rules[term].rule
        rules[term] = rules[term]._replace(rule=replace(rule, mean=rule.measure / rule.measure.sum()))

    inner = inner_equations(statement, statement.plain_fields)
    scales = CellScales(programs, rules, inner, theta, context)
    unit = _soft_size(statement, discretisation.weights, rules, scales) if statement.is_fit else 1.0
    sizes = {term: scales.sizes(term) for term in statement.must_hold}
    pieces = []
    for term, program in enumerate(programs):
        rule, importance = rules[term].rule, None
        if term in statement.must_hold:
            weight = unit / (statement.terms[term].weight or 1.0)
            rule = replace(rule, mean=weight * rule.mean / _above_rounding(sizes, term, statement.siblings[term]) ** 2)
            importance = scales.importance_of(scales.cells_of(term))
        pieces.append(PlacedTerm(program, rule, term in statement.energies, importance))

    interfaces = [
        interface
        for domain, fields in by_domain(statement).items()
        for field in fields
        for interface in _interfaces(statement, domain, field, scales, unit)
    ]
    return CellTerms(pieces, interfaces, scales, unit)
