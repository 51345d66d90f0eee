"""NumPy arrays, with SciPy's BLAS and LAPACK.

NumPy and SciPy each bundle a BLAS whose idle threads spin, so alternating between
them is several times slower than either alone. Every large call goes to SciPy's.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg

from .._deadline import check_deadline
from .arrays import HostArray, Indices
from .base import Backend
from .memory import free_host_memory
from .threads import single_threaded

Array: TypeAlias = Any
"""Only here is a backend's array known to be NumPy's."""

blas: Any = scipy.linalg.blas
lapack: Any = scipy.linalg.lapack

_TERMS_WORTH_BLAS = 4
"""A sum of fewer outer products is quicker without the copies that BLAS needs."""
_FLOPS_WORTH_THREADS = 1e9
"""In a smaller call, waking threads takes longer than they save."""
_BLOCK, _LARGE_MATRIX = 32, 700
"""LAPACK's QR is fastest in blocks of so many columns, and of twice as many in a large matrix."""
_KEPT_HEAP = 2**24
_FLOPS_BETWEEN_CHECKS = 4e9
"""A call into LAPACK can't be interrupted. This much takes under 0.2 s, which is well inside `max_time`'s grace."""
_LEAST_STRIP = 128
"""Rows or columns. On a thinner strip, LAPACK is a third slower."""


def _strips(count: int, flops_for_each: float) -> Iterator[slice]:
    """Split so many rows or columns into short pieces of work, and check the deadline before each.

    The pieces don't depend on the deadline, so neither does the rounding.
    """
    width = max(_LEAST_STRIP, int(_FLOPS_BETWEEN_CHECKS / max(flops_for_each, 1)))
    for start in range(0, count, width):
        check_deadline()
        yield slice(start, min(start + width, count))


def _block(size: int) -> int:
    return min(size, _BLOCK if size < _LARGE_MATRIX else 2 * _BLOCK)


def _fortran(matrix: Array) -> tuple[Array, bool]:
    """Return a column-major view of the matrix, and whether that view is its transpose."""
    return (matrix, False) if matrix.flags.f_contiguous else (matrix.T, True)


def _without_first_rows(matrix: Array, count: int) -> Array:
    """Move the other rows of a column-major matrix together, in its own memory, as a copy might not fit."""
    rows, columns = len(matrix) - count, matrix.shape[1]
    compact = matrix.ravel(order="F")[: rows * columns].reshape((rows, columns), order="F")
    for column in range(columns):
        compact[:, column] = matrix[count:, column]
    return compact


