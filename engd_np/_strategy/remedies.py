"""Changes to a plan that has fallen short. Each keeps the fields as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from .._backend import Array, HostArray
from .._geometry import Rule, join
from .._language import Field
from .._models import Model, Network, draw, network, reframe, widen
from .._objectives import Program, evaluate
from .fitting import fitted
from .plan import Plan, Workshop, default_counts
from .start import with_output
from .statement import is_chosen
from .verdict import Examiner, Review

Replacements: TypeAlias = Mapping[int, tuple[Model, HostArray]]
"""A new model and its weights, for some of the unknowns."""

MOST_NODES = 8.0
_NEURONS_PER_STRIDE = 5
_MOST_ROWS = 12_000


def _sample(scores: HostArray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices drawn without repeats, in proportion to their scores."""
    return np.argsort(rng.exponential(size=len(scores)) / (scores + 1e-300))[:count]


def rescaled(plan: Plan, theta: HostArray, review: Review) -> tuple[Plan, HostArray] | None:
    """New output scales for the networks whose fields turned out far larger or smaller."""
    models, changed = list(plan.models), False
    for index, model in enumerate(plan.models):
        if isinstance(model, Network):
            mean, spread = review.spreads[index]
            size = float(np.hypot(mean - model.offset, spread))
            # A field that is only noise about zero keeps its scale.
            if size > 5 * model.scale or (
                plan.window == 1 and review.defect < 0.01 and spread / model.scale > 1e-4 and size < model.scale / 20
            ):
                models[index], changed = replace(model, scale=size), True
                theta = with_output(plan, theta, index, model.scale / size)
    return (plan._replace(models=tuple(models)), theta) if changed else None


def refinable(workshop: Workshop, plan: Plan, term: int) -> bool:
    stated = workshop.statement.terms[term]
    if workshop.statement.programs[term].integrands and plan.nodes < MOST_NODES:
        return True
    most = min(_MOST_ROWS, 8 * default_counts(workshop.statement, plan.models)[term])
    return (
        stated.points is None and stated.domain is not None and stated.domain._dimension > 0 and plan.total(term) < most
    )


