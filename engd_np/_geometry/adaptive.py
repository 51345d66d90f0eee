"""A rule that adapts to its integrands, by halving the parts of patches in which their Legendre series end large."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._backend import EPS, HostArray
from .patches import Locations, Patch, Product
from .rules import Rule, gauss_grid, join
from .sections import Nodes, by_sections

_NODES = {0: 1, 1: 24, 2: 14, 3: 10}
"""Along each axis of a part, by its dimension."""
_SECTION_NODES = (4, 6, 9, 13, 19, 28)
_THINNEST = 1e4 * EPS
"""Of a coordinate, so that a part's nodes stay clear of its ends."""
_MOST_ROUNDS, _WORST_SHARE = 400, 0.1
"""Each round halves the parts with at least this share of the largest error. Enough for z^(−0.9)."""

Integrands = Callable[[Locations], HostArray]
"""Their values at some points, one integrand to a row."""


class Adapted(NamedTuple):
    rule: Rule
    errors: HostArray
    """Of each integrand, relative to the integral of its magnitude."""


class _Part(NamedTuple):
    patch: int
    low: HostArray
    high: HostArray


class _Measured(NamedTuple):
    part: _Part
    nodes: Nodes
    sizes: HostArray
    errors: HostArray
    """Axes × integrands."""
    can_halve: np.ndarray


@cache
def _last_degrees(count: int) -> HostArray:
    """From weighted values to the last three coefficients."""
    (unit,), _ = gauss_grid((count,), (False,))
    return np.asarray((legendre.legvander(2 * unit - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1))[:, -3:])


def _measured(patches: Sequence[Patch], parts: Sequence[_Part], integrands: Integrands) -> list[_Measured]:
    """A Gauss rule is exact to twice its degree, so its error is well below small last coefficients."""
    axes = len(parts[0].low)
    shape = (_NODES[axes],) * axes
    (unit, weights), placed = gauss_grid(shape, (False,) * axes), []
    for patch, group in groupby(parts, key=lambda part: part.patch):
        low, high = np.transpose([(part.low, part.high) for part in group], (1, 2, 0))
        points, density = patches[patch].place(
            (low[..., None] + (high - low)[..., None] * unit[:, None]).reshape(axes, low.shape[1] * len(weights))
        )
        placed.append((points, density * np.outer((high - low).prod(axis=0), weights).ravel()))
    points, measure = join([own for own, _ in placed]), np.concatenate([own for _, own in placed])
    weighted = (integrands(points) * measure).reshape(-1, len(parts), *shape)
    sizes = abs(weighted).reshape(len(weighted), len(parts), -1).sum(axis=2)
    errors, can_halve = np.zeros((axes, *sizes.shape)), np.zeros((axes, len(parts)), dtype=bool)
    for axis in range(axes):
        last = abs(np.moveaxis(weighted, axis + 2, -1) @ _last_degrees(shape[0])).max(axis=-1)
        tails = last.reshape(*sizes.shape, -1).sum(axis=2)
        errors[axis] = tails * np.sqrt(np.minimum(tails / (sizes + np.finfo(float).tiny), 1))
        for values in points.values():
            own = values.reshape(len(parts), *shape)
            travel = np.ptp(own, axis=axis + 1).reshape(len(parts), -1).max(axis=1)
            can_halve[axis] |= travel > _THINNEST * abs(own).reshape(len(parts), -1).max(axis=1)
    runs = [slice(at * len(weights), (at + 1) * len(weights)) for at in range(len(parts))]
    return [
        _Measured(
            part,
            ({name: own[run] for name, own in points.items()}, measure[run]),
            sizes[:, at],
            errors[..., at],
            can_halve[:, at],
        )
        for at, (part, run) in enumerate(zip(parts, runs, strict=True))
    ]


def _halves(part: _Part, axis: int) -> list[_Part]:
    middle = np.where(np.arange(len(part.low)) == axis, (part.low + part.high) / 2, np.nan)
    return [part._replace(high=np.fmin(part.high, middle)), part._replace(low=np.fmax(part.low, middle))]


