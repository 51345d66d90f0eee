"""`jac=`: a user's own Jacobian, or difference quotients, for a residual that autograd can't trace."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb, sqrt
from typing import Any

import numpy as np

from .._autodiff import check_derivative
from .._backend import EPS, SOLVE_ROUNDING, Array, Backend, HostArray
from .._nesting import Flat, Nesting

Function = Callable[[Any], Any]

_POWERS = {"2-point": 1 / 2, "3-point": 1 / 3, "cs": 1}
"""A relative step of the residual's precision to this power balances truncation against rounding."""
_OFFSET = 1e-2
"""The precision is measured so far from the start, as a parameter that starts at zero may switch a part off."""
_SPACING = 1e-6
"""Single precision resolves this spacing of those measurements, and a smooth function's high differences vanish."""
_ORDERS = (4, 5, 6)
_SAME_LEVEL = 4
"""Noise has one level in the differences of all those orders, to within this factor (Moré and Wild, 2011)."""


def given_jacobian(
    jac: Any, residual: Function, nesting: Nesting, theta0: Array, bounds: tuple[Array, Array] | None, backend: Backend
) -> Callable[[Array], Array]:
    """Return a function from θ to a matrix with one row for each parameter."""

    def vector(theta: Array) -> Array:
        return backend.asarray(residual(theta)).ravel()

    shape = len(vector(theta0)), len(theta0)
    backend.require(3 * shape[0] * shape[1], f"a {shape[0]:,} × {shape[1]:,} Jacobian", "leave jac= to autograd")
    if isinstance(jac, str) and jac in _POWERS:
        start = backend.to_host(theta0)
        low, high = map(backend.to_host, bounds) if bounds else (start - np.inf, start + np.inf)
        precision = EPS if jac == "cs" else _precision(vector, start, low, high, backend)
        return _Quotients(jac, precision ** _POWERS[jac], residual, start, low, high, backend)
    if not callable(jac):
        raise TypeError(f"jac must be a function of θ, or one of {', '.join(map(repr, _POWERS))}, not {jac!r:.60}")

    def jacobian(theta: Array) -> Array:
        given = Flat(jac, nesting)(theta)
        matrix = backend.asarray(given.toarray() if hasattr(given, "toarray") else given)
        is_vector = matrix.ndim < 2 and 1 in shape
        if matrix.size != shape[0] * shape[1] or not (is_vector or matrix.shape[-1:] == shape[1:]):
            raise ValueError(f"jac must return a matrix of shape {shape}, a row for each residual, not {matrix.shape}")
        return matrix.reshape(shape).T.copy()  # the user may fill one array again and again

    if not bool(backend.xp.isfinite(jacobian(theta0)).all()):
        raise ValueError("jac is not finite (NaN or infinity) at theta0")
    check_derivative(vector, theta0, "the residual", backend, bounds, jacobian)
    return jacobian


def _sizes(at: HostArray, start: HostArray) -> HostArray:
    """Return the size of each parameter, to which its steps are relative."""
    return np.asarray(np.maximum(abs(at), np.where(start != 0, np.minimum(abs(start), 1), 1)))


def _precision(residual: Function, start: HostArray, low: HostArray, high: HostArray, backend: Backend) -> float:
    """Measure the relative change of θ that the residual's own noise hides.

    The noise may come from single precision anywhere inside it, or from a solver's tolerance, so no dtype shows it.
    It is read from the high differences of the residual along a short line that stays within the bounds.
    """
    sizes = _sizes(start, start) * np.random.default_rng(0).uniform(0.5, 1, len(start))
    direction = np.where(high - start >= start - low, np.minimum(sizes, high - start), -np.minimum(sizes, start - low))
    places = [start + (_OFFSET + _SPACING * index) * direction for index in range(max(_ORDERS) + 2)]
    values = np.array([backend.to_host(residual(backend.asarray(place))) for place in places])

    def rms_difference(order: int) -> float:
        return float(np.sqrt(np.mean(np.diff(values, order, axis=0) ** 2)))

    # A difference of order k multiplies the variance of independent noise by (2k choose k).
    levels = [rms_difference(order) / sqrt(comb(2 * order, order)) for order in _ORDERS]
    slope = rms_difference(1) / _SPACING
    is_noise = 0 < max(levels) <= _SAME_LEVEL * min(levels)
    return max(levels) / slope if is_noise and max(levels) > SOLVE_ROUNDING * slope else EPS


@dataclass(frozen=True)
class _Quotients:
    """The Jacobian by difference quotients. Near a bound they are one-sided."""

    scheme: str
    relative_step: float
    residual: Function
    start: HostArray
    low: HostArray
    high: HostArray
    backend: Backend

    def __call__(self, theta: Array) -> Array:
        at = self.backend.to_host(theta)
        below, above = at - self.low, self.high - at
        wanted = self.relative_step * _sizes(at, self.start)
        are_central = np.minimum(below, above) >= wanted
        goes_up = above >= np.minimum(2 * wanted, below)
        steps = np.where(goes_up, np.minimum(wanted, above / 2), -np.minimum(wanted, below / 2))
        steps = abs(steps) if self.scheme == "cs" else (at + steps) - at  # so that θ moves by exactly so much

        here = self.backend.asarray(self.residual(theta)).ravel().copy()
        rows = []
        for index, step in enumerate(steps):
            move = self.backend.xp.zeros(len(at))
            move[index] = step
            rows.append(self._rise(theta, here, move, are_central[index]) / (float(step) or 1.0))
        return self.backend.xp.stack(rows)

    def _rise(self, theta: Array, here: Array, move: Any, is_central: bool) -> Any:
        """Return the residual's derivative along a move."""

        def change(factor: complex) -> Any:
            return self.backend.xp.asarray(self.residual(theta + factor * move)).ravel() - here

        if self.scheme == "cs":
            return change(1j).imag
        if self.scheme == "2-point":
            return change(1)
        return (change(1) - change(-1)) / 2 if is_central else 2 * change(1) - change(2) / 2
