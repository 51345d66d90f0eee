"""How expressions change with a constant c, while each unknown u changes at a rate u̇.

We put c + s and u + s·u̇ in their places, and differentiate in s at zero.
"""

from collections.abc import Mapping
from typing import Any

from .constants import Constant
from .expressions import VARIATION, ZERO, Expression, coordinate, differentiate, substitute
from .leaves import rebuilt
from .unknowns import Field, FieldValue, Parameter, Unknown


def variation(
    expression: Expression, constant: Constant, rates: Mapping[Unknown, Unknown], order: int = 1
) -> Expression:
    """Return its derivative of this order along the line of the `rates`. An unknown that has none stands still.

    Raises:
        ValueError: If the constant or an unknown moves a jump, or enters a function that has no derivative.
    """
    step = coordinate(VARIATION)

    def moved(old: Expression, new: Expression) -> Any:
        if old is constant:
            return old + step
        if isinstance(new, Parameter) and new in rates:
            return new + step * rates[new]
        if isinstance(new, FieldValue) and isinstance(rate := rates.get(new._field), Field):
            return new + step * rate._value(new._orders, *new._args)
        return new

    found = rebuilt(expression, moved)
    for _ in range(order):
        found = differentiate(found, VARIATION)
    return substitute(found, {VARIATION: ZERO})
