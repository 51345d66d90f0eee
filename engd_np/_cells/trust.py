"""Whether the cells resolve a Newton correction. If they don't, it is no step towards the equations' solution."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from .._adaptivity.diagnostics import Diagnostics
from .._assembly.statement import Statement
from .._backend import Array, HostArray
from .._evidence.imbalance import ResidualNorms
from .._language import FieldValue, walk
from .._methods import CorrectionState
from .._models import Approximation
from .continuation import ROUGH_IMBALANCE
from .indicators import CellIndicators, field_sizes, projections_of
from .transfer import Meshes

_RESOLVED = 1e-3
"""A correction with a smaller indicator is trusted."""
_THINNEST = 1e-9
"""A slope that a cell of this share of the interval doesn't resolve is singular."""
_MANY_CELLS = 16
"""If more are unresolved, and most are, then a layer that the mesh misses is disturbing them all."""


class Unresolved(NamedTuple):
    start: HostArray
    """The θ from which the correction was made."""
    meshes: Meshes | None
    """Finer ones, unless cutting cells would not help."""
    left: float = inf
    """In least squares, the residual that the correction leaves, relative to the fields."""


def _in_coefficients(statement: Statement) -> list[FieldValue]:
    """Return the derivatives, below the highest, on which the coefficients of collocated equations depend."""
    pairings = statement.pairings or {}
    orders = dict(pairings.values())
    nodes = walk(first for term in pairings for first in statement.programs[term].partials)
    return [node for node in nodes if isinstance(node, FieldValue) and 0 < sum(node._orders) < orders[node._field]]


def _slopes(statement: Statement, approximation: Approximation, leaf: FieldValue) -> HostArray:
    """Return a θ that holds one derivative in the place of its field, with a largest coefficient of 1."""
    index = statement.index[leaf._field]
    model, values = approximation.meshed_parts[index]
    _, slopes = model.differentiated(values, leaf._orders)
    is_wide = np.repeat(model.mesh.shares[:, 0] > _THINNEST, np.diff(model.starts))
    theta = np.zeros(len(approximation.theta))
    theta[approximation.layout.spans[index]] = is_wide * slopes / max(abs(slopes).max(), 1.0)
    return theta


def _indicators(now: Diagnostics, target: HostArray) -> tuple[CellIndicators, float]:
    """Return those of a θ with each field in the size that it has there, and the least of those sizes.

    A corner is small in a field, and large in its slope. So the slopes count too, if the next correction rests on them.
    """
    statement, approximation = now.statement, now.discretisation.approximation.at(target)
    projections = projections_of(statement, approximation)
    sizes = {index: max(size, 1.0) for index, size in field_sizes(statement, projections, approximation).items()}
    theta, spans = target.copy(), approximation.layout.spans
    for index, size in sizes.items():
        theta[spans[index]] /= size
    thetas = [theta, *(_slopes(statement, approximation, leaf) for leaf in _in_coefficients(statement))]
    nothing = ResidualNorms({}, {one.mesh: np.zeros(len(one.mesh)) for one in projections.values()})
    return CellIndicators(statement, projections, now.objective, thetas, nothing), min(sizes.values())


def _left_by(now: Diagnostics, start: Array, correction: Array) -> float:
    """Return the residual that a correction leaves of the linearised equations."""
    point = now.objective.evaluate(start)
    linear = now.objective.linearise(point)
    rows = (linear.residual + linear.jvp(correction)) * point.importance()
    return sqrt(linear.sum_over_rows(rows * rows))


def unresolved_correction(now: Diagnostics) -> Unresolved | None:
    """Collocation shows it in the last coefficients. Least squares flattens those, and shows it in the residual."""
    state = now.progress.state
    if not isinstance(state, CorrectionState) or state.start is None or state.correction is None:
        return None
    start, correction = map(now.objective.backend.to_host, (state.start, state.correction))
    if not np.isfinite(correction).all():
        return None
    found, size = _indicators(now, start + correction)

    if now.discretisation.is_collocated:
        if found.error <= _RESOLVED:
            return None
        cells = sum(map(len, found.meshes.values()))
        if found.count_above(_RESOLVED) > max(_MANY_CELLS, cells / 2):
            return Unresolved(start, None)
        left = inf
        meshes = found.cut_where_above(_RESOLVED)
    else:
        left = _left_by(now, state.start, state.correction) / size
        if left <= ROUGH_IMBALANCE:
            return None
        meshes = found.sharpened(ROUGH_IMBALANCE)
    return Unresolved(start, None if meshes == found.meshes else meshes, left)
