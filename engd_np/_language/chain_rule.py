"""The partial derivatives of one call, from autograd's own rules.

A rule is written in NumPy calls, so applying it to expressions gives an expression.
autograd thus differentiates each call once, when the problem is stated, and not again
at every iteration.
"""

from collections.abc import Callable
from typing import Any

import autograd.numpy  # noqa: F401  (registers the rules)
import numpy as np
from autograd.core import primitive_jvps, primitive_vjps
from autograd.tracer import trace_primitives_map

from .expressions import ONE, ZERO, Call, Expression, as_expression

STEP_FUNCTIONS = frozenset(
    {np.less, np.less_equal, np.greater, np.greater_equal, np.logical_and, np.logical_or, np.logical_not}
    | {np.logical_xor, np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.heaviside}
)


def _choice(first_wins: Any) -> tuple[Any, Any]:
    return np.where(first_wins, ONE, ZERO), np.where(first_wins, ZERO, ONE)


# Where autograd has no rule, or one that inspects shapes, overflows or is not finite at zero.
_OWN_RULES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda result, a, b: (1, 1),
    np.subtract: lambda result, a, b: (1, -1),
    np.positive: lambda result, a: (1,),
    np.power: lambda result, a, b: (b * a ** (b - 1), result * np.log(np.where(abs(a) > 0, a, ONE))),
    np.remainder: lambda result, a, b: (1, -np.floor(a / b)),
    np.absolute: lambda result, a: (np.sign(a),),
    np.tanh: lambda result, a: (1 - result**2,),
    np.cbrt: lambda result, a: (1 / (3 * result**2),),
    np.hypot: lambda result, a, b: (a / result, b / result),
    np.maximum: lambda result, a, b: _choice(a >= b),
    np.minimum: lambda result, a, b: _choice(a <= b),
}
_OWN_RULES |= {np.fmax: _OWN_RULES[np.maximum], np.fmin: _OWN_RULES[np.minimum], np.float_power: _OWN_RULES[np.power]}


def partial_derivative(call: Call, position: int) -> Expression:
    """∂ call / ∂ (its argument at this position)."""
    function, args = call._function, call._args
    if function in _OWN_RULES:
        return as_expression(_OWN_RULES[function](call, *args)[position])
    if function not in trace_primitives_map:
        import autograd.scipy.special  # noqa: F401  (slow to import)
    primitive = trace_primitives_map.get(function)
    if primitive in primitive_jvps:
        return as_expression(primitive_jvps[primitive]((position,), (ONE,), call, args, {}))
    if primitive in primitive_vjps and len(args) == 1:
        return as_expression(primitive_vjps[primitive]((0,), call, args, {})(ONE)[0])
    raise ValueError(f"autograd has no derivative of {function.__name__}; write it with other ufuncs")
