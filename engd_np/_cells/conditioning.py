"""The change of the unknowns that the terms notice least.

With ‖n‖ the L² norm in each unknown's own size, κ = max ‖n‖/‖A·n‖ is the problem's condition number: a residual
ρ can hide an error of κ·ρ. Inverse iteration finds that n on a factorisation that is there already.
"""

from collections.abc import Mapping, Sequence
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.discretisation import Discretisation
from .._assembly.evaluator import Site
from .._assembly.program import Program
from .._assembly.sampling import Sampled
from .._assembly.terms import ProblemObjective, ProblemPoint
from .._backend import FORMULA_ROUNDING, HOST, Array, HostArray
from .._evidence.comparison import Comparison
from .._models import Layout

UNNOTICED = 1e-10
"""A mode is free if its rows are smaller."""

_LEAST_PART = 1e-3
"""An unknown with a smaller part in a mode follows it only by rounding."""
_UNBALANCED = 1e-6
"""A slope or a curvature above this share of an energy's parts is beyond the error of quadrature."""
_PROBE = 0.1
"""A step of this share of a field's variation shows an energy's curvature."""


class SoftMode(NamedTuple):
    direction: HostArray
    """In θ, with a norm of 1."""
    condition: float
    moved: tuple[int, ...]
    """The unknowns that have a part in it."""
    is_level: bool
    """Whether it only adds constants to fields."""
    is_free: bool
    """Whether the terms don't notice it at all."""
    rows: Array
    """A·direction."""


class Conditioning:
    """`factor` is of the objective's tangents, at or near the discretisation's θ."""

    def __init__(self, comparison: Comparison, discretisation: Discretisation, factor: Any) -> None:
        self._comparison = comparison
        self._penalty = discretisation.penalty
        self._factor = factor
        self._layout = discretisation.approximation.layout
        self._sizes = comparison.sizes(discretisation.approximation)

        statement = comparison.statement
        context = context_of(statement.index, discretisation.models, HOST)
        self._tangents: list[Any] = []
        """Those of each unknown at the comparison's points, in its own size."""
        for unknown, rule, size in zip(statement.unknowns, comparison.rules, self._sizes, strict=True):
            values = Sampled(Program(unknown, 1), Site.of(rule), context)(HOST.asarray(discretisation.theta))
            ((_, tangents),) = values.tangents(HOST.xp.ones(len(rule)) / size)
            self._tangents.append(tangents)

        self.softest = self._softest(())
        self.constants = self.softest if self.softest.is_free and self.softest.is_level else None
        """The free constants, such as a pressure's. `softest` is then the next mode."""
        if self.constants:
            self.softest = self._softest(self.constants.moved)

    def _changes(self, direction: HostArray) -> list[HostArray]:
        return [
            tangents.jvp(direction[span]) for tangents, span in zip(self._tangents, self._layout.spans, strict=True)
        ]

    def _constant_part(self, changes: Sequence[HostArray], fields: Sequence[int]) -> HostArray:
        """Return the direction that changes these fields by their means alone."""
        rules = self._comparison.rules
        return raised_by(self._layout, {at: self._sizes[at] * float(rules[at].mean @ changes[at]) for at in fields})

    def _inverse_iteration(self, changes: Sequence[HostArray], centred: Sequence[int]) -> HostArray:
        """Return the next direction, in which the `centred` fields keep their means."""
        backend, right = self._factor.form.backend, []
        for index, (tangents, rule) in enumerate(zip(self._tangents, self._comparison.rules, strict=True)):
            change = changes[index] - rule.mean @ changes[index] if index in centred else changes[index]
            right.append(tangents.vjp(rule.mean * change))
        direction: HostArray = backend.to_host(self._factor.inverse_times(backend.asarray(np.concatenate(right))))
        for _ in range(2 if centred else 0):  # rounding brings in so much of a constant that once leaves some
            direction = direction - self._constant_part(self._changes(direction), centred)
        return direction

    def _softest(self, centred: tuple[int, ...]) -> SoftMode:
        comparison, form, rng = self._comparison, self._factor.form, np.random.default_rng(0)
        changes = [
            rng.normal(size=len(rule)) + (1 + rng.random()) * (index not in centred)
            for index, rule in enumerate(comparison.rules)
        ]
        for _ in range(2):  # that gives an order of magnitude, and lets a free mode swamp all others
            direction = self._inverse_iteration(changes, centred)
            changes = self._changes(direction)
            norms = np.array([comparison.norm(index, change) for index, change in enumerate(changes)])
            direction = direction / norms.max()
            changes = [change / norms.max() for change in changes]

        moved = tuple(np.flatnonzero(norms > _LEAST_PART * norms.max()).tolist())
        is_level = all(comparison.variation(index, changes[index]) < _LEAST_PART**2 for index in moved)
        rows = form.jvp(form.backend.asarray(direction))
        noticed = sqrt(form.sum_over_rows(rows * rows))
        least = max(UNNOTICED, FORMULA_ROUNDING * sqrt(self._penalty))
        is_free = noticed < least * self._row_size(form.objective, moved)
        if is_level:
            direction = self._constant_part(changes, moved)
        return SoftMode(direction, 1 / noticed if noticed else inf, moved, is_level, is_free, rows)

    def _row_size(self, objective: ProblemObjective, moved: Sequence[int]) -> float:
        """Return that of an ordinary change of these unknowns, which may have outgrown the scales of the rows."""
        ratios = [self._sizes[index] / model.scale for index, model in self._layout.meshed.items() if index in moved]
        return max(ratios, default=1.0) * sqrt(objective.cells.unit if objective.cells else 1.0)


def raised_by(layout: Layout, levels: Mapping[int, float]) -> HostArray:
    """Return the change of θ that raises the fields at these places by so much."""
    change = np.zeros(layout.size)
    for index, level in levels.items():
        model = layout.meshed[index]
        change[layout.spans[index]] = level / model.scale * model.constant()
    return change


def falls_along(point: ProblemPoint, mode: SoftMode) -> bool:
    """Return whether an energy has a slope along a free mode, or curves down along any other."""
    objective, backend = point.objective, point.objective.backend
    direction = backend.asarray(mode.direction)
    if not mode.is_free:
        ahead, behind = (objective.evaluate(point.theta + step * direction) for step in (_PROBE, -_PROBE))
        bend = ahead.energy + behind.energy - 2 * point.energy
        return bend < -_UNBALANCED * (ahead.size**2 + behind.size**2) / 2

    by_batch, spans = [np.zeros(0)], objective.layout.spans
    for some, batch in zip(objective.sampling.of_terms, point.batches(), strict=True):
        if objective.pieces[some.term].is_energy:
            parts = batch.values.tangents(some.weights)
            by_batch.append(np.sum([backend.to_host(one.jvp(direction[spans[at]])) for at, one in parts], axis=0))
    slopes = np.concatenate(by_batch)
    return bool(abs(slopes.sum()) > _UNBALANCED * abs(slopes).sum())
