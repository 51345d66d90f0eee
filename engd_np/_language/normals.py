"""Unit normals of boundaries, as expressions."""

from functools import partial
from typing import Any

import numpy as np

from .._backend import HostArray
from .._geometry import Patch, nudged, scatter
from .domains import TOUCHING, Domain, Points, as_domain
from .expressions import ZERO, Expression, as_expression, opaque
from .operands import as_operand

_PROBES, _NUDGES = 256, 1e3
"""To tell the sides of a boundary apart, so many points on it are moved off it by so many nudges."""


def normal(part: Domain, of: Domain | None = None) -> tuple[Expression, ...]:
    """Return the unit normal of a part of a boundary: one expression for each of its coordinates.

    It points out of the domain `of`, which by default is the one that `part` bounds.
    """
    part = as_domain(part, "normal")
    if isinstance(part, Points) or part._dimension != len(part._names) - 1:
        raise ValueError(f"{part} has no normal; take a boundary, a face or an edge")
    patches = part._patches
    signs = [1.0 if of is None else _side(patch, part, as_domain(of, "normal: of")) for patch in patches]
    coordinates = dict(zip(part._names, part.coordinates, strict=True))
    normals = [patch.normal(coordinates) for patch in patches]

    def expression(name: str) -> Expression:
        first, *others = (as_expression(sign * n.get(name, 0.0)) for sign, n in zip(signs, normals, strict=True))
        if all(other is first for other in others):
            return first
        return opaque(partial(_component, part, signs, name), *part.coordinates)

    return tuple(map(expression, part._names))


def _component(part: Domain, signs: list[float], name: str, *values: HostArray) -> HostArray:
    """Return one of the nearest patch's normal. A point on the part is sought only among patches that reach it."""
    result = np.zeros(len(values[0]))
    least = np.full(len(result), np.inf)

    def consider(index: int, some: np.ndarray) -> None:
        patch = part._patches[index]
        points = {axis: at[some] for axis, at in zip(part._names, values, strict=True)}
        distance = patch.distance(points)
        component = signs[index] * patch.normal(points).get(name, 0.0)
        result[some] = np.where(distance < least[some], component, result[some])
        least[some] = np.minimum(least[some], distance)

    order = np.argsort(values[0])
    ranges = np.array([patch.box.get(part._names[0], (-np.inf, np.inf)) for patch in part._patches])
    starts = values[0][order].searchsorted(ranges[:, 0])
    stops = values[0][order].searchsorted(ranges[:, 1], "right")
    for index in np.flatnonzero(starts < stops).tolist():
        consider(index, order[starts[index] : stops[index]])

    elsewhere = np.flatnonzero(least > TOUCHING)
    if elsewhere.size:
        for index in range(len(signs)):
            consider(index, elsewhere)
    return result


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
    """Return n·∇e, with n as in `normal`."""
    pairs = zip(normal(part, of), part.coordinates, strict=True)
    return sum((n * as_operand(e).diff(step) for n, step in pairs if n is not ZERO), start=as_expression(0))
