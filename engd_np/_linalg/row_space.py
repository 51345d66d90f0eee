"""The form for more parameters than rows."""

from collections.abc import Iterator
from typing import NamedTuple

from .._backend import Array
from .form import LIVE_POINTS, LIVE_SQUARES, LIVE_VECTORS, WORKSPACE, Form, chunk_rows
from .normal_matrix import NormalMatrix
from .rows import Block, RowObjective, RowPoint

CHEAP_SQUARE = 500
"""With fewer parameters, the P × P factor is too cheap to avoid."""
_SINGLE_FLOOR = 2e-4
"""Down to this μ, one refinement makes up for a kernel in single precision."""
_SINGLE_FLOPS = 2e11
"""In a smaller step, the time that single precision saves isn't worth a refinement."""


class RowSpace(Form):
    """Woodbury's identity: s = −W·Aᵀ(A·W·Aᵀ + I)⁻¹r, with W = damping⁻².

    The redundant models' share of that N × N kernel is summed over a few columns at a time.
    """

    name = "row-space"
    advice = "reduce points=, or the widths in hidden="
    damps_each_weight = False  # so that one kernel serves every damping
    refactors_cheaply = True

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        is_wide = objective.layout.size > max(objective.rows, CHEAP_SQUARE)
        return is_wide and objective.communicator.size == 1 and not square

    @staticmethod
    def floats(objective: RowObjective) -> float:
        """Beside a run of columns there is the last run, and the products that fill it or the copy that QR takes."""
        rows, parameters = objective.rows, objective.layout.size
        squares = (LIVE_SQUARES + objective.backend.merge_squares) * rows**2
        columns = rows * (WORKSPACE * objective.floats_per_row + 3 * min(parameters, chunk_rows(rows)))
        others = parameters - sum(objective.layout.models[index].size for index in objective.layout.redundant)
        kept = LIVE_POINTS * objective.kept_floats
        return squares + columns + kept + 3 * rows * others + LIVE_VECTORS * parameters

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        super().__init__(objective, point, mu, l2)
        self._columns = columns = _Columns(self.hold_blocks(), objective, self.magnitudes)
        single = (mu or 0) >= _SINGLE_FLOOR and objective.flops >= _SINGLE_FLOPS
        self.kernel = NormalMatrix(
            columns.count, columns.redundant, self.normal.by_qr, self.backend, self.communicator, single
        )
        self._others = [
            (span, columns.take(index, slice(0, span.stop - span.start)))
            for index, span in enumerate(self.layout.spans)
            if index not in self.layout.redundant
        ]

    def _squared_norms(self) -> Array:
        self.kernel.diagonal()  # the norms are noted while the kernel is summed
        return self._columns.squares

    def factor(self, damping: Array) -> "_Woodbury":
        xp, layout = self.backend.xp, self.layout
        if layout.redundant:
            first_weight = layout.spans[layout.redundant[0]].start
            shared = (damping * self.magnitudes)[first_weight]
        else:
            shared = damping.min()
        scaled = [columns * (shared / damping[span])[:, None] for span, columns in self._others]
        upper = self.kernel.factor(shared * xp.ones(self._columns.count), xp.concatenate(scaled).T if scaled else None)
        return _Woodbury(self, damping, shared, upper)


class _Woodbury(NamedTuple):
    form: RowSpace
    damping: Array
    shared: Array
    """The damping of a redundant weight of magnitude 1, to which the kernel is scaled."""
    upper: Array

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        form, damping, shared, upper = self
        xp, relative = form.backend.xp, (shared / damping) ** 2
        residual = xp.zeros(len(upper)) if residual is None else residual
        step = xp.zeros(len(damping)) if remainder is None else -remainder / damping**2
        dual = form.backend.cholesky_solve(upper, residual if remainder is None else residual + form.jvp(step))
        step = step - relative * form.vjp(dual)
        if form.kernel.by_qr or form.kernel.single or remainder is not None:
            left = residual + form.jvp(step) - shared * shared * dual
            step = step - relative * form.vjp(form.backend.cholesky_solve(upper, left))
        return step


class _Columns:
    """Runs of columns of A, with the squared norms of those taken so far."""

    def __init__(self, blocks: list[Block], objective: RowObjective, magnitudes: Array) -> None:
        self._magnitudes = magnitudes
        self._blocks = blocks
        self._layout = objective.layout
        self._backend = objective.backend
        self.count = sum(block.count for block in blocks)
        self.squares = self._backend.xp.zeros(self._layout.size)

    def take(self, index: int, columns: slice) -> Array:
        xp = self._backend.xp
        matrix, start = xp.empty((columns.stop - columns.start, self.count)), 0
        for block in self._blocks:
            block.fill(matrix[:, start : start + block.count], index, columns, self._backend)
            start += block.count
        self.squares[self._layout.spans[index]][columns] = xp.einsum("ij,ij->i", matrix, matrix)
        return matrix

    def redundant(self) -> Iterator[Array]:
        for index in self._layout.redundant:
            for columns in self._layout.models[index].blocks(chunk_rows(self.count)):
                taken = self.take(index, columns)
                taken *= self._magnitudes[self._layout.spans[index]][columns, None]
                yield taken.T
