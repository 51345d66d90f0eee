"""A user's own function, as a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from .._autodiff import Jacobian, Seed, Tape, check_derivative
from .._backend import TINY, Array, Backend, HostArray, Namespace
from .base import Model, Orders, Sampler
from .traits import Traits

_LEAST_SQUARED_DAMPING = 0.1
"""It is relative to that of a weight of mean effect. With less, idle weights stray."""


def _absent(*args: Any) -> Any:
    raise ValueError("a Field.from_function can't be evaluated without its function; use load(path, problem)")


@dataclass(frozen=True)
class Formula(Model, saved_as="function"):
    """function(θ, *coordinates). The function belongs to the problem, so files keep only the count."""

    count: int
    function: Callable[..., Any] = _absent
    traits: Traits = field(default=Traits(), compare=False)

    is_users_function = True
    saved_fields: ClassVar[Mapping[str, str]] = {"parameters": "count"}

    @property
    def size(self) -> int:
        return self.count

    def describe(self) -> str:
        return f"your function of {self.size:,} parameters"

    @property
    def is_redundant(self) -> bool:  # type: ignore[override]
        return self.traits.first_sizes is not None

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        first = self.traits.first_sizes
        return abs(theta) if first is None else xp.maximum(first, self.pooled(theta, xp))

    def pooled(self, values: Array, xp: Namespace) -> Array:
        sizes = abs(values)
        for indices in self.traits.arrays:
            sizes[indices] = xp.sqrt((sizes[indices] ** 2).mean())
        return sizes

    def damping_scales(self, theta: Array, effects: Array, xp: Namespace) -> Array:
        """A weight with little effect bends the model little, so it may move more freely."""
        return xp.sqrt(_LEAST_SQUARED_DAMPING + effects / (effects.mean() + TINY))

    def blocks(self, limit: int) -> Iterator[slice]:
        return (slice(start, min(start + limit, self.size)) for start in range(0, self.size, limit))

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        """Each derivative on the way to these adds about as many calls as the function itself has."""
        return self.traits.floats_per_point * (1 + sum(2 ** sum(alpha) - 1 for alpha in orders))

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        coordinates = list(backend.asarray(points))
        return lambda theta: _Jet(Tape(self.function, theta, backend, coordinates, orders), orders)

    def check(self, start: HostArray, points: HostArray, needs_slopes: bool, what: str, backend: Backend) -> None:
        theta, coordinates = backend.asarray(start), backend.asarray(points)
        with backend.guard():
            shape = getattr(self.function(theta, *coordinates), "shape", ())
        if shape not in ((), coordinates[0].shape):
            raise ValueError(f"{what} must return one number for each of {points.shape[1]} points, not shape {shape}")
        check_derivative(lambda moved: self.function(moved, *coordinates), theta, what, backend)
        if needs_slopes:
            check_derivative(lambda moved: self.function(theta, *moved), coordinates, what, backend)


class _Jet:
    def __init__(self, tape: Tape, orders: Sequence[Orders]) -> None:
        self._tape = tape
        self._outputs = dict(zip(orders, tape.outputs, strict=True))
        self.values = dict(zip(orders, tape.values, strict=True))

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Jacobian:
        rows = np.arange(len(self._tape.values[0]))
        seeds = [Seed(self._outputs[alpha], adjoint, rows) for alpha, adjoint in adjoints.items()]
        return Jacobian(self._tape, seeds, len(rows))
