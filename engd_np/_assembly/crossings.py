"""The places along a line at which a formula may hide a narrow feature between the points that have been looked at.

A peak like exp(−s²) or 1/(1 + s²), and a band like |s| < 1, sit where some s passes through zero. That shows as a
change of sign however narrow the feature is, and whether s is made of coordinates or of unknowns.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._language import Call, Constant, Data, Expression, Integral, is_pointwise, walk
from .features import COMPARISONS

_GENTLE = {np.add, np.subtract, np.multiply, np.negative, np.positive, np.square, np.sin, np.cos}
"""They can't make a narrow feature of a broad one."""
_SECANTS = 6
"""So many steps find the zero of a function that is resolved, and so nearly straight, to its last digits."""
_DISTANCES = 0.2 ** np.arange(1, 14)
"""As shares of the gap between two places. One of them suits a feature of any width down to 1e-9 of that."""
_SAMPLES, _ABOVE_ROUNDING = 3, 100
"""The largest of so many samples of a rounding error is hardly ever too small by this factor."""


def _sharpened(call: Call) -> tuple[Expression, ...]:
    """Return the arguments of which a call may make a narrow feature."""
    exponent = call._args[-1]
    is_whole = isinstance(exponent, Constant) and exponent._value > 0 and exponent._value.is_integer()
    if call._function in _GENTLE or (call._function is np.power and is_whole):
        return ()
    if call._function in COMPARISONS:
        return (call._args[0] - call._args[1],)
    if call._function is np.where:
        return call._args[:1]
    return call._args[1:] if call._function is np.divide else call._args


def telltales(equations: Iterable[Expression]) -> list[Expression]:
    """Return the sums and the plain variables inside all such arguments. Products vanish only where those do."""
    calls = [node for node in walk(equations, is_pointwise) if isinstance(node, Call)]
    found = []
    for node in walk((argument for call in calls for argument in _sharpened(call)), is_pointwise):
        is_sum = not isinstance(node, Call) or node._function in (np.add, np.subtract)
        if is_sum and (node._free or node._varies) and not isinstance(node, Data | Integral):
            found.append(node)
    return found


class Suspects(NamedTuple):
    places: HostArray
    weights: HostArray
    """Each one's distance from its zero, as a share of the gap. A residual there counts by this, as it is so narrow."""


NO_SUSPECTS = Suspects(np.zeros(0), np.zeros(0))


def suspects(values_at: Callable[[HostArray], HostArray], places: HostArray) -> Suspects:
    """Return places ever nearer to each zero that some functions have between these rising places.

    `values_at` gives functions × places.
    """
    values = values_at(places)
    functions, gaps = np.nonzero(values[:, :-1] * values[:, 1:] < 0)
    if not len(gaps):
        return NO_SUSPECTS
    low, high = places[gaps], places[gaps + 1]
    before, zeros = low, high
    last, present = values[functions, gaps], values[functions, gaps + 1]
    for _ in range(_SECANTS):
        step = np.nan_to_num(present * (zeros - before) / (present - last), posinf=0.0, neginf=0.0)
        before, zeros = zeros, np.clip(zeros - step, low, high)
        last, present = present, values_at(zeros)[functions, np.arange(len(zeros))]
    beside = zeros[:, None] + (high - low)[:, None] * np.append(_DISTANCES, -_DISTANCES)
    return Suspects(np.clip(beside, places[0], places[-1]).ravel(), np.tile(_DISTANCES, 2 * len(zeros)))


def beyond_rounding(residuals_at: Callable[[HostArray], tuple[HostArray, HostArray]], places: HostArray) -> HostArray:
    """Return residuals at these places, or zero where they may be rounding, as beside the zero of s/(eˢ − 1).

    `residuals_at` gives their values and a random sample of their rounding errors, each with places on its last axis.
    """
    values, rounding = (
        found.reshape(*found.shape[:-1], _SAMPLES, len(places)) for found in residuals_at(np.tile(places, _SAMPLES))
    )
    residuals = np.nan_to_num(values[..., 0, :], posinf=0.0, neginf=0.0)
    return np.where(abs(residuals) > _ABOVE_ROUNDING * abs(rounding).max(axis=-2), residuals, 0.0)
