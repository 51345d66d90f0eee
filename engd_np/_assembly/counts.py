"""Counting equations against unknowns, from the structure of the terms alone.

On an interval, a field whose equations are of order m has m degrees of freedom left, and so needs m conditions.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._language import Box, Domain, Field, Parameter, Points, Term, Unknown, as_text
from .program import Program, ignores_level


class Pairing(NamedTuple):
    """The field that an equation is solved for, and the order of the equation in it."""

    field: Field
    order: int


def is_same(one: Domain, other: Domain) -> bool:
    """Return whether they are one object, or solids that were built alike."""
    if one is other or list(one._bounds.items()) != list(other._bounds.items()):
        return one is other
    are_built = all(hasattr(domain, "_recipe") and domain._solid and not domain._unbounded for domain in (one, other))
    return type(one) is type(other) is Box or (are_built and as_text(one) == as_text(other))


def rows_at_points(term: Term) -> int | None:
    """Return how many numbers a term states, or None if it holds on a continuum."""
    domain = term.domain
    if domain is None:
        return 1
    if isinstance(domain, Points):
        return len(domain)
    return None if domain._dimension else len(domain._patches)


def _order_in(program: Program, field: Field) -> int:
    """Return the order of a field's highest derivative at the term's own place, or −1 if it isn't there."""
    return max(map(sum, program.sources.get((field, field._args), ())), default=-1)


def _orders(terms: Sequence[Term], programs: Sequence[Program], fields: Sequence[Field]) -> np.ndarray:
    """Return equations × fields. It is the signature matrix of Pryce (2001), with −1 for no entry."""
    orders = np.full((len(terms), len(fields)), -1)
    for row, (term, program) in enumerate(zip(terms, programs, strict=True)):
        if rows_at_points(term) is None:
            orders[row] = [_order_in(program, field) for field in fields]
    return orders


def pairings(
    terms: Sequence[Term], programs: Sequence[Program], unknowns: Sequence[Unknown]
) -> Mapping[int, Pairing] | None:
    """Pair each equation with a field, if the problem is on intervals and has exactly the conditions that it needs.

    Each field must have an equation of its own, which fills its interval and holds its highest derivative.
    """
    fields = [unknown for unknown in unknowns if isinstance(unknown, Field)]
    if not fields or not all(type(field.domain) is Box and len(field.domain._names) == 1 for field in fields):
        return None
    counts = [rows_at_points(term) for term in terms]
    equations = [term for term, count in enumerate(counts) if count is None]
    if len(equations) != len(fields) or any(terms[term].points is not None for term in equations):
        return None

    orders = _orders(terms, programs, fields)[equations]
    highest = orders.max(axis=0)
    parameters = len(unknowns) - len(fields)
    if highest.min() < 0 or sum(filter(None, counts)) != highest.sum() + parameters:
        return None

    domains = [domain for term in equations if (domain := terms[term].domain)]
    fills = np.array([[is_same(domain, field.domain) for field in fields] for domain in domains])
    columns = _matching(fills & (orders == highest))
    if columns.min() < 0:
        return None
    return {term: Pairing(fields[at], int(highest[at])) for term, at in zip(equations, columns, strict=True)}


def _matching(is_allowed: np.ndarray) -> np.ndarray:
    """Return another column for each row, or −1 where none is left."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    return np.asarray(maximum_bipartite_matching(csr_array(is_allowed), perm_type="column"))


def _is_at_ends(points: Points, fields: Sequence[Field]) -> bool:
    """Return whether all are at the ends of these fields' intervals."""
    if any(len(field._names) > 1 for field in fields):
        return False
    ends = [end for field in fields for end in field.domain._bounds[field._names[0]]]
    return all(np.isin(places, ends).all() for places in points._locations.values())


def are_points_conditions(terms: Sequence[Term], programs: Sequence[Program], unknowns: Sequence[Unknown]) -> bool:
    """Return whether the terms on `Points` only take up the freedom that the equations leave.

    They can then be met exactly, so they are conditions that happen to be written on `Points`, and no fit.
    Beside a parameter they must also be at the ends, as a value inside is a measurement.
    """
    fields = [unknown for unknown in unknowns if isinstance(unknown, Field)]
    parameters = [unknown for unknown in unknowns if isinstance(unknown, Parameter)]
    on_points = [term.domain for term in terms if isinstance(term.domain, Points)]
    if not (fields and on_points) or any(field._formula for field in fields):
        return False
    if any(term.weight is not None for term in terms):
        return False

    orders = _orders(terms, programs, fields)
    has_equation = _matching((orders >= 0).T) >= 0
    if not has_equation.all():
        return False

    counts = [rows_at_points(term) for term in terms]
    on_continua = [program for program, count in zip(programs, counts, strict=True) if count is None]
    freedom = 0
    for field, order in zip(fields, orders.max(axis=0).tolist(), strict=True):
        freedom += order if len(field._names) == 1 else ignores_level(on_continua, field)
    rows = sum(filter(None, counts))
    if not parameters:
        return rows <= freedom
    are_unbounded = all(np.isinf(parameter.bounds).all() for parameter in parameters)
    are_at_ends = all(_is_at_ends(points, fields) for points in on_points)
    return rows == freedom + len(parameters) and are_unbounded and are_at_ends
