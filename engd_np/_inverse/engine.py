"""The engine for unknown coefficients and sources. An iteration is one step of Gauss-Newton, or more degrees."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from .._adaptivity.request import Request
from .._assembly.start import FieldStart, Start, first_discretisation
from .._assembly.statement import Statement
from .._backend import EPS, Backend, HostArray
from .._checks import MisstatedError
from .._core import Loop, Status
from .._evidence.diagnosis import Diagnosis
from .._evidence.messages import advice_after, on_stop
from .._evidence.statistics import Spread
from .._evidence.verdict import ACCURATE, is_success
from .._io.record import Record
from .._models import Approximation
from .._resumable import resumable
from .._sparse.form import Sparse
from .._steady.engine import SteadyEngine
from .._steady.spaces import open_on_cells
from .._work import worth
from .inversion import Inversion
from .iterates import as_written, first_iterate
from .linearisation import LinearisedInversion
from .sensitivities import point_of
from .verdict import diagnosed

_LOOSEST_TOL, _BELOW_MISFIT = 1e-4, 1e-2
"""The states are solved to this tolerance, or to this share of the misfit if that is less."""
_FIRST_TOL, _NEAR = 5e-4, 100
"""While the step is more than so many times the negligible one, this looser tolerance will do."""
_LEEWAY = 3
"""States whose tolerance is within this factor of the wanted one are not solved again."""
_SMALL_STEP = 0.05
"""After a larger relative step, more degrees would only fit the error of the linearisation."""
_ITERATIONS_FOR_STATES = 150
"""A forward solve that needs more has met a bad trial."""
_MOST_HALVINGS, _MOST_TRIALS = 60, 6
"""A step is halved until it is modest, which costs nothing. Each further trial costs a forward solve."""
_LEAST_RELAXATION, _MOST_GROWTH = 0.2, 4
"""A step that was cut to less than this share bounds the next, at so many times its size."""
_PATIENCE = 8
"""A run ends if so many steps have not halved what remains."""


@resumable
class InverseState(NamedTuple):
    """It is replaced whole, so Ctrl-C can't tear it."""

    signs: tuple[float, ...]
    iterate: Approximation
    is_solved: bool = False
    """Whether its states are."""
    tol: float = _FIRST_TOL
    """That of its states."""
    hyperparameters: HostArray | None = None
    last_step: HostArray | None = None
    last_length: float = 1.0
    least_remaining: float = inf
    """The least product of the misfit and two measures of the step. Far from a minimum, only one of them may fall."""
    idle_steps: int = 0
    work: float = 0.0

    def with_progress(self, remaining: float) -> "InverseState":
        """Return it with one more idle step, unless what remains has halved."""
        if remaining <= self.least_remaining / 2:
            return self._replace(least_remaining=remaining, idle_steps=0)
        return self._replace(idle_steps=self.idle_steps + 1)


def _first_length(state: InverseState, linear: LinearisedInversion) -> float:
    """Return the share of the step that the last one suggests."""
    if state.last_step is None:
        return 1.0
    last, now, length = state.last_step / linear.units, linear.step / linear.units, 1.0
    if last @ now < 0:  # Aitken's relaxation calms steps that swing to and fro
        length = max(state.last_length * float(last @ (last - now) / np.sum((last - now) ** 2)), _LEAST_RELAXATION)
    if state.last_length < _LEAST_RELAXATION:
        length = min(length, _MOST_GROWTH * state.last_length * float(np.linalg.norm(last) / np.linalg.norm(now)))
    return length


def _lengths(state: InverseState, linear: LinearisedInversion) -> Iterator[float]:
    """Yield the shares of the step to try. They fall ever faster."""
    length = _first_length(state, linear)
    for _ in range(_MOST_HALVINGS):
        if linear.is_modest(linear.moved(length)):
            break
        length /= 2
    for trial in range(_MOST_TRIALS):
        length /= 2**trial
        yield length


class Forward(NamedTuple):
    """A solve for the states that has run."""

    statement: Statement
    engine: SteadyEngine
    status: Status


