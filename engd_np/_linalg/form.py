"""What all forms of A share. A form adds a factorisation, and says when it suits."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from math import ceil
from typing import ClassVar, Protocol, cast

import numpy as np

from .._backend import Array
from .._core import CHOLESKY_FLOOR, Factorisation, Linearisation, Point, gradient
from .bounded import OVERSHOOT, Bounded
from .normal_matrix import NormalMatrix
from .rows import Block, RowObjective, RowPoint, assemble

CHUNK_ASPECT = 6
"""With so many rows to a parameter in a chunk, merging triangles adds a twentieth."""
CHUNK_FLOATS = 2**24
"""Where P is large, a chunk takes at most 128 MiB."""
_LEAST_CHUNK_ROWS = 2048
"""Fewer leave BLAS idle."""
LIVE_SQUARES = 2
"""The P × P matrices in memory beside those of a merge are the sum and the last factor."""
LIVE_POINTS = 4
"""They are the best point, the present one, a trial and its correction."""
LIVE_VECTORS = 8
"""They are residuals, their changes, and steps."""
WORKSPACE = 1.5
"""This factor on what a row's tangents hold covers the temporaries while they are formed."""
_KEPT_SIZE = 0.01
"""A parameter that shrinks keeps this share of its first size, so that it can pass through zero."""


