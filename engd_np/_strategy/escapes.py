"""Leaving a wrong minimum: by marching in time if there is one, or else from a new start."""

from math import inf

from . import remedies
from .capacity import enlarge
from .plan import Plan
from .situation import Change, Situation
from .stage import Candidate
from .start import first_theta
from .verdict import HOLDS

_FIRST_STRIDE, _LONGEST_STRIDE, _SHORTEST_STRIDE = 1 / 16, 1 / 8, 1 / 256
_MOST_RESTARTS = 3


def is_lost(now: Situation) -> bool:
    return now.review.defect > 10 * HOLDS and not now.statement.misfits


def escape(now: Situation) -> Change | None:
    if not (now.statement.is_nonlinear and now.statement.networks and is_lost(now) and now.gained_less(2, 2)):
        return None
    if now.statement.time and not now.notes.restarts:
        return _begin_march(now, _FIRST_STRIDE)
    growth_helps = now.networks and now.review.defect < now.notes.defect_at_growth / 2
    if growth_helps or now.notes.restarts >= _MOST_RESTARTS or not now.gained_less(1.2, 4):
        return None
    return _restart(now, now.plan.without_additions(), stride=0.0)


def _restart(now: Situation, plan: Plan, stride: float) -> Change:
    attempt = now.notes.restarts + 1
    notes = now.notes._replace(restarts=attempt, stride=stride, defect_at_growth=inf, is_enforced=False, violation=inf)
    return Change(plan, first_theta(now.workshop, plan, {}, attempt), notes, rebalance=True)


def _begin_march(now: Situation, window: float) -> Change:
    return _restart(now, remedies.windowed(now.workshop, now.plan, now.theta, window)[0], stride=window)


def march(now: Situation) -> Change | None:
    """Extend the window of time once it is solved; retreat to a shorter stride if that loses the way."""
    stride, foothold, window, defect = now.notes.stride, now.notes.foothold, now.plan.window, now.review.defect
    if defect < HOLDS / 10:
        return _advance(now, min(stride * (1.5 if now.reviews <= 2 else 1.0), _LONGEST_STRIDE))
    if not now.gained_less(2, 3):
        return None
    if defect < HOLDS or stride < _SHORTEST_STRIDE:
        return enlarge(now) or _advance(now, 2 * stride)
    return _extend(now, foothold, (window - foothold.plan.window) / 3) if foothold else _begin_march(now, window / 4)


def _advance(now: Situation, stride: float) -> Change | None:
    if now.plan.window < 1:
        return _extend(now, Candidate(now.plan, now.theta, 0.0), stride)
    now.note(stride=0.0, foothold=None)
    return None


def _extend(now: Situation, foothold: Candidate, stride: float) -> Change:
    end = foothold.plan.window + stride
    plan, theta = remedies.windowed(now.workshop, foothold.plan, foothold.theta, end if end < 1 - stride / 4 else 1.0)
    return Change(plan, theta, now.notes._replace(stride=stride, foothold=foothold), rebalance=True)
