"""cuBLAS and cuSOLVER, as far as CuPy calls them for us, in double precision.

Each function has the arguments of CuPy's binding: addresses of column-major matrices with their leading dimensions.
As the real ones do, they refuse a leading dimension that is too small, and touch only the triangle that is named.
"""

import ctypes
import sys
from collections import Counter
from types import ModuleType

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

_AS_IT_IS, _LOWER, _LEFT, _UNIT, _WITH_VECTORS, _REAL_DOUBLE = 0, 0, 0, 1, 1, 1
_CUBLAS_CONSTANTS = {
    "CUBLAS_OP_N": _AS_IT_IS,
    "CUBLAS_OP_T": 1,
    "CUBLAS_OP_C": 2,
    "CUBLAS_FILL_MODE_LOWER": _LOWER,
    "CUBLAS_FILL_MODE_UPPER": 1,
    "CUBLAS_SIDE_LEFT": _LEFT,
    "CUBLAS_DIAG_NON_UNIT": 0,
    "CUBLAS_DIAG_UNIT": _UNIT,
    "CUBLAS_POINTER_MODE_HOST": 0,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "CUBLAS_COMPUTE_16F": 64,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_16F_PEDANTIC": 65,
    "CUBLAS_COMPUTE_32F_PEDANTIC": 69,
    "CUBLAS_COMPUTE_64F_PEDANTIC": 71,
    "CUBLAS_COMPUTE_32F_FAST_16F": 74,
    "CUBLAS_COMPUTE_32F_FAST_16BF": 75,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
}
_CUSOLVER_CONSTANTS = {"CUSOLVER_EIG_MODE_NOVECTOR": 0, "CUSOLVER_EIG_MODE_VECTOR": _WITH_VECTORS}
_CUSOLVER_VERSION = 12000

calls = Counter()
"""How often each routine has run. On a GPU, each call launches at least one kernel."""


def _vector(address, size, kind=ctypes.c_double):
    return np.frombuffer((kind * size).from_address(address), kind)


def _number(address):
    return ctypes.c_double.from_address(address).value


def _report(address, status=0):
    ctypes.c_int.from_address(address).value = status


def _matrix(address, rows, columns, leading, operation=_AS_IT_IS):
    """Return a view of the matrix that has this shape after the operation."""
    if operation != _AS_IT_IS:
        return _matrix(address, columns, rows, leading).T
    if leading < max(1, rows):
        raise RuntimeError(f"CUBLAS_STATUS_INVALID_VALUE: a leading dimension of {leading}, for {rows} rows")
    return _vector(address, leading * columns).reshape(columns, leading).T[:rows]


def _triangle(size, fill):
    return np.tri(size, dtype=bool) if fill == _LOWER else np.tri(size, dtype=bool).T


def _require_doubles(*types):
    if set(types) != {_REAL_DOUBLE}:
        raise NotImplementedError("cupy_on_cpu has linear algebra only for float64")


def _scaled(beta, matrix):
    """With a β of zero, the output may hold anything beforehand."""
    return _number(beta) * matrix if _number(beta) else 0.0


def _gemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    product, out = _matrix(a, m, k, lda, op_a) @ _matrix(b, k, n, ldb, op_b), _matrix(c, m, n, ldc)
    out[...] = _number(alpha) * product + _scaled(beta, out)


def gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc, *algorithm):
    _require_doubles(type_a, type_b, type_c)
    _gemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


def gemm_strided(handle, op_a, op_b, m, n, k, alpha, *rest):
    a, type_a, lda, stride_a, b, type_b, ldb, stride_b, beta, c, type_c, ldc, stride_c, count, *_ = rest
    _require_doubles(type_a, type_b, type_c)

    def stack(address, stride, *shape):
        first = _matrix(address, *shape)
        return np.lib.stride_tricks.as_strided(first, (count, *first.shape), (8 * stride, *first.strides))

    product = stack(a, stride_a, m, k, lda, op_a) @ stack(b, stride_b, k, n, ldb, op_b)
    out = stack(c, stride_c, m, n, ldc)
    out[...] = _number(alpha) * product + _scaled(beta, out)


def gemm_batched(handle, op_a, op_b, m, n, k, alpha, all_a, lda, all_b, ldb, beta, all_c, ldc, count):
    addresses = (_vector(table, count, ctypes.c_ssize_t).tolist() for table in (all_a, all_b, all_c))
    for a, b, c in zip(*addresses, strict=True):
        _gemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


def syrk(handle, fill, operation, n, k, alpha, a, lda, beta, c, ldc):
    vectors, out = _matrix(a, n, k, lda, operation), _matrix(c, n, n, ldc)
    np.copyto(out, _number(alpha) * (vectors @ vectors.T) + _scaled(beta, out), where=_triangle(n, fill))


