"""Changes to a plan that has fallen short. Each keeps the fields as they are."""

from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .._geometry import Locations, Rule, join
from .._language import Field
from .._models import Network, widen
from .plan import Plan, Workshop, default_counts, is_chosen
from .start import with_output
from .verdict import Examiner, Review

_GROWTH = 1.6
_MOST_PARAMETERS = 1100
_MOST_ROWS = 12_000


def _sample(rule: Rule, scores: HostArray, count: int, rng: np.random.Generator) -> Locations:
    """Points drawn without repeats, in proportion to their scores."""
    keys = rng.exponential(size=len(rule)) / (np.nan_to_num(scores, nan=np.inf) + 1e-300)
    return rule[np.argsort(keys)[:count]].points


def rescaled(plan: Plan, theta: HostArray, review: Review) -> tuple[Plan, HostArray] | None:
    """New output scales for the networks whose fields turned out far larger or smaller."""
    models, changed = list(plan.models), False
    for index, model in enumerate(plan.models):
        if isinstance(model, Network):
            mean, spread = review.spreads[index]
            size = float(np.hypot(mean - model.offset, spread))
            if size > 8 * model.scale or (review.defect < 0.1 and 1e-5 < spread / model.scale and size < model.scale / 20):
                models[index], changed = replace(model, scale=size), True
                theta = with_output(plan, theta, index, model.scale / size)
    return (replace(plan, models=tuple(models)), theta) if changed else None


def refinable(workshop: Workshop, plan: Plan, term: int) -> bool:
    stated, added = workshop.statement.terms[term], plan.extra[term]
    if workshop.statement.programs[term].integrands and plan.nodes < 8:
        return True
    count = plan.counts[term] + (len(next(iter(added.values()))) if added else 0)
    most = min(_MOST_ROWS, 8 * default_counts(workshop.statement, plan.models)[term])
    return stated.points is None and stated.domain is not None and stated.domain._dimension > 0 and count < most


def refined(workshop: Workshop, examiner: Examiner, plan: Plan, theta: HostArray, terms: list[int]) -> Plan:
    """More points: a finer rule for an integral, and for an equation those where it fails most."""
    statement = workshop.statement
    counts, extra, shifts, nodes = list(plan.counts), list(plan.extra), list(plan.shifts), plan.nodes
    for term in terms:
        stated, old = statement.terms[term], extra[term]
        if statement.programs[term].integrands and plan.nodes < 8:
            nodes = 1.6 * plan.nodes
        if stated.points is not None or stated.domain is None or stated.domain._dimension == 0:
            continue
        if term in statement.energies:
            counts[term] *= 2
            continue
        total = counts[term] + (len(next(iter(old.values()))) if old else 0)
        pool = Rule.uniform(join([examiner.rule(term).points, workshop.rule(plan, term, 5 * total, 4, True).points]))
        scores = abs(examiner.residuals(term, pool, workshop.backend.asarray(theta))) ** 2
        new = _sample(pool, scores, max(4, total // 4), plan.stream(5, term, total))
        extra[term] = join([old, new]) if old else new
        if (shift := shifts[term]) is not None:
            shifts[term] = np.append(shift, np.zeros(len(next(iter(new.values())))))
    return replace(plan, counts=tuple(counts), extra=workshop.team.agree(tuple(extra)), shifts=tuple(shifts), nodes=nodes)


def grown(workshop: Workshop, examiner: Examiner, plan: Plan, theta: HostArray, most: int = _MOST_PARAMETERS) -> tuple[Plan, HostArray] | None:
    """Wider networks, where the library chose them, with the new neurons where residuals are large."""
    statement, layout = workshop.statement, plan.layout
    chosen = [index for index, unknown in enumerate(statement.unknowns) if is_chosen(unknown) and len(getattr(plan.models[index], "hidden", ())) == 1]
    size = sum(plan.models[index].size for index in chosen)
    if not chosen or (growth := min(_GROWTH, most * len(chosen) ** 0.5 / size)) < 1.2:
        return None
    models, parts = list(plan.models), [theta[span] for span in layout.spans]
    for index in chosen:
        field, model = statement.unknowns[index], models[index]
        assert isinstance(field, Field) and isinstance(model, Network)
        count, rng = round(model.hidden[0] * (growth - 1)), plan.stream(6, index, model.size)
        pool = workshop.windowed(plan, field.domain._rule(20 * count, rng, scattered=True))
        scores = np.ones(len(pool))
        for term in statement.on_domains:
            if statement.terms[term].domain is field.domain and not statement.programs[term].has_data:
                values = examiner.residuals(term, pool, workshop.backend.asarray(theta)) ** 2
                scores += 2 * np.nan_to_num(values / values.mean())
        places = _sample(pool, scores, count, rng)
        through = np.array([np.resize(places[name], count) for name in field._names])
        models[index], parts[index] = widen(model, parts[index], through, rng)
    counts = tuple(map(max, plan.counts, default_counts(statement, models)))
    shifts = tuple(shift if old == new else None for shift, old, new in zip(plan.shifts, plan.counts, counts, strict=True))
    return replace(plan, models=tuple(models), counts=counts, shifts=shifts), workshop.team.agree(np.concatenate(parts))
