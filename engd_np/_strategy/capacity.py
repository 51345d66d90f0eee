"""Deciding on better scales, more points and larger networks."""

from math import inf

import numpy as np

from . import remedies
from .enforcement import MOST_PENALTY
from .situation import Change, Situation
from .verdict import HOLDS, Examiner
from .weights import balanced, term_sizes

_MOST_PARAMETERS = 1100
_MOST_FOR_LAST_DIGITS = 715


def rescale(now: Situation) -> Change | None:
    found = (now.notes.rescales < 4 or now.notes.stride) and remedies.rescaled(now.plan, now.theta, now.review)
    return Change(*found, now.notes._replace(rescales=now.notes.rescales + 1), 10.0, rebalance=True) if found else None


def rebalance(now: Situation) -> Change | None:
    """Parameters that move by orders of magnitude take the sizes of the terms with them."""
    if not (now.statement.has_parameters and now.statement.equations) or now.notes.rescales >= 8:
        return None
    plan = balanced(now.statement, now.plan, term_sizes(now.objective, now.point))
    if max(abs(np.log10(np.divide(plan.weights, now.plan.weights)))) < 2:
        return None
    return Change(plan, now.theta, now.notes._replace(rescales=now.notes.rescales + 1), redamp=10.0)


def add_points(now: Situation) -> Change | None:
    """To the terms that look worse on fresh points than on the solver's."""
    statement, plan, review = now.statement, now.plan, now.review
    slack = 2 if now.gained_less(1.5, 5) and not statement.is_fit else 16  # a slow run may lack only points
    bound = max(slack * sum(map(now.own_energy, review.residuals)), (10 * now.tol * now.reference) ** 2 / 2)
    short = [
        term
        for term, rms in review.residuals.items()
        if plan.weights[term] * rms**2 / 2 > bound and review.defects.get(term, inf) > 3e-15
    ]
    for term in statement.energies:
        error = abs(now.examiner.energy(term, now.track.best) - now.point.energies[term])
        if error > max(now.drop(), 1e-13 * now.point.bulk):
            short.append(term)
    short = [term for term in short if remedies.refinable(now.workshop, plan, term)]
    return Change(remedies.refined(now.examiner, now.theta, short), now.theta, now.notes, redamp=3.0) if short else None


def grow(now: Situation) -> Change | None:
    """The more an iteration costs, the longer a network is given before it grows."""
    is_cheap = all(len(model.hidden) == 1 and model.size < 330 for model in now.networks)
    is_slow = now.gained_less(10, 3) if is_cheap else now.gained_less(5, 6)
    return enlarge(now) if now.networks and is_slow and _could_gain(now) else None


def _could_gain(now: Situation) -> bool:
    statement, defect = now.statement, now.review.defect
    if statement.energies and statement.is_constrained and now.plan.penalty < MOST_PENALTY:
        return defect > HOLDS  # the penalty is the likelier cause
    if defect > 1e-6:
        return True
    if statement.energies:
        return now.drop() > 1e-15 * now.point.bulk
    if statement.misfits and now.drop() < 0.05 * now.point.energy:
        return False  # what is left is noise
    return now.point.residual_norm > max(30 * now.tol, 1e-15) * now.reference


def enlarge(now: Situation) -> Change | None:
    """Another shape, which pays beyond one dimension; then wider, in whichever shape did better."""
    defect, champion = now.review.defect, now.notes.champion
    notes = now.notes._replace(defect_at_growth=defect, is_enforced=False, violation=inf)
    is_deep = any(len(model.hidden) > 1 for model in now.networks)
    if not is_deep and not notes.is_reshaped and any(model.dimension > 1 for model in now.networks):
        plan, theta = remedies.reshaped(now.workshop, now.plan, now.theta, is_smooth=defect < 1e-6)
        return Change(plan, theta, notes._replace(is_reshaped=True), rebalance=True)
    examiner, theta = now.examiner, now.theta
    is_rival = champion and champion.plan.models != now.plan.models and not champion.plan.has_waves
    if is_deep and champion and is_rival and champion.score < now.review.score / 3:
        examiner, theta = Examiner(now.workshop, champion.plan), champion.theta
    found = remedies.widened(examiner, theta, _MOST_PARAMETERS if defect > 1e-8 else _MOST_FOR_LAST_DIGITS)
    return found and Change(*found, notes, redamp=30.0)
