"""The engines for an initial-value problem: a march through its windows, and a fit of parameters across them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import compress
from math import inf, isfinite
from typing import Any

import numpy as np

from .._adaptivity.request import Request
from .._assembly.start import FieldStart, first_discretisation
from .._backend import AMPLIFIED_ROUNDING, HOST
from .._core import Loop, Status
from .._evidence.diagnosis import Diagnosis, undetermined, with_residuals
from .._evidence.hidden import with_hidden_features
from .._evidence.idle import idle_parameters
from .._evidence.messages import advice_after, on_stop
from .._evidence.plateaus import has_vanished
from .._evidence.report import lines_on_models, report
from .._evidence.spread import errors_by_label
from .._evidence.verdict import Evidence, is_success
from .._evidence.walls import fault_of_walls
from .._io.record import Record
from .._language import Field
from .._models import Approximation
from .estimate import FinishedMarch
from .evolution import WINDOWS_ROUTE, Evolution
from .joining import windows_of
from .misfits import Misfits
from .shooting import Shooting, ShootingState, is_root
from .stepper import MarchState, TimeStepper
from .window import Inputs, WindowStart

_BLOW_UP = 100
"""Where windows give out, a rate of so many times that of the time so far is a blow-up."""
_OVERFLOW = np.finfo(float).max ** 0.9
"""So is such a size."""
_MISS_OVER_TOL = 1000
"""Shooting ends when its parameters are within `tol`. A sensitive condition may miss by so much more."""
_AT_JUMP = 1e-3
"""Smooth data need no cell under this share of their space, and seldom steepen within this share of their time."""


def _guesses(request: Request, evolution: Evolution) -> dict[Field, float]:
    """Return a value for each field that has a guess. They choose among the solutions of algebraic equations."""
    start, guesses = request.start, {}
    for field in evolution.fields:
        function = FieldStart.of(start.parts[field]).values if field in start.parts else start.guesses.get(field)
        if function and isfinite(value := float(function(evolution.middle_of_start(field))[0])):
            guesses[field] = value
    return guesses


class _InTime:
    """What both engines share."""

    def __init__(self, request: Request, evolution: Evolution, loop: Loop, weights: Sequence[float] = ()) -> None:
        self._request = request
        self._evolution = evolution
        self._statement = evolution.statement
        self._loop = loop
        self._weights = weights
        self._saved = request.saved if request.saved and request.saved.route == WINDOWS_ROUTE else None
        loop.begin(request.saved.history.tolist() if request.saved else [(0.0, 0.0)])

    def _threads(self) -> AbstractContextManager[object]:
        return HOST.threads_for(inf if self._evolution.dimension > 1 else 0)

    def _record(self, solution: Approximation, energy: float, state: Any) -> Record:
        discretisation = first_discretisation(self._statement, solution, self._request.seed, self._weights)
        return self._request.record(discretisation, energy, WINDOWS_ROUTE, self._loop, state)

    def _diagnosed(
        self,
        draft: Record,
        status: Status,
        inputs: Inputs,
        reference: Callable[[], Approximation | None] | None = None,
        energies: Mapping[int, float] = {},
    ) -> tuple[Record, Diagnosis]:
        """Judge a march that has reached the end. A fit brings its `reference`, and its misfits' `energies`."""
        assert draft.discretisation
        statement, solution, errors = self._statement, draft.approximation, draft.errors
        march = FinishedMarch(self._evolution, inputs, draft.discretisation)
        review = self._loop.agree(march.review())
        comparison = self._request.comparison(solution.models)
        is_zero = comparison.is_zero(solution)  # first, as the estimate may use up the time

        def gather() -> Evidence:
            if fault := fault_of_walls(comparison, solution):
                return fault
            found = march.evidence(comparison, solution, review, reference, undetermined(statement, errors))
            return with_hidden_features(found, comparison, solution)

        with self._threads():
            evidence = with_residuals(self._request.gathered(gather), statement, review)
        if not has_vanished([energy for energy, _ in self._loop.history]):
            evidence = evidence._replace(idle=idle_parameters(comparison, solution, undetermined(statement, errors)))
        shown = errors if is_success(evidence) else {}
        record = draft._replace(report=report(statement, solution, review, energies, shown))
        return record, Diagnosis(statement, status, review, evidence, errors, is_zero=is_zero)


