"""Which columns of a matrix in tiles are eliminated together, and in what order."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._backend import PADDING, SERIAL, Backend, Communicator, Indices, ranges
from .._models import Layout, TilePlaces, Tiles
from .fronts import SplitRows, plan
from .schedule import FrontSchedule
from .storage import Scatter, starts_of

_TILES_PER_ROW = 4
"""A face makes two for each model, so with more it is integrals that fill A."""
_SHARED_ROWS = 0.15
"""If two models share less of their rows, links between them cost less than one front for both."""

SPARSE_ADVICE = "ask for less with tol=, or use networks (hidden=)"
SHARED_COLUMNS = -1
"""It stands for the model of a tile that holds the columns of all models without a mesh."""


class PlacedTiles(NamedTuple):
    """Some tiles of A. All of them add up to A."""

    model: int
    first_row: int
    """The tiles' rows count from this one."""
    tiles: Tiles


def shared_columns(layout: Layout) -> Indices:
    """Return those of the models that have no cells."""
    spans = (span for index, span in enumerate(layout.spans) if index not in layout.meshed)
    return np.array([entry for span in spans for entry in range(span.start, span.stop)], dtype=np.intp)


class _Groups(NamedTuple):
    """The columns that are eliminated together: on one cell, those of all models that share many rows."""

    columns: list[Indices]
    places: dict[int, Indices]
    """For each model, as cells × 2: the group, and the first column in it."""


def _groups(layout: Layout, systems: Mapping[int, int], least_columns: float) -> _Groups:
    """Cells that follow each other are joined until they have so many columns."""
    models: dict[Hashable, list[int]] = defaultdict(list)
    for index, model in layout.meshed.items():
        models[model.mesh, systems.get(index)].append(index)

    groups: list[list[Indices]] = []
    places: dict[int, list[tuple[int, int]]] = {index: [] for index in layout.meshed}
    size = 0
    for indices in models.values():
        starts = {index: (layout.spans[index].start + layout.meshed[index].starts).tolist() for index in indices}
        for cell in range(len(starts[indices[0]]) - 1):
            if not groups or size >= least_columns:
                groups.append([])
                size = 0
            for index in indices:
                places[index].append((len(groups) - 1, size))
                groups[-1].append(np.arange(*starts[index][cell : cell + 2]))
                size += len(groups[-1][-1])
    return _Groups([np.concatenate(group) for group in groups], {at: np.array(own) for at, own in places.items()})


def connected(are_tied: np.ndarray) -> Indices:
    """Return the first node that each node of a small graph reaches."""
    count = len(are_tied)
    reaches = np.linalg.matrix_power(are_tied | np.eye(count, dtype=bool), count)
    return np.asarray(reaches.argmax(axis=1))


def _systems(models: Sequence[int], rows: Sequence[Indices], count: int) -> dict[int, int]:
    """Return a label for each model. Two that only meet on a boundary cost a quarter as much apart."""
    has_row: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(count))
    for index, its_rows in zip(models, rows, strict=True):
        has_row[index][its_rows] = 1.0
    table = np.reshape(list(has_row.values()), (len(has_row), count))
    shared, counts = table @ table.T, table.sum(axis=1)
    labels = connected(shared > _SHARED_ROWS * np.minimum.outer(counts, counts))
    return dict(zip(has_row, labels.tolist(), strict=True))


class Pattern:
    """What depends only on where the tiles are. The ranks of the `team` divide the cells among themselves.

    A group has at least `least_columns`. Where integrals tie most rows to most cells, it has all.
    """

    def __init__(
        self,
        layout: Layout,
        all_tiles: Sequence[PlacedTiles],
        backend: Backend,
        team: Communicator = SERIAL,
        least_columns: float = 0,
    ) -> None:
        self.backend = backend
        self.team = team
        self.rows = 1 + max(first_row + int(tiles.places.rows.max()) for _, first_row, tiles in all_tiles)
        self._scatters: WeakKeyDictionary[TilePlaces, dict[tuple[int, int], Scatter | None]] = WeakKeyDictionary()

        models, cells, rows = [], [], []
        for model, first_row, (places, _) in all_tiles:
            if model != SHARED_COLUMNS:
                is_used = places.rows != PADDING
                models.append(model)
                cells.append(np.repeat(places.cells, is_used.sum(axis=1)))
                rows.append(first_row + places.rows[is_used])
        all_rows = np.concatenate([np.zeros(0, np.intp), *rows])
        is_dense = len(all_rows) > _TILES_PER_ROW * len(layout.models) * self.rows
        self._groups = _groups(layout, _systems(models, rows, self.rows), np.inf if is_dense else least_columns)

        without_cell = np.flatnonzero(np.bincount(all_rows, minlength=self.rows) == 0)  # these join the first group
        groups = [self._groups.places[model][some, 0] for model, some in zip(models, cells, strict=True)]
        count = len(self._groups.columns)
        self.parts = SplitRows.of(np.append(all_rows, without_cell), np.concatenate([*groups, 0 * without_cell]), count)
        self._keys = self.parts.rows * count + self.parts.groups

        order = plan(self._groups.columns, layout.size, self.parts, team.size)
        self.schedule = FrontSchedule(order, layout.size, shared_columns(layout), team.rank, backend)
        self._is_own = order.owners == team.rank
        what = f"a step with {self.rows:,} rows and {layout.size:,} parameters"
        backend.require(self.schedule.floats, what, SPARSE_ADVICE)

    @cached_property
    def _leaves_in_storage(self) -> tuple[Indices, Indices]:
        """Where the matrix of each of this process's groups begins, and the length of its rows."""
        starts, lengths = np.zeros((2, len(self._groups.columns)), dtype=np.intp)
        shapes = self.schedule.shapes_of_leaves
        for index, (count, columns, rows), start in zip(self.schedule.leaves, shapes, starts_of(shapes), strict=False):
            groups = self.schedule.batches[index].members
            starts[groups] = start + columns * rows * np.arange(count)
            lengths[groups] = rows
        return starts, lengths

    def scatter(self, placed: PlacedTiles) -> Scatter | None:
        """Return what adds some tiles to the storage of the leaves, unless this process has none of their cells."""
        known = self._scatters.setdefault(placed.tiles.places, {})
        if (placed.model, placed.first_row) not in known:
            known[placed.model, placed.first_row] = self._scatter(placed)
        return known[placed.model, placed.first_row]

    def _scatter(self, placed: PlacedTiles) -> Scatter | None:
        places = placed.tiles.places
        groups, first_columns = self._groups.places[placed.model][places.cells].T
        chosen = np.flatnonzero(self._is_own[groups])
        if not len(chosen):
            return None
        groups, rows, columns = groups[chosen, None], places.rows[chosen], ranges(first_columns, places.sizes)[chosen]
        parts = self._keys.searchsorted((placed.first_row + rows) * len(self._groups.columns) + groups)
        starts, lengths = self._leaves_in_storage
        of_columns = np.where(columns == PADDING, PADDING, starts[groups] + lengths[groups] * columns)
        of_rows = self.schedule.place_of_part[np.where(rows == PADDING, PADDING, parts)]
        return Scatter(chosen, of_columns, of_rows, self.backend)
