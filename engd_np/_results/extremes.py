"""The greatest value of an expression on the closure of its domain, and its place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import EPS, HostArray
from .._geometry.triangulation import by_diagonals
from .resolution import MOST_DIMENSIONS, cutter_for, resolving_boxes
from .scene import Scene

_Heights = Callable[[HostArray], HostArray]
"""It gives the values at some points, and −∞ where there are none."""

_ROUNDS = 30
"""So many halvings find a smooth peak to rounding, and a kink to about eleven digits."""
_PARTS_IN_ROUND = 2048
"""A ridge or a plateau would keep ever more boxes alive, so only the most promising go on."""
_UNSEEN = 1e-2
"""Between its corners, one of the first boxes may rise by this share of the whole range. A halving leaves a quarter."""
_SAMPLES, _STARTS = 20_000, 8
"""In many dimensions, an ascent starts from the best few of so many points."""
_STEP = EPS ** (1 / 3)
"""That of a central difference, as a share of a coordinate's range."""


class Peak(NamedTuple):
    height: float
    point: HostArray
    rise: float
    """How far it is above the lowest value that was seen."""


def _by_branch_and_bound(scene: Scene, heights_at: _Heights) -> Peak:
    """Halve the boxes that may still hold a higher value, round after round.

    A box is sampled at its corners, and wherever the borders cross it. So the boundary and its corners are met exactly.
    """
    boxes, cutter = resolving_boxes(scene), cutter_for(scene)
    kept_by_each_rule = _PARTS_IN_ROUND // 2 ** len(scene.names) // 2
    best, point, lowest = -np.inf, np.zeros(len(scene.names)), np.inf
    for halvings in range(_ROUNDS):
        mesh = scene.part_of(by_diagonals(boxes))
        heights = heights_at(mesh.points)
        if not (heights > -np.inf).any():
            break
        if heights.max() > best:
            best, point = float(heights.max()), mesh.points[:, heights.argmax()]
        finite = np.where(np.isfinite(heights), heights, np.nan)
        lowest = np.fmin.reduce(finite, initial=lowest)

        tops, bottoms = np.full((2, len(boxes)), np.nan)
        np.fmax.at(tops, mesh.owners, np.fmax.reduce(finite[mesh.corners], axis=1))
        np.fmin.at(bottoms, mesh.owners, np.fmin.reduce(finite[mesh.corners], axis=1))
        hopes = tops + (tops - bottoms) + _UNSEEN * (best - lowest) / 4**halvings
        alive = np.flatnonzero(hopes > best)
        if not len(alive):
            break
        chosen = np.union1d(*(alive[np.argsort(-merits[alive])[:kept_by_each_rule]] for merits in (tops, hopes)))
        boxes, _ = cutter.cut(boxes[chosen], np.ones((len(chosen), len(scene.names)), dtype=bool))
    return Peak(best, point, best - lowest)


def _drawn_back(scene: Scene, points: HostArray, start: HostArray) -> HostArray:
    """Move the points that have left the scene through a curved border back onto it, along its radius."""
    points = points.clip(scene.bounds[:, :1], scene.bounds[:, 1:])
    is_outside = ~scene.holds(points)
    for quadric in (border.quadric for border in scene.borders if border.quadric.is_curved):
        values = quadric.values(points)
        has_crossed = is_outside & (values * quadric.values(start[:, None]) < 0)
        offsets = (points - quadric.centre[:, None]) * (quadric.squares > 0)[:, None]
        points = points + np.where(has_crossed, np.sqrt(quadric.level / (quadric.level - values)) - 1, 0.0) * offsets
    return points


def _ascended(scene: Scene, heights_at: _Heights, start: HostArray, floor: float, rise: float) -> HostArray:
    """Return the local maximum to which L-BFGS-B leads from a start. Heights count from a floor, in units of a rise."""
    from scipy.optimize import minimize

    lows, widths = scene.bounds[:, :1], np.ptp(scene.bounds, axis=1)[:, None]
    steps = _STEP * np.eye(len(start))

    def depth_and_slopes(shares: HostArray) -> tuple[float, HostArray]:
        around = np.column_stack([shares, shares[:, None] + steps, shares[:, None] - steps]).clip(0, 1)
        depths = np.minimum((floor - heights_at(_drawn_back(scene, lows + widths * around, start))) / rise, 1.0)
        ahead, behind = np.split(depths[1:], 2)
        return depths[0], (ahead - behind) / (np.minimum(shares + _STEP, 1) - np.maximum(shares - _STEP, 0))

    # Beyond a curved border there is no slope back into the scene, so a second ascent starts from the border.
    point = start[:, None]
    for _ in range(2):
        shares = ((point - lows) / widths)[:, 0]
        options = {"ftol": EPS, "gtol": 0.0}
        found = minimize(depth_and_slopes, shares, jac=True, bounds=[(0, 1)] * len(start), options=options)
        point = _drawn_back(scene, lows + widths * found.x[:, None], start)
    return point[:, 0]


def _by_ascents(scene: Scene, heights_at: _Heights) -> Peak:
    """Climb from the highest of some scattered points. That may miss a narrow peak."""
    points = scene.scattered(_SAMPLES)
    heights = heights_at(points)
    if not np.isfinite(heights).any():
        return Peak(-np.inf, points[:, 0], 0.0)
    lowest = heights[np.isfinite(heights)].min()
    rise = (heights.max() - lowest) or 1.0
    starts = points[:, np.argsort(-heights)[:_STARTS]]
    ends = np.column_stack([starts[:, 0], *(_ascended(scene, heights_at, start, lowest, rise) for start in starts.T)])
    heights = heights_at(ends)
    return Peak(float(heights.max()), ends[:, heights.argmax()], float(heights.max() - lowest))


def highest(scene: Scene, sign: float) -> Peak:
    """Return the greatest value of a scene's one real expression, times a sign."""

    def heights_at(points: HostArray) -> HostArray:
        values = sign * scene.values(scene.operands[0], points)[0]
        return np.where(np.isnan(values), -np.inf, values)

    with np.errstate(all="ignore"):
        if not scene.names:
            peak = Peak(float(heights_at(np.empty((0, 1)))[0]), np.empty(0), 0.0)
        elif len(scene.names) <= MOST_DIMENSIONS:
            peak = _by_branch_and_bound(scene, heights_at)
        else:
            peak = _by_ascents(scene, heights_at)
    scene.refuse_if_empty(peak.height == -np.inf)
    return peak
