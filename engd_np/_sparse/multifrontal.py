"""A multifrontal QR factorisation, batch after batch of fronts.

It keeps no Q. In the plane, n cells cost about n^1.5 in time and n·log n in memory. Under MPI, each rank factors the
subtrees of its own cells, and all factor the few fronts that join those.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from .._backend import PADDING, Array
from .._deadline import check_deadline
from .matrix import TiledMatrix
from .pattern import Pattern
from .storage import Storage


class _Rows(NamedTuple):
    """The rows of R that one batch has made, transposed."""

    lowers: Array
    """Their triangles."""
    rest: Array
    """Their entries in the border and in the shared columns."""


def _set_diagonals(stack: Array, diagonals: Array) -> None:
    """Set the first entries on the diagonal of each matrix."""
    step = stack.shape[1] + 1
    stack.reshape(len(stack), -1)[:, : diagonals.shape[1] * step : step] = diagonals


class _Elimination:
    """A factorisation under way."""

    def __init__(self, matrix: TiledMatrix, damping: Array) -> None:
        self._matrix = matrix
        self._backend = matrix.backend
        self._schedule = schedule = matrix.pattern.schedule
        self._damping = self._backend.xp.concatenate([damping, self._backend.xp.ones(1)])
        indices = schedule.own + schedule.joint
        batches, shared = [schedule.batches[index] for index in indices], len(schedule.shared)
        lowers = Storage([(len(one.members), one.pivots, one.pivots) for one in batches], self._backend)
        rests = Storage([(len(one.members), one.border + shared, one.pivots) for one in batches], self._backend)
        self.rows = dict(zip(indices, map(_Rows, lowers.stacks, rests.stacks), strict=True))
        self.waiting: dict[int, Array] = {}
        """The triangles that each batch leaves to its parents."""
        self.in_shared: list[Array] = []
        """The rows that have entries only in the shared columns, transposed."""
        self._last_uses = {one.source: index for index, inflows in schedule.inflows.items() for one in inflows}

    def _leaves(self, index: int, size: int) -> Array:
        backend, xp, shared = self._backend, self._backend.xp, self._matrix.shared
        leaves, rows = self._matrix.leaves[index], self._schedule.leaves[index]
        count, pivots, _ = leaves.shape
        own = self.rows[index].lowers
        _set_diagonals(own, self._damping[self._schedule.places[index].pivots])
        backend.absorb_each(own, leaves[:, :, : rows.inner])
        if size == pivots:
            return own

        lowers = xp.zeros((count, size, size))
        lowers[:, :pivots, :pivots] = own
        vectors = xp.zeros((count, size, rows.scales.shape[2]))
        xp.multiply(leaves[:, :, rows.inner :], rows.scales, out=vectors[:, :pivots])
        vectors[rows.link_places] = rows.link_entries
        if len(shared):
            vectors[:, -len(shared) :] = shared[:, rows.rows].transpose(1, 0, 2) * (rows.is_first * rows.scales)
        backend.absorb_each(lowers, vectors)
        return lowers

    def _merged(self, index: int, size: int) -> Array:
        schedule, batch = self._schedule, self._schedule.batches[index]
        storage = Storage([(len(batch.members), size, size)] * 2, self._backend)
        lowers, displaced = storage.stacks
        _set_diagonals(lowers, (schedule.places[index].pivots == PADDING) * 1.0)
        for source, scatter in schedule.inflows[index]:
            scatter.add(storage, self.waiting[source][scatter.chosen])
            if self._last_uses[source] == index:
                del self.waiting[source]
        self._backend.absorb_each(lowers, displaced[:, :, : batch.pivots], staggered=batch.pivots)
        return lowers

    def eliminate(self, batches: Iterable[int]) -> None:
        shared = len(self._schedule.shared)
        for index in batches:
            check_deadline()
            batch = self._schedule.batches[index]
            pivots, border = batch.pivots, batch.border
            size = pivots + border + shared
            lowers = self._leaves(index, size) if batch.is_leaf else self._merged(index, size)
            self.rows[index].lowers[...] = lowers[:, :pivots, :pivots]
            self.rows[index].rest[...] = lowers[:, pivots:, :pivots]
            if border:
                self.waiting[index] = lowers[:, pivots:, pivots:].copy()
            if shared:
                self.in_shared.append(lowers[:, -shared:, -shared:].transpose(1, 0, 2).copy().reshape(shared, -1))


def multifrontal_factor(matrix: TiledMatrix, damping: Array, may_square: bool = False) -> "Multifrontal":
    """Return R. Where A `may_square` its condition number, a single front takes Cholesky's, in a third of the time."""
    pattern, backend = matrix.pattern, matrix.backend
    schedule, team = pattern.schedule, pattern.team
    if may_square and len(schedule.batch_of) == 1 and not len(schedule.shared):
        whole = backend.cholesky(backend.gram(matrix.leaves[0][0]), damping[schedule.places[0].pivots[0]] ** 2)
        if whole is not None:
            return Multifrontal(pattern, {0: _Rows(whole.T[None], whole.T[None, :0])}, None)

    elimination = _Elimination(matrix, damping)
    elimination.eliminate(schedule.own)
    handed_over = [elimination.waiting[index] for index in schedule.handed_over if index in schedule.own]
    elimination.waiting = dict(zip(schedule.handed_over, team.gather_arrays(handed_over, backend), strict=True))
    elimination.in_shared = team.gather_arrays(elimination.in_shared, backend)
    elimination.eliminate(schedule.joint)
    if not len(schedule.shared):
        return Multifrontal(pattern, elimination.rows, None)
    last = backend.absorb(backend.xp.diag(damping[schedule.shared]).T, backend.xp.concatenate(elimination.in_shared, 1))
    return Multifrontal(pattern, elimination.rows, last)


