"""A functional's second derivative. One that sums over samples is block diagonal, and takes a few products."""

from typing import Any, NamedTuple

import numpy as np
from autograd.extend import vspace

from .._backend import Array, Backend, Indices
from .probing import ROUNDING, irregular
from .rules import pullback
from .tape import Tape, ancestry, backward, forward

Partition = list[Indices]
"""The blocks, by size. For each size, a matrix with the entries of one block in each row."""


class Hessian(NamedTuple):
    """f′ and f″ at one point."""

    tape: Tape

    @classmethod
    def at(cls, functional: Any, rho: Array, backend: Backend) -> "Hessian":
        def gradient(values: Array) -> Any:
            value, pull = pullback(functional, values)
            return pull(vspace(value).ones())

        return cls(Tape(gradient, rho, backend))

    @property
    def slope(self) -> Array:
        return self.tape.values[0]

    def times(self, vector: Array) -> Array:
        (end,), backend = self.tape.outputs, self.tape.backend
        if end is None:
            return backend.xp.zeros(len(vector))
        with backend.guard():
            try:
                product: Array = forward(ancestry([end]), {self.tape.theta: vector})[end]
            except NotImplementedError:
                product = backward(ancestry([end]), [(end, vector)], self.tape.theta)
        return product

    def partition(self, largest: int) -> Partition | None:
        """Return None if a block is larger than `largest`.

        A NaN spreads to its own block alone. So a binary search, in all blocks at once, finds each one's least index.
        """
        backend, indices = self.tape.backend, np.arange(len(self.slope))
        least = np.zeros_like(indices)
        for digit in reversed(range(int(indices[-1]).bit_length())):
            is_chosen = indices >> digit == least >> digit
            product = self.times(backend.asarray(np.where(is_chosen, np.nan, 0.0)))
            least[~(np.isnan(backend.to_host(product)) | is_chosen)] += 1 << digit
        order = np.argsort(least, kind="stable")
        _, starts, sizes = np.unique(least[order], return_index=True, return_counts=True)
        if sizes.max() > largest:
            return None
        partition = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
        return partition if self.blocks(partition) else None

    def blocks(self, partition: Partition) -> list[Array] | None:
        """Return a stack of blocks for each size, or None if f″ has entries outside them."""
        backend, size = self.tape.backend, len(self.slope)
        blocks = [backend.xp.empty((*members.shape, members.shape[1])) for members in partition]
        for place in range(partition[-1].shape[1]):
            groups = [pair for pair in zip(partition, blocks, strict=True) if place < pair[0].shape[1]]
            chosen = np.zeros(size)
            chosen[np.concatenate([members[:, place] for members, _ in groups])] = 1.0
            product = self.times(backend.asarray(chosen))
            for members, stack in groups:
                stack[:, :, place] = product[members]

        probe = backend.asarray(irregular(size))
        product = self.times(probe)
        for members, stack in zip(partition, blocks, strict=True):
            terms = stack * probe[members][:, None]
            if not bool(abs(terms.sum(axis=2) - product[members]).max() <= ROUNDING * abs(terms).max()):
                return None
        return blocks
