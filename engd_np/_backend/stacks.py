"""Many small matrices as a few stacks. A stack is one array, whose matrices are padded with zeros to one shape.

A backend says how much padding is worth one call. On a GPU that is a great deal, so its calls hardly grow in
number with the matrices.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .arrays import Indices

PADDING = -1
"""It is the index in a place that is only padding. As an index it reads a last, spare entry."""


def alike(shapes: Indices, floats_of: Callable[[Indices], Indices], most_padding: int, most: int) -> list[Indices]:
    """Divide items into batches of about one shape, and return the items of each.

    Args:
        shapes: Items × their dimensions.
        floats_of: It returns the size of an item for each of some shapes.
        most_padding: The numbers that padding may add to one batch.
        most: The numbers that a batch of several items may hold.
    """
    if len(shapes) == 1:
        return [np.zeros(1, dtype=np.intp)]
    floats = np.maximum(floats_of(shapes), 1)
    waiting = np.argsort(-floats, kind="stable")
    batches = []
    while len(waiting):
        candidates = waiting[: most // floats[waiting[0]]]
        totals = floats_of(np.maximum.accumulate(shapes[candidates])) * np.arange(1, len(candidates) + 1)
        fits = (totals <= most) & (totals - floats[candidates].cumsum() <= most_padding)
        count = max(1, int(np.count_nonzero(fits)))  # both figures only grow, so these are the first ones
        batches.append(np.sort(waiting[:count]))
        waiting = waiting[count:]
    return batches


def ranges(starts: Indices, counts: Indices) -> Indices:
    """Return a row for each range of indices, with `PADDING` after its end."""
    steps = np.arange(counts.max())
    return np.where(steps < counts[:, None], starts[:, None] + steps, PADDING)


def joined_ranges(starts: Indices, counts: Indices) -> Indices:
    """Return the same ranges laid end to end, with no padding."""
    offsets = np.cumsum(counts) - counts
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - offsets, counts))


def padded(lists: Sequence[Indices]) -> Indices:
    """Return a row for each list of indices, with `PADDING` after its end."""
    if len(lists) == 1:
        return lists[0][None]
    table = np.full((len(lists), max(map(len, lists))), PADDING)
    for row, indices in zip(table, lists, strict=True):
        row[: len(indices)] = indices
    return table


def slots_of(tables: Iterable[Indices], count: int) -> Indices:
    """Return where each of so many indices is, if some tables that hold each once are laid end to end."""
    in_slots = np.concatenate([table.ravel() for table in tables])
    slots = np.empty(count + 1, dtype=np.intp)  # the last takes the padding
    slots[in_slots] = np.arange(len(in_slots))
    return slots[:count]
