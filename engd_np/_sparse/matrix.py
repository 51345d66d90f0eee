"""A matrix that comes in dense tiles, gathered into the leaves of its factorisation."""

from collections.abc import Sequence
from functools import cached_property

from .._backend import Array, Indices, slots_of
from .._deadline import check_deadline
from .pattern import SHARED_COLUMNS, Pattern, PlacedTiles
from .storage import Storage


class TiledMatrix:
    """Under MPI a rank holds only its own leaves, and only a whole matrix has products."""

    def __init__(self, pattern: Pattern, all_tiles: Sequence[PlacedTiles]) -> None:
        self.pattern = pattern
        self.backend = backend = pattern.backend
        self._schedule = schedule = pattern.schedule

        self.shared = backend.xp.zeros((len(schedule.shared), pattern.rows + 1))
        """Aᵀ in the shared columns, with a spare zero after the rows."""
        storage = Storage(schedule.shapes_of_leaves, backend)
        self.leaves = dict(zip(schedule.leaves, storage.stacks, strict=True))
        """For each batch of leaves: Aᵀ in each group's columns and rows."""
        for placed in all_tiles:
            check_deadline()
            if placed.model == SHARED_COLUMNS:
                (matrix,) = placed.tiles.matrices()
                self.shared[:, placed.first_row : placed.first_row + matrix.shape[1]] = matrix
            elif scatter := pattern.scatter(placed):
                scatter.add(storage, placed.tiles.matrices(scatter.chosen))

    @cached_property
    def squares(self) -> Array:
        """The squared norm of each column of A."""
        xp, schedule = self.backend.xp, self._schedule
        squares = xp.zeros(schedule.size + 1)
        for index, leaves in self.leaves.items():
            check_deadline()
            squares[schedule.places[index].pivots] = xp.einsum("kij,kij->ki", leaves, leaves)
        squares = self.pattern.team.sum(squares[:-1], self.backend)
        if len(self.shared):
            squares[schedule.shared] = (self.shared * self.shared).sum(axis=1)
        return squares

    @cached_property
    def _slots_of_parts(self) -> Indices:
        """Where each part is, if the rows of all leaves are laid end to end."""
        return slots_of((rows.parts for rows in self._schedule.leaves.values()), len(self.pattern.parts.rows))

    def jvp(self, step: Array) -> Array:
        """Return A·step."""
        backend, schedule, parts = self.backend, self._schedule, self.pattern.parts
        steps = backend.with_spare(step.reshape(len(step), -1))
        products = (
            backend.matmul_each(leaves.transpose(0, 2, 1), steps[schedule.places[index].pivots])
            for index, leaves in self.leaves.items()
        )
        in_slots = backend.xp.concatenate([product.reshape(-1, steps.shape[1]) for product in products])
        result = in_slots[self._slots_of_parts[parts.is_first]]
        backend.add_at(result, parts.rows[~parts.is_first], in_slots[self._slots_of_parts[~parts.is_first]])
        if len(self.shared):
            result += self.shared[:, :-1].T @ steps[schedule.shared]
        return result.reshape(-1, *step.shape[1:])

    def vjp(self, right: Array) -> Array:
        """Return Aᵀ·right."""
        backend, schedule = self.backend, self._schedule
        rights = backend.with_spare(right.reshape(len(right), -1))
        result = backend.xp.empty((schedule.size + 1, rights.shape[1]))
        for index, leaves in self.leaves.items():
            result[schedule.places[index].pivots] = backend.matmul_each(leaves, rights[schedule.leaves[index].rows])
        if len(self.shared):
            result[schedule.shared] = self.shared @ rights
        return result[:-1].reshape(-1, *right.shape[1:])
