"""The equations of a fit or of an optimal control, given what was fitted.

No richer space has a better value for a field that only noisy data determine. So such fields, and all parameters,
count as given. The other fields are then judged by their distance from the nearest exact solution of the equations.
"""

from copy import copy
from functools import partial

import numpy as np

from .._assembly.points import rule_at
from .._assembly.program import Program
from .._assembly.statement import Statement
from .._backend import HostArray
from .._evidence.comparison import Comparison
from .._language import (
    Expression,
    Field,
    FieldValue,
    Parameter,
    Points,
    Problem,
    Residual,
    Term,
    as_expression,
    known,
    with_leaves,
)
from .._models import Approximation


def _given(comparison: Comparison, solution: Approximation, expression: Expression) -> Expression:
    """Return an expression with the values of all that was fitted in its place."""
    statement = comparison.statement

    def values(leaf: FieldValue, *places: HostArray) -> HostArray:
        field = leaf._field
        program = Program(field._value(leaf._orders, *field._args), 0)
        return comparison.sampled(program, rule_at(np.array(places), field._names), solution)

    def replacement(leaf: Expression) -> Expression:
        if isinstance(leaf, Parameter):
            return as_expression(comparison.values(solution)[statement.index[leaf]][0])
        if isinstance(leaf, FieldValue) and leaf._field in statement.fitted_fields:
            return as_expression(known(partial(values, leaf), *leaf._args))
        return leaf

    return with_leaves(expression, replacement)


def _nearness(comparison: Comparison, solution: Approximation, field: Field) -> Residual:
    """Return the misfit that picks, among all solutions of the equations, the nearest to the present one."""
    index = comparison.statement.index[field]
    rule, values = comparison.rules[index], comparison.values(solution)[index]
    return Residual((field - values) / comparison.sizes(solution)[index], Points(**rule.points), weight=1.0)


def given_what_was_fitted(comparison: Comparison, solution: Approximation) -> tuple[Statement, tuple[int, ...]]:
    """Return the problem for the other fields, and the equations that it leaves out as they hold none of those."""
    statement, terms, left_out = comparison.statement, list[Term](), []
    for index in statement.must_hold:
        term = copy(statement.terms[index])
        term.expression = _given(comparison, solution, term.expression)
        term.points = None
        if term.expression._varies:
            terms.append(term)
        else:
            left_out.append(index)
    terms += [_nearness(comparison, solution, field) for field in statement.governed_fields]
    return Statement(Problem(*terms), keeps_models=False), tuple(left_out)
