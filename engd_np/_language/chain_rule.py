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

STEP_FUNCTIONS = frozenset(
    {np.less, np.less_equal, np.greater, np.greater_equal, np.logical_and, np.logical_or, np.logical_not}
    | {np.logical_xor, np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.heaviside}
)


def nonzero(a: Any) -> Any:
    """Return a, but 1 for 0. It only stands beside a factor that vanishes there, so it counts as no jump."""
    return a + (a == 0)


def modulus(real: Any, imag: Any) -> Any:
    return (real * real + imag * imag) ** 0.5


def _choice(first_wins: Any) -> tuple[Any, Any]:
    return np.where(first_wins, 1, 0), np.where(first_wins, 0, 1)


# Where autograd has no rule, or one that inspects shapes, overflows or is not finite at zero.
_OWN_RULES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda result, a, b: (1, 1),
    np.subtract: lambda result, a, b: (1, -1),
    np.positive: lambda result, a: (1,),
    nonzero: lambda result, a: (1,),
    np.power: lambda result, a, b: (b * a ** (b - 1), result * np.log(a._through(nonzero))),
    np.remainder: lambda result, a, b: (1, -np.floor(a / b)),
    np.absolute: lambda result, a: (np.sign(a),),
    np.tanh: lambda result, a: (1 - result**2,),
    np.logaddexp: lambda result, a, b: ((1 + np.tanh((a - b) / 2)) / 2, (1 - np.tanh((a - b) / 2)) / 2),
    np.cbrt: lambda result, a: (1 / (3 * result**2),),
    np.hypot: lambda result, a, b: (a / result, b / result),
    modulus: lambda result, a, b: (a / result._through(nonzero), b / result._through(nonzero)),
    np.maximum: lambda result, a, b: _choice(a >= b),
    np.minimum: lambda result, a, b: _choice(a <= b),
}
_OWN_RULES |= {np.fmax: _OWN_RULES[np.maximum], np.fmin: _OWN_RULES[np.minimum], np.float_power: _OWN_RULES[np.power]}


def partial_derivative(function: Any, result: Any, args: tuple[Any, ...], position: int, one: Any) -> Any:
    """Return ∂ result / ∂ args[position], where result = function(*args) and `one` is the expression 1."""
    if function in _OWN_RULES:
        return _OWN_RULES[function](result, *args)[position]
    if function.__name__ in ("jv", "yv", "yn") and position == 1:  # Bessel's, whose orders autograd can't take
        return (function(args[0] - 1, args[1]) - function(args[0] + 1, args[1])) / 2
    if function not in trace_primitives_map:
        import autograd.scipy.special  # noqa: F401  (slow to import)
    primitive = trace_primitives_map.get(function)
    if primitive in primitive_jvps:
        return primitive_jvps[primitive]((position,), (one,), result, args, {})
    if primitive in primitive_vjps and len(args) == 1:
        return primitive_vjps[primitive]((0,), result, args, {})(one)[0]
    raise ValueError(f"autograd has no derivative of {function.__name__}; write it with other ufuncs")
