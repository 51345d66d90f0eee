"""Making equations hold beside misfits and energies, and smoothing the fields that only data determine."""

from math import inf, sqrt
from typing import NamedTuple

from .._assembly.weights import stiffened, with_multipliers_updated
from .._backend import AMPLIFIED_ROUNDING
from .._core import Status
from .._evidence.spread import evidence_ridges
from .._resumable import resumable
from .diagnostics import Diagnostics
from .phase import Decision, Restart, Stop, stop_if_ended

FULL_PENALTY = 1e6
"""At this penalty, the rows' spread costs a network three digits."""

_PENALTY_RISE = 10.0
"""The penalty rises by steps that a run can follow."""
_LEAST_GAIN = 4
"""An update that no longer quarters the violation's energy has met the model's own error."""
_MOST_UPDATES = 30
"""This ends ridges that never settle."""
_RIDGE_SLACK = 1.5
"""The evidence is flat over such a factor on a ridge."""

_GAIN_AT_FIXED_WEIGHTS = 0.9
"""At fixed weights multipliers converge only linearly, so this fall of the violation counts as a gain."""
_MOST_IDLE_UPDATES, _MOST_IDLE_UPDATES_BESIDE_DATA = 20, 200
"""Beside data each update gets few steps, and the violation has long swings."""
_DAMPING_BESIDE_DATA = 1e-3
"""With less damping, a network would chase the noise."""


def _violation(now: Diagnostics) -> float:
    return sum(map(now.own_energy, now.statement.equations))


def _can_still_gain(now: Diagnostics, energy: float) -> bool:
    """Return whether the run has more to gain on its present objective than a change of this size would."""
    return not now.ended and max(now.drop(), now.progress.decrement**2 / 2) > energy / 2


@resumable
class Enforcement(NamedTuple):
    """The augmented Lagrangian method with a rising penalty, and the ridges."""

    violation: float = inf
    """The energy of the equations over their penalty, at the last update."""
    updates: int = 0
    is_done: bool = False

    def reopened(self) -> "Enforcement":
        return Enforcement(updates=self.updates)

    def review(self, now: Diagnostics) -> tuple["Enforcement", Restart | None]:
        statement, present = now.statement, now.discretisation
        if not (statement.is_constrained or statement.free_fields):
            return self, None

        # A damped run may take several reviews to answer an update, so a late fall of the violation undoes `is_done`.
        equation_energy = _violation(now)
        violation = equation_energy / present.penalty
        has_fallen = 0 < violation <= self.violation / _LEAST_GAIN
        if self.is_done and not has_fallen:
            return self, None
        is_exact = now.point.residual_norm < AMPLIFIED_ROUNDING * now.reference / sqrt(present.penalty)
        if is_exact and not statement.energies:
            return self, None

        # While it is this free, a network chases the noise in data, and there is no waiting for that to end.
        is_unsmoothed = statement.free_fields and not any(present.ridges)
        is_loose = statement.is_constrained and present.penalty < FULL_PENALTY
        is_early = (is_unsmoothed or is_loose) and not statement.energies
        ridge_energy = now.point.energy - sum(now.point.energies)
        if _can_still_gain(now, now.point.energy if is_early else equation_energy + ridge_energy):
            return self, None

        updated = present
        if statement.is_constrained:
            if not is_early:
                updated = with_multipliers_updated(updated, now.equation_values)
            updated = stiffened(statement, updated, min(_PENALTY_RISE, FULL_PENALTY / present.penalty))
        if statement.free_fields:
            updated = updated._replace(ridges=evidence_ridges(statement, present, now.point))

        holds = not violation or (present.penalty >= FULL_PENALTY and not has_fallen)
        ridges = zip(present.ridges, updated.ridges, strict=True)
        are_ridges_settled = all(old / _RIDGE_SLACK <= new <= old * _RIDGE_SLACK for old, new in ridges)
        if (holds and are_ridges_settled) or self.updates >= _MOST_UPDATES:
            return self._replace(is_done=True), None
        return Enforcement(violation, self.updates + 1), Restart(updated, caution=1.0)


@resumable
class Penalised(NamedTuple):
    """The phase of a method that doesn't adapt: the equations are enforced, and nothing else changes."""

    interval: float
    enforcement: Enforcement = Enforcement()
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        enforcement, restart = self.enforcement.review(now)
        return self._replace(enforcement=enforcement), restart or stop_if_ended(now)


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
    """The updates since that last fell."""
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        if not now.statement.is_constrained:
            return self, stop_if_ended(now)
        violation = _violation(now)
        if violation <= (now.tol * now.reference) ** 2 / 2:
            return self, stop_if_ended(now)

        if now.statement.energies:
            if self.idle >= _MOST_IDLE_UPDATES or _can_still_gain(now, violation):
                return self, stop_if_ended(now)
            return self._update(now, violation, least_damping=0.0)

        if self.idle >= _MOST_IDLE_UPDATES_BESIDE_DATA:
            return self, Stop(now.ended or Status.stalled)
        if self.least_violation == inf and _can_still_gain(now, violation):
            return self, None
        return self._replace(interval=self.interval_beside_data)._update(now, violation, _DAMPING_BESIDE_DATA)

    def _update(self, now: Diagnostics, violation: float, least_damping: float) -> Decision:
        if violation < _GAIN_AT_FIXED_WEIGHTS * self.least_violation:
            phase = self._replace(least_violation=violation, idle=0)
        else:
            phase = self._replace(idle=self.idle + 1)
        updated = with_multipliers_updated(now.discretisation, now.equation_values)
        return phase, Restart(updated, caution=1.0, least_damping=least_damping)
