"""What real scalars, complex numbers and tensors share: their operators, and what they refuse.

The last two only hold real scalars. So nothing below the language knows of more than which scalars belong together.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

_KINDS: list[type["Operand"]] = []
"""The widest first."""


class Shape(NamedTuple):
    """How real scalars make up a value: its entries in C's order, each real part before its imaginary one."""

    axes: tuple[int, ...] = ()
    is_complex: bool = False

    @property
    def suffixes(self) -> list[str]:
        entries = [str(list(index)) if index else "" for index in np.ndindex(self.axes)]
        return [entry + part for entry in entries for part in ((".real", ".imag") if self.is_complex else ("",))]

    def joined(self, parts: Sequence[Any], are_errors: bool = False) -> Any:
        """From the scalars' values, with the axes last. The error of a complex number is a modulus."""
        if self == Shape():
            return parts[0]
        values = np.stack(parts, axis=-1)
        if self.is_complex:
            values = np.hypot(values[..., ::2], values[..., 1::2]) if are_errors else values.view(complex)
        values = values.reshape(values.shape[:-1] + self.axes)
        return values if values.ndim else values.item()


def combined(function: Any, *operands: Any) -> Any:
    """A ufunc or `np.where`, as the widest kind among its operands takes it."""
    return next(kind for kind in _KINDS if kind._claims(function, operands))._combined(function, operands)


def as_operand(value: Any) -> Any:
    if isinstance(value, Operand):
        return value
    return next(kind for kind in _KINDS if kind._claims(None, [value]))._of(value)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], Any]:
    if reflected:
        return lambda self, other: combined(ufunc, other, self)
    return lambda self, other: combined(ufunc, self, other)


class _OnClassOnly:
    """NumPy looks `__array_ufunc__` up on the class. A masked array asks the instance, and defers only to None."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        return self._method if instance is None else None


class Operand:
    __pandas_priority__ = 5000  # so that `column - u` is ours to answer

    _shape = Shape()

    def __init_subclass__(cls, is_kind: bool = False) -> None:
        """Each kind is built from the earlier ones, which find it here without importing it."""
        if is_kind:
            _KINDS.insert(0, cls)

    @staticmethod
    def _claims(function: Any, operands: Sequence[Any]) -> bool:
        """Return whether this call has a result of its kind."""
        raise NotImplementedError

    @staticmethod
    def _combined(function: Any, operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    @staticmethod
    def _of(value: Any) -> Any:
        raise NotImplementedError

    @property
    def _scalars(self) -> list[Any]:
        """Its real ones, as its `_shape` lists them."""
        raise NotImplementedError

    def _mapped(self, linear: Callable[[Any], Any]) -> Any:
        """With a real linear operator applied to each of those."""
        raise NotImplementedError

    @property
    def real(self) -> Any:
        """Its real part."""
        raise NotImplementedError

    @property
    def imag(self) -> Any:
        """Its imaginary part."""
        raise NotImplementedError

    def conj(self) -> Any:
        """Return its complex conjugate."""
        return combined(np.conjugate, self)

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __and__, __or__ = _operator(np.logical_and), _operator(np.logical_or)

    def __neg__(self) -> Any:
        return combined(np.negative, self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Any:
        return combined(np.absolute, self)

    def __invert__(self) -> Any:
        return combined(np.logical_not, self)

    @_OnClassOnly
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in (np.equal, np.not_equal):
            _refuse_equality()
        if method != "__call__" or options or ufunc.nout != 1 or (ufunc.signature and ufunc is not np.matmul):
            raise TypeError(
                f"{ufunc.__name__} can't be used like this: an expression is one value at each point. "
                "Write `a = a + u` for `a += u`, and engd.integral(e, domain) for a sum over points"
            )
        return combined(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where and len(args) == 3:
            return combined(np.where, *args)
        if function in (np.real, np.imag):
            return getattr(self, function.__name__)
        if function is np.angle and len(args) == 1 and not options:
            return combined(np.arctan2, self.imag, self.real)
        raise TypeError(
            f"np.{function.__name__} can't take an expression; only ufuncs and np.where can. Use "
            "engd.known(fn, x) for another function of the coordinates, engd.integral(e, domain) for a sum over "
            "points, and @, .T, .trace(), np.linalg.det and np.linalg.inv on tensors"
        )

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "an expression has no values yet; get them from a solution: solution(u, x=xs). "
            "For an array of expressions, write engd.tensor([a, b])"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "an expression is not a number; write np.sin(u) for math.sin(u), and solution(u, x=0.5) for a value"
        )

    __int__ = __complex__ = __float__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression is neither true nor false; write np.where(u > 0, a, b) for `if`, "
            "np.maximum for max, and (a < x) & (x < b) for a < x < b"
        )

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("an expression can't be called; write u.at(x=0) in a term, or solution(u, x=0) for a value")

    def __eq__(self, other: object) -> NoReturn:
        _refuse_equality()

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _refuse_equality() -> NoReturn:
    raise TypeError(
        "expressions can't be compared with == or !=; write Residual(left - right, domain) for an "
        "equation, and box.face(y=1) for the place where y is 1"
    )
