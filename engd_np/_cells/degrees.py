"""The degrees that cells get, by dimension."""

from math import ceil, log10

LOW_DEGREES = {1: 16, 2: 10, 3: 6}
"""Where a first mesh has many cells, each gets so many."""
FIRST_DEGREES = {1: 24, 2: 18, 3: 10}
"""One such cell solves a smooth problem, in milliseconds."""
MOST_DEGREES = {1: 32, 2: 22, 3: 14}
"""Beyond these, two cells cost less than one."""
_DEGREES_PER_DIGIT, _LEAST_LIMIT = 4, 12
"""In the plane, a coefficient's cost grows with the square of the degree. For few digits, smaller cells are cheaper."""
_FEWER_IF_CUT = 2


def most_degree(dimension: int, tol: float, is_cut: bool = False) -> int:
    """Return the highest degree that pays in one cell of many. A cut cell has far more rows."""
    most = (FIRST_DEGREES if is_cut else MOST_DEGREES)[dimension]
    if dimension != 2 or not tol:
        return most
    for_digits = max(_LEAST_LIMIT, ceil(-_DEGREES_PER_DIGIT * log10(tol)))
    return min(most, for_digits - _FEWER_IF_CUT * is_cut)
