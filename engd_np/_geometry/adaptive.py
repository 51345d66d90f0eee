"""A rule that adapts to its integrands.

A smooth patch is halved wherever their Legendre series end large. A cut one gets rules by sections of rising order.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby, pairwise
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import legendre

from .._backend import EPS, HostArray
from .patches import SPACE, Locations, Patch, Product
from .rules import Rule, gauss_grid
from .sections import SliceNodes, by_sections

_NODES = (1, 24, 14, 10)
"""Along each axis of a part, by its dimension."""
_SECTION_NODES = (4, 6, 9, 13, 19, 28)
"""Each has half as many again as the last, and so have its digits."""
_TAIL = 3
"""The last coefficients that are looked at, as symmetry may remove some."""
_THINNEST = 1e4 * EPS
"""In a part of this share of its coordinate, the nodes stay clear of its ends."""
_MOST_ROUNDS, _WORST_SHARE = 400, 0.1
"""Each round halves the parts with at least this share of the largest error. That is enough for z^(−0.9)."""
_TINY = np.finfo(float).tiny

Integrands: TypeAlias = Callable[[Locations], HostArray]
"""It returns their values at some points, one integrand to a row."""


class Adapted(NamedTuple):
    rule: Rule
    errors: HostArray
    """That of each integrand, relative to the integral of its magnitude."""


class _Quadratures(NamedTuple):
    nodes: SliceNodes
    sizes: HostArray
    """The integral of each integrand's magnitude."""
    errors: HostArray


class _Subcube(NamedTuple):
    """A box in the unit cube of a patch."""

    patch: int
    low: HostArray
    high: HostArray

    def halves(self, axis: int) -> list["_Subcube"]:
        low, high = self.low.copy(), self.high.copy()
        low[axis] = high[axis] = (self.low[axis] + self.high[axis]) / 2
        return [self._replace(high=high), self._replace(low=low)]


class _Measured(NamedTuple):
    part: _Subcube
    nodes: SliceNodes
    sizes: HostArray
    errors: HostArray
    """Axes × integrands."""
    can_halve: np.ndarray
    """Along each axis."""


@cache
def _last_degrees(count: int) -> HostArray:
    """Return the matrix that takes weighted values to the last coefficients."""
    (unit,), _ = gauss_grid((count,), (False,))
    polynomials = legendre.legvander(2 * unit - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1)
    return np.asarray(polynomials[:, -_TAIL:])


def _nodes_of(patches: Sequence[Patch], parts: Sequence[_Subcube], shape: tuple[int, ...]) -> SliceNodes:
    """Return the nodes of all parts, one part after another."""
    unit, weights = gauss_grid(shape, (False,) * len(shape))
    placed = []
    for patch, group in groupby(parts, key=lambda part: part.patch):
        low, high = np.transpose([(part.low, part.high) for part in group], (1, 2, 0))
        in_cube = low[..., None] + (high - low)[..., None] * unit[:, None]
        in_parts = np.outer((high - low).prod(axis=0), weights).ravel()
        points, density = patches[patch].place(in_cube.reshape(len(shape), len(in_parts)))
        placed.append(SliceNodes(points, density * in_parts))
    return SliceNodes.joined(placed)


def _measured(patches: Sequence[Patch], parts: Sequence[_Subcube], integrands: Integrands) -> list[_Measured]:
    """A Gauss rule is exact to twice its degree, so its error is well below small last coefficients."""
    axes, count = len(parts[0].low), len(parts)
    shape = (_NODES[axes],) * axes
    points, measure = _nodes_of(patches, parts, shape)
    weighted = (integrands(points) * measure).reshape(-1, count, *shape)
    sizes = abs(weighted).reshape(len(weighted), count, -1).sum(axis=2)

    errors = np.zeros((axes, *sizes.shape))
    can_halve = np.zeros((axes, count), dtype=bool)
    for axis in range(axes):
        last = abs(np.moveaxis(weighted, axis + 2, -1) @ _last_degrees(shape[0])).max(axis=-1)
        tails = last.reshape(*sizes.shape, -1).sum(axis=2)
        errors[axis] = tails * np.sqrt(np.minimum(tails / (sizes + _TINY), 1))
        for values in points.values():
            travel = np.ptp(values.reshape(count, *shape), axis=axis + 1).reshape(count, -1).max(axis=1)
            can_halve[axis] |= travel > _THINNEST * abs(values).reshape(count, -1).max(axis=1)

    found = []
    for index, part in enumerate(parts):
        run = slice(index * _NODES[axes] ** axes, (index + 1) * _NODES[axes] ** axes)
        nodes = SliceNodes({name: values[run] for name, values in points.items()}, measure[run])
        found.append(_Measured(part, nodes, sizes[:, index], errors[..., index], can_halve[:, index]))
    return found


