"""The next mesh: higher degrees or smaller cells, whichever the decay of the coefficients shows to be cheaper.

A cell is cut at a vertex if it holds one. It is graded geometrically towards a vertex or an end at which
the field is singular, several levels at once, with degrees that fall towards that place. Otherwise it is halved.
"""

from collections.abc import Collection, Iterable, Sequence
from math import ceil, inf, log
from typing import TypeAlias

import numpy as np

from .._backend import HostArray
from .._geometry import SPACE, Mesh, TotalDegreeCell
from .._language import Domain
from .boxes import Cuts, Extent, at_shares, boxes_of, divided, mesh_of
from .degrees import MOST_DEGREES, most_degree
from .projection import is_cut
from .spectra import HEAD_DEGREE, Spectra

SLACK = 2.0
"""A degree falls only where its tail is more than e² below the target."""
_MOST_AFTER_CUT_IN_SPACE = 8
"""There one cut makes up to 27 parts, which would not fit in memory with more."""
_MOST_IF_ALONE = {1: 64, 2: 32, 3: 14}
"""A second cell brings interfaces, which cost more than these degrees."""
_MOST_TOTAL_DEGREE = 21
"""Around a curved solid in space, the error estimate would take over 2 GiB with more."""
_FLAT_RATE = 0.15
"""A slower decay is none: the cell has not begun to resolve its field."""
_FALLING_RATE = 1.5
"""A degree falls as if the decay were at least so fast."""
_RATE_GAIN = 0.5
"""Halving a cell adds so much to its rate of decay."""
_TRUSTED_RISE = 6
"""A rate may be trusted for so many more degrees, or for as many again as the cell has."""
_SMALL_RISE = 2
"""So many more degrees are cheaper than any cut."""
_SPILL = 0.1
"""Least squares spills less than this share of one axis's error into the others' tails. That is no reason to cut."""
_SPARE_DEGREES = 1.5
"""A tail is the last two degrees."""
_ONE_SIDED = 0.6
"""A larger correlation of neighbouring coefficients points to one end of the cell."""
_RATIO = 0.25
"""That of graded cells' sizes. It is near the best for hp elements (Gui and Babuška, 1986)."""
_GRADED_RATE = 1.2
"""At that ratio, this is the decay beside a singularity."""
_GAIN_PER_LEVEL = -log(_RATIO)
"""The error falls at least with the size of the cell at a vertex, as at a crack, which is the worst of corners."""
_HEAD_DEGREE = HEAD_DEGREE - 0.5
_ALGEBRAIC_POWER = 6
"""From that degree on, the coefficients of r²·log r and of all rougher functions fall by a lower power."""
_STRENGTH = 50
"""A singular cell's error is the square of so many times its residual, as measured at a re-entrant corner."""
_JUMP = 0.3
"""It is at most this share of its size, as measured at a jump in the data."""
_SMALL_CELL = 0.1
"""A cell at a vertex, under this share of the domain, is there for the vertex's sake."""
_UNIMPORTANT = 0.2
"""A singular cell of less importance is smaller than any layer."""
_NEAR_FIELD = 2.3
"""The cells around a corner get a digit more, as their errors are largest nearby."""
_CORNER_DEGREE = 6
"""More gains little at a singularity, and less shows no decay."""
_MORE_LEVELS = 3
"""So many remove most of what a corner spreads, even where its exponent is a quarter."""
_LARGE_RESIDUAL = 0.1
"""A corner gets those if it has this share of the largest residual in any cell."""
_TOUCHING = 1e-6
"""A vertex within this share of a cell's width from a side is on it."""

_Parts: TypeAlias = list[tuple[Extent, list[int]]]
"""Boxes, each with its degrees."""


