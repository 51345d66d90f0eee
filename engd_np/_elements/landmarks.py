"""The first boxes. Their faces follow the walls, the corners and the breaks in the data, and they see what is small."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._assembly.body import solids_in
from .._assembly.features import given_features
from .._assembly.integrals import quadrature
from .._assembly.shapes_in_terms import without_solids
from .._backend import AS_GOOD_AS_ZERO, HostArray
from .._geometry import Bounds, Cutter, Patch, Product, Sphere, Trimmed, outline, without_rims
from .._language import Domain, Expression, Points
from .structure import Structure

_MOST_POINTS = 30
"""More than so many loads or supports act as a distributed one."""
_MOST_CELLS = {1: 2000, 2: 2000, 3: 600}
"""With more, a first solve would take too long. Refinement finds what is left."""
_CELL_OVER_MARK = 32
"""A cell's rule sees a feature if the cell is at most so many times as wide as the boxes that mark it."""


def _marks_of(patch: Patch) -> Iterator[Bounds]:
    """Yield the boxes whose faces cells should follow: those of what is flat, and the ends of what is curved."""
    if isinstance(patch, Trimmed):
        yield from _marks_of(patch.whole)
    elif isinstance(patch, Product):
        yield from ({**left, **right} for left in _marks_of(patch.left) for right in _marks_of(patch.right))
    elif isinstance(patch, Sphere) or not patch.smooth or any(patch.periodic):
        yield {}
    elif len(patch.periodic) == 1:
        ends = outline(patch)
        for end in zip(*ends.values(), strict=True):
            yield {name: (at, at) for name, at in zip(ends, end, strict=True)}
        if any(low == high for low, high in patch.box.values()):
            yield patch.box
    else:
        yield patch.box


class Landmarks:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._bounds = structure.domain._bounds
        self._whole = np.array(list(self._bounds.values()))
        self._narrow: list[tuple[HostArray, HostArray]] = []
        """Boxes, each with the widest that a cell on it may be."""
        marks = [self._box(mark) for mark in self._marks()]
        self._boxes = self._snapped(np.reshape(marks, (-1, *self._whole.shape)))
        self.cutter = Cutter(list(self._boxes.transpose(1, 0, 2).reshape(len(self._whole), -1)))

    def _box(self, bounds: Mapping[str, Sequence[float]]) -> HostArray:
        return np.array([bounds.get(name, ends) for name, ends in self._bounds.items()], dtype=float)

    def _snapped(self, boxes: HostArray) -> HostArray:
        """Return those that reach the domain's box. Coordinates that differ by rounding become the first of them."""
        boxes = np.concatenate([self._whole[None], boxes])
        for axis, ends in enumerate(self._whole):
            places, firsts, ranks = np.unique(boxes[:, axis], return_index=True, return_inverse=True)
            clusters = np.cumsum(np.diff(places, prepend=-np.inf) > AS_GOOD_AS_ZERO * abs(ends).max())
            earliest = np.full(clusters[-1] + 1, len(ranks.ravel()))
            np.minimum.at(earliest, clusters, firsts)
            boxes[:, axis] = boxes[:, axis].ravel()[earliest[clusters[ranks]]].reshape(-1, 2)
        reaches = ((boxes[..., 0] <= self._whole[:, 1]) & (boxes[..., 1] >= self._whole[:, 0])).all(axis=1)
        return np.unique(boxes[reaches], axis=0)

    def _marks(self) -> Iterator[Bounds]:
        structure = self._structure
        solids = [structure.domain, *structure.body.regions]
        integrands = structure.integrands + structure.summands
        solids += solids_in(one.program.expression for one in integrands)
        for solid in dict.fromkeys(solids):
            yield from (mark for patch in solid._surface for mark in _marks_of(patch))
        for integrand in integrands:
            domain = integrand.domain
            if isinstance(domain, Points):
                points = list(zip(*domain._locations.values(), strict=True))
                for point in points if len(points) <= _MOST_POINTS else ():
                    yield {name: (at, at) for name, at in zip(domain._locations, point, strict=True)}
            elif domain:
                yield from (mark for patch in domain._patches if not domain._solid for mark in _marks_of(patch))
                yield from self._breaks(without_solids(integrand.program.expression), domain)

    def _breaks(self, expression: Expression, domain: Domain) -> Iterator[Bounds]:
        """Yield those in a term's data, and note its narrow features."""
        given = given_features([expression], domain._bounds, quadrature(1.0))
        for name, (low, high) in domain._bounds.items():
            for at in given.breaks(name) if low < high else ():
                yield {name: (at, at)} | {other: ends for other, ends in domain._bounds.items() if ends[0] == ends[1]}
        for names, boxes in given.narrow():
            for lows, highs in zip(boxes.lows.T, boxes.highs.T, strict=True):
                own = dict(zip(names, zip(lows, highs, strict=True), strict=True))
                box = self._box({**domain._bounds, **own})
                widest = [_CELL_OVER_MARK * np.ptp(own[name]) if name in own else np.inf for name in self._bounds]
                self._narrow.append((box, np.array(widest)))

    def _must_cut(self, boxes: HostArray) -> np.ndarray:
        """Mark the axes along which each box holds a landmark, or is too wide for what is in it."""
        inner, widths, along = without_rims(boxes), np.ptp(boxes, axis=2), np.zeros(boxes.shape[:2], dtype=bool)

        def touches(mark: HostArray) -> np.ndarray:
            is_flat = mark[:, 0] == mark[:, 1]
            reach = np.where(is_flat[:, None], boxes, inner)
            overlaps = (reach[..., 0] <= mark[:, 1]) & (mark[:, 0] <= reach[..., 1])
            return np.asarray(overlaps.all(axis=1, keepdims=True))

        for mark in self._boxes:
            along |= touches(mark) & ((inner[..., :1] < mark) & (mark < inner[..., 1:])).any(axis=2)
        for mark, widest in self._narrow:
            along |= touches(mark) & (widths > widest)
        return np.asarray(along | self._structure.body.are_too_wide(boxes))

    def first_boxes(self) -> HostArray:
        """Each pass cuts a box along one axis only, so that a landmark's plane doesn't run through the whole body."""
        body, boxes = self._structure.body, self._whole[None]
        while len(boxes) < _MOST_CELLS[len(self._whole)] and (along := self._must_cut(boxes)).any():
            widest = np.where(along, np.ptp(boxes, axis=2), 0.0).argmax(axis=1)
            boxes, _ = self.cutter.cut(boxes, along & (np.arange(len(self._whole)) == widest[:, None]))
            boxes = boxes[body.meets(boxes)]
        return boxes
