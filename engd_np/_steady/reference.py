"""The error of a network or of a user's function.

It is held against the same problem solved on cells from that solution, or in windows from its start. This reference
gets only a few more digits than the solution has, and then its own correction unless that can't matter.
Where cells can't serve, as in many dimensions, paths may.
"""

from collections.abc import Collection
from math import inf, isfinite
from typing import NamedTuple

from .._adaptivity.driver import Driver
from .._adaptivity.phase import Restart
from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.scaling import Probe
from .._assembly.start import Beginning, FieldStart, first_discretisation
from .._assembly.statement import Statement
from .._assembly.suitability import is_governed, suits_cells
from .._backend import SOLVE_ROUNDING
from .._cells.correction import Correction, error_bound
from .._cells.ladder import LOST_WAY, Ladder
from .._cells.piecewise import Piecewise
from .._cells.price import price
from .._cells.refinement import Refiner
from .._cells.start import on_cells
from .._cells.transfer import meshes_of
from .._core import Loop, Status
from .._evidence.comparison import Comparison, as_reference
from .._evidence.implied import restated
from .._evidence.validation import Review
from .._evidence.verdict import Evidence, Finding, UncheckableError, stuck_above, unchecked
from .._geometry import SPACE
from .._language import Field, Points, Problem, Unknown
from .._methods import ENGD
from .._models import Approximation, Part
from .._time.recognition import evolution_of
from .._work import SPARE_WORK, Work
from .fallback import CellsFirst
from .fitted import given_what_was_fitted

_LITTLE_WORK = 0.4
"""A reference gets so much at first, and more only where that leaves the verdict open."""
_BELOW_DEFECT = 1e-3
"""A reference's `tol` over the solution's defect, as errors may lie two digits below defects."""
_TIGHTENING = 1e-4
"""The factor on `tol` after a reference whose own error is half its distance from the solution, or more."""
_ABOVE_TOL, _NEGLIGIBLE = 30, 1e-2
"""That distance must also be so many times `tol`, unless the reference's own error is a negligible share of it."""


def _suits_a_mesh(field: Field) -> bool:
    return field.domain._solid and len(field._names) <= SPACE and not field.domain._unbounded


