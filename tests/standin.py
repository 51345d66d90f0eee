"""A strict stand-in for CuPy, on the CPU. It is no GPU: it only catches what CuPy would refuse.

Like CuPy, it refuses NumPy arrays as operands (0-d ones too), traced arrays, implicit conversion to NumPy, a
Python scalar as a condition and `order=None`, and its Cholesky factorisation raises only inside `errstate`.
It offers only names that CuPy 14 has, and not `add.at`, whose atomic sums round differently in each run.
It counts each copy between host and device, index arrays too, and each wait for a value.
"""

from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.special
from autograd.tracer import Box

transfers = SimpleNamespace(count=0, floats=0)
_state = SimpleNamespace(linalg="ignore", device=0)

UFUNCS = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or cbrt conjugate cos
cosh divide equal exp exp2 expm1 floor greater greater_equal hypot invert isfinite less less_equal log log1p logaddexp
logical_and logical_not logical_or matmul maximum minimum multiply negative not_equal positive power remainder sign
sin sinh sqrt square subtract tan tanh"""
FUNCTIONS = """amax amin asfortranarray ascontiguousarray atleast_1d atleast_2d broadcast_to clip concatenate cumsum
diag diff dot
einsum expand_dims iscomplexobj max mean min ndim prod ravel real repeat reshape result_type shape size squeeze stack
std sum swapaxes take tile transpose tril triu var zeros_like"""
METHODS = "all any copy diagonal max mean min ravel reshape sum transpose"


def _note(array):
    transfers.count += 1
    transfers.floats += np.size(array)
    return array


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._data
    if isinstance(value, np.ndarray | Box):
        raise TypeError(f"Unsupported type {type(value)}")
    return type(value)(map(_unwrap, value)) if type(value) in (list, tuple) else value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return tuple(map(_wrap, value)) if isinstance(value, tuple) else value


def _call(function, *args, **options):
    if "order" in options and options["order"] is None:
        raise TypeError("order must be a string")
    return _wrap(function(*_unwrap(args), **{name: _unwrap(value) for name, value in options.items()}))


def _index(index):
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        _note(0)  # the size of the result has to come back
    for part in parts:
        if isinstance(part, np.ndarray | list):
            _note(part)  # CuPy uploads it
    return tuple(part._data if isinstance(part, ndarray) else part for part in parts)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __array_priority__ = 100

    def __init__(self, data):
        self._data = data

    shape = property(lambda self: self._data.shape)
    ndim = property(lambda self: self._data.ndim)
    size = property(lambda self: self._data.size)
    dtype = property(lambda self: self._data.dtype)
    flags = property(lambda self: self._data.flags)
    T = property(lambda self: ndarray(self._data.T))

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        known = (ndarray, np.ndarray, np.generic, int, float, complex)
        offered = hasattr(cupy, ufunc.__name__) or hasattr(special, ufunc.__name__)
        if method != "__call__" or not offered or not all(isinstance(value, known) for value in inputs):
            return NotImplemented
        return _call(ufunc, *inputs, **options)

    def __array_function__(self, function, types, args, options):
        if function.__name__ not in [*FUNCTIONS.split(), "where"]:
            return NotImplemented
        return getattr(cupy, function.__name__)(*args, **options)

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        parts = _index(index)
        return ndarray(
            self._data[parts if any(part is ... for part in parts) else (*parts, ...)]
        )  # a view, even if 0-d

    def __setitem__(self, index, value):
        self._data[_index(index)] = _unwrap(value)

    def __float__(self):
        return float(_note(self._data))

    def __bool__(self):
        return bool(_note(self._data))

    def get(self):
        return _note(self._data).copy()


for _name in METHODS.split():
    setattr(
        ndarray, _name, lambda self, *args, _name=_name, **options: _call(getattr(self._data, _name), *args, **options)
    )


def _asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return ndarray(np.asarray(values._data, dtype=dtype))
    return ndarray(_note(np.array(values, dtype=dtype)))


def _cholesky(matrix):
    try:
        return _call(np.linalg.cholesky, matrix)
    except np.linalg.LinAlgError:
        if _state.linalg == "raise":
            raise
        return matrix.copy()  # finite nonsense
    finally:
        if _state.linalg == "raise":
            _note(0)  # the status has to come back


@contextmanager
def _errstate(*, linalg):
    before, _state.linalg = _state.linalg, linalg
    try:
        yield
    finally:
        _state.linalg = before


def _where(condition, *choices):
    if not isinstance(condition, ndarray):
        raise AttributeError(f"{type(condition).__name__!r} object has no attribute 'astype'")
    return _call(np.where, condition, *choices)


def _syrk(trans, a, out=None, alpha=1.0, beta=0.0):
    """Only the upper triangle. CuPy's is right only for column-major arrays, so this takes no others."""
    assert a.flags.f_contiguous and (out is None or out.flags.f_contiguous)
    vectors = a._data if trans == "N" else a._data.T
    out = ndarray(np.zeros((len(vectors),) * 2, order="F")) if out is None else out
    upper = np.triu_indices(len(vectors))
    out._data[upper] = (alpha * vectors @ vectors.T + beta * out._data)[upper]
    return out


