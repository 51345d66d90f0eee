"""Nested dissection: the order in which to eliminate the unknowns of a sum of small dense blocks (George, 1973).

The blocks are parted in two along a coordinate, again and again. An unknown is eliminated in the smallest part that
holds all its blocks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import HostArray, Indices

_SMALL_FRONT = 160
"""A front of so many unknowns takes less time in LAPACK than two would in Python."""
_BALANCE = 0.7
"""A separator counts over the product of its two sides' sizes to this power, so that neither is next to nothing."""


class Separator(NamedTuple):
    """One front of the elimination. It takes either blocks, or what the two fronts before it have left."""

    pivots: Indices
    """The unknowns that it eliminates."""
    border: Indices
    """The others that those are coupled with, in the order of their own elimination."""
    blocks: Sequence[int]


class Dissection:
    """Each block has its `unknowns` and its place, which is a row of `centres`."""

    def __init__(self, unknowns: Sequence[Indices], centres: HostArray, size: int) -> None:
        self.unknowns = unknowns
        self.size = size
        self._centres = centres
        self._fronts: list[Separator] = []
        owners = np.repeat(np.arange(len(unknowns)), list(map(len, unknowns)))
        entries = np.concatenate(unknowns)
        self._counts = np.bincount(entries, minlength=size)
        order = np.argsort(entries, kind="stable")
        self._dissect(np.arange(len(unknowns)), entries[order], owners[order])

        # Sorted by their first blocks, the unknowns that any earlier front holds come in long runs.
        block_ranks = np.argsort([block for front in self._fronts for block in front.blocks])
        firsts = np.full(size, len(unknowns))
        np.minimum.at(firsts, entries, block_ranks[owners])
        all_pivots = [front.pivots[np.argsort(firsts[front.pivots], kind="stable")] for front in self._fronts]
        ranks = np.zeros(size, dtype=np.intp)
        ranks[np.concatenate(all_pivots)] = np.arange(sum(map(len, all_pivots)))
        self.fronts = [
            Separator(pivots, border[np.argsort(ranks[border])], blocks)
            for pivots, (_, border, blocks) in zip(all_pivots, self._fronts, strict=True)
        ]
        """In the order of elimination."""

    def _first_half(self, blocks: Indices, owners: Indices, starts: Indices) -> np.ndarray:
        """Mark the blocks before the best cut. The `owners` of each unknown follow each other from its start on."""
        count = len(blocks)
        sizes = np.arange(1, count)
        best_score, is_first = np.inf, np.arange(count) < count // 2
        for places in self._centres[blocks].T:
            ranks = np.argsort(np.argsort(places, kind="stable"))
            of_entries = ranks[owners]
            opened = np.bincount(np.minimum.reduceat(of_entries, starts), minlength=count)
            closed = np.bincount(np.maximum.reduceat(of_entries, starts), minlength=count)
            scores = np.cumsum(opened - closed)[:-1] / (sizes * (count - sizes)) ** (2 * _BALANCE)
            if scores.min() < best_score:
                best_score, is_first = scores.min(), ranks <= scores.argmin()
        return is_first

    def _dissect(self, blocks: Indices, entries: Indices, owners: Indices) -> None:
        """Add the fronts of some blocks. Their `entries` are sorted, and the `owners` count within these blocks."""
        starts = np.flatnonzero(np.diff(entries, prepend=-1))
        present, counts = entries[starts], np.diff(starts, append=len(entries))
        is_complete = counts == self._counts[present]
        if len(blocks) == 1 or len(present) <= _SMALL_FRONT:
            self._fronts.append(Separator(present[is_complete], present[~is_complete], blocks.tolist()))
            return
        is_first = self._first_half(blocks, owners, starts)
        for half in (is_first, ~is_first):
            is_in_half = half[owners]
            self._dissect(blocks[half], entries[is_in_half], (np.cumsum(half) - 1)[owners[is_in_half]])
        in_first = np.add.reduceat(is_first[owners], starts)
        is_shared = (in_first > 0) & (in_first < counts)
        self._fronts.append(Separator(present[is_complete & is_shared], present[~is_complete], ()))

    @property
    def _shapes(self) -> HostArray:
        return np.array([[len(front.pivots), len(front.border)] for front in self.fronts], dtype=float).T

    @property
    def flops(self) -> float:
        pivots, border = self._shapes
        return float((pivots**3 / 3 + pivots**2 * border + pivots * border**2).sum())

    @property
    def entries(self) -> float:
        """The numbers in all fronts, each of which is formed once."""
        return float((self._shapes.sum(axis=0) ** 2).sum())

    @property
    def floats(self) -> float:
        """The numbers that the factor holds, with the largest front and its working copies."""
        pivots, border = self._shapes
        return float(pivots @ (pivots + border) + 3 * ((pivots + border) ** 2).max())
