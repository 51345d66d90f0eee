"""The order in which a sparse QR factorisation eliminates, from the pattern of A alone.

Columns come in groups, one for each cell. A row a₁·s₁ + a₂·s₂ in two groups is cut in two by a new
unknown λ, a link: the least of 2(a₁·s₁ + λ)² + 2(a₂·s₂ − λ)² is the row's own square. A row in more groups
gets a chain of links. Each group then has rows of its own, whose QR leaves a triangle in its links. Two
triangles merge into one, and the links between them are eliminated; the smallest such front goes first.

A link has two ends, one in each of its groups. Of n links, link i has the ends i and n + i.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from .._backend import PADDING, Indices

EVERYONE = -1
"""It stands for the owner of a front that joins the cells of several processes. Each of them factors it."""


class SplitRows(NamedTuple):
    """A part is a row within one group. They are sorted by their rows, and then by their groups."""

    rows: Indices
    groups: Indices
    siblings: Indices
    """Into how many parts its row is cut."""
    is_first: np.ndarray
    """Whether it is the first of those. That one takes the row's entries in the shared columns."""
    ends: Indices
    """The part in which each end of a link lies."""

    @staticmethod
    def of(rows: Indices, groups: Indices, count: int) -> "SplitRows":
        """Each of these rows has entries in the group beside it. A link joins each later part to the one before."""
        keys = np.sort(rows * count + groups)
        rows, groups = np.divmod(keys[np.diff(keys, prepend=-1) > 0], count)
        is_first = np.diff(rows, prepend=-1) > 0
        later = np.flatnonzero(~is_first)
        return SplitRows(rows, groups, np.bincount(rows)[rows], is_first, np.concatenate([later - 1, later]))

    @property
    def links(self) -> int:
        return len(self.ends) // 2


class Plan(NamedTuple):
    """The fronts. Those of the groups come first, and are the leaves of a tree."""

    parts: SplitRows
    pivots: list[Indices]
    """The columns that each eliminates. Links are numbered on from θ's entries."""
    borders: list[Indices]
    """The ends that it leaves, in the order in which their links are eliminated."""
    merges: list[tuple[int, int]]
    """The two children of each front that is no leaf."""
    owners: Indices
    """The process that factors each."""
    ranks: Indices
    """When the link of each end is eliminated."""

    @property
    def leaves(self) -> int:
        return len(self.pivots) - len(self.merges)

    def parents(self) -> Indices:
        """Return that of each front, or `PADDING` for a root."""
        parents = np.full(len(self.pivots), PADDING)
        parents[np.array(self.merges, dtype=np.intp).reshape(-1, 2)] = np.arange(self.leaves, len(parents))[:, None]
        return parents

    def levels(self) -> Indices:
        """Return each front's height above the leaves. Those of one level don't depend on each other."""
        levels = [0] * self.leaves
        for one, other in self.merges:
            levels.append(1 + max(levels[one], levels[other]))
        return np.array(levels)


def _merges(between: Counter[tuple[int, int]], owners: list[int]) -> list[tuple[int, int]]:
    """Return pairs of fronts, each of which makes the next, and add the owners of those to the groups' `owners`.

    `between` counts the links of each two groups. The fronts of different owners are merged last.
    """
    neighbours: dict[int, dict[int, int]] = {group: {} for group in range(len(owners))}
    for (one, other), links in between.items():
        neighbours[one][other] = neighbours[other][one] = links
    sizes = [sum(links.values()) for links in neighbours.values()]

    def candidate(one: int, other: int) -> tuple[bool, int, int, int]:
        is_joint = owners[one] != owners[other] or owners[one] == EVERYONE
        return is_joint, sizes[one] + sizes[other] - 2 * neighbours[one][other], one, other

    heap = [candidate(*pair) for pair in between]
    heapify(heap)
    merges = []
    while heap:
        is_joint, size, one, other = heappop(heap)
        if one not in neighbours or other not in neighbours:
            continue
        new = len(sizes)
        sizes.append(size)
        owners.append(EVERYONE if is_joint else owners[one])
        merges.append((one, other))
        neighbours[new] = joined = neighbours.pop(one)
        for third, links in neighbours.pop(other).items():
            joined[third] = joined.get(third, 0) + links
        del joined[one], joined[other]
        for third, links in joined.items():
            neighbours[third].pop(one, None)
            neighbours[third].pop(other, None)
            neighbours[third][new] = links
            heappush(heap, candidate(third, new))
    return merges


def _owners(columns: Sequence[Indices], parts: SplitRows, processes: int) -> list[int]:
    """Divide the groups into runs of about equal work. Cells that follow each other are near each other."""
    count = len(columns)
    rows = np.bincount(parts.groups, minlength=count)
    widths = np.fromiter(map(len, columns), np.intp) + np.bincount(parts.groups[parts.ends], minlength=count)
    work = (rows + 1.0) * widths**2
    owners: list[int] = (processes * (work.cumsum() - work / 2) / work.sum()).astype(int).tolist()
    return owners


def plan(columns: Sequence[Indices], size: int, parts: SplitRows, processes: int) -> Plan:
    """Return the order of elimination, for groups with these `columns` of a θ of this size."""
    count, links = len(columns), parts.links
    groups_of_ends = parts.groups[parts.ends]
    pairs, sizes = np.unique(groups_of_ends[:links] * count + groups_of_ends[links:], return_counts=True)
    between = Counter({divmod(pair, count): size for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True)})
    owners = _owners(columns, parts, processes)
    merges = _merges(between, owners)

    by_group = np.argsort(groups_of_ends, kind="stable")
    borders = np.split(by_group, np.bincount(groups_of_ends, minlength=count).cumsum()[:-1])
    twins = np.roll(np.arange(2 * links), links)
    holders = groups_of_ends.copy()  # the latest front that has each end
    eliminated = []
    for one, other in merges:
        both = np.concatenate([borders[one], borders[other]])
        holders[both] = len(borders)
        is_closed = holders[twins[both]] == len(borders)
        eliminated.append(both[is_closed & (both < links)])
        borders.append(both[~is_closed])

    ranks = np.tile(np.argsort(np.concatenate([np.zeros(0, np.intp), *eliminated])), 2)
    borders = [border[ranks[border].argsort()] for border in borders]
    pivots = [*columns, *(size + some for some in eliminated)]
    return Plan(parts, pivots, borders, merges, np.array(owners), ranks)
