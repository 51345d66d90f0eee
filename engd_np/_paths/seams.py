"""Periodic conditions. A path that leaves through one face comes back through the opposite one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._assembly.features import within
from .._assembly.program import Program
from .._geometry import Locations
from .._language import ZERO, Expression, Field, Numeral, Term


class Seam(NamedTuple):
    """Two opposite faces, and what the field and its slope at the lower one have too much."""

    axis: int
    name: str
    ends: tuple[float, float]
    terms: tuple[int, ...]
    value: Expression
    slope: Expression

    def covers(self, points: Locations) -> np.ndarray:
        return np.isin(points[self.name], self.ends)


def _difference(field: Field, term: Term) -> tuple[int, int, Expression] | None:
    """Return the axis across which a term compares the field, the order of its derivative there, and the excess."""
    expression = within(term.expression, term.domain._bounds) if term.domain else term.expression
    partials = Program(expression, 1).field_partials
    bounds = field.domain._bounds
    for axis, (name, ends) in enumerate(bounds.items()):
        others = {other: pair for other, pair in bounds.items() if other != name}
        if not term.domain or any(term.domain._bounds.get(other) != pair for other, pair in others.items()):
            continue
        for order, value in enumerate((field, field.diff(field._args[axis]))):
            low, high = (partials.get(value.at(**{name: end})) for end in ends)
            if len(partials) == 2 and isinstance(low, Numeral) and -low is high:
                return axis, order, expression / low
    return None


def seams_of(field: Field, terms: Iterable[tuple[int, Term]], orders: list[int]) -> Iterator[Seam]:
    """Yield one for each axis along which these terms match all derivatives below the equation's `orders`."""
    by_axis: dict[int, dict[int, tuple[int, Expression]]] = {}
    for index, term in terms:
        if found := _difference(field, term):
            axis, order, excess = found
            by_axis.setdefault(axis, {})[order] = index, excess
    for axis, matched in by_axis.items():
        if set(matched) == set(range(orders[axis])):
            name, slope = field._names[axis], matched[1][1] if 1 in matched else ZERO
            indices = tuple(index for index, _ in matched.values())
            yield Seam(axis, name, field.domain._bounds[name], indices, matched[0][1], slope)