def _worst_points(examiner: Examiner, theta: HostArray, term: int) -> Rule:
    """An equation holds everywhere, so any weights will do. These keep one point from swamping the rest."""
    workshop, plan = examiner.workshop, examiner.plan
    total, graded = plan.total(term), examiner.rule(term)
    scattered = workshop.rule(plan, term, 5 * total, 4, "random")
    mean = np.append(graded.mean, scattered.mean) / 2
    pool = Rule(join([graded.points, scattered.points]), mean, mean)
    squares = np.nan_to_num(examiner.residuals(term, pool, workshop.backend.asarray(theta)) ** 2, posinf=0)
    picked = _sample(squares * np.sqrt(mean), max(4, total // 4), plan.stream(5, term, total))
    weights = np.minimum(
        0.5 / total, np.maximum(mean[picked], squares @ mean / (len(picked) * squares[picked] + 1e-300))
    )
    return Rule(pool[picked].points, weights, weights)


def refined(examiner: Examiner, theta: HostArray, terms: list[int]) -> Plan:
    """More points: a finer rule for an integral, and for an equation those where it fails most."""
    plan, workshop, statement = examiner.plan, examiner.workshop, examiner.workshop.statement
    counts, extra, shifts, nodes = list(plan.counts), list(plan.extra), list(plan.shifts), plan.nodes
    for term in terms:
        stated, old = statement.terms[term], extra[term]
        if statement.programs[term].integrands and plan.nodes < MOST_NODES:
            nodes = 1.6 * plan.nodes
        if stated.points is not None or stated.domain is None or stated.domain._dimension == 0:
            continue
        if term in statement.energies:
            counts[term] *= 2
            continue
        new = _worst_points(examiner, theta, term)
        means = np.append(old.mean if old else [], new.mean)
        extra[term] = Rule(join([old.points, new.points]), means, means) if old else new
        if (shift := shifts[term]) is not None:
            shifts[term] = np.append(shift, np.zeros(len(new)))
    return plan._replace(
        counts=tuple(counts), extra=workshop.team.agree(tuple(extra)), shifts=tuple(shifts), nodes=nodes
    )


def resized(workshop: Workshop, plan: Plan, theta: HostArray, new: Replacements) -> tuple[Plan, HostArray]:
    """Other networks, with the points that they need."""
    old = [(model, theta[span]) for model, span in zip(plan.models, plan.layout.spans, strict=True)]
    models, parts = zip(*(new.get(index, pair) for index, pair in enumerate(old)), strict=True)
    counts = tuple(map(max, plan.counts, default_counts(workshop.statement, models)))
    shifts = tuple(
        shift if before == after else None
        for shift, before, after in zip(plan.shifts, plan.counts, counts, strict=True)
    )
    return plan._replace(models=models, counts=counts, shifts=shifts), workshop.team.agree(np.concatenate(parts))


def refitted(workshop: Workshop, plan: Plan, theta: HostArray, new: Replacements) -> tuple[Plan, HostArray]:
    """Other networks, each fitted from these weights to the field that it takes over."""
    backend, found = workshop.backend, {}
    for index, (model, start) in new.items():
        field = workshop.statement.unknowns[index]
        assert isinstance(field, Field)
        rule = workshop.windowed(plan, field.domain._rule(2 * model.size, plan.stream(11, index)))
        values = evaluate(Program(field, 0), rule, backend.asarray(theta), workshop.context(plan))
        found[index] = model, fitted(field, model, start, rule, values, backend)
    return resized(workshop, plan, theta, found)


def chosen_networks(workshop: Workshop, plan: Plan) -> dict[int, tuple[Field, Network]]:
    """The networks that the library is free to change."""
    statement = workshop.statement
    return {
        index: (field, model)
        for index, (field, model) in enumerate(zip(statement.unknowns, plan.models, strict=True))
        if isinstance(field, Field) and isinstance(model, Network) and is_chosen(field)
    }


def widened(examiner: Examiner, theta: HostArray, most: int) -> tuple[Plan, HostArray] | None:
    """Up to twice the parameters, and at most about `most`, with the new neurons where residuals are large."""
    workshop, plan = examiner.workshop, examiner.plan
    statement, chosen, new = workshop.statement, chosen_networks(workshop, plan), {}
    size = sum(model.size for _, model in chosen.values())
    if not chosen or (growth := min(2.0 if plan.window == 1 else 1.4, most * len(chosen) ** 0.6 / size)) < 1.3:
        return None
    for index, (field, model) in chosen.items():
        count = round(model.hidden[0] * ((growth if len(model.hidden) == 1 else growth**0.45) - 1))
        rng = plan.stream(6, index, model.size)
        pool = workshop.windowed(
            plan, field.domain._rule(50 * count, rng, "graded" if model.dimension == 1 else "random")
        )
        scores = np.ones(len(pool))
        for term in statement.on_domains:
            if statement.terms[term].domain is field.domain and not statement.programs[term].has_data:
                squares = examiner.residuals(term, pool, workshop.backend.asarray(theta)) ** 2
                scores += 2 * np.nan_to_num(squares / squares.mean())
        places = pool[_sample(scores, count, rng)].points
        through = np.array([np.resize(places[name], count) for name in field._names])
        new[index] = widen(model, theta[plan.layout.spans[index]], through, rng)
    return resized(workshop, plan, theta, new)


def windowed(workshop: Workshop, plan: Plan, theta: HostArray, window: float) -> tuple[Plan, HostArray]:
    """Another share of the time span, to which the networks' inputs are mapped."""
    assert workshop.statement.time
    (name, start), chosen, new = workshop.statement.time, chosen_networks(workshop, plan), {}
    for field in workshop.statement.networks:
        index = workshop.statement.index[field]
        if name in field._names and isinstance(model := plan.models[index], Network):
            span = field.domain._bounds[name][1] - start
            new[index] = reframe(
                model, theta[plan.layout.spans[index]], field._names.index(name), start, start + window * span
            )
            if window > plan.window and index in chosen and model.dimension == 1 and model.size < 400:
                through = start + span * np.linspace(plan.window, window, _NEURONS_PER_STRIDE)
                new[index] = widen(*new[index], through[None], plan.stream(8, index, model.size))
    return resized(workshop, plan.without_additions()._replace(window=window), theta, new)


def _oscillates(workshop: Workshop, plan: Plan, theta: Array, field: Field, model: Network) -> bool:
    """Whether a field goes through more than about two full waves along some coordinate."""
    rule, context = field.domain._rule(1000, plan.stream(9), "random"), workshop.context(plan)
    values, *slopes = (evaluate(Program(e, 0), rule, theta, context) for e in (field, *map(field.diff, field._args)))
    turns = max(abs(slope).mean() * half_width for slope, half_width in zip(slopes, model.half_width, strict=True))
    return workshop.team.agree(bool(plan.window == 1 and turns > 2 * np.pi * values.std()))


def reshaped(workshop: Workshop, plan: Plan, theta: HostArray, is_smooth: bool) -> tuple[Plan, HostArray]:
    """Another network, fitted to what has been found so far.

    Waves suit one wide layer of sines, and other smooth fields two. Layers, corners and
    poles suit three layers of tanh.
    """
    new, backend = {}, workshop.backend
    for index, (field, model) in chosen_networks(workshop, plan).items():
        hidden: tuple[int, ...] = (12, 12, 12)
        activation = model.activation
        if field._activation != "tanh" and _oscillates(workshop, plan, backend.asarray(theta), field, model):
            hidden, activation = (2 * model.hidden[0],), "sin"
        elif field._activation != "tanh" and is_smooth:
            hidden, activation = (16, 16), "sin"
        other = network(hidden, activation, model.centre, model.half_width, model.offset, model.scale)
        new[index] = other, draw(other, plan.stream(7, index))
    return refitted(workshop, plan, theta, new)
