"""The self-scaled Broyden method (Al-Baali, 1998), as Urbán and others use it for PINNs (arXiv 2405.04230)."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from threading import Lock
from typing import Any

import numpy as np
import scipy.linalg

from .common import EPS, Matrix, Vector, start

_FILTERING = Lock()
"""Two threads that filter warnings at once would leave one's filter in place for good."""


@dataclass(frozen=True)
class SSBroyden:
    """Quasi-Newton steps on a dense inverse Hessian H, with a strong Wolfe search. If that fails, H starts afresh."""

    curvature: float = 0.9
    """Wolfe's second constant."""

    def __call__(self, objective: Any) -> Iterator[Vector]:
        from scipy.optimize import line_search

        theta, is_fresh = start(objective), True
        gradient, energy = objective.gradient(theta), objective.energy(theta)
        while gradient.any():
            if is_fresh:
                inverse: Matrix = np.eye(len(theta), order="F") / max(1.0, float(np.linalg.norm(gradient)))
            direction = -(inverse @ gradient)
            with _FILTERING, warnings.catch_warnings(action="ignore"):  # it says the same by returning None
                length, _, _, lower, _, following = line_search(
                    objective.energy,
                    objective.gradient,
                    theta,
                    direction,
                    gradient,
                    energy,
                    c2=self.curvature,
                    maxiter=30,
                )
            if following is None or not lower < energy:
                if is_fresh:
                    return
                is_fresh = True
                continue
            inverse = updated(inverse, length * direction, following - gradient, -length * gradient)
            theta, gradient, energy, is_fresh = theta + length * direction, following, lower, False
            yield theta


def updated(inverse: Matrix, s: Vector, y: Vector, pushed: Vector) -> Matrix:
    """The member φ of Broyden's family for H/τ, in place. It has H·y = s. `pushed` is H⁻¹s."""
    image = inverse @ y
    sy, yhy = s @ y, y @ image
    b, h = s @ pushed / sy, yhy / sy
    a = max(b * h - 1, EPS)  # Cauchy and Schwarz
    rho = min(1.0, 1 / (b * (1 + sqrt(a / (1 + a)))))  # h·(1 − √(a/(1 + a))), without the cancellation
    theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
    sigma = max(1 + a * theta, EPS)
    tau, spread = min(1.0, 1 / b), sigma ** (-1 / max(len(s) - 1, 1))
    tau = tau * min(spread, 1 / theta) if theta > 0 else min(tau * spread, sigma)
    vectors = np.column_stack([image, s / sy - image / yhy, s])
    weights = np.array([-1 / (yhy * tau), (1 - theta) / sigma * yhy / tau, 1 / sy])
    return np.asarray(scipy.linalg.blas.dgemm(1.0, vectors * weights, vectors.T, 1 / tau, inverse, overwrite_c=True))
