"""One term on one run of points: its energy, gradient and rows."""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import Any

from .._backend import Array, Backend
from .._language import ZERO, Expression
from .._linalg import Block
from .sampling import Evaluation


class ResidualRows:
    """The rows √weight·(e + multiplier) of a `Residual`."""

    def __init__(self, values: Evaluation, roots: Array, multiplier: Array | None) -> None:
        self.values = values
        self._roots = roots
        self.state = roots * (values.result if multiplier is None else values.result + multiplier)
        self.energy = self.size = (self.state * self.state).sum() / 2

    def blocks(self) -> Iterator[Block]:
        yield Block(len(self.state), self.values.tangents(self._roots), self.state)

    def gradient(self) -> Array:
        context = self.values.sampled.context
        return next(self.blocks()).vjp(self.state, context.layout, context.backend)

    def change(self, trial_state: Array) -> Array:
        return trial_state - self.state


def _roots(matrices: Array, backend: Backend) -> Array:
    """Return the columns of L, where LLᵀ is the positive part of each matrix. The last axis counts the matrices."""
    xp = backend.xp
    if len(matrices) == 1:
        return xp.sqrt(xp.maximum(matrices, 0.0))

    # The leaves differ in their units, so the eigenvalues are those of a unit diagonal.
    diagonal = xp.sqrt(abs(xp.stack([matrices[index, index] for index in range(len(matrices))])))
    # A leaf with no curvature of its own takes its unit from those that it is coupled to.
    coupled = (abs(matrices) / xp.where(diagonal > 0, diagonal, inf)).max(axis=1)
    units = xp.where(diagonal > 0, diagonal, xp.where(coupled > 0, coupled, 1.0))
    scaled = (matrices / units / units[:, None]).transpose(2, 0, 1)
    eigenvalues, vectors = backend.eigh_of_each(xp.where(xp.isfinite(scaled), scaled, 0.0))
    return (vectors * xp.sqrt(xp.maximum(eigenvalues, 0.0))[:, None]).transpose(2, 1, 0) * units


class EnergyBatch:
    """Σ w·e(leaves). With ∂²e/∂leaves² = LLᵀ at each point, its rows are √w·Lᵀ·∂leaves/∂θ."""

    def __init__(self, values: Evaluation, measure: Array) -> None:
        self.values = values
        self.state = values.leaves
        self._measure = measure
        weighted = measure * values.result
        self.energy = weighted.sum()
        self.size = abs(weighted).sum()

    @cached_property
    def _factor(self) -> list[dict[Expression, Array]]:
        """The columns of √w·L, without the negative curvature."""
        program, xp = self.values.sampled.program, self.values.backend.xp
        hessian, columns = self.values.second_partials, []
        for group in curved_groups(program.second_partials):
            leaves = [program.leaves[index] for index in group]
            matrices = xp.stack([xp.stack([self._measure * hessian[i][j] for j in group]) for i in group])
            columns += [dict(zip(leaves, column, strict=True)) for column in _roots(matrices, self.values.backend)]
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
        """Return the negative curvature that its rows leave out, times a direction in θ."""
        values, layout, backend = self.values, self.values.sampled.context.layout, self.values.backend
        leaves = values.sampled.program.leaves
        ones = backend.xp.ones(len(self._measure))

        def rows_for(factors: dict[Expression, Array]) -> Block:
            return Block(len(ones), values.leaf_tangents(factors), ones)

        moves = {leaf: rows_for({leaf: ones}).jvp(direction, layout, backend) for leaf in leaves}
        forces = {
            leaf: self._measure * sum(entry * moves[other] for other, entry in zip(leaves, row, strict=True))
            for leaf, row in zip(leaves, values.second_partials, strict=True)
        }
        for column in self._factor:
            along = sum(entry * moves[leaf] for leaf, entry in column.items())
            forces |= {leaf: forces[leaf] - entry * along for leaf, entry in column.items()}
        return rows_for(forces).vjp(ones, layout, backend)

    def change(self, trial_state: Any) -> Array:
        xp, leaves = self.values.backend.xp, self.values.sampled.program.leaves
        moves = {leaf: new - old for leaf, new, old in zip(leaves, trial_state, self.state, strict=True)}
        zeros = xp.zeros(len(self._measure))
        return xp.concatenate(
            [sum((entry * moves[leaf] for leaf, entry in column.items()), zeros) for column in self._factor or [{}]]
        )


def curved_groups(curvatures: list[list[Expression]]) -> list[list[int]]:
    """Return the diagonal blocks of a pointwise Hessian that are not identically zero."""
    groups: list[set[int]] = []
    for index, row in enumerate(curvatures):
        if linked := {other for other, entry in enumerate(row) if entry is not ZERO}:
            linked = linked.union({index}, *(group for group in groups if group & (linked | {index})))
            groups = [group for group in groups if not group & linked] + [linked]
    return [sorted(group) for group in groups]
