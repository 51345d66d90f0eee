"""Domains, and their unions, intersections, differences and products."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from operator import and_, attrgetter, mul, or_, sub
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._checks import real_array, real_vector
from .._geometry import (
    Bounds,
    Cell,
    Clipper,
    Locations,
    Patch,
    Predicate,
    Product,
    ProductClipper,
    Rule,
    Shell,
    SolidClipper,
    Style,
    cuts,
    hull,
    patch_lengths,
    rule,
    strips,
)
from .expressions import Expression, Numeral, coordinate
from .pickling import Portable

Faces: TypeAlias = Sequence[Sequence[Patch]]

TOUCHING = 1e-9
"""A point within this share of a domain's size is on it."""


class _Surfaced:
    """A solid with its whole surface for a rim."""

    def __init__(self, solid: "Domain") -> None:
        self._bounds, self._inside, self._outline = solid._bounds, solid._inside, solid._outline
        self._rim: Sequence[Patch] | None = solid._surface


class Domain(Portable):
    """A solid, or a part of a boundary. Coordinates are identified by their names.

    - `a | b` is the union of two solids, or of two parts of boundaries.
    - `a & b` is the intersection of two solids, or the part of a boundary that is in a solid.
    - `a - b` is a solid with a hole or a bite, or a boundary without a part of it.
    - `a * b` is the product of domains in different coordinates, such as `disk * time`.
    """

    def __init__(
        self,
        label: str,
        bounds: Bounds,
        faces: Callable[[], Faces],
        dimension: int,
        inside: Predicate | None = None,
        rim: Sequence[Patch] | None = None,
    ) -> None:
        self._label = label
        self._bounds = dict(bounds)
        self._names = tuple(bounds)
        self._tile = faces
        self._dimension = dimension
        self._rim = rim
        """The patches of its boundary, if it has one."""
        self._inside = inside or self._touches
        self._parts: tuple[Domain, ...] = ()
        """If it is a difference, the whole and all that was taken from it."""
        self._factors: tuple[Domain, ...] = ()
        self._condition: Expression | None = None
        """What `inside` gives for it."""
        self._unbounded = frozenset[str]()
        """The coordinates that run over the whole line. Their `bounds` only say where the solution is wanted."""

    def _built(self, construction: str, build: Callable[..., "Domain"], /, *args: Any, **options: Any) -> Self:
        """Note how it was made. Files hold the word for the `construction`."""
        self._construction = construction
        return self._made_by(build, *args, **options)

    def __repr__(self) -> str:
        return self._label

    @property
    def coordinates(self) -> tuple[Expression, ...]:
        """One expression for each coordinate: always a tuple."""
        return tuple(map(coordinate, self._names))

    @cached_property
    def boundary(self) -> "Domain":
        """The whole boundary of a solid. For a product, say which part you mean, as in `disk.boundary * time`."""
        if len(self._unbounded) == len(self._names):
            raise ValueError(f"{self} is all of space, and has no .boundary. It needs no condition at infinity")
        if self._factors or not self._surface:
            raise ValueError(
                f"{self} has no .boundary. For a product, say which part you mean: "
                "disk.boundary * time, or disk * time.face(t=0)"
            )
        faces = [[patch] for patch in self._surface]
        result = Domain(f"{self}.boundary", self._bounds, lambda: faces, self._dimension - 1)
        return result._built("boundary", attrgetter("boundary"), self)

    @cached_property
    def _surface(self) -> Sequence[Patch]:
        """The patches around a solid, also where a product went into it, as a cylinder does into a drilled part."""
        if self._rim is not None or not self._solid or self._unbounded:
            return self._rim or ()
        if self._factors:
            left, right = self._factors
            sides = [Product(one, other) for one in left._surface for other in right._patches]
            return sides + [Product(one, other) for one in left._patches for other in right._surface]
        *firsts, last = self._parts or self._recipe[1]
        one, other = _Surfaced(_difference(*firsts)), _Surfaced(last)
        if self._parts:
            return cuts.rim_of_difference(one, other)
        joined = cuts.rim_of_union if self._construction == "union" else cuts.rim_of_intersection
        return joined(one, other, self._bounds)

    @cached_property
    def _faces(self) -> Faces:
        """They are tiled on first use, as most differences are only steps towards another."""
        return self._tile()

    @cached_property
    def _patches(self) -> list[Patch]:
        return [patch for face in self._faces for patch in face]

    @property
    def _solid(self) -> bool:
        return self._dimension == len(self._names)

    def _touches(self, points: Locations) -> NDArray[np.bool_]:
        pairs = zip(self._patches, self._roundings, strict=True)
        return np.asarray(np.any([patch.touches(points, TOUCHING + rounding) for patch, rounding in pairs], axis=0))

    @cached_property
    def _roundings(self) -> list[float]:
        return list(map(cuts.rounding_of, self._patches))

    @property
    def _outline(self) -> Sequence[Patch]:
        """Patches on whose surfaces it begins and ends."""
        parts = self._factors or self._parts
        return self._rim or [patch for part in parts for patch in part._outline] or self._patches

    def _rule(self, count: int, rng: np.random.Generator, style: Style = "gauss") -> Rule:
        return rule(self._faces, self._lengths, count, rng, style)

    @cached_property
    def _lengths(self) -> list[tuple[float, ...]]:
        return [patch_lengths(patch, self._bounds) for patch in self._patches]

    @cached_property
    def _clipper(self) -> Clipper:
        if self._factors:
            return ProductClipper(*(factor._clipper for factor in self._factors))
        if self._solid and self._dimension > 1 and not self._is_made_of_boxes:
            return SolidClipper(self._patches, self._bounds, self._rim or (), self._inside)
        return Clipper(self._patches, self._bounds)

    @property
    def _is_made_of_boxes(self) -> bool:
        return all(isinstance(patch, Cell) for patch in self._patches)

    def _check_within(self, values: Mapping[str, Expression]) -> None:
        for name, value in values.items():
            low, high = self._bounds[name]
            slack = TOUCHING * (high - low)
            if (
                isinstance(value, Numeral)
                and name not in self._unbounded
                and not low - slack <= value._value <= high + slack
            ):
                raise ValueError(f"{name}={value} is outside the field's domain, {self}")

    def __mul__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _refuse_points(self, other)
        if shared := set(self._names) & set(other._names):
            raise ValueError(f"the factors of a product can't share a coordinate, but both have {min(shared)!r}")
        result = Domain(
            f"({self} * {other})",
            self._bounds | other._bounds,
            lambda: [[Product(a, b) for a in left for b in right] for left in self._faces for right in other._faces],
            self._dimension + other._dimension,
            lambda points: self._inside(points) & other._inside(points),
        )
        result._factors = self, other
        result._unbounded = self._unbounded | other._unbounded
        return result._built("product", mul, self, other)

    def __or__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _require_alike(self, other)
        if self._dimension != other._dimension:
            raise ValueError(f"{self} and {other} differ in dimension, so their union has no measure")
        bounds = _joint_bounds(self, other, min, max)
        rim = cuts.rim_of_union(self, other, bounds) if self._rim and other._rim else None

        def inside(points: Locations) -> NDArray[np.bool_]:
            return self._inside(points) | other._inside(points)

        def faces() -> Faces:
            if rim and self._dimension == 2:
                return [strips(rim, self._names, inside)]
            both = [*self._faces, *map(cuts.as_boxes, cuts.trimmed(other._faces, [self]))]
            return [[patch for face in both for patch in face]] if self._solid else both

        result = Domain(f"({self} | {other})", bounds, faces, self._dimension, inside, rim)
        return result._built("union", or_, self, other)

    def __and__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _require_alike(self, other)
        cut, solid = (self, other) if other._solid else (other, self)
        if not solid._solid:
            raise ValueError(f"neither {self} nor {other} is a solid; cut a boundary by a solid, as in wall & box")
        bounds = _joint_bounds(cut, solid, max, min) if cut._solid else cut._bounds
        if cut._rim and solid._rim:
            rim = pieces = cuts.rim_of_intersection(cut, solid, bounds)
        else:
            rim, pieces = None, [patch for face in cuts.parted(cut._faces, solid, True) for patch in face]
        if not pieces or (cut._solid and any(low >= high for low, high in bounds.values())):
            raise ValueError(f"{self} and {other} have nothing in common")

        def inside(points: Locations) -> NDArray[np.bool_]:
            return cut._inside(points) & solid._inside(points)

        def faces() -> Faces:
            if rim and cut._dimension == 2:
                return [strips(rim, cut._names, inside)]
            return list(map(cuts.as_boxes, cuts.parted(cut._faces, solid, True)))

        narrow = hull(rim, bounds) if rim else bounds
        result = Domain(f"({self} & {other})", narrow, faces, cut._dimension, inside if cut._solid else None, rim)
        return result._built("intersection", and_, self, other)

    def __sub__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _require_alike(self, other)
        if other._dimension < self._dimension:
            raise ValueError(f"{other} is too thin to take anything from {self}")
        parts = (*(self._parts or [self]), other)
        whole, *holes = parts
        outside = cuts.beyond(holes)

        def inside(points: Locations) -> NDArray[np.bool_]:
            return whole._inside(points) & outside(points)

        if self._rim and other._rim:
            rim = cuts.rim_of_difference(self, other)
            before, after = self._rim, rim
            faces = partial(_tiled, parts, after, inside)
        else:
            is_cut = other._solid and not self._solid
            left = cuts.parted(self._faces, other, False) if is_cut else cuts.trimmed(self._faces, [other])
            rim = None
            before, after = self._patches, [patch for face in left for patch in face]
            faces = partial(list, left)
        if after == list(before):
            raise ValueError(f"{other} is no part of {self}, so there is nothing to take away")
        if not after:
            raise ValueError(f"nothing is left of {self} without {other}")
        result = Domain(f"({self} - {other})", self._bounds, faces, self._dimension, inside, rim)
        result._parts = parts
        return result._built("difference", _difference, *parts)


