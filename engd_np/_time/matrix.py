"""The one matrix in space of a window: the rows of an implicit Euler step, with their factorisation.

With ∂/∂t replaced by a number σ, and the partials frozen, the weighted rows are a matrix A = QR. It need only be near
a window's own, so in a plane or in space it serves one window after another.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._backend import SOLVE_ROUNDING, Array, HostArray
from .._cells.basis import Basis, CellTangents
from .._cells.projection import RANK_TOLERANCE
from .._geometry import SPACE
from .._models import Orders
from .._sparse.matrix import TiledMatrix
from .._sparse.multifrontal import multifrontal_factor
from .._sparse.pattern import Pattern, PlacedTiles
from .linearised import Coupling, WindowEquation
from .row_scales import RowScales, frozen
from .rows import SpatialRows

_GROUP = 64
"""Neighbouring cells are eliminated together until they have so many coefficients, as a front has its overhead."""
_MOST_FACTOR = 1.4
"""If σ or a field's size is off by this factor, GMRES takes about a tenth longer. That is less than factoring."""
_MOST_DRIFT = 0.1
"""A frozen partial may be off by this share of its row's size."""


@dataclass(frozen=True)
class _FieldBlock:
    """One field's tangents at one set of points, in some rows of A."""

    field: int
    rows: slice
    tangents: CellTangents
    is_integral: bool

    @cached_property
    def tester(self) -> Callable[[Array], Array]:
        """The product with its transpose, from its rows × nodes to its field's coefficients × nodes."""
        at_points = self.tangents.tester()
        if not self.is_integral:
            return at_points
        basis = self.tangents.basis
        sums = at_points(basis.backend.xp.ones((len(basis.cells), 1)))
        return lambda rows: sums * rows

    def placed_tiles(self) -> Iterator[PlacedTiles]:
        for tiles in self.tangents.tiles():
            yield PlacedTiles(self.field, self.rows.start, tiles.summed() if self.is_integral else tiles)


class EulerMatrix:
    """Its partials are those of the last evaluation of the `equations`, and `sizes` are the fields'."""

    def __init__(self, space: SpatialRows, equations: Sequence[WindowEquation], shift: float, sizes: HostArray) -> None:
        self._backend = backend = space.backend
        self._layout = space.layout
        self._sizes = sizes
        self.shift = shift
        self.scales = RowScales(space, equations, shift, sizes)
        self.weights = backend.asarray(np.concatenate(self.scales.weights))
        ends = accumulate(map(len, self.scales.weights), initial=0)
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        """The rows of each equation."""
        self.frozen = [[frozen(one, equation.shape[1]) for one in equation.couplings()] for equation in equations]

        self._parts = [part for pair in zip(self.spans, self.frozen, strict=True) for part in self._parts_of(*pair)]
        all_tiles = [placed for part in self._parts for placed in part.placed_tiles()]
        space.pattern = space.pattern or Pattern(space.layout, all_tiles, backend, least_columns=_GROUP)
        self._matrix = TiledMatrix(space.pattern, all_tiles)
        norms = backend.xp.sqrt(self._matrix.squares)
        dampings = backend.asarray(np.where(space.is_cut, RANK_TOLERANCE, SOLVE_ROUNDING))
        self._damping = dampings * backend.xp.where(norms > 0, norms, 1.0)
        # In three dimensions the degrees are low, and R, which only preconditions, takes most of the time.
        may_square = space.evolution.dimension == SPACE and not space.is_cut.any()
        self.upper = multifrontal_factor(self._matrix, self._damping, may_square)

    def _parts_of(self, rows: slice, couplings: Sequence[Coupling]) -> Iterator[_FieldBlock]:
        """Yield one equation's part of A."""
        weights = self.weights[rows]
        by_place: dict[tuple[int, Basis, bool], dict[Orders, Any]] = defaultdict(dict)
        for (field, _, order, table), first, outer in couplings:
            if outer is None or len(weights) == 1:
                adjoints = by_place[field, table.basis, outer is not None]
                factors = first * self.shift**order * weights * (1.0 if outer is None else outer)
                adjoints[table.orders] = adjoints.get(table.orders, 0.0) + factors
        for (field, basis, is_integral), adjoints in by_place.items():
            yield _FieldBlock(field, rows, CellTangents(basis, adjoints), is_integral)

    def serves(self, equations: Sequence[WindowEquation], shift: float, sizes: HostArray) -> bool:
        """Return whether it is near enough to the matrix that these would make."""
        factors = np.append(sizes / self._sizes, shift / self.shift)
        if not (abs(np.log(factors)) < np.log(_MOST_FACTOR)).all():
            return False
        for index, (equation, kept) in enumerate(zip(equations, self.frozen, strict=True)):
            for coupling, old in zip(equation.couplings(), kept, strict=True):
                if coupling.outer is not None:  # an integral has no share in each row by which to judge it
                    return False
                drift = Coupling(old.leaf, frozen(coupling, equation.shape[1]).partial - old.partial)
                if not self.scales.share_of(index, drift, self.shift, self._backend) <= _MOST_DRIFT:
                    return False
        return True

    def tested(self, rows: Array, fields: HostArray | None = None) -> Array:
        """Return Qᵀr at each node, as columns. The damping's rows hold the `fields`, so unseen modes can't build up."""
        slope = self._matrix.vjp(rows.T)
        if fields is not None:
            slope = slope + (self._backend.asarray(fields) * self._damping**2).T
        return self.upper.forward(slope)

    def tested_in(self, spans: Sequence[slice], rows: Array) -> Array:
        """Return `tested` for rows that are zero outside some of the spans. That needs no pass through all of A."""
        slope = self._backend.xp.zeros((self._layout.size, len(rows)))
        for part in self._parts:
            if part.rows in spans:
                slope[self._layout.spans[part.field]] += part.tester(rows[:, part.rows].T)
        return self.upper.forward(slope)
