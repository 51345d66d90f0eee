"""Limits of an integral that are expressions, and the fixed interval to which they are mapped."""

from typing import Any

import numpy as np

from .._geometry import Cell
from .domains import Domain
from .expressions import Data, Expression, as_expression, coordinate, walk


class VariableBox:
    """What `Box` gives if a limit is an expression. It is no domain, and only `integral` takes it."""

    def __init__(self, bounds: dict[str, Any]) -> None:
        for name, pair in bounds.items():
            if not (np.iterable(pair) and len(list(pair)) == 2):
                raise ValueError(f"Box: {name} needs a pair of bounds (low, high), not {pair!r:.60}")
        left = {name: (as_expression(low), as_expression(high)) for name, (low, high) in bounds.items()}
        if any(isinstance(node, Data) for node in walk(end for ends in left.values() for end in ends)):
            raise ValueError("Box: a limit can't hold data; make them a coordinate of the Points")
        self.coordinates = tuple(map(coordinate, bounds))
        self._label = f"Box({', '.join(f'{name}={ends}' for name, ends in left.items())})"
        self._limits: dict[str, tuple[Expression, Expression]] = {}
        """From the innermost integral outwards."""
        while left:
            needed = {other for name, ends in left.items() for end in ends for other in end._free - {name}}
            if not (inner := [name for name in left if name not in needed]):
                raise ValueError(f"Box: the limits of {' and '.join(left)} depend on each other")
            self._limits[inner[0]] = left.pop(inner[0])

    def __repr__(self) -> str:
        return f"{self._label}, whose limits vary, so that it is only for integral(e, box)"


class UnitInterval(Domain):
    """The range of s in z = a + (b − a)·sin²(πs/2), which removes an inverse root at either limit of an integral."""

    def __init__(self, /, **bounds: tuple[float, float]) -> None:
        cell = Cell(bounds)
        super().__init__("its limits", cell.box, lambda: [[cell]], 1)
        self._built("limits", UnitInterval, **bounds)

    @property
    def share(self) -> Any:
        return np.sin(np.pi / 2 * self.coordinates[0]) ** 2

    @staticmethod
    def inverse(shares: Any) -> Any:
        return 2 / np.pi * np.arcsin(np.sqrt(shares))