class Multifrontal(NamedTuple):
    """R with the links, whose RᵀR has AᵀA + diag(damping²) as its Schur complement."""

    pattern: Pattern
    rows: dict[int, _Rows]
    last: Array | None
    """The triangle of the shared columns."""

    def inverse_times(self, right: Array) -> Array:
        """Return (AᵀA + diag(damping²))⁻¹·right."""
        return self.backward(self.forward(right))

    def _with_ends(self, right: Array) -> Array:
        """Return a matrix that begins with these rows, and has one for every end of a link and a spare one."""
        schedule = self.pattern.schedule
        values = self.pattern.backend.xp.zeros((schedule.size + 2 * schedule.links + 1, right.size // len(right)))
        values[: len(right)] = right.reshape(len(right), -1)
        return values

    def _only_in(self, values: Array, batches: Iterable[int]) -> Array:
        """Return the rows that these batches eliminate, and zeros in all others."""
        found = self.pattern.backend.xp.zeros(values.shape)
        for index in batches:
            pivots = self.pattern.schedule.places[index].pivots
            found[pivots] = values[pivots]
        return found

    def _forward(self, values: Array, batches: Iterable[int]) -> None:
        backend, schedule = self.pattern.backend, self.pattern.schedule
        for index in batches:
            (lowers, rest), batch, places = self.rows[index], schedule.batches[index], schedule.places[index]
            right = values[places.pivots] if batch.is_leaf else values[places.pivots] + values[places.twins]
            values[places.pivots] = solved = backend.solve_each(lowers, right, transposed=True)
            if rest.size:
                update = backend.matmul_each(rest, solved)
                values[places.ends] -= update[:, : batch.border]
                if self.last is not None:
                    values[schedule.shared] -= update[:, batch.border :].sum(axis=0)

    def _backward(self, values: Array, batches: Iterable[int]) -> None:
        backend, schedule = self.pattern.backend, self.pattern.schedule
        for index in batches:
            (lowers, rest), border, places = self.rows[index], schedule.batches[index].border, schedule.places[index]
            right = values[places.pivots]
            if border:
                right -= backend.matmul_each(rest[:, :border].transpose(0, 2, 1), values[places.border])
            if self.last is not None:
                right -= rest[:, border:].transpose(0, 2, 1) @ values[schedule.shared]
            values[places.pivots] = backend.solve_each(lowers, right)

    def forward(self, right: Array) -> Array:
        """Return R⁻ᵀ·right, with zeros for the links."""
        backend, schedule, team = self.pattern.backend, self.pattern.schedule, self.pattern.team
        values = self._with_ends(right)
        if team.size > 1:
            values = self._only_in(values, schedule.own)
            values[schedule.shared] = right.reshape(len(right), -1)[schedule.shared] * (team.rank == 0)
        self._forward(values, schedule.own)
        values = team.sum(values, backend)
        self._forward(values, schedule.joint)
        if self.last is not None:
            values[schedule.shared] = backend.solve_triangular(self.last, values[schedule.shared], transposed=True)
        return values[: schedule.size + schedule.links].reshape(-1, *right.shape[1:])

    def backward(self, right: Array) -> Array:
        """Return R⁻¹·right, without the links."""
        backend, schedule, team = self.pattern.backend, self.pattern.schedule, self.pattern.team
        values = self._with_ends(right)
        if self.last is not None:
            values[schedule.shared] = backend.solve_triangular(self.last, values[schedule.shared])
        self._backward(values, chain(reversed(schedule.joint), reversed(schedule.own)))
        if team.size > 1:
            own = self._only_in(values, schedule.own)
            own[schedule.shared] = values[schedule.shared] * (team.rank == 0)
            values = team.sum(own[: schedule.size], backend)
        return values[: schedule.size].reshape(-1, *right.shape[1:])
