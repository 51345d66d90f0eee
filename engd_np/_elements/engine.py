"""The engine for an energy on continuous cells. An iteration is a round on one mesh."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from math import inf
from typing import NamedTuple

import numpy as np

from .._adaptivity.request import Request
from .._assembly.start import first_discretisation
from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, EPS, HOST, SOLVE_ROUNDING, HostArray
from .._cells.numbering import numbering
from .._cells.polynomials import Cells
from .._core import Loop, Status
from .._evidence.comparison import Comparison
from .._evidence.diagnosis import Diagnosis
from .._evidence.hidden import Followed, with_hidden_features
from .._evidence.report import report
from .._evidence.validation import HOLDS, Review
from .._evidence.verdict import Evidence, Finding
from .._evidence.walls import fault_of_walls
from .._geometry import Mesh
from .._io.record import Estimate, Record
from .._language import Field
from .._models import Approximation, Number, Part
from .._resumable import resumable
from .allowance import Allowance
from .balance import Balance
from .indicators import GAP
from .landmarks import Landmarks
from .newton import NoMinimumError
from .objective import EnergyObjective
from .quadrature import Quadrature
from .refinement import Planner
from .rounds import Round, RoundSolver
from .space import Polynomials
from .start import NoStartError
from .structure import Structure

ROUTE = "sparse"
_FIRST_DEGREES = {1: 6, 2: 6, 3: 5}
"""The lower degree of a round must still bend and twist."""
_DEGREE_AT_KINKS = 4
"""No high degree follows a kink, and a degree is never lowered."""
_SMALLER = 0.85
"""After a mesh that has proved too large, one is tried with at most this share of its work."""
_WORK_OF_REFERENCE = 2.0
"""After a round of less work, a still richer one may serve as the reference."""
_MOST_IDLE = 6
"""A run ends after so many rounds that have not halved its least error. Those that close in on a layer don't count."""


@resumable
class ElementState(NamedTuple):
    last: Round
    rounds: int
    spent: float
    least_error: float
    idle: int
    is_at_rounding: bool = False


