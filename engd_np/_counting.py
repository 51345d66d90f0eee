"""Counts of an objective's evaluations, for whoever asks for them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

Kind = Literal["energies", "gradients", "tangents", "products"]
"""`tangents` are whole matrices A, and `products` are A·v and Aᵀw without one."""
KINDS: tuple[Kind, ...] = get_args(Kind)

_COUNTS: ContextVar[Counter[str] | None] = ContextVar("counts", default=None)


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Count the evaluations of each kind, and under "passes" their passes through the model."""
    token = _COUNTS.set(counts := Counter[str]())
    try:
        yield counts
    finally:
        _COUNTS.reset(token)


def count(kind: Kind, passes: int = 1) -> None:
    if (counts := _COUNTS.get()) is not None:
        counts[kind] += 1
        counts["passes"] += passes


def count_tangents(rows: int, parameters: int) -> None:
    """A whole matrix counts as a pass for each of its rows or each of its columns, whichever are fewer."""
    count("tangents", min(rows, parameters))
