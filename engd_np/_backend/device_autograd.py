"""autograd on CuPy arrays, which it does not support by itself.

NumPy hands most calls on to CuPy, so most rules work once the array type is known.
The rest make host arrays, and are replaced here by rules that are right for both
libraries. This touches autograd's internals, which is why its version is bounded.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from math import prod
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.core import SparseObject, primitive_vjps
from autograd.extend import VSpace, defjvp, defjvp_argnum, defvjp, defvjp_argnum, primitive, vspace
from autograd.numpy import numpy_wrapper
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.numpy.numpy_jvps import broadcast
from autograd.numpy.numpy_vjps import unbroadcast, unbroadcast_f
from autograd.numpy.numpy_vspaces import ArrayVSpace
from autograd.tracer import getval, trace_primitives_map

from .device_sums import add_in_order

BESSEL_FUNCTIONS = ("jv", "yv", "yn", "iv", "ive")
"""The derivatives of j0, j1 and their like need these, which CuPy lacks, or has only for some orders."""


def by_way_of_host(cupy: Any, function: Any, *args: Any) -> Any:
    """Return SciPy's values of a function of device arrays."""
    return cupy.asarray(function(*(cupy.asnumpy(arg) if isinstance(arg, cupy.ndarray) else arg for arg in args)))


@cache
def teach_autograd(cupy: Any) -> None:
    class DeviceSpace(ArrayVSpace):  # type: ignore[misc]
        def __init__(self, value: Any) -> None:
            self.shape, self.dtype = value.shape, value.dtype

        def zeros(self) -> Any:
            return cupy.zeros(self.shape, dtype=self.dtype)

        def ones(self) -> Any:
            return cupy.ones(self.shape, dtype=self.dtype)

    def on_device(*values: Any) -> bool:
        return any(isinstance(getval(value), cupy.ndarray) for value in values)

    ArrayBox.register(cupy.ndarray)
    VSpace.register(cupy.ndarray, DeviceSpace)
    _mend_where(cupy, on_device)
    _mend_reductions(on_device)
    _mend_reshaping(on_device)
    _mend_indexing(cupy, on_device)
    _mend_joining(cupy, on_device)
    _mend_dot(on_device)
    _mend_einsum(on_device)
    _mend_special_functions(cupy, on_device)


def _mend_where(cupy: Any, on_device: Callable[..., bool]) -> None:
    """`anp.where` looks this up at each call. So it stays the object that users have imported, and can pickle."""
    where, on_host = trace_primitives_map[np.where], anp._original_where

    def anywhere(*args: Any, **options: Any) -> Any:
        if on_device(*args):
            return where(cupy.asarray(getval(args[0])), *args[1:])  # CuPy takes no Python scalar as a condition
        result = on_host(*args, **options)
        return result[()] if isinstance(result, np.ndarray) else result  # CuPy takes scalars, but no 0-d arrays

    anp._original_where = anywhere
    defjvp(
        where,
        None,
        lambda g, ans, c, x, y: broadcast(where(c, g, 0.0), ans),
        lambda g, ans, c, x, y: broadcast(where(c, 0.0, g), ans),
    )
    defvjp(
        where,
        None,
        lambda ans, c, x, y: unbroadcast_f(x, lambda g: where(c, g, 0.0)),
        lambda ans, c, x, y: unbroadcast_f(y, lambda g: where(c, 0.0, g)),
    )


