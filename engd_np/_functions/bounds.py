"""`bounds=`, in the forms that SciPy takes."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .._backend import Backend, HostArray
from .._checks import real_bounds
from .._nesting import Nesting

Bounds = tuple[HostArray, HostArray]


def _side(side: Any, what: str, missing: float, nesting: Nesting, backend: Backend) -> HostArray:
    """Read bounds that are nested as theta0 is, or one flat vector."""

    def leaf(values: Any, name: str) -> HostArray:
        return real_bounds(backend.from_user(values), name, missing)

    try:
        return nesting.flat(side, what, leaf, broadcasts=True)
    except ValueError:
        with suppress(ValueError, TypeError):
            return Nesting("array", (nesting.size,)).flat(side, what, leaf)
        raise


def _checked(low: Any, high: Any, start: HostArray, nesting: Nesting, backend: Backend) -> Bounds:
    side = partial(_side, nesting=nesting, backend=backend)
    low, high = side(low, "the lower bound", -np.inf), side(high, "the upper bound", np.inf)
    for at in np.flatnonzero(low > high):
        raise ValueError(f"at index {at} the lower bound {low[at]:g} exceeds the upper bound {high[at]:g}")
    for at in np.flatnonzero((start < low) | (start > high)):
        raise ValueError(
            f"theta0 is outside its bounds at index {at}: {start[at]:g} is not in [{low[at]:g}, {high[at]:g}]"
        )
    return low, high


def _readings(given: Any, size: int, takes_pairs: bool) -> list[tuple[Any, Any]]:
    """Return each (low, high) that it could mean."""
    if hasattr(given, "lb"):
        return [(given.lb, given.ub)]
    items = list(given) if isinstance(given, list | tuple | np.ndarray) and np.iterable(given) else []
    are_pairs = all(hasattr(item, "__len__") and not isinstance(item, Mapping) and len(item) == 2 for item in items)
    readings = []
    if takes_pairs and len(items) == size and are_pairs:
        readings.append(([low for low, _ in items], [high for _, high in items]))
    if len(items) == 2:
        readings.append((items[0], items[1]))
    if not readings:
        pairs = ", or a (low, high) for each entry of theta0" if takes_pairs else ""
        raise ValueError(f"bounds must be (low, high), each a number or shaped like theta0{pairs}, not {given!r:.60}")
    return readings


def as_bounds(given: Any, start: HostArray, nesting: Nesting, backend: Backend, takes_pairs: bool) -> Bounds | None:
    """Read (low, high), SciPy's `Bounds`, or, if it `takes_pairs`, a (low, high) for each entry of θ.

    With two parameters, two pairs can be read either way. The start decides, and where it can't, they are refused.
    """
    if given is None:
        return None
    fitting, errors = [], []
    for low, high in _readings(backend.from_user(given), len(start), takes_pairs):
        try:
            fitting.append(_checked(low, high, start, nesting, backend))
        except ValueError as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    if not np.array_equal(fitting[0], fitting[-1]):
        by_entry, by_side = (f"Bounds({low.tolist()}, {high.tolist()})" for low, high in fitting)
        raise ValueError(
            f"bounds={given!r:.60} could be a (low, high) for each parameter, which is {by_entry}, or all lows and "
            f"all highs, which is {by_side}; give the one that you mean as scipy.optimize.Bounds"
        )
    return fitting[0] if np.isfinite(fitting[0]).any() else None
