"""Collocation at Radau's points in one window, for equations of any order in time.

The unknowns Y are each field's highest derivative in time at the p points, the last of which is the window's end.
A lower derivative, at a *depth* d below it, is Taylor's polynomial from the start plus (hA)^d·Y, where A
integrates. This is Radau IIA: of order 2p − 1 at the end, L-stable, and fit for algebraic constraints
(Hairer and Wanner, 1996). A *state* holds the start's values by depth; at depth 0 it has a guess, from which Y counts.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._backend import HostArray, Indices

_KEPT_COLUMNS = 4
"""One window after another has the same orders, so what follows from the latest few is kept."""


class Radau(NamedTuple):
    """The rule on [0, 1]."""

    nodes: HostArray
    integrals: HostArray
    """A^d for each depth."""
    taylor: HostArray
    """Depths × nodes × depths of the state."""
    analysis: HostArray
    """For each depth, from Y to the Legendre coefficients of its exact integral."""
    taylor_series: HostArray
    """The same from the state."""


@cache
def radau(count: int, order: int) -> Radau:
    roots = np.append(np.sort(legendre.legroots([0] * (count - 1) + [-1, 1]).real)[:-1], 1.0)
    size, depths = count + order, range(order + 1)

    def integrated(series: HostArray, times: int) -> HostArray:
        found = legendre.legint(series, times, lbnd=-1, scl=0.5)
        return np.pad(found, ((0, size - len(found)), (0, 0)))

    interpolant = np.linalg.inv(legendre.legvander(roots, count - 1))
    analysis = np.array([integrated(interpolant, depth) for depth in depths])

    nodes = (roots + 1) / 2
    taylor = np.zeros((order + 1, count, order + 1))
    series = np.zeros((order + 1, size, order + 1))
    for known, depth in combinations_with_replacement(depths, 2):
        taylor[depth, :, known] = nodes ** (depth - known) / factorial(depth - known)
        series[depth, :, known] = integrated(np.ones((1, 1)), depth - known)[:, 0]

    integral = legendre.legvander(roots, size - 1) @ analysis[1]
    integrals = np.array([np.linalg.matrix_power(integral, depth) for depth in depths])
    return Radau(nodes, integrals, taylor, analysis, series)


class _StateColumns(NamedTuple):
    """What follows from the orders of a state's columns alone."""

    depths: HostArray
    gaps: HostArray
    """From each depth of a state to each of a level."""
    is_carried: np.ndarray
    places: Indices
    derivatives: Indices
    """Depths × columns: which derivative of the field stands there. It is negative beyond the field's order."""


@lru_cache(_KEPT_COLUMNS)
def _columns(order_bytes: bytes) -> _StateColumns:
    orders = np.frombuffer(order_bytes, dtype=np.intp)
    depths = np.arange(orders.max() + 1.0)[:, None]
    is_carried = np.where(orders, (depths > 0) & (depths <= orders), depths == 0)
    gaps, derivatives = np.maximum(depths - depths.T, 0), orders - depths.astype(np.intp)
    return _StateColumns(depths[:, None], gaps[:, None], is_carried, np.arange(len(orders)), derivatives)


class Collocation:
    """The rule in a window of this length, which is negative backwards. `orders` are those of a state's columns."""

    def __init__(self, count: int, orders: Indices, length: float) -> None:
        self.count = count
        self.orders = orders
        self.length = length
        depths, gaps, self.is_carried, self._places, self._derivatives = _columns(orders.tobytes())
        self.rule = radau(count, len(depths) - 1)
        self._powers = length**depths
        self._gaps = length**gaps
        self._taylor = self._gaps * self.rule.taylor
        self._taylor_series = self._gaps * self.rule.taylor_series
        self.integrals = self._powers * self.rule.integrals

    def taylor(self, state: HostArray) -> HostArray:
        """Return the derivatives where Y = 0, as depths × nodes × columns."""
        return np.asarray(self._taylor @ state)

    def series(self, state: HostArray, highest: HostArray) -> HostArray:
        """Return the coefficients in time, as depths × Legendre's degrees × columns."""
        return np.asarray(self._taylor_series @ state + self._powers * (self.rule.analysis @ highest))

    def of_fields(self, by_depth: HostArray) -> HostArray:
        """Pick from each column the depth at which it is the field itself."""
        return by_depth[self.orders, :, self._places].T

    def by_depth(self, by_derivative: HostArray) -> HostArray:
        """Sort derivatives × places × columns by depth. Depths beyond a field's order are zero."""
        found = by_derivative[self._derivatives, :, self._places]
        found[self._derivatives < 0] = 0.0
        return found.transpose(0, 2, 1)

    def spectra(self, series: HostArray) -> HostArray:
        """Return the degrees up to p of what is carried on. Those of depth 0, which ends one earlier, are moved up."""
        found = series[:, : self.count + 1].copy()
        found[0, 2:] = series[0, 1 : self.count]
        return np.asarray(found * self.is_carried[:, None])

    def spectrum_at_nodes(self, values: HostArray) -> HostArray:
        """Return the same for the polynomial through these values alone."""
        series = self.rule.analysis[0, : self.count] @ values
        return np.concatenate([series[:2], series[1:]])

    def concluded(
        self, states: HostArray, highest: Sequence[HostArray], is_implicit: bool
    ) -> tuple[HostArray, HostArray]:
        """Return the states at the end and the fields' series, for several states at the start with their Y.

        A stiff field's last slope would be a poor guess, so it is kept only where an equation `is_implicit` in it.
        """
        pairs, is_kept = list(zip(states, highest, strict=True)), self.is_carried.copy()
        is_kept[0] |= is_implicit
        ends = [self._taylor[:, -1] @ state + self.integrals[:, -1] @ y for state, y in pairs]
        return np.where(is_kept, ends, 0.0), np.array([self.of_fields(self.series(*pair)) for pair in pairs])
