"""Plain functions at one θ: their energy, gradient and rows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import isfinite, sqrt
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from .._autodiff import NOBODY, Hessian, Jacobian, Partition, Parts, RecordedCall, Seed, Tape, compact, dense_parts
from .._backend import EPS, SOLVE_ROUNDING, Array
from .._core import Point
from .._counting import count
from .._deadline import check_deadline
from .._linalg import CHUNK_FLOATS, Block, RowObjective, RowPoint, chunk_rows

_PROJECTION_COPIES = 5
"""A functional that couples the tangents needs them, Q, its products and the modes."""


class Functions(NamedTuple):
    model: Callable[[Array], Any]
    jacobian: Callable[[Array], Array] | None
    """It is None where autograd supplies the tangents."""
    shape: tuple[int, ...]
    functional: Callable[[Array], Any] | None = None
    partition: Partition | None = None
    """The blocks of its second derivative at the start."""

    def of_vector(self, rho: Array) -> Any:
        """Return the functional of the model's values, which are given as a vector."""
        assert self.functional
        return self.functional(anp.reshape(rho, self.shape))


class FunctionPoint(RowPoint):
    def __init__(self, objective: RowObjective, functions: Functions, theta: Array) -> None:
        self.objective = objective
        self.backend = objective.backend
        self.theta = theta
        self._functions = functions
        check_deadline()
        count("energies")
        with self.backend.guard():
            rho = self.backend.asarray(functions.model(theta))
        if rho.shape != functions.shape:
            raise ValueError(f"the model's values had the shape {functions.shape}, and now have {rho.shape}")
        self.rho = rho.ravel().copy()  # the user may fill one array again and again

    def _jacobian(self) -> Jacobian:
        """Each use records anew, as a tape is several times larger than the parts that come of it."""
        tape = Tape(self._functions.model, self.theta, self.backend)
        return Jacobian.of(tape, tape.outputs[0], self._functions.shape)

    @cached_property
    def _tangents(self) -> Parts:
        given = self._functions.jacobian
        return dense_parts(given(self.theta), self.backend) if given else self._jacobian().parts

    @property
    def residual(self) -> Array:
        return self.rho

    def jvp(self, step: Array) -> Array:
        return self._tangents.jvp(step)

    def vjp(self, weights: Array) -> Array:
        return self._tangents.vjp(weights)

    def _gradient(self, weights: Array) -> Array:
        """Take one reverse pass, which costs less than the tangents that many products share."""
        count("gradients")
        return self._tangents.vjp(weights) if self._functions.jacobian else self._jacobian().gradient(weights)

    def _in_blocks(self, rows: Parts, residual: Array, remainder: Array | None = None) -> Iterator[Block]:
        stride = chunk_rows(rows.size)
        for start in range(0, rows.count, stride):
            check_deadline()
            some = rows if stride >= rows.count else rows.rows(start, start + stride)
            yield Block(some.count, [(0, some)], residual[start : start + stride], None if start else remainder)

    def tangent_matrix(self) -> Array:
        return self._tangents.formed()

    def l2_blocks(self) -> Iterator[Block]:
        return self._in_blocks(self._tangents.scaled(len(self.rho) ** -0.5), 0 * self.rho)


class SquaresPoint(FunctionPoint):
    def __init__(self, objective: RowObjective, functions: Functions, theta: Array) -> None:
        super().__init__(objective, functions, theta)
        self.energy = float((self.rho * self.rho).sum() / 2)
        self.residual_norm = sqrt(2 * self.energy)

    def gradient(self) -> Array:
        return self._gradient(self.rho)

    def blocks(self) -> Iterator[Block]:
        return self._in_blocks(self._tangents, self.rho)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, SquaresPoint)
        return trial.rho - self.rho


class _Modes(NamedTuple):
    """Eigenvalues and eigenvectors of f″, for a stack of blocks of one size."""

    members: Any
    values: Array
    vectors: Array
    """[block, member, mode]."""

    def components(self, vector: Array) -> Array:
        """Return those of a vector over ρ, mode by mode."""
        return (self.vectors * vector[self.members][:, :, None]).sum(axis=1).T.ravel()


