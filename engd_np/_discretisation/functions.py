"""Objectives from plain functions: f(ρ(θ)), and ½‖r(θ)‖²."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, sqrt
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad

from .._backend import EPS, Array, Backend
from .._checks import real_array
from .._core import Point
from .._linalg import Block, FormedObjective, Layout, RowPoint
from .._models import Formula, Matrix, Traced, check_derivative, slopes, tracing

Function = Callable[[Any], Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FunctionObjective(FormedObjective):
    """value(vector(θ))."""

    vector: Function
    value: Function

    def evaluate(self, theta: Array) -> RowPoint:
        return _Squares(self, theta) if self.squares_only else _Functional(self, theta)


def _half_square(rho: Array) -> Array:
    return (rho * rho).sum() / 2


def function_objective(
    functional: Function | None, model: Function, theta0: Any, backend: Backend
) -> FunctionObjective:
    """With no functional, the model is a residual."""
    name = "residual" if functional is None else "model"
    for label, given in ((name, model), ("functional", functional or model)):
        if not callable(given):
            raise TypeError(f"the {label} must be a function, not {given!r:.60}")
    start = real_array(backend.from_user(theta0), "theta0")
    if start.ndim > 1 or not start.size:
        raise ValueError(f"theta0 must be a vector with at least one entry, not of shape {start.shape}")

    def array(theta: Array) -> Any:
        result = model(theta)
        return anp.array(result) if isinstance(result, list | tuple | float | int) else result

    with tracing(backend):
        first = array(theta := backend.asarray(start.ravel()))
        value = 0.0 if functional is None else functional(first)
    for label, result in ((name, first), ("functional", value)):
        if np.ma.isMaskedArray(result):
            raise TypeError(f"the {label} is a masked array; keep only the unmasked data, with data.compressed()")
        if np.iscomplexobj(result):
            raise TypeError(f"the {label} is complex; return the real and imaginary parts separately")
        if not bool(backend.xp.isfinite(backend.asarray(result)).all()):
            raise ValueError(f"the {label} is not finite (NaN or infinity) at theta0; check the data and the start")
    if not first.size:
        raise ValueError(f"the {name} returns no values")
    if np.ndim(value):
        raise ValueError(f"the functional must return one number, not shape {np.shape(value)}")
    layout = Layout([Formula(start.size)])
    objective = FunctionObjective(
        backend=backend,
        theta0=theta,
        rows=int(first.size),
        squares_only=functional is None,
        layout=layout,
        floats_per_row=start.size,
        vector=lambda theta: anp.ravel(array(theta)),
        value=lambda rho: (functional or _half_square)(anp.reshape(rho, first.shape)),
        **layout.properties(backend),
    )
    check_derivative(objective.vector, theta, f"the {name}", backend)
    if functional is not None:
        check_derivative(objective.value, first.ravel() * 1.0, "the functional", backend)
    return objective


class _FunctionPoint(RowPoint):
    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        self.objective, self.backend, self.theta = objective, objective.backend, theta
        with tracing(self.backend):
            self.rho = self.backend.asarray(objective.vector(theta))
        self.tangents = Traced(objective.vector, theta, objective.rows, self.backend)

    def _block(self, rows: Array, residual: Array, remainder: Array | None = None) -> Block:
        return Block(rows.shape[1], [(0, Matrix(rows, self.backend))], residual, remainder)

    def tangent_matrix(self) -> Array:
        return self.tangents.rows.copy()

    def l2_blocks(self) -> Iterator[Block]:
        yield self._block(self.tangents.rows / sqrt(len(self.rho)), 0 * self.rho)


class _Squares(_FunctionPoint):
    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        super().__init__(objective, theta)
        self.energy = float(_half_square(self.rho))
        self.residual_norm = sqrt(2 * self.energy)

    def gradient(self) -> Array:
        return self.tangents.vjp(self.rho)

    def blocks(self) -> Iterator[Block]:
        yield self._block(self.tangents.rows, self.rho)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, _Squares)
        return trial.rho - self.rho


class _Functional(_FunctionPoint):
    """With tangents T = QR, the Gram matrix is Rᵀ(Qᵀf″Q)R.

    The middle factor is only as ill-conditioned as f″, so its eigenvectors give rows A
    without squaring the condition number of T.
    """

    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        super().__init__(objective, theta)
        with tracing(self.backend):
            self.energy = float(objective.value(self.rho))
        self.other_size = abs(self.energy)
        self.residual_norm = sqrt(2 * self.other_size) if isfinite(self.energy) else self.energy

    @cached_property
    def _slope(self) -> Array:
        with tracing(self.backend):
            slope: Array = grad(self.objective.value)(self.rho)
            return slope

    def gradient(self) -> Array:
        return self.tangents.vjp(self._slope)

    @cached_property
    def _modes(self) -> tuple[Array, Array, Array]:
        """The eigenvalues of f″ in the tangent space, its eigenvectors, and the tangents in that basis."""
        backend = self.backend
        basis, upper = backend.qr(self.tangents.rows.T)
        with tracing(backend):
            curved = backend.xp.stack(slopes(grad(self.objective.value), self.rho, basis.T))
        middle = backend.matmul(curved, basis)
        if not bool(backend.xp.isfinite(middle).all()):  # NaN rows tell the solver so
            return middle.diagonal() * np.nan, basis.T, upper.T
        values, vectors = backend.eigh(middle)
        return values, backend.matmul(basis, vectors).T, backend.matmul(upper.T, vectors)

    def blocks(self) -> Iterator[Block]:
        backend, xp = self.backend, self.backend.xp
        values, modes, tangents = self._modes
        roots, slope = xp.sqrt(abs(values)), backend.matmul(modes, self._slope)
        curved = roots > sqrt(EPS) * roots.max()
        flat_part = backend.matmul(tangents, xp.where(curved, 0.0, slope))
        yield self._block(tangents * roots, xp.where(curved, slope / xp.where(curved, roots, 1.0), 0.0), flat_part)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, _Functional)
        values, modes, _ = self._modes
        return self.backend.xp.sqrt(abs(values)) * self.backend.matmul(modes, trial.rho - self.rho)

    def indefinite_gram(self) -> Array | None:
        values, _, tangents = self._modes
        if not bool(values.min() < -len(values) * EPS * abs(values).max()):
            return None
        return self.backend.matmul(tangents * values, tangents.T)
