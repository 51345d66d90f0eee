"""Sums into repeated places on a GPU, in an order that is the same in every run.

`cupy.add.at` adds atomically, in whichever order the threads arrive. Its rounding then differs from run to run,
and a resumed solve would part from the whole one.
"""

from typing import Any

import numpy as np


def add_in_order(total: Any, index: Any, values: Any) -> None:
    """total[index] += values, where `index` is a host array of places, or a tuple of them for the first axes.

    The values for one place are added in pairs, then those sums in pairs, and so on.
    """
    arrays = np.broadcast_arrays(*(index if isinstance(index, tuple) else [index]))
    indexed, others = total.shape[: len(arrays)], total.shape[len(arrays) :]
    places = np.ravel_multi_index(arrays, indexed, mode="wrap").ravel()
    if not len(places):
        return
    order = np.argsort(places, kind="stable")
    places, values = places[order], values.reshape(len(places), *others)[order]
    while True:
        is_second = (np.arange(len(places)) - places.searchsorted(places)) % 2 == 1
        if not is_second.any():
            break
        seconds, kept = np.flatnonzero(is_second), np.flatnonzero(~is_second)
        values[seconds - 1] += values[seconds]
        places, values = places[kept], values[kept]
    total[np.unravel_index(places, indexed)] += values