def chunk_rows(parameters: int) -> int:
    """Merging two triangles costs as much as P/3 rows, so a chunk has several P of them."""
    return max(_LEAST_CHUNK_ROWS, min(CHUNK_ASPECT * parameters, CHUNK_FLOATS // parameters))


def own_rows(objective: RowObjective) -> int:
    """Return the most rows that one process has."""
    return ceil(objective.rows / objective.communicator.size)


def _chunks(blocks: Callable[[], Iterable[Block]], objective: RowObjective) -> Iterator[Array]:
    layout, backend = objective.layout, objective.backend
    waiting: list[Array] = []
    for block in blocks():
        waiting.append(assemble([block], layout, backend))
        if sum(matrix.shape[1] for matrix in waiting) >= chunk_rows(layout.size):
            joined = backend.xp.concatenate(waiting, axis=1) if len(waiting) > 1 else waiting[0]
            waiting = []
            yield joined
    if waiting:
        yield backend.xp.concatenate(waiting, axis=1)


class Triangle(Factorisation, Protocol):
    """A factorisation RᵀR = AᵀA + diag(damping²) of the P × P matrix itself."""

    def inverse_times(self, right: Array) -> Array:
        """Return (RᵀR)⁻¹·right."""

    def leverage(self, rows: Array) -> float:
        """Return trace(rows·(RᵀR)⁻¹·rowsᵀ), which is how many degrees of freedom these rows use up."""


class Form(Linearisation):
    """Unless a form holds more, the rows of A are made again, a few at a time, whenever they are needed."""

    name: ClassVar[str]
    """`solution.route` gives it."""
    advice: ClassVar[str] = "reduce the number of parameters (the widths in hidden=)"
    objective: RowObjective
    point: RowPoint

    @staticmethod
    @abstractmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        """`square` says that the caller needs the P × P matrix itself."""

    @staticmethod
    @abstractmethod
    def floats(objective: RowObjective) -> float:
        """Return the memory that a step needs on each process."""

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        self.objective = objective
        self.point = point
        self.backend = objective.backend
        self.layout = objective.layout
        self.communicator = objective.communicator
        self._l2 = l2
        self._blocks: Callable[[], Iterable[Block]] = point.l2_blocks if l2 else point.blocks
        chunks = partial(_chunks, self._blocks, objective)
        by_qr = mu is not None and mu < CHOLESKY_FLOOR
        self.normal = NormalMatrix(self.layout.size, chunks, by_qr, self.backend, self.communicator)

    def triangular_factor(self, damping: Array) -> Triangle:
        """Return the factorisation of a form that came from `by_qr`."""
        return cast(Triangle, self.factor(damping))

    def hold_blocks(self) -> list[Block]:
        held = list(self._blocks())
        self._blocks = lambda: held
        return held

    @cached_property
    def _right_sides(self) -> tuple[Array, Array | None]:
        xp = self.backend.xp
        residuals, remainder = [xp.zeros(0)], xp.zeros(self.layout.size)
        for block in self._blocks():
            residuals.append(block.residual)
            if block.remainder is not None:
                remainder += block.remainder
        if self._l2:
            return 0 * xp.concatenate(residuals), self.point.gradient()
        summed = None if self.objective.squares_only else self.communicator.sum(remainder, self.backend)
        return xp.concatenate(residuals), summed

    @property
    def residual(self) -> Array:
        return self._right_sides[0]

    @property
    def remainder(self) -> Array | None:
        return self._right_sides[1]

    @cached_property
    def gradient(self) -> Array:
        return gradient(self, self.residual, self.remainder)

    def gradient_for(self, residual: Array, remainder: Array | None) -> Array:
        """Return Aᵀ·residual + remainder, which is known already for this point's."""
        is_known = residual is self.residual and remainder is self.remainder
        return self.gradient if is_known else gradient(self, residual, remainder)

    @property
    def gram(self) -> Array:
        return self.normal.gram

    @property
    def triangle(self) -> Array:
        return self.normal.triangle

    def _own_vjp(self, weights: Array) -> Array:
        total, start = self.backend.xp.zeros(self.layout.size), 0
        for block in self._blocks():
            total += block.vjp(weights[start : start + block.count], self.layout, self.backend)
            start += block.count
        return total

    def vjp(self, weights: Array) -> Array:
        return self.communicator.sum(self._own_vjp(weights), self.backend)

    def jvp(self, step: Array) -> Array:
        """Return A·step, in this process's rows."""
        changes = [block.jvp(step, self.layout, self.backend) for block in self._blocks()]
        return self.backend.xp.concatenate([self.backend.xp.zeros(0), *changes])

    def squared_miss(self, trial: Point, predicted: Array) -> float:
        miss = self.point.change(trial) - predicted
        return self.sum_over_rows(miss * miss)

    def sum_over_rows(self, values: Array) -> float:
        """Return the sum of a vector of which each process has its own rows."""
        return float(self.communicator.sum(values.sum()[None], self.backend)[0])

    def factor_within(self, damping: Array, limits: Mapping[int, float]) -> Factorisation:
        if not (self.objective.bounds or limits):
            return self.factor(damping)
        xp, theta = self.backend.xp, self.point.theta
        reach = np.full(self.layout.size, np.inf)
        reach[list(limits)] = list(limits.values())
        high = self.backend.asarray(reach)
        low = -high
        if self.objective.bounds:
            below, above = ((bound - theta) * (1 + OVERSHOOT) for bound in self.objective.bounds)
            low, high = xp.maximum(low, below), xp.minimum(high, above)
        return Bounded(self, damping, low, high)

    def _squared_norms(self) -> Array:
        """Return those of the columns."""
        return self.normal.diagonal()

    @cached_property
    def scales(self) -> Array:
        """A column's own norm, but for all redundant weights together theirs, each in the unit of its magnitude."""
        xp, squares, redundant = self.backend.xp, self._squared_norms(), self.objective.redundant
        units = self.magnitudes * self.magnitudes
        effects = squares * units
        pooled = (effects * redundant).sum() / xp.where(redundant > 0, units, 1.0)
        scales = xp.sqrt(xp.where(redundant > 0, pooled, squares))
        for index in self.layout.redundant if self.damps_each_weight else []:
            span = self.layout.spans[index]
            scales[span] *= self.layout.models[index].damping_scales(self.point.theta[span], effects[span], xp)
        return scales

    @cached_property
    def magnitudes(self) -> Array:
        return self.objective.magnitudes(self.point.theta)

    @cached_property
    def sizes(self) -> Array:
        """An entry that started at zero has no size of its own, and takes one from its effect."""
        xp, response = self.backend.xp, self.reference + self.point.size
        now, first, effects = (
            self.layout.pooled(one, xp) for one in (self.magnitudes, self.objective.first_magnitudes, self.scales)
        )
        by_effect = xp.where(effects * response > 0, _KEPT_SIZE * response / xp.where(effects > 0, effects, 1.0), 1.0)
        return xp.maximum(now, xp.where(first > 0, _KEPT_SIZE * first, by_effect))

    @cached_property
    def reference(self) -> float:
        objective, squares = self.objective, self._squared_norms()
        sizes = [(squares * magnitudes**2).sum() for magnitudes in (self.magnitudes, objective.first_magnitudes)]
        now, at_start = self.backend.to_host(self.backend.xp.stack(sizes)) ** 0.5
        # θ itself is no measure where the solution is zero. The start is, unless it was far off.
        return self.communicator.agree(float(np.maximum(now, min(at_start, objective.first_size))))
