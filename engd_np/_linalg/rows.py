"""Objectives whose matrix A comes in blocks of rows, each in the columns of a few models."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import sqrt
from typing import Any

import numpy as np

from .._backend import SERIAL, Array, Backend, Communicator, Namespace
from .._core import Objective, Point
from .._deadline import check_deadline
from .._models import Formula, Model, Tangents
from .._settings import Algebra


class Layout:
    """Which run of θ belongs to which model."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        ends = list(accumulate((model.size for model in self.models), initial=0))
        self.spans, self.size = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.redundant = [index for index, model in enumerate(self.models) if model.is_redundant]
        self.logarithms = [start for start, model in zip(ends, self.models, strict=False) if model.is_logarithm]
        self.is_piecewise = any(model.partition for model in self.models)
        self.has_formulas = any(isinstance(model, Formula) for model in self.models)

    def pooled(self, values: Array, xp: Namespace) -> Array:
        return xp.concatenate(
            [model.pooled(values[span], xp) for model, span in zip(self.models, self.spans, strict=True)]
        )

    def properties(self, backend: Backend) -> dict[str, Any]:
        """What an objective tells a step rule about these models."""
        redundant, amplitudes = np.zeros((2, self.size))
        for model, span in zip(self.models, self.spans, strict=True):
            if model.is_redundant or model.partition:
                redundant[span], amplitudes[span] = model.is_redundant, model.amplitudes()
        masks: dict[str, Any] = {"redundant": backend.asarray(redundant), "amplitudes": backend.asarray(amplitudes)}
        low, high = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        for model, span in zip(self.models, self.spans, strict=True):
            low[span], high[span] = model.bounds
        masks["bounds"] = (backend.asarray(low), backend.asarray(high)) if np.isfinite([low, high]).any() else None
        return masks | {
            "is_piecewise": self.is_piecewise,
            "is_redundant": bool(self.redundant),
            "is_linear": bool(amplitudes.all()),
        }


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
        if not (own := self.by_model.get(model)):
            out[...] = 0.0
            return
        own[0].fill(out, columns)
        for tangents in own[1:]:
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
    """Aᵀ for these rows."""
    matrix, start = backend.xp.empty((layout.size, sum(block.count for block in blocks))), 0
    for block in blocks:
        for index, span in enumerate(layout.spans):
            block.fill(matrix[span, start : start + block.count], index, slice(0, span.stop - span.start), backend)
        start += block.count
    return matrix


class RowPoint(Point):
    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """This process's rows."""

    @abstractmethod
    def l2_blocks(self) -> Iterator[Block]:
        """Rows whose Gram matrix is ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩."""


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
        """Of the largest call in a step."""
        if self.is_piecewise:
            return float(self.layout.size**1.5 * Algebra.front_flops)
        return float(self.rows * self.layout.size * min(self.rows, self.layout.size))

    @cached_property
    def kept(self) -> dict[str, Any]:
        """What a form leaves for later: the sparse one its `pattern`, and its last `factor`."""
        return {}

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
        """The size of a change of each entry of θ that would count as large."""
        xp, layout = self.backend.xp, self.layout
        return xp.concatenate(
            [model.magnitudes(theta[span], xp) for model, span in zip(layout.models, layout.spans, strict=True)]
        )