def trsm(handle, side, fill, operation, diagonal, m, n, alpha, a, lda, b, ldb):
    assert side == _LEFT
    matrix, right = _matrix(a, m, m, lda), _matrix(b, m, n, ldb)
    options = {"lower": fill == _LOWER, "trans_a": operation, "diag": diagonal == _UNIT}
    right[...] = scipy.linalg.blas.dtrsm(_number(alpha), matrix, right, **options)


def potrf(handle, fill, n, a, lda, workspace, size, status):
    matrix = _matrix(a, n, n, lda)
    matrix[...], failed = lapack.dpotrf(matrix, lower=fill == _LOWER, clean=False)
    _report(status, failed)


def geqrf(handle, m, n, a, lda, tau, workspace, size, status):
    matrix = _matrix(a, m, n, lda)
    matrix[...], _vector(tau, min(m, n))[...], _, failed = lapack.dgeqrf(matrix, lwork=64 * n)
    _report(status, failed)


def orgqr(handle, m, n, k, a, lda, tau, workspace, size, status):
    matrix = _matrix(a, m, n, lda)
    matrix[...], _, failed = lapack.dorgqr(matrix, _vector(tau, k), lwork=64 * n)
    _report(status, failed)


def gesvd(handle, job_u, job_vt, m, n, a, lda, s, u, ldu, vt, ldvt, workspace, size, real_workspace, status):
    if m < n:
        raise RuntimeError("CUSOLVER_STATUS_INVALID_VALUE: gesvd needs at least as many rows as columns")
    left, values, right, failed = lapack.dgesvd(_matrix(a, m, n, lda), full_matrices=chr(job_u) == "A")
    _vector(s, n)[...] = values
    for job, address, leading, vectors in ((job_u, u, ldu, left), (job_vt, vt, ldvt, right)):
        if chr(job) != "N":
            _matrix(address, *vectors.shape, leading)[...] = vectors
    _report(status, failed)


def syevd(handle, parameters, job, fill, n, type_a, a, lda, type_w, w, *rest):
    _require_doubles(type_a, type_w)
    matrix = _matrix(a, n, n, lda)
    _vector(w, n)[...], vectors, failed = lapack.dsyevd(matrix, lower=fill == _LOWER)
    matrix[...] = vectors if job == _WITH_VECTORS else np.nan
    _report(rest[-1], failed)


def syevj(stack, triangle="L", with_eigen_vector=True):
    """CuPy's wrapper of this one links to cuSOLVER itself, so the wrapper is what is exchanged."""
    import cupy

    def on_host(array):
        return _vector(array.data.ptr, array.size).reshape(array.shape)

    stack, values = cupy.array(stack, dtype=float, order="C"), cupy.empty(stack.shape[:-1])
    on_host(values)[...], on_host(stack)[...] = np.linalg.eigh(on_host(stack), triangle)
    return (values, stack) if with_eigen_vector else values


def _counted(function):
    def call(*arguments):
        calls[function.__name__] += 1
        return function(*arguments)

    return call


def _one(*arguments):
    """Stand for a handle, a mode or the size of a workspace, none of which is used."""
    return 1


def _provide(name, members):
    """Put a module in the place of one of CuPy's. A function that it lacks raises an error when it is called."""

    def lacking(member):
        def refuse(*arguments):
            raise NotImplementedError(f"cupy_on_cpu has no {name}.{member}; add it to libraries.py")

        if member.startswith("__"):
            raise AttributeError(member)
        return refuse

    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=lacking)
    package, _, own_name = name.rpartition(".")
    setattr(sys.modules[package], own_name, module)


def install():
    import cupy_backends.cuda.libs  # noqa: F401

    cublas = {"gemmEx": gemm_ex, "gemmStridedBatchedEx": gemm_strided, "dgemmBatched": gemm_batched}
    cublas |= {"dsyrk": syrk, "dtrsm": trsm}
    cublas = {name: _counted(function) for name, function in cublas.items()}
    cublas |= dict.fromkeys(["create", "destroy", "getPointerMode", "setPointerMode"], _one)
    cusolver = {"dpotrf": potrf, "dgeqrf": geqrf, "dorgqr": orgqr, "dgesvd": gesvd}
    cusolver = {name: _counted(function) for name, function in cusolver.items()}
    cusolver |= {f"{name}_bufferSize": _one for name in cusolver}
    cusolver |= {"xsyevd": syevd, "xsyevd_bufferSize": lambda *arguments: (1, 1)}
    cusolver |= dict.fromkeys(["create", "destroy", "createParams", "destroyParams"], _one)
    cusolver |= dict.fromkeys(["getVersion", "_getVersion"], lambda: _CUSOLVER_VERSION)

    _provide("cupy_backends.cuda.libs.cublas", cublas | _CUBLAS_CONSTANTS)
    _provide("cupy_backends.cuda.libs.cusolver", cusolver | _CUSOLVER_CONSTANTS)
    _provide("cupy_backends.cuda.libs.cusparse", {})
    _provide("cupy_backends.cuda.libs.curand", {})

    import cupyx  # noqa: F401

    _provide("cupyx.cusolver", {"syevj": syevj})
