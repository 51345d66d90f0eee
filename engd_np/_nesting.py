"""Parameters as users hold them, in lists, tuples and dicts of arrays, and as the flat vector θ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ._backend import HostArray
from ._checks import real_array


def _is_nest(value: Any) -> bool:
    """A list of plain numbers is an array."""
    if not isinstance(value, list | tuple):
        return isinstance(value, Mapping)
    is_named_tuple = hasattr(value, "_fields")
    return is_named_tuple or any(isinstance(item, list | tuple | Mapping) or np.ndim(item) for item in value)


class Nesting(NamedTuple):
    """An array's shape, or a container with a nesting for each item. θ lists the arrays in their order."""

    container: str
    """One of array, list, tuple and dict."""
    shape: tuple[int, ...] = ()
    keys: tuple[Any, ...] = ()
    items: tuple["Nesting", ...] = ()
    named_tuple: Any = None
    """The user's own class, which files don't keep."""

    @property
    def size(self) -> int:
        return prod(self.shape) if self.container == "array" else sum(item.size for item in self.items)

    @property
    def is_vector(self) -> bool:
        return self.container == "array" and len(self.shape) == 1

    def holds(self, value: Any) -> bool:
        """Return whether a value is meant to be nested like this, rather than flat."""
        return not self.is_vector and (_is_nest(value) or np.ndim(value) > 1)

    def nested(self, theta: Any, start: int = 0) -> Any:
        if self.container == "array":
            return theta[start : start + self.size].reshape(self.shape) if self.shape else theta[start]
        items = []
        for item in self.items:
            items.append(item.nested(theta, start))
            start += item.size
        if self.container == "dict":
            return dict(zip(self.keys, items, strict=True))
        if self.named_tuple:
            return self.named_tuple(*items)
        return items if self.container == "list" else tuple(items)

    def reordered(self, theta: HostArray, source: "Nesting | None") -> HostArray:
        """A θ of another nesting, such as a dict with its keys in another order. A plain vector fits any."""
        if source is None or source.is_vector or self.is_vector:
            return theta
        return self.flat(source.nested(theta), "start", real_array)

    def flat(self, value: Any, what: str, leaf: Callable[[Any, str], Any], broadcasts: bool = False) -> HostArray:
        """Return θ from a value of this nesting. If it `broadcasts`, one number or None stands for a whole branch."""
        return np.concatenate([np.zeros(0), *self._leaves(value, what, leaf, broadcasts)])

    def _leaves(self, value: Any, what: str, leaf: Callable[[Any, str], Any], broadcasts: bool) -> Iterator[HostArray]:
        if self.container == "array":
            array = leaf(value, what)
            pairs = zip(array.shape[::-1], self.shape[::-1], strict=False)
            can_spread = broadcasts and array.ndim <= len(self.shape) and all(has in (1, size) for has, size in pairs)
            if not (array.shape == self.shape or can_spread):
                raise ValueError(f"{what} must have the shape {self.shape}, as in theta0, not {array.shape}")
            yield np.broadcast_to(array, self.shape).ravel()
            return
        keys = self.keys if self.container == "dict" else range(len(self.items))
        if broadcasts and not isinstance(value, list | tuple | Mapping) and not np.ndim(value):
            value = dict.fromkeys(keys, value)
        elif isinstance(value, list | tuple) and self.container != "dict" and len(value) == len(keys):
            value = dict(enumerate(value))
        if not isinstance(value, Mapping) or not (set(value) <= set(keys) if broadcasts else set(value) == set(keys)):
            contents = f"the keys {list(keys)}" if self.container == "dict" else f"{len(keys)} items"
            raise ValueError(f"{what} must be a {self.container} with {contents}, as in theta0, not {value!r:.60}")
        for key, item in zip(keys, self.items, strict=True):
            yield from item._leaves(value.get(key), f"{what}[{key!r}]", leaf, broadcasts)


def _nesting(value: Any, what: str, to_host: Callable[[Any], Any]) -> Nesting:
    if not _is_nest(value):
        return Nesting("array", real_array(to_host(value), what).shape)
    pairs = list(value.items() if isinstance(value, Mapping) else enumerate(value))
    items = tuple(_nesting(item, f"{what}[{key!r}]", to_host) for key, item in pairs)
    if not isinstance(value, Mapping):
        container = "list" if isinstance(value, list) else "tuple"
        return Nesting(container, items=items, named_tuple=type(value) if hasattr(value, "_fields") else None)
    if odd := [key for key in value if not isinstance(key, str | int | float | np.integer | tuple)]:
        raise TypeError(f"the keys of {what} must be strings, numbers or tuples of them, not {odd[0]!r:.60}")
    return Nesting("dict", keys=tuple(value), items=items)


def flattened(theta0: Any, to_host: Callable[[Any], Any] = lambda value: value) -> tuple[HostArray, Nesting]:
    """One number counts as a vector."""
    nesting = _nesting(theta0, "theta0", to_host)
    theta = nesting.flat(theta0, "theta0", lambda value, what: real_array(to_host(value), what))
    if not len(theta):
        raise ValueError("theta0 is empty; it needs at least one entry")
    return theta, Nesting("array", (1,)) if nesting == Nesting("array") else nesting


@dataclass(frozen=True)
class Flat:
    """A user's function of nested parameters, as a function of θ."""

    function: Callable[..., Any]
    nesting: Nesting

    def __call__(self, theta: Any, *args: Any) -> Any:
        return self.function(theta if self.nesting.is_vector else self.nesting.nested(theta), *args)
