"""The surfaces on which domains begin and end, as quadrics along the axes: planes, ellipsoids and cylinders."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend import AS_GOOD_AS_ZERO, FORMULA_ROUNDING, HostArray, Indices
from .patches import Bounds, Cell, Patch, Segment, Sphere


class Quadric(NamedTuple):
    """The surface on which level + Σ slopes·(x − centre) + Σ squares·(x − centre)² is zero."""

    centre: HostArray
    squares: HostArray
    slopes: HostArray
    level: float

    @staticmethod
    def of(patch: Patch, names: Sequence[str]) -> "Quadric":
        """Return that of a box's side, an edge or a sphere. It extends along the coordinates that the patch lacks."""

        def vector(parts: dict[str, float]) -> HostArray:
            return np.array([parts.get(name, 0.0) for name in names])

        if isinstance(patch, Sphere):
            squares = {name: length**-2 for name, length in patch.semi_axes.items()}
            return Quadric(vector(dict(patch.centre)), vector(squares), vector({}), -1.0)
        if isinstance(patch, Segment):
            end = min(patch.start, patch.end, key=np.linalg.norm)  # the one that has more digits to spare
            normal = vector(patch.normal({}))
            normal[abs(normal) < AS_GOOD_AS_ZERO] = 0.0
            return Quadric(vector(dict(zip(patch.names, end, strict=True))), vector({}), normal, 0.0)
        assert isinstance(patch, Cell) and patch.side
        name, _ = patch.side
        return Quadric(vector({name: patch.box[name][0]}), vector({}), vector({name: 1.0}), 0.0)

    @property
    def across(self) -> int | None:
        """The axis that it faces along, if it is such a plane."""
        axes = np.flatnonzero(self.slopes)
        return int(axes[0]) if len(axes) == 1 else None

    @property
    def is_curved(self) -> bool:
        return bool(self.squares.any())

    def values(self, points: HostArray) -> HostArray:
        offsets = points - self.centre[:, None]
        return np.asarray(self.level + self.slopes @ offsets + self.squares @ offsets**2)

    def gradients(self, points: HostArray) -> HostArray:
        return self.slopes[:, None] + 2 * self.squares[:, None] * (points - self.centre[:, None])

    def holds(self, points: HostArray, size: float) -> bool:
        """Return whether all these points are on it, to the rounding of coordinates of this size."""
        steepness = np.linalg.norm(self.gradients(points), axis=0)
        return bool((abs(self.values(points)) <= AS_GOOD_AS_ZERO * size * steepness).all())

    def is_same(self, other: "Quadric", size: float) -> bool:
        if self.level or other.level:
            is_concentric = abs(self.centre - other.centre).max() <= FORMULA_ROUNDING * size
            return bool(is_concentric and np.allclose(self.squares, other.squares, rtol=AS_GOOD_AS_ZERO, atol=0))
        gap = min(abs(self.slopes - other.slopes).max(), abs(self.slopes + other.slopes).max())
        return bool(gap <= AS_GOOD_AS_ZERO and self.holds(other.centre[:, None], size))

    def ranges(self, boxes: HostArray) -> tuple[HostArray, HostArray]:
        """Return its least and greatest value in each box. Along an axis it has a slope or a square, but never both."""
        offsets = boxes - self.centre[:, None]
        at_ends = self.slopes[:, None] * offsets + self.squares[:, None] * offsets**2
        spans_centre = (offsets[..., 0] < 0) & (offsets[..., 1] > 0) & (self.squares > 0)
        least = np.where(spans_centre, 0.0, at_ends.min(axis=2))
        return self.level + least.sum(axis=1), self.level + at_ends.max(axis=2).sum(axis=1)

    def on_cube(self, box: HostArray) -> HostArray:
        """Return its coefficients of the powers of the coordinates that map a box to [−1, 1]ᵈ."""
        middle, half = box.mean(axis=1, keepdims=True), (box[:, 1] - box[:, 0]) / 2
        coefficients = np.zeros((3,) * len(box))
        coefficients.flat[0] = self.values(middle)[0]
        steps = 3 ** np.arange(len(box))[::-1]
        coefficients.flat[steps] = self.gradients(middle)[:, 0] * half
        coefficients.flat[2 * steps] = self.squares * half**2
        return coefficients


class Border(NamedTuple):
    """The part of a quadric's surface that lies in a box."""

    quadric: Quadric
    reach: HostArray
    """Axes × (low, high)."""

    def reaches(self, boxes: HostArray) -> np.ndarray:
        """Mark the boxes that touch its own."""
        return np.asarray(((boxes[..., 0] <= self.reach[:, 1]) & (self.reach[:, 0] <= boxes[..., 1])).all(axis=1))

    def passes_through(self, boxes: HostArray) -> np.ndarray:
        """Mark the boxes that it may touch."""
        found = self.reaches(boxes)
        least, greatest = self.quadric.ranges(boxes[found])
        found[found] = (least <= 0) & (greatest >= 0)
        return found


class Sheet(NamedTuple):
    """A side, an edge or a sphere from which a domain was built, with its reach along any further coordinates."""

    patch: Patch
    reach: Bounds

    @property
    def box(self) -> Bounds:
        return {**self.reach, **self.patch.box}


@dataclass(eq=False, repr=False)
class Skin:
    """Some sheets within the box of a domain. Those on one surface share their quadric."""

    sheets: Sequence[Sheet]
    bounds: Bounds

    @cached_property
    def size(self) -> float:
        """That of the largest coordinate, by which rounding errors go."""
        return float(np.abs(list(self.bounds.values())).max())

    @cached_property
    def boxes(self) -> HostArray:
        ranges = [[sheet.box.get(name, ends) for name, ends in self.bounds.items()] for sheet in self.sheets]
        return np.reshape(ranges, (len(self.sheets), len(self.bounds), 2))

    @cached_property
    def _surfaces(self) -> tuple[list[Quadric], Indices]:
        quadrics, places = list[Quadric](), []
        for sheet in self.sheets:
            new = Quadric.of(sheet.patch, list(self.bounds))
            place = next((place for place, old in enumerate(quadrics) if old.is_same(new, self.size)), len(quadrics))
            if place == len(quadrics):
                quadrics.append(new)
            places.append(place)
        return quadrics, np.array(places, dtype=np.intp)

    @property
    def quadrics(self) -> list[Quadric]:
        return self._surfaces[0]

    def meetings(self, boxes: HostArray) -> tuple[np.ndarray, np.ndarray]:
        """Mark, as boxes × quadrics, which passes through which box, and which holds one of its faces."""
        passes, lines = np.zeros((2, len(boxes), len(self.quadrics)), dtype=bool)
        slack = FORMULA_ROUNDING * abs(boxes).max(axis=2)
        for place, quadric in enumerate(self.quadrics):
            reaches = self.boxes[self._surfaces[1] == place, None]
            overlaps = np.minimum(reaches[..., 1], boxes[..., 1]) - np.maximum(reaches[..., 0], boxes[..., 0])
            is_flat = np.arange(len(self.bounds)) == quadric.across
            near = np.flatnonzero((overlaps > np.where(is_flat, -slack, slack)).all(axis=2).any(axis=0))
            least, greatest = quadric.ranges(boxes[near])
            rounding = slack[near] @ abs(quadric.slopes) + FORMULA_ROUNDING * abs(quadric.level)
            passes[near, place] = (least < -rounding) & (greatest > rounding)
            lines[near, place] = ~passes[near, place] & (quadric.across is not None)
        return passes, lines