class FunctionalPoint(FunctionPoint):
    """With f″ = V·Λ·Vᵀ and tangents T, the rows are A = √|Λ|·VᵀT, so the condition number of T is not squared.

    Where f″ is block diagonal, each block has its own V. Otherwise, V is that of f″ within the span of T.
    """

    def __init__(self, objective: RowObjective, functions: Functions, theta: Array) -> None:
        super().__init__(objective, functions, theta)
        with self.backend.guard():
            self.energy = float(functions.of_vector(self.rho))
        self.other_size = abs(self.energy)
        self.residual_norm = sqrt(2 * self.other_size) if isfinite(self.energy) else self.energy

    @cached_property
    def _hessian(self) -> Hessian:
        return Hessian.at(self._functions.of_vector, self.rho, self.backend)

    def gradient(self) -> Array:
        return self._gradient(self._hessian.slope)

    @cached_property
    def _by_blocks(self) -> list[_Modes] | None:
        """The modes of f″, if it is block diagonal."""
        partition = self._functions.partition
        blocks = partition and self._hessian.blocks(partition)
        if partition and not blocks:  # another branch may couple other entries
            partition = self._hessian.partition(len(self.theta))
            blocks = partition and self._hessian.blocks(partition)
        if not (partition and blocks):
            return None
        found = []
        for members, stack in zip(partition, blocks, strict=True):
            is_diagonal = stack.shape[1] == 1
            values, vectors = (stack[:, 0], 0 * stack + 1) if is_diagonal else self.backend.eigh_of_each(stack)
            found.append(_Modes(members, values, vectors))
        return found

    @cached_property
    def _projected(self) -> tuple[_Modes, Array]:
        """The modes in the tangent space, and the tangents in their basis."""
        backend, tangents = self.backend, self._tangents
        what = f"a functional that couples {tangents.count:,} values, with {tangents.size:,} parameters,"
        backend.require(_PROJECTION_COPIES * tangents.count * tangents.size, what, "write it as a sum over samples")
        basis, upper = backend.qr(tangents.formed().T)
        middle = backend.matmul(backend.xp.stack([self._hessian.times(column) for column in basis.T]), basis)
        if bool(backend.xp.isfinite(middle).all()):
            values, vectors = backend.eigh(middle)
        else:  # NaN rows tell the solver so
            values, vectors = middle.diagonal() * np.nan, backend.xp.eye(len(middle))
        modes = _Modes(np.arange(len(self.rho))[None], values[None], backend.matmul(basis, vectors)[None])
        return modes, backend.matmul(upper.T, vectors)

    @cached_property
    def _is_projected(self) -> bool:
        """Negative curvature at some samples may be outweighed at others, and a small model's order 2 rests on that."""
        if self._by_blocks is None:
            return True
        is_affordable = len(self.rho) * len(self.theta) <= CHUNK_FLOATS and not self.objective.is_redundant
        return is_affordable and _is_indefinite(self._by_blocks)

    @cached_property
    def _modes(self) -> list[_Modes]:
        return [self._projected[0]] if self._is_projected or not self._by_blocks else self._by_blocks

    def _components(self, vector: Array) -> Array:
        return self.backend.xp.concatenate([modes.components(vector) for modes in self._modes])

    @cached_property
    def _roots(self) -> Array:
        xp = self.backend.xp
        return xp.sqrt(abs(xp.concatenate([modes.values.T.ravel() for modes in self._modes])))

    def _seeds(self, output: RecordedCall | None) -> Iterator[Seed]:
        """Yield one for each place in a block."""
        xp, shape = self.backend.xp, self._functions.shape
        for place in range(self._modes[-1].members.shape[1]):
            weights, owners = xp.zeros(len(self.rho)), np.full(len(self.rho), NOBODY)
            start = 0
            for members, values, vectors in self._modes:
                if place < members.shape[1]:
                    weights[members] = vectors[:, :, place] * xp.sqrt(abs(values[:, place : place + 1]))
                    owners[members] = start + place * len(members) + np.arange(len(members))[:, None]
                start += members.size
            yield Seed(output, weights.reshape(shape), compact(owners.reshape(shape)))

    @cached_property
    def _rows(self) -> tuple[Parts, Array, Array]:
        """A, r and g₀. Where f″ vanishes, f′ can't be written as a part of Aᵀr."""
        xp, roots = self.backend.xp, self._roots
        slope = self._components(self._hessian.slope)
        is_curved = roots > sqrt(EPS) * roots.max()
        residual = xp.where(is_curved, slope / xp.where(is_curved, roots, 1.0), 0.0)
        flat = xp.where(is_curved, 0.0, slope)
        if self._is_projected:
            tangents = self._projected[1]
            return dense_parts(tangents * roots, self.backend), residual, self.backend.matmul(tangents, flat)

        weights, start = xp.zeros(len(self.rho)), 0
        for members, _, vectors in self._modes:
            by_block = flat[start : start + members.size].reshape(members.shape[::-1]).T
            weights[members] = (vectors * by_block[:, None]).sum(axis=2)
            start += members.size
        tape = Tape(self._functions.model, self.theta, self.backend)
        remainder = Jacobian.of(tape, tape.outputs[0], self._functions.shape).gradient(weights)
        return Jacobian(tape, list(self._seeds(tape.outputs[0])), len(self.rho)).parts, residual, remainder

    def blocks(self) -> Iterator[Block]:
        return self._in_blocks(*self._rows)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, FunctionalPoint)
        return self._roots * self._components(trial.rho - self.rho)

    def indefinite_gram(self) -> Array | None:
        if self._by_blocks and not _is_indefinite(self._by_blocks):
            return None
        modes, tangents = self._projected
        return self.backend.matmul(tangents * modes.values[0], tangents.T) if _is_indefinite([modes]) else None


def _is_indefinite(groups: list[_Modes]) -> bool:
    """Return whether an eigenvalue is negative, beyond their rounding errors."""
    largest = max(float(abs(modes.values).max()) for modes in groups)
    return any(float(modes.values.min()) < -SOLVE_ROUNDING * largest for modes in groups)
