"""The derivative of one recorded call, from autograd's rules."""

from collections.abc import Callable
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.core import add_outgrads, backward_pass, primitive_jvps, primitive_vjps
from autograd.extend import VJPNode, VSpace, primitive, vspace
from autograd.tracer import getval, isbox, new_box, trace_stack

from .._backend import AMPLIFIED_ROUNDING

Args = tuple[Any, ...]
Maps = dict[int, Callable[[Any], Any]]

_INNER_TOLERANCE = 1e-4
"""A rule may run a solver of its own, as that of `odeint` does."""


@primitive  # type: ignore[untyped-decorator]
def _one_minus_square(a: Any) -> Any:
    result = -a
    result *= a
    result += 1
    return result


def _power(result: Any, a: Any, b: Any) -> Any:
    if isinstance(b, int | float):
        return float(b) if b in (0, 1) else b * (a if b == 2 else a ** (b - 1))
    return b * a ** anp.where(b != 0, b - 1, 1.0)


# autograd's rules for these would multiply by ones, overflow, or leave more calls to differentiate again.
_PARTIALS: dict[Any, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda *_: 1.0,) * 2,
    VSpace.add.fun: (lambda *_: 1.0,) * 3,
    np.subtract: (lambda *_: 1.0, lambda *_: -1.0),
    np.negative: (lambda *_: -1.0,),
    np.multiply: (lambda result, a, b: b, lambda result, a, b: a),
    np.divide: (lambda result, a, b: np.divide(1.0, b), lambda result, a, b: -result / b),
    np.power: (_power,),
    np.exp: (lambda result, a: result,),
    np.sin: (lambda result, a: anp.cos(a),),
    np.cos: (lambda result, a: -anp.sin(a),),
    np.tanh: (lambda result, a: _one_minus_square(result),),
    _one_minus_square.fun: (lambda result, a: -2 * a,),
}
_JOINS = {anp.array_from_args.fun: 2, anp.concatenate_args.fun: 1}
"""Each has the position of its first array."""


def shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def is_real_array(value: Any) -> bool:
    return isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"


def is_elementwise(function: Any, result: Any, args: Args) -> bool:
    raw = function.fun
    is_known = raw is np.where or raw in _PARTIALS or (isinstance(raw, np.ufunc) and raw.signature is None)
    return is_known and is_real_array(result) and not any(map(_is_list_or_complex, args))


def _is_list_or_complex(value: Any) -> bool:
    return value.dtype.kind == "c" if hasattr(value, "dtype") else isinstance(value, list | tuple | complex)


def is_basic(index: Any) -> bool:
    return all(
        type(part) in (int, slice, type(None), type(...)) for part in (index if type(index) is tuple else [index])
    )


def spread(value: Any, like: Any) -> Any:
    return value if shape_of(value) == shape_of(like) else value + vspace(like).zeros()


def partial_derivative(function: Any, position: int, result: Any, args: Args) -> Any:
    """Return that of an elementwise call. It broadcasts to the result."""
    partials = _PARTIALS.get(function.fun, ())
    if position < len(partials):
        return partials[position](result, *args)
    ones = vspace(result).ones()
    args = (*args[:position], spread(args[position], result), *args[position + 1 :])
    if function in primitive_vjps:
        return vjp(function, position, ones, result, args, {})
    return jvp(function, {position: ones}, result, args, {}, {})


def vjp(function: Any, position: int, weights: Any, result: Any, args: Args, options: dict[str, Any]) -> Any:
    if function.__name__ == "__getitem__" and is_basic(args[1]) and hasattr(result, "shape") and not isbox(weights):
        scattered = vspace(args[0]).zeros()  # many times faster than autograd's rule, which allows for repeats
        scattered[args[1]] = weights
        return scattered
    if function not in primitive_vjps:
        raise NotImplementedError(f"{function.__name__} has no reverse rule")
    (pulled,) = primitive_vjps[function]((position,), result, args, options)(weights)
    return add_outgrads(None, pulled)[0]  # which makes a sparse one dense


def jvp(function: Any, moves: dict[int, Any], result: Any, args: Args, options: dict[str, Any], kept: Maps) -> Any:
    """`moves` are the tangents of some arguments, by position. Rules that had to be derived are `kept`."""
    if first := _JOINS.get(function.fun):
        filled = (moves[at] if at in moves else anp.zeros_like(arg) for at, arg in enumerate(args[first:], first))
        return function(*args[:first], *filled)
    total = None
    for position, move in moves.items():
        try:
            change = primitive_jvps[function]((position,), (move,), result, args, options)
        except KeyError:
            if position not in kept:
                kept[position] = _transposed(function, position, result, args, options)
            change = kept[position](move)
        total = change if total is None else vspace(change).add(total, change)
    return total


def pullback(function: Callable[[Any], Any], at: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return a function's value, and the map from weights on that to a gradient.

    autograd's `make_vjp` does the same, but warns of a constant function, and no thread can filter a warning for
    itself alone.
    """
    with trace_stack.new_trace() as level:
        result = function(new_box(at, level, VJPNode.new_root()))
    if isbox(result) and result._trace == level:
        return result._value, lambda weights: backward_pass(weights, result._node)
    return result, lambda weights: vspace(at).zeros()


def _transposed(function: Any, position: int, result: Any, args: Args, options: dict[str, Any]) -> Callable[[Any], Any]:
    """Derive a forward rule from the reverse one, if autograd can see into that."""

    def reverse(weights: Any) -> Any:
        return vjp(function, position, weights, result, args, options)

    space, failure = vspace(result), NotImplementedError(f"{function.__name__} has no forward rule")
    try:
        _, forward = pullback(reverse, space.zeros())
        value, arg = getval(result), getval(args[position])
        if is_real_array(value) and is_real_array(arg):
            weights, move = 2 + anp.cos(value), 2 + anp.sin(arg)  # any that are positive and uneven
            if not are_adjoint(weights, getval(forward(move)), getval(reverse(weights)), move, _INNER_TOLERANCE):
                raise failure
    except (TypeError, ValueError, AttributeError) as error:
        raise failure from error
    return forward


def are_adjoint(weights: Any, change: Any, pulled: Any, move: Any, tolerance: float = AMPLIFIED_ROUNDING) -> bool:
    """Return whether w·(Jv) = (Jᵀw)·v, unless they aren't finite."""
    left, right = weights * change, pulled * move
    return not bool(abs(anp.sum(left) - anp.sum(right)) > tolerance * (anp.sum(abs(left)) + anp.sum(abs(right))))


def has_forward_rule(function: Any) -> bool:
    return function in primitive_jvps