class Host(Backend):
    name = "numpy"
    xp: Any = np
    batch_floats = 2**19  # 4 MiB stay in the processor's cache
    floats_per_call = 2**14
    merge_squares = 2

    def __init__(self) -> None:
        # glibc returns free memory to the system beyond twice the largest block that it has seen freed (see
        # M_MMAP_THRESHOLD in mallopt(3)). Without this block, each step would fault all its pages in again.
        np.empty(_KEPT_HEAP, np.uint8)

    def asarray(self, values: Any) -> Array:
        return np.asarray(values, dtype=float)

    def indices(self, indices: Indices) -> Indices:
        return indices

    def to_host(self, array: Array) -> HostArray:
        return np.array(array, dtype=float)

    def ufunc(self, function: Any) -> Any:
        return function

    def guard(self) -> AbstractContextManager[object]:
        return nullcontext()

    def matmul(self, matrix: Array, other: Array) -> Array:
        left, left_flipped = _fortran(matrix)
        if other.ndim == 1:
            return blas.dgemv(1.0, left, other, trans=left_flipped)
        right, right_flipped = _fortran(other)
        # (AB)ᵀ = BᵀAᵀ in column-major order is AB in row-major order.
        return blas.dgemm(1.0, right, left, trans_a=not right_flipped, trans_b=not left_flipped).T

    def outer_sum(self, left: Array, right: Array, out: Array) -> None:
        if len(left) < _TERMS_WORTH_BLAS:
            np.einsum("ain,ajn->ijn", left, right, out=out)
        else:
            products = np.ascontiguousarray(left.transpose(2, 1, 0)) @ np.ascontiguousarray(right.transpose(2, 0, 1))
            out[...] = products.transpose(1, 2, 0)

    def gram(self, vectors: Array, onto: Array | None = None, single: bool = False) -> Array:
        size, count = vectors.shape
        syrk, dtype = (blas.ssyrk, np.float32) if single else (blas.dsyrk, np.float64)
        total = np.zeros((size, size), dtype, order="F") if single or onto is None else onto
        for strip in _strips(count, size**2):
            matrix, flipped = _fortran(vectors[:, strip])
            total = syrk(1.0, matrix, beta=1.0, c=total, trans=flipped, overwrite_c=True)
        if not single:
            return total
        return total.astype(float) if onto is None else np.add(onto, total, out=onto)

    def cholesky(self, gram: Array, diagonal: Array) -> Array | None:
        shifted = np.array(gram, order="F")
        np.einsum("ii->i", shifted)[:] += diagonal
        upper, failed = lapack.dpotrf(shifted, overwrite_a=True)
        return None if failed else upper

    def triangle(self, vectors: Array) -> Array:
        return self.reduced(vectors, vectors[:0])[0]

    def reduced(self, vectors: Array, right: Array) -> tuple[Array, Array]:
        """Return the R of `vectors`ᵀ = QR, and the first rows of Qᵀ·`right`ᵀ, which has no part in R's rounding.

        One strip of columns is factored at a time, and its reflections are applied to the columns that remain.
        """
        size, rank = len(vectors), min(vectors.shape)
        upper, remaining = np.zeros((size, size), order="F"), np.array(vectors.T, order="F")
        reflected = np.zeros((max(vectors.shape), len(right)))
        reflected[: right.shape[1]] = right.T
        for strip in _strips(rank, 4 * vectors.size):
            width = strip.stop - strip.start
            packed, reflectors, _ = lapack.dgeqrt(_block(width), remaining[:, :width], overwrite_a=True)
            np.copyto(upper[strip, strip], packed[:width], where=np.tri(width, dtype=bool).T)
            if len(right):
                below = reflected[strip.start : right.shape[1]]
                below[...] = lapack.dgemqrt(packed, reflectors, below, trans="T")[0]
            if strip.stop < size:
                remaining, _ = lapack.dgemqrt(packed, reflectors, remaining[:, width:], trans="T", overwrite_c=True)
                upper[strip, strip.stop :] = remaining[:width]
            if strip.stop < rank:
                remaining = _without_first_rows(remaining, width)
        return upper, reflected[:size]

    def merge(self, upper: Array, other: Array) -> Array:
        size = len(upper)
        return lapack.dtpqrt(size, max(1, _block(size) // 2), upper, other)[0]

    def absorb(self, upper: Array, vectors: Array, staggered: int = 0) -> Array:
        if not vectors.size:
            return upper
        block = max(1, _block(len(upper)) // 2)
        for strip in _strips(vectors.shape[1], 2 * upper.size):
            rows = vectors[:, strip].T
            trapezoid = staggered if rows.size == vectors.size else 0
            upper = lapack.dtpqrt(trapezoid, block, upper, rows, overwrite_a=True)[0]
        return upper

    def add_once(self, total: Array, index: Any, values: Array) -> None:
        np.add.at(total, index, values)  # it takes half the time of `+=`

    def matmul_each(self, matrices: Array, others: Array) -> Array:
        if len(matrices) == 1 and matrices.size and others.shape[2] > 1:  # it may be large enough for threads
            return self.matmul(matrices[0], others[0])[None]
        return matrices @ others

    def absorb_each(self, lowers: Array, vectors: Array, staggered: int = 0) -> None:
        assert lowers.flags.c_contiguous  # or LAPACK would work on a copy
        for lower, its_vectors in zip(lowers, vectors, strict=True):
            self.absorb(lower.T, its_vectors, staggered)

    def solve_each(self, lowers: Array, right: Array, transposed: bool = False) -> Array:
        solved = np.ascontiguousarray(right)
        for lower, part in zip(lowers, solved, strict=True):
            if part.shape[1] == 1:
                blas.dtrsv(lower.T, part[:, 0], trans=transposed, overwrite_x=True)
            else:
                blas.dtrsm(1.0, lower.T, part.T, side=1, trans_a=not transposed, overwrite_b=True)
        return solved

    def solve_triangular(self, upper: Array, right: Array, transposed: bool = False) -> Array:
        if right.ndim == 1:
            return blas.dtrsv(upper, right, trans=transposed)
        return blas.dtrsm(1.0, upper, right, trans_a=transposed)

    def eigh(self, gram: Array) -> tuple[Array, Array]:
        values, vectors = scipy.linalg.eigh(gram, lower=False, driver="evd", check_finite=False)
        return values, vectors

    def eigh_of_each(self, stack: Array) -> tuple[Array, Array]:
        return np.linalg.eigh(stack)

    def add_at(self, total: Array, index: Any, values: Array) -> None:
        np.add.at(total, index, values)

    def svd(self, matrix: Array) -> tuple[Array, Array]:
        _, values, vectors = scipy.linalg.svd(matrix, lapack_driver="gesvd", check_finite=False)
        return values, vectors

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        basis, upper = scipy.linalg.qr(matrix, mode="economic", check_finite=False)
        return basis, upper

    def free_memory(self) -> int:
        return free_host_memory()

    def synchronize(self) -> None:
        """NumPy queues nothing."""

    def threads_for(self, flops: float) -> AbstractContextManager[object]:
        """Beside large calls, only the BLAS in NumPy's wheel keeps to one thread. Users' code would wake it."""
        return single_threaded(only_numpys=flops >= _FLOPS_WORTH_THREADS)
