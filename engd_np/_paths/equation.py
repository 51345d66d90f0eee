"""Telling a scalar equation of second order by its structure."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._assembly.program import Program
from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders, governing
from .._backend import HostArray
from .._evidence.verdict import UncheckableError
from .._geometry import Locations
from .._language import (
    ZERO,
    Domain,
    Expression,
    Field,
    FieldValue,
    Numeral,
    Residual,
    is_closed_by,
    known,
    normal,
    sides_of,
    unknowns_in,
)
from .seams import Seam, seams_of

_NOT_SCALAR = "paths need a scalar equation of at most second order"


class Condition(NamedTuple):
    """An equation for the field's value and slopes, on a part of its boundary."""

    term: int | None
    """None if no term states it, as for the natural condition of an energy."""
    expression: Expression
    domain: Domain | None
    fixed: Mapping[str, float] = {}
    """The coordinates that it sets with `.at`."""

    @property
    def terms(self) -> tuple[int | None]:
        return (self.term,)

    def covers(self, points: Locations) -> np.ndarray:
        is_covered = np.ones(len(next(iter(points.values()))), dtype=bool)
        for name, place in self.fixed.items():
            is_covered &= np.isclose(points[name], place, rtol=1e-12, atol=0)
        return is_covered if self.domain is None else is_covered & self.domain._inside(points)


class ScalarEquation(NamedTuple):
    field: Field
    term: int | None
    """None if it is that of Euler and Lagrange."""
    expression: Expression
    conditions: Sequence[Condition | Seam]
    """Where two hold, the first counts."""
    is_open: bool
    """Whether data, and not conditions, fix the field on the rest of its boundary."""

    @property
    def terms(self) -> set[int | None]:
        return {self.term, *(term for condition in self.conditions for term in condition.terms)}


def partials_in(field: Field, expression: Expression) -> dict[FieldValue, Expression]:
    """Return the derivatives of an expression in a field's value and in its derivatives."""
    return {leaf: first for leaf, first in Program(expression, 1).field_partials.items() if leaf._field is field}


def _fixed_in(field: Field, program: Program, order: int) -> dict[str, float] | None:
    """Return the coordinates that a term fixes; or None, unless it takes the field at one place and to this order."""
    places = [(args, leaves) for (unknown, args), leaves in program.sources.items() if unknown is field]
    if len(places) != 1 or field in set(unknowns_in(program.integrands)):
        return None
    ((args, leaves),) = places
    moved = {name: arg for name, arg, own in zip(field._names, args, field._args, strict=True) if arg is not own}
    fixed = {name: arg._value for name, arg in moved.items() if isinstance(arg, Numeral)}
    return fixed if len(fixed) == len(moved) and max(map(sum, leaves)) <= order else None


def _condition(field: Field, term: int | None, stated: Residual, order: int) -> Condition | None:
    """Return None unless the term holds on a part of the boundary, with derivatives of at most this order."""
    fixed, domain = _fixed_in(field, Program(stated.expression, 0), order), stated.domain
    names = set(domain._names if domain else ())
    if fixed is None or stated._given or names | set(fixed) != set(field._names):
        return None
    dimension = domain._dimension - len(names & set(fixed)) if domain else 0
    return Condition(term, stated.expression, domain, fixed) if dimension == len(field._names) - 1 else None


def _indicator(domain: Domain, *coordinates: HostArray) -> np.ndarray:
    return domain._inside(dict(zip(domain._names, coordinates, strict=True)))


def _natural_conditions(field: Field, fluxes: Sequence[Expression], loads: Sequence[Condition]) -> Iterator[Condition]:
    """Yield for each side that the flux through it balances the derivative of the energies there."""
    work: Expression = ZERO
    for load in loads:
        assert load.domain
        is_there = known(partial(_indicator, load.domain), *load.domain.coordinates)
        work = work + is_there * partials_in(field, load.expression)[field]
    by_name = dict(zip(field._names, fluxes, strict=True))
    for side in sides_of(field.domain):
        outflow = sum(part * by_name[name] for name, part in zip(side._names, normal(side), strict=True))
        yield Condition(None, outflow + work, side)


def _of_energy(statement: Statement, field: Field) -> ScalarEquation:
    """Return the equation of Euler and Lagrange, with the natural condition wherever the field is not held."""
    inner = governing(statement, field)
    others = [term for term in statement.terms_with[field] if term not in inner]
    found = [
        _condition(field, term, Residual(statement.terms[term].expression, statement.terms[term].domain), 0)
        for term in others
    ]
    held = [one for one in found if one and one.term in statement.equations]
    loads = [one for one in found if one and one.term in statement.energies and not one.fixed]
    are_plain = all(
        term in statement.energies
        and statement.terms[term].domain is field.domain
        and _fixed_in(field, statement.programs[term], 1) == {}
        for term in inner
    )
    if not are_plain or len(held) + len(loads) < len(others):
        raise UncheckableError(_NOT_SCALAR)

    density = sum((statement.terms[term].expression for term in inner), start=ZERO)
    partials = partials_in(field, density)
    fluxes = [partials.get(field.diff(along), ZERO) for along in field._args]
    try:
        outflow = sum(flux.diff(along) for flux, along in zip(fluxes, field._args, strict=True))
    except ValueError as error:
        raise UncheckableError("paths can't cross a jump in an Energy") from error
    conditions = [*held, *_natural_conditions(field, fluxes, loads)]
    return ScalarEquation(field, None, outflow - partials.get(field, ZERO), conditions, is_open=False)


def scalar_equation(statement: Statement, built_in: Sequence[Residual] = ()) -> ScalarEquation:
    """Return the one equation of a problem. In a fit, all other unknowns count as given.

    Args:
        built_in: The conditions that the field's own function meets.

    Raises:
        UncheckableError: If the problem has another form.
    """
    fields, has_eigenvalue = statement.governed_fields, statement.parameters and not statement.misfits
    if len(fields) != 1 or has_eigenvalue or statement.is_constrained_energy:
        raise UncheckableError(_NOT_SCALAR)
    (field,) = fields
    if not is_closed_by(sides_of(field.domain), field.domain):
        raise UncheckableError(_NOT_SCALAR)
    inner = [term for term in governing(statement, field) if term in statement.must_hold]
    if not inner:
        return _of_energy(statement, field)
    if len(inner) > 1 or _fixed_in(field, statement.programs[inner[0]], 2) != {}:
        raise UncheckableError(_NOT_SCALAR)

    stated = [(term, statement.terms[term]) for term in statement.must_hold if term in statement.terms_with[field]]
    candidates = [(term, one) for term, one in [*stated, *((None, one) for one in built_in)] if term not in inner]
    conditions = [_condition(field, term, one, 1) for term, one in candidates if isinstance(one, Residual)]
    expression = statement.terms[inner[0]].expression
    seams = seams_of(field, stated, axis_orders(statement, field))
    return ScalarEquation(field, inner[0], expression, [*filter(None, conditions), *seams], statement.is_fit)
