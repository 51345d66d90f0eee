"""An objective as users and their own methods see it."""

from typing import Any, Protocol, cast

import numpy as np

from .._backend import Array
from .._checks import real_array, whole_number
from .._core import Objective, Point
from .._counting import count, count_tangents


class Products(Protocol):
    """The tangent matrix at a point, unformed, with the residual of its rows."""

    @property
    def residual(self) -> Array: ...
    def jvp(self, step: Array, /) -> Array: ...
    def vjp(self, weights: Array, /) -> Array: ...


class _Terms(Protocol):
    """What every objective offers to outside methods, beyond what the library's own need."""

    def term_rows(self) -> dict[str, slice]: ...
    def products(self, point: Point) -> Products: ...
    def resampled(self, seed: int) -> Objective: ...


class ObjectiveView:
    """The energy and its derivatives, as functions of θ, in the backend's arrays.

    It keeps the last θ's evaluation, so several calls at one θ share their work.
    """

    def __init__(self, objective: Objective, theta0: Array) -> None:
        self._objective = objective
        self._theta0 = theta0
        self._nesting = getattr(objective, "nesting", None)
        self._terms = cast(_Terms, objective)
        self._last: Point | None = None
        self._last_products: Products | None = None

    @property
    def theta0(self) -> Array:
        """The parameters at the start."""
        return self._theta0.copy()

    @property
    def rows(self) -> dict[str, slice]:
        """Each term's slice of the rows, by its name. Any interface conditions and ridges follow them."""
        return self._terms.term_rows()

    def _vector(self, values: Any, name: str, length: int) -> Array:
        vector = self._objective.backend.asarray(values)
        if vector.shape != (length,):
            raise ValueError(f"{name} must have shape {(length,)}, not {vector.shape}")
        return vector

    def _flat(self, values: Any, name: str) -> Array:
        from_user = self._objective.backend.from_user
        if self._nesting and self._nesting.holds(values):
            values = self._nesting.flat(values, name, lambda value, what: real_array(from_user(value), what))
        return self._vector(values, name, len(self._theta0))

    def _point(self, theta: Any) -> Point:
        theta = self._flat(theta, "theta")
        if self._last is None or not bool((self._last.theta == theta).all()):
            with np.errstate(all="ignore"):
                self._last = self._objective.evaluate(theta.copy())
                self._last_products = None
        return self._last

    def _products(self, theta: Any) -> Products:
        point = self._point(theta)
        self._last_products = self._last_products or self._terms.products(point)
        return self._last_products

    def energy(self, theta: Any) -> float:
        """Return the sum of the terms."""
        return self._point(theta).energy

    def gradient(self, theta: Any) -> Array:
        """Return the gradient g of the energy."""
        return self._point(theta).gradient()

    def residual(self, theta: Any) -> Array:
        """Return the weighted rows r of a sum of squares: the energy is ½‖r‖², and the gradient Aᵀr."""
        if not self._objective.squares_only:
            raise TypeError("only a sum of squares has a residual; for an Energy or a functional, use .gradient")
        return self._products(theta).residual.copy()

    def tangents(self, theta: Any) -> Array:
        """Return an N × P matrix: ∂ρ/∂θ for a functional, and otherwise the weighted rows A with AᵀA = G."""
        objective = self._objective
        what = f"the {objective.rows:,} × {len(self._theta0):,} matrix of tangents"
        objective.backend.require(objective.rows * len(self._theta0), what, "reduce points= or hidden=")
        count_tangents(objective.rows, len(self._theta0))
        return self._point(theta).tangent_matrix().T

    def jvp(self, theta: Any, v: Any) -> Array:
        """Return `tangents(θ) @ v`, without that matrix."""
        count("products")
        return self._products(theta).jvp(self._flat(v, "v"))

    def vjp(self, theta: Any, w: Any) -> Array:
        """Return `tangents(θ).T @ w`, without that matrix."""
        count("products")
        products = self._products(theta)
        return products.vjp(self._vector(w, "w", len(products.residual)))

    def gram(self, theta: Any) -> Array:
        """Return the energy Gram matrix G."""
        point = self._point(theta)
        exact = point.indefinite_gram()
        gram = self._objective.linearise(point, square=True).gram if exact is None else exact
        return self._objective.backend.symmetric(gram)

    def resampled(self, seed: int) -> "ObjectiveView":
        """Return the same models and weights on as many random points.

        Given points stay, and so do those with multipliers.
        """
        return ObjectiveView(self._terms.resampled(whole_number(seed, "seed", 0)), self._theta0)
