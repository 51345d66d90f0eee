"""One term on one run of points: its energy, gradient and rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from .._backend import Array
from .._language import ZERO, Expression
from .._linalg import Block
from .sampling import Evaluation


class Batch:
    """The rows √weight·(e + multiplier) of a `Residual`."""

    def __init__(self, values: Evaluation, roots: Array, multiplier: Array | None) -> None:
        self.values, self._roots = values, roots
        self.state = roots * (values.result if multiplier is None else values.result + multiplier)
        self.energy = self.size = (self.state * self.state).sum() / 2

    def blocks(self) -> Iterator[Block]:
        yield Block(len(self.state), self.values.tangents(self._roots), self.state)

    def gradient(self) -> Array:
        context = self.values.sampled.context
        return next(self.blocks()).vjp(self.state, context.layout, context.backend)

    def change(self, trial_state: Array) -> Array:
        return trial_state - self.state


class EnergyBatch:
    """Σ w·e(leaves). With ∂²e/∂leaves² = LLᵀ at each point, its rows are √w·Lᵀ·∂leaves/∂θ."""

    def __init__(self, values: Evaluation, measure: Array) -> None:
        self.values, self._measure = values, measure
        self.state = values.leaves
        weighted = measure * values.result
        self.energy, self.size = weighted.sum(), abs(weighted).sum()

    @cached_property
    def _factor(self) -> list[dict[Expression, Array]]:
        """The columns of √w·L, without the negative curvature."""
        program, xp = self.values.sampled.program, self.values.backend.xp
        hessian, columns = self.values.second_partials, []
        for group in curved_groups(program.second_partials):
            leaves = [program.leaves[index] for index in group]
            matrix = xp.stack([xp.stack([self._measure * hessian[i][j] for j in group]) for i in group])
            if len(group) == 1:
                columns.append({leaves[0]: xp.sqrt(xp.maximum(matrix[0, 0], 0.0))})
                continue
            # The leaves differ in their units, so the eigenvalues are those of a unit diagonal.
            diagonal = xp.sqrt(abs(xp.stack([matrix[i, i] for i in range(len(group))])))
            units = xp.where(diagonal > 0, diagonal, 1.0)
            scaled = (matrix / units / units[:, None]).transpose(2, 0, 1)
            eigenvalues, vectors = self.values.backend.eigh_of_each(xp.where(xp.isfinite(scaled), scaled, 0.0))
            factor = (vectors * xp.sqrt(xp.maximum(eigenvalues, 0.0))[:, None]).transpose(2, 1, 0) * units
            columns += [dict(zip(leaves, column, strict=True)) for column in factor]
        return columns

    def blocks(self) -> Iterator[Block]:
        zeros = self.values.backend.xp.zeros(len(self._measure))
        for index, column in enumerate(self._factor or [{}]):
            yield Block(len(zeros), self.values.leaf_tangents(column), zeros, None if index else self.gradient())

    def gradient(self) -> Array:
        context = self.values.sampled.context
        block = Block(len(self._measure), self.values.tangents(self._measure), self._measure)
        return block.vjp(context.backend.xp.ones(block.count), context.layout, context.backend)

    def dropped(self, direction: Array) -> Array:
        """The negative curvature that its rows leave out, times a direction in θ."""
        values, context = self.values, self.values.sampled.context
        ones = context.backend.xp.ones(len(self._measure))
        leaves = values.sampled.program.leaves
        place = context.layout, context.backend
        moves = {
            leaf: Block(len(ones), values.leaf_tangents({leaf: ones}), ones).jvp(direction, *place) for leaf in leaves
        }
        forces = {
            leaf: self._measure * sum(entry * moves[other] for other, entry in zip(leaves, row, strict=True))
            for leaf, row in zip(leaves, values.second_partials, strict=True)
        }
        for column in self._factor:
            along = sum(entry * moves[leaf] for leaf, entry in column.items())
            forces |= {leaf: forces[leaf] - entry * along for leaf, entry in column.items()}
        return Block(len(ones), values.leaf_tangents(forces), ones).vjp(ones, *place)

    def change(self, trial_state: Any) -> Array:
        xp, leaves = self.values.backend.xp, self.values.sampled.program.leaves
        moves = {leaf: new - old for leaf, new, old in zip(leaves, trial_state, self.state, strict=True)}
        zeros = xp.zeros(len(self._measure))
        return xp.concatenate(
            [sum((entry * moves[leaf] for leaf, entry in column.items()), zeros) for column in self._factor or [{}]]
        )


def curved_groups(curvatures: list[list[Expression]]) -> list[list[int]]:
    """The diagonal blocks of a pointwise Hessian that are not identically zero."""
    groups: list[set[int]] = []
    for index, row in enumerate(curvatures):
        if linked := {other for other, entry in enumerate(row) if entry is not ZERO}:
            linked = linked.union({index}, *(group for group in groups if group & (linked | {index})))
            groups = [group for group in groups if not group & linked] + [linked]
    return [sorted(group) for group in groups]
