"""Points and weights on patches: Gauss rules up to three axes, Sobol points beyond."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from math import ceil, log2, prod
from typing import Literal, TypeAlias

import numpy as np

from .._backend import HostArray
from .patches import Bounds, Cell, Locations, Patch

Style: TypeAlias = Literal["gauss", "graded", "random"]
"""Graded rules reach fifty times nearer to the edges, where a network could hide a thin layer."""
Lengths: TypeAlias = tuple[float, ...]

_MOST_GAUSS_AXES = 3
_MOST_GAUSS_NODES = 100
_KEPT_GRIDS = 512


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
    faces: Sequence[Sequence[Patch]], lengths: Sequence[Lengths], count: int, rng: np.random.Generator, style: Style
) -> Rule:
    """About `count` points, none on an edge of a patch. `lengths` are those of each patch."""
    shapes = iter(_shapes(lengths, count))
    locations, measures, means = [], [], []
    for face in faces:
        placed = [_on_patch(patch, next(shapes), rng, style) for patch in face]
        locations += [points for points, _ in placed]
        measures.append(np.concatenate([weights for _, weights in placed]))
        means.append(measures[-1] / measures[-1].sum() / len(faces))
    return Rule(join(locations), np.concatenate(measures), np.concatenate(means))


def patch_lengths(patch: Patch, bounds: Bounds) -> Lengths:
    """The greatest length of a patch along each axis, with the domain scaled to a unit cube."""
    axes = len(patch.periodic)
    if isinstance(patch, Cell) or not axes or axes > _MOST_GAUSS_AXES:
        return (1.0,) * axes
    points, _ = patch.place(_lines(axes))
    lines = [points[name].reshape(axes, 3, 17) / (high - low) for name, (low, high) in bounds.items() if low < high]
    return tuple(np.linalg.norm(np.diff(lines), axis=0).sum(axis=2).max(axis=1).tolist())


def spans(patch: Patch) -> list[dict[str, float]]:
    """Along each axis of a patch, the most that each coordinate travels."""
    axes = len(patch.periodic)
    points = patch.place(_grid_lines(axes))[0] if axes else {}
    travels = {name: abs(np.diff(at.reshape(axes, -1, 17))).sum(axis=2).max(axis=1) for name, at in points.items()}
    return [{name: float(own[axis]) for name, own in travels.items()} for axis in range(axes)]


@cache
def _grid_lines(axes: int) -> HostArray:
    """Through three places on each other axis, so that one is near a ball's equator, which `_lines` all miss."""
    lines = np.array(np.meshgrid(*[[0.05, 0.5, 0.95]] * (axes - 1), np.linspace(0, 1, 17), indexing="ij"))
    return np.hstack([np.roll(lines, axis + 1, axis=0).reshape(axes, -1) for axis in range(axes)])


@cache
def _lines(axes: int) -> HostArray:
    """Three lines of 17 points along each axis of the cube."""
    unit = np.tile(np.repeat([0.05, 0.5, 0.95], 17), (axes, axes, 1))
    unit[range(axes), range(axes)] = np.tile(np.linspace(0, 1, 17), 3)
    return unit.reshape(axes, -1)


def _shapes(lengths: Sequence[Lengths], count: int) -> list[tuple[int, ...]]:
    """Nodes along each axis of each patch. Short axes need more than their share."""
    demands = [tuple(length**0.7 for length in patch) for patch in lengths]
    resolution = (count / sum(map(prod, demands))) ** (1 / max(*map(len, demands), 1))

    @cache
    def shape_of(patch: Lengths) -> tuple[int, ...]:
        shape: list[int] = []
        room = prod(resolution * demand for demand in patch)
        for axis, demand in enumerate(patch):
            # Each axis makes up for the rounding of those before it.
            rest = prod(resolution * later for later in patch[axis:])
            shape.append(max(1, round(resolution * demand * (room / rest) ** (1 / (len(patch) - axis)))))
            room /= shape[-1]
        return tuple(shape) if len(patch) <= _MOST_GAUSS_AXES else (max(1, round(room * prod(shape))),)

    return list(map(shape_of, demands))


def _on_patch(
    patch: Patch, shape: tuple[int, ...], rng: np.random.Generator, style: Style
) -> tuple[Locations, HostArray]:
    axes, count = len(patch.periodic), prod(shape)
    if axes == 0:
        return patch.place(np.empty((0, 1)))
    if patch.smooth and axes <= _MOST_GAUSS_AXES and style != "random":
        turns = tuple(rng.uniform(0.1, 0.9) if is_closed else None for is_closed in patch.periodic)
        unit, weights = (_grid if prod(shape) > _MOST_GAUSS_NODES else _small_grid)(shape, turns, style == "graded")
        points, density = patch.place(unit)
        return points, density * weights
    if not patch.smooth:
        share = float(np.mean(patch.place(rng.random((axes, 4096)))[1] > 0))
        count = round(max(count, 8) / max(share, 1 / 4096))
    points, density = patch.place(rng.random((axes, count)) if style == "random" else _sobol(axes, count, rng))
    kept = density > 0
    return {name: values[kept] for name, values in points.items()}, density[kept] / count


def _grid(shape: tuple[int, ...], turns: tuple[float | None, ...], graded: bool) -> tuple[HostArray, HostArray]:
    """Gauss nodes along open axes, and along closed ones equal steps from a given share of the first."""
    lines = [
        _gauss(count, graded) if turn is None else ((np.arange(count) + turn) / count, np.full(count, 1 / count))
        for count, turn in zip(shape, turns, strict=True)
    ]
    unit = np.reshape(np.meshgrid(*(nodes for nodes, _ in lines), indexing="ij"), (len(shape), -1))
    return unit, reduce(np.multiply.outer, (weights for _, weights in lines)).ravel()


_small_grid = lru_cache(_grid)  # a polygon may have thousands of patches, with few shapes among them


@lru_cache(_KEPT_GRIDS)
def gauss_grid(shape: tuple[int, ...], periodic: tuple[bool, ...]) -> tuple[HostArray, HostArray]:
    """Nodes in the unit cube, and their weights."""
    turns = tuple(0.5 if is_closed else None for is_closed in periodic)
    return _grid(shape, turns, False) if shape else (np.empty((0, 1)), np.ones(1))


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
    if 4 * count < axes:  # so few points are no more even than random ones, and scrambling costs axes² for them
        return rng.random((axes, count))
    from scipy.stats import qmc  # slow to import

    unit = qmc.Sobol(axes, seed=rng).random_base2(ceil(log2(count)))[:count].T
    return np.asarray(unit + 2.0**-31)  # half a step of its grid, so that no point is on a face
