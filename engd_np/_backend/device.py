"""CuPy arrays on a GPU."""

import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property, partial
from importlib import import_module
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from .arrays import HostArray, Indices, mixes_arrays
from .base import Backend
from .communicator import Communicator
from .device_autograd import BESSEL_FUNCTIONS, by_way_of_host, teach_autograd
from .device_stacks import MOST_COLUMNS, Kernels
from .device_sums import add_in_order

Array: TypeAlias = Any
"""Only here is a backend's array known to be CuPy's."""

_INSTALL = "pip install '.[cuda12]' or '.[cuda13]' in the project's folder, to match your driver"
_PANEL = 256
"""Columns that `merge` eliminates at once: enough for products to run at full speed, and few beside a large P."""
_ROWS_PER_QR = 50
"""On an H100, our kernel absorbs so many rows into a whole stack while cuSOLVER factors one of its matrices."""
_MATRICES_AT_ONCE = 2**14
"""cuSOLVER's batched `eigh` takes over a thousand numbers of workspace for each matrix, so this is about 130 MiB."""


class BackendUnavailableError(RuntimeError):
    """CuPy, its libraries, a driver or a device is missing."""


def _load(module: str, missing: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise BackendUnavailableError(
            f"backend 'cupy' needs {missing}, which can't be imported; run {_INSTALL}, or use backend 'numpy'"
        ) from error


@cache
def _check_libraries(cupy: Any, blas: Any) -> None:
    """CuPy loads the kernel compiler, cuBLAS and cuSOLVER only at their first use."""
    try:
        cupy.linalg.cholesky(blas.syrk("N", cupy.exp(cupy.zeros((1, 1)))))
    except Exception as error:  # each fails in a way of its own
        raise BackendUnavailableError(
            f"backend 'cupy' can't run a kernel or a factorisation ({error}); run {_INSTALL}, or use backend 'numpy'"
        ) from error


class Device(Backend):
    name = "cupy"
    xp: Any
    batch_floats = 2**27  # 1 GiB, as each batch launches all its kernels anew
    floats_per_call = 2**24
    merge_squares = 5  # working copies of the two, and the products of a panel

    def __init__(self, communicator: Communicator) -> None:
        self.xp = _load("cupy", "CuPy (cupy-cuda12x or cupy-cuda13x)")
        try:
            count = self.xp.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise BackendUnavailableError(
                f"backend 'cupy' found no usable GPU ({error}); install an NVIDIA driver and check that "
                "nvidia-smi lists a device, or use backend 'numpy'"
            ) from error
        self._extras = _load("cupyx", "CuPy's package cupyx")
        self._linalg = _load("cupyx.scipy.linalg", "the CUDA libraries cuBLAS and cuSOLVER")
        self._blas = _load("cupy.cublas", "the CUDA library cuBLAS")
        self._take_own_device(communicator, count)
        _check_libraries(self.xp, self._blas)
        teach_autograd(self.xp)

    def _take_own_device(self, communicator: Communicator, count: int) -> None:
        """Ranks that are on the same GPU spread over those that they can see."""
        current = self.xp.cuda.runtime.getDevice()
        places = communicator.gather((platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES"), current))
        if before := places[: communicator.rank].count(places[communicator.rank]):
            self.xp.cuda.Device((current + before) % count).use()

    def asarray(self, values: Any) -> Array:
        return self.xp.asarray(values, dtype=float)

    def indices(self, indices: Indices) -> Array:
        return self.xp.asarray(indices)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(self.xp.asnumpy(array), dtype=float)

    def from_user(self, values: Any) -> Any:
        return self.to_host(values) if isinstance(values, self.xp.ndarray) else values

    def ufunc(self, function: Any) -> Any:
        name = function.__name__
        if isinstance(function, FunctionType):  # written with operators, so it runs anywhere
            return function
        if name in BESSEL_FUNCTIONS:
            return partial(by_way_of_host, self.xp, function)
        library = self.xp if hasattr(np, name) else import_module("cupyx.scipy.special")
        if not hasattr(library, name):
            raise TypeError(f"{name} of an unknown can't run on backend 'cupy': CuPy has no such function")
        return getattr(library, name)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            if not mixes_arrays(error):
                raise
            raise TypeError(
                f"your function mixes NumPy's arrays with CuPy's ({error}). On backend 'cupy' the arrays that it "
                "closes over or creates must be CuPy arrays (use cupy.asarray), and its calls autograd.numpy's"
            ) from error

    def matmul(self, matrix: Array, other: Array) -> Array:
        return matrix @ other

    def outer_sum(self, left: Array, right: Array, out: Array) -> None:
        out[...] = (left.transpose(2, 1, 0) @ right.transpose(2, 0, 1)).transpose(1, 2, 0)

    def gram(self, vectors: Array, onto: Array | None = None, single: bool = False) -> Array:
        # CuPy's syrk is silently wrong unless its input and its output are both in column-major order.
        trans, matrix = ("N", vectors) if vectors.flags.f_contiguous else ("T", self.xp.asfortranarray(vectors.T))
        return self._blas.syrk(trans, matrix, out=onto, beta=1.0)

    def cholesky(self, gram: Array, diagonal: Array) -> Array | None:
        try:
            with self._extras.errstate(linalg="raise"):
                return self.xp.linalg.cholesky(gram.T + self.xp.diag(diagonal)).T  # it reads the lower triangle
        except np.linalg.LinAlgError:
            return None

    def triangle(self, vectors: Array) -> Array:
        """Triangles are column-major, as each triangular solve would otherwise copy them."""
        upper, found = self.xp.zeros((len(vectors),) * 2, order="F"), self.xp.linalg.qr(vectors.T, mode="r")
        upper[: len(found)] = found
        return upper

    def merge(self, upper: Array, other: Array) -> Array:
        """cuSOLVER has no QR of two triangles. Leaving out their zeros, panel by panel, saves up to 4/5 of the work."""
        xp, upper, other = self.xp, upper.copy(order="F"), other.copy(order="F")
        for start in range(0, len(upper), _PANEL):
            stop = min(start + _PANEL, len(upper))
            width = stop - start
            rows = xp.concatenate([upper[start:stop, start:], other[:stop, start:]])
            packed, factors = xp.linalg.qr(rows[:, :width], mode="raw")
            upper[start:stop, start:stop] = xp.triu(packed.T[:width])
            if stop < len(upper):
                reflected = self._reflected(packed.T, factors, rows[:, width:])
                upper[start:stop, stop:], other[:stop, stop:] = reflected[:width], reflected[width:]
        return upper

    def _reflected(self, packed: Array, factors: Array, matrix: Array) -> Array:
        """Return Qᵀ·matrix, for the Q whose reflectors I − τ·v·vᵀ are `packed` below a diagonal, with these τ.

        Q = I − V·T·Vᵀ, where T⁻¹ is the part of VᵀV above its diagonal, with 1/τ on it. A τ of 0 is no reflection.
        """
        xp, reflects = self.xp, factors != 0
        vectors = (xp.tril(packed, -1) + xp.eye(*packed.shape)) * reflects
        inverse = xp.triu(vectors.T @ vectors, 1) + xp.diag(1 / xp.where(reflects, factors, 1.0))
        return matrix - vectors @ self.solve_triangular(inverse, vectors.T @ matrix, transposed=True)

    def solve_triangular(self, upper: Array, right: Array, transposed: bool = False) -> Array:
        return self._linalg.solve_triangular(upper, right, trans=int(transposed), check_finite=False)

    @cached_property
    def _kernels(self) -> Kernels:
        return Kernels(self.xp)

    def add_once(self, total: Array, index: Any, values: Array) -> None:
        total[index] += values

    def matmul_each(self, matrices: Array, others: Array) -> Array:
        return matrices @ others

    def absorb_each(self, lowers: Array, vectors: Array, staggered: int = 0) -> None:
        """A few large matrices would leave most of the GPU idle, so cuSOLVER takes those in turn."""
        matrices, columns, rows = vectors.shape
        if not vectors.size:
            return
        if columns > MOST_COLUMNS or rows > _ROWS_PER_QR * matrices:
            for lower, its_vectors in zip(lowers, vectors, strict=True):
                lower[...] = self.absorb(lower.T, its_vectors).T
        else:
            self._kernels.absorb(lowers, vectors)

    def solve_each(self, lowers: Array, right: Array, transposed: bool = False) -> Array:
        if len(lowers) == 1:
            return self.solve_triangular(lowers[0].T, right[0], transposed)[None]
        return self._kernels.substitute(lowers, right, is_forward=transposed)

    def eigh(self, gram: Array) -> tuple[Array, Array]:
        values, vectors = self.xp.linalg.eigh(self.symmetric(gram))
        return values, vectors

    def eigh_of_each(self, stack: Array) -> tuple[Array, Array]:
        xp, starts = self.xp, range(0, len(stack) or 1, _MATRICES_AT_ONCE)
        values, vectors = zip(*(xp.linalg.eigh(stack[at : at + _MATRICES_AT_ONCE]) for at in starts), strict=True)
        return xp.concatenate(values), xp.concatenate(vectors)

    def add_at(self, total: Array, index: Any, values: Array) -> None:
        add_in_order(total, index, values)

    def svd(self, matrix: Array) -> tuple[Array, Array]:
        _, values, vectors = self.xp.linalg.svd(matrix)
        return values, vectors

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        basis, upper = self.xp.linalg.qr(matrix)
        return basis, upper

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free, limit = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
        return int(min(free, limit - pool.used_bytes()) if limit else free)  # CUPY_GPU_MEMORY_LIMIT sets the limit

    def synchronize(self) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def threads_for(self, flops: float) -> AbstractContextManager[object]:
        return nullcontext()
