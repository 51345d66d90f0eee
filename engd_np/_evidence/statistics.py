"""How the noise in data moves θ, to first order."""

from collections.abc import Sequence
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray
from .._linalg import PINNING_MU, Form, Triangle
from .._models import Approximation

LEAST_MU = 1e-9
"""This is the least damping that QR bears."""

_LOOSER_MU, _MOST_GROWTH = 1e-8, 4
"""From this damping to the least, a variance grows by 1 where the data fix a parameter, and by 100 where they don't."""
_SLACK_DIRECTIONS = 4
"""Of so many random directions, one at least moves an expression that the data leave free."""
_LEAST_FREEDOM = 0.01
"""With fewer degrees of freedom left, a fit interpolates and says nothing of the noise."""


class DataRows(NamedTuple):
    """The rows of one misfit."""

    gram_root: Array
    """Any R for which RᵀR is the Gram matrix of those rows."""
    row_count: int
    squares: float
    """The sum of their squares."""
    is_known: bool
    """Whether their weight already makes the noise of a row 1."""

    def variance(self, factor: Triangle) -> float:
        """Return that of the noise in one row."""
        if self.is_known:
            return 1.0
        freedom = self.row_count - factor.leverage(self.gram_root)
        return self.squares / freedom if freedom > _LEAST_FREEDOM else inf


class Spread(NamedTuple):
    """Directions in θ, one to a row, from which the standard error of any expression follows."""

    at: Approximation
    directions: HostArray
    """Their outer products sum to θ's covariance."""
    slack: HostArray
    """Random ones that only the damping holds, of a size that shows beside the others if the data don't hold them."""

    def standard_errors(self, changes: HostArray) -> HostArray:
        """Return them from an expression's changes along all `directions`, and then along the `slack`."""
        errors, loose = (np.linalg.norm(part, axis=0) for part in np.split(changes, [len(self.directions)]))
        is_undetermined = (loose > errors) | (np.isnan(errors) & ~np.isnan(loose))
        return np.where(is_undetermined, np.inf, errors)


class LinearisedFit(NamedTuple):
    """`linear` must come from `by_qr`. `share` is the part of its rows' norm that belongs to the data."""

    linear: Form
    data: Sequence[DataRows]
    share: float = 1.0

    def _is_fixed(self) -> np.ndarray:
        """Mark the entries of θ whose bounds are equal. They are constants, which no noise moves."""
        backend, bounds = self.linear.backend, self.linear.objective.bounds
        if bounds is None:
            return np.zeros(self.linear.layout.size, dtype=bool)
        return np.asarray(backend.to_host(bounds[0]) == backend.to_host(bounds[1]))

    def _damping(self, mu: float) -> Array:
        """Return the damping μ·D, but with one that lets no fixed entry move."""
        mus = np.where(self._is_fixed(), PINNING_MU, mu * self.share)
        return self.linear.backend.asarray(mus) * self.linear.units

    def standard_errors(self, indices: Sequence[int]) -> HostArray:
        """Return those of these entries of θ; inf where the data don't fix one.

        The variance of an entry that the data determine has a limit as the damping vanishes. That
        of any other grows without bound.
        """
        linear, backend = self.linear, self.linear.backend
        picks = backend.asarray(np.arange(linear.layout.size)[:, None] == np.array(indices))
        loose = linear.triangular_factor(self._damping(_LOOSER_MU))
        tight = linear.triangular_factor(self._damping(LEAST_MU))
        responses = tight.inverse_times(picks)
        growth = backend.to_host((responses * picks).sum(axis=0) / (loose.inverse_times(picks) * picks).sum(axis=0))

        variances = np.zeros(len(indices))
        for rows in self.data:
            gains = backend.matmul(rows.gram_root, responses)
            variances += rows.variance(tight) * backend.to_host((gains**2).sum(axis=0))
        errors = np.sqrt(np.nan_to_num(variances, nan=np.inf, posinf=np.inf))
        errors = np.where(growth > _MOST_GROWTH, np.inf, errors)
        return np.where(self._is_fixed()[list(indices)], 0.0, errors)

    def directions(self) -> tuple[HostArray, HostArray]:
        """Return the `directions` and the `slack` of a `Spread`."""
        linear, backend = self.linear, self.linear.backend
        damping = self._damping(LEAST_MU)
        factor = linear.triangular_factor(damping)
        noises = [rows.variance(factor) ** 0.5 for rows in self.data]
        responses = (backend.to_host(factor.inverse_times(rows.gram_root.T)).T for rows in self.data)
        directions = np.concatenate([noise * response for noise, response in zip(noises, responses, strict=True)])

        shakes = np.random.default_rng(0).normal(size=(linear.layout.size, _SLACK_DIRECTIONS)) / _SLACK_DIRECTIONS**0.5
        slack = backend.to_host(factor.inverse_times(damping[:, None] * backend.asarray(shakes))).T
        directions[:, self._is_fixed()] = slack[:, self._is_fixed()] = 0.0
        least_noise = min(noises)
        return directions, slack * (least_noise if isfinite(least_noise) else 0.0)
