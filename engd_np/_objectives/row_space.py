"""The route for more parameters than rows."""

from collections.abc import Callable, Iterable, Iterator

from .._backend import Array
from .linearisations import Chunked, Solver, chunk_rows
from .normal_matrix import NormalMatrix
from .seam import Block, Objective, Point

_ROUGH_FLOOR = 2e-4
"""Down to this μ, one refinement makes up for a kernel in single precision."""
_FLOPS_WORTH_ROUGHNESS = 2e11


class RowSpace(Chunked):
    """Woodbury's identity: s = −W·Aᵀ(A·W·Aᵀ + I)⁻¹r, with W = damping⁻².

    The networks' share of that kernel is summed over a few neurons of a layer at a time.
    """

    damps_each_weight = False  # so that one kernel serves every damping

    def __init__(
        self, objective: Objective, point: Point, blocks: Callable[[], Iterable[Block]], precise: bool
    ) -> None:
        held = list(blocks())
        super().__init__(objective, point, lambda: held, precise)
        self._columns = columns = _Columns(held, objective)
        self._kernel = NormalMatrix(columns.count, columns.of_networks, precise, self.backend, self.team)
        self._others = [
            (span, columns.take(unknown, slice(0, span.stop - span.start)))
            for unknown, span in enumerate(self.layout.spans)
            if unknown not in self.layout.networks
        ]

    def expect(self, mu: float) -> None:
        self._kernel.rough = mu >= _ROUGH_FLOOR and self.objective.flops >= _FLOPS_WORTH_ROUGHNESS

    def _squared_norms(self) -> Array:
        self._kernel.diagonal()  # the norms are noted while the kernel is summed
        return self._columns.squares

    def solver(self, damping: Array) -> Solver:
        backend, xp = self.backend, self.backend.xp
        shared = damping[self.layout.spans[self.layout.networks[0]].start if self.layout.networks else 0]
        scaled = [columns * (shared / damping[span])[:, None] for span, columns in self._others]
        upper = self._kernel.factor(shared * xp.ones(self._columns.count), xp.concatenate(scaled).T if scaled else None)
        relative = (shared / damping) ** 2

        def solve(residual: Array | None, rest: Array | None) -> Array:
            residual = xp.zeros(self._columns.count) if residual is None else residual
            step = xp.zeros(self.layout.size) if rest is None else -rest / damping**2
            dual, left = 0.0, residual if rest is None else residual + self.push(step)
            for remaining in range(int(self._kernel.precise or self._kernel.rough or rest is not None), -1, -1):
                update = backend.cholesky_solve(upper, left)
                step, dual = step - relative * self.pull(update), dual + update
                if remaining:
                    left = residual + self.push(step) - shared * shared * dual
            return step

        return solve


class _Columns:
    """Runs of columns of A, with the squared norms of those taken so far."""

    def __init__(self, blocks: list[Block], objective: Objective) -> None:
        self._blocks, self._layout, self._backend = blocks, objective.layout, objective.backend
        self.count = sum(block.count for block in blocks)
        self.squares = self._backend.xp.zeros(self._layout.size)

    def take(self, unknown: int, columns: slice) -> Array:
        xp = self._backend.xp
        matrix, start = xp.empty((columns.stop - columns.start, self.count)), 0
        for block in self._blocks:
            block.fill(matrix[:, start : start + block.count], unknown, columns, self._backend)
            start += block.count
        self.squares[self._layout.spans[unknown]][columns] = xp.einsum("ij,ij->i", matrix, matrix)
        return matrix

    def of_networks(self) -> Iterator[Array]:
        for unknown in self._layout.networks:
            for columns in self._layout.models[unknown].blocks(chunk_rows(self.count)):
                yield self.take(unknown, columns).T
