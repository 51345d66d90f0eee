"""From an easier problem to the one that was posed.

Least squares spreads a layer that the mesh can't resolve over the whole domain, and Newton's steps get lost far
from a solution. Both are cured by a factor on an equation's highest derivatives, which is then lowered to 1.
"""

from math import ceil, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from .._discretisation import Statement, by_domain, highest_derivatives
from .._resumable import resumable
from .._settings import Continuation
from .cost import has_room, price
from .diagnostics import Candidate, Diagnostics
from .meshing import moved_to
from .phase import Refinement
from .resolution import Resolution
from .survey import Surveyor

LOST = "continuation from an easier problem lost its way"


def _has_waves(statement: Statement, term: int) -> bool:
    """Longer waves would pass through resonances."""
    groups = by_domain(statement).items()
    own = [Surveyor(statement, domain, fields) for domain, fields in groups if {*statement.fields[term]} & {*fields}]
    return any(any(surveyor.wavenumbers(term)) for surveyor in own)


def _relaxed(candidate: Candidate, factors: list[float]) -> Refinement:
    return Refinement(candidate.chosen._replace(relaxations=tuple(factors)), candidate.theta)


def first_stage(now: Diagnostics, found: Resolution, start: Candidate, is_first: bool) -> Refinement | None:
    """An easier problem to `start` again on, if the first mesh misses a layer, or Newton's steps got lost."""
    statement = now.statement
    if statement.is_fit or statement.has_parameters or (is_first and found.imbalance < Continuation.resolved):
        return None
    scales = (now.objective if is_first else now.discretiser.objective(start.chosen, start.theta)).cells.scales
    is_far = statement.is_nonlinear and found.imbalance > Continuation.first_lost
    is_lost = is_far or found.is_wrong or found.is_unconverged
    factors, easy = [1.0] * len(statement.terms), Continuation.first_peclets[statement.is_nonlinear]
    for term in scales.inner:
        if highest_derivatives(statement.programs[term]) and not _has_waves(statement, term):
            factors[term] = max(float(scales.peclet(term).max()) / easy, Continuation.least_first * is_lost, 1.0)
    is_needed = max(factors) > 1 and (is_lost or max(factors) * easy > Continuation.least_peclet)
    return _relaxed(start, factors) if is_needed else None


@resumable
class Homotopy(NamedTuple):
    solved: Candidate
    """The last stage that was, with its imbalance; or the start, with inf."""
    stride: float = Continuation.stride
    """By which the factors fall from one stage to the next."""
    rounds: int = 0
    """Of refinement at this stage, or of retreats at the first."""

    def review(self, now: Diagnostics, found: Resolution, is_new: bool) -> tuple["Homotopy", Refinement | str | None]:
        """The next stage, or why there is none, or None once the problem itself is roughly solved.

        A stage `is_new` until it is refined for its own sake.
        """
        limit = max(Continuation.lost, Continuation.lost_ratio * self.solved.score)
        is_far = not found.imbalance < (limit if limit < inf else Continuation.surely_lost)
        if (is_far or found.is_unconverged) if is_new else found.is_wrong:
            return self._retreat(now)
        if max(now.chosen.relaxations) == 1:
            return self, None
        meshes = found.sharpened(Continuation.sharp * max(1.0, found.imbalance / Continuation.rough))
        if not has_room(now, price(now.statement, meshes).floats):
            return self, "a finer mesh would not fit in memory"
        finer, is_same = moved_to(now.statement, found.start, meshes), meshes == found.meshes
        if not is_same and found.imbalance > Continuation.rough and self.rounds < Continuation.most_rounds:
            return self._replace(rounds=self.rounds + 1), finer
        is_easy = now.progress.steps <= Continuation.few_iterations and not self.rounds
        longest = Continuation.longest_stride if is_same else Continuation.stride
        stride = min(self.stride * (Continuation.quickening if is_easy else 1.0), longest)
        return Homotopy(Candidate(finer.chosen, finer.theta, found.imbalance), stride)._onwards()

    def _retreat(self, now: Diagnostics) -> tuple["Homotopy", Refinement | str]:
        solved, factors = self.solved, self.solved.chosen.relaxations
        if solved.score == inf and self.rounds < Continuation.most_rounds:
            easier = _relaxed(solved, [own * Continuation.first_retreat if own > 1 else own for own in factors])
            return self._replace(solved=solved._replace(chosen=easier.chosen), rounds=self.rounds + 1), easier
        stride = sqrt(max(np.divide(factors, now.chosen.relaxations)))
        if solved.score == inf or stride < Continuation.shortest_stride:
            return self, LOST
        return Homotopy(solved, stride)._onwards()

    def _onwards(self) -> tuple["Homotopy", Refinement]:
        """The rest of the way is cut into equal strides."""
        factors = self.solved.chosen.relaxations
        stages = ceil(log(max(factors)) / log(self.stride))
        stride = max(factors) ** (1 / stages)
        return self, _relaxed(self.solved, [max(own / stride, 1.0) if stages > 1 else 1.0 for own in factors])
