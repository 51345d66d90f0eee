"""A problem as cells must see it, with the conditions that users' own functions have built in."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._backend import HostArray
from .._discretisation import Program, Statement, axis_orders
from .._geometry import Rule
from .._language import (
    Box,
    Domain,
    Energy,
    Expression,
    Field,
    Points,
    Problem,
    Residual,
    Term,
    known,
    normal_derivative,
)
from .._settings import Estimation, Meshing
from .comparison import Approximation, Comparison


def _sides(domain: Domain) -> list[Domain]:
    if domain._factors:
        left, right = domain._factors
        return [side * right for side in _sides(left)] + [left * side for side in _sides(right)]
    if isinstance(domain, Box):
        return [domain.face(**{name: end}) for name, ends in domain._bounds.items() for end in ends]
    return [
        Domain("a side", domain._bounds, partial(list, [[own]]), domain._dimension - 1) for own in domain._rim or ()
    ]


def _candidates(statement: Statement, field: Field) -> Iterator[tuple[Expression, Domain]]:
    """Values and slopes on each side, and across a box their differences."""
    orders = dict(zip(field._names, axis_orders(statement, field), strict=True))
    for side in _sides(field.domain):
        yield field, side
        if max(orders.values()) > 1:
            yield normal_derivative(field, side), side
    for step in field.domain.coordinates if isinstance(field.domain, Box) else ():
        name, own = repr(step), field
        low, high = field.domain._bounds[name]
        for order in range(orders[name]):
            slope = own.diff(*[step] * order) if order else own
            yield slope - slope.at(**{name: high}), field.domain.face(**{name: low})


def _implied(comparison: Comparison, solution: Approximation, field: Field) -> Iterator[Residual]:
    """Those that no change of θ disturbs."""
    rng, theta = np.random.default_rng(0), solution.theta
    shaken = solution._replace(
        theta=theta + Estimation.shake * (abs(theta) + abs(theta).mean()) * rng.normal(size=len(theta))
    )

    def change(expression: Expression, domain: Domain) -> float:
        program, rule = Program(expression, 0), domain._rule(Meshing.probes, rng, "random")
        return float(abs(comparison.sampled(program, rule, shaken) - comparison.sampled(program, rule, solution)).max())

    def values(program: Program, names: tuple[str, ...], *at: HostArray) -> HostArray:
        return comparison.sampled(program, Rule.uniform(dict(zip(names, at, strict=True))), solution)

    for expression, side in _candidates(comparison.statement, field):
        program = Program(expression, 0)
        inside = max(change(leaf._field._value(leaf._orders, *field._args), field.domain) for leaf in program.leaves)  # type: ignore[attr-defined]
        if change(expression, side) < Estimation.pinned * inside:
            yield Residual(expression - known(partial(values, program, side._names), *side.coordinates), side)


def _anywhere(term: Any) -> Term:
    """Without the points that were chosen for another model."""
    if term.points is None:
        return term  # type: ignore[no-any-return]
    if isinstance(term, Energy):
        return Energy(term.expression, term.domain)
    return Residual(term.expression, term.domain, weight=term.weight)


def restated(comparison: Comparison, solution: Approximation) -> Statement | None:
    """None if it can't be: in many dimensions, or where an equation exists only at its data."""
    statement = comparison.statement
    fields = [one for one in statement.unknowns if isinstance(one, Field)]
    if not all(one.domain._solid and len(one._names) <= max(Meshing.first_degrees) + 1 for one in fields):
        return None
    pairs = zip(statement.terms, statement.programs, strict=True)
    if any(isinstance(term.points, Points) and program.has_data for term, program in pairs):
        return None
    plain = Statement(Problem(*map(_anywhere, statement.terms)), keeps_models=False)
    if plain.free_fields:
        return None
    implied = [term for field in fields if field._formula for term in _implied(comparison, solution, field)]
    return Statement(Problem(*plain.terms, *implied), keeps_models=False) if implied else plain
