"""Sparse polynomials in many coordinates.

A monomial here is a product of polynomials that are orthogonal where the points lie: Gegenbauer's along a bounded
coordinate, and Hermite's along an unbounded one. Each has only a few factors, so most of its derivatives vanish, and
only the others are tabulated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray, Indices, Namespace
from .activations import ActivationDerivatives
from .channels import Channels, without_repeats

_MOST_HERMITE = 4
"""Higher ones swing wildly where points hardly ever fall. So they are polynomials of a tanh instead, and level off."""
_LEVELLING = 3.0
"""That tanh has a scale of so many standard deviations."""


def peaking_of(inputs: HostArray) -> tuple[float, ...]:
    """Return for each coordinate in [−1, 1] the α for which the density (1 − x²)^α has the points' mean square.

    It is 0 in a box, and (d − 1)/2 in a ball, whose points crowd around the middle of each coordinate.
    """
    exponents = (1 / np.mean(inputs**2, axis=1) - 3) / 2
    return tuple(np.maximum(np.round(exponents), 0.0).tolist())


def _gegenbauer_steps(peaking: HostArray, degree: int) -> HostArray:
    degrees = np.arange(1.0, degree + 1)[:, None]
    return np.asarray(np.sqrt(degrees * (degrees + 2 * peaking) / (4 * (degrees + peaking) ** 2 - 1)))


def _orthonormal(variable: Sequence[Array | float], steps: HostArray, order: int, backend: Backend) -> Array:
    """Return polynomials of a variable s, which comes with its derivatives, as derivatives × degrees × axes × points.

    They follow from the recurrence b_{n+1}·p_{n+1} = s·p_n − b_n·p_{n−1}, by Leibniz's rule. The b are the `steps`.
    """
    on_device = backend.asarray(steps[..., None])
    table = backend.xp.zeros((order + 1, len(steps) + 1, *np.shape(variable[0])))
    table[0, 0] = 1.0
    for last in range(len(steps)):
        following = variable[0] * table[:, last]
        for rank in range(1, order + 1):
            for low, derivative in enumerate(variable[1 : rank + 1], 1):
                following[rank] += comb(rank, low) * derivative * table[rank - low, last]
        if last:
            following -= on_device[last - 1] * table[:, last - 1]
        table[:, last + 1] = following / on_device[last]
    return table


def _factors(inputs: Array, monomials: "Monomials", order: int, backend: Backend) -> Array:
    """Return the functions of each coordinate alone, as derivatives × degrees × axes × points."""
    degree, is_unbounded = int(monomials.degrees.max(initial=0)), np.array(monomials.is_unbounded)
    hermite_steps = np.sqrt(np.arange(1.0, degree + 1))[:, None]
    steps = np.where(is_unbounded, hermite_steps, _gegenbauer_steps(np.array(monomials.peaking), degree))
    table = _orthonormal([inputs, 1.0], steps, order, backend)

    axes = np.flatnonzero(is_unbounded & (monomials.degrees.max(axis=0, initial=0) > _MOST_HERMITE))
    if len(axes):
        tanh = ActivationDerivatives("tanh", inputs[axes] / _LEVELLING, backend.xp)
        levelled = [tanh[rank] / _LEVELLING**rank for rank in range(order + 1)]
        steps = _gegenbauer_steps(np.array([(_LEVELLING**2 - 1) / 2]), degree)
        table[:, _MOST_HERMITE + 1 :, axes] = _orthonormal(levelled, steps, order, backend)[:, _MOST_HERMITE + 1 :]
    return table


class _Plan(NamedTuple):
    """The derivatives that don't vanish. Each is an *entry*: one channel of one monomial."""

    channels: Indices
    monomials: Indices
    factors: tuple[Indices, Indices, Indices]
    """The derivative, the degree and the axis of each of its factors, as factors × entries."""
    stacks: list[tuple[Indices, slice]]
    """Channels with equally many entries, and the run of all their entries."""
    runs: list[Indices]
    """The entries, without a monomial twice."""


