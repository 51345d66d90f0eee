"""The solids from which domains are built."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from math import isclose
from typing import Any

import numpy as np

from .._checks import positive_number, real_array, real_number, real_vector, whole_number
from .._geometry import Bounds, Cell, Cloud, Patch, Segment, Shell, Sphere, strips
from .domains import TOUCHING, Domain
from .limits import VariableBox
from .operands import Operand

_MOST_LISTED = 6
"""A label lists no more coordinates."""


def _sides(bounds: Bounds) -> list[Patch]:
    return [Cell(bounds, (name, sign)) for name in bounds for sign in (-1, 1)]


class Box(Domain):
    """An interval, a rectangle or a box of any dimension.

    Args:
        bounds: A pair (low, high) under the name of each coordinate. For an `integral` they may be expressions, as in
            `Box(z=(0, x))`.

    Examples:
        >>> plate = engd.Box(x=(0, 2), y=(0, 1))
        >>> plate.coordinates
        (x, y)
        >>> plate.face(x=2)
        Box(x=(0, 2), y=(0, 1)).face(x=2)
    """

    def __new__(cls, /, *args: Any, **bounds: Any) -> Any:
        ends = (end for pair in bounds.values() if isinstance(pair, list | tuple) for end in pair)
        return VariableBox(bounds) if any(isinstance(end, Operand) for end in ends) else super().__new__(cls)

    def __init__(self, /, **bounds: Sequence[Any]) -> None:
        if not bounds:
            raise ValueError("a Box needs at least one coordinate, as in Box(x=(0, 1))")
        ranges = {}
        for name, pair in bounds.items():
            if np.asarray(pair).dtype.kind == "f" and np.isinf(pair).any():
                raise ValueError(
                    f"Box: {name} is unbounded. For the whole line, write Gaussian({name}=(centre, width)). Otherwise "
                    "cut it off where the solution has settled, or map it to a finite "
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
        """Return the face on which one coordinate is at one of its bounds: `box.face(x=0)`."""
        if len(side) != 1:
            raise ValueError("a face fixes exactly one coordinate, as in box.face(x=0); use Points for a corner")
        ((name, value),) = side.items()
        if name not in self._bounds:
            raise ValueError(f"face: {self} has no coordinate {name!r}")
        value = real_number(value, f"face: {name}")
        low, high = self._bounds[name]
        sign, bound = (-1, low) if value - low < high - value else (1, high)
        if not isclose(value, bound, rel_tol=0, abs_tol=TOUCHING * (high - low)):
            faces = f"{name}={low:g} and {name}={high:g}"
            raise ValueError(f"{name}={value:g} is not a face of {self}: its faces are at {faces}")
        cell = Cell(self._bounds, (name, sign))
        face = Domain(f"{self}.face({name}={bound:g})", cell.box, lambda: [[cell]], self._dimension - 1)
        return face._built("face", Box.face, self, **{name: bound})


class Gaussian(Domain):
    """All of space, in any dimension: `Gaussian(x=(0, 1), y=(5, 0.1))`, with a centre and a width for each coordinate.

    Those say where the solution is wanted: errors are averaged over that normal distribution. It has no boundary. If
    a problem's sources vanish far away, so does its solution. `integral` and `Energy` use the true volume.

    Examples:
        >>> line = engd.Gaussian(x=(0, 1))
        >>> (x,) = line.coordinates
        >>> u = engd.Field(line)
        >>> balance = engd.Residual(u.diff(x) + 2 * x * u, line)
        >>> density = engd.Problem(balance, engd.Residual(engd.integral(u, line) - 1))
        >>> round(engd.solve(density)(u, x=0) ** -2, 8)
        3.14159265
    """

    def __init__(self, /, **coordinates: Sequence[float]) -> None:
        if not coordinates:
            raise ValueError("a Gaussian needs at least one coordinate, as in Gaussian(x=(0, 1))")
        centre, widths = {}, {}
        for name, pair in coordinates.items():
            given = real_array(pair, f"Gaussian: the centre or the width of {name}")
            if given.shape != (2,):
                raise ValueError(f"Gaussian: {name} needs a pair (centre, width), not {pair!r:.60}")
            centre[name], widths[name] = float(given[0]), positive_number(given[1], f"Gaussian: the width of {name}")
        cloud = Cloud(centre, widths)
        listed = [f"{name}=({at:g}, {widths[name]:g})" for name, at in centre.items()]
        if len(listed) > _MOST_LISTED:
            listed[2:-1] = ["…"]
        label = f"Gaussian({', '.join(listed)})"
        super().__init__(label, cloud.box, lambda: [[cloud]], len(centre), lambda points: cloud.distance(points) == 0)
        self._unbounded = frozenset(centre)
        self._built("gaussian", Gaussian, **{name: (at, widths[name]) for name, at in centre.items()})


class _RoundSolid(Domain):
    def __init__(self, label: str, centre: dict[str, Any], radius: float, stretch: dict[str, float]) -> None:
        kind = type(self).__name__
        self._centre = {name: real_number(value, f"{kind}: {name}") for name, value in centre.items()}
        sphere = Sphere(self._centre, radius, stretch=stretch)
        is_round = len(centre) > 1
        super().__init__(
            f"{kind}({label}, {', '.join(f'{name}={value:g}' for name, value in self._centre.items())})",
            sphere.box,
            lambda: [[Shell(sphere) if is_round else Cell(sphere.box)]],
            len(centre),
            lambda points: sphere.relative_radius(points) <= 1,
            [sphere] if is_round else _sides(sphere.box),
        )


class Ball(_RoundSolid):
    """A disk, or a ball of any dimension.

    Args:
        radius: A positive number.
        centre: Its place, under the name of each coordinate.

    Examples:
        >>> engd.Ball(0.5, x=1, y=0).boundary
        Ball(0.5, x=1, y=0).boundary
    """

    def __init__(self, radius: float, **centre: float) -> None:
        radius = positive_number(radius, "a Ball's radius")
        if not centre:
            raise ValueError("a Ball needs the coordinates of its centre, as in Ball(1, x=0, y=0)")
        super().__init__(f"{radius:g}", centre, radius, {})
        self._built("ball", Ball, radius, **self._centre)


class Ellipsoid(_RoundSolid):
    """An ellipse or an ellipsoid, with its axes along the coordinates.

    Args:
        semi_axes: One length for each coordinate, in their order.
        centre: Its place, under the name of each coordinate.

    Examples:
        >>> engd.Ellipsoid((2, 1), x=0, y=0).coordinates
        (x, y)
    """

    def __init__(self, semi_axes: Sequence[float], /, **centre: float) -> None:
        given = real_vector(semi_axes, "an Ellipsoid's semi-axes")
        lengths = [positive_number(length, "each semi-axis") for length in given]
        if len(lengths) != len(centre):
            raise ValueError(
                f"an Ellipsoid with {len(lengths)} semi-axes needs as many coordinates of its centre, not "
                f"{len(centre)}, as in Ellipsoid((2, 1), x=0, y=0)"
            )
        radius = 2.0 ** np.floor(np.log2(min(lengths)))  # by which they divide exactly
        stretch = {name: float(length / radius) for name, length in zip(centre, lengths, strict=True)}
        super().__init__(f"({', '.join(f'{length:g}' for length in lengths)})", centre, float(radius), stretch)
        self._built("ellipsoid", Ellipsoid, lengths, **self._centre)


class Polygon(Domain):
    """A simple polygon.

    Args:
        vertices: Their values in each of two coordinates, in either direction around it.

    Examples:
        >>> engd.Polygon(x=[0, 1, 0], y=[0, 0, 1]).edge(1)
        Polygon(3 vertices in x, y).edge(1)
    """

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
        self._bound_by(shapely.Polygon(np.vstack([corners, corners[:1]])), names)
        self._built("polygon", Polygon, **dict(zip(names, (x, y), strict=True)))

    @classmethod
    def from_shapely(cls, shape: Any, /) -> "Polygon":
        """Return a Shapely polygon in x and y, which may have holes and several parts.

        Edges are numbered ring after ring.
        """
        import shapely

        parts = shapely.get_parts(shape) if isinstance(shape, shapely.Geometry) else [shape]
        if strays := [part for part in parts if not isinstance(part, shapely.Polygon)]:
            raise TypeError(f"from_shapely needs a Shapely Polygon or MultiPolygon, not {strays[0]!r:.60}")
        if shape.is_empty:
            raise ValueError("from_shapely: the shape is empty")
        polygon = cls.__new__(cls)
        polygon._bound_by(shapely.multipolygons(shapely.force_2d(parts)), ("x", "y"))
        return polygon._built("shapely", Polygon.from_shapely, shape)

    def _bound_by(self, shape: Any, names: tuple[str, ...]) -> None:
        import shapely

        if not shape.is_valid:
            raise ValueError(f"the Polygon crosses itself or has no area: {shapely.is_valid_reason(shape)}")
        corners = shapely.get_coordinates(shape)
        extent = np.ptp(corners, axis=0)
        if shape.area < TOUCHING * extent.prod():
            raise ValueError("the Polygon has no area: its vertices lie on one line")
        shapely.prepare(shape)
        self._edges: list[Segment | None] = []
        for part in shapely.get_parts(shape):
            for index, ring in enumerate(shapely.get_rings(part)):
                direction = 1 if ring.is_ccw == (index == 0) else -1  # the first ring is the outer one
                for ends in pairwise(shapely.get_coordinates(ring)):
                    start, end = ends[::direction]
                    self._edges.append(Segment(names, start, end, extent) if (start != end).any() else None)
        edges = [edge for edge in self._edges if edge]

        def inside(points: Any) -> Any:
            return shapely.intersects_xy(shape, points[names[0]], points[names[1]])

        bounds = {name: (float(at.min()), float(at.max())) for name, at in zip(names, corners.T, strict=True)}
        label = f"Polygon({len(self._edges)} vertices in {', '.join(names)})"
        super().__init__(label, bounds, lambda: [strips(edges, names, inside)], 2, inside, edges)

    def edge(self, i: int) -> Domain:
        """Return the edge from vertex i to the next."""
        count = len(self._edges)
        if whole_number(i, "an edge's index", -count) >= count:
            raise ValueError(f"{self} has the edges 0 to {count - 1}, not {i}")
        if (edge := self._edges[int(i)]) is None:
            raise ValueError(f"edge {i} of {self} has no length: its vertex is repeated")
        result = Domain(f"{self}.edge({i})", edge.box, lambda: [[edge]], 1)
        return result._built("edge", Polygon.edge, self, int(i) % count)


def is_closed_by(sides: Sequence[Domain], domain: Domain) -> bool:
    """Return whether what `sides_of` gave is a domain's whole boundary. All of space needs none."""
    return bool(sides) or len(domain._unbounded) == len(domain._names)


def sides_of(domain: Domain) -> list[Domain]:
    """Return the smooth parts of a solid's boundary, which a product has too. There are none if it has no boundary."""
    if not domain._solid:
        return []
    if domain._factors:
        left, right = domain._factors
        of_left, of_right = sides_of(left), sides_of(right)
        if not (is_closed_by(of_left, left) and is_closed_by(of_right, right)):
            return []
        return [*(side * right for side in of_left), *(left * side for side in of_right)]
    if isinstance(domain, Box):
        return [domain.face(**{name: end}) for name, ends in domain._bounds.items() for end in ends]
    return [
        Domain("a side", domain._bounds, partial(list, [[patch]]), domain._dimension - 1) for patch in domain._rim or ()
    ]
