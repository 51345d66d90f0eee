"""The energy's true second derivative in θ, for where G misleads.

G lacks the model's curvature. At a minimum with a large residual that term may be all that holds θ in
place, and at a maximum or a saddle it is the only sign of a way down. It is found from differences of
gradients on a Krylov subspace, which for a small model is all of θ. Their errors can't mislead, as each
step that they suggest is judged by its energy.
"""

from collections.abc import Iterator
from itertools import chain
from math import inf, sqrt

import numpy as np

from .._backend import Array, HostArray
from .._core import Linearisation, Point

_DIMENSION = 30
"""Each vector of the subspace costs two gradients."""
_DIFFERENCE = 1e-6
"""At this step rounding leaves ten digits, and a peak of a relative width of 1e-5 leaves two."""
_LEAST_CURVATURE = 1e-12
"""Those differences can't tell a smaller curvature from zero."""
_FLAT_CURVATURE = 1e-7
"""They may get the sign of a smaller one wrong."""
_FLAT_MODES = 3
"""A way down is likeliest along the least curved directions."""
_PRECONDITIONER_MU = 1e-4
"""It keeps the null space of G from swamping the subspace."""
_STIR = 1e-6
"""A random part of this size lets the subspace grow even where the gradient vanishes."""
_SHORTEST, _LONGEST, _GROWTH = 1e-4, 10.0, 4.0
"""The lengths to try run from where a gain shows to beyond θ's own size."""


class Curvature:
    """H = V·Λ·Vᵀ, in units in which a step of length 1 is a large one."""

    def __init__(self, linear: Linearisation) -> None:
        self._objective = linear.objective
        self._point = linear.point
        backend = linear.objective.backend
        self._unit = linear.response
        self._sizes = self._unit / linear.relative_scales
        gradient = self._objective.projected(linear.gradient, linear.point.theta)
        self._is_free = (gradient != 0) | (linear.gradient == 0)
        basis, products = self._krylov(linear, gradient)
        hessian = backend.to_host(backend.matmul(basis, products.T)) / self._unit / self._unit
        self._values, vectors = np.linalg.eigh(np.nan_to_num((hessian + hessian.T) / 2, posinf=0, neginf=0))
        self._modes = backend.matmul(backend.asarray(vectors.T), basis) * self._sizes
        self._slopes = backend.to_host(backend.matmul(self._modes, gradient)) / self._unit / self._unit

    def _krylov(self, linear: Linearisation, gradient: Array) -> tuple[Array, Array]:
        """Return orthonormal vectors, and their products with H. G preconditions them, so they seek what it misses."""
        backend, sizes, rng = self._objective.backend, self._sizes, np.random.default_rng(0)
        xp, count = backend.xp, min(int(backend.to_host(self._is_free.sum())), _DIMENSION)
        basis, products = xp.zeros((2, max(count, 1), len(sizes)))
        is_whole = len(sizes) <= _DIMENSION
        factor = None if is_whole else linear.factor(_PRECONDITIONER_MU * linear.units)
        waiting = [] if factor is None else [sizes * gradient, factor.solve(None, gradient) / sizes, 0 * sizes]
        for index in range(count):
            vector = waiting.pop(0) if waiting else 0 * sizes
            stirring = backend.asarray(_STIR * rng.normal(size=len(sizes)))
            vector = vector / (backend.norm(vector) or 1.0) + stirring
            for _ in range(2):
                vector = xp.where(self._is_free, vector - backend.matmul(basis.T, backend.matmul(basis, vector)), 0.0)
            basis[index] = vector / backend.norm(vector)
            ahead, behind = (self._moved(side * _DIFFERENCE * sizes * basis[index]) for side in (1, -1))
            products[index] = sizes * (ahead.gradient() - behind.gradient()) / (2 * _DIFFERENCE)
            if factor is not None:
                waiting.append(factor.solve(None, xp.where(self._is_free, products[index] / sizes, 0.0)) / sizes)
        return basis, products

    def _moved(self, step: Array) -> Point:
        return self._objective.evaluate(self._point.theta + step)

    def _along(self, amounts: HostArray) -> Point:
        backend = self._objective.backend
        return self._moved(backend.matmul(self._modes.T, backend.asarray(amounts)))

    @property
    def decrement(self) -> float:
        """Newton's, √(g·|H|⁻¹g)."""
        return self._unit * sqrt(self._slopes**2 @ (1 / (abs(self._values) + _LEAST_CURVATURE)))

    @property
    def is_definite(self) -> bool:
        """Whether H is so beyond doubt, on all of θ."""
        return len(self._sizes) <= _DIMENSION and bool(self._values[0] > _FLAT_CURVATURE)

    def newton_point(self) -> Point:
        return self._along(-self._slopes / (abs(self._values) + _LEAST_CURVATURE))

    def _newton_points(self, noise: float) -> Iterator[Point]:
        """Try ever shorter steps, until they have passed the best or promise no more than the noise."""
        least, shift, last_length = self._point.energy, _LEAST_CURVATURE, inf
        while shift < 1 / _LEAST_CURVATURE:
            amounts = self._slopes / (abs(self._values) + shift)
            if not self._unit * sqrt(amounts @ self._slopes) > sqrt(noise):
                return
            length = float(np.linalg.norm(amounts))
            if length < min(last_length / 2, _LONGEST):
                trial = self._along(-amounts)
                yield trial
                if least < self._point.energy and not trial.energy < least:
                    return
                least, last_length = min(least, trial.energy), length
            shift *= _GROWTH

    def _downhill_points(self, noise: float) -> Iterator[Point]:
        """Try ever longer steps where H is negative or vanishes, for as long as the energy doesn't rise."""
        modes = np.eye(len(self._values))[self._values < _FLAT_CURVATURE][:_FLAT_MODES]
        for direction in (*modes, *-modes):
            last, length = self._point, _SHORTEST
            while length < _LONGEST:
                trial = self._along(length * direction)
                if not trial.energy < last.energy + noise:
                    break
                yield trial
                last = trial
                length *= _GROWTH

    def lowest(self, noise: float) -> Point:
        """Return the best point that it leads to, or its own if none is lower by more than `noise`."""
        trials = chain(self._newton_points(noise), self._downhill_points(noise))
        lower = (trial for trial in trials if -inf < trial.energy < self._point.energy - noise)
        return min(lower, key=lambda trial: trial.energy, default=self._point)