def _qr(matrix, mode="reduced"):
    return _call(np.linalg.qr, matrix, mode=mode)


def _absorb(lowers, vectors, size, count):
    assert vectors.shape[1:] == (size, count)
    lowers[...] = np.linalg.qr(np.concatenate([lowers, vectors], axis=2).mT, mode="r").mT


def _substitute(lowers, rights, solutions, size, count, is_forward):
    assert rights.shape[1:] == (size, count)
    for lower, right, solution in zip(lowers, rights, solutions, strict=True):
        solution[...] = scipy.linalg.solve_triangular(lower, right, int(not is_forward), True, check_finite=False)


def _raw_kernel(source, name):
    """It can't run CUDA, so it has a function for each kernel. Like a kernel, that needs contiguous arrays."""

    def launch(blocks, threads, arguments):
        assert all(one.flags.c_contiguous for one in arguments if isinstance(one, ndarray))
        {"absorb": _absorb, "substitute": _substitute}[name](*_unwrap(arguments))

    return launch


cupy, cublas, cupyx, special, linalg = map(
    ModuleType, ("cupy", "cupy.cublas", "cupyx", "cupyx.scipy.special", "cupyx.scipy.linalg")
)
for _name in [*UFUNCS.split(), *FUNCTIONS.split(), "arange", "eye", "full", "linspace", "ones", "zeros"]:
    setattr(cupy, _name, partial(_call, getattr(np, _name)))
cupy.empty = lambda shape: ndarray(np.full(shape, np.nan))
cupy.where, cupy.RawKernel, cublas.syrk = _where, _raw_kernel, _syrk
cupy.ndarray, cupy.asarray, cupy.asnumpy = ndarray, _asarray, ndarray.get
cupy.linalg = SimpleNamespace(
    cholesky=_cholesky, qr=_qr, eigh=partial(_call, np.linalg.eigh), svd=partial(_call, np.linalg.svd)
)
cupy.cuda = SimpleNamespace(
    Device=lambda index: SimpleNamespace(use=lambda: setattr(_state, "device", index)),
    runtime=SimpleNamespace(
        memGetInfo=lambda: (2**33, 2**33),
        deviceSynchronize=lambda: None,
        getDevice=lambda: _state.device,
        getDeviceCount=lambda: 4,
    ),
)
pool = SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: 0)
cupy.get_default_memory_pool = lambda: pool
cupyx.errstate = _errstate
for _name in ("erf", "j0", "j1", "logsumexp"):
    setattr(special, _name, partial(_call, getattr(scipy.special, _name)))
linalg.solve_triangular = partial(_call, scipy.linalg.solve_triangular)

MODULES = {module.__name__: module for module in (cupy, cublas, cupyx, special, linalg)}
