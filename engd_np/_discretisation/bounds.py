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
    """As theta0 is nested, or as one flat vector."""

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


def as_bounds(given: Any, start: HostArray, nesting: Nesting, backend: Backend, takes_pairs: bool) -> Bounds | None:
    """(low, high) or SciPy's `Bounds`. If it `takes_pairs`, a (low, high) for each entry is the first reading."""
    if given is None:
        return None
    given = (given.lb, given.ub) if hasattr(given, "lb") else backend.from_user(given)
    items = list(given) if isinstance(given, list | tuple | np.ndarray) and np.iterable(given) else []
    is_pair = [hasattr(item, "__len__") and not isinstance(item, Mapping) and len(item) == 2 for item in items]
    readings = [items] if len(items) == 2 else []
    if takes_pairs and len(items) == len(start) and all(is_pair):
        readings.insert(0, [[item[side] for item in items] for side in (0, 1)])
    if not readings:
        pairs = ", or a (low, high) for each entry of theta0" * takes_pairs
        raise ValueError(f"bounds must be (low, high), each a number or shaped like theta0{pairs}, not {given!r:.60}")
    errors = []
    for low, high in readings:
        try:
            bounds = _checked(low, high, start, nesting, backend)
        except ValueError as error:
            errors.append(error)
        else:
            return bounds if np.isfinite(bounds).any() else None
    raise errors[0]
