"""What numerical code may ask of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .arrays import Array, HostArray, Indices, Namespace
from .stacks import alike

_FLOAT_BYTES = np.dtype(float).itemsize
_GIB = 2**30
_SURELY_FITS = 2**23
"""So many floats are not worth asking the system."""


class Backend(ABC):
    """An array namespace with its dense factorisations.

    A Jacobian J is always held transposed, one tangent vector to a row. That is
    LAPACK's own layout for J, and it keeps the points contiguous for ufuncs.
    """

    name: str
    xp: Namespace
    batch_floats: int
    """The working memory that one batch of points should take."""
    floats_per_call: int
    """So many numbers take as long as the calls that one more stack of matrices needs."""
    merge_squares: int
    """The square matrices that `merge` holds beside its two arguments."""

    @abstractmethod
    def asarray(self, values: Any) -> Array:
        """Move host values to the device."""

    @abstractmethod
    def indices(self, indices: Indices) -> Any:
        """Move indices to the device, so that using them needs no transfer."""

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """Copy an array to NumPy."""

    @abstractmethod
    def ufunc(self, function: Any) -> Any:
        """Return this library's version of a NumPy or SciPy ufunc."""

    @abstractmethod
    def guard(self) -> AbstractContextManager[object]:
        """Return a context for users' own functions, which explains what can't run here."""

    @abstractmethod
    def matmul(self, matrix: Array, other: Array) -> Array:
        """Return a matrix times a matrix or a vector."""

    @abstractmethod
    def outer_sum(self, left: Array, right: Array, out: Array) -> None:
        """out[i, j, n] = Σ_a left[a, i, n]·right[a, j, n]."""

    @abstractmethod
    def gram(self, vectors: Array, onto: Array | None = None, single: bool = False) -> Array:
        """Add vectors·vectorsᵀ to `onto`, in place. Only the upper triangle counts.

        With `single`, the product may be formed in single precision.
        """

    @abstractmethod
    def cholesky(self, gram: Array, diagonal: Array) -> Array | None:
        """Return upper R with RᵀR = gram + diag(diagonal), or None if there is none."""

    @abstractmethod
    def triangle(self, vectors: Array) -> Array:
        """Return square upper R with RᵀR = vectors·vectorsᵀ, by Householder QR."""

    @abstractmethod
    def merge(self, upper: Array, other: Array) -> Array:
        """Return the triangle of two triangles stacked on each other."""

    def absorb(self, upper: Array, vectors: Array) -> Array:
        """Return the triangle of a triangle, which it may overwrite, above the rows `vectors`ᵀ."""
        return self.triangle(self.xp.concatenate([upper.T, vectors], axis=1))

    @abstractmethod
    def solve_triangular(self, upper: Array, right: Array, transposed: bool = False) -> Array:
        """Return R⁻¹·right, or R⁻ᵀ·right."""

    @abstractmethod
    def add_once(self, total: Array, index: Any, values: Array) -> None:
        """total[index] += values, for vectors on the device. If an index repeats, its entry is of no use."""

    @abstractmethod
    def matmul_each(self, matrices: Array, others: Array) -> Array:
        """Return the products of two stacks."""

    @abstractmethod
    def absorb_each(self, lowers: Array, vectors: Array, staggered: int = 0) -> None:
        """`absorb` for stacks of Rᵀ, in place. If `staggered` counts the new rows, each starts a column further on."""

    @abstractmethod
    def solve_each(self, lowers: Array, right: Array, transposed: bool = False) -> Array:
        """`solve_triangular` for stacks of Rᵀ and of matrices, which it may overwrite."""

    @abstractmethod
    def eigh(self, gram: Array) -> tuple[Array, Array]:
        """Return eigenvalues and eigenvectors (columns) of a symmetric matrix."""

    @abstractmethod
    def eigh_of_each(self, stack: Array) -> tuple[Array, Array]:
        """Return the same for a stack of small, whole matrices."""

    @abstractmethod
    def add_at(self, total: Array, index: Any, values: Array) -> None:
        """total[index] += values, where the indices are on the host and may repeat. It rounds alike in every run."""

    @abstractmethod
    def svd(self, matrix: Array) -> tuple[Array, Array]:
        """Singular values, largest first, and right singular vectors (rows)."""

    @abstractmethod
    def qr(self, matrix: Array) -> tuple[Array, Array]:
        """Return the thin factors Q and R."""

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for queued work, so that a clock can be read."""

    @abstractmethod
    def threads_for(self, flops: float) -> AbstractContextManager[object]:
        """Return a context with as many threads as calls of this size can use."""

    def from_user(self, values: Any) -> Any:
        """Return whatever was given, but on the host."""
        return values

    def batches(self, shapes: Indices, floats_of: Callable[[Indices], Indices], calls: int = 1) -> list[Indices]:
        """Return the items of each stack, for items of these shapes. Saving a stack is worth so many `calls`."""
        return alike(shapes, floats_of, calls * self.floats_per_call, self.batch_floats)

    def with_spare(self, values: Array) -> Array:
        """Return them with a zero after the end of the first axis, which is what `PADDING` reads."""
        return self.xp.concatenate([values, self.xp.zeros((1, *values.shape[1:]))])

    def symmetric(self, gram: Array) -> Array:
        """Return the full matrix from its upper triangle."""
        return self.xp.triu(gram) + self.xp.triu(gram, 1).T

    def cholesky_solve(self, upper: Array, right: Array) -> Array:
        """Return (RᵀR)⁻¹·right."""
        return self.solve_triangular(upper, self.solve_triangular(upper, right, transposed=True))

    def has_room(self, floats: float) -> bool:
        return floats <= _SURELY_FITS or _FLOAT_BYTES * floats <= self.free_memory()

    def require(self, floats: float, what: str, advice: str) -> None:
        """Refuse work that won't fit, before any of it is allocated."""
        if not self.has_room(floats):
            needed, free = _FLOAT_BYTES * floats / _GIB, self.free_memory() / _GIB
            raise MemoryError(f"{what} needs {needed:,.2f} GiB of memory, but {free:,.2f} GiB is available; {advice}")

    def norm(self, vector: Array) -> float:
        return float(self.xp.sqrt((vector * vector).sum()))
