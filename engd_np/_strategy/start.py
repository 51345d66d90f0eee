"""The first plan and the first θ."""

from collections.abc import Mapping

import numpy as np

from .._backend import HostArray
from .._language import Unknown
from .._models import Model, Network
from .._objectives import ProblemObjective, ProblemPoint, Site, given_values
from .plan import Plan, Workshop, default_counts, model_of, start_of, weighted
from .units import Probe
from .weights import balanced, term_sizes

Inherited = Mapping[Unknown, tuple[Model, HostArray]]
"""Models and weights taken over from a guess or an earlier solution."""

_ENERGY_PENALTY = 100.0


def first_plan(workshop: Workshop, probe: Probe, seed: int, inherited: Inherited) -> Plan:
    statement = workshop.statement
    given = {unknown: model for unknown, (model, _) in inherited.items()}
    sizes = probe.sizes(
        {field: model.offset for field in statement.networks if isinstance(model := given.get(field), Network)}
    )
    given = {field: model_of(field, *size) for field, size in sizes.items()} | given
    models = tuple(given.get(unknown) or model_of(unknown) for unknown in statement.unknowns)
    weights = [term.weight or 1.0 for term in statement.terms]
    for term in statement.misfits:
        weights[term] = statement.terms[term].weight or probe.misfit_weight(term, sizes)
    nothing = (None,) * len(weights)
    plan = Plan(seed, models, default_counts(statement, models), nothing, tuple(weights), nothing, (0.0,) * len(models))
    return plan._replace(penalty=_ENERGY_PENALTY if statement.energies else 1.0)


def first_theta(workshop: Workshop, plan: Plan, inherited: Inherited, attempt: int = 0) -> HostArray:
    size = plan.layout.size
    workshop.backend.require(16 * size, f"a model with {size:,} parameters", "reduce the widths in hidden=")
    return np.concatenate(
        [
            inherited[unknown][1] if unknown in inherited else start_of(unknown, model, plan.stream(2, index, attempt))
            for index, (unknown, model) in enumerate(zip(workshop.statement.unknowns, plan.models, strict=True))
        ]
    )


def with_output(plan: Plan, theta: HostArray, index: int, factor: float, bias: float = 0.0) -> HostArray:
    """θ with one network's output layer multiplied by a factor, and its bias moved."""
    model, span, theta = plan.models[index], plan.layout.spans[index], theta.copy()
    assert isinstance(model, Network)
    *hidden, last = model.unpack(theta[span])
    last = last * factor
    last[0, -1] += bias
    theta[span] = model.pack([*hidden, last])
    return theta


def settle(workshop: Workshop, plan: Plan, objective: ProblemObjective) -> Plan:
    """Weight the equations at `objective.theta0`, where networks are first quietened until all terms are finite."""
    backend, statement = workshop.backend, workshop.statement
    point = weighted(objective, plan).evaluate(objective.theta0)
    for factor in (0.1, 0.1, 0.01):
        if not np.isfinite(point.energy):
            theta = backend.to_host(objective.theta0)
            for index in plan.layout.networks:
                theta = with_output(plan, theta, index, factor)
            objective.theta0 = backend.asarray(theta)
            point = weighted(objective, plan).evaluate(objective.theta0)
    if not np.isfinite(point.energy):
        raise _not_finite(workshop, point)
    if statement.equations:
        plan = balanced(statement, plan, term_sizes(objective, point))
    return plan


def _not_finite(workshop: Workshop, point: ProblemPoint) -> ValueError:
    term = int(np.argmin(np.isfinite(point.energies)))
    name, piece = workshop.statement.names[term], point.objective.pieces[term]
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
