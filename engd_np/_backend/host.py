"""NumPy arrays, with SciPy's BLAS and LAPACK.

NumPy and SciPy each bundle a BLAS whose idle threads spin, so alternating between
them is several times slower than either alone. Every large call goes to SciPy's.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg

from .arrays import HostArray
from .base import Backend
from .memory import free_host_memory

Array: TypeAlias = Any
"""Only here is a backend's array known to be NumPy's."""

blas: Any = scipy.linalg.blas
lapack: Any = scipy.linalg.lapack

_TERMS_WORTH_BLAS = 4
_FLOPS_WORTH_THREADS = 1e9
_KEPT_HEAP = 2**24


@cache
def _idle_pools(is_large: bool) -> Any:
    """Those to keep to one thread. Beside large calls that is the BLAS in NumPy's wheel, which users' code wakes."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController().select(user_api="blas")
    paths = [Path(pool["filepath"]) for pool in pools.info()]
    bundled = [str(path) for path in paths if {"numpy", "numpy.libs"} & set(path.parts[-3:-1])]
    return pools.select(filepath=bundled) if is_large else pools


def _block(size: int) -> int:
    return min(size, 32 if size < 700 else 64)


def _fortran(matrix: Array) -> tuple[Array, bool]:
    """A column-major view of the matrix, and whether that view is its transpose."""
    return (matrix, False) if matrix.flags.f_contiguous else (matrix.T, True)


class Host(Backend):
    name = "numpy"
    xp: Any = np
    batch_bytes = 2**22
    merge_squares = 2

    def __init__(self) -> None:
        # glibc returns free memory to the system beyond twice the largest block that it has seen freed (see
        # M_MMAP_THRESHOLD in mallopt(3)). Without this block, each step would fault all its pages in again.
        np.empty(_KEPT_HEAP, np.uint8)

    def asarray(self, values: Any) -> Array:
        return np.asarray(values, dtype=float)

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
        matrix, flipped = _fortran(vectors)
        if single:
            product = blas.ssyrk(1.0, matrix, trans=flipped)
            return product.astype(float) if onto is None else np.add(onto, product, out=onto)
        if onto is None:
            return blas.dsyrk(1.0, matrix, trans=flipped)
        return blas.dsyrk(1.0, matrix, beta=1.0, c=onto, trans=flipped, overwrite_c=True)

    def cholesky(self, gram: Array, diagonal: Array) -> Array | None:
        shifted = np.array(gram, order="F")
        np.einsum("ii->i", shifted)[:] += diagonal
        upper, failed = lapack.dpotrf(shifted, overwrite_a=True)
        return None if failed else upper

    def triangle(self, vectors: Array) -> Array:
        size, rank = len(vectors), min(vectors.shape)
        packed = lapack.dgeqrt(_block(rank), vectors.T)[0]
        upper = np.zeros((size, size), order="F")
        np.copyto(upper[:rank], packed[:rank], where=np.tri(size, rank, dtype=bool).T)
        return upper

    def merge(self, upper: Array, other: Array) -> Array:
        size = len(upper)
        return lapack.dtpqrt(size, max(1, _block(size) // 2), upper, other)[0]

    def absorb(self, upper: Array, vectors: Array) -> Array:
        block = max(1, _block(len(upper)) // 2)
        return lapack.dtpqrt(0, block, upper, vectors.T, overwrite_a=True)[0] if vectors.size else upper

    def solve_triangular(self, upper: Array, right: Array, transposed: bool = False) -> Array:
        if right.ndim == 1:
            return blas.dtrsv(upper, right, trans=transposed)
        return blas.dtrsm(1.0, upper, right, trans_a=transposed)

    def eigh(self, gram: Array) -> tuple[Array, Array]:
        values, vectors = scipy.linalg.eigh(gram, lower=False, driver="evd", check_finite=False)
        return values, vectors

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
        limit: AbstractContextManager[object] = _idle_pools(flops >= _FLOPS_WORTH_THREADS).limit(limits=1)
        return limit
