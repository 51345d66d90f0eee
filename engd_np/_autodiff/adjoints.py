"""Adjoints that travel with their owners: for each entry, the one row that it affects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, Indices

NOBODY = -1
"""The owner of an entry that affects no row. Its weight is zero."""


class NotRowwiseError(Exception):
    """The rows share too much for one pass to pay."""


class Adjoint(NamedTuple):
    weights: Array
    owners: Indices
    """They broadcast to the weights."""

    def split(self, axes: Sequence[int], backend: Backend) -> Iterator["Adjoint"]:
        """Yield adjoints that add up to it, and whose owners don't vary along these axes."""
        shape = [size if axis in axes else 1 for axis, size in enumerate(self.owners.shape)]
        for index in np.ndindex(*shape):
            mask = np.zeros(shape)
            mask[index] = 1.0
            chosen = tuple(slice(at, at + 1) if axis in axes else slice(None) for axis, at in enumerate(index))
            yield Adjoint(self.weights * backend.asarray(mask), self.owners[chosen]) if axes else self


def compact(owners: Indices) -> Indices:
    """Return them with a length of 1 on each axis along which they are constant."""
    for axis in np.argsort(owners.shape, kind="stable"):
        common = owners.max(axis=axis, keepdims=True, initial=NOBODY)
        if ((owners == common) | (owners == NOBODY)).all():
            owners = common
    return owners
