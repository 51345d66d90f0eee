"""Users' numbers and arrays, checked and converted to float64."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray


class MisstatedError(ValueError):
    """The problem must be written in another way. Even a verdict, which survives other errors, passes it on."""


def _not_numbers(values: Any, what: str) -> TypeError:
    return TypeError(f"{what} must hold real numbers, not {type(values).__name__} {values!r:.60}")


def real_array(values: Any, what: str, *, or_infinite: bool = False) -> NDArray[np.float64]:
    """Return a finite float64 copy of a number, list, array or pandas column."""
    if np.ma.is_masked(values):
        raise ValueError(f"{what} has masked entries; keep only the others, in data and points alike: a[~data.mask]")
    raw = np.asarray(values)
    if raw.dtype.kind == "c":
        raise TypeError(f"{what} is complex; write the real and imaginary parts separately")
    if raw.dtype.kind in "mM":
        raise TypeError(f"{what} holds dates or durations; convert them to numbers in a unit of your choice")
    if raw.dtype.kind in "SU" or values is None:
        raise _not_numbers(values, what)
    try:
        array = raw.astype(float)
    except (TypeError, ValueError) as error:
        raise _not_numbers(values, what) from error
    if (is_bad := np.isnan(array) if or_infinite else ~np.isfinite(array)).any():
        where = f" at index {np.flatnonzero(is_bad)[0]}" if array.ndim else ""
        raise ValueError(f"{what} is {'NaN' if or_infinite else 'not finite (NaN or infinity)'}{where}")
    return array


def real_number(value: Any, what: str) -> float:
    array = real_array(value, what)
    if array.ndim:
        raise TypeError(f"{what} must be one number, not an array of shape {array.shape}")
    return float(array)


def real_vector(values: Any, what: str) -> NDArray[np.float64]:
    array = real_array(values, what)
    if array.ndim != 1:
        raise ValueError(f"{what} must be a vector, not of shape {array.shape}; flatten it with np.ravel")
    if not array.size:
        raise ValueError(f"{what} is empty")
    return array


def positive_number(value: Any, what: str, *, or_zero: bool = False) -> float:
    number = real_number(value, what)
    if number < 0 or (number == 0 and not or_zero):
        raise ValueError(f"{what} must be {'zero or more' if or_zero else 'positive'}, not {number:g}")
    return number


def whole_number(value: Any, what: str, least: int) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole:
        raise TypeError(f"{what} must be a whole number, not {value!r:.60}")
    if value < least:
        raise ValueError(f"{what} must be at least {least}, not {value}")
    return int(value)


def real_bounds(values: Any, what: str, missing: float) -> NDArray[np.float64]:
    """None is no bound."""
    given = np.asarray(values)
    if given.dtype == object:
        given = np.array([missing if one is None else one for one in given.ravel()]).reshape(given.shape)
    return real_array(given, what, or_infinite=True)