def _reduced(shape: tuple[int, ...], axis: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the axes of a reduction, and the shape of its result with those axes kept."""
    axes = tuple(range(len(shape)) if axis is None else (np.atleast_1d(axis) % len(shape)).tolist())
    return axes, tuple(1 if index in axes else size for index, size in enumerate(shape))


def _mend_reductions(on_device: Callable[..., bool]) -> None:
    def weights(function: Any, x: Any, ans: Any, axes: tuple[int, ...], ddof: float) -> Any:
        """Return ∂ans/∂x, where ans has kept its axes."""
        count = prod(anp.shape(x)[axis] for axis in axes)
        if function in (anp.sum, numpy_wrapper._primitive_mean):
            return vspace(x).ones() / (1 if function is anp.sum else count)
        if function is anp.prod:
            return ans / x
        if function in (numpy_wrapper._primitive_var, numpy_wrapper._primitive_std):
            centred = (x - anp.mean(x, axis=axes, keepdims=True)) / (count - ddof)
            return 2 * centred if function is numpy_wrapper._primitive_var else centred / ans
        chosen = (getval(x) == getval(ans)) * 1.0
        return chosen / chosen.sum(axis=axes, keepdims=True)

    def mend(function: Any) -> None:
        def rule(ans: Any, x: Any, axis: Any = None, *, ddof: float = 0, **_: Any) -> Any:
            axes, kept = _reduced(anp.shape(x), axis)
            return lambda g: anp.reshape(g, kept) * weights(function, x, anp.reshape(ans, kept), axes, ddof)

        _replace_on_device(function, rule, on_device)

    moments = (numpy_wrapper._primitive_mean, numpy_wrapper._primitive_var, numpy_wrapper._primitive_std)
    for function in (anp.sum, anp.prod, anp.max, anp.min, anp.amax, anp.amin, *moments):
        mend(function)


def _mend_reshaping(on_device: Callable[..., bool]) -> None:
    """CuPy refuses the order=None that autograd's rules pass on."""

    def ravel(ans: Any, x: Any, order: str = "C") -> Any:
        return lambda g: anp.reshape(g, anp.shape(x), order=order)

    _replace_on_device(anp.ravel, ravel, on_device)
    _replace_on_device(anp.reshape, lambda ans, x, shape, order="C": ravel(ans, x, order), on_device)


def _replace_on_device(function: Any, rule: Callable[..., Any], on_device: Callable[..., bool]) -> None:
    """Another reverse rule in the first argument. NumPy's arrays keep autograd's own."""
    on_host = primitive_vjps[function]

    def either(argnums: Any, ans: Any, args: Any, options: Any) -> Any:
        if not on_device(args[0]):
            return on_host(argnums, ans, args, options)
        vjp = rule(ans, *args, **options)
        return lambda g: (vjp(g),)

    primitive_vjps[function] = either


def _mend_indexing(cupy: Any, on_device: Callable[..., bool]) -> None:
    @primitive  # type: ignore[untyped-decorator]
    def scatter(values: Any, index: Any, space: Any) -> Any:
        def add_to(total: Any) -> Any:
            if not any(np.ndim(part) for part in (index if isinstance(index, tuple) else [index])):  # no repeats
                total[index] += values
                return total
            places = cupy.arange(total.size).reshape(total.shape)[index]
            sums = cupy.zeros(total.size, dtype=total.dtype)
            add_in_order(sums, cupy.asnumpy(places), values + cupy.zeros(places.shape))
            return total + sums.reshape(total.shape)

        return SparseObject(space, add_to)

    defvjp(scatter, lambda ans, values, index, space: lambda g: g[index])
    defjvp(scatter, "same")
    _replace_on_device(ArrayBox.__getitem__, lambda ans, x, index: lambda g: scatter(g, index, vspace(x)), on_device)


def _mend_joining(cupy: Any, on_device: Callable[..., bool]) -> None:
    @primitive  # type: ignore[untyped-decorator]
    def join(axis: int, *arrays: Any) -> Any:
        return cupy.concatenate([cupy.asarray(array) for array in arrays], axis)  # hstack puts a number on the host

    def forward(argnum: int, g: Any, ans: Any, args: Any, _: Any) -> Any:
        return join(args[0], *(g if at == argnum else cupy.zeros(anp.shape(args[at])) for at in range(1, len(args))))

    def backward(argnum: int, ans: Any, args: Any, _: Any) -> Any:
        axis = args[0] % anp.ndim(ans)
        ends = np.cumsum([0, *(anp.shape(array)[axis] for array in args[1:])]).tolist()
        return lambda g: g[(slice(None),) * axis + (slice(ends[argnum - 1], ends[argnum]),)]

    defjvp_argnum(join, forward)
    defvjp_argnum(join, backward)
    host_join = numpy_wrapper.concatenate_args
    host_of_items, host_of_one = numpy_wrapper.array_from_args, numpy_wrapper._array_from_scalar_or_array

    def with_least_axes(array: Any, options: dict[str, Any]) -> Any:
        return array[(None,) * (options.get("ndmin", 0) - anp.ndim(array))]

    def of_items(args: Any, options: dict[str, Any], *items: Any) -> Any:
        if not on_device(*items):
            return host_of_items(args, options, *items)
        return with_least_axes(join(0, *(item[None] for item in items)), options)

    def of_one(args: Any, options: dict[str, Any], value: Any) -> Any:
        return with_least_axes(value, options) if on_device(value) else host_of_one(args, options, value)

    # array, stack, hstack and the like look these three up at each call.
    numpy_wrapper.concatenate_args = lambda axis, *arrays: (join if on_device(*arrays) else host_join)(axis, *arrays)
    numpy_wrapper.array_from_args, numpy_wrapper._array_from_scalar_or_array = of_items, of_one


def _mend_dot(on_device: Callable[..., bool]) -> None:
    on_host = primitive_vjps[anp.dot]

    def rule(argnums: Any, ans: Any, args: Any, options: Any) -> Any:
        like_matmul = on_device(*args) and all(anp.ndim(arg) in (1, 2) for arg in args)
        return (primitive_vjps[anp.matmul] if like_matmul else on_host)(argnums, ans, args, options)

    primitive_vjps[anp.dot] = rule


def _mend_einsum(on_device: Callable[..., bool]) -> None:
    on_host = primitive_vjps[anp.einsum]

    def pulled(argnum: int, args: Any, weights: Any) -> Any:
        """The operand's place is taken by ones, so that an index which only it has can stay in the result."""
        has_subscripts = isinstance(args[0], str)
        places = range(1, len(args)) if has_subscripts else range(0, len(args) - 1, 2)
        shapes_only = [np.broadcast_to(0, anp.shape(arg)) if at in places else arg for at, arg in enumerate(args)]
        inputs, output, _ = anp.parse_einsum_input(*shapes_only)
        operands = [vspace(args[at]).ones() if at == argnum else args[at] for at in places]
        labels = inputs.split(",")[places.index(argnum)]
        return unbroadcast(anp.einsum(f"{inputs},{output}->{labels}", *operands, weights), anp.metadata(args[argnum]))

    def rule(argnums: Any, ans: Any, args: Any, options: Any) -> Any:
        if not on_device(*args):
            return on_host(argnums, ans, args, options)
        return lambda g: tuple(pulled(argnum, args, g) for argnum in argnums)

    primitive_vjps[anp.einsum] = rule


def _call_on_device(function: Any, replacement: Callable[..., Any], on_device: Callable[..., bool]) -> None:
    """Give a primitive another function to call for device arrays. It stays the object that users have imported."""
    cell = function.__closure__[function.__code__.co_freevars.index("f_raw")]
    on_host = cell.cell_contents
    cell.cell_contents = lambda *args, **options: (replacement if on_device(*args) else on_host)(*args, **options)


def _mend_special_functions(cupy: Any, on_device: Callable[..., bool]) -> None:
    from autograd.scipy import special

    def logsumexp(*args: Any, **options: Any) -> Any:
        return import_module("cupyx.scipy.special").logsumexp(*args, **options)

    def softmax_rule(ans: Any, x: Any, axis: Any = None, b: Any = 1.0, keepdims: bool = False) -> Any:
        _, kept = _reduced(anp.shape(x), axis)
        return lambda g: anp.reshape(g, kept) * b * anp.exp(x - anp.reshape(ans, kept))

    _call_on_device(special.logsumexp, logsumexp, on_device)
    _replace_on_device(special.logsumexp, softmax_rule, on_device)
    for function in (special.jn, special.yn, special.iv, special.ive):
        _call_on_device(function, partial(by_way_of_host, cupy, function.fun), on_device)
