"""What to change after a review: nothing, the plan, or whether to go on at all.

Every decision rests on iterates and counted work, never on the clock or the budget.
"""

from dataclasses import replace
from functools import cached_property
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import HostArray
from .._models import Network
from .._objectives import ProblemObjective, ProblemPoint
from .._solvers import Status, Track
from . import remedies
from .plan import Plan, Workshop, is_chosen
from .stage import Candidate, Notes
from .start import first_theta
from .statistics import smoothed
from .verdict import HOLDS, Examiner, Review
from .weights import balanced, shifted, stiffened, term_sizes

_LOST = 10 * HOLDS
"""A defect at which a slow run is taken to be in a wrong minimum."""
_MOST_PARAMETERS = 1100
_FIRST_WINDOW = 1 / 16
_MOST_RESTARTS = 3
_MOST_UPDATES = 30
_MOST_PENALTY = 1e6
_ALLOWANCE = 10.0
"""The work after which a successful run on the library's own networks stops refining."""


class Change(NamedTuple):
    plan: Plan
    theta: HostArray
    notes: Notes
    redamp: float | None
    """The factor on the method's damping, or None to start the method afresh."""
    rebalance: bool = False


class Policy:
    """One review of one run."""

    def __init__(
        self,
        workshop: Workshop,
        examiner: Examiner,
        plan: Plan,
        objective: ProblemObjective,
        track: Track,
        notes: Notes,
        ended: Status | None,
        tol: float,
    ) -> None:
        self.workshop, self.examiner, self.plan, self.objective = workshop, examiner, plan, objective
        self.statement, self.track, self.notes, self.ended, self.tol = workshop.statement, track, notes, ended, tol
        self.theta = workshop.backend.to_host(track.best)
        self.energies = (*notes.energies, track.best_energy)

    @cached_property
    def point(self) -> ProblemPoint:
        return self.objective.evaluate(self.track.best)

    @cached_property
    def review(self) -> Review:
        return self.examiner.judge(self.track.best, with_fit=bool(self.statement.energies))

    @property
    def reference(self) -> float:
        """The unit of `tol`."""
        return float(self.track.memory.get("reference", 0.0))

    @property
    def drop(self) -> float:
        return max(self.energies[-2] - self.energies[-1], 0.0)

    def gained_less(self, factor: float, reviews: int) -> bool:
        """Whether the distance to the minimum fell by less than `factor` over so many reviews."""
        energies = self.energies
        if self.ended:
            return True
        if not self.statement.is_fit:
            return len(energies) > reviews and energies[-1] * factor**2 > energies[-1 - reviews]
        half = max(reviews // 2, 1)  # the minimum is unknown, so compare successive drops
        if len(energies) <= 2 * half + 1:
            return False
        return (energies[-1 - half] - energies[-1]) * factor >= energies[-1 - 2 * half] - energies[-1 - half]

    def change(
        self, plan: Plan, redamp: float | None, theta: HostArray | None = None, rebalance: bool = False, **notes: Any
    ) -> Change:
        return Change(plan, self.theta if theta is None else theta, replace(self.notes, **notes), redamp, rebalance)

    def plain(self) -> Change | Status | None:
        """For any method: only make the equations hold."""
        return self.enforce() or self.ended

    def adaptive(self) -> Change | Status | None:
        self.take_notes()
        if self.is_spent():
            return self.ended or Status.stalled
        if self.notes.stride:
            return self.rescale() or self.add_points() or self.march()
        return (
            self.rescale()
            or self.add_points()
            or self.rebalance()
            or self.enforce()
            or self.finished()
            or self.escape()
            or self.grow()
            or self.give_up()
        )

    def take_notes(self) -> None:
        notes, rows, size = self.notes, self.objective.rows, self.objective.layout.size
        iterations = self.track.age / (len(self.energies) - 1)
        work = notes.work + iterations * (
            1.5e-3 + 5e-11 * rows * size * (min(size, rows) + 300) + 2e-8 * rows * self.objective.floats_per_row
        )
        self.notes = notes = replace(notes, work=work)
        if self.plan.window == 1:
            score = self.review.score
            if not self.statement.misfits and (notes.champion is None or score < notes.champion.score):
                self.notes = notes = replace(notes, champion=Candidate(self.plan, self.theta, score))
            if score < notes.milestone[0] / 3:
                self.notes = replace(notes, milestone=(score, work))

    def is_spent(self) -> bool:
        if not self.tol or not any(map(is_chosen, self.statement.unknowns)):
            return False
        (score, then), work = self.notes.milestone, self.notes.work
        if self.notes.stride:
            return work > 2.5 * _ALLOWANCE
        if score > 1 or (self.statement.is_fit and not self.notes.is_enforced):
            return work > 1.5 * _ALLOWANCE and work - then > _ALLOWANCE / 2
        return work > _ALLOWANCE or (work - then > _ALLOWANCE / 2 and not self.statement.is_fit)

    def rescale(self) -> Change | None:
        if (self.notes.rescales >= 4 and not self.notes.stride) or not (
            found := remedies.rescaled(self.plan, self.theta, self.review)
        ):
            return None
        return self.change(found[0], 10.0, found[1], rebalance=True, rescales=self.notes.rescales + 1)

    def rebalance(self) -> Change | None:
        """Parameters that move by orders of magnitude take the sizes of the terms with them."""
        if not (self.statement.has_parameters and self.statement.equations) or self.notes.rescales >= 8:
            return None
        plan = balanced(self.statement, self.plan, term_sizes(self.objective, self.point))
        if max(abs(np.log10(np.divide(plan.weights, self.plan.weights)))) < 2:
            return None
        return self.change(plan, 10.0, rescales=self.notes.rescales + 1)

    def add_points(self) -> Change | None:
        statement, plan, point = self.statement, self.plan, self.point
        fresh = {term: plan.weights[term] * rms**2 / 2 for term, rms in self.review.residuals.items()}
        own = sum(
            self.violations.get(term, point.energies[term]) if statement.is_constrained else point.energies[term]
            for term in fresh
        )
        goal = (10 * self.tol * self.reference) ** 2 / 2
        slack = 2 if self.gained_less(1.5, 5) and not statement.is_fit else 16  # a slow run may lack only points
        short = [
            term
            for term in fresh
            if fresh[term] > max(slack * own, goal) and self.review.defects.get(term, inf) > 3e-15
        ]
        for term in statement.energies:
            error = abs(self.examiner.energy(term, self.track.best) - point.energies[term])
            if error > max(self.drop, 1e-13 * point.bulk):
                short.append(term)
        if not (short := [term for term in short if remedies.refinable(self.workshop, plan, term)]):
            return None
        return self.change(remedies.refined(self.workshop, self.examiner, plan, self.theta, short), 3.0)

    @cached_property
    def equation_values(self) -> dict[int, HostArray]:
        return {term: self.point.term_values(term) for term in self.statement.equations}

    @cached_property
    def violations(self) -> dict[int, float]:
        """The energy of each equation, without its multiplier."""
        pieces, weights = self.objective.pieces, self.plan.weights
        return {
            term: weights[term] * float(pieces[term].rule.mean @ values**2) / 2
            for term, values in self.equation_values.items()
        }

    def enforce(self) -> Change | None:
        """Update multipliers and ridges, once the run has gained what it can without that."""
        statement, notes = self.statement, self.notes
        if not (statement.is_constrained or statement.free_fields) or notes.is_enforced:
            return None
        if not statement.energies and self.point.residual_norm < 1e-9 * self.reference / sqrt(self.plan.penalty):
            return None  # exact data: nothing pulls against the equations
        violation = sum(self.violations.values())
        gain = max(self.drop, self.track.memory.get("decrement", 0.0) ** 2 / 2)
        ridge_energy = self.point.energy - sum(self.point.energies)
        # Under a weak penalty a network chases the noise in data, so there is no waiting for that to end.
        is_early = not statement.energies and (
            (statement.is_constrained and self.plan.penalty < _MOST_PENALTY)
            or (not ridge_energy and bool(statement.free_fields))
        )
        if not self.ended and gain > (self.point.energy if is_early else violation + ridge_energy) / 2:
            return None
        plan, is_done = self.plan, True
        if statement.is_constrained:
            is_done = (
                plan.penalty >= _MOST_PENALTY and violation / plan.penalty > notes.violation / 4
            ) or not violation
            plan = plan if is_early else shifted(plan, self.equation_values)
            plan = stiffened(statement, plan, min(10.0, _MOST_PENALTY / plan.penalty))
        if statement.free_fields:
            plan = replace(plan, ridges=smoothed(self.workshop, self.plan, self.objective, self.point).ridges)
            is_done &= all(
                old / 1.5 <= new <= old * 1.5 for old, new in zip(self.plan.ridges, plan.ridges, strict=True)
            )
        if is_done or notes.updates >= _MOST_UPDATES:
            self.notes = replace(notes, is_enforced=True)
            return None
        return self.change(plan, 1.0, violation=violation / self.plan.penalty, updates=notes.updates + 1)

    def is_lost(self) -> bool:
        return self.review.defect > _LOST and not self.statement.misfits

    def finished(self) -> Status | None:
        if self.ended is Status.converged and not self.is_lost():
            return self.ended
        return None

    def is_wanting(self) -> bool:
        """Whether a larger network could still be of use."""
        is_settling = (
            self.statement.is_constrained and self.plan.penalty < _MOST_PENALTY and bool(self.statement.energies)
        )
        if is_settling or self.review.defect > 1e-6:
            return self.review.defect > (HOLDS if is_settling else 0)
        if self.statement.energies:
            return self.drop > 1e-15 * self.point.bulk
        if self.statement.misfits and self.drop < 0.05 * self.point.energy:
            return False
        return self.point.residual_norm > max(30 * self.tol, 1e-15) * self.reference

    def escape(self) -> Change | None:
        """Leave a wrong minimum: by marching in time if there is one, or else from a new start."""
        if not (self.statement.is_nonlinear and self.statement.networks and self.is_lost() and self.gained_less(2, 2)):
            return None
        notes = self.notes
        if self.statement.time and not notes.restarts:
            return self.begin_march(_FIRST_WINDOW)
        growth_helps = self.networks and self.review.defect < notes.defect_at_growth / 2
        if growth_helps or notes.restarts >= _MOST_RESTARTS or not self.gained_less(1.2, 4):
            return None
        nothing = (None,) * len(self.plan.extra)
        return self.restart(replace(self.plan, extra=nothing, shifts=nothing))

    def restart(self, plan: Plan, **notes: Any) -> Change:
        attempt = self.notes.restarts + 1
        theta = first_theta(self.workshop, plan, {}, attempt)
        return self.change(
            plan, None, theta, True, restarts=attempt, defect_at_growth=inf, is_enforced=False, violation=inf, **notes
        )

    def begin_march(self, window: float) -> Change:
        plan, _ = remedies.windowed(self.workshop, self.plan, self.theta, window)
        return self.restart(replace(plan, penalty=1.0), stride=window)

    def march(self) -> Change | Status | None:
        """Extend the window of time once it is solved; retreat to a shorter stride if that loses the way."""
        notes, window, reviews = self.notes, self.plan.window, len(self.energies) - 1
        if self.review.defect < HOLDS / 10:
            stride = min(notes.stride * (1.5 if reviews <= 2 else 1.0), 2 * _FIRST_WINDOW)
            return self.extend(Candidate(self.plan, self.theta, 0.0), stride) if window < 1 else self.arrive()
        if not self.gained_less(2, 3):
            return None
        if self.review.defect < HOLDS or notes.stride < _FIRST_WINDOW / 16:
            if larger := self.enlarge():
                return larger
            return self.extend(Candidate(self.plan, self.theta, 0.0), notes.stride * 2) if window < 1 else self.arrive()
        return (
            self.extend(notes.foothold, (window - notes.foothold.plan.window) / 3)
            if notes.foothold
            else self.begin_march(window / 4)
        )

    def extend(self, foothold: Candidate, stride: float) -> Change:
        end = foothold.plan.window + stride
        plan, theta = remedies.windowed(
            self.workshop, foothold.plan, foothold.theta, end if end < 1 - stride / 4 else 1.0
        )
        return self.change(plan, None, theta, rebalance=True, stride=stride, foothold=foothold)

    def arrive(self) -> Status | None:
        """The march is over. Whatever it cost, some work is left for the last digits."""
        work = min(self.notes.work, _ALLOWANCE / 3)
        self.notes = replace(self.notes, foothold=None, stride=0.0, work=work, milestone=(inf, work))
        return self.finished()

    @cached_property
    def networks(self) -> list[Network]:
        return [model for _, model in remedies.chosen_networks(self.workshop, self.plan).values()]

    def enlarge(self) -> Change | None:
        """Another shape, which pays beyond one dimension; then wider, in whichever shape did better."""
        workshop, plan, theta, notes = self.workshop, self.plan, self.theta, self.notes
        again: dict[str, Any] = {"defect_at_growth": self.review.defect, "is_enforced": False, "violation": inf}
        is_deep = any(len(model.hidden) > 1 for model in self.networks)
        if not is_deep and not notes.is_reshaped and any(model.dimension > 1 for model in self.networks):
            plan, theta = remedies.reshaped(workshop, plan, theta, is_smooth=self.review.defect < 1e-6)
            return self.change(plan, None, theta, rebalance=True, is_reshaped=True, **again)
        examiner = self.examiner
        if (
            is_deep
            and (champion := notes.champion)
            and champion.plan.models != plan.models
            and champion.score < self.review.score / 3
        ):
            plan, theta, examiner = champion.plan, champion.theta, Examiner(workshop, champion.plan)
        most = _MOST_PARAMETERS if self.review.defect > 1e-8 else 0.65 * _MOST_PARAMETERS
        found = remedies.widened(workshop, examiner, plan, theta, round(most))
        return found and self.change(found[0], 30.0, found[1], **again)

    def grow(self) -> Change | None:
        """The more an iteration costs, the longer a network is given before it grows."""
        is_cheap = all(len(model.hidden) == 1 and model.size < 330 for model in self.networks)
        is_slow = self.gained_less(10, 3) if is_cheap else self.gained_less(5, 6)
        is_late = self.tol and self.review.score <= 1 and self.notes.work > _ALLOWANCE / 2
        return self.enlarge() if self.networks and is_slow and not is_late and self.is_wanting() else None

    def give_up(self) -> Status | None:
        if self.ended:
            return self.ended
        if not self.tol:
            is_round_off = self.networks and not self.statement.is_fit and self.review.defect < 2e-13
            return Status.converged if is_round_off and self.gained_less(2, 10) else None
        if not self.statement.is_fit:
            return Status.stalled if self.gained_less(1.5, max(10, len(self.energies) // 3)) else None
        settled = self.notes.is_enforced or not (self.statement.is_constrained or self.statement.free_fields)
        idle = len(self.energies) > 3 and self.energies[-4] - self.energies[-1] < 1e-6 * self.point.energy
        return Status.stalled if settled and idle and self.statement.networks and not self.statement.energies else None