class InverseEngine:
    """Every rank does all of its work."""

    def __init__(self, request: Request, loop: Loop) -> None:
        self._request = request
        self._loop = loop
        self._backend = request.assembler.backend
        self._linearisation: LinearisedInversion | None = None
        self.has_given_up = False
        """It does if the equations don't determine the states from the start, or if it stalls far from a minimum."""
        saved = request.saved
        if saved and isinstance(saved.state, InverseState):
            self._state = saved.state
            self._inversion = Inversion(request.statement, saved.state.signs)
        else:
            self._inversion, iterate = first_iterate(
                request.statement, request.beginning.fields, request.beginning.parts
            )
            self._state = InverseState(self._inversion.signs, iterate)
        loop.begin(saved.history.tolist() if saved else [(self._energy, 0.0)])

    @property
    def _energy(self) -> float:
        misfits, weights = self._request.statement.misfits, self._request.beginning.weights
        points = (point_of(self._inversion, self._state.iterate, term, self._backend) for term in misfits)
        return sum(weights[term] * point.energy for term, point in zip(misfits, points, strict=True))

    def _forward(self, iterate: Approximation, tol: float) -> Forward | None:
        """Return None if cells don't suit it, or if its terms are not finite."""
        whole, statement = self._request, self._inversion.forward(iterate)
        if self._state.is_solved:
            start = Start({one: iterate.parts[whole.statement.index[one]] for one in statement.unknowns}, {}, True)
        else:
            parts = {one: part for one, part in whole.start.parts.items() if one in statement.index}
            start = Start(parts, {one: guess for one, guess in whole.start.guesses.items() if one in statement.index})
        request = whole.for_part(statement, start)
        try:
            if not (opening := open_on_cells(request)):
                return None
            engine = SteadyEngine(request, Loop.unobserved(tol, _ITERATIONS_FOR_STATES), opening)
        except MisstatedError:
            raise
        except ValueError:
            return None
        return Forward(statement, engine, engine.run())

    def _with_states(self, state: InverseState) -> InverseState | None:
        """Return it with its states solved. The first solve has a verdict, and so has any that doesn't converge."""
        if not (forward := self._forward(state.iterate, state.tol)):
            return None
        record = forward.engine.draft()
        if not state.is_solved or forward.status is not Status.converged:
            record, diagnosis = forward.engine.diagnosed(forward.status)
            if not is_success(diagnosis.found) or diagnosis.found.free:
                return None
        iterate = self._inversion.with_states(state.iterate, forward.statement, record.approximation)
        return state._replace(iterate=iterate, is_solved=True, work=state.work + record.work)

    def _linearised(self) -> LinearisedInversion:
        state = self._state
        if not self._linearisation or self._linearisation.iterate is not state.iterate:
            self._linearisation = LinearisedInversion(
                self._inversion, state.iterate, state.hyperparameters, self._backend
            )
        return self._linearisation

    def run(self) -> Status:
        while not (status := self._loop.interruption()):
            found = self._loop.agree(self._next() if self._state.is_solved else self._with_states(self._state))
            if not isinstance(found, InverseState):
                self.has_given_up = found is not Status.converged and self._loop.agree(self._is_lost())
                return found or Status.stalled
            self._state = found
            self._loop.count(self._energy)
        return status

    def _is_lost(self) -> bool:
        return not (self._state.is_solved and self._linearised().is_at_minimum(has_ended=True))

    def _tol_for(self, linear: LinearisedInversion) -> float:
        """Return that of the next states. It never grows, and it is no less than what was asked for."""
        loosest = _FIRST_TOL if linear.distance > _NEAR else _LOOSEST_TOL
        wanted = min(_BELOW_MISFIT * linear.relative_misfit, loosest)
        return min(max(wanted, min(self._loop.budget.tol, _LOOSEST_TOL)), self._state.tol)

    def _next(self) -> InverseState | Status:
        """Return the state with more degrees or after a step, or else why the run ends."""
        linear, asked = self._linearised(), self._loop.budget.tol
        state = self._state._replace(hyperparameters=linear.posterior.hyperparameters)
        state = state._replace(work=state.work + linear.work)
        is_affordable = not asked or state.work <= worth(max(linear.relative_step, EPS))
        is_near = linear.distance <= _NEAR or linear.relative_step <= _SMALL_STEP
        if is_affordable and is_near and (larger := linear.with_more_degrees()):
            return state._replace(iterate=larger, last_step=None)

        tol = self._tol_for(linear)
        are_states_accurate = state.tol <= min(_LEEWAY * tol, _LOOSEST_TOL)
        if are_states_accurate and (linear.distance <= 1 or linear.relative_step <= min(asked, ACCURATE)):
            return Status.converged
        if state.idle_steps >= _PATIENCE or (not is_affordable and linear.relative_step <= ACCURATE):
            return Status.stalled

        state = state.with_progress(linear.distance * linear.relative_step * self._loop.history[-1][0])
        for length in _lengths(state, linear):
            trial = state._replace(iterate=linear.moved(length), tol=tol, last_step=linear.step, last_length=length)
            solved = self._with_states(trial)
            # Finer cells move the misfits too, so a negligible step, which only asks for those, is not tested.
            if solved and (linear.distance <= 1 or linear.accepts(solved.iterate, length)):
                return solved
        return Status.stalled

    def snapshot(self) -> Callable[[], Approximation]:
        return partial(as_written, self._inversion, self._state.iterate)

    def standing(self) -> tuple[str, None]:
        return f"energy {self._loop.history[-1][0]:.3e}", None

    def draft(self) -> Record:
        request, solution = self._request, as_written(self._inversion, self._state.iterate)
        discretisation = first_discretisation(request.statement, solution, request.seed, request.beginning.weights)
        return request.record(discretisation, self._loop.history[-1][0], Sparse.name, self._loop, self._state)

    def diagnosed(self, status: Status) -> tuple[Record, Diagnosis | None]:
        state = self._state
        if not (state.is_solved and (forward := self._forward(state.iterate, state.tol))):
            message = f"{on_stop(status)} before it had solved the equations once. {advice_after(status)}"
            return self.draft()._replace(status=status, message=message), None
        _, of_states = forward.engine.diagnosed(forward.status)
        return diagnosed(self.draft(), self._request, status, self._linearised(), of_states)


def spread_of_inversion(statement: Statement, record: Record, backend: Backend) -> Spread:
    """A file of another version has no state, so there the evidence is weighed anew."""
    if isinstance(state := record.state, InverseState):
        return LinearisedInversion(
            Inversion(statement, state.signs), state.iterate, state.hyperparameters, backend
        ).spread()
    parts = dict(zip(statement.unknowns, record.approximation.parts, strict=True))
    fields = {field: FieldStart.of(parts[field]) for field in statement.all_fields}
    return LinearisedInversion(*first_iterate(statement, fields, parts), None, backend).spread()
