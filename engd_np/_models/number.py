"""The model of one number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import ClassVar, NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray, Namespace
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
    limits: tuple[float, float] = (-np.inf, np.inf)
    """On its value. They belong to the problem, so files don't keep them."""

    saved_fields: ClassVar[Mapping[str, str]] = {"positive": "positive"}
    size = 1

    def describe(self) -> str:
        return "a number"

    @property
    def is_logarithm(self) -> bool:  # type: ignore[override]
        return self.positive

    @property
    def bounds(self) -> tuple[float, float]:
        if not self.positive:
            return self.limits
        low, high = (log(limit) if limit > 0 else -np.inf for limit in self.limits)
        return low, high

    def magnitudes(self, theta: Array, xp: Namespace) -> Array:
        return xp.ones(1) if self.positive else abs(theta)

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        def jet(theta: Array) -> _NumberJet:
            value = backend.xp.exp(theta) if self.positive else theta
            is_rounded = self.positive and np.isfinite(self.bounds).any()  # exp(log(bound)) may miss the bound
            return _NumberJet(backend.xp.clip(value, *self.limits) if is_rounded else value, self.positive, backend)

        return jet


class _NumberJet:
    def __init__(self, value: Array, positive: bool, backend: Backend) -> None:
        self.values: dict[Orders, Array] = {(): value}
        self._slope = value if positive else 1.0
        self._backend = backend

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Matrix:
        return Matrix((adjoints[()] * self._slope)[None], self._backend)
