"""The next mesh: higher degrees where coefficients fall off fast, and smaller cells where they don't.

A cell is cut at a vertex if it holds one. It is graded geometrically towards a vertex or an end at which
the field is singular, several levels at once, with degrees that fall towards that place. Otherwise it is halved.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from math import ceil, log
from typing import TypeAlias

import numpy as np

from .._backend import EPS, HostArray
from .._geometry import Mesh, TotalDegreeCell
from .._language import Domain
from .projection import box_of, is_cut
from .spectra import Spectra

SLACK = 2.0
"""A degree falls only where its tail is more than e² below the target."""
_MOST_DEGREES = {1: 32, 2: 22, 3: 14}
"""By dimension. Beyond these, two cells cost less than one."""
_MOST_AFTER_CUT = {1: 30, 2: 20, 3: 8}
"""A cut gains more than its rate promises, and all its parts cost."""
_MOST_IF_CUT = {1: 32, 2: 18, 3: 12}
"""A cell that the boundary cuts has more rows, and its modes are nearly dependent."""
_MOST_IF_ALONE = {1: 64, 2: 32, 3: 14}
"""A second cell brings interfaces, which cost more than these degrees."""
_MOST_TOTAL_DEGREE = 21
"""Around a curved solid in space, the error estimate would take over 2 GiB with more."""
_LAYER_DEGREES = {1: 16, 2: 11, 3: 7}
"""The cells that continuation lays are many, so they get fewer."""
_SMOOTH_RATE = 0.65
"""With a slower decay for each degree a singularity is near, and cutting gains more."""
_SMOOTH_RATE_IF_TOTAL = 0.4
"""The same around a curved solid in space, where networks would take over from several cells."""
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
_SPARE_DEGREES = 1.5
"""A tail is the last two degrees."""
_ONE_SIDED = 0.6
"""A larger correlation of neighbouring coefficients points to one end of the cell."""
_RATIO = 0.25
"""That of graded cells' sizes. It is near the best for hp elements (Gui and Babuška, 1986)."""
_GRADED_RATE = 1.2
"""At that ratio, this is the decay beside a singularity."""
_GAIN_PER_LEVEL = 1.85
"""It is −log(ratio) times 4/3, the power by which a re-entrant corner's error falls."""
_HEAD_DEGREE = 3.5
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
_TOUCHING = 1e-6
"""A vertex within this share of a cell's width from a side is on it."""
_THINNEST = 2048
"""In a cell of so many rounding errors of its coordinate, the Gauss nodes stay apart."""
_CLEARANCE = 128 * EPS
"""This share of a coordinate is more than the rounding of a point on the boundary."""

Extent: TypeAlias = tuple[tuple[float, float], ...]


def _gap(low: float, high: float) -> float:
    return _THINNEST * EPS * max(abs(low), abs(high))


def divided(box: Extent, cuts: Mapping[int, Iterable[float]]) -> Iterator[Extent]:
    """Cuts that would leave a cell too thin for floating point are left out."""

    def ranges(axis: int, low: float, high: float) -> Iterable[tuple[float, float]]:
        ends, gap = [low], _gap(low, high)
        for at in sorted(cuts.get(axis, ())):
            ends += [at] * (ends[-1] + gap < at < high - gap)
        return pairwise([*ends, high])

    return product(*(ranges(axis, *pair) for axis, pair in enumerate(box)))


def boxes_of(mesh: Mesh) -> list[Extent]:
    return [tuple((low, high) for low, high in box) for box in mesh.boxes.tolist()]


def _tight(domain: Domain, box: Extent) -> list[Extent]:
    found = domain._clipper.tight(box_of(domain, box))
    return [tuple(found[name] for name in domain._names)] if found else []