def _tiled(parts: Sequence[Domain], rim: Sequence[Patch], inside: Predicate) -> Faces:
    """Return the faces of a solid without the other parts."""
    whole, *holes = parts
    faces = whole._faces
    match whole._patches, holes[0]._patches:
        case [Shell(outer, 0.0)], [Shell(inner, 0.0)] if (outer.centre, outer.stretch) == (inner.centre, inner.stretch):
            faces, holes = [[Shell(outer, inner.radius)]], holes[1:]  # a better rule than other differences have
    if not holes:
        return faces
    if whole._dimension == 2:
        return [strips(rim, whole._names, inside)]
    if whole._dimension > 1:
        return cuts.trimmed(faces, holes)
    for hole in holes:  # a line's cuts are found one by one, each on a finer grid than the last
        faces = cuts.trimmed(faces, [hole])
    return faces


def _difference(*parts: Domain) -> Domain:
    return reduce(sub, parts)


def _joint_bounds(one: Domain, other: Domain, lower: Callable[..., float], upper: Callable[..., float]) -> Bounds:
    theirs = other._bounds
    return {
        name: (lower(low, theirs[name][0]), upper(high, theirs[name][1])) for name, (low, high) in one._bounds.items()
    }


def _require_alike(one: Domain, other: Domain) -> None:
    _refuse_points(one, other)
    if one._unbounded or other._unbounded:
        raise ValueError("a Gaussian is all of space, and can be multiplied, but not joined or cut")
    if set(one._names) != set(other._names):
        raise ValueError(
            f"{one} and {other} have different coordinates; join or cut them first and multiply after: "
            "(plate - hole) * time"
        )


