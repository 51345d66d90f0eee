"""The first stage: ENGD on the output layer alone, of ever more waves.

A smooth solution is found to round-off that way, in a few iterations. The networks with
which the solve began are held in reserve, and take over where waves fall short.
"""

from collections.abc import Iterable
from math import inf, isfinite

import numpy as np

from .._backend import EPS
from .._models import Waves, waves
from .._objectives import fits
from .._solvers import Status
from .capacity import rescale
from .escapes import is_lost
from .plan import Plan, default_counts, model_of, start_of
from .remedies import MOST_NODES, chosen_networks, refinable, refitted, resized
from .situation import Change, Situation
from .stage import Candidate, Notes
from .verdict import ROUND_OFF

_FIRST_WIDTH = {1: 32, 2: 128, 3: 256}
_RIPPLE = 1e-2
"""On a field that is exactly level, the tangents of some nonlinear terms vanish."""
_CHEAP, _DEAR = 5e9, 3.2e10
"""N·P² of a step that is always worth trying, and of one that is while each doubling gains a digit."""
_BEYOND_TRAINING = 1e-10
"""A defect that trained networks rarely improve on in the work that they are allowed."""


def begin(now: Situation) -> Change:
    """Waves in the place of each network: fitted to a start that was given, and otherwise nearly level."""
    plan, new = now.plan, {}
    for index, (_, model) in chosen_networks(now.workshop, plan).items():
        if not isinstance(model, Waves):
            first = waves(model, _FIRST_WIDTH[model.dimension], rng := plan.stream(10, index))
            ripple = _RIPPLE * rng.normal(size=first.size) / np.arange(1, first.size + 1)
            new[index] = first, ripple
    given = {index: new.pop(index) for index in now.notes.given if index in new}
    plan, theta = resized(now.workshop, *refitted(now.workshop, plan, now.theta, given), new)
    change = Change(plan, theta, Notes(reserve=Candidate(now.plan, now.theta, inf)), rebalance=True)
    return change if _is_viable(now, change) else leave(now)


def climb(now: Situation) -> Change | Status | None:
    """More points or more waves, whenever a run has made the most of those that it has."""
    defect, champion = now.review.defect, now.notes.champion
    if champion is None or now.review.score < champion.score:
        now.note(champion=Candidate(now.plan, now.theta, now.review.score))
    if change := rescale(now):
        return change
    remaining = now.fresh_norm / now.reference if now.reference and not is_lost(now) else inf
    if not defect or remaining <= max(5 * EPS, 10 * now.tol if now.ended is Status.converged else 0):
        return Status.converged
    if not now.gained_less(10, 1):
        return None
    if (change := _more_points(now) or _more_waves(now)) and _is_viable(now, change):
        return change
    if min(defect, 10 * remaining) < ROUND_OFF:
        return Status.converged
    return Status.stalled if now.tol and defect < _BEYOND_TRAINING else leave(now)


def _is_viable(now: Situation, change: Change) -> bool:
    """Waves are only an attempt, so they must never end a solve with an error."""
    objective = now.workshop.objective(change.plan, change.theta)
    return fits(objective) and isfinite(objective.evaluate(objective.theta0).energy)


def _cost(now: Situation, plan: Plan) -> float:
    """Points that the user asked for would cost any network as much, so they count as the usual number."""
    size, terms = plan.layout.size, zip(now.statement.terms, plan.counts, strict=True)
    return size**2 * sum(count if term.points is None else min(count, 2 * size) for term, count in terms)


def _more_points(now: Situation) -> Change | None:
    """Finer rules for the terms that look worse on fresh points."""
    plan, bound = now.plan, 10 * now.point.energy
    short = [
        term
        for term, rms in now.review.residuals.items()
        if plan.weights[term] * rms**2 / 2 > bound and now.review.defects[term] > ROUND_OFF / 10
        if refinable(now.workshop, plan, term)
    ]
    finer = _finer(now, plan, short)
    return Change(finer, now.theta, now.notes, redamp=1.0) if short and _cost(now, finer) <= _DEAR else None


def _finer(now: Situation, plan: Plan, terms: Iterable[int]) -> Plan:
    """With as many points for these terms as twice the waves would need."""
    counts, nodes = list(plan.counts), plan.nodes
    for term in terms:
        stated = now.statement.terms[term]
        if stated.points is None and stated.domain is not None:
            dimension = max(stated.domain._dimension, *(len(field._names) for field in now.statement.fields[term]))
            counts[term] = round(plan.counts[term] * 2 ** (stated.domain._dimension / dimension))
        if now.statement.programs[term].integrands:
            nodes = min(2 * plan.nodes, MOST_NODES)
    return plan._replace(counts=tuple(counts), nodes=nodes)


def _more_waves(now: Situation) -> Change | None:
    defect, plan, new = now.review.defect, now.plan, {}
    gain = now.notes.defect_at_growth / defect
    # A linear problem costs little to try, and may gain nothing until its highest frequency is reached.
    if gain < 4 and (now.statement.is_nonlinear or defect < 1e-6):
        return None
    for index, (_, model) in chosen_networks(now.workshop, plan).items():
        assert isinstance(model, Waves)
        more = waves(model, 2 * model.hidden[0], plan.stream(10, index))
        more.frequencies[: len(model.frequencies)] = model.frequencies  # a warm start's come from another seed
        new[index] = more, np.append(now.theta[plan.layout.spans[index]], np.zeros(model.hidden[0]))
    # Points that had to be added are kept in proportion.
    needed = default_counts(now.statement, plan.models)
    crowded = [term for term, count in enumerate(plan.counts) if count > 1.9 * needed[term]]
    plan, theta = resized(now.workshop, _finer(now, plan, crowded), now.theta, new)
    most = _DEAR if gain > 10 and ROUND_OFF < defect < 1e-4 else _CHEAP
    if _cost(now, plan) > most or plan.layout.size > sum(plan.counts):
        return None
    return Change(plan, theta, now.notes._replace(defect_at_growth=defect), redamp=1.0, rebalance=True)


def leave(now: Situation) -> Change:
    """Back to the start. If a warm start made that of waves, ordinary networks are fitted to them."""
    reserve = now.notes.reserve or Candidate(now.plan, now.theta, inf)
    plan, new = reserve.plan, {}
    for index, (field, model) in chosen_networks(now.workshop, plan).items():
        if isinstance(model, Waves):
            trainable = model_of(field, model.offset, model.scale)
            new[index] = trainable, start_of(field, trainable, plan.stream(2, index, 0))
    notes = Notes(champion=now.notes.champion)
    return Change(*refitted(now.workshop, plan, reserve.theta, new), notes, rebalance=bool(new))
