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
_ENTRIES_AT_ONCE = 2**21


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

    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a number that tells each node apart, and what a degree along each axis adds to it, modulo 2⁶⁴."""
        codes = np.random.default_rng(0).integers(2**64, size=self.degrees.shape[1], dtype=np.uint64)
        return self.degrees.astype(np.uint64) @ codes, np.asarray(codes)

    def polynomials(self, places: HostArray, orders: tuple[int, ...] = ()) -> HostArray:
        """Return a derivative of each node's polynomial, as nodes × places."""
        found = np.ones((self.count, places.shape[1]))
        for degrees, along, order in zip(self.degrees.T, places, orders or [0] * len(places), strict=True):
            varies = degrees >= (0 if order else 1)
            found[varies] *= _newton_polynomials(self.knots[: degrees.max() + 1], along, order)[degrees[varies]]
        return found

    def values(self, surpluses: HostArray, places: HostArray, orders: tuple[int, ...] = ()) -> HostArray:
        """Return a derivative of the interpolant, as places × functions. `surpluses` are nodes × functions."""
        parts = np.array_split(places, 1 + places.shape[1] * self.count // _ENTRIES_AT_ONCE, axis=1)
        return np.concatenate([self.polynomials(part, orders).T @ surpluses for part in parts])

    def _differences(self) -> Iterator[csr_array]:
        """Yield for each axis the matrix of divided differences along it. Their product gives the surpluses."""
        keys, codes = self._keys()
        order = np.argsort(keys)
        for degrees, code in zip(self.degrees.T, codes, strict=True):
            knots = self.knots[: degrees.max() + 1]
            inverse = solve_triangular(_newton_polynomials(knots, knots, 0).T, np.eye(len(knots)), lower=True)
            rows = np.repeat(np.arange(self.count), degrees + 1)
            steps = np.arange(len(rows)) - np.searchsorted(rows, rows)
            columns = order[np.searchsorted(keys[order], keys[rows] - steps.astype(np.uint64) * code)]
            yield csr_array((inverse[degrees[rows], degrees[columns]], (rows, columns)), (self.count, self.count))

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
        while grid.count < wanted:
            candidates, forecasts = grid._candidates(sizes, rates)
            if not len(candidates):
                break
            if by_degree and grid is self:
                chosen = np.argsort(candidates.sum(axis=1), kind="stable")[:by_degree]
            else:
                alike = np.count_nonzero(forecasts >= _ALIKE * forecasts.max())
                chosen = np.argsort(-forecasts, kind="stable")[: min(alike, wanted - grid.count)]
            grid = grid._replace(degrees=np.vstack([grid.degrees, candidates[chosen]]))
            sizes = np.append(sizes, forecasts[chosen])
        return grid

    def _rates(self, sizes: HostArray) -> HostArray:
        """Return the factor by which the terms fall with each degree, along each axis."""
        rates = np.ones(self.degrees.shape[1])
        totals = self.degrees.sum(axis=1)
        for axis, degrees in enumerate(self.degrees.T):
            if len(last := np.flatnonzero((degrees == totals) & (degrees > 0))[-2:]):  # one may vanish by symmetry
                rates[axis] = (sizes[last] ** (1 / degrees[last])).max()
        return np.minimum(rates, 1.0)

    def _candidates(self, sizes: HostArray, rates: HostArray) -> tuple[Indices, HostArray]:
        """Return the multi-indices whose lower neighbours are all nodes, and the least size that these foretell."""
        dimension, (keys, codes) = self.degrees.shape[1], self._keys()
        raised, firsts, inverse, parents = np.unique((keys[:, None] + codes).ravel(), True, True, True)
        forecasts = np.full(len(raised), np.inf)
        np.minimum.at(forecasts, inverse, np.outer(sizes, rates).ravel())

        nodes, axes = np.divmod(firsts, dimension)
        lower_neighbours = np.count_nonzero(self.degrees, axis=1)[nodes] + (self.degrees[nodes, axes] == 0)
        has_knot = self.degrees[nodes, axes] + 1 < len(self.knots)
        is_new = (parents == lower_neighbours) & has_knot & ~np.isin(raised, keys)
        return self.degrees[nodes[is_new]] + np.eye(dimension, dtype=np.intp)[axes[is_new]], forecasts[is_new]
