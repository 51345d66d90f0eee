"""A time, or an amount of counted work, after which long work is abandoned between two batches of points."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import inf
from time import perf_counter

_DEADLINE = ContextVar("deadline", default=inf)
_ALLOWANCE = ContextVar("allowance", default=inf)


class Overdue(BaseException):
    """Like Ctrl-C, it passes through a user's `except Exception`."""


@contextmanager
def deadline(moment: float) -> Iterator[None]:
    token = _DEADLINE.set(moment)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def move_deadline(moment: float) -> None:
    _DEADLINE.set(moment)


def check_deadline() -> None:
    if perf_counter() > _DEADLINE.get():
        raise Overdue


class Overspent(BaseException):
    """Unlike `Overdue`, it comes at the same place in every run."""


@contextmanager
def allowance(seconds: float) -> Iterator[None]:
    """Leave the block once it has spent so many seconds' worth."""
    token = _ALLOWANCE.set(seconds)
    try:
        with suppress(Overspent):
            yield
    finally:
        _ALLOWANCE.reset(token)


def spend(seconds: float) -> None:
    check_deadline()
    if (left := _ALLOWANCE.get()) < inf:
        if left < seconds:
            raise Overspent
        _ALLOWANCE.set(left - seconds)