class MarchEngine(_InTime):
    def __init__(self, request: Request, evolution: Evolution, loop: Loop) -> None:
        super().__init__(request, evolution, loop)
        self._stepper = TimeStepper(
            evolution, loop, Inputs(loop.budget.tol, {}, _guesses(request, evolution), request.assembler.backend)
        )
        saved = self._saved
        if saved and isinstance(saved.state, MarchState) and saved.state.tol <= loop.budget.tol:
            self._stepper.begin(saved.state, saved.approximation)
        else:
            self._stepper.begin()

    @property
    def _reached(self) -> WindowStart:
        return self._stepper.now.state.front

    @property
    def has_given_up(self) -> bool:
        return self._reached.time == self._evolution.start

    def run(self) -> Status:
        with self._threads():
            return self._stepper.run()

    def snapshot(self) -> Callable[[], Approximation]:
        return self._stepper.now.approximation

    def standing(self) -> tuple[str, float]:
        return f"{self._evolution.time} = {self._reached.time:.6g}", self._evolution.share(self._reached.time)

    def draft(self) -> Record:
        now = self._stepper.now
        return self._record(now.approximation(), now.state.energy, now.state)._replace(
            work=self._stepper.march.work.spent
        )

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        draft = self.draft()
        if self._reached.time == self._evolution.end:
            return self._diagnosed(draft, status, self._stepper.inputs)
        lines = tuple(lines_on_models(self._statement, draft.approximation.models))
        return draft._replace(status=status, report=lines, message=self._on_early_end(status)), None

    def _on_early_end(self, status: Status) -> str:
        place = f"{self._evolution.time} = {self._reached.time:.10g}"
        kept = "What came before is kept, and later values are NaN."
        if status is not Status.stalled:
            return f"{on_stop(status)} at {place}. {kept} {advice_after(status)}"
        if self._has_kept_its_jump():
            remedy = "Add the viscosity, or smooth that jump."
            return (
                f"The solution can't be continued beyond {place}: no cells resolve a jump in its data. {kept} {remedy}"
            )
        if fields := self._unbounded_fields():
            listed = ", ".join(repr(self._statement.labels[self._statement.index[field]]) for field in fields)
            return f"The solution blows up at {place}, where {listed} or a derivative grows without bound. {kept}"
        return (
            f"The solution can't be continued beyond {place}: no window is short enough there. {kept} Check that the "
            "equations are finite and can be solved for their highest derivatives, and that no switch flips to and fro."
        )

    def _has_kept_its_jump(self) -> bool:
        """Return whether it has ended in very thin cells soon after a first window that needed thin ones too."""
        is_early = self._evolution.share(self._reached.time) < _AT_JUMP
        if not (is_early and self._reached.is_steep):
            return False
        first = next(windows_of(self._evolution, self._stepper.now.approximation()), None)
        return bool(first and min(mesh.shares.min() for mesh in first.meshes) < _AT_JUMP)

    def _unbounded_fields(self) -> list[Field]:
        """Return those that change far faster than they could have done all along, or that hold a shock."""
        reached = self._reached
        rates = reached.sizes.changes / reached.length * abs(reached.time - self._evolution.start)
        least_rate = rates.max() / _BLOW_UP if reached.is_steep else _BLOW_UP
        return list(compress(self._evolution.fields, (rates > least_rate) | (reached.sizes.peaks > _OVERFLOW)))


class ShootingEngine(_InTime):
    def __init__(self, request: Request, evolution: Evolution, loop: Loop) -> None:
        saved = request.saved and request.saved.discretisation
        weights = list((saved or request.beginning).weights)
        if not saved and not evolution.statement.is_fit:
            sizes = request.probe.sizes({})
            for term in evolution.targets:
                weights[term] = request.probe.misfit_weight(term, sizes)
        super().__init__(request, evolution, loop, weights)
        self._misfits = Misfits(evolution, self._weights, _guesses(request, evolution), request.assembler.backend)
        if self._saved and isinstance(self._saved.state, ShootingState):
            state = self._saved.state
        else:
            theta = np.concatenate([request.beginning.parts[parameter][1] for parameter in evolution.parameters])
            theta = np.clip(theta, *np.transpose([model.bounds for model in self._misfits.layout.models]))
            state = ShootingState(theta, theta, theta)
        self._shooting = Shooting(self._misfits, loop, state)

    @property
    def has_given_up(self) -> bool:
        best = self._shooting.best
        if best is None:
            return True
        return not self._statement.is_fit and not is_root(best) and self._misses_conditions()

    def _misses_conditions(self) -> bool:
        """Return whether the further conditions that were to fix the parameters don't hold after all."""
        discretisation = self.draft().discretisation
        if not discretisation:
            return False
        tol = self._loop.budget.tol
        inputs = self._misfits.inputs(self._shooting.state.best, tol)
        defects = self._loop.agree(FinishedMarch(self._evolution, inputs, discretisation).review()).defects
        largest_miss = max(defects[term] for term in self._evolution.targets)
        allowed_miss = max(_MISS_OVER_TOL * tol, AMPLIFIED_ROUNDING)
        return not largest_miss <= allowed_miss

    @property
    def _energy(self) -> float:
        return self._shooting.best.energy if self._shooting.best else inf

    def run(self) -> Status:
        with self._threads():
            status = self._shooting.run()
        return Status.stalled if status is Status.converged and self.has_given_up else status

    def snapshot(self) -> Callable[[], Approximation]:
        best, theta = self._shooting.best, self._shooting.state.theta
        return lambda: best.shot.solution if best and best.shot else self._misfits.unsolved(theta)

    def standing(self) -> tuple[str, None]:
        return f"energy {self._energy:.3e}", None

    def draft(self) -> Record:
        return self._record(self.snapshot()(), self._energy, self._shooting.state)

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        statement, best, draft = self._statement, self._shooting.best, self.draft()
        if not (best and best.shot):
            fault = "before any march had reached the end of time, so there is no verdict"
            return draft._replace(status=status, message=f"{on_stop(status)} {fault}. {advice_after(status)}"), None
        theta = HOST.to_host(best.theta)
        inputs = self._misfits.inputs(theta, self._loop.budget.tol)
        if not statement.is_fit:
            return self._diagnosed(draft, status, inputs, self._shooting.reference)
        errors = errors_by_label(statement, theta, best.statistics().standard_errors(range(len(theta))))
        energies = {
            term: float(rows[0] @ rows[0]) / 2 / self._weights[term]
            for term, rows in zip(statement.misfits, best.shot.rows, strict=True)
        }
        return self._diagnosed(draft._replace(errors=errors), status, inputs, self._shooting.reference, energies)
