"""A solution's values on a grid, as xarray's labelled arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backend import HOST
from .._checks import real_array
from .._language import free_in
from .evaluation import Fields
from .scene import Scene

try:
    import xarray
except ImportError as error:
    raise ImportError("to_xarray needs xarray: pip install xarray, or the extra 'xarray'") from error

_POINTS = 101
"""Those along a coordinate that is not given."""
_COPIES = 30
"""An evaluation holds about so many arrays of the grid's size at once."""
_NAMES_OF_AXES = {1: ("component",), 2: ("row", "column")}


def _named(fields: Fields, expressions: Any) -> Mapping[str, Any]:
    if expressions is None:
        return fields.whole_unknowns()
    if isinstance(expressions, Mapping):
        return expressions
    listed = expressions if isinstance(expressions, list | tuple) else [expressions]
    named = {fields.label(fields.expression(expression)): expression for expression in listed}
    if len(named) < len(listed):
        raise ValueError("give each expression a name of its own, in a dict: to_xarray({'speed': np.hypot(u, v)})")
    return named


def dataset(fields: Fields, expressions: Any, coordinates: Mapping[str, Any]) -> xarray.Dataset:
    named = _named(fields, expressions)
    grid = {name: real_array(values, name) for name, values in coordinates.items()}
    for name, values in grid.items():
        if values.ndim > 1:
            raise ValueError(f"{name} must be a number or a vector, not of shape {values.shape}: the grid is made here")
    scene = Scene(fields, named.values(), dict.fromkeys(grid, 0.0))
    grid |= {name: np.linspace(*scene.ranges[name], _POINTS) for name in scene.names}
    if clashes := named.keys() & grid.keys():
        raise ValueError(f"{min(clashes)!r} is the name of a coordinate, so give the expression another")

    variables = {}
    for name, operand in zip(named, scene.operands, strict=True):
        needed = free_in(operand._scalars)
        places = {at: values for at, values in grid.items() if at in needed}
        dimensions = [at for at, values in places.items() if values.ndim]
        _check_size([len(grid[at]) for at in dimensions])
        places |= zip(dimensions, np.ix_(*(grid[at] for at in dimensions)), strict=True)

        count = len(operand._shape.axes)
        axes = _NAMES_OF_AXES.get(count, [f"axis{axis}" for axis in range(count)])
        variables[name] = (
            [*dimensions, *(f"{name}_{axis}" for axis in axes)],
            scene.fields.evaluate(operand, None, places),
        )
    return xarray.Dataset(variables, grid)


def _check_size(counts: list[int]) -> None:
    if _COPIES * np.dtype(float).itemsize * np.prod(counts, dtype=float) > HOST.free_memory():
        raise MemoryError(
            f"a grid of {' × '.join(map(str, counts))} points doesn't fit in memory; give fewer values, or fix "
            "some coordinates"
        )
