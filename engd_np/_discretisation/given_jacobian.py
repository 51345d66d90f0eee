"""`jac=`: a user's own Jacobian, or difference quotients, for a residual that autograd can't trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._autodiff import check_derivative
from .._backend import EPS, Array, Backend
from .._nesting import Flat, Nesting

Function = Callable[[Any], Any]

_STEPS = {"2-point": EPS ** (1 / 2), "3-point": EPS ** (1 / 3), "cs": EPS}
"""Relative to θ. They balance truncation against rounding."""


def given_jacobian(
    jac: Any, residual: Function, nesting: Nesting, theta0: Array, bounds: tuple[Array, Array] | None, backend: Backend
) -> Callable[[Array], Array]:
    """As a function from θ to a matrix with one row for each parameter."""

    def vector(theta: Array) -> Array:
        return backend.asarray(residual(theta)).ravel()

    shape = len(vector(theta0)), len(theta0)
    backend.require(3 * shape[0] * shape[1], f"a {shape[0]:,} × {shape[1]:,} Jacobian", "leave jac= to autograd")
    if isinstance(jac, str) and jac in _STEPS:
        return partial(_quotients, jac, residual, theta0, bounds, backend)
    if not callable(jac):
        raise TypeError(f"jac must be a function of θ, or one of {', '.join(map(repr, _STEPS))}, not {jac!r:.60}")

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


def _quotients(
    scheme: str, residual: Function, theta0: Array, bounds: tuple[Array, Array] | None, backend: Backend, theta: Array
) -> Array:
    """Near a bound they are one-sided."""
    at, start = backend.to_host(theta), abs(backend.to_host(theta0))
    low, high = map(backend.to_host, bounds) if bounds else (at - np.inf, at + np.inf)
    steps = _STEPS[scheme] * np.maximum(abs(at), np.where(start > 0, np.minimum(start, 1), 1))
    is_central = (np.minimum(at - low, high - at) >= steps) & (scheme == "3-point")
    steps = np.where(
        high - at >= np.minimum(2 * steps, at - low),
        np.minimum(steps, (high - at) / 2),
        -np.minimum(steps, (at - low) / 2),
    )
    here, rows = backend.asarray(residual(theta)).ravel().copy(), []
    for index, step in enumerate((at + steps) - at if scheme != "cs" else abs(steps)):
        move = backend.xp.zeros(len(at))
        move[index] = step

        def change(factor: complex, move: Any = move) -> Any:
            return backend.xp.asarray(residual(theta + factor * move)).ravel() - here

        if scheme == "3-point":
            rise = (change(1) - change(-1)) / 2 if is_central[index] else 2 * change(1) - change(2) / 2
        else:
            rise = change(1j).imag if scheme == "cs" else change(1)
        rows.append(rise / (float(step) or 1.0))
    return backend.xp.stack(rows)
