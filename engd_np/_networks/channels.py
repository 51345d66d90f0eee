"""The chain rule to any order, for all derivatives of one order at once.

A function's derivatives are the rows, or *channels*, of one array. For u = F(z(x)), Faà di Bruno's formula is

    ∂^α u = Σ F^(m)[∂^β₁z, …, ∂^βₘz],

summed over the ways to split the differentiations of α into m groups. So a Laplacian in d dimensions needs 2d + 1
channels of z, and no derivative costs a pass of its own through F.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Indices, Namespace
from .._models import Orders

Axes: TypeAlias = tuple[int, ...]
"""A derivative, as the sorted axes of its differentiations."""

_KEPT_CHANNELS = 64
_LETTERS = "bcdefghijklm"


def axes_of(orders: Orders) -> Axes:
    return tuple(axis for axis, order in enumerate(orders) if order for _ in range(order))


def _partitions(items: Axes) -> Iterator[list[Axes]]:
    """Yield each way to split the items into groups."""
    if not items:
        yield []
        return
    for groups in _partitions(items[1:]):
        yield [items[:1], *groups]
        for place, group in enumerate(groups):
            yield [*groups[:place], items[:1] + group, *groups[place + 1 :]]


def without_repeats(targets: Indices) -> list[Indices]:
    """Split the places of these targets into runs, in none of which a target comes twice."""
    order = np.argsort(targets, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    return [order[turns == turn] for turn in range(turns.max(initial=-1) + 1)]


class _Splitting(NamedTuple):
    """One way to split the differentiations, for all the wanted derivatives of one order."""

    results: slice
    """Their places among the wanted ones."""
    factors: list[Indices]
    """For each group, the channel of z that each of them takes."""
    runs: list[list[Indices]]
    """Those channels, without repeats."""


class Channels:
    """Some wanted derivatives, with all the lower ones on which they depend. The value is the first channel."""

    def __init__(self, orders: Sequence[Orders]) -> None:
        self.wanted = sorted(orders, key=sum)
        self.order = sum(self.wanted[-1])
        wanted = list(map(axes_of, self.wanted))
        lower = {part for axes in wanted for size in range(len(axes) + 1) for part in combinations(axes, size)}
        self.axes = sorted(lower, key=lambda axes: (len(axes), axes))
        place = {axes: index for index, axes in enumerate(self.axes)}
        self.of_wanted = np.array([place[axes] for axes in wanted])
        self.orders = [tuple(np.bincount(axes, minlength=len(orders[0])).tolist()) for axes in self.axes]

        self._terms = []
        for order in sorted(set(map(len, wanted))):
            places = [index for index, axes in enumerate(wanted) if len(axes) == order]
            results = slice(places[0], places[-1] + 1)
            for groups in _partitions(tuple(range(order))):
                factors = [
                    np.array([place[tuple(axes[at] for at in group)] for axes in wanted[results]]) for group in groups
                ]
                self._terms.append(_Splitting(results, factors, list(map(without_repeats, factors))))

    def stacked(self, by_orders: Mapping[Orders, Array], xp: Namespace) -> Array:
        """Return the wanted channels as one array, with zeros for those that are left out."""
        zeros = 0 * next(iter(by_orders.values()))
        return xp.stack([by_orders.get(alpha, zeros) for alpha in self.wanted])

    def composed(self, outer: Sequence[Array], inner: Array, xp: Namespace) -> Array:
        """Return the wanted derivatives of F(z).

        Args:
            outer: F and its derivatives in z, each with as many axes of features as its order, and one of points.
            inner: The channels of z, as channels × features × points.
        """
        values = xp.zeros((len(self.wanted), inner.shape[-1]))
        for results, factors, _ in self._terms:
            values[results] += _contracted(outer[len(factors)][None], [inner[factor] for factor in factors], xp)
        return values

    def pulled_back(
        self, adjoints: Array, outer: Sequence[Array], inner: Array, xp: Namespace
    ) -> tuple[list[Array], Array]:
        """Return the adjoints of both arguments of `composed`, given those of its result."""
        of_outer, of_inner = [xp.zeros(one.shape) for one in outer], xp.zeros(inner.shape)
        for results, factors, runs in self._terms:
            parts, weights = [inner[factor] for factor in factors], adjoints[results]
            letters = _LETTERS[: len(parts)]
            subscripts = ",".join(["an", *(f"a{letter}n" for letter in letters)])
            of_outer[len(parts)] += xp.einsum(f"{subscripts}->{letters}n", weights, *parts)
            for place, factor in enumerate(factors):
                others = parts[:place] + parts[place + 1 :]
                share = weights[:, None] * _contracted(outer[len(parts)][None], others, xp)
                for run in runs[place]:
                    of_inner[factor[run]] += share[run]
        return of_outer, of_inner


def _contracted(tensors: Array, vectors: Sequence[Array], xp: Namespace) -> Array:
    """Contract the last axis of features with each of the vectors in turn. The tensors are symmetric."""
    for vector in vectors:
        if len(tensors) == 1:
            tensors = xp.einsum("...kn,akn->a...n", tensors[0], vector)
        else:
            tensors = xp.einsum("a...kn,akn->a...n", tensors, vector)
    return tensors


channels_of = lru_cache(_KEPT_CHANNELS)(Channels)
