"""The change of the unknowns that the terms notice least.

With ‖n‖ the L² norm in each unknown's own size, κ = max ‖n‖/‖A·n‖ is the problem's condition number: a residual
ρ can hide an error of κ·ρ. Inverse iteration finds that n on a factorisation that is there already.
"""

from collections.abc import Sequence
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import EPS, HOST, Array, HostArray
from .._discretisation import Discretisation, ProblemObjective, Program, Sampled, Site, context_of
from .._models import Cells, Model, numbering
from .._settings import Estimation
from .comparison import Approximation, Comparison


class Mode(NamedTuple):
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
    """`factor` is of the objective's tangents, at or near this θ."""

    def __init__(self, comparison: Comparison, chosen: Discretisation, theta: HostArray, factor: Any) -> None:
        self._comparison, self._chosen, self._factor = comparison, chosen, factor
        self._spans, statement = chosen.layout.spans, comparison.statement
        self._sizes = comparison.sizes(Approximation(chosen.models, theta))
        context, at = context_of(statement.index, chosen.models, HOST, 1.0), HOST.asarray(theta)
        self._tangents: list[Any] = [
            Sampled(Program(one, 1), Site.of(rule), context)(at).tangents(HOST.xp.ones(len(rule)) / size)[0][1]
            for one, rule, size in zip(statement.unknowns, comparison.rules, self._sizes, strict=True)
        ]
        self.softest = self._softest(())
        self.constants = self.softest if self.softest.is_free and self.softest.is_level else None
        """The free constants, such as a pressure's. `softest` is then the next mode."""
        if self.constants:
            self.softest = self._softest(self.constants.moved)

    def _softest(self, centred: tuple[int, ...]) -> Mode:
        comparison, form, rng = self._comparison, self._factor.form, np.random.default_rng(0)
        rules, backend = comparison.rules, form.backend

        def changes(direction: HostArray) -> list[HostArray]:
            return [own.jvp(direction[span]) for own, span in zip(self._tangents, self._spans, strict=True)]

        def levels(values: list[HostArray], fields: Sequence[int]) -> HostArray:
            means = {at: self._sizes[at] * float(rules[at].mean @ values[at]) for at in fields}
            return constants(self._chosen.models, means)

        values = [
            rng.normal(size=len(rule)) + (1 + rng.random()) * (at not in centred) for at, rule in enumerate(rules)
        ]
        for _ in range(Estimation.inverse_iterations):
            values = [own - (rules[at].mean @ own) * (at in centred) for at, own in enumerate(values)]
            right = [own.vjp(rule.mean * at) for own, rule, at in zip(self._tangents, rules, values, strict=True)]
            direction = backend.to_host(self._factor.inverse_times(backend.asarray(np.concatenate(right))))
            for _ in range(2 * bool(centred)):  # rounding brings in so much of a constant that once leaves some
                direction = direction - levels(changes(direction), centred)
            values = changes(direction)
            norms = np.array([comparison.norm(*pair) for pair in enumerate(values)])
            direction, values = direction / norms.max(), [own / norms.max() for own in values]
        moved = tuple(np.flatnonzero(norms > Estimation.part * norms.max()).tolist())
        is_level = all(comparison.variation(at, values[at]) < Estimation.part**2 for at in moved)
        rows = form.jvp(backend.asarray(direction))
        noticed = sqrt(float(form.communicator.sum((rows * rows).sum()[None], backend)[0]))
        least = max(Estimation.unnoticed, Estimation.row_rounding * EPS * sqrt(self._chosen.penalty))
        is_free = noticed < least * self._row_size(form.objective, moved)
        direction = levels(values, moved) if is_level else direction
        return Mode(direction, 1 / noticed if noticed else inf, moved, is_level, is_free, rows)

    def _row_size(self, objective: ProblemObjective, moved: Sequence[int]) -> float:
        """Of an ordinary change of these unknowns. Rows are scaled for fields that may since have outgrown them."""
        models = self._chosen.models
        ratios = [self._sizes[at] / model.scale for at in moved if isinstance(model := models[at], Cells)]
        return max(ratios, default=1.0) * sqrt(objective.cells.unit if objective.cells else 1.0)


def constants(models: Sequence[Model], levels: dict[int, float]) -> HostArray:
    """The change of θ that raises these fields on cells by so much."""
    parts = [np.zeros(model.size) for model in models]
    for index, level in levels.items():
        model = models[index]
        assert isinstance(model, Cells)
        parts[index][numbering(model.mesh).starts[:-1]] = level / model.scale
    return np.concatenate(parts)


def falls_along(objective: ProblemObjective, theta: HostArray, mode: Mode) -> bool:
    """Whether an energy has a slope along a free mode, or curves down along any."""
    backend = objective.backend
    point, direction = objective.evaluate(backend.asarray(theta)), backend.asarray(mode.direction)
    if mode.is_free:
        slopes, spans = [np.zeros(0)], objective.layout.spans
        for some, batch in zip(objective.sampling.of_terms, point.batches(), strict=True):
            if objective.pieces[some.term].is_energy:
                parts = batch.values.tangents(some.weights)
                slopes.append(np.sum([backend.to_host(own.jvp(direction[spans[at]])) for at, own in parts], axis=0))
        every = np.concatenate(slopes)
        return bool(abs(every.sum()) > Estimation.unbalanced * abs(every).sum())
    ahead, behind = (
        objective.evaluate(point.theta + step * direction) for step in (Estimation.probe, -Estimation.probe)
    )
    return (
        ahead.energy + behind.energy - 2 * point.energy < -Estimation.unbalanced * (ahead.size**2 + behind.size**2) / 2
    )
