"""Several stacks of matrices in one vector, so that one call can add to any of them.

One large allocation also costs far less than many small ones, as the system then gives it large pages.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from .._backend import PADDING, Array, Backend, Indices, as_slice

_NOWHERE = -(2**60)
"""Whatever place is added to it, the sum stays negative."""


def starts_of(shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """Return where each stack begins in a storage, and then where the last one ends."""
    return list(accumulate(map(prod, shapes), initial=0))


class Storage:
    """Stacks of these shapes, which are zero at first. The vector ends in a spare entry, for what is only padding."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], backend: Backend) -> None:
        starts = starts_of(shapes)
        self.vector = backend.xp.zeros(starts[-1] + 1)
        spans = zip(pairwise(starts), shapes, strict=True)
        self.stacks = [self.vector[start:stop].reshape(shape) for (start, stop), shape in spans]


class Scatter:
    """It adds the `chosen` matrices of a stack into a storage, in places that don't overlap.

    Entry (i, j) of the k-th goes to the place `rows[k, i] + columns[k, j]`, unless either of those is `PADDING`.
    """

    def __init__(self, chosen: Indices, rows: Indices, columns: Indices, backend: Backend) -> None:
        self._backend = backend
        selection = as_slice(chosen)
        self.chosen = selection if isinstance(selection, slice) else backend.indices(chosen)
        self._rows = backend.indices(np.where(rows == PADDING, _NOWHERE, rows)[:, :, None])
        self._columns = backend.indices(np.where(columns == PADDING, _NOWHERE, columns)[:, None])

    def add(self, storage: Storage, matrices: Array) -> None:
        """`matrices` are the chosen ones alone."""
        places = (self._rows + self._columns).reshape(-1)
        self._backend.xp.maximum(places, PADDING, out=places)
        self._backend.add_once(storage.vector, places, matrices.reshape(-1))
