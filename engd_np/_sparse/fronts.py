"""The order in which a sparse QR factorisation eliminates, from the pattern of A alone.

Columns come in groups, one for each cell. A row a₁·s₁ + a₂·s₂ in two groups is cut in two by a new
unknown λ, a link: the least of 2(a₁·s₁ + λ)² + 2(a₂·s₂ − λ)² is the row's own square. A row in more groups
gets a chain of links. Each group then has rows of its own, whose QR leaves a triangle in its links. Two
triangles merge into one, and the links between them are eliminated; the smallest such front goes first.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from .._backend import Indices


class GroupRows(NamedTuple):
    """The rows of one group."""

    rows: Indices
    """Their places in A, those without links first."""
    unlinked: int
    parts: Indices
    """Into how many each row is cut."""
    is_first: np.ndarray
    """Whether it is the part that takes the row's entries in the shared columns."""
    links: tuple[Indices, Indices, np.ndarray]
    """The column in its front, the row and the sign of each entry for a link."""


class Front(NamedTuple):
    columns: Indices
    """They are in the order of elimination. Links are numbered on from θ's entries."""
    pivots: int
    children: tuple[int, ...] = ()
    """Earlier fronts. The first ones, which are the leaves', have none."""


class Plan(NamedTuple):
    leaves: list[GroupRows]
    fronts: list[Front]
    """The last holds the shared columns, where there are any."""
    size: int
    """That of θ and the links together."""
    ranks: Indices
    """When each column is eliminated."""

    @property
    def floats(self) -> int:
        of_leaves = list(zip(self.leaves, self.fronts, strict=False))
        matrix = sum(len(leaf.rows) * front.pivots for leaf, front in of_leaves)
        waiting = sum((len(front.columns) - front.pivots) ** 2 for _, front in of_leaves)
        factor = sum(len(front.columns) * front.pivots for front in self.fronts)
        largest = max(len(front.columns) for front in self.fronts) ** 2
        return matrix + waiting + factor + 3 * largest  # a front is made from two children


def _merges(count: int, between: Counter[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return pairs of fronts, each of which makes the next. `between` counts the links of each two groups."""
    neighbours: dict[int, Counter[int]] = {group: Counter() for group in range(count)}
    for (one, other), links in between.items():
        neighbours[one][other] = neighbours[other][one] = links
    sizes = [links.total() for links in neighbours.values()]
    heap = [(sizes[one] + sizes[other] - 2 * links, one, other) for (one, other), links in between.items()]
    heapify(heap)

    merges = []
    while heap:
        size, one, other = heappop(heap)
        if one not in neighbours or other not in neighbours:
            continue
        new = len(sizes)
        sizes.append(size)
        merges.append((one, other))
        neighbours[new] = joined = neighbours.pop(one) + neighbours.pop(other)
        del joined[one], joined[other]
        for third, links in joined.items():
            del neighbours[third][one], neighbours[third][other]
            neighbours[third][new] = links
            heappush(heap, (size + sizes[third] - 2 * links, third, new))
    return merges


def _fronts(
    columns: Sequence[Indices], links: Sequence[Indices], shared: Indices, merges: Sequence[tuple[int, int]]
) -> tuple[list[Front], Indices]:
    """Return the fronts, and when each column is eliminated. `columns` and `links` are each group's."""
    pivots, borders = list(columns), list(links)
    for one, other in merges:
        both, times = np.unique(np.concatenate([borders[one], borders[other]]), return_counts=True)
        pivots.append(both[times == 2])
        borders.append(both[times == 1])
    ranks = np.argsort(np.concatenate([*pivots, shared]))

    children = [*(() for _ in columns), *merges]
    fronts = [
        Front(np.concatenate([eliminated, border[np.argsort(ranks[border])], shared]), len(eliminated), pair)
        for eliminated, border, pair in zip(pivots, borders, children, strict=True)
    ]
    if len(shared):
        roots = set(range(len(fronts))) - {child for pair in merges for child in pair}
        fronts.append(Front(shared, len(shared), tuple(sorted(roots))))
    return fronts, ranks


def _by_group(order: Indices, groups: Indices, count: int) -> list[Indices]:
    """Split indices that are sorted by their groups."""
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:-1])


def plan(columns: Sequence[Indices], shared: Indices, rows: Indices, groups: Indices) -> Plan:
    """Return the order of elimination.

    Args:
        columns: Those of each group.
        shared: The columns that may be in any row.
        rows, groups: Each of these rows has entries in the group beside it.
    """
    count = len(columns)

    # A part is a row within one group. The parts of a row follow each other.
    rows, groups = np.divmod(np.unique(rows * count + groups), count)
    is_first = np.diff(rows, prepend=-1) > 0
    parts_of_row = np.bincount(rows)[rows]

    # A link joins each later part to the one before, and has an end in either.
    later = np.flatnonzero(~is_first)
    ends = np.concatenate([later - 1, later])
    first_link = sum(map(len, columns)) + len(shared)
    links = np.tile(first_link + np.arange(len(later)), 2)
    signs = np.repeat([1.0, -1.0], len(later))
    ends_by_group = _by_group(np.argsort(groups[ends], kind="stable"), groups[ends], count)

    pairs, sizes = np.unique(groups[later - 1] * count + groups[later], return_counts=True)
    between = Counter({divmod(pair, count): size for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True)})
    fronts, ranks = _fronts(columns, [links[some] for some in ends_by_group], shared, _merges(count, between))

    leaves, places = [], np.empty(len(rows), dtype=np.intp)
    parts_by_group = _by_group(np.lexsort((parts_of_row > 1, groups)), groups, count)
    for parts, its_ends, front in zip(parts_by_group, ends_by_group, fronts, strict=False):
        places[parts] = np.arange(len(parts))
        link_columns = ranks[front.columns].searchsorted(ranks[links[its_ends]])
        entries = link_columns, places[ends[its_ends]], signs[its_ends]
        unlinked = int((parts_of_row[parts] == 1).sum())
        leaves.append(GroupRows(rows[parts], unlinked, parts_of_row[parts], is_first[parts], entries))
    return Plan(leaves, fronts, len(ranks), ranks)
