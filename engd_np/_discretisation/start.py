"""The first discretisation and the first θ."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .._language import Unknown
from .._models import Model, Network, with_output_scaled
from .._settings import Constraints, Scaling
from .choices import default_counts, model_of, start_of
from .discretisation import Discretisation, Stream
from .discretiser import Discretiser
from .given import Site, given_values
from .scaling import Probe
from .statement import Statement
from .terms import ProblemObjective, ProblemPoint
from .weights import balanced

Inherited = Mapping[Unknown, tuple[Model, HostArray]]
"""Models and weights taken over from a guess or an earlier solution."""


def first_discretisation(statement: Statement, probe: Probe | None, seed: int, inherited: Inherited) -> Discretisation:
    """Without a probe, no field is scaled and no misfit weighted."""
    given = {unknown: model for unknown, (model, _) in inherited.items()}
    weights = [term.weight or 1.0 for term in statement.terms]
    if probe:
        offsets = {own: model.offset for own in statement.networks if isinstance(model := given.get(own), Network)}
        sizes = probe.sizes(offsets)
        given = {field: model_of(field, *size) for field, size in sizes.items()} | given
        for term in statement.misfits:
            weights[term] = statement.terms[term].weight or probe.misfit_weight(term, sizes)
    models = tuple(given.get(unknown) or model_of(unknown) for unknown in statement.unknowns)
    counts, nothing, ridges = default_counts(statement, models), (None,) * len(weights), (0.0,) * len(models)
    penalty = Constraints.first_beside_energy if statement.energies else 1.0
    return Discretisation(seed, models, counts, nothing, tuple(weights), nothing, ridges, penalty=penalty)


def first_theta(discretiser: Discretiser, chosen: Discretisation, inherited: Inherited, attempt: int = 0) -> HostArray:
    size, parts = chosen.layout.size, []
    discretiser.backend.require(16 * size, f"a model with {size:,} parameters", "reduce the widths in hidden=")
    for index, (unknown, model) in enumerate(zip(discretiser.statement.unknowns, chosen.models, strict=True)):
        rng = chosen.random(Stream.WEIGHTS, index, attempt)
        parts.append(inherited[unknown][1] if unknown in inherited else start_of(unknown, model, rng))
    return np.concatenate(parts)


def first_point(discretiser: Discretiser, seed: int) -> ProblemPoint:
    """Where a solve starts if nothing is given."""
    statement = discretiser.statement
    chosen = first_discretisation(statement, Probe(statement, discretiser.backend), seed, {})
    return settled(statement, chosen, discretiser.objective(chosen, first_theta(discretiser, chosen, {})))[1]


def settled(
    statement: Statement, chosen: Discretisation, objective: ProblemObjective
) -> tuple[Discretisation, ProblemPoint]:
    """Weight the equations at `objective.theta0`, where networks are first shrunk until all terms are finite."""
    backend, point = objective.backend, objective.evaluate(objective.theta0)
    for factor in Scaling.shrinkings:
        if not np.isfinite(point.energy):
            theta = backend.to_host(point.theta)
            for model, span in zip(chosen.models, objective.layout.spans, strict=True):
                if isinstance(model, Network):
                    theta[span] = with_output_scaled(model, theta[span], factor)
            objective = replace(objective, theta0=backend.asarray(theta))
            point = objective.evaluate(objective.theta0)
    if not np.isfinite(point.energy):
        raise _not_finite(statement, point)
    if not statement.equations or chosen.is_piecewise:
        return chosen, point
    chosen = balanced(statement, chosen, point)
    return chosen, objective.weighted(chosen.weights, chosen.multipliers, chosen.ridges).evaluate(point.theta)


def _not_finite(statement: Statement, point: ProblemPoint) -> ValueError:
    term = int(np.argmin(np.isfinite(point.energies)))
    name, piece = statement.names[term], point.objective.pieces[term]
    first = int(np.argmin(np.isfinite(point.term_values(term) ** 2)))
    site = Site.of(piece.rule, slice(first, first + 1))
    where = " at " + ", ".join(f"{axis}={values[0]:.6g}" for axis, values in site.points.items()) if site.points else ""
    for node, value in given_values([piece.program.expression], site, point.objective.context.quadrature).items():
        if not np.isfinite(value).all():
            return ValueError(f"term {name!r} is not finite{where}: its given part {node!r} is NaN or infinite there")
    return ValueError(
        f"term {name!r} is not finite{where} for the starting values of its unknowns; start them where it is, "
        "with Parameter(start) or solve(problem, start={u: guess})"
    )
