"""The state at the start, from the initial conditions."""

import numpy as np

from .._backend import EPS, HostArray
from .._geometry import Locations
from .._language import Domain, FieldValue
from .._settings import Marching
from .evolution import Evolution
from .front import Inputs
from .pointwise import Pointwise


def _least_squares(matrices: HostArray, right: HostArray) -> HostArray:
    """Return A⁺·right for each of a stack of matrices. Most conditions give one value outright, and need no SVD."""
    pattern = (matrices != 0).any(axis=0)
    is_alone = pattern & (pattern.sum(axis=0) == 1) & (pattern.sum(axis=1, keepdims=True) == 1)
    result = np.zeros((len(matrices), matrices.shape[2], right.shape[2]))

    rows, columns = np.nonzero(is_alone)
    slopes = matrices[:, rows, columns, None]
    result[:, columns] = right[:, rows] / np.where(slopes != 0, slopes, np.inf)

    other_rows, other_columns = ~is_alone.any(axis=1), ~is_alone.any(axis=0)
    result[:, other_columns] = np.linalg.pinv(matrices[:, other_rows][..., other_columns]) @ right[:, other_rows]
    return result


def initial_values(evolution: Evolution, space: Domain, points: Locations, inputs: Inputs) -> HostArray:
    """(1 + parameters) × depths × the space's fields × points: the values, and their derivatives in the parameters.

    Conditions such as S + I = 1 or u² = 4 are solved by Newton's method, at each point by itself.
    """
    _, parameters, guesses = inputs
    fields, count = {field: place for place, field in enumerate(evolution.groups[space])}, len(points[space._names[0]])
    parts = [part for part in evolution.initial if fields.keys() >= set(evolution.statement.fields[part.term])]
    leaves = list({leaf: None for part in parts for leaf in part.program.leaves if isinstance(leaf, FieldValue)})
    found, columns = np.zeros((1 + len(parameters), len(leaves), count)), [*leaves, *parameters]
    pointwise, places = Pointwise([part.program for part in parts]), {leaf: at for at, leaf in enumerate(columns)}
    values = pointwise.given(points, (count,)) | parameters
    is_nonlinear = any(slope._varies for part in parts for slope in part.program.slopes)
    found[0] = np.reshape([guesses.get(leaf._field, 1.0) * is_nonlinear for leaf in leaves], (-1, 1))
    for _ in range(Marching.first_iterations if parts else 0):
        values.update(zip(leaves, found[0], strict=True))
        pointwise.evaluate(values)
        table = np.zeros((count, len(parts), 1 + len(columns)))
        for row, (_, program, where) in enumerate(parts):
            table[:, row, 0] = values[program.expression]
            for leaf, slope in zip(program.leaves, program.slopes, strict=True):
                table[:, row, 1 + places[leaf]] = values[slope]
            if where is not None and where is not space:
                table[~where._inside(points), row] = 0.0
        if not np.isfinite(table).all():
            found[:] = np.nan
            break
        slopes = table[..., 1 : 1 + len(leaves)]
        sizes = np.maximum(abs(slopes).max(axis=2, keepdims=True), np.finfo(float).tiny)
        steps = _least_squares(slopes / sizes, np.delete(table, slice(1, 1 + len(leaves)), axis=2) / sizes).T
        found[0], found[1:] = found[0] - steps[0], -steps[1:]
        if (abs(steps[0]) <= Marching.roundings * EPS * abs(found[0])).all():
            break
    state = np.zeros((len(found), evolution.order + 1, len(fields), count))
    for field, place in fields.items():
        state[0, 0, place] = 0.0 if evolution.orders[field] else guesses.get(field, 0.0)
    for leaf, own in zip(leaves, found.transpose(1, 0, 2), strict=True):
        if evolution.depth(leaf) > 0 or not (evolution.orders[leaf._field] or evolution.time_order(leaf)):
            state[:, evolution.depth(leaf), fields[leaf._field]] = own
    return state
