"""Interval arithmetic: the least and the greatest value that an expression can take over each of many boxes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray
from .._language import Call, Expression, Numeral, Tabulated


class Enclosure(NamedTuple):
    """Each end is a number, or has one for each box. It is NaN where the expression has no value."""

    low: Any
    high: Any


def hull(values: HostArray) -> Enclosure:
    """Return the enclosure of values that have the boxes on their last axis."""
    axes = tuple(range(values.ndim - 1))
    return Enclosure(np.fmin.reduce(values, axis=axes), np.fmax.reduce(values, axis=axes))


def _turns(function: Any, low: HostArray, high: HostArray) -> list[HostArray]:
    """Return the first places above `low` at which a function turns or has a pole. For most, that is only zero."""
    if function not in (np.sin, np.cos, np.tan):
        return [np.zeros(1)]
    shift = 0.0 if function is np.cos else 0.5
    first = (np.ceil(low / np.pi - shift) + shift) * np.pi
    return [first, first + np.pi]


def _at_extremes(function: Any, operands: list[Enclosure]) -> Enclosure:
    """Enclose a function that is monotone in each argument between its turns, by trying those and the ends."""
    grids = []
    for axis, (low, high) in enumerate(operands):
        if low is high:
            grids.append(low)
            continue
        turns = [np.minimum(np.maximum(turn, low), high) for turn in _turns(function, low, high)]
        places = np.array([low, high, *turns])
        grids.append(places.reshape(len(places), *(1,) * axis, -1))
    return hull(np.atleast_1d(function(*grids) * 1.0))


def _of_table(node: Tabulated, argument: Enclosure) -> Enclosure:
    """A spline knows its own extremes: they are at the ends, or among the places that outline its pieces."""
    spline = node._function
    low, high = np.atleast_1d(*argument)
    places, values = spline.outline
    runs = np.column_stack([places.searchsorted(low), places.searchsorted(high)])
    padded, is_empty = np.append(values, np.nan), runs[:, 0] >= runs[:, 1]
    inside = [np.where(is_empty, np.nan, end.reduceat(padded, runs.ravel())[::2]) for end in (np.fmin, np.fmax)]
    return hull(np.array([spline(low), spline(high), *inside]))


def _of_remainder(dividend: Enclosure, divisor: Enclosure) -> Enclosure:
    turns = _at_extremes(np.floor_divide, [dividend, divisor])
    within = _at_extremes(np.remainder, [dividend, divisor])
    wraps = turns.low < turns.high
    return Enclosure(
        np.where(wraps, np.minimum(divisor.low, 0), within.low),
        np.where(wraps, np.maximum(divisor.high, 0), within.high),
    )


def _of_call(call: Call, operands: list[Enclosure]) -> Enclosure:
    function, first, last = call._function, operands[0], operands[-1]
    if isinstance(call, Tabulated):
        return _of_table(call, first)
    if function is np.add:
        return Enclosure(first.low + last.low, first.high + last.high)
    if function is np.subtract:
        return Enclosure(first.low - last.high, first.high - last.low)
    if function is np.multiply and call._args[0] is call._args[1]:
        return _at_extremes(np.square, [first])
    if function is np.remainder:
        return _of_remainder(first, last)
    return _at_extremes(function, operands)


def enclose(nodes: Iterable[Expression], enclosures: dict[Expression, Enclosure]) -> None:
    """Add those of numbers and calls, which come after their arguments, to those of all other nodes."""
    for node in nodes:
        if isinstance(node, Numeral):
            enclosures[node] = Enclosure(node._value, node._value)
        elif isinstance(node, Call):
            enclosures[node] = _of_call(node, [enclosures[arg] for arg in node._args])
