"""Boxes that are small enough for a scene's expressions to be nearly linear in each, and a mesh made from them."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, HostArray, Indices, joined_ranges
from .._geometry import GENERIC_SHARE, Cutter, intersection, without_rims
from .._geometry.simplices import Simplices
from .._geometry.triangulation import conforming
from .scene import Scene


class _Fineness(NamedTuple):
    along_axis: int
    """The boxes along each axis, at least."""
    arc: float
    """The most that a box spans of a curved surface, in radians."""
    most_boxes: int
    """The values may add so many to those that the cells and the borders need."""


_BY_DIMENSION = {
    1: _Fineness(256, 0.5, 500_000),
    2: _Fineness(32, 0.04, 50_000),
    3: _Fineness(16, 0.15, 20_000),
    4: _Fineness(4, 0.7, 10_000),
}
"""They keep a mesh to some hundred thousand simplices."""
MOST_DIMENSIONS = max(_BY_DIMENSION)

_TOLERANCE = 1e-3
"""No plot shows an error of this share of an expression's variation."""
_DEGREES_IN_BOX = 8
"""A box spans no more of a cell's degrees, so that a few samples show whether it must be cut."""
_OVERSIZE = 1.3
"""A box may exceed the width that it should have by this factor, as halving never hits that exactly."""
_OVERDRAFT = 10
"""For the sake of the cells and the borders, there may be so many times the most boxes."""
_ROUNDS = 12
"""No halving resolves a jump. After so many, it is far thinner than a pixel."""
_FALL = 4
"""Halving a box divides the error of linear interpolation by so much."""


def cutter_for(scene: Scene) -> Cutter:
    """Return one that cuts at flat walls first, so that those lie between boxes."""
    landmarks: list[list[float]] = [[] for _ in scene.names]
    for quadric, _ in scene.borders:
        if (axis := quadric.across) is not None:
            landmarks[axis].append(quadric.centre[axis] - quadric.level / quadric.slopes[axis])
    return Cutter([np.array(along) for along in landmarks])


def _meets(scene: Scene, boxes: HostArray) -> np.ndarray:
    """Mark the boxes that may have a part in the scene."""
    found = scene.holds(boxes.mean(axis=2).T)
    inner = boxes if scene.is_thin else without_rims(boxes)
    for border in scene.borders:
        found[~found] = border.passes_through(inner[~found])
    return found


def _too_wide_for_borders(scene: Scene, boxes: HostArray, arc: float) -> np.ndarray:
    """Mark, for each box, the axes along which it spans a flat wall, or too much of a curved one."""
    found = np.zeros(boxes.shape[:2], dtype=bool)
    inner, widths = without_rims(boxes), np.ptp(boxes, axis=2)
    for border in scene.borders:
        quadric = border.quadric
        if quadric.is_curved:
            curvatures = np.sqrt(quadric.squares / -quadric.level)
            found |= border.passes_through(inner)[:, None] & (widths * curvatures > _OVERSIZE * arc)
        elif quadric.across is not None:
            found[:, quadric.across] |= border.passes_through(inner)
    return found


def _parts_of(boxes: Indices, parents: Indices) -> tuple[Indices, Indices]:
    """Return the parts into which some boxes were cut, and for each part the place of its box among those.

    A box may be listed several times, and one that was not cut has no parts. `parents` has the box of every part.
    """
    counts = np.bincount(parents, minlength=boxes.max(initial=0) + 1)
    firsts = np.cumsum(counts) - counts
    by_parent = np.argsort(parents, kind="stable")
    parts = by_parent[joined_ranges(firsts[boxes], counts[boxes])]
    return parts, np.repeat(np.arange(len(boxes)), counts[boxes])


def _following_geometry(scene: Scene, fineness: _Fineness, cutter: Cutter) -> HostArray:
    """Cut the scene's box until its parts are as fine as the solution's cells and the curved borders."""
    cells = without_rims(intersection(scene.cells.boxes, scene.bounds))
    parts_of_cell = np.maximum(scene.cells.degrees / _DEGREES_IN_BOX, 1)
    wanted = np.ptp(scene.cells.boxes, axis=2) / parts_of_cell
    boxes, done = scene.bounds[None], list[HostArray]()

    # Each box is paired with the cells that it overlaps, and hands them on to its parts.
    box_of_pair, cell_of_pair = np.zeros(len(cells), dtype=np.intp), np.arange(len(cells))
    while len(boxes) and len(boxes) + sum(map(len, done)) < _OVERDRAFT * fineness.most_boxes:
        widest = np.tile(np.ptp(scene.bounds, axis=1) / fineness.along_axis, (len(boxes), 1))
        np.minimum.at(widest, box_of_pair, wanted[cell_of_pair])
        along = (np.ptp(boxes, axis=2) > _OVERSIZE * widest) | _too_wide_for_borders(scene, boxes, fineness.arc)
        along &= _can_be_cut(boxes) & _meets(scene, boxes)[:, None]

        is_cut = along.any(axis=1)
        done.append(boxes[~is_cut])
        boxes, parents = cutter.cut(boxes[is_cut], along[is_cut])
        box_of_pair, pairs = _parts_of(box_of_pair, np.flatnonzero(is_cut)[parents])
        cell_of_pair = cell_of_pair[pairs]
        shared = intersection(boxes[box_of_pair], cells[cell_of_pair])
        overlaps = (shared[..., 0] < shared[..., 1]).all(axis=1)
        box_of_pair, cell_of_pair = box_of_pair[overlaps], cell_of_pair[overlaps]
    return np.concatenate([*done, boxes])


