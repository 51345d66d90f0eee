"""The equations of one window in space and time, linearised at some Y."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray
from .._language import Expression
from .pointwise import Values
from .space import Leaf, Rows, Space


class Coupling(NamedTuple):
    """How an equation moves with a leaf: by slope·leaf, or under an integral by outer·Σ slope·leaf."""

    leaf: Leaf
    slope: Any
    outer: Any = None

    def __call__(self, change: HostArray) -> HostArray:
        inner = self.slope * change
        return np.asarray(inner if self.outer is None else self.outer * inner.sum(axis=1, keepdims=True))


class Bound:
    """An equation in one window. It holds the values of its last evaluation, each nodes × points."""

    def __init__(self, space: Space, rows: Rows, times: HostArray, parameters: Values) -> None:
        self.rows, self.shape, self._spans = rows, (len(times), len(rows.rule)), space.layout.spans
        self._values = space.given(rows, times, parameters)
        self._integrands = {leaf: Bound(space, own, times, parameters) for leaf, own in rows.integrands.items()}

    def evaluate(self, levels: HostArray) -> HostArray:
        for node, (field, depth, _, sample) in self.rows.leaves.items():
            self._values[node] = sample(levels[depth, :, self._spans[field]])
        for node, inner in self._integrands.items():
            self._values[node] = (inner.evaluate(levels) @ inner.rows.rule.measure)[:, None]
        self.rows.pointwise.evaluate(self._values)
        return np.broadcast_to(self._values[self.rows.program.expression], self.shape)

    def rounding(self) -> HostArray:
        return self.rows.pointwise.rounding(self._values, self.shape)[0]

    def couplings(self) -> Iterator[Coupling]:
        for node, slope in zip(self.rows.program.leaves, self.rows.program.slopes, strict=True):
            if node in self.rows.leaves:
                yield Coupling(self.rows.leaves[node], self._values[slope])
            elif inner := self._integrands.get(node):
                for leaf, own, _ in inner.couplings():
                    yield Coupling(leaf, own * inner.rows.rule.measure, self._values[slope])

    def slope_in(self, parameter: Expression) -> HostArray:
        total = np.zeros(self.shape)
        for node, slope in zip(self.rows.program.leaves, self.rows.program.slopes, strict=True):
            if node is parameter:
                total += self._values[slope]
            elif inner := self._integrands.get(node):
                total += self._values[slope] * (inner.slope_in(parameter) @ inner.rows.rule.measure)[:, None]
        return total
