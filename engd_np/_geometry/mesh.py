"""Boxes that cover a domain without overlapping, each with a polynomial degree along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._backend import HostArray, Indices

_PAIRS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    boxes: HostArray
    """Cells × axes × (low, high)."""
    degrees: Indices
    """Cells × axes."""
    is_total: ClassVar[bool] = False
    """Whether a degree bounds the sum of a mode's degrees."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and type(other) is type(self) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.boxes, self.degrees)

    @cached_property
    def _key(self) -> bytes:
        return self.boxes.tobytes() + self.degrees.tobytes()

    @property
    def dimension(self) -> int:
        return int(self.boxes.shape[1])

    @property
    def solids(self) -> Sequence[Any]:
        """Those that divide its cells into materials."""
        return ()

    @cached_property
    def widths(self) -> HostArray:
        return self.boxes[..., 1] - self.boxes[..., 0]

    @cached_property
    def bounds(self) -> HostArray:
        """The one box around all."""
        return np.stack([self.boxes[..., 0].min(axis=0), self.boxes[..., 1].max(axis=0)], axis=1)

    @cached_property
    def shares(self) -> HostArray:
        """The widths, as shares of the whole."""
        return np.asarray(self.widths / np.ptp(self.bounds, axis=1))

    @cached_property
    def _slabs(self) -> list[tuple[HostArray, NDArray[np.uint8]]]:
        """Along each axis: the inner edges, and between each two a bit for every cell that spans them."""
        slabs = []
        for low, high in self.boxes.transpose(1, 2, 0):
            edges = np.unique([low, high])[:, None]
            slabs.append((edges[1:-1, 0], np.packbits((low <= edges[:-1]) & (edges[1:] <= high), axis=1)))
        return slabs

    def are_beyond(self, points: HostArray) -> np.ndarray:
        """Mark the points that are outside the box around all cells."""
        lows, highs = self.boxes[..., :1].min(axis=0), self.boxes[..., 1:].max(axis=0)
        return np.asarray(((points < lows) | (points > highs)).any(axis=0))

    def locate(self, points: HostArray) -> Indices:
        """Return the cell of each point: the lower one on a face, and the nearest outside. A row holds a coordinate."""
        if len(self) == 1:
            return np.zeros(points.shape[1], dtype=np.intp)
        slabs = np.array([edges.searchsorted(at) for (edges, _), at in zip(self._slabs, points, strict=True)])
        # The points of a rule come in runs that lie between the same edges, and one of each run will do.
        firsts = np.flatnonzero(np.diff(slabs, prepend=-1).any(axis=0))
        lengths = np.diff(firsts, append=points.shape[1])
        hits = reduce(np.bitwise_and, (bits[at[firsts]] for (_, bits), at in zip(self._slabs, slabs, strict=True)))
        places = hits.argmax(axis=1)
        found = np.take_along_axis(hits, places[:, None], axis=1)
        cells: Indices = (8 * places + np.unpackbits(found, axis=1).argmax(axis=1)).repeat(lengths)
        outside = np.flatnonzero((found == 0).repeat(lengths))
        if len(outside):
            for batch in np.array_split(outside, 1 + len(outside) * len(self) // _PAIRS_AT_ONCE):
                cells[batch] = self._nearest(points[:, batch])
        return cells

    def _nearest(self, points: HostArray) -> Indices:
        low, high = self.boxes.transpose(2, 0, 1)
        gaps = np.maximum(low - points.T[:, None], points.T[:, None] - high) / np.ptp(self.bounds, axis=1)
        return np.asarray(gaps.max(axis=2).argmin(axis=1))

    def raised(self, degrees: int) -> Self:
        """Return it with so many more degrees. A constant stays one."""
        return replace(self, degrees=self.degrees + degrees * (self.degrees > 0))

    def faces(self, axis: int) -> tuple[Indices, Indices, HostArray]:
        """Return the cells below and above each shared face across this axis, and its flat box."""
        below, above = np.nonzero(self.boxes[:, None, axis, 1] == self.boxes[:, axis, 0])
        shared = intersection(self.boxes[below], self.boxes[above])
        touch = (shared[..., 0] < shared[..., 1]).sum(axis=1) == self.dimension - 1
        return below[touch], above[touch], shared[touch]


class TotalDegreeCell(Mesh):
    """One cell around a curved solid in space, with the polynomials up to a total degree.

    On a ball they resolve all directions alike. A box's further modes would serve only its empty corners.
    """

    is_total = True


@dataclass(frozen=True, eq=False, repr=False)
class Slabs(Mesh):
    """Windows of time in rising order, each with its own cells in space."""

    time_axis: int

    def __reduce__(self) -> tuple[Any, ...]:
        return Slabs, (self.boxes, self.degrees, self.time_axis)

    @cached_property
    def _key(self) -> bytes:
        return bytes([self.time_axis]) + self.boxes.tobytes() + self.degrees.tobytes()

    @cached_property
    def firsts(self) -> Indices:
        """The first cell of each window, and then the number of cells."""
        return np.flatnonzero(np.diff(self.boxes[:, self.time_axis, 0], prepend=-np.inf, append=np.inf))

    def section(self, window: int) -> Mesh:
        """Return the mesh in space of one window."""
        cells, axis = slice(*self.firsts[window : window + 2]), self.time_axis
        return Mesh(np.delete(self.boxes[cells], axis, axis=1), np.delete(self.degrees[cells], axis, axis=1))

    def locate(self, points: HostArray) -> Indices:
        windows = self.boxes[self.firsts[1:-1], self.time_axis, 0].searchsorted(points[self.time_axis])
        cells: Indices = self.firsts[windows]
        places = np.delete(points, self.time_axis, axis=0)
        for window in np.unique(windows[np.diff(self.firsts)[windows] > 1]).tolist():
            cells[windows == window] += self.section(window).locate(places[:, windows == window])
        return cells


def intersection(boxes: HostArray, others: HostArray) -> HostArray:
    """Where two miss each other, low exceeds high."""
    return np.stack([np.maximum(boxes[..., 0], others[..., 0]), np.minimum(boxes[..., 1], others[..., 1])], axis=-1)
