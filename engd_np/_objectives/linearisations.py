"""The damped least-squares problem of one step, assembled in one of three ways.

    min_s ½‖r + A·s‖² + g₀·s + ½‖damping ∘ s‖²

| route     | holds          | factors |
| dense     | A              | P × P   |
| chunked   | some rows of A | P × P   |
| row-space | some columns   | N × N   |

No route keeps Q. Below the damping that Cholesky can bear, each solves with the R of a
QR factorisation and refines once (the corrected semi-normal equations), which is as
accurate as applying Q.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

import numpy as np

from .._backend import EPS, Array
from .._models import Network
from .normal_matrix import NormalMatrix
from .seam import Block, Objective, Point, form

Solver = Callable[[Array | None, Array | None], Array]
"""Takes r and g₀, either of which may be None for zero, to the step s."""


class Chunked:
    """The rows of A are made again, a few at a time, whenever they are needed."""

    damps_each_weight = True
    is_plain = False
    """Whether the rows are those of the L² metric, which leaves all of the gradient to g₀."""

    def __init__(
        self,
        objective: Objective,
        point: Point,
        blocks: Callable[[], Iterable[Block]],
        precise: bool,
        chunks: Callable[[], Iterable[Array]] | None = None,
    ) -> None:
        self.objective, self.point, self._blocks = objective, point, blocks
        self.backend, self.layout, self.team = objective.backend, objective.layout, objective.team
        self.normal = NormalMatrix(
            self.layout.size, chunks or partial(_chunks, blocks, objective), precise, self.backend, self.team
        )

    @cached_property
    def right_sides(self) -> tuple[Array, Array | None]:
        """r and g₀."""
        xp = self.backend.xp
        residuals, rest = [xp.zeros(0)], xp.zeros(self.layout.size)
        for block in self._blocks():
            residuals.append(block.residual)
            if block.gradient is not None:
                rest += block.gradient
        if self.is_plain:
            return 0 * xp.concatenate(residuals), self.point.gradient()
        return xp.concatenate(residuals), None if self.objective.squares_only else self.team.sum(rest, self.backend)

    def _own_pull(self, weights: Array) -> Array:
        total, start = self.backend.xp.zeros(self.layout.size), 0
        for block in self._blocks():
            total += block.pull(weights[start : start + block.count], self.layout, self.backend)
            start += block.count
        return total

    def pull(self, weights: Array, rest: Array | None = None) -> Array:
        """Aᵀ·weights + rest."""
        total = self.team.sum(self._own_pull(weights), self.backend)
        return total if rest is None else total + rest

    def push(self, step: Array) -> Array:
        """A·step, in this process's rows."""
        changes = [block.push(step, self.layout, self.backend) for block in self._blocks()]
        return self.backend.xp.concatenate([self.backend.xp.zeros(0), *changes])

    def squared_miss(self, trial: Point, predicted: Array) -> float:
        """Of the rows at a trial point, from their predicted change."""
        miss = self.point.change(trial) - predicted
        return float(self.team.sum((miss * miss).sum()[None], self.backend)[0])

    @cached_property
    def gradient(self) -> Array:
        return self.pull(*self.right_sides)

    @cached_property
    def reach(self) -> dict[int, float]:
        return self.point.reach()

    def expect(self, mu: float) -> None:
        """Be told, before anything is summed, that the damping will be at least μ times the scales."""

    def _squared_norms(self) -> Array:
        return self.normal.diagonal()

    @cached_property
    def scales(self) -> Array:
        """What damping is relative to: a column's own norm, but for all networks together theirs."""
        xp, squares, in_network = self.backend.xp, self._squared_norms(), self.objective.in_network
        scales = xp.sqrt(xp.where(in_network > 0, (squares * in_network).sum(), squares))
        for model, span in zip(self.layout.models, self.layout.spans, strict=False):
            if isinstance(model, Network) and self.damps_each_weight:
                scales[span] *= model.stiffness(self.point.theta[span], xp)
        return scales

    @cached_property
    def units(self) -> Array:
        """The scales, with 1 for a column of zeros."""
        return self.backend.xp.where(self.scales > 0, self.scales, 1.0)

    def reference(self) -> float:
        """How much a large change of θ changes the rows: the unit of residuals and decrements."""
        objective, squares = self.objective, self._squared_norms()
        sizes = [(squares * objective.magnitudes(theta) ** 2).sum() for theta in (self.point.theta, objective.theta0)]
        now, at_start = self.backend.to_host(self.backend.xp.stack(sizes)) ** 0.5
        # θ itself is no measure where the solution is zero. The start is, unless it was far off.
        return self.team.agree(float(np.maximum(now, min(at_start, objective.first_size))))

    def solver(self, damping: Array) -> Solver:
        upper, backend = self.normal.factor(damping), self.backend
        refine, own_residual = self.normal.precise, self.right_sides[0]

        def solve(residual: Array | None, rest: Array | None) -> Array:
            residual = 0 * own_residual if residual is None else residual
            is_own = residual is own_residual and rest is self.right_sides[1]
            step = -backend.cholesky_solve(upper, self.gradient if is_own else self.pull(residual, rest))
            if refine:
                left = self.pull(residual + self.push(step), rest) + damping * damping * step
                step = step - backend.cholesky_solve(upper, left)
            return self.team.agree_on_array(step, backend)

        return solve

    def undamped_step(self, squared: bool) -> Array:
        """−G⁺g. If `squared`, ranks are judged on G itself, as `lstsq(G, g)` would."""
        backend, xp, size = self.backend, self.backend.xp, self.layout.size
        exact = self.point.indefinite_gram()
        if squared or exact is not None:
            values, columns = backend.eigh(self.normal.gram if exact is None else exact)
            vectors, cutoff = columns.T, EPS * size
        else:
            singular, vectors = backend.svd(self.normal.triangle)
            values, cutoff = singular * singular, (EPS * max(size, self.objective.rows)) ** 2
        kept = abs(values) > cutoff * abs(values).max()
        inverse = xp.where(kept, 1 / xp.where(kept, values, 1.0), 0.0)

        def solve(gradient: Array) -> Array:
            return -backend.matmul(vectors.T, inverse * backend.matmul(vectors, gradient))

        step = solve(self.gradient)
        if not squared and exact is None:
            residual, rest = self.right_sides
            step = step + solve(self.pull(residual + self.push(step), rest))
        return self.team.agree_on_array(step, backend)


