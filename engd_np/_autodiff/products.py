"""Calls whose axes are known, in the notation of `einsum`: elementwise calls, sums, products and reshapes."""

from collections.abc import Sequence
from string import ascii_letters
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd.numpy.numpy_vjps import dot_adjoint_0, dot_adjoint_1

from .rules import is_basic, is_real_array, shape_of
from .tape import RecordedCall

UNIT = "-"
"""The label of every axis of length 1, which broadcasts."""

_RESHAPES = {"reshape", "ravel", "squeeze", "expand_dims"}


class Subscripts(NamedTuple):
    operands: dict[int, str]
    """By their positions among the arguments."""
    result: str


def subscripts(call: RecordedCall) -> Subscripts | None:
    if not (found := _of_elementwise(call) if call.is_elementwise else _of_product(call)):
        return None
    operands = {at: _with_units(labels, shape_of(call.args[at])) for at, labels in found.operands.items()}
    if any(labels.count(label) > 1 for labels in operands.values() for label in labels if label != UNIT):
        return None  # a diagonal
    return Subscripts(operands, _with_units(found.result, call.shape))


def _with_units(labels: str, shape: Sequence[int]) -> str:
    return "".join(UNIT if size == 1 else label for label, size in zip(labels, shape, strict=True))


def _of_elementwise(call: RecordedCall) -> Subscripts:
    result = ascii_letters[: len(call.shape)]
    return Subscripts({at: result[len(result) - len(parent.shape) :] for at, parent in call.parents.items()}, result)


def _of_sum(call: RecordedCall) -> Subscripts | None:
    labels = ascii_letters[: len(shape_of(call.args[0]))]
    if not labels or len(call.args) > 2 or not set(call.options) <= {"axis", "keepdims"}:
        return None
    axis = call.args[1] if len(call.args) > 1 else call.options.get("axis")
    summed = labels if axis is None else [labels[one] for one in np.atleast_1d(axis)]
    gap = UNIT if call.options.get("keepdims") else ""
    return Subscripts({0: labels}, "".join(gap if label in summed else label for label in labels))


def _of_stacked_matmul(left_rank: int, right_rank: int) -> Subscripts:
    stack = ascii_letters[: max(left_rank, right_rank) - 2]
    rows = "X" if left_rank > 1 else ""
    left = stack[len(stack) - left_rank + 2 :] + rows + "Y"
    right = stack[len(stack) - right_rank + 2 :] + "YZ"
    return Subscripts({0: left, 1: right}, stack + rows + "Z")


def _of_product(call: RecordedCall) -> Subscripts | None:
    if not is_real_array(call.value):
        return None
    raw, args = call.function.fun, call.args
    ranks = [len(shape_of(arg)) for arg in args]
    if raw is np.sum:
        return _of_sum(call)
    if raw.__name__ in _RESHAPES or (raw.__name__ == "__getitem__" and is_basic(args[1])):
        return _of_reshape(call)
    if raw is np.transpose and len(args) == 1 and not call.options:
        return Subscripts({0: ascii_letters[: ranks[0]]}, ascii_letters[: ranks[0]][::-1])
    if raw is np.einsum and isinstance(args[0], str) and len(args[1:]) == 2 and all(ranks[1:]):
        operands, result, _ = anp.parse_einsum_input(args[0], *(np.empty((0,) * rank) for rank in ranks[1:]))
        return Subscripts(dict(enumerate(operands.split(","), 1)), result)
    if len(args) < 2 or not (ranks[0] and ranks[1]):
        return None
    if raw in (dot_adjoint_0.fun, dot_adjoint_1.fun):  # which a user's own `grad` leaves on the tape
        (_, left_rank, *_), (_, right_rank, *_) = args[2:]
        a, b, product = _paired(left_rank, right_rank, [-1], [max(right_rank - 2, 0)])
        return Subscripts({0: b, 1: product}, a) if raw is dot_adjoint_0.fun else Subscripts({0: a, 1: product}, b)
    if raw is np.matmul and ranks[1] > 2:
        return _of_stacked_matmul(ranks[0], ranks[1])

    if raw in (np.matmul, np.dot, np.inner):
        axes = [-1], [-1 if raw is np.inner else max(ranks[1] - 2, 0)]
    elif raw is np.outer and ranks == [1, 1]:
        axes = [], []
    elif raw is np.tensordot:
        given = args[2] if len(args) > 2 else call.options.get("axes", 2)
        first, second = (range(-given, 0), range(given)) if isinstance(given, int) else given
        axes = np.atleast_1d(first).tolist(), np.atleast_1d(second).tolist()
    else:
        return None
    a, b, product = _paired(ranks[0], ranks[1], *axes)
    return Subscripts({0: a, 1: b}, product)


def _of_reshape(call: RecordedCall) -> Subscripts | None:
    """Return None unless it only adds or drops axes of length 1."""
    before, index = shape_of(call.args[0]), call.args[1] if call.function.__name__ == "__getitem__" else ()
    if any(isinstance(part, slice) and part.step for part in (index if type(index) is tuple else [index])):
        return None
    if not before or [size for size in before if size != 1] != [size for size in call.shape if size != 1]:
        return None
    return Subscripts({0: _spelled(before)}, _spelled(call.shape))


def _spelled(shape: Sequence[int]) -> str:
    letters = iter(ascii_letters)
    return "".join(UNIT if size == 1 else next(letters) for size in shape)


def _paired(rank: int, other_rank: int, axes: Sequence[int], other_axes: Sequence[int]) -> tuple[str, str, str]:
    """Return the labels of `tensordot`'s two operands and of its result."""
    a, b = ascii_letters[:rank], list(ascii_letters[rank : rank + other_rank])
    for axis, other in zip(axes, other_axes, strict=True) if rank and other_rank else ():
        b[other] = a[axis]
    return a, "".join(b), "".join(label for label in (*a, *b) if (label in a) != (label in b))