@dataclass(frozen=True, eq=False)
class Monomials:
    degrees: Indices
    """Monomials × axes."""
    is_unbounded: tuple[bool, ...]
    peaking: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.degrees)

    @cached_property
    def _plans(self) -> dict[Channels, _Plan]:
        return {}

    def plan(self, channels: Channels) -> _Plan:
        if channels not in self._plans:
            self._plans[channels] = self._planned(channels)
        return self._plans[channels]

    def _planned(self, channels: Channels) -> _Plan:
        by_axis, members = np.ascontiguousarray(self.degrees.T), []
        for axes in channels.axes:
            is_left = np.ones(len(self), dtype=bool)
            for axis in axes:
                is_left &= by_axis[axis] >= axes.count(axis)
            members.append(np.flatnonzero(is_left))
        counts = np.array(list(map(len, members)))
        order = np.argsort(counts, kind="stable")
        of_entries, monomials = np.repeat(order, counts[order]), np.concatenate([members[at] for at in order])

        stacks, start = [], 0
        for count in np.unique(counts[counts > 0]).tolist():
            stack = order[counts[order] == count]
            stacks.append((stack, slice(start, start := start + count * len(stack))))

        most_factors = max(1, np.count_nonzero(self.degrees, axis=1).max(initial=0))
        axes_of_factors = np.argsort(self.degrees == 0, axis=1, kind="stable")[monomials, :most_factors].T
        derivatives = np.array(channels.orders)[of_entries, axes_of_factors]
        factors = derivatives, self.degrees[monomials, axes_of_factors], axes_of_factors
        return _Plan(of_entries, monomials, factors, stacks, without_repeats(monomials))

    @cached_property
    def sizes(self) -> HostArray:
        """The root mean square of each. It falls with the degree, so that all have derivatives of a like size."""
        return np.asarray(1 / np.maximum(self.degrees.sum(axis=1), 1))

    def tabulated(self, inputs: Array, channels: Channels, backend: Backend) -> "MonomialTable":
        plan = self.plan(channels)
        table = _factors(inputs, self, channels.order, backend)
        first, *others = zip(*plan.factors, strict=True)
        entries = table[first]
        entries *= backend.asarray(self.sizes[plan.monomials, None])
        for factor in others:
            entries *= table[factor]
        return MonomialTable(plan, entries, len(channels.axes), backend.xp)


class MonomialTable(NamedTuple):
    """The derivatives of monomials at some points."""

    plan: _Plan
    entries: Array
    channels: int
    xp: Namespace

    def combined(self, weights: Array) -> Array:
        """Return channels × polynomials × points, for the polynomials whose coefficients are the rows of `weights`."""
        count = self.entries.shape[1]
        found = self.xp.zeros((self.channels, len(weights), count))
        for stack, run in self.plan.stacks:
            coefficients = weights[:, self.plan.monomials[run].reshape(len(stack), -1)]
            entries = self.entries[run].reshape(len(stack), -1, count)
            found[stack] = self.xp.matmul(coefficients.transpose(1, 0, 2), entries)
        return found

    def add_tangents(self, adjoints: Array, out: Array) -> None:
        """Add those of Σ adjoints·`combined` to an array of monomials × polynomials × points."""
        for run in self.plan.runs:
            out[self.plan.monomials[run]] += adjoints[self.plan.channels[run]] * self.entries[run][:, None]


def first_terms(dimension: int, degree: int) -> Indices:
    """Return the degrees of a constant, and of each coordinate alone up to this degree."""
    alone = np.arange(1, degree + 1)[:, None, None] * np.eye(dimension, dtype=int)
    return np.vstack([np.zeros((1, dimension), dtype=int), *alone])


def pairs_of(dimension: int, most: int | None = None) -> Indices:
    """Return those of the products of two coordinates, neighbours first."""
    rows, columns = np.triu_indices(dimension, 1)
    order, units = np.argsort(columns - rows, kind="stable")[:most], np.eye(dimension, dtype=int)
    return np.asarray(units[rows[order]] + units[columns[order]])
