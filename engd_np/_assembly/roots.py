"""Roots and fractional powers of an unknown that falls to zero.

A polynomial that approximates such a field dips below zero by its own error, and there its power is not finite. So
an argument that is only a little below zero counts as zero. One that is well below still makes a step too long.
"""

import numpy as np

from .._backend import HostArray
from .._geometry import Rule
from .._language import Call, Expression, Numeral, as_expression
from .program import Context, Program, rewritten
from .sampling import evaluate

_SLACK = 1e-3
"""This share of an argument's mean size is within the error of a success."""


def _is_root(node: Call) -> bool:
    exponent = node._args[-1]
    is_fraction = isinstance(exponent, Numeral) and exponent._value > 0 and not exponent._value.is_integer()
    return node._function is np.sqrt or (node._function is np.power and is_fraction)


def with_tolerant_roots(program: Program, rule: Rule, theta: HostArray, context: Context) -> Program:
    """Return an equation whose roots vanish just below zero. Their arguments' sizes are those at θ on this rule."""
    roots = list(filter(_is_root, program.evaluator.calls))
    if not roots:
        return program
    slacks: dict[Expression, float] = {}
    for root in roots:
        sizes = np.nan_to_num(abs(evaluate(Program(root._args[0], 0), rule, theta, context)), posinf=0.0)
        slacks[root] = _SLACK * float(np.average(sizes, weights=rule.measure))

    def tolerant(old: Expression, new: Expression) -> Expression:
        if old not in slacks:
            return new
        argument = new._args[0]
        return as_expression(np.where((argument <= 0) * (argument >= -slacks[old]), 0.0, new))

    return rewritten(program, tolerant)
