"""The form for models on cells, which is factored front by front."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._core import gradient
from .._deadline import check_deadline
from .._models import Tile
from .._settings import Algebra
from .form import Form
from .multifrontal import ADVICE, Elements, Multifrontal, Pattern
from .rows import RowObjective, RowPoint


class Sparse(Form):
    """Under MPI the ranks share the forming of A, and each factors all of it."""

    name = "sparse"
    advice = ADVICE

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        return objective.is_piecewise and not square

    @staticmethod
    def floats(objective: RowObjective) -> float:
        """A lower bound. The plan has the true figure, which is checked before anything is factored."""
        return Algebra.vectors * objective.rows

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        super().__init__(objective, point, mu, l2)
        self._held = self.hold_blocks()
        self._others = [index for index, model in enumerate(self.layout.models) if not model.partition]

    def _own_tiles(self) -> Iterator[tuple[int, Tile]]:
        """With the rows numbered over all ranks. The shared columns come as the tiles of a model −1."""
        xp, counts = self.backend.xp, self.communicator.gather(sum(block.count for block in self._held))
        start = sum(counts[: self.communicator.rank])
        for block in self._held:
            check_deadline()
            for index, tangents in block.parts:
                local: Any = tangents
                for cell, rows, matrix in local.tiles() if index not in self._others else ():
                    yield index, Tile(cell, rows + start, matrix)
            if self._others:
                matrices = [xp.empty((self.layout.models[index].size, block.count)) for index in self._others]
                for index, matrix in zip(self._others, matrices, strict=True):
                    block.fill(matrix, index, slice(0, len(matrix)), self.backend)
                yield -1, Tile(0, start + np.arange(block.count), xp.concatenate(matrices))
            start += block.count

    def tiles(self) -> list[tuple[int, Tile]]:
        own = list(self._own_tiles())
        places = self.communicator.gather([(index, tile.cell, tile.rows) for index, tile in own])
        matrices = self.communicator.gather_arrays([tile.matrix for _, tile in own], self.backend)
        pairs = zip(chain.from_iterable(places), matrices, strict=True)
        return [(index, Tile(cell, rows, matrix)) for (index, cell, rows), matrix in pairs]

    @cached_property
    def _elements(self) -> Elements:
        self.objective.kept.pop("factor", None)  # it is the largest thing in memory
        tiles = self.tiles()
        if self._l2:
            return Elements(Pattern.of(self.layout, tiles, self.backend), tiles, self.backend)
        if "pattern" not in (kept := self.objective.kept):
            kept["pattern"] = Pattern.of(self.layout, tiles, self.backend)
        return Elements(kept["pattern"], tiles, self.backend)

    def _squared_norms(self) -> Array:
        return self._elements.squares

    def last_factor(self) -> "_Factor | None":
        """Of this objective, at whichever point it was taken, if it had next to no damping."""
        return _Factor(self, upper) if (upper := self.objective.kept.get("factor")) else None

    def factor(self, damping: Array) -> "_Factor":
        self.objective.kept.pop("factor", None)
        upper = self._elements.factor(damping)
        if float((damping / self.units).max()) < Algebra.undamped:
            self.objective.kept["factor"] = upper
        return _Factor(self, upper)


class _Factor(NamedTuple):
    form: Sparse
    upper: Multifrontal

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        """Unrefined: the step rule for cells solves again for what a step leaves."""
        form = self.form
        if residual is None:
            slope = 0 * form.point.theta if remainder is None else remainder
        else:
            is_own = residual is form.residual and remainder is form.remainder
            slope = form.gradient if is_own else gradient(form, residual, remainder)
        return form.communicator.agree_on_array(-self.inverse_times(slope), form.backend)

    def inverse_times(self, right: Array) -> Array:
        return self.upper.backward(self.upper.forward(right))

    def leverage(self, rows: Array) -> float:
        """trace(rows·(RᵀR)⁻¹·rowsᵀ): how many degrees of freedom these rows use up."""
        solved = self.upper.forward(rows.T)
        return self.form.objective.dot(solved, solved)