def _clear_of_walls(domain: Domain, box: Extent) -> list[Extent]:
    """A cut cell that touches a wall from outside would take its points from the cell within, so it stands back."""
    for wall in domain._clipper.walls:
        axis, near = domain._names.index(wall.across), int(wall.outwards < 0)
        at, ends = wall.box[wall.across][0], list(box[axis])
        if not abs(ends[near] - at) < (clearance := _CLEARANCE * max(map(abs, ends))) / 2:
            continue
        spans = {
            own: domain._clipper.snapped(name, wall.box[name]) for own, name in enumerate(domain._names) if own != axis
        }
        if all(min(box[own][1] - low, high - box[own][0]) > _gap(*box[own]) for own, (low, high) in spans.items()):
            if len(parts := list(divided(box, spans))) == 1:
                ends[near] = at + wall.outwards * clearance
                parts = [(*box[:axis], (ends[0], ends[1]), *box[axis + 1 :])]
            return [own for part in parts for tight in _tight(domain, part) for own in _clear_of_walls(domain, tight)]
    return [box]


def mesh_of(domain: Domain, cells: Iterable[tuple[Extent, Sequence[int]]]) -> Mesh:
    """Each box shrinks around its part of the domain, or goes if it has none."""
    kept = [
        (own, degrees)
        for box, degrees in cells
        for tight in _tight(domain, box)
        for own in _clear_of_walls(domain, tight)
    ]
    boxes, degrees = zip(*kept, strict=True)
    return Mesh(np.array(boxes, dtype=float), np.array(degrees, dtype=np.intp))


def halved(domain: Domain, mesh: Mesh) -> Mesh:
    """Each cell, along every axis."""
    cells = zip(boxes_of(mesh), mesh.degrees.tolist(), strict=True)
    middles = {axis: [0.5] for axis in range(mesh.dimension)}
    return mesh_of(domain, ((child, own) for box, own in cells for child in divided(box, _cuts(box, middles))))


class Subdivider:
    """`importance` is that of each cell. `vertices` are where the boundary has a corner, or a condition ends.

    A cell that is alone is not cut along an axis until it has `uncut` degrees there.
    """

    def __init__(
        self,
        domain: Domain,
        mesh: Mesh,
        spectra: Spectra,
        importance: HostArray,
        residuals: HostArray,
        vertices: HostArray,
        least: Sequence[int],
        uncut: int = 0,
    ) -> None:
        self.domain, self.least_degrees, self.vertices, self.uncut = domain, least, vertices, uncut
        self.is_total = mesh.is_total
        rows = zip(*(own.tolist() for own in spectra), strict=True)
        cells = zip(
            boxes_of(mesh),
            mesh.degrees.tolist(),
            mesh.shares.tolist(),
            importance.tolist(),
            residuals.tolist(),
            rows,
            strict=True,
        )
        self._cells = [_Cell(self, *cell) for cell in cells]

    @property
    def errors(self) -> list[float]:
        """The estimate of each cell."""
        return [cell.error for cell in self._cells]

    def refined(self, target: float, without: Collection[int] = (), amplification: float = 1.0) -> Mesh:
        """One on which that should be about `target`, and less by the `amplification` at singular corners."""
        cells = (cell for index, cell in enumerate(self._cells) if index not in without)
        return self._mesh(child for cell in cells for child in cell.refined(target, amplification))

    def sharpened(self, bound: float) -> Mesh:
        """One for layers a few times thinner, whose tails will be what their middle degrees are now."""
        return self._mesh(child for cell in self._cells for child in cell.sharpened(bound))

    def _mesh(self, cells: Iterable[tuple[Extent, Sequence[int]]]) -> Mesh:
        mesh = mesh_of(self.domain, cells)
        if not (self.is_total and len(mesh) == 1):
            return mesh
        return TotalDegreeCell(mesh.boxes, np.minimum(mesh.degrees, _MOST_TOTAL_DEGREE))


