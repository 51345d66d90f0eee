"""The hierarchical polynomials on the cube [−1, 1]ᵈ.

Along an axis, the modes 0 and 1 are linear, and are 1 at its lower and its upper end. The mode k ≥ 2 is a bubble: the
integral of Legendre's polynomial of degree k − 1, which vanishes at both ends. A cell of degree p has the products in
which the bubbles' degrees sum to at most p. That is the serendipity space (Arnold and Awanou, 2011). The same products
of Legendre's polynomials span it too, and values come from those.
"""

from functools import cache, cached_property, reduce
from operator import mul

import numpy as np
from numpy.polynomial import legendre

from .._backend import FORMULA_ROUNDING, HostArray, Indices

LOW, HIGH, OPEN = range(3)
"""Along an axis, a vertex, an edge or a face is at one end of its cell, or spans the open interval."""


class ContinuousBasis:
    def __init__(self, degree: int, dimension: int) -> None:
        self.degree = degree
        self.dimension = dimension
        every = np.indices((degree + 1,) * dimension).reshape(dimension, -1)
        self.modes: Indices = every[:, np.where(every >= OPEN, every, 0).sum(axis=0) <= degree]
        """One row for each axis."""
        self.orders: Indices = np.where(self.modes >= OPEN, self.modes, 0).sum(axis=0)
        """The lowest degree that has each mode, or 0 for those of the vertices."""
        self.size: int = self.modes.shape[1]
        self.entities: Indices = np.ravel_multi_index(tuple(np.minimum(self.modes, OPEN)), (3,) * dimension)
        """The vertex, the edge, the face or the inside to which each mode belongs."""
        self.vertices = np.flatnonzero((self.modes < OPEN).all(axis=0))
        self._norms = np.sqrt(2 * np.arange(degree + 1) + 1.0)

    @cached_property
    def _series(self) -> tuple[HostArray, HostArray]:
        """The modes along an axis and their derivatives, one to a row, as series in Legendre's own polynomials."""
        values, slopes = np.zeros((2, self.degree + 1, self.degree + 1))
        values[:2, :2], slopes[:2, 0] = [[0.5, -0.5], [0.5, 0.5]], [-0.5, 0.5]
        bubbles = np.arange(2, self.degree + 1)
        sizes = 1 / np.sqrt(4 * bubbles - 2)
        values[bubbles, bubbles], values[bubbles, bubbles - 2] = sizes, -sizes
        slopes[bubbles, bubbles - 1] = (2 * bubbles - 1) * sizes
        return values, slopes

    @cached_property
    def to_legendre(self) -> HostArray:
        """It turns modes into series in Legendre's polynomials with a mean square of 1: (1 + d) × modes × modes.

        The first matrix gives the values, and each further one the derivative along an axis.
        """
        values, slopes = (series / self._norms for series in self._series)
        matrices = []
        for differentiated in range(-1, self.dimension):
            factors = (
                (slopes if axis == differentiated else values)[along[:, None], along]
                for axis, along in enumerate(self.modes)
            )
            matrices.append(reduce(mul, factors))
        return np.array(matrices)

    def table(self, points: HostArray) -> HostArray:
        """Return the products of those polynomials at points of the cube, with the modes on the last axis but one."""
        along_axes = np.swapaxes(legendre.legvander(points, self.degree) * self._norms, -1, -2).copy()
        found = along_axes[0][..., self.modes[0], :]
        for along, modes in zip(along_axes[1:], self.modes[1:], strict=True):
            found *= along[..., modes, :]
        return np.asarray(found)

    @cache  # noqa: B019 - each basis is kept anyway
    def _restriction(self, low: float, high: float) -> HostArray:
        values, slopes = self._series
        nodes, weights = legendre.leggauss(self.degree + 1)
        inner = low + (high - low) * (nodes + 1) / 2
        on_part = legendre.legvander(inner, self.degree) @ slopes.T * (high - low) / 2
        own = legendre.legvander(nodes, self.degree) @ slopes.T
        found = own.T @ (weights[:, None] * on_part)  # the bubbles' derivatives are orthonormal
        found[:2] = legendre.legvander([low, high], self.degree) @ values.T
        return np.where(abs(found) > FORMULA_ROUNDING * abs(found).max(axis=1, keepdims=True), _upper(found), 0.0)

    def restrictions(self, parts: HostArray, wholes: HostArray) -> HostArray:
        """Return for each interval the matrix from the modes of a whole interval to its own, on the last two axes."""
        lows, widths = wholes[..., :1], np.ptp(wholes, axis=-1, keepdims=True)
        ends, places = np.unique((2 * (parts - lows) / widths - 1).reshape(-1, 2), axis=0, return_inverse=True)
        matrices = np.array([self._restriction(*pair) for pair in ends.tolist()])
        return matrices.reshape(-1, self.degree + 1, self.degree + 1)[places.reshape(parts.shape[:-1])]

    def padded(self, coefficients: HostArray, size: int) -> HostArray:
        """Spread coefficients on their last axis over one axis of this size for each coordinate."""
        found = np.zeros((*coefficients.shape[:-1], *(size,) * self.dimension))
        found[..., *self.modes] = coefficients
        return found


def _upper(matrix: HostArray) -> HostArray:
    """No mode has a part in a bubble of higher degree."""
    return np.vstack([matrix[:2], np.triu(matrix)[2:]])


basis_of = cache(ContinuousBasis)
