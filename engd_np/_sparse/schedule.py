"""The fronts of a plan in batches, with all the indices that a factorisation and its solves need.

A batch holds fronts of one level and of about one size. Each has its pivots, its border and the shared columns, in
that order, and the first two are padded to the batch's longest. Its indices are on the backend, once and for all.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._backend import PADDING, Array, Backend, Indices, padded, ranges
from .fronts import EVERYONE, Plan
from .storage import Scatter


class Fronts(NamedTuple):
    """A batch of fronts, with the numbers of pivots and of border columns to which all are padded."""

    members: Indices
    owner: int
    is_leaf: bool
    is_handed_over: bool
    """Whether their parents are everyone's, though they are one process's."""
    pivots: int
    border: int


class Places(NamedTuple):
    """Where a batch's columns are in a vector that has θ, the ends of all links, and a spare entry."""

    pivots: Any
    twins: Any
    """For pivots that are links, their other ends."""
    border: Any
    ends: Any
    """The border again, but by its own ends, so that no two fronts have one in common."""


class LeafRows(NamedTuple):
    """The rows of a batch of leaves. Those with no entry beyond a group's own columns come first."""

    parts: Indices
    rows: Any
    inner: int
    scales: Array
    """For the other rows, as fronts × 1 × rows: the root of the number of their parts."""
    link_places: tuple[Any, Any, Any]
    link_entries: Array
    is_first: Array


class Inflow(NamedTuple):
    """What a batch takes from the triangles that an earlier one has left."""

    source: int
    scatter: Scatter


class _FrontKind(NamedTuple):
    """What the fronts of a batch have in common. Batches are eliminated in the order of their kinds."""

    is_joint: bool
    owner: int
    level: int
    is_handed_over: bool


def _batches(plan: Plan, parents: Indices, shapes: Indices, shared: int, backend: Backend) -> list[Fronts]:
    """`shapes` has each front's pivots, its border, and its rows of either kind."""

    def floats_of(shapes: Indices) -> Indices:
        pivots, border, inner_rows, outer_rows = shapes.T
        columns = pivots + border + shared
        return np.asarray(columns * (columns + outer_rows) + pivots * inner_rows)

    are_joint = plan.owners == EVERYONE
    are_handed_over = ~are_joint & (parents != PADDING) & are_joint[parents]
    properties = (column.tolist() for column in (are_joint, plan.owners, plan.levels(), are_handed_over))
    by_kind = defaultdict(list)
    for front, kind in enumerate(map(_FrontKind, *properties)):
        by_kind[kind].append(front)

    batches = []
    for kind in sorted(by_kind):
        fronts = np.array(by_kind[kind])
        for chosen in backend.batches(shapes[fronts], floats_of):
            pivots, border = shapes[fronts[chosen], :2].max(axis=0).tolist()
            batches.append(Fronts(fronts[chosen], kind.owner, kind.level == 0, kind.is_handed_over, pivots, border))
    return batches


class _LinkColumns:
    """The columns of all merged fronts, sorted by front and then by rank, so that one search finds any link."""

    def __init__(self, plan: Plan, size: int, shapes: Indices) -> None:
        self._plan = plan
        merged = range(plan.leaves, len(plan.pivots))
        ends = [some for front in merged for some in (plan.pivots[front] - size, plan.borders[front])]
        widths = shapes[plan.leaves :, :2].sum(axis=1)
        self._keys = self._keys_of(np.repeat(merged, widths), np.concatenate(ends))
        self._starts = np.concatenate([np.zeros(plan.leaves, np.intp), widths.cumsum() - widths])

    def _keys_of(self, fronts: Indices, ends: Indices) -> Indices:
        return np.asarray(fronts * self._plan.parts.links + self._plan.ranks[ends])

    def among(self, fronts: Indices, ends: Indices) -> Indices:
        """Return the column of each link's end in a front. `ends` has a row for each of the fronts."""
        return np.asarray(self._keys.searchsorted(self._keys_of(fronts[:, None], ends)) - self._starts[fronts, None])


