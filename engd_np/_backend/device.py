"""CuPy arrays on a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from .base import Array, Backend, HostArray
from .device_autograd import teach_autograd

_INSTALL = "pip install '.[cuda12]' or '.[cuda13]' in the project's folder, to match your driver"


class BackendUnavailableError(RuntimeError):
    """CuPy, its libraries, a driver or a device is missing."""


def _load(module: str, missing: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise BackendUnavailableError(
            f"backend 'cupy' needs {missing}, which can't be imported; run {_INSTALL}, or use backend 'numpy'"
        ) from error


class Device(Backend):
    name = "cupy"
    batch_bytes = 2**30

    def __init__(self) -> None:
        self.xp = _load("cupy", "CuPy (cupy-cuda12x or cupy-cuda13x)")
        try:
            self.xp.zeros(1)
        except RuntimeError as error:
            raise BackendUnavailableError(
                f"backend 'cupy' found no usable GPU ({error}); install an NVIDIA driver and check that "
                "nvidia-smi lists a device, or use backend 'numpy'"
            ) from error
        self._extras = _load("cupyx", "CuPy's package cupyx")
        self._linalg = _load("cupyx.scipy.linalg", "the CUDA libraries cuBLAS and cuSOLVER")
        teach_autograd(self.xp)

    def asarray(self, values: Any) -> Array:
        return self.xp.asarray(values, dtype=float)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(self.xp.asnumpy(array), dtype=float)

    def from_user(self, values: Any) -> Any:
        return self.to_host(values) if isinstance(values, self.xp.ndarray) else values

    def ufunc(self, function: Any) -> Any:
        name = function.__name__
        library = self.xp if hasattr(np, name) else import_module("cupyx.scipy.special")
        if not hasattr(library, name):
            raise TypeError(f"{name} of an unknown can't run on backend 'cupy': CuPy has no such function")
        return getattr(library, name)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"your function failed ({error}). If it runs on backend 'numpy', note that on 'cupy' the arrays "
                "that it closes over or creates must be CuPy arrays (use cupy.asarray), and that CuPy must have "
                "each operation"
            ) from error

    def matmul(self, matrix: Array, other: Array) -> Array:
        return matrix @ other

    def outer_sum(self, left: Array, right: Array, out: Array) -> None:
        out[...] = (left.transpose(2, 1, 0) @ right.transpose(2, 0, 1)).transpose(1, 2, 0)

    def gram(self, vectors: Array, onto: Array | None = None, rough: bool = False) -> Array:
        # A general product: CuPy's syrk is silently wrong on some memory layouts.
        product = vectors @ vectors.T
        if onto is not None:
            product += onto
        return product

    def cholesky(self, gram: Array, diagonal: Array) -> Array | None:
        try:
            with self._extras.errstate(linalg="raise"):
                return self.xp.linalg.cholesky(gram + self.xp.diag(diagonal)).T
        except np.linalg.LinAlgError:
            return None

    def triangle(self, vectors: Array) -> Array:
        upper = self.xp.linalg.qr(vectors.T, mode="r")
        missing = self.xp.zeros((len(vectors) - len(upper), len(vectors)))
        return self.xp.concatenate([upper, missing])

    def merge(self, upper: Array, other: Array) -> Array:
        return self.xp.linalg.qr(self.xp.concatenate([upper, other]), mode="r")

    def solve_triangular(self, upper: Array, right: Array, transposed: bool = False) -> Array:
        return self._linalg.solve_triangular(upper, right, trans=int(transposed), check_finite=False)

    def eigh(self, gram: Array) -> tuple[Array, Array]:
        values, vectors = self.xp.linalg.eigh(self.symmetric(gram))
        return values, vectors

    def svd(self, matrix: Array) -> tuple[Array, Array]:
        _, values, vectors = self.xp.linalg.svd(matrix)
        return values, vectors

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        basis, upper = self.xp.linalg.qr(matrix)
        return basis, upper

    def free_memory(self) -> int:
        return int(self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes())

    def synchronize(self) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def threads_for(self, flops: float) -> AbstractContextManager[object]:
        return nullcontext()
