"""From boxes to simplices."""

from itertools import permutations, product
from math import factorial

import numpy as np

from .._backend import HostArray, Indices, joined_ranges
from .mesh import intersection
from .simplices import Simplices, distinct_rows


def _corners_of(boxes: HostArray) -> HostArray:
    """Return boxes × their corners × coordinates. The bits of a corner's number say which ends it has."""
    dimension = boxes.shape[1]
    return np.asarray(boxes[:, np.arange(dimension), list(product((0, 1), repeat=dimension))])


def by_diagonals(boxes: HostArray) -> Simplices:
    """Return Kuhn's simplices of each box, in any dimension. Neighbours of different sizes don't conform."""
    dimension = boxes.shape[1]
    paths = np.array([np.cumsum([0, *bits]) for bits in permutations(2 ** np.arange(dimension))])
    points, numbers = distinct_rows(_corners_of(boxes).reshape(-1, dimension))
    corners = numbers.reshape(len(boxes), -1)[:, paths].reshape(-1, dimension + 1)
    return Simplices(points.T, corners, np.repeat(np.arange(len(boxes)), len(paths)))


def _overlapping(ones: HostArray, others: HostArray, axis: int) -> tuple[Indices, Indices]:
    """Return the pairs of rectangles across an axis that lie in one plane and have an area in common."""
    import shapely

    # Only the order of the coordinates matters. In their ranks, the planes can be laid side by side.
    both = np.concatenate([ones, others]).transpose(1, 0, 2)
    ranks = np.array([np.unique(ends).searchsorted(ends) for ends in both])
    across, up = np.delete(ranks, axis, axis=0)
    across = across + ranks[axis] * (across.max() + 1)
    shapes = shapely.box(2 * across[:, 0], 2 * up[:, 0], 2 * across[:, 1] - 1, 2 * up[:, 1] - 1)
    of_ones, of_others = shapely.STRtree(shapes[len(ones) :]).query(shapes[: len(ones)])
    return of_ones, of_others


def _faces(boxes: HostArray) -> tuple[HostArray, Indices]:
    """Return the rectangles into which its neighbours divide the faces of each box in space, with their boxes."""
    faces, owners = [], []
    for axis in range(boxes.shape[1]):
        lower, upper = boxes.copy(), boxes.copy()
        lower[:, axis, 1] = boxes[:, axis, 0]
        upper[:, axis, 0] = boxes[:, axis, 1]
        below, above = _overlapping(upper, lower, axis)
        shared = intersection(upper[below], lower[above])
        first = np.flatnonzero(boxes[:, axis, 0] == boxes[:, axis].min())
        last = np.flatnonzero(boxes[:, axis, 1] == boxes[:, axis].max())
        faces += [shared, shared, lower[first], upper[last]]
        owners += [below, above, first, last]
    return np.concatenate(faces), np.concatenate(owners)


def _segments(rectangles: HostArray) -> tuple[HostArray, Indices]:
    """Return the segments into which all corners divide the sides of each rectangle, with their rectangles."""
    dimension = rectangles.shape[1]
    points, corners = distinct_rows(_corners_of(rectangles).reshape(-1, dimension))
    corners = corners.reshape(len(rectangles), -1)
    segments, owners = [], []
    for axis in range(dimension):
        # In this order, the points of a line along the axis follow each other.
        order = np.lexsort(np.roll(points, -axis, axis=1).T)
        places = np.argsort(order)
        having = np.flatnonzero(rectangles[:, axis, 0] < rectangles[:, axis, 1])

        # One side along the axis starts at a rectangle's first corner, and the other ends at its last.
        bit_of_axis, last_corner = 2 ** (dimension - 1 - axis), 2**dimension - 1
        for start, end in (0, bit_of_axis), (last_corner - bit_of_axis, last_corner):
            firsts = places[corners[having, start]]
            counts = places[corners[having, end]] - firsts
            steps = joined_ranges(firsts, counts)
            segments.append(np.stack([points[order[steps]], points[order[steps + 1]]], axis=1))
            owners.append(np.repeat(having, counts))
    return np.concatenate(segments), np.concatenate(owners)


def _cones(boxes: HostArray, bases: HostArray, owners: Indices) -> tuple[HostArray, Indices]:
    """Join the simplices around each box to its centre. Where no neighbour has divided them, its first corner will do.

    `bases` and the result are simplices × corners × coordinates.
    """
    is_plain = np.bincount(owners) == 2 * factorial(bases.shape[1])
    apexes = np.where(is_plain[:, None], boxes[..., 0], boxes.mean(axis=2))
    cones = np.concatenate([apexes[owners, None], bases], axis=1)
    has_volume = (np.ptp(cones, axis=1) > 0).sum(axis=1) == bases.shape[1]
    return cones[has_volume], owners[has_volume]


def conforming(boxes: HostArray) -> Simplices:
    """Return simplices that meet facet to facet, for boxes of any sizes that fill a box in up to three dimensions."""
    dimension = boxes.shape[1]
    if dimension == 1:
        return by_diagonals(boxes)
    rectangles, of_rectangles = (boxes, np.arange(len(boxes))) if dimension == 2 else _faces(boxes)
    vertices, owners = _cones(rectangles, *_segments(rectangles))
    if dimension > 2:
        vertices, owners = _cones(boxes, vertices, of_rectangles[owners])
    points, corners = distinct_rows(vertices.reshape(-1, dimension))
    return Simplices(points.T, corners.reshape(-1, dimension + 1), owners)
