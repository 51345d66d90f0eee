"""What is known at a review, and the form of a decision to change the plan."""

from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

from .._backend import HostArray
from .._models import Network
from .._objectives import ProblemObjective, ProblemPoint
from .._solvers import Status, Track
from .plan import Plan
from .remedies import chosen_networks
from .stage import Notes
from .verdict import Examiner, Review


class Change(NamedTuple):
    plan: Plan
    theta: HostArray
    notes: Notes
    redamp: float | None = None
    """The factor on the method's damping, or None to start the method afresh."""
    rebalance: bool = False


class Situation:
    """One run at one review. `ended` is its status, if the method has come to an end."""

    def __init__(
        self,
        examiner: Examiner,
        objective: ProblemObjective,
        track: Track,
        notes: Notes,
        ended: Status | None,
        tol: float,
    ) -> None:
        self.examiner, self.workshop, self.plan = examiner, examiner.workshop, examiner.plan
        self.statement, self.objective, self.track = self.workshop.statement, objective, track
        self.ended, self.tol = ended, tol
        self.theta = self.workshop.backend.to_host(track.best)
        self.notes = notes._replace(energies=(*notes.energies, track.best_energy))

    def note(self, **changes: Any) -> None:
        self.notes = self.notes._replace(**changes)

    @cached_property
    def point(self) -> ProblemPoint:
        return self.objective.evaluate(self.track.best)

    @cached_property
    def review(self) -> Review:
        return self.examiner.judge(self.track.best, with_fit=bool(self.statement.energies))

    @cached_property
    def networks(self) -> list[Network]:
        """Those that the library may change."""
        return [model for _, model in chosen_networks(self.workshop, self.plan).values()]

    @cached_property
    def equation_values(self) -> dict[int, HostArray]:
        return {term: self.point.term_values(term) for term in self.statement.equations}

    def own_energy(self, term: int) -> float:
        """A term's energy on the solver's points, without any multiplier."""
        if self.plan.shifts[term] is None:
            return self.point.energies[term]
        mean = self.objective.pieces[term].rule.mean
        return self.plan.weights[term] * float(mean @ self.equation_values[term] ** 2) / 2

    @property
    def fresh_norm(self) -> float:
        """‖r‖ on fresh points."""
        return sqrt(sum(self.plan.weights[term] * rms * rms for term, rms in self.review.residuals.items()))

    @property
    def reference(self) -> float:
        """The unit of `tol`."""
        return float(self.track.memory.get("reference", 0.0))

    @property
    def reviews(self) -> int:
        """Of this objective, this one included."""
        return len(self.notes.energies) - 1

    def drop(self, reviews: int = 1, ago: int = 0) -> float:
        return max(self.notes.energies[-1 - ago - reviews] - self.notes.energies[-1 - ago], 0.0)

    def gained_less(self, factor: float, reviews: int) -> bool:
        """Whether the distance to the minimum fell by less than `factor` over so many reviews."""
        if self.ended:
            return True
        if not self.statement.is_fit:
            return self.reviews >= reviews and self.notes.energies[-1] * factor**2 > self.notes.energies[-1 - reviews]
        half = max(reviews // 2, 1)  # the minimum is unknown, so compare successive drops
        return self.reviews > 2 * half and self.drop(half) * factor >= self.drop(half, ago=half)