def _by_halving(patches: Sequence[Patch], integrands: Integrands, tolerances: HostArray, most: int) -> _Quadratures:
    axes = len(patches[0].periodic)
    most_parts = most // _NODES[axes] ** axes + len(patches)
    parts = [_Subcube(patch, np.zeros(axes), np.ones(axes)) for patch in range(len(patches))]
    found = _measured(patches, parts, integrands)
    for _ in range(_MOST_ROUNDS if axes else 0):
        allowed = tolerances * np.sum([one.sizes for one in found], axis=0) + _TINY
        excess = np.nan_to_num(np.array([one.errors for one in found]) / allowed, posinf=0.0)
        excess *= np.array([one.can_halve for one in found])[..., None]
        if excess.sum(axis=(0, 1)).max() <= 1 or len(found) >= most_parts:
            break

        by_axis = excess.max(axis=2)
        by_part = by_axis.max(axis=1)
        worst = np.argsort(-by_part)[: most_parts - len(found)]
        marked = set(worst[by_part[worst] >= _WORST_SHARE * by_part.max()].tolist())
        parts = [half for index in sorted(marked) for half in found[index].part.halves(int(by_axis[index].argmax()))]
        found = [one for index, one in enumerate(found) if index not in marked]
        found += _measured(patches, sorted(parts, key=lambda part: part.patch), integrands)

    sizes = np.sum([one.sizes for one in found], axis=0)
    errors = np.sum([one.errors for one in found], axis=(0, 1))
    return _Quadratures(SliceNodes.joined([one.nodes for one in found]), sizes, errors)


def _on_cut(patch: Patch, count: int) -> SliceNodes | None:
    if patch.smooth:
        unit, weights = gauss_grid((count,) * len(patch.periodic), patch.periodic)
        points, density = patch.place(unit)
        return SliceNodes(points, density * weights)
    if not isinstance(patch, Product):
        return by_sections(patch, count)
    left, right = _on_cut(patch.left, count), _on_cut(patch.right, count)
    if left is None or right is None:
        return None
    points = {name: np.repeat(at, len(right.weights)) for name, at in left.points.items()}
    points |= {name: np.tile(at, len(left.weights)) for name, at in right.points.items()}
    return SliceNodes(points, np.outer(left.weights, right.weights).ravel())


def _by_order(patch: Patch, integrands: Integrands, tolerances: HostArray, most: int) -> _Quadratures | None:
    last = None
    for count, next_count in pairwise([*_SECTION_NODES, inf]):
        nodes = _on_cut(patch, int(count))
        if nodes is None:
            return None
        values = integrands(nodes.points)
        sizes, integrals = abs(values) @ nodes.weights, values @ nodes.weights
        if last is not None:
            changes = abs(integrals - last)
            next_nodes = len(nodes.weights) * (next_count / count) ** len(patch.periodic)
            if (changes <= np.sqrt(tolerances) * sizes).all() or next_nodes > most:
                break
        last = integrals

    # The change is the error of the rule before. This one has at least a quarter more digits.
    assert nodes
    return _Quadratures(nodes, sizes, changes * np.minimum(changes / (sizes + _TINY), 1) ** 0.25)


def adapted(patches: Sequence[Patch], integrands: Integrands, tolerances: HostArray, most: int) -> Adapted | None:
    """Return a rule with about so many nodes at the `most`, or None where there are only scattered points."""
    patches = [patch.for_integrals() for patch in patches]
    smooth = [patch for patch in patches if patch.smooth]
    if smooth and len(patches[0].periodic) > SPACE:
        return None
    on_cuts = [_by_order(patch, integrands, tolerances, most) for patch in patches if not patch.smooth]
    sums = [found for found in on_cuts if found]
    if len(sums) < len(on_cuts):
        return None
    if smooth:
        sums.append(_by_halving(smooth, integrands, tolerances, most))

    points, measure = SliceNodes.joined([found.nodes for found in sums])
    errors = np.sum([found.errors for found in sums], axis=0)
    sizes = np.sum([found.sizes for found in sums], axis=0)
    return Adapted(Rule(points, measure, measure / measure.sum()), errors / (sizes + _TINY))