def _can_be_cut(boxes: HostArray) -> np.ndarray:
    """Mark the axes along which a box is wider than the rounding of its ends."""
    inner = without_rims(boxes)
    return np.asarray(inner[..., 0] < inner[..., 1])


def _sampled(scene: Scene, boxes: HostArray) -> list[HostArray]:
    """Return each operand's values at a point in each box, and where its axes and its diagonal leave the box.

    They are real, as boxes × those points × all frames and components. The point is off the centre, where a
    symmetric wave would hide.
    """
    dimension = boxes.shape[1]
    moves_along = np.vstack([np.eye(dimension), np.ones(dimension)]) > 0  # a line for each axis, and the diagonal
    starts = np.where(moves_along, 0.0, GENERIC_SHARE)
    ends = np.where(moves_along, 1.0, GENERIC_SHARE)
    shares = np.vstack([np.full(dimension, GENERIC_SHARE), starts, ends])
    lows, highs = boxes[:, None, :, 0], boxes[:, None, :, 1]
    points = (lows * (1 - shares) + highs * shares).reshape(-1, dimension).T
    values = (np.moveaxis(scene.values(operand, points), 0, -1) for operand in scene.operands)
    return [np.ascontiguousarray(one).view(float).reshape(len(boxes), len(shares), -1) for one in values]


class _Variation(NamedTuple):
    """The mean of each of an operand's components, and the standard deviation of all about those."""

    means: HostArray
    deviation: float

    @staticmethod
    def of(samples: HostArray, boxes: HostArray) -> "_Variation":
        values = samples[:, 0]
        weights = np.ptp(boxes, axis=2).prod(axis=1)[:, None] * np.isfinite(values)
        values = np.where(weights > 0, values, 0.0)
        means = np.nan_to_num((weights * values).sum(axis=0) / weights.sum(axis=0))
        deviation = np.sqrt((weights * (values - means) ** 2).sum() / weights.sum())
        return _Variation(means, deviation + AMPLIFIED_ROUNDING * abs(means).max())

    def errors(self, samples: HostArray) -> HostArray:
        """Return the relative error of linear interpolation along each axis of each box, or NaN where it is unknown."""
        share = GENERIC_SHARE
        middles = samples[:, :1]
        starts, ends = np.split(samples[:, 1:], 2, axis=1)
        # A parabola that misses its chord by this much at that share misses it by the sag in the middle.
        sags = ((1 - share) * starts + share * ends - middles) / (4 * share * (1 - share))
        along_axes, along_diagonal = sags[:, :-1], sags[:, -1:]
        # What the axes leave of the diagonal's sag is a mixed derivative, which a cut along any axis reduces.
        twist = abs(along_diagonal - along_axes.sum(axis=1, keepdims=True))
        errors = np.maximum(abs(along_axes), np.nan_to_num(twist) / 2)
        sizes = self.deviation + abs(middles - self.means)
        return np.asarray(np.fmax.reduce(np.where(errors == 0, 0.0, errors / sizes), axis=2))


def _worst_within(errors: HostArray, room: int) -> np.ndarray:
    """Mark the axes along which to cut each box. If there is no room for all their parts, the worst go first."""
    along = errors > _TOLERANCE
    order = np.argsort(-errors.max(axis=1))
    added = np.cumsum(2 ** along[order].sum(axis=1) - 1)
    along[order[added > room]] = False
    return along


def _following_values(scene: Scene, boxes: HostArray, most_boxes: int, cutter: Cutter) -> HostArray:
    """Cut boxes until linear interpolation is good in each, or until there are too many."""
    # A box whose error can never be measured is halved twice.
    errors = np.full(boxes.shape[:2], _FALL * _FALL * _TOLERANCE)
    is_new: Any = np.ones(len(boxes), dtype=bool)
    variations = list[_Variation]()
    for _ in range(_ROUNDS):
        new = np.flatnonzero(is_new)
        is_met = _meets(scene, boxes[new])
        errors[new[~is_met]] = 0.0
        new = new[is_met]
        if len(new):
            samples = _sampled(scene, boxes[new])
            variations = variations or [_Variation.of(one, boxes[new]) for one in samples]
            measured = np.fmax.reduce(list(map(_Variation.errors, variations, samples)))
            # Where a line leaves the domain, the box keeps the error that its parent's foretells.
            errors[new] = np.where(np.isnan(measured), errors[new], measured) * _can_be_cut(boxes[new])

        along = _worst_within(errors, (most_boxes - len(boxes)) // 2)
        if not along.any():
            break
        boxes, parents = cutter.cut(boxes, along)
        errors = np.where(along, errors / _FALL, errors)[parents]
        is_new = along[parents].any(axis=1)
    return boxes


def resolving_boxes(scene: Scene) -> HostArray:
    """Return boxes that fill the scene's own, and follow its cells, its borders and its values."""
    fineness, cutter = _BY_DIMENSION[len(scene.names)], cutter_for(scene)
    with np.errstate(all="ignore"):
        boxes = _following_geometry(scene, fineness, cutter)
        return _following_values(scene, boxes, len(boxes) + fineness.most_boxes, cutter)


def mesh_of(scene: Scene) -> Simplices:
    """Return a conforming mesh of the scene, on which linear interpolation follows its expressions."""
    mesh = scene.part_of(conforming(resolving_boxes(scene)))
    scene.refuse_if_empty(not len(mesh.corners))
    return mesh if scene.is_thin else mesh.oriented()
