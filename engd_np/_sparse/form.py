"""The form of A for models on meshes, which is factored front by front."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import hypot
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from .._backend import Array
from .._deadline import check_deadline
from .._linalg import LIVE_VECTORS, Block, Form, FormedObjective, RowObjective, RowPoint
from .._models import Tiles
from .matrix import TiledMatrix
from .multifrontal import Multifrontal, multifrontal_factor
from .pattern import SHARED_COLUMNS, SPARSE_ADVICE, Pattern, PlacedTiles

if TYPE_CHECKING:
    from .square import LU

_UNDAMPED = 1e-6
"""A factor with less damping shows the problem's own conditioning."""


@dataclass(eq=False)
class SparseCache:
    """What the linearisations of one objective leave to each other."""

    pattern: Pattern | None = None
    factor: Multifrontal | None = None
    """The last one, if it had next to no damping."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparseObjective(FormedObjective):
    """An objective whose models may be on meshes."""

    @cached_property
    def cache(self) -> SparseCache:
        return SparseCache()

    @property
    def forms(self) -> list[type[Form]]:
        return [Collocated, Sparse, *super().forms]

    @abstractmethod
    def change_of_fields(self, step: Array) -> float:
        """Return by how much a step changes the fields on meshes, in their units."""

    def by_qr(self, point: RowPoint) -> Form:
        return self.best_form()(self, point) if self.is_piecewise else super().by_qr(point)


class Sparse(Form):
    """Under MPI each rank has all of r, but forms and factors only the part of A that is on its own cells."""

    name = "sparse"
    advice = SPARSE_ADVICE
    objective: SparseObjective

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        return objective.is_piecewise and not square

    @staticmethod
    def floats(objective: RowObjective) -> float:
        """This is a lower bound. The plan has the true figure, which is checked before anything is factored."""
        return LIVE_VECTORS * objective.rows

    def __init__(self, objective: RowObjective, point: RowPoint, mu: float | None = None, l2: bool = False) -> None:
        super().__init__(objective, point, mu, l2)
        self._held = self.hold_blocks()
        self._without_mesh = [index for index, model in enumerate(self.layout.models) if not model.meshed]

    def placed_tiles(self) -> list[PlacedTiles]:
        all_tiles, start = [], 0
        for block in self._held:
            check_deadline()
            for index, tangents in block.parts:
                if index in self.layout.meshed:
                    all_tiles += [PlacedTiles(index, start, tiles) for tiles in cast(Any, tangents).tiles()]
            if self._without_mesh:
                all_tiles.append(PlacedTiles(SHARED_COLUMNS, start, self._in_shared_columns(block)))
            start += block.count
        return all_tiles

    def _in_shared_columns(self, block: Block) -> Tiles:
        xp = self.backend.xp
        matrices = [xp.empty((self.layout.models[index].size, block.count)) for index in self._without_mesh]
        for index, matrix in zip(self._without_mesh, matrices, strict=True):
            block.fill(matrix, index, slice(0, len(matrix)), self.backend)
        return Tiles.one(0, np.arange(block.count), xp.concatenate(matrices))

    @cached_property
    def _tiled(self) -> TiledMatrix:
        cache = self.objective.cache
        cache.factor = None  # it is the largest thing in memory
        all_tiles = self.placed_tiles()
        if self._l2:
            return TiledMatrix(Pattern(self.layout, all_tiles, self.backend, self.communicator.team), all_tiles)
        cache.pattern = cache.pattern or Pattern(self.layout, all_tiles, self.backend, self.communicator.team)
        return TiledMatrix(cache.pattern, all_tiles)

    def _squared_norms(self) -> Array:
        return self._tiled.squares

    def length_of(self, step: Array) -> float:
        length = self.objective.change_of_fields(step)
        if self._without_mesh:
            length = hypot(length, self.objective.norm(step * (1 - self.objective.amplitudes) / self.sizes))
        return length

    def last_factor(self) -> "SparseFactor | None":
        """Return the objective's last factor, at whichever point it was taken, if it had next to no damping."""
        upper = self.objective.cache.factor
        return upper and SparseFactor(self, upper)

    def factor(self, damping: Array) -> "SparseFactor":
        self.objective.cache.factor = None
        upper = multifrontal_factor(self._tiled, damping)
        if self.communicator.agree(float((damping / self.units).max()) < _UNDAMPED):
            self.objective.cache.factor = upper
        return SparseFactor(self, upper)


class SparseFactor(NamedTuple):
    form: Sparse
    upper: Multifrontal

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        """The step is not refined, as Newton's rule solves again for what it leaves."""
        form = self.form
        if residual is None:
            slope = 0 * form.point.theta if remainder is None else remainder
        else:
            slope = form.gradient_for(residual, remainder)
        return form.communicator.agree_on_array(-self.inverse_times(slope), form.backend)

    def inverse_times(self, right: Array) -> Array:
        return self.upper.inverse_times(right)

    def leverage(self, rows: Array) -> float:
        solved = self.upper.forward(rows.T)
        return self.form.objective.dot(solved, solved)


class Collocated(Sparse):
    """A has as many rows as columns. Unless it is singular, its own LU factors give Newton's step, undamped."""

    @staticmethod
    def suits(objective: RowObjective, square: bool) -> bool:
        return objective.is_square and not square

    @cached_property
    def _matrix(self) -> Any:
        from .square import host_matrix

        return host_matrix(self.placed_tiles(), self.layout, self.objective.rows, self.backend)

    @cached_property
    def _column_squares(self) -> Array:
        return self.backend.asarray(self._matrix.power(2).sum(axis=0))

    def _squared_norms(self) -> Array:
        return self._column_squares

    def exact_factor(self) -> "ExactFactor | None":
        from .square import LU

        factors = LU.of(self._matrix)
        return ExactFactor(self, factors) if self.communicator.agree(bool(factors)) and factors else None


class ExactFactor(NamedTuple):
    form: Collocated
    factors: "LU"

    def solve(self, residual: Array | None, remainder: Array | None) -> Array:
        backend, communicator = self.form.backend, self.form.communicator
        right = np.zeros(self.form.layout.size)
        if residual is not None:
            right += backend.to_host(residual)
        if remainder is not None:
            right += self.factors.solve_transposed(backend.to_host(remainder))
        return communicator.agree_on_array(backend.asarray(-self.factors.solve(right)), backend)
