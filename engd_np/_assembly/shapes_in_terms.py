"""Comparisons that describe a ball, an ellipsoid or a half-plane, written again with `inside`.

Cells then follow that surface, however the comparison was worded.
"""

from collections.abc import Callable

import numpy as np

from .._backend import AS_GOOD_AS_ZERO, HostArray
from .._geometry import Bounds, Rule
from .._language import (
    Call,
    Domain,
    Ellipsoid,
    Expression,
    Inside,
    Numeral,
    Polygon,
    as_expression,
    coordinate,
    inside,
    is_pointwise,
    walk,
)
from .counts import is_same
from .evaluator import Site, given_values
from .points import plain_rule

_BELOW = {np.less: 1, np.less_equal: 1, np.greater: -1, np.greater_equal: -1}
"""The sign of left − right, if a comparison holds where that is negative."""
_PROBES = 64
"""A function that is a quadratic at so many random points is one, as it is made of sums, products and powers."""
_FAR = 8
"""A triangle that reaches so many half-widths along a line and behind it holds all of a square's part behind it."""
_ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.power}


def replaced(expression: Expression, new: Callable[[Expression], Expression | None]) -> Expression:
    """Return it with the nodes for which there is a `new` one. The formula of an `inside` stays as it is."""
    done: dict[Expression, Expression] = {}
    for node in walk([expression], lambda node: is_pointwise(node) and not isinstance(node, Inside)):
        if (found := new(node)) is not None:
            done[node] = found
        elif not isinstance(node, Inside) and any(arg in done for arg in node._args):
            done[node] = node._maker()(*(done.get(arg, arg) for arg in node._args))
    return done.get(expression, expression)


def _square_of(side: Expression) -> Expression | None:
    """Return that of a root or of a positive number."""
    if isinstance(side, Numeral):
        return as_expression(side * side) if side._value > 0 else None
    function, args = side._function if isinstance(side, Call) else None, side._args
    if function is np.hypot:
        first, second = (arg * arg if (square := _square_of(arg)) is None else square for arg in args)
        return as_expression(first + second)
    is_root = function is np.power and isinstance(args[1], Numeral) and args[1]._value == 0.5
    return args[0] if is_root or function is np.sqrt else None


def _quadratic(level: Expression, bounds: HostArray, names: list[str]) -> tuple[float, HostArray, HostArray] | None:
    """Return c, b and a, if it is c + b·ξ + a·ξ² where ξ runs from −1 to 1 over the bounds."""
    if not all(isinstance(node, Call) and node._function in _ARITHMETIC for node in walk([level]) if node._args):
        return None
    on_cube = np.random.default_rng(0).uniform(-1, 1, (len(names), _PROBES))
    points = bounds.mean(axis=1, keepdims=True) + np.ptp(bounds, axis=1, keepdims=True) / 2 * on_cube
    values = given_values(
        [level], Site.of(Rule.uniform(dict(zip(names, points, strict=True)))), lambda leaf: plain_rule(leaf._domain)
    )[level]
    if not np.isfinite(values).all():
        return None
    powers, rounding = np.vstack([np.ones(_PROBES), on_cube, on_cube**2]).T, AS_GOOD_AS_ZERO * abs(values).max()
    found = np.linalg.lstsq(powers, values)[0]
    if abs(powers @ found - values).max() > rounding:
        return None
    slopes, squares = np.where(abs(found) > rounding, found, 0.0)[1:].reshape(2, -1)
    return float(found[0]), slopes, squares


def _half_plane(constant: float, slopes: HostArray) -> HostArray:
    """Return the corners of a triangle that holds all of the square where the function is negative."""
    length = np.hypot(*slopes)
    across, along = slopes / length, slopes[::-1] * [1, -1] / length
    foot = -constant / length * across
    return np.array([foot + _FAR * along, foot - _FAR * along, foot - _FAR * across]).T


def _solid_of(comparison: Call, domain: Bounds) -> tuple[Domain, bool] | None:
    """Return a solid that a comparison's surface bounds, and whether it holds there."""
    names = [name for name in domain if name in comparison._free]
    left, right = comparison._args
    squares = _square_of(left), _square_of(right)
    level = left - right if squares[0] is None or squares[1] is None else squares[0] - squares[1]
    bounds = np.array([domain[name] for name in names])
    if not (found := _quadratic(_BELOW[comparison._function] * level, bounds, names)):
        return None
    (constant, slopes, bends), middles, halves = found, bounds.mean(axis=1), np.ptp(bounds, axis=1) / 2
    if len(names) == 2 and not bends.any() and slopes.all() and abs(constant) < abs(slopes).sum():
        corners = middles[:, None] + halves[:, None] * _half_plane(constant, slopes)
        return Polygon(**dict(zip(names, corners, strict=True))), True
    if not (bends * bends[0] > 0).all():
        return None
    centre = -slopes / (2 * bends)
    squared_axes = (bends @ centre**2 - constant) / bends
    if not (squared_axes > AS_GOOD_AS_ZERO**0.5).all():  # a smaller one has lost its digits in the fit
        return None
    places = dict(zip(names, (middles + halves * centre).tolist(), strict=True))
    return Ellipsoid((halves * np.sqrt(squared_axes)).tolist(), **places), bool(bends[0] > 0)


def without_solids(expression: Expression) -> Expression:
    """Return it with a foreign coordinate for each `inside`. A search for features then passes over those."""
    return replaced(expression, lambda node: coordinate(f"in {id(node)}") if isinstance(node, Inside) else None)


def with_solids(expression: Expression, bounds: Bounds) -> Expression:
    """Return it with `inside` for each such comparison in these coordinates. Those on one surface share a solid."""
    solids: list[Domain] = []

    def as_inside(node: Expression) -> Expression | None:
        is_comparison = isinstance(node, Call) and node._function in _BELOW and not isinstance(node, Inside)
        if not is_comparison or node._varies or len(node._free) < 2 or not node._free <= set(bounds):
            return None
        assert isinstance(node, Call)
        if not (found := _solid_of(node, bounds)):
            return None
        solid, holds = found
        solids.append(solid)
        condition = inside(next(known for known in solids if is_same(known, solid)))
        return condition if holds else ~condition

    return replaced(expression, as_inside)
