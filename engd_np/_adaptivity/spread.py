"""The standard error of any expression: how the noise in data moves it, to first order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray
from .._discretisation import Discretisation, Discretiser
from .._linalg import Chunked, Sparse
from .._models import Model
from .._settings import Statistics
from .statistics import Sample, holding_fixed, is_fixed, linearised, noise_of


class Spread(NamedTuple):
    """Directions in θ, one to a row."""

    models: tuple[Model, ...]
    theta: HostArray
    directions: HostArray
    """Their outer products sum to θ's covariance."""
    slack: HostArray
    """Random ones that only the damping holds, of a size that shows beside the others if the data don't hold them."""

    def standard_errors(self, changes: HostArray) -> HostArray:
        """From an expression's changes along all `directions`, and then along the `slack`."""
        errors, loose = (np.linalg.norm(own, axis=0) for own in np.split(changes, [len(self.directions)]))
        return np.where((loose > errors) | (np.isnan(errors) & ~np.isnan(loose)), np.inf, errors)


def directions_of(
    linear: Chunked | Sparse, samples: Sequence[Sample], share: float = 1.0
) -> tuple[HostArray, HostArray]:
    backend, damping = linear.backend, holding_fixed(linear, Statistics.dampings[1] * share)
    factor: Any = linear.factor(damping)
    noises = [noise_of(sample, factor) ** 0.5 for sample in samples]
    directions = np.concatenate(
        [
            noise * backend.to_host(factor.inverse_times(own.gram_root.T)).T
            for own, noise in zip(samples, noises, strict=True)
        ]
    )
    shakes = np.random.default_rng(0).normal(size=(linear.layout.size, Statistics.shakes)) / Statistics.shakes**0.5
    slack = backend.to_host(factor.inverse_times(damping[:, None] * backend.asarray(shakes))).T
    are_fixed = backend.to_host(is_fixed(linear)) > 0
    directions[:, are_fixed] = slack[:, are_fixed] = 0.0
    level = min(noises)
    return directions, slack * level if np.isfinite(level) else 0 * slack


def spread_of(discretiser: Discretiser, chosen: Discretisation, theta: HostArray) -> Spread:
    return Spread(chosen.models, theta, *directions_of(*linearised(discretiser, chosen, theta)))