class Subdivider:
    """It estimates the error of each cell of a mesh, and proposes finer ones.

    Args:
        importance: What the error of each cell counts.
        residuals: The norm of the scaled rows in each cell.
        vertices: Where the boundary has a corner, or a condition ends.
        least_degrees: Along each axis.
        tol: The error at which refinement will end. A loose one lowers the highest degree.
        uncut: A cell that is alone is not cut along an axis until it has so many degrees there.
    """

    def __init__(
        self,
        domain: Domain,
        mesh: Mesh,
        spectra: Spectra,
        importance: HostArray,
        residuals: HostArray,
        vertices: HostArray,
        least_degrees: Sequence[int],
        tol: float = 0.0,
        uncut: int = 0,
    ) -> None:
        self.domain = domain
        self.mesh = mesh
        self.spectra = spectra
        self.vertices = vertices
        self.least_degrees = least_degrees
        self.tol = tol
        self.uncut = uncut
        self._cells = [
            _CellToRefine(self, index, box, float(importance[index]), float(residuals[index]))
            for index, box in enumerate(boxes_of(mesh))
        ]
        self.errors = [cell.error for cell in self._cells]

    def refined(self, target: float, without: Collection[int] = (), amplification: float = 1.0) -> Mesh:
        """Return a mesh whose errors should be about `target`, and less by the `amplification` at singular corners."""
        cells = (cell for index, cell in enumerate(self._cells) if index not in without)
        return self._mesh([part for cell in cells for part in cell.refined(target, amplification)])

    def sharpened(self, bound: float) -> Mesh:
        """Return a mesh for layers a few times thinner, whose tails will be what their middle degrees are now."""
        return self._mesh([part for cell in self._cells for part in cell.sharpened(bound)])

    def cut_where_above(self, bound: float) -> Mesh:
        """Return a mesh in which the cells with a larger error are cut, and the others are as they were."""
        return self._mesh([part for cell in self._cells for part in cell.cut_if_above(bound)])

    def closer_to_corners(self) -> Mesh:
        """Return a mesh that has more levels at the corners with the largest residuals."""
        least = _LARGE_RESIDUAL * max(cell.residual for cell in self._cells)
        parts = [part for cell in self._cells for part in cell.graded_if_above(least)]
        return self.mesh if len(parts) == len(self.mesh) else self._mesh(parts)

    def _mesh(self, parts: _Parts) -> Mesh:
        mesh = mesh_of(self.domain, parts)
        if self.mesh.is_total and len(mesh) == 1:
            return TotalDegreeCell(mesh.boxes, np.minimum(mesh.degrees, _MOST_TOTAL_DEGREE))
        return mesh


