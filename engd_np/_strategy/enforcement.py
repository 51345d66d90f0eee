"""Making equations hold beside misfits and energies, and smoothing the fields that only data determine."""

from math import sqrt

from .situation import Change, Situation
from .statistics import smoothed
from .weights import shifted, stiffened

MOST_PENALTY = 1e6
_MOST_UPDATES = 30


def enforce(now: Situation) -> Change | None:
    """Update the penalty, the multipliers and the ridges, once the run has gained what it can without that."""
    statement, plan, notes = now.statement, now.plan, now.notes
    if not (statement.is_constrained or statement.free_fields) or notes.is_enforced:
        return None
    if not statement.energies and now.point.residual_norm < 1e-9 * now.reference / sqrt(plan.penalty):
        return None  # exact data: nothing pulls against the equations
    violation = sum(map(now.own_energy, statement.equations))
    ridge_energy = now.point.energy - sum(now.point.energies)
    # While it is this free, a network chases the noise in data, and there is no waiting for that to end.
    is_loose = (statement.is_constrained and plan.penalty < MOST_PENALTY) or (
        statement.free_fields and not any(plan.ridges)
    )
    is_early = is_loose and not statement.energies
    gain = max(now.drop(), now.track.memory.get("decrement", 0.0) ** 2 / 2)
    if not now.ended and gain > (now.point.energy if is_early else violation + ridge_energy) / 2:
        return None

    violation /= plan.penalty
    holds = not violation or (plan.penalty >= MOST_PENALTY and violation > notes.violation / 4)
    if statement.is_constrained:
        plan = plan if is_early else shifted(plan, now.equation_values)
        plan = stiffened(statement, plan, min(10.0, MOST_PENALTY / plan.penalty))
    if statement.free_fields:
        plan = plan._replace(ridges=smoothed(now.workshop, now.plan, now.objective, now.point))
    is_smooth = all(old / 1.5 <= new <= old * 1.5 for old, new in zip(now.plan.ridges, plan.ridges, strict=True))
    if (holds and is_smooth) or notes.updates >= _MOST_UPDATES:
        now.note(is_enforced=True)
        return None
    return Change(plan, now.theta, notes._replace(violation=violation, updates=notes.updates + 1), redamp=1.0)
