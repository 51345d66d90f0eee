"""Better scales, weights and points. Each keeps the fields as they are."""

from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .._discretisation import Stream, balanced, default_counts
from .._geometry import Rule, join
from .._models import Network, with_output_scaled
from .._settings import Refining
from .diagnostics import Diagnostics
from .phase import Refinement


def rescaled(now: Diagnostics) -> Refinement | None:
    """New output scales for the networks whose fields turned out far larger or smaller."""
    models, theta = list(now.chosen.models), now.theta.copy()
    may_shrink = now.review.defect < Refining.defect_to_shrink
    for index, (model, span) in enumerate(zip(now.chosen.models, now.objective.layout.spans, strict=True)):
        if isinstance(model, Network):
            mean, spread = now.review.spreads[index]
            size, (least, most) = float(np.hypot(mean - model.offset, spread)), Refining.scales
            is_smaller = may_shrink and spread > Refining.noise * model.scale and size < least * model.scale
            if is_smaller or size > most * model.scale:
                models[index] = replace(model, scale=size)
                theta[span] = with_output_scaled(model, theta[span], model.scale / size)
    if all(new is old for new, old in zip(models, now.chosen.models, strict=True)):
        return None
    return Refinement(now.chosen._replace(models=tuple(models)), theta, Refining.caution_at_scales, rebalance=True)


def rebalanced(now: Diagnostics) -> Refinement | None:
    """Parameters that move by orders of magnitude take the sizes of the terms with them."""
    if not (now.statement.has_parameters and now.statement.equations):
        return None
    chosen = balanced(now.statement, now.chosen, now.point)
    is_balanced = max(abs(np.log10(np.divide(chosen.weights, now.chosen.weights)))) < Refining.decades_of_imbalance
    return None if is_balanced else Refinement(chosen, now.theta, Refining.caution_at_scales)


def is_refinable(now: Diagnostics, term: int) -> bool:
    if now.statement.programs[term].integrands and now.chosen.density < Refining.most_density:
        return True
    most = min(Refining.most_points, Refining.most_factor * default_counts(now.statement, now.chosen.models)[term])
    return _has_own_points(now, term) and now.chosen.total(term) < most


def _has_own_points(now: Diagnostics, term: int) -> bool:
    stated = now.statement.terms[term]
    return stated.points is None and stated.domain is not None and stated.domain._dimension > 0


def _short_of_points(now: Diagnostics) -> list[int]:
    """The terms that look worse on fresh points than on the solver's."""
    is_slow = now.gained_less(*Refining.slow) and not now.statement.is_fit
    own = Refining.slacks[is_slow] * sum(map(now.own_energy, now.review.residuals))
    bound = max(own, (Refining.above_tol * now.tol * now.reference) ** 2 / 2)
    short = [term for term in now.review.residuals if now.fresh_energy(term) > bound]
    for term in now.statement.energies:
        error = abs(now.validation.energy(term, now.theta) - now.point.energies[term])
        if error > max(now.drop(), Refining.least_energy_error * now.point.other_size):
            short.append(term)
    return [term for term in short if is_refinable(now, term)]


def with_points_added(now: Diagnostics) -> Refinement | None:
    """A finer rule for an integral or an energy, and for an equation the points where it fails most."""
    if not (short := _short_of_points(now)):
        return None
    chosen, density = now.chosen, now.chosen.density
    counts, added, multipliers = list(chosen.counts), list(chosen.added), list(chosen.multipliers)
    for term in short:
        if now.statement.programs[term].integrands and chosen.density < Refining.most_density:
            density = Refining.denser * chosen.density
        if _has_own_points(now, term) and term in now.statement.energies:
            counts[term] *= 2
        elif _has_own_points(now, term):
            old, new = added[term], _worst_points(now, term)
            means = np.append(old.mean if old else [], new.mean)
            added[term] = Rule(join([old.points, new.points]), means, means) if old else new
            if (multiplier := multipliers[term]) is not None:
                multipliers[term] = np.append(multiplier, np.zeros(len(new)))
    chosen = chosen._replace(counts=tuple(counts), added=tuple(added), multipliers=tuple(multipliers), density=density)
    return Refinement(chosen, now.theta, Refining.caution_at_points)


def _worst_points(now: Diagnostics, term: int) -> Rule:
    """An equation holds everywhere, so any weights will do. These keep one point from swamping the rest."""
    total, graded = now.chosen.total(term), now.validation.rule(term)
    scattered = now.discretiser.rule(now.chosen, term, Refining.pool * total, Stream.CANDIDATE_POINTS, "random")
    mean = np.append(graded.mean, scattered.mean) / 2
    pool = Rule(join([graded.points, scattered.points]), mean, mean)
    squares = np.nan_to_num(now.validation.residuals(term, pool, now.theta) ** 2, posinf=0)
    count = max(Refining.parts, total // Refining.parts)
    picked = weighted_sample(squares * np.sqrt(mean), count, now.chosen.random(Stream.ADDED_POINTS, term, total))
    even = squares @ mean / (len(picked) * squares[picked] + 1e-300)
    weights = np.minimum(0.5 / total, np.maximum(mean[picked], even))
    return Rule(pool[picked].points, weights, weights)


def weighted_sample(scores: HostArray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices drawn without repeats, in proportion to their scores."""
    return np.argsort(rng.exponential(size=len(scores)) / (scores + 1e-300))[:count]
