"""Arrays of expressions."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np

from .complexes import Complex
from .expressions import ONE, ZERO, Expression, Symbolic
from .operands import Operand, Shape, as_operand, combined

_WRAP = "a bare array is data, with a row for each point, so write a constant one as engd.tensor(a)"


class Tensor(Symbolic, is_kind=True):
    def __init__(self, entries: np.ndarray) -> None:
        is_complex = any(isinstance(entry, Complex) for entry in entries.flat)
        self._entries = entries
        self._shape = Shape(entries.shape, is_complex)

    def __repr__(self) -> str:
        return f"tensor({self._entries.tolist()})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of its axes."""
        return self._shape.axes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        try:
            return _wrapped(self._entries[index])
        except IndexError as error:
            raise IndexError(f"a tensor of shape {self.shape} has no entry {index!r}") from error

    def __iter__(self) -> Iterator[Any]:
        return map(_wrapped, self._entries)

    @property
    def T(self) -> "Tensor":
        """Its transpose."""
        return Tensor(self._entries.T)

    def _as_square(self, operation: str) -> np.ndarray:
        if len(self.shape) != 2 or self.shape[0] != self.shape[1]:
            raise ValueError(f"{operation} needs a square matrix, not a tensor of shape {self.shape}")
        return self._entries

    def trace(self) -> Any:
        """Return the sum of its diagonal."""
        return sum(self._as_square("trace").diagonal())

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.linalg.det:
            return _determinant(self._as_square("det"))
        if function is np.linalg.inv:
            return _inverse(self._as_square("inv"))
        return super().__array_function__(function, types, args, options)

    @property
    def real(self) -> Any:
        return _each(attrgetter("real"), self._entries)

    @property
    def imag(self) -> Any:
        return _each(attrgetter("imag"), self._entries)

    @property
    def _scalars(self) -> list[Expression]:
        entries = map(Complex._of, self._entries.flat) if self._shape.is_complex else self._entries.flat
        return [scalar for entry in entries for scalar in entry._scalars]

    def _mapped(self, linear: Callable[[Any], Any]) -> Any:
        return _each(lambda entry: entry._mapped(linear), self._entries)

    @staticmethod
    def _claims(function: Any, operands: Sequence[Any]) -> bool:
        return function is np.matmul or any(map(_is_tensor, operands))

    @staticmethod
    def _of(value: Any) -> Any:
        return tensor(value)

    @staticmethod
    def _combined(function: Any, operands: Sequence[Any]) -> Any:
        if function is np.matmul:
            return _contracted(*operands)
        shape = next(tensor(one).shape for one in operands if _is_tensor(one))
        arrays = [_beside(shape, one) for one in operands]
        shapes = [array.shape for array in arrays if array.ndim]
        # Unlike NumPy, it doesn't stretch a vector over a matrix: on paper, that is a slip.
        if len(set(map(len, shapes))) > 1 or any(len({1, *sizes}) > 2 for sizes in zip(*shapes, strict=True)):
            raise ValueError(f"{function.__name__}: the shapes {' and '.join(map(str, shapes))} don't match")
        return _each(partial(combined, function), *arrays)


def _is_tensor(value: Any) -> bool:
    """A list of expressions, such as a normal, counts as one."""
    if isinstance(value, list | tuple):
        return any(isinstance(item, Operand) or _is_tensor(item) for item in value)
    return isinstance(value, Tensor)


def _array(entries: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(entries, object, len(entries)).reshape(shape)


def _wrapped(entries: Any) -> Any:
    if not isinstance(entries, np.ndarray):
        return entries
    return Tensor(entries) if entries.ndim else entries.item()


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> Any:
    alike = np.broadcast_arrays(*arrays)
    return _wrapped(_array(list(map(function, *(array.flat for array in alike))), alike[0].shape))


def entries_of(value: Any) -> np.ndarray:
    operand = as_operand(value)
    return operand._entries if isinstance(operand, Tensor) else _array([operand], ())


def _beside(shape: tuple[int, ...], value: Any) -> np.ndarray:
    """Return an operand's entries. Data may have the tensor's axes last, as a solution's values have."""
    if isinstance(value, Operand) or _is_tensor(value) or np.ndim(value) < 2:
        return entries_of(value)
    if np.shape(value)[1:] != shape:
        raise ValueError(f"an array of shape {np.shape(value)} doesn't match a tensor of shape {shape}; {_WRAP}")
    return _array([as_operand(column) for column in np.asanyarray(value).reshape(len(value), -1).T], shape)


def _contracted(*factors: Any) -> Any:
    """Contract the last axis of the first with the first axis of the second, as a dot does on paper."""
    if not all(isinstance(one, Operand) or _is_tensor(one) for one in factors):
        raise TypeError(f"@ needs two tensors; {_WRAP}")
    left, right = map(entries_of, factors)
    if not (left.ndim and right.ndim and left.shape[-1] == right.shape[0]):
        raise ValueError(f"@: the shapes {left.shape} and {right.shape} don't match")
    return _wrapped(np.tensordot(left, right, 1))


def _determinant(matrix: np.ndarray) -> Any:
    """Expand it along the rows, as no entry is known to be a safe pivot. Each minor is formed once."""

    @cache
    def minor(columns: tuple[int, ...]) -> Any:
        total = ZERO if columns else ONE
        for place, column in enumerate(columns):
            term = matrix[-len(columns), column] * minor(columns[:place] + columns[place + 1 :])
            total = total - term if place % 2 else total + term
        return total

    return minor(tuple(range(len(matrix))))


def _inverse(matrix: np.ndarray) -> Any:
    """Return the transposed cofactors over the determinant."""
    determinant, entries = _determinant(matrix), []
    for column, row in np.ndindex(matrix.shape):
        minor = _determinant(np.delete(np.delete(matrix, row, axis=0), column, axis=1))
        entries.append((-minor if (row + column) % 2 else minor) / determinant)
    return Tensor(_array(entries, matrix.shape))


def tensor(entries: Any, /) -> Any:
    """Return an array of expressions, from nested lists or from an array of numbers.

    A NumPy vector or a pandas column inside a list is one entry, with a datum for each point.

    Examples:
        >>> x, y = engd.Box(x=(0, 1), y=(0, 1)).coordinates
        >>> engd.tensor([[x, 1], [0, y]]).T[1, 0]
        1
    """
    if isinstance(entries, Operand):
        return entries
    if not isinstance(entries, list | tuple):
        values = np.asanyarray(entries)
        return tensor(list(map(tensor, values))) if values.ndim else as_operand(entries)
    rows = [entries_of(tensor(item) if isinstance(item, list | tuple) else item) for item in entries]
    if len(shapes := list(dict.fromkeys(row.shape for row in rows))) != 1:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"tensor: its items' shapes {listed} don't match" if rows else "a tensor can't be empty")
    return Tensor(np.stack(rows))


def assembled(shape: Shape, scalars: Sequence[Expression]) -> Any:
    """Return the value that has these real scalars."""
    entries = list(map(Complex, scalars[::2], scalars[1::2])) if shape.is_complex else scalars
    return _wrapped(_array(entries, shape.axes))
