"""Domains, and their differences and products."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import real_array, real_vector
from .._geometry import Bounds, Locations, Patch, Predicate, Product, Rule, Shell, Style, nudged, rule, strips, trim
from .expressions import Constant, Expression, coordinate

_TOUCHING = 1e-9


class Domain:
    """A solid, or a part of a boundary. `a - b` cuts a hole or drops a part; `a * b` is a product."""

    def __init__(
        self,
        label: str,
        bounds: Bounds,
        faces: Sequence[Sequence[Patch]],
        dimension: int,
        inside: Predicate | None = None,
        rim: Callable[[], Sequence[Patch]] | None = None,
    ) -> None:
        self._label, self._bounds, self._names = label, dict(bounds), tuple(bounds)
        self._faces, self._dimension, self._rim = faces, dimension, rim
        self._inside = inside or self._touches

    def __repr__(self) -> str:
        return self._label

    @property
    def coordinates(self) -> tuple[Expression, ...]:
        """One expression for each coordinate: always a tuple."""
        return tuple(map(coordinate, self._names))

    @cached_property
    def boundary(self) -> "Domain":
        if self._rim is None:
            raise ValueError(
                f"{self} has no .boundary. For a product, say which part you mean: "
                "disk.boundary * time, or disk * time.face(t=0)"
            )
        return Domain(f"{self}.boundary", self._bounds, [[patch] for patch in self._rim()], self._dimension - 1)

    @property
    def _patches(self) -> list[Patch]:
        return [patch for face in self._faces for patch in face]

    @property
    def _solid(self) -> bool:
        return self._dimension == len(self._names)

    def _touches(self, points: Locations) -> NDArray[np.bool_]:
        return np.asarray(np.min([patch.distance(points) for patch in self._patches], axis=0) < _TOUCHING)

    def _rule(self, count: int, rng: np.random.Generator, style: Style = "gauss") -> Rule:
        return rule(self._faces, self._bounds, count, rng, style)

    def _check_within(self, values: Mapping[str, Expression]) -> None:
        for name, value in values.items():
            low, high = self._bounds[name]
            slack = _TOUCHING * (high - low)
            if isinstance(value, Constant) and not low - slack <= value._value <= high + slack:
                raise ValueError(f"{name}={value} is outside the field's domain, {self}")

    def __mul__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _refuse_points(self, other)
        if shared := set(self._names) & set(other._names):
            raise ValueError(f"the factors of a product can't share a coordinate, but both have {min(shared)!r}")
        return Domain(
            f"({self} * {other})",
            self._bounds | other._bounds,
            [[Product(a, b) for a in left for b in right] for left in self._faces for right in other._faces],
            self._dimension + other._dimension,
            lambda points: self._inside(points) & other._inside(points),
        )

    def __sub__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        _refuse_points(self, other)
        if set(self._names) != set(other._names):
            raise ValueError(
                f"{self} and {other} have different coordinates; subtract first and multiply after: "
                "(plate - hole) * time"
            )
        if other._dimension < self._dimension:
            raise ValueError(f"{other} is too thin to take anything from {self}")
        label = f"({self} - {other})"

        def outside(points: Locations) -> NDArray[np.bool_]:
            return ~other._inside(points)

        def inside(points: Locations) -> NDArray[np.bool_]:
            return self._inside(points) & outside(points)

        rim = _rim_of_difference(self, other) if self._rim and other._rim else None
        faces = [[piece for patch in face for piece in trim(patch, outside)] for face in self._faces]
        if faces == self._faces and (rim is None or rim == list(self.boundary._patches)):
            raise ValueError(f"{other} is no part of {self}, so there is nothing to take away")
        if not any(faces):
            raise ValueError(f"nothing is left of {self} without {other}")
        if shell := _shell(self, other):
            faces = [[shell]]
        elif rim and self._dimension == 2:
            faces = [strips(rim, self._names, inside)]
        faces = [face for face in faces if face]
        return Domain(label, self._bounds, faces, self._dimension, inside, None if rim is None else lambda: rim)


def _rim_of_difference(solid: Domain, hole: Domain) -> list[Patch]:
    def uncovered(patch: Patch) -> list[Patch]:
        return trim(patch, lambda points: ~hole._inside(nudged(patch, points, solid._bounds, -1)))

    def exposed(patch: Patch) -> list[Patch]:
        return trim(patch, lambda points: solid._inside(nudged(patch, points, solid._bounds, 1)), sign=-1)

    pieces = [*map(uncovered, solid.boundary._patches), *map(exposed, hole.boundary._patches)]
    return [piece for group in pieces for piece in group]


def _shell(solid: Domain, hole: Domain) -> Shell | None:
    """The difference of two concentric balls, which has a better rule than other differences."""
    match solid._patches, hole._patches:
        case [Shell(outer, 0.0)], [Shell(inner, 0.0)] if outer.centre == inner.centre:
            return Shell(outer, inner.radius)
    return None


def _refuse_points(*domains: Domain) -> None:
    if any(isinstance(domain, Points) for domain in domains):
        raise TypeError("Points can't be multiplied or subtracted; list all their coordinates: Points(x=xs, t=0)")


class Points(Domain):
    """Given locations, in their order: `Points(x=xs, y=ys)`, where a number stands for all points.

    The columns of `Points(matrix)` are named x0, x1, ….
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
        super().__init__(f"Points({self._count} in {', '.join(columns)})", bounds, [], 0)

    def __len__(self) -> int:
        return self._count

    def _rule(self, count: int, rng: np.random.Generator, style: Style = "gauss") -> Rule:
        return Rule.uniform(self._locations)

    def _check_within(self, values: Mapping[str, Expression]) -> None:
        """Points mark out no region, so every place is allowed."""


def as_domain(domain: Any, where: str) -> Domain:
    if not isinstance(domain, Domain):
        raise TypeError(f"{where} needs a domain, such as Box(x=(0, 1)) or Points(x=xs), not {domain!r:.60}")
    return domain
