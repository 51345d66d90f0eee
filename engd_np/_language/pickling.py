"""Pickles of the objects that are told apart by identity: unknowns and domains.

Each has a token. Where that token is alive, unpickling gives the object itself, so a solution
that comes back from another process still answers to the fields that were sent there.
"""

from collections.abc import Callable
from typing import Any, Self
from uuid import uuid4
from weakref import WeakValueDictionary

_ALIVE: WeakValueDictionary[bytes, "Portable"] = WeakValueDictionary()


class Portable:
    _recipe: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
    """The call that makes it again."""

    def _made_by(self, build: Callable[..., Any], /, *args: Any, **options: Any) -> Self:
        self._recipe = build, args, options
        self._token = uuid4().bytes
        _ALIVE[self._token] = self
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._token, *self._recipe)


def _restore(token: bytes, build: Callable[..., Portable], args: tuple[Any, ...], options: dict[str, Any]) -> Portable:
    if (found := _ALIVE.get(token)) is None:
        found = _ALIVE[token] = build(*args, **options)
        found._token = token
    return found
