"""An objective as users and their own methods see it."""

from typing import Any

import numpy as np

from .._backend import Array
from .._checks import real_array
from .._core import Objective, Point


class ObjectiveView:
    """The energy and its derivatives, as functions of θ, in the backend's arrays."""

    def __init__(self, objective: Objective, theta0: Array) -> None:
        self._objective, self._theta0, self._nesting = objective, theta0, getattr(objective, "nesting", None)
        self._last: Point | None = None

    @property
    def theta0(self) -> Array:
        return self._theta0.copy()

    def _point(self, theta: Any) -> Point:
        backend = self._objective.backend
        if self._nesting and self._nesting.holds(theta):
            theta = self._nesting.flat(theta, "theta", lambda value, what: real_array(backend.from_user(value), what))
        theta = backend.asarray(theta)
        if theta.shape != self._theta0.shape:
            raise ValueError(f"theta must have shape {self._theta0.shape}, not {theta.shape}")
        if self._last is None or not bool((self._last.theta == theta).all()):
            with np.errstate(all="ignore"):
                self._last = self._objective.evaluate(theta.copy())
        return self._last

    def energy(self, theta: Any) -> float:
        return self._point(theta).energy

    def gradient(self, theta: Any) -> Array:
        return self._point(theta).gradient()

    def tangents(self, theta: Any) -> Array:
        """N × P: ∂ρ/∂θ for a functional, and for a problem the weighted rows A with AᵀA = G."""
        objective = self._objective
        what = f"the {objective.rows:,} × {len(self._theta0):,} matrix of tangents"
        objective.backend.require(objective.rows * len(self._theta0), what, "reduce points= or hidden=")
        return self._point(theta).tangent_matrix().T

    def gram(self, theta: Any) -> Array:
        """The energy Gram matrix G."""
        point = self._point(theta)
        exact = point.indefinite_gram()
        gram = self._objective.linearise(point, square=True).gram if exact is None else exact
        return self._objective.backend.symmetric(gram)
