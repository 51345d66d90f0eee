"""What is known when a phase reviews a run."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.statement import Statement
from .._assembly.terms import ProblemObjective, ProblemPoint
from .._backend import HostArray
from .._core import Progress, Status
from .._evidence.validation import LOST_DEFECT, Review, Validation
from .._resumable import resumable


@resumable
class Candidate(NamedTuple):
    """An iterate with its score on fresh points."""

    discretisation: Discretisation
    score: float


class Pace(NamedTuple):
    """A run is slower than this if its distance from the minimum falls by less than `factor` over so many reviews."""

    factor: float
    reviews: int


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Each figure is computed when it is first asked for."""

    validation: Validation
    objective: ProblemObjective
    progress: Progress
    energies: tuple[float, ...]
    """The best energy at the start of this objective, and at each review since."""
    ended: Status | None
    """The run's status, if the method has stopped."""
    tol: float

    @property
    def assembler(self) -> Assembler:
        return self.validation.assembler

    @property
    def statement(self) -> Statement:
        return self.assembler.statement

    @property
    def reviews(self) -> int:
        return len(self.energies) - 1

    @property
    def reference(self) -> float:
        return self.progress.reference

    @cached_property
    def discretisation(self) -> Discretisation:
        """The present one, at the best θ."""
        return self.validation.discretisation.at(self.objective.backend.to_host(self.progress.best))

    @cached_property
    def point(self) -> ProblemPoint:
        return self.objective.evaluate(self.progress.best)

    @cached_property
    def review(self) -> Review:
        return self.validation.review(self.progress.best, with_fit=bool(self.statement.energies))

    @property
    def is_lost(self) -> bool:
        return self.review.defect > LOST_DEFECT and not self.statement.misfits

    def better(self, incumbent: Candidate | None) -> Candidate | None:
        """Return the iterate that does best on fresh points. Misfits have none."""
        if self.statement.misfits or (incumbent and not self.review.score < incumbent.score):
            return incumbent
        return Candidate(self.discretisation, self.review.score)

    @cached_property
    def equation_values(self) -> dict[int, HostArray]:
        return {term: self.point.term_values(term) for term in self.statement.equations}

    def own_energy(self, term: int) -> float:
        """Return a term's energy on the solver's points, without any multiplier."""
        if self.discretisation.multipliers[term] is None:
            return self.point.energies[term]
        mean = self.objective.pieces[term].rule.mean
        return self.discretisation.weights[term] * float(mean @ self.equation_values[term] ** 2) / 2

    def fresh_energy(self, term: int) -> float:
        return self.discretisation.weights[term] * self.review.residuals[term] ** 2 / 2

    def drop(self, reviews: int = 1, ago: int = 0) -> float:
        """Return by how much the energy fell over so many reviews, which ended so many reviews `ago`."""
        return max(self.energies[-1 - ago - reviews] - self.energies[-1 - ago], 0.0)

    def is_slower_than(self, pace: Pace) -> bool:
        factor, reviews = pace
        if self.ended:
            return True
        if not self.statement.is_fit:
            return self.reviews >= reviews and self.energies[-1] * factor**2 > self.energies[-1 - reviews]
        half = max(reviews // 2, 1)  # the minimum is unknown, so compare successive drops
        return self.reviews > 2 * half and self.drop(half) * factor >= self.drop(half, ago=half)
