"""Which columns of a least-squares problem are worth having: a forward screen, and then backward elimination.

Without column i, whose weight in the solution is wᵢ, the squared residual rises by wᵢ²/(G⁻¹)ᵢᵢ. Unlike forward
selection, this keeps columns that gain only together, as high degrees do in an ill-conditioned problem.
"""

from typing import NamedTuple

import numpy as np

from .._backend import TINY, HostArray, Indices

_RIDGE = 1e-13
"""It is added to a unit diagonal for each column, so that those which depend on others explain nothing."""
_LEAST_ROWS = 4.0
"""A column whose square lies on effectively fewer rows would fit those, and swing between them."""


class Moments(NamedTuple):
    """Sums over some rows, for each column c. The residual r counts as the last column."""

    products: HostArray
    """With each of the leading columns, which are those in use, and last with r."""
    squares: HostArray
    variances: HostArray
    """Σ c²r², which chance alone would give to the square of c·r."""
    fourth_powers: HostArray
    rows: int

    @property
    def are_held(self) -> np.ndarray:
        """Whether enough rows hold each column."""
        return np.asarray(self.squares**2 > _LEAST_ROWS * self.fourth_powers)[:-1]

    def gains_alone(self) -> HostArray:
        """Return the share of the energy that each column alone would remove, less what chance would give it.

        Each is unbiased, so thousands of them can be added up.
        """
        gains = (self.products[-1] ** 2 - self.variances) / (self.squares * self.squares[-1] + TINY)
        return np.asarray(np.nan_to_num(gains[:-1]))

    def gains(self) -> HostArray:
        """Return about the same for each column's part outside the span of the leading ones, which are fitted too."""
        from scipy.linalg import cholesky, solve_triangular

        leading, norms = len(self.products) - 1, np.sqrt(self.squares) + TINY
        cosines = np.nan_to_num(self.products / norms / np.append(norms[:leading], norms[-1])[:, None])
        ridge = (leading + 1) * _RIDGE
        factor = cholesky(cosines[:leading, :leading] + ridge * np.eye(leading), lower=True)
        inside = solve_triangular(factor, cosines[:leading], lower=True)
        outside = np.maximum(1 - (inside * inside).sum(axis=0), ridge)
        slopes = cosines[-1] - inside[:, -1] @ inside
        chance = np.nan_to_num(self.variances / norms**2 / norms[-1] ** 2) * self.rows / max(self.rows - leading, 1)
        return np.asarray(slopes**2 / (outside * outside[-1]) - chance)[:-1]


class Regression:
    """Its residual has a norm of 1, and so has each column."""

    def __init__(self, gram: HostArray, rows: int) -> None:
        """`gram` is the Gram matrix of the columns, with the residual as one more."""
        from scipy.linalg import inv

        norms = np.sqrt(gram.diagonal()) + TINY
        scaled = np.nan_to_num(gram / norms / norms[:, None])
        self._inverse = np.asfortranarray(inv(scaled[:-1, :-1] + len(gram) * _RIDGE * np.eye(len(gram) - 1)))
        self.units = norms[-1] / norms[:-1]
        """Those of the columns' weights."""
        self.step = -self._inverse @ scaled[:-1, -1]
        self.left = max(1 + float(self.step @ scaled[:-1, -1]), len(gram) * _RIDGE)
        """The squared residual after that step."""
        self.spare_rows = max(rows - len(self.step), 1)

    def eliminated(self, weights: HostArray, offered: Indices, least_loss: float) -> "BackwardElimination":
        """Zero the weights of offered columns, one by one, while that loses less than so much."""
        from scipy.linalg.blas import dger

        inverse, weights = self._inverse, weights.copy()
        while len(offered):
            losses = weights[offered] ** 2 / np.maximum(inverse.diagonal()[offered], TINY)
            if losses.min() > least_loss:
                break
            least = offered[losses.argmin()]
            column = inverse[:, least] / inverse[least, least]
            weights -= column * weights[least]
            dger(-inverse[least, least], column, column, a=inverse, overwrite_a=True)
            weights[least], offered = 0.0, offered[offered != least]
        return BackwardElimination(weights, offered)

    def loss(self, weights: HostArray, columns: Indices) -> float:
        """Return what the squared residual would gain without all of these."""
        return float(weights[columns] @ np.linalg.lstsq(self._inverse[np.ix_(columns, columns)], weights[columns])[0])


class BackwardElimination(NamedTuple):
    weights: HostArray
    """The others have made up for those that are now zero."""
    kept: Indices
