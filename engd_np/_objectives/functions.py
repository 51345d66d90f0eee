"""Objectives from plain functions: f(ρ(θ)), and ½‖r(θ)‖²."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import isfinite, sqrt
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad

from .._backend import ALONE, EPS, Array, Backend
from .._checks import real_array
from .._models import Matrix, Traced, check_derivative, slopes, tracing
from .seam import Block, Layout, Objective, Point


class FunctionObjective(Objective):
    """½‖function(θ)‖², or functional(function(θ)) if there is one."""

    def __init__(
        self, functional: Callable[[Any], Any] | None, function: Callable[[Any], Any], theta0: Any, backend: Backend
    ) -> None:
        name = "residual" if functional is None else "model"
        for label, given in ((name, function), ("functional", functional or function)):
            if not callable(given):
                raise TypeError(f"the {label} must be a function, not {given!r:.60}")
        start = real_array(backend.from_user(theta0), "theta0")
        if start.ndim > 1 or not start.size:
            raise ValueError(f"theta0 must be a vector with at least one entry, not of shape {start.shape}")
        self.backend, self.team, self.layout = backend, ALONE, Layout([start.size])
        self.theta0, self.squares_only = backend.asarray(start.ravel()), functional is None
        self._function, self._functional = function, functional
        with tracing(backend):
            first = self._array(self.theta0)
            value = 0.0 if functional is None else functional(first)
        self._shape, self.rows, self.floats_per_row = first.shape, int(first.size), start.size
        for label, result in ((name, first), ("functional", value)):
            if np.iscomplexobj(result):
                raise TypeError(f"the {label} is complex; return the real and imaginary parts separately")
            if not bool(backend.xp.isfinite(backend.asarray(result)).all()):
                raise ValueError(f"the {label} is not finite (NaN or infinity) at theta0; check the data and the start")
        if not self.rows:
            raise ValueError(f"the {name} returns no values")
        if np.ndim(value):
            raise ValueError(f"the functional must return one number, not shape {np.shape(value)}")
        check_derivative(self.vector, self.theta0, f"the {name}", backend)
        if functional is not None:
            check_derivative(self.value, first.ravel() * 1.0, "the functional", backend)

    def _array(self, theta: Array) -> Array:
        result = self._function(theta)
        return anp.array(result) if isinstance(result, list | tuple | float | int) else result

    def vector(self, theta: Array) -> Array:
        return anp.ravel(self._array(theta))

    def value(self, rho: Array) -> Array:
        assert self._functional is not None
        return self._functional(anp.reshape(rho, self._shape))

    def evaluate(self, theta: Array) -> Point:
        return _Squares(self, theta) if self.squares_only else _Functional(self, theta)


class _FunctionPoint(Point):
    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        self.objective, self.backend, self.theta = objective, objective.backend, theta
        with tracing(self.backend):
            self.rho = self.backend.asarray(objective.vector(theta))
        self.tangents = Traced(objective.vector, theta, objective.rows, self.backend)

    def _block(self, rows: Array, residual: Array, gradient: Array | None = None) -> Block:
        return Block(rows.shape[1], [(0, Matrix(rows, self.backend))], residual, gradient)

    def tangent_matrix(self) -> Array:
        return self.tangents.rows.copy()

    def plain_blocks(self) -> Iterator[Block]:
        yield self._block(self.tangents.rows / sqrt(len(self.rho)), 0 * self.rho)


class _Squares(_FunctionPoint):
    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        super().__init__(objective, theta)
        self.energy = float((self.rho * self.rho).sum()) / 2
        self.residual_norm = sqrt(2 * self.energy)

    def gradient(self) -> Array:
        return self.tangents.pull(self.rho)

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
        self.bulk = abs(self.energy)
        self.residual_norm = sqrt(2 * self.bulk) if isfinite(self.energy) else self.energy

    @cached_property
    def _slope(self) -> Array:
        with tracing(self.backend):
            return grad(self.objective.value)(self.rho)

    def gradient(self) -> Array:
        return self.tangents.pull(self._slope)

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
