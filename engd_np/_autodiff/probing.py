"""The structure of a call whose axes aren't known, found by trying its rules on chosen numbers."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray, Indices
from . import rules
from .adjoints import NOBODY, Adjoint, NotRowwiseError, compact
from .arrays import indices_in_theta
from .tape import RecordedCall, ancestry, forward

ROUNDING = 1e-11
"""Two ways to one product differ by less than this share of its largest entry."""
_UNDERFLOW = 1e-280
"""Below this, a scaling by a power of two is no longer exact."""
_POWERS = 61
"""Rows are marked by so many powers of two. That is a prime, and few enough not to overflow."""


@cache
def _irregular(count: int) -> HostArray:
    return np.random.default_rng(0).uniform(1, 2, count)


def irregular(count: int) -> HostArray:
    """Return numbers between which no linear relation holds by chance."""
    return _irregular(1 << count.bit_length())[:count]


def is_close(found: Array, expected: Array) -> bool:
    return bool(abs(found - expected).max() <= ROUNDING * abs(expected).max())


def _quotients(numerators: Array, denominators: Array, count: int, backend: Backend) -> Indices:
    """Return them rounded to indices below `count`, and NOBODY for 0/0."""
    ratios = np.nan_to_num(backend.to_host(numerators / denominators), nan=NOBODY)
    return np.asarray(np.rint(ratios).clip(NOBODY, count - 1)).astype(np.intp)


class Link(NamedTuple):
    """The way from a call to the nearest array among its ancestors, past any lists."""

    position: int
    parent: RecordedCall
    vjp: Callable[[Any], Any]

    def traced(self, adjoint: Adjoint, count: int, backend: Backend) -> Adjoint | None:
        """Return None if owners mix.

        If they don't, scaling each row by a number of its own scales its entries by that.
        """
        weights, owners = adjoint
        pulled = backend.asarray(self.vjp(weights))
        if owners.size == 1 or not pulled.size:
            return Adjoint(pulled, np.full((1,) * pulled.ndim, owners.max()))
        probe = backend.asarray(irregular(weights.size).reshape(weights.shape) * (owners != NOBODY))
        found = compact(_quotients(self.vjp(probe * backend.asarray(owners)), self.vjp(probe), count, backend))

        def scaled(marks: HostArray) -> tuple[Array, Array]:
            return self.vjp(weights * backend.asarray(marks[owners])), pulled * backend.asarray(marks[found])

        # Powers of two scale exactly, so they show a mixture in the smallest entry. But they repeat.
        first, second = scaled(np.ldexp(np.ones(count), np.arange(count) % _POWERS - _POWERS // 2))
        is_kept = bool(abs(first - second).max() < _UNDERFLOW) and is_close(*scaled(irregular(count)))
        return Adjoint(pulled, found) if is_kept else None


def links(call: RecordedCall, backend: Backend) -> Iterator[Link]:
    for position, parent in call.varying_parents():
        vjp = partial(call.vjp, position)
        if not hasattr(parent.value, "shape") and not isinstance(parent.value, float | complex):
            yield from (Link(position, end, partial(_composed, on, vjp)) for _, end, on in links(parent, backend))
        elif rules.is_real_array(parent.value) and _rules_agree(call, position, backend):
            yield Link(position, parent, vjp)
        else:
            raise NotRowwiseError


def _composed(outer: Callable[[Any], Any], inner: Callable[[Any], Any], value: Any) -> Any:
    return outer(inner(value))


def _rules_agree(call: RecordedCall, position: int, backend: Backend) -> bool:
    """A few of autograd's reverse rules are wrong for unusual arguments, where its forward ones are right."""
    parent = call.parents[position]
    if not (rules.has_forward_rule(call.function) and rules.is_real_array(call.value)):
        return True
    move, weights = (backend.asarray(irregular(prod(one.shape)).reshape(one.shape)) for one in (parent, call))
    pulled = call.vjp(position, weights)
    is_shaped = rules.shape_of(pulled) == parent.shape
    return is_shaped and rules.are_adjoint(weights, call.jvp({position: move}), pulled, move)


class Diagonals:
    """Finds the calls in which each entry depends on just one of θ, as in a scaled slice of it."""

    def __init__(self, theta: RecordedCall, backend: Backend) -> None:
        self._theta = theta
        self._backend = backend
        self._size = len(theta.value)

    @cached_property
    def _tangents(self) -> list[dict[RecordedCall, Any]]:
        directions = np.ones(self._size), np.arange(self._size), irregular(self._size)
        return [{self._theta: self._backend.asarray(direction)} for direction in directions]

    def of(self, call: RecordedCall) -> tuple[Indices, Array | None] | None:
        """Return each entry's index in θ and its slope. None is a slope of 1."""
        if (indices := indices_in_theta(call, self._theta)) is not None:
            return np.ravel(indices), None
        backend = self._backend
        try:
            found = [forward(ancestry([call], known), known)[call] for known in self._tangents]
        except NotImplementedError:
            return None
        slopes, moments, mixed = (backend.asarray(tangent).ravel() for tangent in found)
        columns = np.maximum(_quotients(moments, slopes, self._size, backend), 0)
        misses = abs(mixed - slopes * backend.asarray(irregular(self._size)[columns]))
        return (columns, slopes) if bool((misses <= ROUNDING * abs(slopes)).all()) else None
