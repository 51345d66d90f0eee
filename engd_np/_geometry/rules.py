"""Points and weights on patches: Gauss rules up to three axes, Sobol points beyond."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from math import ceil, log2, prod
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial import legendre

from .._backend import HostArray
from .patches import SPACE, Bounds, Cell, Locations, Patch

Style: TypeAlias = Literal["gauss", "graded", "random"]
"""Graded rules reach fifty times nearer to the edges, where a network could hide a thin layer."""
Lengths: TypeAlias = tuple[float, ...]

SAMPLES = 4096
"""So many points look for what is left of a cut patch."""

_MOST_GAUSS_NODES = 100
"""NumPy vouches for its nodes up to this degree."""
_KEPT_GRIDS = 512
_LINES, _POINTS_ON_LINE = (0.05, 0.5, 0.95), 17
"""A patch is measured along lines through these places of the cube."""
_DEMAND_POWER = 0.7
"""An axis gets nodes by this power of its length, as short ones need more than their share."""
_LEAST_IF_CUT = 8
_OFF_SEAM = 0.1
"""The nodes around a circle keep this share of a step away from where it closes."""
_GRADING = 0.02
"""A graded rule's spacing at its ends is this share of a Gauss rule's."""
_SOBOL_BITS = 30

GENERIC_SHARE = 0.5**0.5
"""At this share of an interval, nothing vanishes by symmetry or by design."""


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
    """Return about `count` points, none on an edge of a patch. `lengths` are those of each patch."""
    shapes = iter(_shapes(lengths, count))
    locations, measures, means = [], [], []
    for face in faces:
        placed = [_on_patch(patch, next(shapes), rng, style) for patch in face]
        locations += [points for points, _ in placed]
        measures += [weights * patch.volumes(points) for patch, (points, weights) in zip(face, placed, strict=True)]
        shares = np.concatenate([weights for _, weights in placed])
        means.append(shares / shares.sum() / len(faces))
    return Rule(join(locations), np.concatenate(measures), np.concatenate(means))


def patch_lengths(patch: Patch, bounds: Bounds) -> Lengths:
    """Return the greatest length of a patch along each axis, with the domain scaled to a unit cube."""
    axes = len(patch.periodic)
    if isinstance(patch, Cell) or not axes or axes > SPACE:
        return (1.0,) * axes
    points, _ = patch.place(_lines(axes))
    shape = axes, len(_LINES), _POINTS_ON_LINE
    lines = [points[name].reshape(shape) / (high - low) for name, (low, high) in bounds.items() if low < high]
    return tuple(np.linalg.norm(np.diff(lines), axis=0).sum(axis=2).max(axis=1).tolist())


def spans(patch: Patch) -> list[dict[str, float]]:
    """Return the most that each coordinate travels along each axis of a patch."""
    axes = len(patch.periodic)
    points = patch.place(_grid_lines(axes))[0] if axes else {}
    steps = {name: abs(np.diff(at.reshape(axes, -1, _POINTS_ON_LINE))) for name, at in points.items()}
    travels = {name: step.sum(axis=2).max(axis=1) for name, step in steps.items()}
    return [{name: float(travel[axis]) for name, travel in travels.items()} for axis in range(axes)]


def extents(patch: Patch) -> dict[str, float]:
    """Return the range of each coordinate on a patch. A point has none."""
    axes = len(patch.periodic)
    points = patch.place(_grid_lines(axes))[0] if axes else {}
    return {name: float(np.ptp(at)) for name, at in points.items()}


@cache
def _grid_lines(axes: int) -> HostArray:
    """Return lines through all combinations of places. One is near a ball's equator, which `_lines` all miss."""
    lines = np.array(np.meshgrid(*[_LINES] * (axes - 1), np.linspace(0, 1, _POINTS_ON_LINE), indexing="ij"))
    return np.hstack([np.roll(lines, axis + 1, axis=0).reshape(axes, -1) for axis in range(axes)])


@cache
def _lines(axes: int) -> HostArray:
    """Return lines along each axis of the cube, through places on its diagonal."""
    unit = np.tile(np.repeat(_LINES, _POINTS_ON_LINE), (axes, axes, 1))
    unit[range(axes), range(axes)] = np.tile(np.linspace(0, 1, _POINTS_ON_LINE), len(_LINES))
    return unit.reshape(axes, -1)


