"""The solids from which domains are built."""

from collections.abc import Sequence
from math import isclose
from typing import Any

import numpy as np

from .._checks import positive_number, real_array, real_number, real_vector, whole_number
from .._geometry import Bounds, Cell, Patch, Segment, Shell, Sphere, strips
from .domains import TOUCHING, Domain


def _sides(bounds: Bounds) -> list[Patch]:
    return [Cell(bounds, (name, sign)) for name in bounds for sign in (-1, 1)]


class Box(Domain):
    """An interval, a rectangle or a box of any dimension: `Box(x=(0, 1), t=(0, 10))`."""

    def __init__(self, /, **bounds: Sequence[float]) -> None:
        if not bounds:
            raise ValueError("a Box needs at least one coordinate, as in Box(x=(0, 1))")
        ranges = {}
        for name, pair in bounds.items():
            if np.asarray(pair).dtype.kind == "f" and np.isinf(pair).any():
                raise ValueError(
                    f"Box: {name} is unbounded. Cut it off where the solution has settled, or map it to a finite "
                    f"range: with {name} = s/(1 - s) for s in (0, 1), write (1 - s)**2 * u.diff(s) for u.diff({name})"
                )
            ends = real_array(pair, f"Box: a bound of {name}")
            if ends.shape != (2,):
                raise ValueError(f"Box: {name} needs a pair of bounds (low, high), not {pair!r:.60}")
            if ends[0] >= ends[1]:
                raise ValueError(f"Box: the bounds of {name} are reversed or equal: {pair!r} is not (low, high)")
            ranges[name] = float(ends[0]), float(ends[1])
        label = f"Box({', '.join(f'{name}=({low:g}, {high:g})' for name, (low, high) in ranges.items())})"
        cell = Cell(ranges)
        super().__init__(
            label, ranges, lambda: [[cell]], len(ranges), lambda points: cell.distance(points) == 0, _sides(ranges)
        )
        self._built("box", Box, **ranges)

    def face(self, /, **side: float) -> Domain:
        """The face on which one coordinate is at one of its bounds: `box.face(x=0)`."""
        if len(side) != 1:
            raise ValueError("a face fixes exactly one coordinate, as in box.face(x=0); use Points for a corner")
        ((name, value),) = side.items()
        if name not in self._bounds:
            raise ValueError(f"face: {self} has no coordinate {name!r}")
        value = real_number(value, f"face: {name}")
        low, high = self._bounds[name]
        sign, bound = (-1, low) if value - low < high - value else (1, high)
        if not isclose(value, bound, rel_tol=0, abs_tol=1e-9 * (high - low)):
            faces = f"{name}={low:g} and {name}={high:g}"
            raise ValueError(f"{name}={value:g} is not a face of {self}: its faces are at {faces}")
        cell = Cell(self._bounds, (name, sign))
        face = Domain(f"{self}.face({name}={bound:g})", cell.box, lambda: [[cell]], self._dimension - 1)
        return face._built("face", Box.face, self, **{name: bound})


class Ball(Domain):
    """A disk or a ball of any dimension, by radius and centre: `Ball(1, x=0, y=0)`."""

    def __init__(self, radius: float, **centre: float) -> None:
        radius = positive_number(radius, "a Ball's radius")
        if not centre:
            raise ValueError("a Ball needs the coordinates of its centre, as in Ball(1, x=0, y=0)")
        middle = {name: real_number(value, f"Ball: {name}") for name, value in centre.items()}
        bounds = {name: (value - radius, value + radius) for name, value in middle.items()}
        sphere = Sphere(middle, radius)
        super().__init__(
            f"Ball({radius:g}, {', '.join(f'{name}={value:g}' for name, value in middle.items())})",
            bounds,
            lambda: [[Shell(sphere) if len(middle) > 1 else Cell(bounds)]],
            len(middle),
            lambda points: sphere.relative_radius(points) <= 1,
            [sphere] if len(middle) > 1 else _sides(bounds),
        )
        self._built("ball", Ball, radius, **middle)


class Polygon(Domain):
    """A simple polygon, by its vertices in either direction: `Polygon(x=[0, 1, 0], y=[0, 0, 1])`."""

    def __init__(self, /, **vertices: Any) -> None:
        import shapely

        if len(vertices) != 2:
            raise ValueError("a Polygon needs exactly two coordinates, as in Polygon(x=[0, 1, 0], y=[0, 0, 1])")
        names = tuple(vertices)
        x, y = (real_vector(values, f"Polygon: {name}") for name, values in vertices.items())
        if len(x) != len(y):
            raise ValueError(f"Polygon: {names[0]} has length {len(x)}, but {names[1]} has length {len(y)}")
        corners = np.column_stack([x, y])
        if (corners[0] == corners[-1]).all():
            corners = corners[:-1]
        if len(corners) < 3:
            raise ValueError("a Polygon needs at least three vertices")
        shape = shapely.Polygon(corners)
        if not shape.is_valid:
            raise ValueError(f"the Polygon crosses itself or has no area: {shapely.is_valid_reason(shape)}")
        if shape.area < TOUCHING * np.ptp(corners, axis=0).prod():
            raise ValueError("the Polygon has no area: its vertices lie on one line")
        shapely.prepare(shape)
        direction = 1 if shape.exterior.is_ccw else -1
        extent = np.ptp(corners, axis=0)
        self._edges = [
            Segment(names, start, end, extent) if (start != end).any() else None
            for start, end in zip(*(corners, np.roll(corners, -1, axis=0))[::direction], strict=True)
        ]
        edges = [edge for edge in self._edges if edge]

        def inside(points: Any) -> Any:
            return shapely.intersects_xy(shape, points[names[0]], points[names[1]])

        bounds = {name: (float(at.min()), float(at.max())) for name, at in zip(names, corners.T, strict=True)}
        label = f"Polygon({len(corners)} vertices in {', '.join(names)})"
        super().__init__(label, bounds, lambda: [strips(edges, names, inside)], 2, inside, edges)
        self._built("polygon", Polygon, **dict(zip(names, (x, y), strict=True)))

    def edge(self, i: int) -> Domain:
        """The edge from vertex i to the next."""
        count = len(self._edges)
        if whole_number(i, "an edge's index", -count) >= count:
            raise ValueError(f"{self} has the edges 0 to {count - 1}, not {i}")
        if (edge := self._edges[int(i)]) is None:
            raise ValueError(f"edge {i} of {self} has no length: its vertex is repeated")
        return Domain(f"{self}.edge({i})", edge.box, lambda: [[edge]], 1)._built(
            "edge", Polygon.edge, self, int(i) % count
        )