class Reference(NamedTuple):
    comparison: Comparison
    discretisation: Discretisation
    """That of the solution."""
    review: Review
    ignored: Collection[int]
    may_be_right: bool
    is_afresh: bool = False
    """Whether it starts as a solve would, since from a wild solution Newton's method gets lost."""
    most_work: float = SPARE_WORK
    """That of each further try on cells."""

    @property
    def _solution(self) -> Approximation:
        return self.discretisation.approximation

    def evidence(self) -> Evidence:
        """Try each way to a better solution in turn."""
        statement, failures = self.comparison.statement, list[UncheckableError]()
        if obstacle := self._obstacle():
            return obstacle
        if not statement.governed_fields and statement.has_only_inequalities:  # a step would stop at their kinks
            return Evidence(Finding.FITTED)
        for way in (self._on_meshes, self._by_paths, self._given_what_was_fitted):
            try:
                if evidence := way():
                    return evidence
            except UncheckableError as error:
                failures.append(error)
            if not statement.governed_fields:
                return Evidence(Finding.FITTED)
        remedy = next((error.remedy for error in reversed(failures) if error.remedy), self._usual_remedy())
        return unchecked(f"{failures[0]}, and {failures[-1]}", remedy)

    def _obstacle(self) -> Evidence | None:
        """Return why no way could judge it."""
        statement = self.comparison.statement
        if not isfinite(self.review.defect):
            return unchecked("a term is not finite", "Give a guess (start=) at which it is.")
        for term in statement.must_hold:
            if isinstance(statement.terms[term].points, Points) and statement.programs[term].has_data:
                remedy = "Interpolate those, and write known(function, x) in their place."
                return unchecked(f"{statement.names[term]!r} exists only at its data", remedy)
        for field in statement.governed_fields:
            if field.domain._solid and not is_governed(statement, field):
                why = f"no equation holds on a part of the domain of {statement.labels[statement.index[field]]!r}"
                return unchecked(why, "State one there, or give the field a smaller domain.")
        return None

    def _usual_remedy(self) -> str:
        statement = self.comparison.statement
        if statement.is_open or not suits_cells(Statement(Problem(*statement.terms), keeps_models=False)):
            return "It could be checked with fewer coordinates, or as one elliptic or parabolic equation for one field."
        return "Leave out hidden= and activation=, so that the library may use cells and check them."

    def _by_paths(self) -> Evidence:
        from .._paths.estimate import evidence_by_paths
        from .._scattered.correction import evidence_by_step

        if self.comparison.statement.is_normalised:
            return evidence_by_step(self.comparison, self.discretisation, self.review)
        return evidence_by_paths(self.comparison, self._solution)

    def _given_what_was_fitted(self) -> Evidence | None:
        """Return None unless it is a fit or a control with equations."""
        comparison, statement, solution = self.comparison, self.comparison.statement, self._solution
        if not (statement.misfits or statement.fitted_fields) or statement.is_constrained_energy:
            return None
        if not all(_suits_a_mesh(field) for field in statement.governed_fields):
            return None
        given, left_out = given_what_was_fitted(comparison, solution)
        places = [statement.index[field] for field in given.unknowns]
        states = Approximation.of(solution.parts[place] for place in places)
        of_states = self._replace(
            comparison=Comparison(given, Probe(given, comparison.backend), comparison.backend, states.models),
            discretisation=first_discretisation(given, states, self.discretisation.seed),
            ignored=(),
        )
        evidence = of_states._on_cells(given, _BELOW_DEFECT * min(self.review.defect, 1.0))
        if evidence.finding is not Finding.ESTIMATED or not (found := evidence.estimate()):
            raise UncheckableError("cells found no solution of its equations")
        reference = as_reference(solution, dict(zip(places, found.reference.parts, strict=True)))
        estimate = found._replace(reference=reference)
        return evidence._replace(
            estimate=lambda: estimate, worst=places[evidence.worst], unjudged=left_out, is_conditional=True
        )

    def _on_meshes(self) -> Evidence:
        comparison = self.comparison
        statement = restated(comparison, self._solution)
        defect = 1.0 if statement.is_fit else min(self.review.defect, 1.0)
        tol = max(_BELOW_DEFECT * defect, SOLVE_ROUNDING)
        if not (statement.is_fit or statement.parameters) and (evolution := evolution_of(statement)):
            from .._time.estimate import evidence_by_marching

            work = Work(limit=SPARE_WORK if self.may_be_right else _LITTLE_WORK)
            if evidence := evidence_by_marching(evolution, comparison, self.discretisation, tol, work):
                return evidence

        if len(self.ignored) == len(statement.unknowns):  # the data fix only combinations of its parameters
            return Evidence(Finding.FITTED)
        if not statement.plain_fields:  # parameters alone have no richer space, so their correction is all
            correction = Correction(Assembler(statement, comparison.backend), comparison, self.discretisation)
            return correction.evidence(self._solution, self.ignored, inf)
        if not suits_cells(statement):
            raise UncheckableError("cells can't hold this problem")
        return self._on_cells(statement, tol)

    def _on_cells(self, statement: Statement, tol: float) -> Evidence:
        start = self._start_on_cells(statement)
        if price(statement, meshes_of(statement, start.approximation)).work > SPARE_WORK:
            raise UncheckableError("a reference on cells would take much longer")
        evidence = self._against_cells(Assembler(statement, self.comparison.backend), start, max(tol, SOLVE_ROUNDING))
        may_be_lost = evidence.finding in (Finding.NO_SOLUTION, Finding.UNRESOLVED) and statement.may_fold
        return (
            self._replace(is_afresh=True)._on_cells(statement, tol) if may_be_lost and not self.is_afresh else evidence
        )

    def _start_on_cells(self, statement: Statement) -> Discretisation:
        """Return the same fields on their first meshes, each in its own offset and scale."""
        comparison, solution = self.comparison, self._solution
        fields = {}
        for field in statement.all_fields:
            index = statement.index[field]
            units = float(comparison.values(solution)[index].mean()), comparison.sizes(solution)[index]
            if self.is_afresh and not statement.parameters:
                fields[field] = FieldStart(*comparison.expected.get(field, units))
            else:
                fields[field] = FieldStart(*units, comparison.function(field, solution))
        numbers: dict[Unknown, Part] = {one: solution.parts[statement.index[one]] for one in statement.parameters}
        return on_cells(Beginning(statement, self.discretisation.seed, fields, numbers, self.discretisation.weights))

    def _without_correction(self, driver: Driver) -> Evidence | None:
        """Return the distance from the cells, if their own error is bounded far below it."""
        cells = driver.best()
        bound = error_bound(self.comparison, cells, driver.stage.objective.evaluate(driver.stage.run.progress.best))
        if not bound or bound.free:
            return None
        evidence = self.comparison.evidence(self._solution, cells.approximation, self.ignored)
        return evidence if bound.error < _NEGLIGIBLE * evidence.error else None

    def _against_cells(self, assembler: Assembler, start: Discretisation, tol: float) -> Evidence:
        """Most verdicts are clear after little work. Only a run that may be right gets more."""
        for work in (_LITTLE_WORK, self.most_work, self.most_work):
            driver = Driver(assembler, ENGD(), Loop.unobserved(tol))
            driver.enter(CellsFirst(Piecewise(Ladder(start), Refiner(Work(limit=work)))), Restart(start))
            status = driver.run()
            if status is Status.converged and (uncorrected := self._without_correction(driver)):
                return uncorrected
            is_cut_short = driver.reason not in ("", LOST_WAY)
            correction = Correction(assembler, self.comparison, driver.best())
            evidence = correction.evidence(
                self._solution, self.ignored, inf if is_cut_short else stuck_above(status, tol)
            )

            is_resolved = evidence.doubt < evidence.error / 2
            is_clear_of_tol = tol * _ABOVE_TOL < evidence.error or evidence.doubt < _NEGLIGIBLE * evidence.error
            is_diagnosed = evidence.finding not in (Finding.ESTIMATED, Finding.UNRESOLVED)
            if (is_resolved and is_clear_of_tol) or is_diagnosed or driver.reason == LOST_WAY or not self.may_be_right:
                break
            if status is Status.converged and tol > SOLVE_ROUNDING:
                start = driver.best()
                tol = max(SOLVE_ROUNDING, _BELOW_DEFECT * evidence.error if is_resolved else tol * _TIGHTENING)
            elif status is Status.converged or work == self.most_work:
                break
        if evidence.is_accurate or is_resolved or evidence.finding is Finding.NO_MINIMUM:
            return evidence
        return self._if_in_doubt(evidence)

    def _if_in_doubt(self, evidence: Evidence) -> Evidence:
        """Return what a poor reference shows. It never leaves the verdict to the residuals, which may hide anything."""
        if evidence.free and self._solution.layout.has_users_functions:
            raise UncheckableError(
                "your function may hold a condition that no term states", "State that condition as a term too."
            )
        return evidence
