"""The energy whose minimum solves a linear equation of diffusion, −∇·(A∇u) + cu = f, with its conditions."""

from itertools import product

import numpy as np

from .._backend import AMPLIFIED_ROUNDING
from .._geometry import SPACE, join, scatter
from .._language import (
    ZERO,
    Constraint,
    Domain,
    Energy,
    Expression,
    Field,
    Residual,
    Term,
    as_expression,
    normal,
    with_leaves,
)
from .complementarity import complementarity_of, sampled
from .counts import is_same
from .program import Program
from .statement import Statement

_PROBES = 16
"""So many points stand for each patch of a surface."""


class _LinearParts:
    """The coefficients of an expression that is linear in one field and its derivatives."""

    def __init__(self, expression: Expression, field: Field) -> None:
        program = Program(expression, 1)
        self._partials, self._field = program.field_partials, field
        is_local = not program.integrands and set(program.sources) == {(field, field._args)}
        self.is_linear = is_local and not program.is_nonlinear
        self.order = max((sum(leaf._orders) for leaf in self._partials), default=0)
        self.rest = with_leaves(expression, lambda _: ZERO)

    def of(self, *axes: int) -> Expression:
        """Return that of the derivative along these axes."""
        leaf = self._field.diff(*(self._field._args[axis] for axis in axes)) if axes else self._field
        return self._partials.get(leaf, ZERO)

    @property
    def potential(self) -> Expression:
        """That of its part without derivatives."""
        return as_expression(self.of() * self._field**2 / 2 + self.rest * self._field)


def _is_covered_once(field: Field, parts: list[Domain]) -> bool:
    """Return whether each place on its surface has one condition."""
    points = join([scatter(patch, _PROBES) for patch in field.domain._surface])
    return bool(np.all(np.sum([part._inside(points) for part in parts], axis=0) == 1))


def _are_equal(ones: list[Expression], others: list[Expression], domain: Domain, size: float = 0.0) -> bool:
    left, right = sampled(ones, domain), sampled(others, domain)
    return bool(abs(left - right).max() <= AMPLIFIED_ROUNDING * max(abs(left).max(), size))


def _conductivity(equation: _LinearParts, field: Field) -> tuple[np.ndarray, int] | None:
    """Return A, with the sign that the equation was written with."""
    domain, axes = field.domain, range(len(field._names))
    pairs = list(product(axes, axes))
    entries = [equation.of(one, other) / (1 if one == other else 2) for one, other in pairs]
    values = sampled(entries, domain).T.reshape(-1, len(axes), len(axes))
    sign = -1 if values[0, 0, 0] > 0 else 1
    if not np.isfinite(values).all() or not (np.linalg.eigvalsh(-sign * values) > 0).all():
        return None
    matrix = np.empty((len(axes), len(axes)), dtype=object)
    for pair, entry in zip(pairs, entries, strict=True):
        matrix[pair] = -sign * entry
    try:
        drifts = [sum((-sign * matrix[one, other].diff(field._args[one]) for one in axes), ZERO) for other in axes]
    except (ValueError, TypeError):  # a coefficient that jumps, or is only known by its values, has no divergence
        return None
    size = abs(values).max() / np.ptp(list(domain._bounds.values()), axis=1).max()
    is_symmetric = _are_equal(list(map(equation.of, axes)), drifts, domain, size)
    return (matrix, sign) if is_symmetric and (sign * sampled([equation.of()], domain) >= 0).all() else None


def _dot(ones: list[Expression], others: list[Expression]) -> Expression:
    return sum((one * other for one, other in zip(ones, others, strict=True)), ZERO)


def _work_on(part: Domain, condition: _LinearParts, field: Field, conductivity: np.ndarray) -> Expression | None:
    """Return the density on a wall, for a condition on the flux through it."""
    try:
        by_name = dict(zip(part._names, normal(part, of=field.domain), strict=True))
    except ValueError:
        return None
    outward = [by_name[name] for name in field._names]
    conormal, written = [_dot(list(row), outward) for row in conductivity], list(map(condition.of, range(len(outward))))
    factor = _dot(conormal, outward) / _dot(written, outward)
    is_flux = _are_equal(conormal, [factor * one for one in written], part)
    return factor * condition.potential if is_flux and (sampled([factor * condition.of()], part) >= 0).all() else None


def as_energy(statement: Statement) -> dict[str, Term] | None:
    """Return its terms under their own names, with a constraint for each bound of a complementarity condition."""
    inner = list(filter(statement.is_interior, statement.equations))
    if len(statement.equations) < len(statement.terms) or len(statement.unknowns) > 1 or len(inner) != 1:
        return None
    (field,), stated = statement.all_fields, statement.terms[inner[0]]
    walls = {name: term for name, term in zip(statement.names, statement.terms, strict=True) if term is not stated}
    parts = [term.domain for term in walls.values() if term.domain and not term._given]
    if (
        not stated.domain
        or len(field._names) > SPACE
        or field.domain._unbounded
        or not is_same(stated.domain, field.domain)
    ):
        return None
    is_alike = all(set(part._names) == set(field._names) for part in parts) and len(parts) == len(walls)
    if not (is_alike and field.domain._surface and _is_covered_once(field, parts)) or stated._given:
        return None

    expression, bounds = complementarity_of(stated.expression)
    equation = _LinearParts(expression, field)
    if not (equation.is_linear and equation.order == 2 and (found := _conductivity(equation, field))):
        return None
    (conductivity, sign), slopes = found, [field.diff(along) for along in field._args]
    stored = _dot([_dot(list(row), slopes) for row in conductivity], slopes) / 2 + sign * equation.potential
    name = statement.names[inner[0]]
    terms: dict[str, Term] = {name: Energy(stored, field.domain)}
    for count, bound in enumerate(bounds):
        slope = Program(bound.margin, 1).field_partials.get(field, ZERO)
        if not (sign * bound.sign * sampled([slope], field.domain) > 0).all():
            return None
        terms[f"{name}: bound {count}"] = Constraint(bound.margin >= 0, field.domain)

    for (name, term), part in zip(walls.items(), parts, strict=True):
        condition = _LinearParts(term.expression, field)
        if not condition.order:
            terms[name] = Residual(term.expression, part)
        elif (
            not condition.is_linear
            or condition.order > 1
            or (work := _work_on(part, condition, field, conductivity)) is None
        ):
            return None
        elif work._varies:
            terms[name] = Energy(work, part)
    return terms
