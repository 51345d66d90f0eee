"""Complex expressions, as pairs of real ones."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .chain_rule import modulus
from .expressions import ZERO, Expression, Numeral, Symbolic, apply, as_expression, opaque
from .operands import Operand, Shape

_MOST_FACTORS = 64
"""A higher whole power goes through the logarithm, as others do."""


class Complex(Symbolic, is_kind=True):
    _shape = Shape((), True)

    def __init__(self, real: Any, imag: Any) -> None:
        self._real = as_expression(real)
        self._imag = as_expression(imag)

    def __repr__(self) -> str:
        return f"complex({self._real!r}, {self._imag!r})"

    @property
    def real(self) -> Expression:
        return self._real

    @property
    def imag(self) -> Expression:
        return self._imag

    @property
    def _scalars(self) -> list[Expression]:
        return [self._real, self._imag]

    def _mapped(self, linear: Callable[[Any], Any]) -> "Complex":
        return Complex(linear(self._real), linear(self._imag))

    @staticmethod
    def _claims(function: Any, operands: Sequence[Any]) -> bool:
        return any(map(_is_complex, operands)) or _is_always_complex(function)

    @staticmethod
    def _of(value: Any) -> "Complex":
        if isinstance(value, Complex):
            return value
        if not _is_complex(value):
            return Complex(value, ZERO)
        return Complex(*(part if np.any(part) else ZERO for part in (np.real(value), np.imag(value))))

    @staticmethod
    def _combined(function: Any, operands: Sequence[Any]) -> Any:
        args = list(map(Complex._of, operands))
        scalars = [scalar for arg in args for scalar in arg._scalars]
        if function is np.where and not _is_complex(operands[0]):
            condition, a, b = args
            return Complex(*(apply(np.where, condition.real, *pair) for pair in ((a.real, b.real), (a.imag, b.imag))))
        if function in _RULES:
            return _RULES[function](*args)
        name = function.__name__
        is_ordered = function in (np.maximum, np.minimum, np.fmax, np.fmin, np.where)
        if name in ("hankel1", "hankel2") and not any(map(_is_complex, operands)):
            from scipy.special import jv, yv

            return Complex(apply(jv, *operands), (1 if name == "hankel1" else -1) * apply(yv, *operands))
        if is_ordered or not any(types.endswith("D") for types in function.types):
            raise TypeError(f"{name} has no meaning for complex numbers; take .real, .imag or abs first")
        if any(scalar._varies for scalar in scalars):
            raise TypeError(f"{name} can't take a complex unknown; write it with exp, log and powers")
        flags = tuple(map(_is_complex, operands))
        return Complex(*(opaque(partial(_part_of, function, flags, part), *scalars) for part in (np.real, np.imag)))


def _is_complex(value: Any) -> bool:
    if isinstance(value, Operand | float | int):
        return isinstance(value, Complex)
    return bool(np.iscomplexobj(value))


@cache
def _is_always_complex(function: Any) -> bool:
    """Hankel's functions are."""
    return isinstance(function, np.ufunc) and all(types[-1] in "FDG" for types in function.types)


def _part_of(function: Any, are_complex: Sequence[bool], part: Callable[[Any], Any], *values: Any) -> Any:
    triples = zip(values[::2], values[1::2], are_complex, strict=True)
    return part(function(*(real + 1j * imag if flag else real for real, imag, flag in triples)))


def _conjugate(z: Complex) -> Complex:
    """It avoids `negative`, whose derivative would be another expression than the derivative's conjugate."""
    return Complex(z.real, -1 * z.imag)


def _product(a: Complex, b: Complex) -> Any:
    if a.real is b.real and (_conjugate(a).imag is b.imag or _conjugate(b).imag is a.imag):
        return a.real**2 + a.imag**2
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _quotient(a: Complex, b: Complex) -> Complex:
    if b.imag is ZERO:
        return a._mapped(lambda part: part / b.real)
    square = b.real**2 + b.imag**2
    return Complex._of(a * Complex(b.real / square, -b.imag / square))


def _modulus(z: Complex) -> Any:
    return abs(z.real) if z.imag is ZERO else apply(modulus, z.real, z.imag)


def _exp(z: Complex) -> Complex:
    size = apply(np.exp, z.real)
    return Complex(size * apply(np.cos, z.imag), size * apply(np.sin, z.imag))


def _log(z: Complex) -> Complex:
    return Complex(apply(np.log, _modulus(z)), apply(np.arctan2, z.imag, z.real))


def _power(z: Complex, exponent: Complex) -> Any:
    if exponent.imag is not ZERO:
        return _exp(exponent * _log(z))
    order = exponent.real._value if isinstance(exponent.real, Numeral) else np.nan
    if not (order.is_integer() and abs(order) <= _MOST_FACTORS):
        return _modulus(z) ** exponent.real * _exp(Complex(ZERO, exponent.real * _log(z).imag))
    if order <= 0:
        return 1 / _power(z, Complex(-order, ZERO)) if order else Complex(1, ZERO)
    half = _power(z, Complex(order // 2, ZERO))
    return Complex._of(half * half * z if order % 2 else half * half)


def _sin(z: Complex) -> Complex:
    return Complex(apply(np.sin, z.real) * apply(np.cosh, z.imag), apply(np.cos, z.real) * apply(np.sinh, z.imag))


def _cos(z: Complex) -> Complex:
    return Complex(apply(np.cos, z.real) * apply(np.cosh, z.imag), -apply(np.sin, z.real) * apply(np.sinh, z.imag))


def _tanh(z: Complex) -> Any:
    """It uses the addition theorem, as sinh and cosh would overflow."""
    real, imag = apply(np.tanh, z.real), apply(np.tan, z.imag)
    return Complex(real, imag) / Complex(1, real * imag)


_RULES: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    np.subtract: lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    np.positive: lambda z: z,
    np.negative: lambda z: Complex(-z.real, -z.imag),
    np.conjugate: _conjugate,
    np.multiply: _product,
    np.divide: _quotient,
    np.reciprocal: lambda z: 1 / z,
    np.absolute: _modulus,
    np.power: _power,
    np.float_power: _power,
    np.square: lambda z: z * z,
    np.sqrt: lambda z: z**0.5,
    np.exp: _exp,
    np.log: _log,
    np.log10: lambda z: _log(z) / np.log(10),
    np.sin: _sin,
    np.cos: _cos,
    np.tan: lambda z: -1j * _tanh(1j * z),
    np.sinh: lambda z: -1j * _sin(1j * z),
    np.cosh: lambda z: _cos(1j * z),
    np.tanh: _tanh,
}