def _by_halving(
    patches: Sequence[Patch], integrands: Integrands, tolerances: HostArray, most: int
) -> tuple[list[Nodes], HostArray, HostArray]:
    axes = len(patches[0].periodic)
    found = _measured(patches, [_Part(at, np.zeros(axes), np.ones(axes)) for at in range(len(patches))], integrands)
    for _ in range(_MOST_ROUNDS * bool(axes)):
        allowed = tolerances * np.sum([own.sizes for own in found], axis=0) + np.finfo(float).tiny
        excess = np.nan_to_num(np.array([own.errors for own in found]) / allowed, posinf=0.0)
        excess *= np.array([own.can_halve for own in found])[..., None]
        room, worst = most // _NODES[axes] ** axes + len(patches) - len(found), excess.max(axis=2)
        if excess.sum(axis=(0, 1)).max() <= 1 or room <= 0:
            break
        order = np.argsort(-worst.max(axis=1))[:room]
        marked = set(order[worst.max(axis=1)[order] >= _WORST_SHARE * worst.max()].tolist())
        parts = [half for at in sorted(marked) for half in _halves(found[at].part, int(worst[at].argmax()))]
        found = [own for at, own in enumerate(found) if at not in marked] + _measured(
            patches, sorted(parts, key=lambda own: own.patch), integrands
        )
    sizes, errors = np.sum([own.sizes for own in found], axis=0), np.sum([own.errors for own in found], axis=(0, 1))
    return [own.nodes for own in found], sizes, errors


def _on_cut(patch: Patch, count: int) -> Nodes | None:
    if patch.smooth:
        unit, weights = gauss_grid((count,) * len(patch.periodic), patch.periodic)
        points, density = patch.place(unit)
        return points, density * weights
    if not isinstance(patch, Product):
        return by_sections(patch, count)
    if not ((left := _on_cut(patch.left, count)) and (right := _on_cut(patch.right, count))):
        return None
    points = {name: np.repeat(at, len(right[1])) for name, at in left[0].items()}
    return points | {name: np.tile(at, len(left[1])) for name, at in right[0].items()}, np.outer(
        left[1], right[1]
    ).ravel()


def _by_order(
    patch: Patch, integrands: Integrands, tolerances: HostArray, most: int
) -> tuple[list[Nodes], HostArray, HostArray] | None:
    before, kept = np.array(np.inf), []
    for count, following in zip(_SECTION_NODES, (*_SECTION_NODES[1:], np.inf), strict=True):
        if not (nodes := _on_cut(patch, count)):
            return None
        values, kept = integrands(nodes[0]), [nodes]
        sizes, errors, before = abs(values) @ nodes[1], abs(values @ nodes[1] - before), values @ nodes[1]
        if (errors <= np.sqrt(tolerances) * sizes).all() or (
            len(nodes[1]) * (following / count) ** len(patch.periodic) > most and count > _SECTION_NODES[0]
        ):
            break
    # Each step has half as many digits again.
    return kept, sizes, errors * np.minimum(errors / (sizes + np.finfo(float).tiny), 1) ** 0.25


def adapted(patches: Sequence[Patch], integrands: Integrands, tolerances: HostArray, most: int) -> Adapted | None:
    """With about so many nodes at the `most`. None where there are only scattered points."""
    smooth = [patch for patch in patches if patch.smooth]
    if len(patches[0].periodic) > max(_NODES) and smooth:
        return None
    results = [_by_order(patch, integrands, tolerances, most) for patch in patches if not patch.smooth]
    results += [_by_halving(smooth, integrands, tolerances, most)] if smooth else []
    if None in results:
        return None
    lists, sizes, errors = zip(*filter(None, results), strict=True)
    nodes = [own for some in lists for own in some]
    measure = np.concatenate([weights for _, weights in nodes])
    rule = Rule(join([points for points, _ in nodes]), measure, measure / measure.sum())
    return Adapted(rule, np.sum(errors, axis=0) / (np.sum(sizes, axis=0) + np.finfo(float).tiny))
