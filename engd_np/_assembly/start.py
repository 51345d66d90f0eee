"""Where a solve starts, whatever its kind of model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import HostArray
from .._geometry import Rule
from .._language import Field, Unknown
from .._models import Approximation, Part
from .discretisation import Discretisation, Stream
from .evaluator import Site, given_values
from .points import default_counts, plain_rule, stacked
from .scaling import Probe
from .stated_models import stated_part
from .statement import Statement
from .terms import ProblemObjective, ProblemPoint
from .weights import balanced

_PENALTY_BESIDE_ENERGY = 100.0
"""A smaller one may leave an energy without a minimum."""
_SHRINKINGS = (0.1, 0.1, 0.01)
"""A random start is shrunk by these factors in turn, until terms like log u or 1/u are finite."""
_GUESS_DENSITY = 0.4
"""This share of an integral's nodes shows the level and the size of a guess."""

FieldFunction: TypeAlias = Callable[[HostArray], HostArray]
"""It gives a field's values at points that have one coordinate to a row."""


class FieldStart(NamedTuple):
    """All that is known of a field before a solve."""

    offset: float = 0.0
    scale: float = 1.0
    values: FieldFunction | None = None
    """A guess, or an earlier solution."""
    part: Part | None = None
    """That solution's own model, with which a solve may carry on."""

    @staticmethod
    def of(part: Part) -> "FieldStart":
        model, theta = part
        return FieldStart(model.level(), model.typical_size(), partial(model.values, theta), part)


class Start(NamedTuple):
    """What the option `start=` gives."""

    parts: Mapping[Unknown, Part] = {}
    """Those of an earlier solution, and the guesses for parameters."""
    guesses: Mapping[Field, FieldFunction] = {}
    is_trained: bool = False
    """Whether a run has already worked on those parts."""


class Beginning(NamedTuple):
    """A start, completed by what the equations suggest. Each kind of model makes its first fields from this."""

    statement: Statement
    seed: int
    fields: Mapping[Field, FieldStart]
    parts: Mapping[Unknown, Part]
    """Those of parameters and of users' own functions."""
    weights: tuple[float, ...]
    """Those of the terms, before the equations are balanced."""

    def random(self, stream: Stream, unknown: Unknown, *key: int) -> np.random.Generator:
        return stream.random(self.seed, self.statement.index[unknown], *key)

    def discretisation(self, fields: Mapping[Field, Part]) -> Discretisation:
        """Return the first discretisation, with these models for the fields."""
        parts = dict(self.parts)
        parts.update(fields.items())
        approximation = Approximation.of(parts[unknown] for unknown in self.statement.unknowns)
        return first_discretisation(self.statement, approximation, self.seed, self.weights)


def guess_rule(field: Field) -> Rule:
    """Return the points at which a guess is read."""
    return plain_rule(field.domain, _GUESS_DENSITY)


def beginning(statement: Statement, probe: Probe, start: Start, seed: int) -> Beginning:
    plain_fields = set(statement.plain_fields)
    fields = {field: FieldStart.of(start.parts[field]) for field in statement.plain_fields if field in start.parts}
    for field, guess in start.guesses.items():
        values = guess(stacked(guess_rule(field).points, field._names))
        if np.ptp(values):
            fields[field] = FieldStart(float(values.mean()), float(values.std()), guess)
        else:
            fields[field] = FieldStart(float(values[0]), 0.0, guess)

    sizes = probe.sizes({field: known.offset for field, known in fields.items()})
    for field, (offset, scale) in sizes.items():
        known = fields.get(field, FieldStart(offset, scale))
        fields[field] = known._replace(scale=known.scale or scale)

    weights = [term.weight or 1.0 for term in statement.terms]
    for term in statement.misfits:
        weights[term] = statement.terms[term].weight or probe.misfit_weight(term, sizes)
    parts = {
        unknown: start.parts.get(unknown) or stated_part(unknown)
        for unknown in statement.unknowns
        if unknown not in plain_fields
    }
    return Beginning(statement, seed, fields, parts, tuple(weights))


def first_discretisation(
    statement: Statement, approximation: Approximation, seed: int = 0, weights: Sequence[float] = ()
) -> Discretisation:
    """Return one with default points and no multipliers. Terms beyond the `weights` keep their own."""
    weights = (*weights, *(term.weight or 1.0 for term in statement.terms[len(weights) :]))
    nothing = (None,) * len(weights)
    return Discretisation(
        approximation,
        seed,
        counts=default_counts(statement, approximation.models),
        added=nothing,
        weights=weights,
        multipliers=nothing,
        ridges=(0.0,) * len(approximation.models),
        penalty=_PENALTY_BESIDE_ENERGY if statement.energies else 1.0,
    )


def settled(
    statement: Statement, discretisation: Discretisation, objective: ProblemObjective
) -> tuple[Discretisation, ProblemPoint]:
    """Weight the equations at the start, which is first shrunk until all terms are finite."""
    point = objective.evaluate(objective.theta0)
    for factor in _SHRINKINGS:
        if isfinite(point.energy):
            break
        shrunk = [model.shrunk(theta, factor) for model, theta in discretisation.approximation.parts]
        discretisation = discretisation.at(np.concatenate(shrunk))
        objective = replace(objective, theta0=objective.backend.asarray(discretisation.theta))
        point = objective.evaluate(objective.theta0)
    if not isfinite(point.energy):
        raise _not_finite(statement, point)
    if not statement.equations or discretisation.is_piecewise:
        return discretisation, point

    discretisation = balanced(statement, discretisation, point)
    objective = objective.weighted(discretisation.weights, discretisation.multipliers, discretisation.ridges)
    return discretisation, objective.evaluate(point.theta)


def _not_finite(statement: Statement, point: ProblemPoint) -> ValueError:
    """Return an error that names the first term and point at which the energy is not finite, and the cause."""
    term = int(np.argmin(np.isfinite(point.energies)))
    piece = point.objective.pieces[term]
    first = int(np.argmin(np.isfinite(point.term_values(term) ** 2)))
    site = Site.of(piece.rule, slice(first, first + 1))
    place = ", ".join(f"{axis}={values[0]:.6g}" for axis, values in site.points.items())
    fault = f"term {statement.names[term]!r} is not finite" + (f" at {place}" if place else "")
    for node, value in given_values([piece.program.expression], site, point.objective.context.quadrature).items():
        if not np.isfinite(value).all():
            return ValueError(f"{fault}: its given part {node!r} is NaN or infinite there")
    return ValueError(
        f"{fault} for the starting values of its unknowns; start them where it is, "
        "with Parameter(start) or solve(problem, start={u: guess})"
    )
