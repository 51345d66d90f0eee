"""The subexpressions whose steep change marks a narrow feature of a formula."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .._backend import HostArray
from .._language import STEP_FUNCTIONS, ZERO, Call, Expression, Numeral, Tabulated, apply, is_pointwise, is_table, walk

_KINKS = {np.absolute, np.fabs}
_CHOICES = {np.maximum, np.minimum, np.fmax, np.fmin}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal}
_SWITCHES = STEP_FUNCTIONS | _KINKS | _CHOICES | {np.remainder}
_GENTLE = {np.add, np.subtract, np.multiply, np.negative, np.positive, np.square, np.sin, np.cos, np.where}
"""They make no narrow feature of their own."""
_LOGICAL = {np.logical_and, np.logical_or, np.logical_not, np.logical_xor}
"""They switch only where their arguments do."""
_GENTLE_POWER = 16
"""Up to this power, a root or a polynomial is nowhere steep enough to hide."""
_GENTLE_DEGREE = _GENTLE_POWER**2
"""Gentle powers and products can be nested. Beyond this degree in all, they too may make a narrow peak."""


@dataclass(frozen=True, eq=False)
class _PieceNumber:
    """The number of the piece between these places."""

    places: HostArray

    def __call__(self, values: HostArray) -> HostArray:
        return np.where(np.isnan(values), np.nan, self.places.searchsorted(values))


def is_rough(node: Expression) -> bool:
    """Return whether it may have a jump or a kink."""
    return is_table(node) or (isinstance(node, Call) and node._function in _SWITCHES)


def is_switch(gauge: Call) -> bool:
    """Return whether it is constant but for its jumps."""
    return gauge._function in STEP_FUNCTIONS or isinstance(gauge._function, _PieceNumber)


def _gauges_of_call(call: Call) -> Iterator[Expression]:
    function, first, last = call._function, call._args[0], call._args[-1]
    if isinstance(call, Tabulated):
        yield from (call, call._partial(0))  # a spike on a slope shows in the derivative
        if len(call._function.breaks):
            yield apply(_PieceNumber(call._function.breaks), first)
    elif function in _KINKS:
        yield apply(np.greater, first, 0)
    elif function in _CHOICES:
        yield apply(np.greater, first, last)
    elif function is np.remainder:
        yield apply(np.floor_divide, first, last)
    elif function is np.logaddexp:
        yield apply(np.tanh, first - last)
    elif function is np.divide:
        yield apply(np.reciprocal, last)
    elif function is np.power and isinstance(last, Numeral) and 0 < last._value <= _GENTLE_POWER:
        return
    elif function not in _GENTLE | _LOGICAL | {np.sqrt}:
        yield call


def _degree(call: Call, degrees: Mapping[Expression, float]) -> float:
    """Return its degree as a polynomial in its leaves and in all other functions."""
    function, of_args = call._function, [degrees.get(arg, float(bool(arg._free))) for arg in call._args]
    if function is np.multiply:
        return sum(of_args)
    if function is np.square:
        return 2 * of_args[0]
    if function is np.power and isinstance(exponent := call._args[-1], Numeral):
        return abs(exponent._value) * of_args[0]
    return max(of_args) if function in (np.add, np.subtract, np.negative) else 1.0


def gauges_of(expressions: Iterable[Expression]) -> list[Call]:
    """Return those that vary with a coordinate."""
    gauges, degrees = list[Expression](), dict[Expression, float]()
    for call in walk(expressions, is_pointwise):
        if isinstance(call, Call) and call._free:
            gauges += _gauges_of_call(call)
            degrees[call] = _degree(call, degrees)
            if degrees[call] > _GENTLE_DEGREE and call._function in (np.multiply, np.square, np.power):
                gauges.append(call)
    return [gauge for gauge in dict.fromkeys(gauges) if isinstance(gauge, Call) and gauge._free]


def excess_of(gauge: Call) -> Expression:
    """Return the difference of a comparison's sides. Any other gauge has zero."""
    return gauge._args[0] - gauge._args[1] if gauge._function in _COMPARISONS else ZERO


def by_depth(gauge: Call) -> list[Call]:
    """Return for a comparison how far it is on either side of its switch, and any other gauge as it is.

    In many dimensions, boxes that follow the rim of a small region touch it only with their corners. Its depth leads
    them into it.
    """
    if gauge._function not in _COMPARISONS:
        return [gauge]
    excess = excess_of(gauge)
    return [depth for side in (np.minimum, np.maximum) if isinstance(depth := apply(side, excess, 0), Call)]
