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
    """Of A, those without links first."""
    unlinked: int
    parts: Indices
    """Into how many each row is cut."""
    is_first: np.ndarray
    """Whether it is the part that takes the row's entries in the shared columns."""
    links: tuple[Indices, Indices, np.ndarray]
    """The column in its front, the row and the sign of each entry for a link."""


class Front(NamedTuple):
    columns: Indices
    """In the order of elimination. Links are numbered on from θ's entries."""
    pivots: int
    children: tuple[int, ...] = ()
    """Earlier fronts. The first ones, which are the leaves', have none."""


class Plan(NamedTuple):
    leaves: list[GroupRows]
    fronts: list[Front]
    """The last holds the shared columns, where there are any."""
    size: int
    """Of θ and the links."""
    ranks: Indices
    """When each column is eliminated."""

    @property
    def floats(self) -> int:
        sizes = [len(front.columns) for front in self.fronts]
        rows = sum(len(leaf.rows) * front.pivots for leaf, front in zip(self.leaves, self.fronts, strict=False))
        waiting = sum((len(front.columns) - front.pivots) ** 2 for front in self.fronts[: len(self.leaves)])
        return rows + waiting + sum(len(front.columns) * front.pivots for front in self.fronts) + 3 * max(sizes) ** 2


def _merges(count: int, between: Counter[tuple[int, int]]) -> list[tuple[int, int]]:
    """Pairs of fronts, each of which makes the next. `between` counts the links of each two groups."""
    neighbours: dict[int, Counter[int]] = {group: Counter() for group in range(count)}
    for (one, other), links in between.items():
        neighbours[one][other] = neighbours[other][one] = links
    sizes, merges = [own.total() for own in neighbours.values()], list[tuple[int, int]]()
    heap = [(sizes[one] + sizes[other] - 2 * links, one, other) for (one, other), links in between.items()]
    heapify(heap)
    while heap:
        size, one, other = heappop(heap)
        if one in neighbours and other in neighbours:
            new, joined = len(sizes), neighbours.pop(one) + neighbours.pop(other)
            del joined[one], joined[other]
            neighbours[new] = joined
            sizes.append(size)
            merges.append((one, other))
            for third, links in joined.items():
                del neighbours[third][one], neighbours[third][other]
                neighbours[third][new] = links
                heappush(heap, (size + sizes[third] - 2 * links, third, new))
    return merges


def plan(columns: Sequence[Indices], shared: Indices, rows: Indices, groups: Indices) -> Plan:
    """`columns` are each group's, and the `shared` ones may be in any row. `rows` have entries in `groups`."""
    count, parameters = len(columns), sum(map(len, columns)) + len(shared)
    rows, groups = np.divmod(np.unique(rows * count + groups), count)
    is_first, parts = np.diff(rows, prepend=-1) > 0, np.bincount(rows)[rows]
    uppers = np.flatnonzero(~is_first)  # each link joins one of these parts to the one before
    pairs, sizes = np.unique(groups[uppers - 1] * count + groups[uppers], return_counts=True)
    merges = _merges(
        count, Counter({divmod(pair, count): size for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True)})
    )

    ends, links = np.concatenate([uppers - 1, uppers]), np.tile(parameters + np.arange(len(uppers)), 2)
    signs = np.repeat([1.0, -1.0], len(uppers))
    ends_of = _grouped(np.argsort(groups[ends], kind="stable"), groups[ends], count)
    borders, pivots = [links[own] for own in ends_of], list(columns)
    for one, other in merges:
        both, times = np.unique(np.concatenate([borders[one], borders[other]]), return_counts=True)
        pivots.append(both[times == 2])
        borders.append(both[times == 1])
    ranks = np.argsort(np.concatenate([*pivots, shared]))
    fronts = [
        Front(np.concatenate([own, border[np.argsort(ranks[border])], shared]), len(own), children)
        for own, border, children in zip(pivots, borders, [()] * count + merges, strict=True)
    ]
    if len(shared):
        roots = set(range(len(fronts))) - {child for pair in merges for child in pair}
        fronts.append(Front(shared, len(shared), tuple(sorted(roots))))

    leaves, places = [], np.empty(len(rows), dtype=np.intp)
    for own, own_ends, front in zip(
        _grouped(np.lexsort((parts > 1, groups)), groups, count), ends_of, fronts, strict=False
    ):
        places[own] = np.arange(len(own))
        entries = ranks[front.columns].searchsorted(ranks[links[own_ends]]), places[ends[own_ends]], signs[own_ends]
        leaves.append(GroupRows(rows[own], int((parts[own] == 1).sum()), parts[own], is_first[own], entries))
    return Plan(leaves, fronts, len(ranks), ranks)


def _grouped(order: Indices, groups: Indices, count: int) -> list[Indices]:
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:-1])
