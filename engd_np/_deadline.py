"""The moment after which long work is abandoned, wherever it next looks at the clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import perf_counter

_DEADLINE = ContextVar("deadline", default=inf)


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