def chunk_rows(parameters: int) -> int:
    return max(2048, min(6 * parameters, 2**24 // parameters))


def _chunks(blocks: Callable[[], Iterable[Block]], objective: Objective) -> Iterator[Array]:
    """Merging two triangles costs as much as P/3 rows, so a chunk has several P of them."""
    layout, backend = objective.layout, objective.backend
    waiting: list[Array] = []
    for block in blocks():
        waiting.append(form([block], layout, backend))
        if sum(matrix.shape[1] for matrix in waiting) >= chunk_rows(layout.size):
            waiting, joined = [], backend.xp.concatenate(waiting, axis=1)
            yield joined
    if waiting:
        yield backend.xp.concatenate(waiting, axis=1)


class Dense(Chunked):
    """A is formed once and kept."""

    def __init__(
        self, objective: Objective, point: Point, blocks: Callable[[], Iterable[Block]], precise: bool
    ) -> None:
        held = list(blocks())
        self.matrix = matrix = form(held, objective.layout, objective.backend)
        super().__init__(objective, point, lambda: held, precise, lambda: [matrix] if matrix.size else [])

    def _own_pull(self, weights: Array) -> Array:
        return self.backend.matmul(self.matrix, weights) if len(weights) else self.backend.xp.zeros(self.layout.size)

    def push(self, step: Array) -> Array:
        return self.backend.matmul(self.matrix.T, step) if self.matrix.size else self.backend.xp.zeros(0)
