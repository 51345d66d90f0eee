"""What to do after a review: carry on (None), change the plan, or stop.

Every decision rests on iterates and counted work, never on the clock or the budget.
"""

from math import inf

from .._solvers import Status
from .capacity import add_points, grow, rebalance, rescale
from .enforcement import enforce
from .escapes import escape, is_lost, march
from .situation import Change, Situation
from .stage import Candidate
from .verdict import ROUND_OFF

_MOMENTUM = 0.5
_ALLOWANCE = 10.0
"""The work after which a successful run on the library's own networks stops refining."""


def plain(now: Situation) -> Change | Status | None:
    """For any method: only make the equations hold."""
    return enforce(now) or now.ended


def adaptive(now: Situation) -> Change | Status | None:
    _take_notes(now)
    if _is_spent(now):
        return now.ended or Status.stalled
    if change := rescale(now) or add_points(now):
        return change
    if now.notes.stride:
        if (change := march(now)) or now.notes.stride:
            return change
        work = min(now.notes.work, _ALLOWANCE / 3)  # whatever the march cost, some is left for the last digits
        now.note(work=work, milestone=(inf, work))
    if change := rebalance(now) or enforce(now):
        return change
    if now.ended is Status.converged and not is_lost(now):
        return now.ended
    is_late = now.tol and now.review.score <= 1 and now.notes.work > _ALLOWANCE / 2
    return escape(now) or (None if is_late else grow(now)) or now.ended or _plateau(now)


def redrawing(now: Situation) -> Change | Status | None:
    """With more parameters than rows, any one set of points is soon fitted exactly.

    So each step gets new ones, and starts some way ahead along the last step (SPRING, arXiv
    2505.12149). The damping settles where a step gains on new points as well as on its own.
    """
    _take_notes(now)
    notes = now.notes
    if now.fresh_norm <= now.tol * now.reference:
        return Status.converged
    is_idle = now.plan.draw > 100 and notes.work - notes.milestone[1] > max(_ALLOWANCE, 0.75 * notes.work)
    if now.ended is Status.stalled or (now.tol and is_idle):
        return Status.stalled
    is_overfitted = now.fresh_norm**2 > 4 * now.track.best_energy
    theta = (
        now.theta + _MOMENTUM * (now.theta - notes.previous)
        if is_overfitted and notes.previous is not None
        else now.theta
    )
    return Change(now.plan._replace(draw=now.plan.draw + 1), theta, notes._replace(previous=now.theta), redamp=1.0)


def _take_notes(now: Situation) -> None:
    size = now.objective.layout.size
    rows = min(now.objective.rows, 8 * size)  # points beyond that are the user's choice
    cost = 1.5e-3 + rows * (5e-11 * size * (min(size, rows) + 300) + 2e-8 * now.objective.floats_per_row)
    now.note(work=now.notes.work + cost * now.track.age / now.reviews)
    if now.plan.window < 1:
        return
    score, champion = now.review.score, now.notes.champion
    if not now.statement.misfits and (champion is None or score < champion.score):
        now.note(champion=Candidate(now.plan, now.theta, score))
    if score < now.notes.milestone[0] / 3:
        now.note(milestone=(score, now.notes.work))


def _is_spent(now: Situation) -> bool:
    if not (now.tol and now.networks):
        return False
    (score, then), work = now.notes.milestone, now.notes.work
    if now.notes.stride:
        return work > 2.5 * _ALLOWANCE
    is_idle = work - then > _ALLOWANCE / 2
    if score > 1 or (now.statement.is_fit and not now.notes.is_enforced):
        return work > 1.5 * _ALLOWANCE and is_idle
    return work > _ALLOWANCE * (1.5 if work == then else 1) or (is_idle and not now.statement.is_fit)


def _plateau(now: Situation) -> Status | None:
    statement = now.statement
    if not now.tol:
        is_round_off = now.networks and not statement.is_fit and now.review.defect < ROUND_OFF
        return Status.converged if is_round_off and now.gained_less(2, 10) else None
    if not statement.is_fit:
        return Status.stalled if now.gained_less(1.5, max(10, now.reviews // 3)) else None
    is_settled = now.notes.is_enforced or not (statement.is_constrained or statement.free_fields)
    is_idle = now.reviews >= 3 and now.drop(3) < 1e-6 * now.point.energy
    return Status.stalled if is_settled and is_idle and statement.networks and not statement.energies else None
