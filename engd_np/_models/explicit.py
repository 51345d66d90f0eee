"""The models that are not networks: one number, and a user's own formula."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

from .._backend import Array, Backend, HostArray
from .autodiff import check_derivative, jacobian, slopes, tracing, vjp
from .base import Model, Orders, Sampler


class Matrix(NamedTuple):
    """Tangents that are already formed."""

    rows: Array
    backend: Backend

    def fill(self, out: Array, block: slice) -> None:
        out[...] = self.rows[block]

    def vjp(self, weights: Array) -> Array:
        return self.backend.matmul(self.rows, weights)

    def jvp(self, direction: Array) -> Array:
        return self.backend.matmul(self.rows.T, direction)


@dataclass(frozen=True)
class Number(Model, saved_as="number"):
    """θ itself, or exp(θ) if it must be positive."""

    positive: bool

    saved_fields: ClassVar[Mapping[str, str]] = {"positive": "positive"}
    size = 1

    @property
    def is_logarithm(self) -> bool:
        return self.positive

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        return lambda theta: _NumberJet(backend.xp.exp(theta) if self.positive else theta, self.positive, backend)


class _NumberJet:
    def __init__(self, value: Array, positive: bool, backend: Backend) -> None:
        self.values: dict[Orders, Array] = {(): value}
        self._slope, self._backend = value if positive else 1.0, backend

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Matrix:
        return Matrix((adjoints[()] * self._slope)[None], self._backend)


def _absent(*args: Any) -> Any:
    raise ValueError("a Field.from_function can't be evaluated without its function; use load(path, problem)")


@dataclass(frozen=True)
class Formula(Model, saved_as="function"):
    """fn(θ, *coordinates), differentiated in both by nested autograd. The function belongs to the problem."""

    count: int
    function: Callable[..., Any] = _absent

    saved_fields: ClassVar[Mapping[str, str]] = {"parameters": "count"}

    @property
    def size(self) -> int:
        return self.count

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        coordinates = list(backend.asarray(points))
        functions = {alpha: partial(self._derivative, alpha, backend, coordinates) for alpha in orders}
        return lambda theta: _FormulaJet(functions, theta, backend)

    def _derivative(self, orders: Orders, backend: Backend, coordinates: list[Array], theta: Array) -> Array:
        ones = backend.xp.ones(len(coordinates[0]))
        if not any(orders):
            values: Array = self.function(theta, *coordinates)
            return values * ones
        axis = next(axis for axis, order in enumerate(orders) if order)
        lower = tuple(order - (index == axis) for index, order in enumerate(orders))

        def along(moved: Array) -> Array:
            return self._derivative(lower, backend, [*coordinates[:axis], moved, *coordinates[axis + 1 :]], theta)

        return slopes(along, coordinates[axis], [ones])[0]

    def check(self, start: HostArray, points: HostArray, needs_slopes: bool, what: str, backend: Backend) -> None:
        theta, coordinates = backend.asarray(start), backend.asarray(points)
        with tracing(backend):
            shape = getattr(self.function(theta, *coordinates), "shape", ())
        if shape not in ((), coordinates[0].shape):
            raise ValueError(f"{what} must return one number for each of {points.shape[1]} points, not shape {shape}")
        check_derivative(lambda moved: self.function(moved, *coordinates), theta, what, backend)
        if needs_slopes:
            check_derivative(lambda moved: self.function(theta, *moved), coordinates, what, backend)


class _FormulaJet:
    def __init__(self, functions: Mapping[Orders, Callable[[Array], Array]], theta: Array, backend: Backend) -> None:
        self._functions, self._theta, self._backend = functions, theta, backend
        with tracing(backend):
            self.values = {alpha: function(theta) for alpha, function in functions.items()}

    def tangents(self, adjoints: Mapping[Orders, Array]) -> "Traced":
        def combination(theta: Array) -> Array:
            first, *others = (adjoint * self._functions[alpha](theta) for alpha, adjoint in adjoints.items())
            return sum(others, first)

        return Traced(combination, self._theta, len(next(iter(adjoints.values()))), self._backend)


@dataclass(eq=False, repr=False)
class Traced:
    """The tangents of any autograd function from θ to a vector."""

    function: Callable[[Array], Array]
    theta: Array
    outputs: int
    backend: Backend

    @cached_property
    def rows(self) -> Array:
        return jacobian(self.function, self.theta, self.outputs, self.backend)

    def fill(self, out: Array, block: slice) -> None:
        out[...] = self.rows[block]

    def vjp(self, weights: Array) -> Array:
        return vjp(self.function, self.theta, weights, self.backend)

    def jvp(self, direction: Array) -> Array:
        return self.backend.matmul(self.rows.T, direction)
