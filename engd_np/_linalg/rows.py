"""Objectives whose matrix A comes in blocks of rows, each in the columns of a few models."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

from .._backend import SERIAL, Array, Backend, Communicator
from .._core import Objective, Point
from .._deadline import check_deadline
from .._models import Layout, Tangents

_FRONT_FLOPS = 100
"""The largest front of a plane mesh takes about this many times P^1.5."""


@dataclass(eq=False, repr=False)
class Block:
    """Some rows of A and of r. `parts` add up to the rows, each in the columns of one model."""

    count: int
    parts: Sequence[tuple[int, Tangents]]
    residual: Array
    remainder: Array | None = None
    """Its share of g₀."""

    @cached_property
    def by_model(self) -> dict[int, list[Tangents]]:
        groups: dict[int, list[Tangents]] = {}
        for index, tangents in self.parts:
            groups.setdefault(index, []).append(tangents)
        return groups

    def fill(self, out: Array, model: int, columns: slice, backend: Backend) -> None:
        check_deadline()
        if model not in self.by_model:
            out[...] = 0.0
            return
        first, *others = self.by_model[model]
        first.fill(out, columns)
        for tangents in others:
            more = backend.xp.empty(out.shape)
            tangents.fill(more, columns)
            out += more

    def vjp(self, weights: Array, layout: Layout, backend: Backend) -> Array:
        total = backend.xp.zeros(layout.size)
        for index, tangents in self.parts:
            total[layout.spans[index]] += tangents.vjp(weights)
        return total

    def jvp(self, step: Array, layout: Layout, backend: Backend) -> Array:
        changes = (tangents.jvp(step[layout.spans[index]]) for index, tangents in self.parts)
        return sum(changes, start=backend.xp.zeros(self.count))


def assemble(blocks: Sequence[Block], layout: Layout, backend: Backend) -> Array:
    """Return Aᵀ for these rows."""
    matrix, start = backend.xp.empty((layout.size, sum(block.count for block in blocks))), 0
    for block in blocks:
        for index, span in enumerate(layout.spans):
            block.fill(matrix[span, start : start + block.count], index, slice(0, span.stop - span.start), backend)
        start += block.count
    return matrix


class RowPoint(Point):
    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield this process's rows."""

    @abstractmethod
    def l2_blocks(self) -> Iterator[Block]:
        """Yield rows whose Gram matrix is ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowObjective(Objective):
    layout: Layout
    communicator: Communicator = SERIAL
    """Its ranks share the rows."""
    floats_per_row: int
    """What the tangents of a row hold before they are formed."""
    batch_rows: int | None = None
    """The most rows in a block; None if they only come all at once."""
    kept_floats: int = 0
    """What each evaluated point holds on to."""

    @abstractmethod
    def evaluate(self, theta: Array) -> RowPoint: ...

    def dot(self, left: Array, right: Array) -> float:
        return self.communicator.agree(float((left * right).sum()))

    @property
    def flops(self) -> float:
        """Those of the largest call in a step."""
        if self.is_piecewise:
            return float(self.layout.size**1.5 * _FRONT_FLOPS)
        return float(self.rows * self.layout.size * min(self.rows, self.layout.size))

    @cached_property
    def first_size(self) -> float:
        if self.is_redundant or self.is_piecewise:
            return 0.0
        point = self.evaluate(self.theta0)
        return point.residual_norm + sqrt(point.other_size)

    @cached_property
    def first_magnitudes(self) -> Array:
        return self.magnitudes(self.theta0)

    def magnitudes(self, theta: Array) -> Array:
        """Return the size of a change of each entry of θ that would count as large."""
        xp, layout = self.backend.xp, self.layout
        return xp.concatenate(
            [model.magnitudes(theta[span], xp) for model, span in zip(layout.models, layout.spans, strict=True)]
        )
