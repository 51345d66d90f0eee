"""Polynomial interpolation on a sparse grid in [−1, 1]^d, which grows where the function needs it.

Each node is a multi-index ν. It lies at (z[ν₁], …, z[ν_d]), where z is a Leja sequence, and brings the polynomial
Π_a N_{ν_a}(x_a), where N_k vanishes at the first k knots. So a new node changes no earlier coefficient, and its own,
the surplus, is what the grid missed there (Chkifa, Cohen and Schwab, 2014).
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from .._backend import HostArray, Indices

_MOST_KNOTS = 200
"""A function that needs a higher degree is not smooth."""
_CANDIDATES = 5000
"""The knots are chosen among so many of Chebyshev's points."""
_FIRST_KNOT = -0.2
"""It is off the centre, where symmetry would hide a product of odd functions."""
_ALIKE = 0.3
"""Candidates whose forecasts are within this factor of the largest are taken together."""
_ONE_BY_DEGREE = 16
"""One node in so many is chosen by degree alone, so that a surplus that vanishes by chance blocks nothing."""
_PLACES_AT_ONCE, _ENTRIES_AT_ONCE = 256, 2**16
"""Products of this size stay in the cache."""


@cache
def leja_knots() -> HostArray:
    """Return a sequence in which each point has the greatest product of distances from those before."""
    candidates = np.cos(np.pi * (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES)
    knots, products = [_FIRST_KNOT], np.ones(_CANDIDATES)
    while len(knots) < _MOST_KNOTS:
        products = products * 2 * abs(candidates - knots[-1])
        knots.append(float(candidates[products.argmax()]))
    return np.array(knots)


def _newton_polynomials(knots: HostArray, places: HostArray, order: int) -> HostArray:
    """Return a derivative of N_k = Π_{j<k} 2(x − z_j), as degrees × places. The factor 2 keeps their sizes alike."""
    table = np.zeros((len(knots), order + 1, len(places)))
    table[0, 0] = 1.0
    for degree, knot in enumerate(knots[:-1]):
        table[degree + 1] = 2 * (places - knot) * table[degree]
        table[degree + 1, 1:] += 2 * np.arange(1, order + 1)[:, None] * table[degree, :-1]
    return table[:, order]


@cache
def _moments() -> tuple[HostArray, HostArray]:
    """Return the mean and the root mean square of each N_k."""
    places, weights = np.polynomial.legendre.leggauss(_MOST_KNOTS)
    values = _newton_polynomials(leja_knots(), places, 0)
    return values @ weights / 2, np.sqrt(values**2 @ weights / 2)


def _keys(degrees: Indices) -> tuple[np.ndarray, np.ndarray]:
    """Return a number that tells each multi-index apart, and what a degree along each axis adds to it, modulo 2⁶⁴."""
    codes = np.asarray(np.random.default_rng(0).integers(2**64, size=degrees.shape[1], dtype=np.uint64))
    return degrees.astype(np.uint64) @ codes, codes


class _Lookup:
    """It finds nodes by their keys."""

    def __init__(self, degrees: Indices) -> None:
        keys, self.codes = _keys(degrees)
        self.order = np.argsort(keys)
        self.sorted_keys = keys[self.order]

    def nodes_of(self, keys: np.ndarray) -> Indices:
        """Return the node that has each key, or −1. It is fastest if they are in order."""
        places = np.searchsorted(self.sorted_keys, keys) % len(self.order)
        return np.where(self.sorted_keys[places] == keys, self.order[places], -1)


class SparseGrid(NamedTuple):
    degrees: Indices
    """The multi-index of each node, one to a row. Each comes after all that are lower."""
    knots: HostArray

    @staticmethod
    def first(dimension: int) -> "SparseGrid":
        return SparseGrid(np.zeros((1, dimension), dtype=np.intp), leja_knots())

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.degrees)

    @property
    def nodes(self) -> HostArray:
        """Their places, with one coordinate to a row."""
        return np.asarray(self.knots[self.degrees].T)

    def _lower_neighbours(self) -> Indices:
        """Return the node that is one degree lower along each axis, as axes × nodes. It is −1 where there is none."""
        lookup, lower = _Lookup(self.degrees), np.empty(self.degrees.T.shape, dtype=np.intp)
        for axis, code in enumerate(lookup.codes):
            lower[axis, lookup.order] = lookup.nodes_of(lookup.sorted_keys - code)
        return lower

    def polynomials(self, places: HostArray, orders: tuple[int, ...] = ()) -> HostArray:
        """Return a derivative of each node's polynomial, as nodes × places."""
        found = np.ones((self.count, places.shape[1]))
        for degrees, along, order in zip(self.degrees.T, places, orders or [0] * len(places), strict=True):
            varies = degrees >= (0 if order else 1)
            found[varies] *= _newton_polynomials(self.knots[: degrees.max() + 1], along, order)[degrees[varies]]
        return found

    def values(self, surpluses: HostArray, places: HostArray, orders: tuple[int, ...] = ()) -> HostArray:
        """Return a derivative of the interpolant, as places × functions. `surpluses` are nodes × functions.

        Each polynomial is a product of two, in the two halves of the axes. Those are far fewer than the nodes.
        """
        halves, orders = [], orders or (0,) * len(places)
        for axes in (slice(len(places) // 2), slice(len(places) // 2, None)):
            _, firsts, which = np.unique(_keys(self.degrees[:, axes])[0], return_index=True, return_inverse=True)
            halves.append((self._replace(degrees=self.degrees[firsts, axes]), axes, which))
        found = np.zeros((places.shape[1], surpluses.shape[1]))
        for start in range(0, len(found), _PLACES_AT_ONCE):
            some = slice(start, start + _PLACES_AT_ONCE)
            (first, of_first), (second, of_second) = (
                (half.polynomials(places[axes, some], orders[axes]), which) for half, axes, which in halves
            )
            for nodes in np.array_split(np.arange(self.count), 1 + self.count * first.shape[1] // _ENTRIES_AT_ONCE):
                found[some] += (first[of_first[nodes]] * second[of_second[nodes]]).T @ surpluses[nodes]
        return found

    def _differences(self) -> Iterator[csr_array]:
        """Yield for each axis the matrix of divided differences along it. Their product gives the surpluses."""
        for degrees, lower in zip(self.degrees.T, self._lower_neighbours(), strict=True):
            knots = self.knots[: degrees.max() + 1]
            inverse = solve_triangular(_newton_polynomials(knots, knots, 0).T, np.eye(len(knots)), lower=True)
            starts = np.append(0, np.cumsum(degrees + 1))
            columns, rows = np.empty(starts[-1], dtype=np.intp), np.arange(self.count)
            columns[starts[:-1]] = rows
            for step in range(1, len(knots)):
                rows = rows[degrees[rows] >= step]
                columns[starts[rows] + step] = lower[columns[starts[rows] + step - 1]]
            entries = inverse[np.repeat(degrees, degrees + 1), degrees[columns]]
            yield csr_array((entries, columns, starts), (self.count, self.count))

    def surpluses(self, values: HostArray) -> HostArray:
        """Return them from the values at the nodes, as nodes × functions."""
        for differences in self._differences():
            values = differences @ values
        return values

    def means(self) -> HostArray:
        """Return that of each node's polynomial."""
        return np.asarray(_moments()[0][self.degrees].prod(axis=1))

    def norms(self) -> HostArray:
        """Return the root mean square of each node's polynomial."""
        return np.asarray(_moments()[1][self.degrees].prod(axis=1))

    def weights(self) -> HostArray:
        """Return those that give the interpolant's mean from the values at the nodes. Some are negative."""
        weights = self.means()
        for differences in self._differences():
            weights = weights @ differences
        return weights

    def grown(self, sizes: HostArray, count: int) -> "SparseGrid":
        """Return it with about so many more nodes. `sizes` are those of the nodes' terms, relative to the function."""
        grid, sizes = self, np.append(1.0, sizes[1:])
        rates, wanted = self._rates(sizes), self.count + count
        by_degree = wanted // _ONE_BY_DEGREE - self.count // _ONE_BY_DEGREE
        candidates, forecasts = self._candidates(self.degrees, sizes, rates)
        while grid.count < wanted and len(candidates):
            if by_degree and grid is self:
                chosen = np.argsort(candidates.sum(axis=1), kind="stable")[:by_degree]
            else:
                alike = np.flatnonzero(forecasts >= _ALIKE * forecasts.max())
                chosen = alike[np.argsort(-forecasts[alike], kind="stable")[: wanted - grid.count]]
            grid = grid._replace(degrees=np.vstack([grid.degrees, candidates[chosen]]))
            sizes = np.append(sizes, forecasts[chosen])
            if grid.count < wanted:
                more, of_more = grid._candidates(candidates[chosen], sizes, rates)
                candidates = np.vstack([np.delete(candidates, chosen, axis=0), more])
                forecasts = np.append(np.delete(forecasts, chosen), of_more)
        return grid

    def _rates(self, sizes: HostArray) -> HostArray:
        """Return the factor by which the terms fall with each degree, along each axis."""
        rates = np.ones(self.degrees.shape[1])
        totals = self.degrees.sum(axis=1)
        for axis, degrees in enumerate(self.degrees.T):
            if len(last := np.flatnonzero((degrees == totals) & (degrees > 0))[-2:]):  # one may vanish by symmetry
                rates[axis] = (sizes[last] ** (1 / degrees[last])).max()
        return np.minimum(rates, 1.0)

    def _candidates(self, parents: Indices, sizes: HostArray, rates: HostArray) -> tuple[Indices, HostArray]:
        """Return the new multi-indices just above these whose lower neighbours are all nodes, with their forecasts.

        A forecast is the least size that any lower neighbour foretells.
        """
        lookup, dimension = _Lookup(self.degrees), parents.shape[1]
        if len(parents) == self.count:  # each is then reached once, along its last axis
            are_raised = np.cumsum(parents[:, ::-1], axis=1)[:, ::-1] == parents
        else:
            are_raised = np.ones(parents.shape, dtype=bool)
        nodes, axes = np.nonzero(are_raised & (parents + 1 < len(self.knots)))
        raised, firsts = np.unique(_keys(parents)[0][nodes] + lookup.codes[axes], return_index=True)
        is_new = lookup.nodes_of(raised) < 0
        raised, firsts = raised[is_new], firsts[is_new]
        candidates = parents[nodes[firsts]] + np.eye(dimension, dtype=np.intp)[axes[firsts]]

        forecasts, is_ready = np.full(len(raised), np.inf), np.ones(len(raised), dtype=bool)
        for degrees, code, rate in zip(candidates.T, lookup.codes, rates, strict=True):
            some = np.flatnonzero(is_ready & (degrees > 0))
            lower = lookup.nodes_of(raised[some] - code)
            is_ready[some] = lower >= 0
            forecasts[some] = np.minimum(forecasts[some], sizes[lower] * rate)
        return candidates[is_ready], forecasts[is_ready]