class FrontSchedule:
    """What the process of this `rank` does. Its own batches come before everyone's."""

    def __init__(self, plan: Plan, size: int, shared: Indices, rank: int, backend: Backend) -> None:
        self.size = size
        self.links = plan.parts.links
        self.shared = backend.indices(shared)
        self._plan = plan
        self._backend = backend
        self._parents = plan.parents()

        parts = plan.parts
        self._is_outer = (parts.siblings > 1) | bool(len(shared))
        row_counts = np.bincount(2 * parts.groups + self._is_outer, minlength=2 * len(plan.pivots)).reshape(-1, 2)
        self._shapes = np.column_stack([list(map(len, plan.pivots)), list(map(len, plan.borders)), row_counts])
        self.batches = _batches(plan, self._parents, self._shapes, len(shared), backend)
        self.own = [index for index, batch in enumerate(self.batches) if batch.owner == rank]
        self.joint = [index for index, batch in enumerate(self.batches) if batch.owner == EVERYONE]
        self.handed_over = [index for index, batch in enumerate(self.batches) if batch.is_handed_over]

        self.batch_of, self.item_of = np.zeros((2, len(plan.pivots)), dtype=np.intp)
        """The batch of each front, and its place in that."""
        for index, batch in enumerate(self.batches):
            self.batch_of[batch.members] = index
            self.item_of[batch.members] = np.arange(len(batch.members))
        self._padded_pivots = np.array([batch.pivots for batch in self.batches])[self.batch_of]
        self._padded_borders = np.array([batch.border for batch in self.batches])[self.batch_of]

        self.place_of_part = np.full(len(parts.rows) + 1, PADDING)
        """That among the rows of its leaf, for this process's own."""
        self._ends = {index: self._ends_of(index) for index in {*self.own, *self.joint, *self.handed_over}}
        self.leaves = self._leaves()
        self.places = {index: self._places(index) for index in self.own + self.joint}
        self.inflows = self._inflows()

    def _ends_of(self, index: int) -> Indices:
        return padded([self._plan.borders[front] for front in self.batches[index].members.tolist()])

    def _places(self, index: int) -> Places:
        batch, ends = self.batches[index], self._ends[index]
        pivots = padded([self._plan.pivots[front] for front in batch.members.tolist()])
        twins = np.where(pivots == PADDING, PADDING, pivots + self.links)
        tables = [np.where(ends == PADDING, PADDING, self.size + some) for some in (ends % (self.links or 1), ends)]
        return Places(*map(self._backend.indices, (pivots, twins, *tables)))

    def _leaves(self) -> dict[int, LeafRows]:
        parts, backend = self._plan.parts, self._backend
        in_order = np.append(np.lexsort((self._is_outer, parts.groups)), PADDING)
        counts = self._shapes[:, 2:]
        firsts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
        rows, is_first = np.append(parts.rows, PADDING), np.append(parts.is_first, False)
        scales = np.sqrt(np.append(parts.siblings, 0))

        leaves = {}
        for index in self.own:
            batch = self.batches[index]
            if not batch.is_leaf:
                continue
            inner, outer = (in_order[ranges(firsts[batch.members, at], counts[batch.members, at])] for at in (0, 1))
            table = np.hstack([inner, outer])
            self.place_of_part[table] = np.arange(table.shape[1])

            items, columns = np.nonzero(self._ends[index] != PADDING)
            ends = self._ends[index][items, columns]
            places = items, batch.pivots + columns, self.place_of_part[parts.ends[ends]] - inner.shape[1]
            entries = np.where(ends < self.links, 1.0, -1.0) * scales[parts.ends[ends]]
            leaves[index] = LeafRows(
                table,
                backend.indices(rows[table]),
                inner.shape[1],
                backend.asarray(scales[outer][:, None]),
                (backend.indices(places[0]), backend.indices(places[1]), backend.indices(places[2])),
                backend.asarray(entries),
                backend.asarray(is_first[outer][:, None]),
            )
        self.place_of_part[PADDING] = PADDING
        return leaves

    def _inflows(self) -> dict[int, list[Inflow]]:
        """Return what each batch takes from the earlier ones."""
        inflows: dict[int, list[Inflow]] = {index: [] for index in self.own + self.joint}
        if not self._plan.merges:
            return inflows
        columns_of_links = _LinkColumns(self._plan, self.size, self._shapes)
        is_second = np.zeros(len(self._plan.pivots), dtype=bool)
        is_second[[second for _, second in self._plan.merges]] = True

        for source, border in self._ends.items():
            children = self.batches[source].members
            parents = self._parents[children]
            places = np.where(border == PADDING, PADDING, columns_of_links.among(parents, border))
            rows, columns = self._targets(parents[:, None], places, is_second[children, None])
            receivers = np.where(parents == PADDING, PADDING, self.batch_of[parents])
            for receiver in set(receivers.tolist()) - {PADDING}:
                chosen = np.flatnonzero(receivers == receiver)
                inflows[receiver].append(Inflow(source, Scatter(chosen, rows[chosen], columns[chosen], self._backend)))
        return inflows

    def _targets(self, parents: Indices, places: Indices, is_second: np.ndarray) -> tuple[Indices, Indices]:
        """Return the offsets of some children's rows and columns in their parents' stacks.

        Each front has two squares: its Rᵀ, and in a second stack the transpose of the displaced rows. A child's row
        stays a row of its parent's triangle. Only the second child's pivots find their places taken, and are displaced.
        The rows of the shared columns are always taken, so they are left for the very end.
        """
        shared, is_used = len(self.shared), places != PADDING
        pivots, padded_pivots = self._shapes[parents, 0], self._padded_pivots[parents]
        is_displaced = is_second & (places < pivots)
        padded_places = places + (places >= pivots) * (padded_pivots - pivots)

        size = padded_pivots + self._padded_borders[parents] + shared
        first_row = self.item_of[parents] * size
        rows = np.hstack([np.where(is_used, padded_places, PADDING), size - shared + np.arange(shared)])
        rows = np.where(rows == PADDING, PADDING, (first_row + rows) * size)

        size_of_stack = np.bincount(self.batch_of)[self.batch_of[parents]] * size**2
        columns = np.where(is_used, padded_places + is_displaced * size_of_stack, PADDING)
        return rows, np.hstack([columns, np.full((len(parents), shared), PADDING)])

    @property
    def shapes_of_leaves(self) -> list[tuple[int, int, int]]:
        """For each batch of leaves, that of the stack that holds its Aᵀ."""
        return [
            (len(rows.parts), self.batches[index].pivots, rows.parts.shape[1]) for index, rows in self.leaves.items()
        ]

    @property
    def floats(self) -> int:
        """The memory of this process's matrix and factor, with the working copies."""
        shared, total, largest = len(self.shared), 0, 0
        for index in self.own + self.joint:
            batch = self.batches[index]
            count, size = len(batch.members), batch.pivots + batch.border + shared
            total += count * batch.pivots * size
            if batch.is_leaf:
                total += self.leaves[index].parts.size * batch.pivots + count * (size - batch.pivots) ** 2
            largest = max(largest, count * size**2)
        return total + 4 * largest  # a front has two squares, and is made from two children
