"""Which columns of a matrix in tiles are eliminated together, and in what order."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Backend, Indices
from .._models import Layout, Tile
from .fronts import Plan, plan

_TILES_PER_ROW = 4
"""A face makes two for each model, so with more it is integrals that fill A."""
_SHARED_ROWS = 0.15
"""If two models share less of their rows, links between them cost less than one front for both."""

SPARSE_ADVICE = "ask for less with tol=, or use networks (hidden=)"
SHARED_COLUMNS = -1
"""It stands for the model of a tile that holds the columns of all models without a mesh."""

Tiles: TypeAlias = list[tuple[int, Tile]]
"""Each comes with its model, or with `SHARED_COLUMNS`."""


class _Groups(NamedTuple):
    """The columns that are eliminated together: on one cell, those of all models that share many rows."""

    columns: list[Indices]
    places: dict[tuple[int, int], tuple[int, int]]
    """For a model and its cell, the group and the first column in it."""


def _groups(layout: Layout, systems: Mapping[int, int], least_columns: float) -> _Groups:
    """Cells that follow each other are joined until they have so many columns."""
    on_cells: dict[Hashable, dict[tuple[int, int], Indices]] = defaultdict(dict)
    for index, model in layout.meshed.items():
        span = layout.spans[index]
        for cell, columns in enumerate(np.split(np.arange(span.start, span.stop), model.starts[1:-1])):
            on_cells[model.mesh, cell, systems.get(index)][index, cell] = columns

    groups: list[list[Indices]] = []
    places, size = {}, 0
    for on_cell in on_cells.values():
        if not groups or size >= least_columns:
            groups.append([])
            size = 0
        for model_and_cell, columns in on_cell.items():
            places[model_and_cell] = len(groups) - 1, size
            groups[-1].append(columns)
            size += len(columns)
    return _Groups([np.concatenate(group) for group in groups], places)


def connected(are_tied: np.ndarray) -> Indices:
    """Return the first node that each node of a small graph reaches."""
    count = len(are_tied)
    reaches = np.linalg.matrix_power(are_tied | np.eye(count, dtype=bool), count)
    return np.asarray(reaches.argmax(axis=1))


def _systems(tiles: Tiles, rows: int) -> dict[int, int]:
    """Return a label for each model. Two that only meet on a boundary cost a quarter as much apart."""
    has_row: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(rows))
    for index, tile in tiles:
        has_row[index][tile.rows] = 1.0
    table = np.reshape(list(has_row.values()), (len(has_row), rows))
    shared, counts = table @ table.T, table.sum(axis=1)
    labels = connected(shared > _SHARED_ROWS * np.minimum.outer(counts, counts))
    return dict(zip(has_row, labels.tolist(), strict=True))


class Pattern(NamedTuple):
    """What depends only on where the tiles are."""

    groups: _Groups
    order: Plan
    shared: Indices
    """The columns of the models that have no cells."""
    rows: int

    @staticmethod
    def of(layout: Layout, tiles: Tiles, backend: Backend, least_columns: float = 0) -> "Pattern":
        """A group has at least so many columns. Where integrals tie most rows to most cells, it has all."""
        count = 1 + max(int(tile.rows.max()) for _, tile in tiles)
        spans = (span for index, span in enumerate(layout.spans) if index not in layout.meshed)
        shared = np.array([entry for span in spans for entry in range(span.start, span.stop)], dtype=np.intp)

        on_cells = [(index, tile) for index, tile in tiles if index != SHARED_COLUMNS]
        rows = np.concatenate([np.zeros(0, np.intp), *(tile.rows for _, tile in on_cells)])
        is_dense = len(rows) > _TILES_PER_ROW * len(layout.models) * count
        groups = _groups(layout, _systems(on_cells, count), np.inf if is_dense else least_columns)
        groups_of_tiles = [groups.places[index, tile.cell][0] for index, tile in on_cells]
        groups_of_rows = np.repeat(groups_of_tiles, [len(tile.rows) for _, tile in on_cells])

        without_cell = np.flatnonzero(np.bincount(rows, minlength=count) == 0)  # these join the first group
        rows = np.append(rows, without_cell)
        groups_of_rows = np.append(groups_of_rows, np.zeros_like(without_cell)).astype(np.intp)
        order = plan(groups.columns, shared, rows, groups_of_rows)
        backend.require(order.floats, f"a step with {count:,} rows and {layout.size:,} parameters", SPARSE_ADVICE)
        return Pattern(groups, order, shared, count)
