"""The state at the start, from the initial conditions."""

from collections.abc import Iterator, Sequence
from math import inf, nan, sqrt

import numpy as np

from .._assembly.evaluator import ROUNDINGS, Values
from .._assembly.integrals import quadrature
from .._assembly.program import evaluator_of
from .._backend import EPS, HostArray
from .._geometry import Locations
from .._language import Domain, Expression, FieldValue
from .evolution import Evolution, TimeTerm
from .newton import CONTRACTION, NewtonOutcome, converged
from .window import Inputs

_LEVELS = 1.0, 0.0
"""A field without a guess starts from these in turn. Powers have no slope at 0, and in a small unit 1 may overflow."""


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


def _linearised(terms: Sequence[TimeTerm], values: Values, columns: Sequence[Expression], count: int) -> HostArray:
    """Return points × conditions × (its value, and then its partial in each of the `columns`)."""
    places = {leaf: place for place, leaf in enumerate(columns, start=1)}
    table = np.zeros((count, len(terms), 1 + len(columns)))
    for row, term in enumerate(terms):
        table[:, row, 0] = values[term.program.expression]
        for leaf, first in term.program.leaves_with_partials():
            table[:, row, places[leaf]] = values[first]
    return table


def _iterations(
    terms: Sequence[TimeTerm],
    leaves: Sequence[FieldValue],
    space: Domain,
    points: Locations,
    inputs: Inputs,
    level: float,
) -> Iterator[NewtonOutcome[HostArray]]:
    """Take Newton's steps at each point by itself. A result is (1 + parameters) × leaves × points."""
    count = len(points[space._names[0]])
    evaluator = evaluator_of([term.program for term in terms])
    values = evaluator.given_on_grid(points, (count,), quadrature(1.0)) | inputs.parameters
    found = np.zeros((len(leaves), count))
    if any(term.program.is_nonlinear for term in terms):
        found[:] = [[inputs.guesses.get(leaf._field, level)] for leaf in leaves]

    floor = EPS * abs(found)  # a multiple root at zero is never met to a share of itself
    of_leaves, last_size = slice(1, 1 + len(leaves)), inf
    while True:
        values.update(zip(leaves, found, strict=True))
        evaluator.run(values)
        evaluator.run_derivatives(values)
        table = _linearised(terms, values, [*leaves, *inputs.parameters], count)
        for row, term in enumerate(terms):
            if term.space is not None and term.space is not space:
                table[~term.space._inside(points), row] = 0.0
        if not np.isfinite(table).all():
            return

        sizes = np.maximum(abs(table[..., of_leaves]).max(axis=2, keepdims=True), np.finfo(float).tiny)
        step, *responses = _least_squares(table[..., of_leaves] / sizes, np.delete(table, of_leaves, axis=2) / sizes).T
        found = found - step
        result = np.array([found, *(-response for response in responses)])
        size = float(abs(step).max())
        contraction = size / last_size
        limit = ROUNDINGS * EPS * abs(found) + (floor if contraction > CONTRACTION else 0.0)
        has_stalled = contraction >= 1 and size <= sqrt(EPS) * abs(found).max()
        yield NewtonOutcome(result, bool((abs(step) <= limit).all()), contraction, may_be_rounding=has_stalled)
        last_size = size


def initial_values(evolution: Evolution, space: Domain, points: Locations, inputs: Inputs) -> HostArray:
    """Return (1 + parameters) × depths × the space's fields × points: the values, and their derivatives.

    The conditions may be implicit, as S + I = 1 and u² = 4 are.
    """
    places = {field: place for place, field in enumerate(evolution.groups[space])}
    terms = [term for term in evolution.initial if places.keys() >= set(evolution.statement.fields[term.term])]
    leaves = list({leaf: None for term in terms for leaf in term.program.field_partials})
    for level in _LEVELS if terms else ():
        found = converged(_iterations(terms, leaves, space, points, inputs, level), is_guessed=True)
        if found is not None:
            break
    else:
        found = np.full((1 + len(inputs.parameters), len(leaves), len(points[space._names[0]])), nan)

    state = np.zeros((len(found), evolution.order + 1, len(places), found.shape[-1]))
    for field, place in places.items():
        if not evolution.orders[field]:
            state[0, 0, place] = inputs.guesses.get(field, 0.0)
    for leaf, values in zip(leaves, found.transpose(1, 0, 2), strict=True):
        is_algebraic_value = not evolution.orders[leaf._field] and not evolution.time_order(leaf)
        if evolution.depth(leaf) > 0 or is_algebraic_value:
            state[:, evolution.depth(leaf), places[leaf._field]] = values
    return state
