"""A derivative of a model, for a field that only names it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import copysign
from operator import add
from typing import ClassVar

from .._backend import Array, Backend, HostArray
from .base import Jet, Model, Orders, Sampler, Tangents
from .layout import Part


@dataclass(frozen=True, eq=False)
class Derivative(Model, saved_as="derivative"):
    """offset + factor·∂^α u, where u is the `source` at this model's own θ."""

    source: Model
    orders: Orders
    factor: float
    offset: float

    can_be_trained = False
    saved_fields: ClassVar[Mapping[str, str]] = {name: name for name in ("source", "orders", "factor", "offset")}

    @property
    def size(self) -> int:
        return self.source.size

    def describe(self) -> str:
        return f"a derivative of {self.source.describe()}"

    def level(self) -> float:
        return self.offset

    def serves(self, hidden: tuple[int, ...] | None, activation: str | None) -> bool:
        """Any network can be fitted to it."""
        return True

    def of_source(self, orders: Orders) -> Orders:
        """Return which derivative of the source one of its own is."""
        return tuple(map(add, orders, self.orders))

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        sampler = self.source.at(points, list(map(self.of_source, orders)), backend)
        return lambda theta: _Jet(self, sampler(theta), orders)

    def blocks(self, limit: int) -> Iterator[slice]:
        return self.source.blocks(limit)

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        return self.source.floats_per_point(list(map(self.of_source, orders)))


class _Jet:
    def __init__(self, model: Derivative, source: Jet, orders: Sequence[Orders]) -> None:
        self._model = model
        self._source = source
        self.values = {
            alpha: model.factor * source.values[model.of_source(alpha)] + (0.0 if any(alpha) else model.offset)
            for alpha in orders
        }

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Tangents:
        model = self._model
        return self._source.tangents({model.of_source(alpha): model.factor * one for alpha, one in adjoints.items()})


def derivative_of(part: Part, orders: Orders, factor: float, offset: float) -> Part:
    """Return offset + factor·∂^α u. That of a field on a mesh is another field on the same mesh."""
    model, theta = part
    if not model.meshed:
        return Derivative(model, orders, factor, offset), theta
    derivative, theta = model.meshed.differentiated(theta, orders)
    return replace(derivative, offset=offset, scale=derivative.scale * abs(factor)), theta * copysign(1.0, factor)
