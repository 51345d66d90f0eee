"""Making equations hold beside misfits and energies, and smoothing the fields that only data determine."""

from math import inf, sqrt
from typing import NamedTuple

from .._core import Status
from .._discretisation import stiffened, with_multipliers_updated
from .._resumable import resumable
from .._settings import Constraints
from .diagnostics import Diagnostics
from .phase import Decision, Refinement
from .statistics import smoothed


def _violation(now: Diagnostics) -> float:
    return sum(map(now.own_energy, now.statement.equations))


def _can_still_gain(now: Diagnostics, energy: float) -> bool:
    """Whether the run has more to gain on its present objective than a change of this size would."""
    return not now.ended and max(now.drop(), now.progress.decrement**2 / 2) > energy / 2


@resumable
class Enforcement(NamedTuple):
    """The augmented Lagrangian method with a rising penalty, and the ridges."""

    violation: float = inf
    """Of the equations over their penalty, at the last update."""
    updates: int = 0
    is_done: bool = False

    def reopened(self) -> "Enforcement":
        return Enforcement(updates=self.updates)

    def review(self, now: Diagnostics) -> tuple["Enforcement", Refinement | None]:
        statement, chosen, most = now.statement, now.chosen, Constraints.most_penalty
        if not (statement.is_constrained or statement.free_fields) or self.is_done:
            return self, None
        is_exact = now.point.residual_norm < Constraints.exact * now.reference / sqrt(chosen.penalty)
        if is_exact and not statement.energies:
            return self, None
        # While it is this free, a network chases the noise in data, and there is no waiting for that to end.
        is_unsmoothed = statement.free_fields and not any(chosen.ridges)
        is_loose = is_unsmoothed or (statement.is_constrained and chosen.penalty < most)
        is_early, ridge_energy = is_loose and not statement.energies, now.point.energy - sum(now.point.energies)
        if _can_still_gain(now, now.point.energy if is_early else _violation(now) + ridge_energy):
            return self, None

        violation = _violation(now) / chosen.penalty
        holds = not violation or (chosen.penalty >= most and violation > self.violation / Constraints.least_gain)
        if statement.is_constrained:
            chosen = chosen if is_early else with_multipliers_updated(chosen, now.equation_values)
            chosen = stiffened(statement, chosen, min(Constraints.rise, most / chosen.penalty))
        if statement.free_fields:
            chosen = chosen._replace(ridges=smoothed(statement, now.chosen, now.point))
        pairs, slack = zip(now.chosen.ridges, chosen.ridges, strict=True), Constraints.ridge_slack
        is_smooth = all(old / slack <= new <= old * slack for old, new in pairs)
        if (holds and is_smooth) or self.updates >= Constraints.most_updates:
            return self._replace(is_done=True), None
        return Enforcement(violation, self.updates + 1), Refinement(chosen, now.theta, caution=1.0)


@resumable
class Penalised(NamedTuple):
    """The phase of a method that doesn't adapt: the equations are enforced, and nothing else changes."""

    interval: float
    enforcement: Enforcement = Enforcement()
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        enforcement, refinement = self.enforcement.review(now)
        return self._replace(enforcement=enforcement), refinement or now.ended


@resumable
class Fixed(NamedTuple):
    """The phase of `adapt=False`: the method of multipliers at fixed weights, for as long as it gains.

    Left alone at such weights, a network would fit noisy data by spikes between the equations' points. So
    once a misfit levels off, the multipliers follow every few steps, and those steps stay damped.
    """

    interval: float
    interval_beside_data: float
    least_violation: float = inf
    idle: int = 0
    """Updates since that last fell."""
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        if not now.statement.is_constrained:
            return self, now.ended
        violation, is_data = _violation(now), not now.statement.energies
        if violation <= (now.tol * now.reference) ** 2 / 2:
            return self, now.ended
        if self.idle >= Constraints.most_idle_updates[is_data]:
            return self, now.ended or (Status.stalled if is_data else None)
        if not (is_data and self.least_violation < inf) and _can_still_gain(now, violation):
            return self, None
        self = self._replace(interval=self.interval_beside_data if is_data else self.interval, idle=self.idle + 1)
        if violation < Constraints.fixed_gain * self.least_violation:
            self = self._replace(least_violation=violation, idle=0)
        chosen = with_multipliers_updated(now.chosen, now.equation_values)
        return self, Refinement(chosen, now.theta, 1.0, least_damping=Constraints.damping_beside_data * is_data)
