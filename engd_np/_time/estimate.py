"""The error of a solution in windows of time, and of any other model of an initial-value problem."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.start import first_discretisation
from .._assembly.suitability import clips_exactly
from .._backend import AS_GOOD_AS_ZERO, EPS, HOST
from .._cells.degrees import FIRST_DEGREES
from .._core import Loop, Status
from .._evidence.comparison import Comparison
from .._evidence.validation import HOLDS, Review
from .._evidence.verdict import Evidence, Finding, UncheckableError
from .._geometry import SPACE, Mesh
from .._io.record import Estimate
from .._language import Domain
from .._models import Approximation
from .._work import Work
from .correction import corrected, poorer, richer
from .distributed import Distributed
from .evolution import NOWHERE, POINT, Evolution
from .stepper import TimeStepper
from .validation import WindowValidation
from .window import Inputs

_UNCHANGED = 0.01
"""A defect that the correction changes by a smaller share comes of conditions that disagree."""
_WRONG_IN_WINDOW, _ABOVE_TOL = 0.1, 10
"""A field is wrong in a window if its error is this share of it there, and so many times `tol` of its peak. A smaller
error is what any field that decays to a difference of others is left with."""


class FinishedMarch(NamedTuple):
    evolution: Evolution
    inputs: Inputs
    discretisation: Discretisation

    def review(self, other: Approximation | None = None) -> Review:
        """Return its residuals on fresh points, or those of another solution in windows."""
        discretisation = self.discretisation.of(other) if other else self.discretisation
        validation = WindowValidation(Assembler(self.evolution.statement, HOST), discretisation)
        return validation.review(HOST.asarray(discretisation.theta), with_fit=False)

    def corrected(self, changed: Callable[[Mesh], Mesh] = richer) -> Approximation | None:
        return corrected(self.evolution, self.discretisation.approximation, self.inputs, changed)

    def _lacks_conditions(self, sizes: Sequence[float]) -> bool:
        """Return whether those on its boundary leave it free. `sizes` are its fields'."""
        evolution = self.evolution
        if not 0 < evolution.dimension < SPACE:  # in space, a cell that resolves a free mode would cost too much
            return False

        def one_cell(space: Domain) -> Mesh:
            degrees = np.full((1, space._dimension), FIRST_DEGREES[evolution.dimension])
            return POINT if space is NOWHERE else Mesh(np.array([list(space._bounds.values())]), degrees)

        solver = Distributed(evolution, self.inputs, count=2)
        return solver.lacks_conditions(tuple(map(one_cell, evolution.groups)), np.array(sizes))

    def _bound(self, comparison: Comparison, solution: Approximation, review: Review) -> Evidence | None:
        """Return the error with lower degrees, which cost far less in a plane or in space, if it is still a success."""
        if self.evolution.dimension < 2 or not review.defect <= HOLDS:
            return None
        worse = self.corrected(poorer)
        if not worse or not (evidence := comparison.evidence(solution, worse)).is_accurate:
            return None

        def estimate() -> Estimate | None:
            better = self.corrected()
            return comparison.evidence(solution, better).estimate() if better else None

        return evidence._replace(estimate=estimate, is_deferred=True)

    def _where_decayed(self, evidence: Evidence, solution: Approximation, better: Approximation) -> Evidence:
        """Ordinary equations keep their digits as they decay, so there a field must be right in each window too."""
        references = better.meshed_parts
        for index, (model, theta) in solution.meshed_parts.items():
            richer_model, reference = references[index]
            values = model.embedded(theta, richer_model.mesh) * (model.scale / richer_model.scale)
            errors, sizes = (
                np.linalg.norm(series.reshape(len(model.mesh), -1), axis=1)
                for series in (values - reference, reference)
            )
            shares = errors / np.maximum(sizes, EPS * sizes.max())
            shares[errors <= _ABOVE_TOL * max(self.inputs.tol, AS_GOOD_AS_ZERO) * max(sizes.max(), 1.0)] = 0.0
            times = self.evolution.share(model.mesh.boxes.mean(axis=(1, 2)))
            shares[times <= times[sizes.argmax()]] = 0.0
            if shares.max() > _WRONG_IN_WINDOW:
                place = {self.evolution.time: float(model.mesh.boxes[shares.argmax()].mean())}
                return evidence._replace(error=float(shares.max()), worst=index, place=place, is_local=True)
        return evidence

    def evidence(
        self,
        comparison: Comparison,
        solution: Approximation,
        review: Review,
        reference: Callable[[], Approximation | None] | None,
        ignored: Collection[int] = (),
    ) -> Evidence:
        """Judge any solution that this march is no worse than. `review` is the march's own.

        With no `reference`, its own correction is that, and it may wait where a bound settles the verdict.
        """
        sizes = comparison.sizes(solution)
        fields = tuple(self.evolution.statement.index[field] for field in self.evolution.fields)
        if self._lacks_conditions([sizes[index] for index in fields]):
            return Evidence(Finding.NOT_UNIQUE, free=fields)
        if reference is None and (bound := self._bound(comparison, solution, review)):
            return bound
        better = reference() if reference else self.corrected()
        if not better:
            return Evidence(Finding.UNRESOLVED)

        evidence = comparison.evidence(solution, better, ignored)
        if evidence.is_accurate and not self.evolution.dimension and solution.models == self.discretisation.models:
            evidence = self._where_decayed(evidence, solution, better)
        failing = {term: defect for term, defect in review.defects.items() if defect > HOLDS}
        after = self.review(better).defects if failing else {}
        stay = [abs(after[term] / defect - 1) < _UNCHANGED for term, defect in failing.items()]
        return Evidence(Finding.NO_SOLUTION) if any(stay) and (all(stay) or evidence.is_accurate) else evidence


def evidence_by_marching(
    evolution: Evolution, comparison: Comparison, discretisation: Discretisation, tol: float, work: Work
) -> Evidence | None:
    """Hold another model against windows. Return None if they give out, or would fix a free constant their own way."""
    has_gauge = any(term.term < 0 for term in evolution.equations)
    if has_gauge or not all(map(clips_exactly, evolution.groups)):
        return None
    solution = discretisation.approximation
    guesses = {
        field: float(comparison.function(field, solution)(evolution.middle_of_start(field))[0])
        for field in evolution.fields
    }
    stepper = TimeStepper(evolution, Loop.unobserved(tol), Inputs(tol, {}, guesses, comparison.backend), work)
    stepper.begin()
    if stepper.run() is not Status.converged:
        if stepper.march.work.left < 0:
            raise UncheckableError("a reference in windows would take much longer")
        return None
    in_windows = first_discretisation(evolution.statement, stepper.now.approximation(), discretisation.seed)
    march = FinishedMarch(evolution, stepper.inputs, in_windows)
    return march.evidence(comparison, solution, march.review(), march.corrected)
