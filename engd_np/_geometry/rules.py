"""Points and weights on patches: Gauss rules up to three axes, Sobol points beyond."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from math import ceil, log2, prod
from typing import Literal, TypeAlias

import numpy as np

from .._backend import HostArray
from .patches import Bounds, Cell, Locations, Patch

Style: TypeAlias = Literal["gauss", "graded", "random"]
"""Graded rules reach fifty times nearer to the edges, where a network could hide a thin layer."""

_MOST_GAUSS_AXES = 3
_MOST_GAUSS_NODES = 100


@dataclass(eq=False, repr=False)
class Rule:
    points: Locations
    measure: HostArray
    """Weights that integrate."""
    mean: HostArray
    """Weights that average each face, and then the faces."""

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, part: slice | np.ndarray) -> "Rule":
        points = {name: values[part] for name, values in self.points.items()}
        return Rule(points, self.measure[part], self.mean[part])

    @staticmethod
    def uniform(points: Locations) -> "Rule":
        count = len(next(iter(points.values()))) if points else 1
        weights = np.full(count, 1 / count)
        return Rule(points, weights, weights)


def join(locations: Sequence[Locations]) -> Locations:
    return {name: np.concatenate([points[name] for points in locations]) for name in locations[0]}


def rule(
    faces: Sequence[Sequence[Patch]], bounds: Bounds, count: int, rng: np.random.Generator, style: Style = "gauss"
) -> Rule:
    """About `count` points, none on an edge of a patch."""
    patches = [patch for face in faces for patch in face]
    shapes = dict(zip(patches, _shapes([_lengths(patch, bounds) for patch in patches], count), strict=True))
    locations, measures, means = [], [], []
    for face in faces:
        placed = [_on_patch(patch, shapes[patch], rng, style) for patch in face]
        locations += [points for points, _ in placed]
        measures.append(np.concatenate([weights for _, weights in placed]))
        means.append(measures[-1] / measures[-1].sum() / len(faces))
    return Rule(join(locations), np.concatenate(measures), np.concatenate(means))


def _lengths(patch: Patch, bounds: Bounds) -> list[float]:
    """The greatest length of a patch along each axis, with the domain scaled to a unit cube."""
    axes = len(patch.periodic)
    if isinstance(patch, Cell) or axes > _MOST_GAUSS_AXES:
        return [1.0] * axes
    lengths = []
    for axis in range(axes):
        unit = np.tile(np.repeat([0.05, 0.5, 0.95], 17), (axes, 1))  # three lines of 17 points
        unit[axis] = np.tile(np.linspace(0, 1, 17), 3)
        points, _ = patch.place(unit)
        lines = [points[name].reshape(3, 17) / (high - low) for name, (low, high) in bounds.items() if low < high]
        lengths.append(float(np.linalg.norm(np.diff(lines), axis=0).sum(axis=1).max()))
    return lengths


def _shapes(lengths: list[list[float]], count: int) -> list[list[int]]:
    """Nodes along each axis of each patch. Short axes need more than their share."""
    demands = [[length**0.7 for length in patch] for patch in lengths]
    axes = max(map(len, demands))
    resolution = (count / sum(map(prod, demands))) ** (1 / max(axes, 1))
    shapes = []
    for patch in demands:
        shape: list[int] = []
        room = prod(resolution * demand for demand in patch)
        for axis, demand in enumerate(patch):
            # Each axis makes up for the rounding of those before it.
            rest = prod(resolution * later for later in patch[axis:])
            shape.append(max(1, round(resolution * demand * (room / rest) ** (1 / (len(patch) - axis)))))
            room /= shape[-1]
        shapes.append(shape if len(patch) <= _MOST_GAUSS_AXES else [max(1, round(room * prod(shape)))])
    return shapes


def _on_patch(patch: Patch, shape: list[int], rng: np.random.Generator, style: Style) -> tuple[Locations, HostArray]:
    axes, count = len(patch.periodic), prod(shape)
    if axes == 0:
        return patch.place(np.empty((0, 1)))
    if patch.smooth and axes <= _MOST_GAUSS_AXES and style != "random":
        lines = [
            _circle(n, rng) if closed else _gauss(n, style == "graded")
            for n, closed in zip(shape, patch.periodic, strict=True)
        ]
        unit = np.reshape(np.meshgrid(*(nodes for nodes, _ in lines), indexing="ij"), (axes, -1))
        points, density = patch.place(unit)
        return points, density * reduce(np.multiply.outer, (weights for _, weights in lines)).ravel()
    if not patch.smooth:
        share = float(np.mean(patch.place(rng.random((axes, 4096)))[1] > 0))
        count = round(max(count, 8) / max(share, 1 / 4096))
    points, density = patch.place(rng.random((axes, count)) if style == "random" else _sobol(axes, count, rng))
    kept = density > 0
    return {name: values[kept] for name, values in points.items()}, density[kept] / count


def _circle(count: int, rng: np.random.Generator) -> tuple[HostArray, HostArray]:
    return (np.arange(count) + rng.uniform(0.1, 0.9)) / count, np.full(count, 1 / count)


@cache
def _legendre(count: int) -> tuple[HostArray, HostArray]:
    return np.polynomial.legendre.leggauss(count)


def _gauss(count: int, graded: bool) -> tuple[HostArray, HostArray]:
    """Gauss-Legendre on [0, 1], in equal panels when one would be too long."""
    panels = ceil(count / _MOST_GAUSS_NODES)
    nodes, weights = _legendre(round(count / panels))
    nodes = ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel()
    weights = np.tile(weights / 2 / panels, panels)
    if graded:
        return nodes * (0.02 + 0.98 * nodes * (3 - 2 * nodes)), weights * (0.02 + 5.88 * nodes * (1 - nodes))
    return nodes, weights


def _sobol(axes: int, count: int, rng: np.random.Generator) -> HostArray:
    from scipy.stats import qmc  # slow to import

    unit = qmc.Sobol(axes, seed=rng).random_base2(ceil(log2(count)))[:count].T
    return np.asarray(unit + 2.0**-31)  # half a step of its grid, so that no point is on a face
