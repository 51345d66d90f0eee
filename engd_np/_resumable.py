"""The states from which a run carries on exactly: named tuples of numbers, arrays and other such states.

A file holds them by their private names. If those have changed since, the run carries on from its θ.
"""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

REVISION = 1
"""Raise it when a state changes its meaning but keeps its fields."""

STATES: dict[str, Any] = {}


def resumable(state: type[T]) -> type[T]:
    STATES[state.__name__] = state
    return state


def with_arrays_moved(state: T, move: Callable[[Any], Any]) -> T:
    """Return a state with its arrays taken to the host, or to the device."""
    held: Any = state
    if type(held).__name__ in STATES:
        held = held._make(with_arrays_moved(value, move) for value in held)
    elif getattr(held, "ndim", 0):
        held = move(held)
    result: T = held
    return result
