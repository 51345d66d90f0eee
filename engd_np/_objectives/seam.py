"""The one seam: all that a solver may know about what it minimises.

Near θ an objective is modelled as ½‖r + A·s‖² + g₀·s, up to a constant. AᵀA is the
energy Gram matrix, and Aᵀr + g₀ the gradient. A comes in blocks of rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import sqrt

import numpy as np

from .._backend import Array, Backend, Team
from .._models import Model, Network, Number, Tangents, Waves


class Layout:
    """Which run of θ belongs to which model."""

    def __init__(self, sizes: Sequence[int], models: Sequence[Model] = ()) -> None:
        self.models = tuple(models)
        self.spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.size = sum(sizes)
        self.networks = [index for index, model in enumerate(models) if isinstance(model, Network)]
        self.is_linear = bool(models) and all(isinstance(model, Waves) for model in models)
        self.logarithms = [
            span.start for span, model in zip(self.spans, models, strict=False) if model == Number(positive=True)
        ]

    @staticmethod
    def of(models: Sequence[Model]) -> "Layout":
        return Layout([model.size for model in models], models)


@dataclass(eq=False, repr=False)
class Block:
    """Some rows of A and of r. `parts` add up to the rows, each in the columns of one unknown."""

    count: int
    parts: Sequence[tuple[int, Tangents]]
    residual: Array
    gradient: Array | None = None
    """Its share of g₀."""

    def fill(self, out: Array, unknown: int, columns: slice, backend: Backend) -> None:
        own = [tangents for index, tangents in self.parts if index == unknown]
        if not own:
            out[...] = 0.0
            return
        own[0].fill(out, columns)
        for tangents in own[1:]:
            more = backend.xp.empty(out.shape)
            tangents.fill(more, columns)
            out += more

    def pull(self, weights: Array, layout: Layout, backend: Backend) -> Array:
        total = backend.xp.zeros(layout.size)
        for unknown, tangents in self.parts:
            total[layout.spans[unknown]] += tangents.pull(weights)
        return total

    def push(self, direction: Array, layout: Layout, backend: Backend) -> Array:
        changes = (tangents.push(direction[layout.spans[unknown]]) for unknown, tangents in self.parts)
        return sum(changes, start=backend.xp.zeros(self.count))


def form(blocks: Sequence[Block], layout: Layout, backend: Backend) -> Array:
    """Aᵀ for these rows."""
    matrix, start = backend.xp.empty((layout.size, sum(block.count for block in blocks))), 0
    for block in blocks:
        for unknown, span in enumerate(layout.spans):
            block.fill(matrix[span, start : start + block.count], unknown, slice(0, span.stop - span.start), backend)
        start += block.count
    return matrix


class Point(ABC):
    """An objective evaluated at θ."""

    theta: Array
    energy: float
    residual_norm: float
    """‖r‖ over the terms that are sums of squares."""
    bulk: float = 0.0
    """The size of all other terms, which sets their rounding error."""

    @abstractmethod
    def gradient(self) -> Array: ...

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """This process's rows of the model at θ."""

    @abstractmethod
    def change(self, trial: "Point") -> Array:
        """The true change of those rows from here to a trial point, which A·s approximates."""

    @abstractmethod
    def plain_blocks(self) -> Iterator[Block]:
        """Rows whose Gram matrix is ⟨∂ρ/∂θ_i, ∂ρ/∂θ_j⟩, for the plain natural gradient."""

    @abstractmethod
    def tangent_matrix(self) -> Array:
        """The tangent vectors, one to a row."""

    def reach(self) -> dict[int, float]:
        """For some entries of θ, the longest step over which their tangents stay meaningful."""
        return {}

    def indefinite_gram(self) -> Array | None:
        """The exact Gram matrix, if it has negative curvature that AᵀA can't show."""
        return None


class Objective(ABC):
    backend: Backend
    team: Team
    layout: Layout
    theta0: Array
    rows: int
    """The number of rows of A, over the whole team."""
    floats_per_row: int
    """What the tangents of a row hold before they are formed."""
    squares_only: bool
    """Whether the energy is ½‖r‖², and so can't go below zero."""
    must_vanish = False
    """Whether it is made of equations alone, so that its minimum should be zero."""
    to_round_off = False
    """Whether the last digit matters more than the time that it takes."""
    route: str | None = None
    """How to assemble A. It is chosen at the first linearisation."""

    @abstractmethod
    def evaluate(self, theta: Array) -> Point: ...

    @property
    def flops(self) -> float:
        """Of the largest call in a step."""
        return float(self.rows * self.layout.size * min(self.rows, self.layout.size))

    @cached_property
    def first_size(self) -> float:
        if self.layout.networks:
            return 0.0
        point = self.evaluate(self.theta0)
        return point.residual_norm + sqrt(point.bulk)

    @cached_property
    def in_network(self) -> Array:
        """1 for the weights of networks, and 0 for the rest of θ."""
        mask = self.backend.xp.zeros(self.layout.size)
        for index in self.layout.networks:
            mask[self.layout.spans[index]] = 1.0
        return mask

    @cached_property
    def in_hidden_layer(self) -> Array:
        """1 for the weights of networks, except those of their output layers."""
        mask = np.zeros(self.layout.size)
        for model, span in zip(self.layout.models, self.layout.spans, strict=False):
            if isinstance(model, Network):
                *hidden, output = model.shapes
                mask[span] = model.pack([*map(np.ones, hidden), np.zeros(output)])
        return self.backend.asarray(mask)

    def magnitudes(self, theta: Array) -> Array:
        """The size of a change of each entry of θ that would count as large."""
        xp = self.backend.xp
        sizes = xp.where(self.in_network > 0, 1.0, abs(theta))
        for index in self.layout.logarithms:
            sizes[index] = 1.0
        return sizes