class ElementEngine:
    def __init__(self, request: Request, loop: Loop, structure: Structure) -> None:
        self._request = request
        self._loop = loop
        self._structure = structure
        self._statement = structure.statement
        self._backend = request.assembler.backend
        self._solver = RoundSolver(structure, request.beginning, self._backend)
        self._landmarks = Landmarks(structure)
        saved = request.saved and request.saved.state
        self._state = saved if isinstance(saved, ElementState) else None
        self._reason = ""
        self._has_no_minimum = False
        self.has_given_up = False
        loop.begin(request.saved.history.tolist() if request.saved else [(0.0, 0.0)])

    def _graded(self, boxes: HostArray) -> HostArray:
        return self._landmarks.cutter.balanced(boxes[self._structure.body.meets(boxes)])

    def _first_objectives(self) -> tuple[EnergyObjective, EnergyObjective]:
        structure = self._structure
        degree = _DEGREE_AT_KINKS if structure.has_kinks else _FIRST_DEGREES[structure.domain._dimension]
        high, low = self._solver.objectives(self._graded(self._landmarks.first_boxes()), degree)
        self._backend.require(high.floats, f"a first mesh of {len(high.mesh):,} cells", "simplify the shape")
        return high, low

    def _next_objectives(self, state: ElementState) -> tuple[EnergyObjective, EnergyObjective] | str:
        """Return those of the next round, or else the reason why there is none."""
        last, tol = state.last, self._loop.budget.tol
        planner = Planner(last.solution.mesh, last.indicators, self._structure, last.error)
        plans, budget = planner.plans(), Allowance(last, state.spent, tol)
        if not plans or state.idle >= _MOST_IDLE:
            return "finer cells no longer lower the error"
        if not (plans := list(filter(budget.is_worth, plans))):
            return "the next mesh isn't worth its work"
        plans = list(filter(budget.may_fit, plans))
        while plans:
            plan = budget.best_of(plans)
            boxes = self._graded(planner.boxes(plan, self._landmarks.cutter))
            high, low = self._solver.objectives(boxes, plan.degree)
            if self._loop.agree(high.floats <= budget.floats and self._backend.has_room(high.floats)):
                return high, low
            plans = [other for other in plans if other.growth < _SMALLER * plan.growth]
            del high, low
        return "the next mesh would take too much memory"

    def _after(self, found: Round) -> ElementState:
        """Near round-off, a round that gains nothing is dropped."""
        state = self._state
        if not state:
            return ElementState(found, 1, found.work, found.error, 0)
        is_at_rounding = state.last.error / 2 < found.error < AMPLIFIED_ROUNDING
        kept = state.last if is_at_rounding and found.error > state.last.error else found
        least_error, idle = state.least_error, state.idle
        if found.error < least_error / 2:
            least_error, idle = found.error, 0
        elif not found.is_bridged:
            idle += 1
        return ElementState(kept, state.rounds + 1, state.spent + found.work, least_error, idle, is_at_rounding)

    def _has_converged(self, state: ElementState) -> bool:
        """The first round's error is only a guess, as it takes two to tell how the differences fall."""
        tol = self._loop.budget.tol if state.rounds > 1 else 0.0
        return state.last.error <= max(tol, SOLVE_ROUNDING) or state.is_at_rounding

    def run(self) -> Status:
        with self._backend.threads_for(0):
            try:
                return self._refined()
            except NoMinimumError:
                self._has_no_minimum = True
            except NoStartError:
                self.has_given_up, self._reason = not self._state, "the energy is not finite on the next mesh"
        return Status.stalled

    def _refined(self) -> Status:
        while True:
            state = self._state
            if state and state.last.is_unbalanced:
                return Status.stalled
            if state and self._has_converged(state):
                return Status.converged
            if status := self._loop.interruption():
                return status
            objectives = self._next_objectives(state) if state else self._first_objectives()
            if isinstance(objectives, str):
                self._reason = objectives
                return Status.stalled
            found = self._loop.agree(self._solver.round(*objectives, state and state.last))
            del objectives
            self._state = self._after(found)
            self._loop.count(self._energy)

    @property
    def _energy(self) -> float:
        return float(self._state.last.measures[self._statement.energies].sum()) if self._state else 0.0

    def _approximation(self, found: Polynomials, of_round: Round) -> Approximation:
        """Return the unknowns as the polynomials on cells that solutions hold, in the scales of a round."""
        mesh = found.mesh if found.mesh.constructions else Mesh(found.mesh.boxes, found.mesh.degrees)
        series, parts = found.modes @ found.basis.to_legendre[0], list[Part]()
        for index, unknown in enumerate(self._statement.unknowns):
            if not isinstance(unknown, Field):
                parts.append((Number(False), series[0, index, :1]))
                continue
            model = Cells(mesh, float(of_round.means[index]), float(of_round.sizes[index]))
            theta = -model.offset * model.constant()
            theta[numbering(mesh).entries[:, *found.basis.modes]] += series[:, index]
            parts.append((model, theta / model.scale))
        return Approximation.of(parts)

    def _solution(self, state: ElementState | None) -> Approximation:
        if state:
            return self._approximation(state.last.solution, state.last)
        beginning, bounds = self._request.beginning, np.array([list(self._structure.domain._bounds.values())])
        mesh, parts = Mesh(bounds, np.ones(bounds.shape[:2], dtype=np.intp)), dict(beginning.parts)
        for field, start in beginning.fields.items():
            model = Cells(mesh, start.offset, start.scale)
            parts[field] = start.part or (model, np.zeros(model.size))
        return Approximation.of(parts[unknown] for unknown in self._statement.unknowns)

    def snapshot(self) -> Callable[[], Approximation]:
        state = self._state
        return lambda: self._solution(state)

    def standing(self) -> tuple[str, None]:
        return f"error {self._state.last.error if self._state else inf:.1e}", None

    def _record(self, solution: Approximation) -> Record:
        discretisation = first_discretisation(self._statement, solution, self._request.seed)
        record = self._request.record(discretisation, self._energy, ROUTE, self._loop, self._state)
        return record._replace(work=self._state.spent if self._state else 0.0)

    def draft(self) -> Record:
        return self._record(self._solution(self._state))

    def _finished(self, found: Round) -> tuple[Approximation, Approximation]:
        """Return a round's solution and its extrapolation, each with the fluxes that balance its forces."""
        with self._backend.threads_for(0):
            solution, better = Balance(self._structure, found, self._backend).solutions()
        return self._approximation(solution, found), self._approximation(better, found)

    def _evidence(self, solution: Approximation, extrapolated: Approximation, last: Round) -> Evidence:
        comparison = self._request.comparison(solution.models)
        if last.is_unbalanced:
            return Evidence(Finding.NO_MINIMUM, free=last.free)
        if fault := fault_of_walls(comparison, solution):
            return fault
        found = comparison.evidence(solution, extrapolated)
        found = found._replace(error=max(last.error, EPS), free=last.free, is_level=last.is_level)
        if last.is_quick and last.error > AS_GOOD_AS_ZERO:
            found = found._replace(is_deferred=True)
            if last.work < _WORK_OF_REFERENCE:
                found = found._replace(estimate=partial(self._richer_estimate, comparison, solution, last))
        followed = Followed(self._structure.followed_gauges, cache(partial(self._nodes_at_jumps, last)))
        return with_hidden_features(found, comparison, solution, followed)

    def _nodes_at_jumps(self, found: Round) -> HostArray:
        mesh = found.solution.mesh
        pieces = self._structure.body.pieces(np.unique(mesh.boxes, axis=0), mesh.degree)
        return Quadrature(self._structure, pieces, HOST).nodes_at_jumps()

    def _richer_estimate(self, comparison: Comparison, solution: Approximation, last: Round) -> Estimate | None:
        """Where degrees gain much, the lower one's error is far from the solution's. One more round shows that."""
        boxes, degree, richer = np.unique(last.solution.mesh.boxes, axis=0), last.solution.mesh.degree + GAP, last
        with suppress(NoMinimumError, NoStartError), self._backend.threads_for(0):
            richer = self._solver.round(*self._solver.objectives(boxes, degree), last)
        _, extrapolated = self._finished(richer)
        return comparison.evidence(solution, extrapolated).estimate()

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis]:
        statement, state = self._statement, self._state
        if not state or self._has_no_minimum:
            evidence = Evidence(Finding.NO_MINIMUM if self._has_no_minimum else Finding.UNRESOLVED)
            return self.draft(), Diagnosis(statement, status, Review({}, {}, {}), evidence)
        last = state.last
        solution, extrapolated = self._loop.agree(self._finished(last))
        measures, held = last.measures.tolist(), statement.equations + statement.misfits
        review = Review({term: measures[term] for term in held}, {term: float(last.defects[term]) for term in held}, {})
        is_zero = self._request.comparison(solution.models).is_zero(solution)
        with self._backend.threads_for(0):
            evidence = self._request.gathered(lambda: self._evidence(solution, extrapolated, last))
        evidence = evidence._replace(equations_hold=review.defect <= HOLDS)
        energies = {term: measures[term] for term in statement.energies}
        energies |= {term: measures[term] ** 2 / 2 for term in statement.misfits}
        record = self._record(solution)._replace(report=report(statement, solution, review, energies, {}))
        return record, Diagnosis(statement, status, review, evidence, reason=self._reason, is_zero=is_zero)
