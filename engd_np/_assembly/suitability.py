"""Which problems suit polynomials on cells: those whose equations pin every field down everywhere.

Where they don't, a polynomial of high degree would swing wildly, and a network stays tame.
"""

from collections.abc import Iterable

import numpy as np

from .._geometry import SPACE, Product, Rule, Shell, Sphere, Trimmed
from .._language import Constraint, Domain, Field
from .counts import is_same
from .points import scattered_rule
from .statement import Statement

COVERED = 0.99
"""Domains cover another if they hold this share of its scattered points."""


def governing(statement: Statement, field: Field) -> list[int]:
    """Return the equations and energies that hold inside a field's domain."""

    def governs(term: int) -> bool:
        domain = None if isinstance(statement.terms[term], Constraint) else statement.terms[term].domain
        is_solid = domain is not None and domain._dimension >= len(field._names)
        return is_solid and (field, field._args) in statement.programs[term].sources

    return list(filter(governs, statement.terms_with[field]))


def inner_equations(statement: Statement, fields: Iterable[Field]) -> list[int]:
    """Return the terms that govern any of these fields, and must hold."""
    terms = {term for field in fields for term in governing(statement, field)}
    return [term for term in statement.must_hold if term in terms]


def axis_orders(statement: Statement, field: Field) -> list[int]:
    """Return the highest derivative along each axis inside its domain. Those below it are continuous."""
    orders = [
        alpha for term in governing(statement, field) for alpha in statement.programs[term].sources[field, field._args]
    ]
    return [max(along) for along in zip(field._orders, *orders, strict=True)]


def by_domain(statement: Statement) -> dict[Domain, list[Field]]:
    """Group the fields that share a mesh."""
    groups: dict[Domain, list[Field]] = {}
    for field in statement.plain_fields:
        domain = next((known for known in groups if is_same(known, field.domain)), field.domain)
        groups.setdefault(domain, []).append(field)
    return groups


def _share(rule: Rule, domains: Iterable[Domain]) -> float:
    """Return the share of a rule that is in any of these domains."""
    inside = [domain._inside(rule.points) for domain in domains if set(domain._names) == set(rule.points)]
    return float(rule.mean @ np.any(inside, axis=0)) if inside else 0.0


def is_governed(statement: Statement, field: Field) -> bool:
    domains = [domain for term in governing(statement, field) if (domain := statement.terms[term].domain) is not None]
    is_whole = any(is_same(domain, field.domain) for domain in domains)
    return is_whole or _share(scattered_rule(field.domain), domains) > COVERED


def _is_enclosed(statement: Statement, domain: Domain) -> bool:
    """Return whether conditions cover its boundary, but for one face, such as the end of time. Otherwise data must."""
    faces = [term.domain for term in statement.terms if term.domain is not None and not term._given]
    faces = [face for face in faces if face._dimension == domain._dimension - 1]
    if domain._dimension == 1 or domain._rim is None:
        return domain._dimension == 1 or len(faces) > 1
    return _share(scattered_rule(domain.boundary), faces) > COVERED * (1 - 1 / (2 * domain._dimension))


def clips_exactly(domain: Domain | None) -> bool:
    """Return whether its part in any box is a few smooth patches. That of a curved solid in space is not."""
    if domain is None or domain._dimension < 2 or (domain._solid and domain._dimension == 2):
        return True
    if domain._factors:
        return all(map(clips_exactly, domain._factors))
    return not any(isinstance(patch, Trimmed | Shell | Sphere | Product) for patch in domain._patches)


def suits_cells(statement: Statement) -> bool:
    fields = statement.all_fields
    if not fields or statement.free_fields or not statement.is_open:
        return False
    domains = [*(one.domain for one in fields), *(term.domain for term in statement.terms if not term._given)]
    if any(domain is not None and (len(domain._names) > SPACE or domain._unbounded) for domain in domains):
        return False
    if statement.has_equations_at_given_points:
        return False
    if statement.energies and any(map(statement.is_interior, statement.equations)):
        return False  # optimal control: a polynomial control would exploit the gaps between the equation's points
    if statement.misfits and not all(_is_enclosed(statement, one.domain) for one in fields):
        return False
    return all(is_governed(statement, field) for field in fields)
