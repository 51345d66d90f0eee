"""The forms that factor the P × P matrix.

Neither keeps Q. Below the damping that Cholesky can bear, each solves with the R of a QR
factorisation and refines once (the corrected semi-normal equations), which is as accurate
as applying Q.
"""

from typing import NamedTuple

from .._backend import Array
from .._core import refined
from .form import CHUNK_ASPECT, LIVE_POINTS, LIVE_SQUARES, LIVE_VECTORS, WORKSPACE, Form, chunk_rows, own_rows
from .rows import RowObjective, RowPoint, assemble

_SMALL_BATCHES = 4
"""A matrix A of so many batches' memory is kept whenever it fits."""
_DENSE_BATCHES = 32
"""One of so many is kept if it fits twice over, as forming it again costs more than reading it."""


class Triangular(NamedTuple):
    """RᵀR = AᵀA + diag(damping²)."""

    form: Form
    damping: Array
    upper: Array
    needs_refining: bool

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        form = self.form
        residual = 0 * form.residual if residual is None else residual
        step = -self.inverse_times(form.gradient_for(residual, remainder))
        if self.needs_refining:
            step = refined(step, form, self.inverse_times, residual, remainder, self.damping)
        return form.communicator.agree_on_array(step, form.backend)

    def inverse_times(self, right: Array) -> Array:
        return self.form.backend.cholesky_solve(self.upper, right)

    def leverage(self, rows: Array) -> float:
        solved = self.form.backend.solve_triangular(self.upper, rows.T, transposed=True)
        return self.form.objective.dot(solved, solved)


def _floats(objective: RowObjective, formed_rows: int, copies: int) -> float:
    parameters, rows = objective.layout.size, own_rows(objective)
    squares = (LIVE_SQUARES + objective.backend.merge_squares) * parameters**2
    formed = min(rows, formed_rows) * (copies * parameters + WORKSPACE * objective.floats_per_row)
    return squares + formed + LIVE_POINTS * objective.kept_floats + LIVE_VECTORS * rows


class Chunked(Form):
    """Holds only some rows of A at a time."""

    name = "chunked"

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        return True

    @staticmethod
    def floats(objective: RowObjective) -> float:
        """A chunk may overshoot by a block. The last one is still held while the next is formed and joined."""
        return _floats(objective, chunk_rows(objective.layout.size) + (objective.batch_rows or objective.rows), 3)

    def factor(self, damping: Array) -> Triangular:
        return Triangular(self, damping, self.normal.factor(damping), self.normal.by_qr)


class Dense(Chunked):
    """Forms A once, and keeps it."""

    name = "dense"

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        backend, parameters, rows = objective.backend, objective.layout.size, own_rows(objective)
        batches = rows * parameters / backend.batch_floats
        is_modest = batches <= _DENSE_BATCHES or rows <= CHUNK_ASPECT * parameters
        margin = 1 if batches <= _SMALL_BATCHES else 2
        return objective.batch_rows is None or (is_modest and backend.has_room(margin * Dense.floats(objective)))

    @staticmethod
    def floats(objective: RowObjective) -> float:
        return _floats(objective, objective.rows, 2)  # QR works on a copy

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        super().__init__(objective, point, mu, l2)
        self.matrix = matrix = assemble(self.hold_blocks(), self.layout, self.backend)
        self.normal.stream = lambda: [matrix] if matrix.size else []

    def _own_vjp(self, weights: Array) -> Array:
        return self.backend.matmul(self.matrix, weights) if len(weights) else self.backend.xp.zeros(self.layout.size)

    def jvp(self, step: Array) -> Array:
        return self.backend.matmul(self.matrix.T, step) if self.matrix.size else self.backend.xp.zeros(0)
