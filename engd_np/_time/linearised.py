"""The equations of one window in space and time, linearised at some Y."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from .._assembly.evaluator import Values
from .._backend import Array, HostArray
from .._language import Expression
from .rows import EquationRows, FieldLeaf, SpatialRows


class Coupling(NamedTuple):
    """How an equation moves with a leaf: by partial·leaf, or under an integral by outer·Σ partial·leaf."""

    leaf: FieldLeaf
    partial: Any
    outer: Any = None

    def __call__(self, change: Array) -> Array:
        inner: Array = self.partial * change
        return inner if self.outer is None else inner.sum(axis=1)[:, None] * self.outer


class WindowEquation:
    """An equation in one window. It holds the values of its last evaluation, each as nodes × points."""

    def __init__(self, space: SpatialRows, rows: EquationRows, times: HostArray, parameters: Values) -> None:
        self.rows = rows
        self.shape = len(times), len(rows.rule)
        self.backend = space.backend
        self._spans = space.layout.spans
        self._values = space.given(rows, times, parameters)
        self._integrands = {
            leaf: WindowEquation(space, integrand, times, parameters) for leaf, integrand in rows.integrands.items()
        }

    @cached_property
    def measure(self) -> Array:
        return self.backend.asarray(self.rows.rule.measure)

    def evaluate(self, levels: Array) -> Array:
        program = self.rows.program
        for node, leaf in self.rows.leaves.items():
            self._values[node] = leaf.table(levels[leaf.depth, :, self._spans[leaf.field]])
        for node, integrand in self._integrands.items():
            self._values[node] = integrand.integrated(integrand.evaluate(levels))
        program.evaluator.run(self._values, self.backend)
        program.evaluator.run_derivatives(self._values, self.backend)
        return self.backend.xp.broadcast_to(self._values[program.expression], self.shape)

    def integrated(self, values: Array) -> Array:
        return (values @ self.measure)[:, None]

    def rounding(self) -> Array:
        rounding: Array = self.rows.program.evaluator.rounding(self._values, self.shape, self.backend)[0]
        return rounding

    def couplings(self) -> Iterator[Coupling]:
        for node, first in self.rows.program.leaves_with_partials():
            if node in self.rows.leaves:
                yield Coupling(self.rows.leaves[node], self._values[first])
            elif integrand := self._integrands.get(node):
                for inner in integrand.couplings():
                    yield Coupling(inner.leaf, inner.partial * integrand.measure, self._values[first])

    def derivative_in(self, parameter: Expression) -> Array:
        total = self.backend.xp.zeros(self.shape)
        for node, first in self.rows.program.leaves_with_partials():
            if node is parameter:
                total += self._values[first]
            elif integrand := self._integrands.get(node):
                total += self._values[first] * integrand.integrated(integrand.derivative_in(parameter))
        return total