def _shapes(lengths: Sequence[Lengths], count: int) -> list[tuple[int, ...]]:
    """Return the number of nodes along each axis of each patch."""
    of_lengths = {patch: tuple(length**_DEMAND_POWER for length in patch) for patch in set(lengths)}
    demands = [of_lengths[patch] for patch in lengths]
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
        return tuple(shape) if len(patch) <= SPACE else (max(1, round(room * prod(shape))),)

    return list(map(shape_of, demands))


def _on_patch(
    patch: Patch, shape: tuple[int, ...], rng: np.random.Generator, style: Style
) -> tuple[Locations, HostArray]:
    axes, count = len(patch.periodic), prod(shape)
    if axes == 0:
        return patch.place(np.empty((0, 1)))
    if patch.smooth and axes <= SPACE and style != "random":
        turns = tuple(rng.uniform(_OFF_SEAM, 1 - _OFF_SEAM) if is_closed else None for is_closed in patch.periodic)
        grid = _grid if count > _MOST_GAUSS_NODES else _small_grid
        unit, weights = grid(shape, turns, style == "graded")
        points, density = patch.place(unit)
        return points, density * weights
    if not patch.smooth:
        _, density = patch.place(rng.random((axes, SAMPLES)))
        share_kept = max(float(np.mean(density > 0)), 1 / SAMPLES)
        count = round(max(count, _LEAST_IF_CUT) / share_kept)
    points, density = patch.place(rng.random((axes, count)) if style == "random" else _sobol(axes, count, rng))
    kept = density > 0
    if kept.all():  # a cube has hundreds of faces, each with hundreds of coordinates to copy
        return points, density / count
    return {name: values[kept] for name, values in points.items()}, density[kept] / count


def _grid(shape: tuple[int, ...], turns: tuple[float | None, ...], graded: bool) -> tuple[HostArray, HostArray]:
    """Return Gauss nodes along open axes, and along closed ones equal steps from a given share of the first."""
    lines = [
        _gauss(count, graded) if turn is None else ((np.arange(count) + turn) / count, np.full(count, 1 / count))
        for count, turn in zip(shape, turns, strict=True)
    ]
    unit = np.reshape(np.meshgrid(*(nodes for nodes, _ in lines), indexing="ij"), (len(shape), -1))
    return unit, reduce(np.multiply.outer, (weights for _, weights in lines)).ravel()


_small_grid = lru_cache(_grid)  # a polygon may have thousands of patches, with few shapes among them


@lru_cache(_KEPT_GRIDS)
def gauss_grid(shape: tuple[int, ...], periodic: tuple[bool, ...]) -> tuple[HostArray, HostArray]:
    """Return nodes in the unit cube, and their weights."""
    turns = tuple(0.5 if is_closed else None for is_closed in periodic)
    return _grid(shape, turns, False) if shape else (np.empty((0, 1)), np.ones(1))


@cache
def legendre_nodes(count: int) -> tuple[HostArray, HostArray]:
    """Return Gauss-Legendre's rule on [−1, 1].

    NumPy takes its weights from the nodes before it polishes them, which costs a digit. These are from the final ones.
    """
    nodes, _ = legendre.leggauss(count)
    *_, before, last = legendre.legvander(nodes, count).T
    return nodes, 2 * (1 - nodes) * (1 + nodes) / (count * (before - nodes * last)) ** 2


def _gauss(count: int, graded: bool) -> tuple[HostArray, HostArray]:
    """Return Gauss-Legendre's rule on [0, 1], in equal panels when one would be too long."""
    panels = ceil(count / _MOST_GAUSS_NODES)
    nodes, weights = legendre_nodes(round(count / panels))
    nodes = ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel()
    weights = np.tile(weights / 2 / panels, panels)
    if graded:  # by the cubic that is flat at both ends
        weights = weights * (_GRADING + (1 - _GRADING) * 6 * nodes * (1 - nodes))
        nodes = nodes * (_GRADING + (1 - _GRADING) * nodes * (3 - 2 * nodes))
    return nodes, weights


def _sobol(axes: int, count: int, rng: np.random.Generator) -> HostArray:
    if 4 * count < axes:  # so few points are no more even than random ones, and scrambling costs axes² for them
        return rng.random((axes, count))
    from scipy.stats import qmc  # slow to import

    unit = qmc.Sobol(axes, bits=_SOBOL_BITS, seed=rng).random_base2(ceil(log2(count)))[:count].T
    return np.asarray(unit + 0.5 ** (_SOBOL_BITS + 1))  # half a step of its grid, so that no point is on a face
