"""Complementarity conditions: min(a, b) = 0, where a is a differential equation and b bounds its field.

Newton's method on such a kink, at more points than there are coefficients, goes nowhere. So a steady one becomes an
energy under a constraint (`weak_form.py`). In time, the bound pushes back like a very stiff spring.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._language import Call, Domain, Expression, FieldValue, Numeral, Term, coordinate, leaves_of
from .evaluator import Site, given_values
from .integrals import quadrature
from .points import scattered_rule
from .program import Program
from .statement import Statement

LEAST_TOL_ON_SPRINGS = 1e-10
"""Each further digit makes a march past such a kink much longer, and the spring's own give would hide it."""
_SPRING_POWER = 0.4
"""A spring's stiffness is `tol` to minus this power, at which it gives way about as far as cells err at its kink."""
_SIGNS = {np.minimum: 1, np.fmin: 1, np.maximum: -1, np.fmax: -1}


class Bound(NamedTuple):
    margin: Expression
    """It must not be negative."""
    sign: int
    """That which the equation may have where the margin is zero."""


class Complementarity(NamedTuple):
    equation: Expression
    bounds: list[Bound]
    """An ordinary equation has none."""


def _has_derivatives(expression: Expression) -> bool:
    return any(isinstance(leaf, FieldValue) and any(leaf._orders) for leaf in leaves_of(expression))


def complementarity_of(expression: Expression) -> Complementarity:
    """Take a residual apart. It may have a constant factor, and a bound on each side."""
    function, args = expression._function if isinstance(expression, Call) else None, expression._args
    varying = [arg for arg in args if not isinstance(arg, Numeral)]
    if len(varying) == 1 and (
        function in (np.negative, np.multiply) or (function is np.divide and varying[0] is args[0])
    ):
        inner = complementarity_of(varying[0])
        return inner if inner.bounds else Complementarity(expression, [])
    if function not in _SIGNS or not all(arg._varies for arg in args) or sum(map(_has_derivatives, args)) != 1:
        return Complementarity(expression, [])
    bound, equation = sorted(args, key=_has_derivatives)
    inner, sign = complementarity_of(equation), _SIGNS[function]
    if inner.bounds and not (isinstance(equation, Call) and equation._function in _SIGNS):
        return Complementarity(expression, [])
    return Complementarity(inner.equation, [*inner.bounds, Bound(sign * bound, sign)])


def sampled(expressions: Sequence[Expression], domain: Domain) -> HostArray:
    """Return them on scattered points, one to a row, with 1 for every unknown leaf."""
    rule = scattered_rule(domain)
    values = given_values(expressions, Site.of(rule), quadrature(1.0), lambda *_: 1.0)
    return np.array([values[expression] * np.ones(len(rule)) for expression in expressions])


def _with_springs(condition: Complementarity, domain: Domain, time: str, stiffness: float) -> Expression | None:
    """Return the equation with a spring for each bound, so many times stiffer than it is against a gentle change.

    Return None unless each bound is on a field whose rate the equation has, and pushes it back.
    """
    found, of_equation = condition.equation, Program(condition.equation, 1).field_partials
    lengths = {name: np.ptp(ends) / (1 if name == time else np.pi) for name, ends in domain._bounds.items()}
    for margin, sign in condition.bounds:
        of_margin = Program(margin, 1).field_partials
        if len(of_margin) != 1:
            return None
        ((value, slope),) = of_margin.items()
        own = {leaf: first for leaf, first in of_equation.items() if leaf._field is value._field}
        if (rate := value.diff(coordinate(time))) not in own:
            return None
        pushes, inertias, *others = sampled([slope, own[rate], *own.values()], domain)
        if not (sign * pushes * inertias > 0).all():
            return None
        spans = np.array([lengths.get(name, 1.0) for name in value._field._names])
        gains = [np.prod(spans ** -np.array(leaf._orders)) for leaf in own]
        resistance = np.nan_to_num(np.abs(others), posinf=0.0).mean(axis=1) @ gains
        found = found + float(sign * stiffness * resistance / abs(pushes).mean()) * np.minimum(margin, 0)
    return found


def margins_in(statement: Statement) -> list[Expression]:
    """Return those of all its complementarity conditions."""
    return [bound.margin for term in statement.terms for bound in complementarity_of(term.expression).bounds]


def on_springs(statement: Statement, time: str, tol: float) -> dict[str, Term] | None:
    """Return its terms with springs in the place of all bounds, if this coordinate can be their time."""
    terms = dict(zip(statement.names, map(copy, statement.terms), strict=True))
    for term in terms.values():
        if (condition := complementarity_of(term.expression)).bounds:
            if term.domain is None or time not in term.domain._names:
                return None
            stiffness = tol**-_SPRING_POWER if len(term.domain._names) > 1 else 1 / tol
            if (held := _with_springs(condition, term.domain, time, stiffness)) is None:
                return None
            term.expression = held
    return terms
