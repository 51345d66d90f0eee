"""Unit normals of boundaries, as expressions."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from .._backend import HostArray
from .._geometry import Patch, nudged, scatter
from .domains import TOUCHING, Domain, Points, as_domain
from .expressions import ZERO, Expression, Numeral, as_expression, opaque
from .operands import as_operand

_PROBES, _NUDGES = 256, 1e3
"""To tell the sides of a boundary apart, so many points on it are moved off it by so many nudges."""


def normal(part: Domain, of: Domain | None = None) -> tuple[Expression, ...]:
    """Return the unit normal of a part of a boundary: one expression for each of its coordinates.

    Args:
        part: A boundary, or a part of one.
        of: The solid out of which it points. By default that is the one which `part` bounds, so on a hole's boundary,
            give the solid around it.

    Examples:
        >>> across, up = engd.normal(engd.Box(x=(0, 1), y=(0, 1)).face(x=0))
        >>> across, up
        (-1, 0)
    """
    part = as_domain(part, "normal")
    if isinstance(part, Points) or part._dimension != len(part._names) - 1:
        raise ValueError(f"{part} has no normal; take a boundary, a face or an edge")
    patches = part._patches
    signs = [1.0 if of is None else _side(patch, part, as_domain(of, "normal: of")) for patch in patches]
    coordinates = dict(zip(part._names, part.coordinates, strict=True))
    normals = [patch.normal(coordinates) for patch in patches]
    nearest = opaque(_NearestPatches(part), *part.coordinates)

    def expression(name: str) -> Expression:
        of_patches = [as_expression(sign * n.get(name, 0.0)) for sign, n in zip(signs, normals, strict=True)]
        if all(one is of_patches[0] for one in of_patches):
            return of_patches[0]
        flat = [one._value for one in of_patches if isinstance(one, Numeral)]
        if len(flat) == len(patches):  # without the coordinates, a cube's normal costs d operations and not d²
            return opaque(partial(_looked_up, np.array(flat)), nearest)
        return opaque(partial(_component, part, signs, name), nearest, *part.coordinates)

    return tuple(map(expression, part._names))


def _looked_up(table: HostArray, nearest: HostArray) -> HostArray:
    return np.take(table, nearest.astype(int))


def _component(part: Domain, signs: list[float], name: str, nearest: HostArray, *values: HostArray) -> HostArray:
    found, places = np.zeros(len(nearest)), np.array(values)
    for index in np.unique(nearest).astype(int).tolist():
        points = dict(zip(part._names, places[:, nearest == index], strict=True))
        found[nearest == index] = signs[index] * part._patches[index].normal(points).get(name, 0.0)
    return found


class _NearestPatches:
    """The function that gives each point the index of its nearest patch."""

    def __init__(self, part: Domain) -> None:
        self._part = part

    def __call__(self, *values: HostArray) -> HostArray:
        """A point on the part is sought only among the patches that reach it along their thinnest coordinate."""
        names, patches, places = self._part._names, self._part._patches, np.array(values)
        nearest, least = np.zeros(places.shape[1]), np.full(places.shape[1], np.inf)

        def consider(index: int, some: np.ndarray) -> None:
            distances = patches[index].distance(dict(zip(names, places[:, some], strict=True)))
            nearest[some[distances < least[some]]] = index
            least[some] = np.minimum(least[some], distances)

        orders = places.argsort(axis=1)
        in_order = np.take_along_axis(places, orders, axis=1)
        for index, (axis, low, high) in enumerate(self._thinnest_ranges):
            start, stop = in_order[axis].searchsorted(low), in_order[axis].searchsorted(high, "right")
            if start < stop:
                consider(index, orders[axis, start:stop])

        elsewhere = np.flatnonzero(least > TOUCHING)
        if elsewhere.size:
            for index in range(len(patches)):
                consider(index, elsewhere)
        return nearest

    @cached_property
    def _thinnest_ranges(self) -> list[tuple[int, float, float]]:
        found = []
        for patch in self._part._patches:
            ranges = np.array([patch.box.get(name, (-np.inf, np.inf)) for name in self._part._names])
            axis = int(np.ptp(ranges, axis=1).argmin())
            found.append((axis, float(ranges[axis, 0]), float(ranges[axis, 1])))
        return found


def _side(patch: Patch, part: Domain, of: Domain) -> float:
    """Return +1 if the patch's own normal leaves `of`, and −1 if it enters."""
    if not of._solid or not set(of._names) <= set(part._names):
        raise ValueError(f"normal: of={of} must be a solid with no coordinate that {part} lacks")
    points, bounds = scatter(patch, _PROBES), part._bounds | of._bounds
    behind, ahead = (of._inside(nudged(patch, points, bounds, distance)) for distance in (-_NUDGES, _NUDGES))
    leaves, enters = (behind & ~ahead).any(), (ahead & ~behind).any()
    if leaves == enters:
        raise ValueError(f"normal: {part} does not bound {of}")
    return 1.0 if leaves else -1.0


def normal_derivative(e: Any, part: Domain, of: Domain | None = None) -> Any:
    """Return n·∇e, with the unit normal n that `normal(part, of)` gives.

    Examples:
        >>> square = engd.Box(x=(0, 1), y=(0, 1))
        >>> engd.normal_derivative(engd.Field(square, name="u"), square.face(y=1))
        u.diff(y)
    """
    pairs = zip(normal(part, of), part.coordinates, strict=True)
    return sum((n * as_operand(e).diff(step) for n, step in pairs if n is not ZERO), start=as_expression(0))