class _CellToRefine:
    def __init__(self, owner: Subdivider, index: int, box: Extent, importance: float, residual: float) -> None:
        self._owner = owner
        self._box = box
        self._axes = range(len(box))
        self._degrees: list[int] = owner.mesh.degrees[index].tolist()
        self._shares: list[float] = owner.mesh.shares[index].tolist()
        self._importance = importance
        self.residual = residual
        self._is_cut = is_cut(owner.domain, box)

        tails, middles, heads, self._rates, self._sides, self._ends = (row[index].tolist() for row in owner.spectra)
        self._tails: list[float] = [importance * size for size in tails]
        self._middles: list[float] = [importance * size for size in middles]
        self._head = importance * max(heads)

        is_alone = min(self._shares) == 1
        self._most = most_degree(len(box), owner.tol, self._is_cut)
        self._most_uncut = _MOST_IF_ALONE[len(box)] if is_alone else self._most
        self._least_before_cut = owner.uncut if is_alone and not self._is_cut else 0
        if owner.mesh.is_total:  # its parts would have no Gauss rules, so a high degree is no reason to cut
            self._most_uncut = 2 * _MOST_TOTAL_DEGREE

        places = (owner.vertices - [low for low, _ in box]) / [high - low for low, high in box]
        is_held = (abs(places - 0.5) <= 0.5 + _TOUCHING).all(axis=1)
        self._vertices = owner.vertices[is_held]
        self._places = places[is_held]
        """Those of its vertices, as shares of its widths."""

        is_algebraic = max(tails) > max(heads) * (_HEAD_DEGREE / max(self._degrees)) ** _ALGEBRAIC_POWER
        self._is_singular = is_algebraic and self._points_at_vertex()
        self.error = max(self._tails)
        if self._is_singular:  # a vertex spreads the square of its strength, and a jump in data the cell's size
            self.error = min(max(self.error, (_STRENGTH * residual) ** 2), _JUMP * max(self._shares))

    def _points_at_vertex(self) -> bool:
        """Return whether a plane cell has one vertex, at its corner, and is too small to hold anything else or says so.

        A cut cell can't say, so there a vertex is blamed unless it is the plain corner of a box.
        """
        if len(self._box) != 2 or len(self._places) != 1 or self._through_inner_vertex():
            return False
        leanings = np.multiply(self._sides, 2 * self._places[0] - 1)
        if max(self._shares) < _SMALL_CELL or leanings.min() > _ONE_SIDED / 2:
            return True
        domain = self._owner.domain
        around = self._vertices[0][:, None] + np.outer(np.ptp(self._box, axis=1), [-1, 1]) * _SMALL_CELL**2
        low, high = np.transpose(list(domain._bounds.values()))[..., None]
        return self._is_cut and is_cut(domain, np.clip(around, low, high).tolist())

    def _through_inner_vertex(self) -> Cuts:
        """Return the cuts through the most central vertex that is no corner of the cell."""
        if not len(self._places):
            return {}
        off_centre = abs(self._places - 0.5)
        is_inner = off_centre < 0.5 - _TOUCHING
        best = np.argmin(np.where(is_inner.any(axis=1), off_centre.sum(axis=1), np.inf))
        return {axis: [float(self._vertices[best, axis])] for axis in self._axes if is_inner[best, axis]}

    def _clipped(self, degrees: Iterable[float], most: int = 0) -> list[int]:
        """Return whole degrees within their limits. One that is already above its limit may stay there."""
        triples = zip(self._owner.least_degrees, degrees, self._degrees, strict=True)
        return [max(least, min(ceil(new), max(most, self._most, old))) for least, new, old in triples]

    def _wanted(self, axis: int, target: float) -> float:
        """Return the degree that meets the target. It falls only cautiously, as a tail at round-off shows no rate."""
        degree, rate = self._degrees[axis], self._rates[axis]
        excess = log(self._tails[axis] / target)
        if excess > 0:
            return degree + min(excess / max(rate, _FLAT_RATE) + 0.5, max(degree, _TRUSTED_RISE))
        if self._is_cut:  # its spectrum says too little of the lower degrees
            return degree
        return degree + min(0.0, (excess + SLACK) / max(rate, _FALLING_RATE))

    def _wanted_after_cut(self, axis: int, target: float) -> float:
        """Return the same for a part of the cell, whose coefficients fall off faster."""
        degree, rate = self._degrees[axis], self._rates[axis]
        wanted: float = degree
        if rate > _FLAT_RATE:
            wanted = (log(self._tails[axis] / target) + rate * degree) / (rate + _RATE_GAIN) + _SPARE_DEGREES
        return min(wanted, _MOST_AFTER_CUT_IN_SPACE if len(self._box) == SPACE else self._most)

    def _is_better_cut(self, axis: int, target: float) -> bool:
        """Return whether smaller cells along an axis should meet the target with fewer coefficients."""
        degree, rate = self._degrees[axis], self._rates[axis]
        wanted = self._wanted(axis, target)
        if_raised = degree + log(self._tails[axis] / target) / rate if rate > _FLAT_RATE else inf
        if_cut = (len(self._shares_to_cut(axis)) + 1) * self._wanted_after_cut(axis, target)
        if self._owner.mesh.is_total:  # each part would have all the modes of a box
            if_cut *= 2
        is_cheaper = wanted > degree + _SMALL_RISE and if_cut < if_raised
        is_high = wanted > max(self._most_uncut, degree)
        return (is_cheaper or is_high) and degree >= self._least_before_cut

    def _shares_to_cut(self, axis: int) -> list[float]:
        if abs(self._sides[axis]) > _ONE_SIDED:
            return [1 - _RATIO if self._sides[axis] > 0 else _RATIO]
        return [_RATIO, 1 - _RATIO] if self._ends[axis] > _ONE_SIDED else [0.5]

    def _cut(self, axes: Collection[int], degrees: Iterable[float]) -> _Parts:
        shares = {axis: self._shares_to_cut(axis) for axis in axes}
        cuts = self._through_inner_vertex() or at_shares(self._box, shares)
        clipped = self._clipped(degrees)
        return [(part, clipped) for part in divided(self._box, cuts)]

    def refined(self, target: float, amplification: float = 1.0) -> _Parts:
        if self._is_singular:
            return self._graded(target, amplification * self.error / target)
        degrees = [self._wanted(axis, target) for axis in self._axes]
        axes = [axis for axis in self._axes if self._is_better_cut(axis, target)]
        if not axes:
            return [(self._box, self._clipped(degrees, max(self._most_uncut, self._least_before_cut)))]
        spill = _SPILL * max(self._tails[axis] for axis in axes)
        to_cut = [axis for axis in axes if self._tails[axis] > spill]
        for axis in axes:
            degrees[axis] = self._wanted_after_cut(axis, target) if axis in to_cut else self._degrees[axis]
        return self._cut(to_cut, degrees)

    def sharpened(self, bound: float) -> _Parts:
        if self._is_singular and self._importance < _UNIMPORTANT:
            return self.refined(bound)
        return self._cut_across([axis for axis in self._axes if self._middles[axis] > bound])

    def cut_if_above(self, bound: float) -> _Parts:
        return self._cut_across([axis for axis in self._axes if min(self.error, self._tails[axis]) > bound])

    def _cut_across(self, axes: Collection[int]) -> _Parts:
        if not axes:
            return [(self._box, self._degrees)]
        most = MOST_DEGREES[len(self._box)] // 2  # these cells will be many
        return self._cut(axes, [min(degree, most) for degree in self._degrees])

    def _graded(self, target: float, excess: float) -> _Parts:
        """Cut up the cell at the vertex, level after level. One that is already small has shown that this pays."""
        if not excess > 1:
            return [(self._box, self._degrees)]
        depth = log(max(self._shares)) / log(_RATIO)
        levels = min(ceil(log(excess) / _GAIN_PER_LEVEL), round(1 + depth))
        falls = log(self._head / target) + _NEAR_FIELD - _GAIN_PER_LEVEL * np.arange(levels)
        return self._in_levels(_HEAD_DEGREE + falls / _GRADED_RATE)

    def graded_if_above(self, bound: float) -> _Parts:
        if not (self.residual > bound and self._points_at_vertex()):
            return [(self._box, self._degrees)]
        return self._in_levels(np.maximum(max(self._degrees) - np.arange(_MORE_LEVELS), _CORNER_DEGREE))

    def _in_levels(self, degrees: Iterable[float]) -> _Parts:
        """Return rings of cells with these degrees, ever nearer to the vertex, and the cell at it."""
        towards = np.where(self._places[0] > 0.5, 1, -1)
        shares = {axis: [1 - _RATIO if sign > 0 else _RATIO] for axis, sign in enumerate(towards)}
        parts, corner = _Parts(), self._box
        for degree in degrees:
            boxes = list(divided(corner, at_shares(corner, shares)))
            corner = max(boxes, key=lambda box: np.sum(box, axis=1) @ towards)
            parts += [(box, self._clipped([degree] * len(box))) for box in boxes if box is not corner]
        return [*parts, (corner, self._clipped([_CORNER_DEGREE] * len(corner)))]