def _refuse_points(*domains: Domain) -> None:
    if any(isinstance(domain, Points) for domain in domains):
        raise TypeError("Points can't be multiplied, joined or cut; list all their coordinates: Points(x=xs, t=0)")


class Points(Domain):
    """Given locations, in their order. A `Residual` on them is a misfit, and may hold one datum for each.

    Args:
        matrix: A row for each point. Its columns are named x0, x1, and so on.
        coordinates: Or else a vector under the name of each coordinate, where a number stands for all points.

    Examples:
        >>> len(engd.Points(x=[0.1, 0.5, 0.9], t=0))
        3
    """

    def __init__(self, matrix: Any = None, /, **coordinates: Any) -> None:
        if (matrix is None) == (not coordinates):
            raise ValueError("Points takes either a matrix or named coordinates, as in Points(x=xs)")
        if matrix is not None:
            table = real_array(matrix, "the matrix of points")
            if table.ndim not in (1, 2) or not table.size:
                raise ValueError(f"Points needs a matrix with a row for each point, not of shape {table.shape}")
            coordinates = {f"x{axis}": column for axis, column in enumerate(table.reshape(len(table), -1).T)}
        columns = {name: real_array(values, f"Points: {name}") for name, values in coordinates.items()}
        lengths = {name: len(real_vector(values, f"Points: {name}")) for name, values in columns.items() if values.ndim}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"Points: the coordinates differ in length: {lengths}")
        self._count = max(lengths.values(), default=1)
        self._locations = {name: np.broadcast_to(values, self._count) for name, values in columns.items()}
        bounds = {name: (float(values.min()), float(values.max())) for name, values in columns.items()}
        super().__init__(f"Points({self._count} in {', '.join(columns)})", bounds, list, 0)
        self._built("points", Points, **self._locations)

    def __len__(self) -> int:
        return self._count

    def _rule(self, count: int, rng: np.random.Generator, style: Style = "gauss") -> Rule:
        return Rule.uniform(self._locations)

    def _check_within(self, values: Mapping[str, Expression]) -> None:
        """Points mark out no region, so every place is allowed."""


def as_domain(domain: Any, where: str) -> Domain:
    if not isinstance(domain, Domain):
        raise TypeError(f"{where} needs a domain, such as Box(x=(0, 1)) or Points(x=xs), not {domain!r:.160}")
    return domain