class _Cell:
    def __init__(
        self,
        owner: Subdivider,
        box: Extent,
        degrees: list[int],
        shares: list[float],
        importance: float,
        residual: float,
        spectrum: tuple[list[float], ...],
    ) -> None:
        self._least, self._box, self._degrees, self._shares = owner.least_degrees, box, degrees, shares
        tails, middles, heads, self._rates, self._sides, self._ends = spectrum
        self._tails, self._middles = ([importance * size for size in sizes] for sizes in (tails, middles))
        self._axes, self._is_cut = range(len(box)), is_cut(owner.domain, box)
        self._most = (_MOST_IF_CUT if self._is_cut else _MOST_DEGREES)[len(box)]
        self._most_uncut = _MOST_IF_ALONE[len(box)] if min(shares) == 1 else self._most
        self._smooth_rate = _SMOOTH_RATE
        if owner.is_total:  # its parts would have no Gauss rules, so only a very slow decay is a reason to cut
            self._most_uncut, self._smooth_rate = 2 * _MOST_TOTAL_DEGREE, _SMOOTH_RATE_IF_TOTAL
        self._uncut = owner.uncut * (min(shares) == 1 and not self._is_cut)
        places = (owner.vertices - [low for low, _ in box]) / [high - low for low, high in box]
        is_held = (abs(places - 0.5) <= 0.5 + _TOUCHING).all(axis=1)
        self._places, self._vertices = places[is_held], owner.vertices[is_held]
        self._importance, self._head = importance, importance * max(heads)
        self.error, power = max(self._tails), _ALGEBRAIC_POWER
        is_algebraic = max(tails) > max(heads) * (_HEAD_DEGREE / max(degrees)) ** power
        self._is_singular = is_algebraic and self._points_at_vertex(owner.domain)
        if self._is_singular:  # a vertex spreads the square of its strength, and a jump in data the cell's size
            self.error = min(max(self.error, (_STRENGTH * residual) ** 2), _JUMP * max(shares))

    def _points_at_vertex(self, domain: Domain) -> bool:
        """Whether a plane cell has one vertex, at its corner, and is too small to hold anything else or says so.

        A cut cell can't say, so there a vertex is blamed unless it is the plain corner of a box.
        """
        if len(self._box) != 2 or len(self._places) != 1 or self._inner_vertex():
            return False
        leanings = np.multiply(self._sides, 2 * self._places[0] - 1)
        if max(self._shares) < _SMALL_CELL or leanings.min() > _ONE_SIDED / 2:
            return True
        around = self._vertices[0][:, None] + np.outer(np.ptp(self._box, axis=1), [-1, 1]) * _SMALL_CELL**2
        low, high = np.transpose(list(domain._bounds.values()))[..., None]
        return self._is_cut and is_cut(domain, np.clip(around, low, high).tolist())

    def _inner_vertex(self) -> dict[int, list[float]]:
        """The cuts through the most central vertex that is no corner of the cell."""
        if not len(self._places):
            return {}
        is_inner = abs(self._places - 0.5) < 0.5 - _TOUCHING
        best = np.argmin(np.where(is_inner.any(axis=1), abs(self._places - 0.5).sum(axis=1), np.inf))
        return {axis: [float(self._vertices[best, axis])] for axis in self._axes if is_inner[best, axis]}

    def _clipped(self, degrees: Iterable[float], most: int = 0) -> list[int]:
        triples = zip(self._least, degrees, self._degrees, strict=True)
        return [max(least, min(ceil(own), max(most, self._most, old))) for least, own, old in triples]

    def _wanted(self, axis: int, target: float) -> float:
        """The degree that meets the target. It falls only cautiously, as a tail at round-off shows no rate."""
        excess, degree, rate = log(self._tails[axis] / target), self._degrees[axis], self._rates[axis]
        if excess > 0:
            return degree + min(excess / max(rate, _FLAT_RATE) + 0.5, max(degree, _TRUSTED_RISE))
        if self._is_cut:  # its spectrum says too little of the lower degrees
            return degree
        return degree + min(0.0, (excess + SLACK) / max(rate, _FALLING_RATE))

    def _after_cut(self, axis: int, target: float) -> float:
        """The same for a part of the cell, whose coefficients fall off faster."""
        rate, degree = max(self._rates[axis], 0.0), self._degrees[axis]
        wanted = (log(self._tails[axis] / target) + rate * degree) / (rate + _RATE_GAIN)
        most = min(self._most, _MOST_AFTER_CUT[len(self._box)])
        return min(wanted + _SPARE_DEGREES if rate > _FLAT_RATE else degree, most)

    def _shares_to_cut(self, axis: int) -> list[float]:
        if abs(side := self._sides[axis]) > _ONE_SIDED:
            return [1 - _RATIO if side > 0 else _RATIO]
        return [_RATIO, 1 - _RATIO] if self._ends[axis] > _ONE_SIDED else [0.5]

    def refined(self, target: float, amplification: float = 1.0) -> Iterable[tuple[Extent, list[int]]]:
        if self._is_singular:
            excess = amplification * self.error / target
            return self._towards_corner(target, excess) if excess > 1 else [(self._box, self._degrees)]
        degrees, shares = [self._wanted(axis, target) for axis in self._axes], {}
        for axis, rate in enumerate(self._rates):
            is_slow = rate < self._smooth_rate and degrees[axis] > self._degrees[axis] + _SMALL_RISE
            is_high = degrees[axis] > max(self._most_uncut, self._degrees[axis])
            if (is_slow or is_high) and self._degrees[axis] >= self._uncut:
                shares[axis] = self._shares_to_cut(axis)
        if not shares:
            return [(self._box, self._clipped(degrees, max(self._most_uncut, self._uncut)))]
        degrees = [self._after_cut(axis, target) if axis in shares else own for axis, own in enumerate(degrees)]
        return (
            (child, self._clipped(degrees))
            for child in divided(self._box, self._inner_vertex() or _cuts(self._box, shares))
        )

    def sharpened(self, bound: float) -> Iterable[tuple[Extent, list[int]]]:
        if self._is_singular and self._importance < _UNIMPORTANT:
            return self.refined(bound)
        shares = {axis: self._shares_to_cut(axis) for axis in self._axes if self._middles[axis] > bound}
        if not shares:
            return [(self._box, self._degrees)]
        degrees = self._clipped(min(own, _LAYER_DEGREES[len(self._box)]) for own in self._degrees)
        return ((child, degrees) for child in divided(self._box, self._inner_vertex() or _cuts(self._box, shares)))

    def _towards_corner(self, target: float, excess: float) -> Iterator[tuple[Extent, list[int]]]:
        """Each level cuts up the last one's cell at the vertex. One that is already small has shown that it pays."""
        box, are_upper = self._box, (self._places[0] > 0.5).tolist()
        shares = {axis: [1 - _RATIO if own else _RATIO] for axis, own in enumerate(are_upper)}
        depth, gain = log(max(self._shares)) / log(_RATIO), _GAIN_PER_LEVEL
        for level in range(min(ceil(log(excess) / gain), round(1 + depth))):
            fall = log(self._head / target) - level * gain + _NEAR_FIELD
            degrees = self._clipped([_HEAD_DEGREE + fall / _GRADED_RATE] * len(box))
            children = list(divided(box, _cuts(box, shares)))
            box = max(
                children,
                key=lambda child: sum(sum(pair) * (2 * own - 1) for pair, own in zip(child, are_upper, strict=True)),
            )
            yield from ((child, degrees) for child in children if child is not box)
        yield box, self._clipped([_CORNER_DEGREE] * len(box))


def _cuts(box: Extent, shares: Mapping[int, Sequence[float]]) -> dict[int, list[float]]:
    return {
        axis: [box[axis][0] + share * (box[axis][1] - box[axis][0]) for share in own] for axis, own in shares.items()
    }
