"""The next mesh: higher degrees where coefficients fall off fast, and smaller cells where they don't.

A cell is cut at a vertex if it holds one. It is graded geometrically towards a vertex or an end at which
the field is singular, several levels at once, with degrees that fall towards that place. Otherwise it is halved.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from math import ceil, log
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import EPS, HostArray
from .._geometry import Mesh
from .._language import Domain
from .._settings import Subdivision
from .spectra import Spectra

Box: TypeAlias = tuple[tuple[float, float], ...]


def divided(box: Box, cuts: Mapping[int, Iterable[float]]) -> Iterator[Box]:
    """Cuts that would leave a cell too thin for floating point are left out."""

    def ranges(axis: int, low: float, high: float) -> Iterable[tuple[float, float]]:
        ends, gap = [low], Subdivision.thinnest * EPS * max(abs(low), abs(high))
        for at in sorted(cuts.get(axis, ())):
            ends += [at] * (ends[-1] + gap < at < high - gap)
        return pairwise([*ends, high])

    return product(*(ranges(axis, *pair) for axis, pair in enumerate(box)))


def boxes_of(mesh: Mesh) -> list[Box]:
    return [tuple((low, high) for low, high in box) for box in mesh.boxes.tolist()]


def mesh_of(domain: Domain, cells: Iterable[tuple[Box, Sequence[int]]]) -> Mesh:
    """Each box shrinks around its part of the domain, or goes if it has none."""
    tight = [(domain._clipper.tight(dict(zip(domain._names, box, strict=True))), degrees) for box, degrees in cells]
    kept = [([box[name] for name in domain._names], degrees) for box, degrees in tight if box]
    return Mesh(np.array([box for box, _ in kept], dtype=float), np.array([degrees for _, degrees in kept], dtype=np.intp))


class Subdivider(NamedTuple):
    domain: Domain
    vertices: HostArray
    """Where the boundary has a corner, or a condition ends. One to a row."""
    least_degrees: Sequence[int]

    def refined(self, mesh: Mesh, spectra: Spectra, target: float) -> Mesh:
        """One on which the tails should be about `target`."""
        cells = zip(boxes_of(mesh), mesh.degrees.tolist(), *(own.tolist() for own in spectra), strict=True)
        return mesh_of(self.domain, (child for cell in cells for child in _Cell(self, target, *cell).children()))


class _Cell(NamedTuple):
    of: Subdivider
    target: float
    box: Box
    degrees: list[int]
    tails: list[float]
    rates: list[float]
    sides: list[float]

    def _excess(self, axis: int) -> float:
        return log(self.tails[axis] / self.target)

    def _clipped(self, axis: int, degree: float) -> int:
        return max(self.of.least_degrees[axis], min(ceil(degree), Subdivision.most_degrees[len(self.box)]))

    def _wanted(self, axis: int) -> float:
        """The degree that meets the target. It falls only cautiously, as a tail at round-off shows no rate."""
        excess, degree, rate = self._excess(axis), self.degrees[axis], self.rates[axis]
        if excess > 0:
            return degree + min(excess / max(rate, Subdivision.flat) + 0.5, max(degree, Subdivision.least_rise))
        return degree + min(0.0, (excess + Subdivision.slack) / max(rate, Subdivision.falling_rate))

    def _is_hard(self, axis: int) -> bool:
        is_slow = self.rates[axis] < Subdivision.smooth_rate and self._wanted(axis) > self.degrees[axis] + Subdivision.small_rise
        return self._excess(axis) > 0 and (is_slow or self._wanted(axis) > Subdivision.most_degrees[len(self.box)])

    def _child_degrees(self, cut: Iterable[int], levels: float = 0.0) -> list[int]:
        """A part of a cell has a faster decay; and in a corner, so many levels down, less to resolve."""
        degrees = [self._wanted(axis) for axis in range(len(self.box))]
        for axis in cut:
            rate = max(self.rates[axis], 0.0)
            fall = self._excess(axis) + rate * self.degrees[axis] - levels * Subdivision.gain_per_level
            degrees[axis] = fall / max(rate + Subdivision.rate_gain, Subdivision.graded_rate) + Subdivision.spare_degrees
            if rate < Subdivision.flat and not levels:
                degrees[axis] = max(degrees[axis], self.degrees[axis])
        return [self._clipped(axis, degree) for axis, degree in enumerate(degrees)]

    def children(self) -> Iterable[tuple[Box, list[int]]]:
        box, hard = np.array(self.box), [axis for axis in range(len(self.box)) if self._is_hard(axis)]
        if not hard:
            return [(self.box, self._child_degrees([]))]
        places = (self.of.vertices - box[:, 0]) / (box[:, 1] - box[:, 0])
        is_held = (abs(places - 0.5) <= 0.5 + Subdivision.touching).all(axis=1)
        places, vertices = places[is_held], self.of.vertices[is_held]
        is_inner = abs(places - 0.5) < 0.5 - Subdivision.touching
        if is_inner.any():
            best = int(np.argmin(np.where(is_inner.any(axis=1), abs(places - 0.5).sum(axis=1), np.inf)))
            cuts = {int(axis): [float(vertices[best, axis])] for axis in np.flatnonzero(is_inner[best])}
            return [(child, self._child_degrees(hard)) for child in divided(self.box, cuts)]
        sides = {axis: self.sides[axis] for axis in hard if abs(self.sides[axis]) > Subdivision.one_sided}
        corner = (2 * places[0] - 1).tolist() if len(places) == 1 else []
        is_slow = min(self.rates[axis] for axis in hard) < Subdivision.smooth_rate
        if len(box) == 2 and corner and is_slow and all(own * end > -Subdivision.one_sided for own, end in zip(self.sides, corner, strict=True)):
            if all(self._excess(axis) > 0 for axis in range(2)):
                sides, hard = dict(enumerate(corner)), [0, 1]
        return self._graded(hard, sides if is_slow else {})

    def _graded(self, hard: Sequence[int], sides: Mapping[int, float]) -> Iterator[tuple[Box, list[int]]]:
        """Each level cuts up the last one's cell at the singular place."""
        bounds, box = list(self.of.domain._bounds.values()), self.box
        depth = min(log(np.ptp(box[axis]) / np.ptp(bounds[axis])) / log(Subdivision.ratio) for axis in hard)
        is_corner = len(sides) == len(box) > 1
        needed = max(map(self._excess, hard)) / Subdivision.gain_per_level
        levels = max(1, min(ceil(needed), round(1 + depth), Subdivision.most_levels[is_corner])) if len(sides) == len(hard) else 1
        for level in range(levels):
            shares = {axis: 0.5 + np.sign(sides.get(axis, 0)) * (0.5 - Subdivision.ratio) for axis in hard}
            cuts = {axis: [float(box[axis][0] + share * np.ptp(box[axis]))] for axis, share in shares.items()}
            children = list(divided(box, cuts))
            box = max(children, key=lambda child: sum(side * sum(child[axis]) for axis, side in sides.items()))
            yield from ((child, self._child_degrees(hard, level * is_corner)) for child in children if child is not box)
        yield box, self._child_degrees(hard, levels * is_corner)
