"""An initial-value problem, which is solved window after window, with or without parameters to fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import inf, isfinite, sqrt
from typing import Any

import numpy as np

from .._adaptivity import DriverState, Review, values_of
from .._backend import HOST, SERIAL, HostArray
from .._core import Loop, Status
from .._discretisation import first_discretisation, frame
from .._drivers import (
    Evolution,
    MarchState,
    Misfits,
    Onwards,
    Shooting,
    ShootingState,
    WindowValidation,
    evolution_of,
    laid_out,
    unbounded,
)
from .._io import Record
from .._language import Field
from .._models import Model, Windows
from .._settings import Marching, Verdict
from . import messages
from .evaluation import Fields, Snapshot
from .request import Request
from .session import Task
from .whole import Whole

ROUTE = "windows"
_Result = tuple[tuple[Model, ...], HostArray]


def in_time(request: Request, loop: Loop, has_default_budget: bool) -> Task | None:
    """None unless the problem is for windows. A run that began whole goes on whole."""
    saved, budget = request.saved, loop.budget
    if not (request.adaptivity.refines and (evolution := evolution_of(request.discretiser.statement))):
        return None
    if not (saved and saved.route == ROUTE):
        has_begun = saved and len(saved.history) > 1 and (saved.success or isinstance(saved.state, DriverState))
        if has_begun or not budget.max_iterations:
            return None
    if has_default_budget and not evolution.parameters:
        loop.budget = budget._replace(max_iterations=max(budget.max_iterations, Marching.most_windows))

    def whole() -> Whole:
        loop.budget = budget
        return Whole(request.anew() if saved and saved.route == ROUTE else request, loop)

    return _OrWhole((_Fit if evolution.parameters else _March)(request, evolution, loop), whole)


class _InTime(ABC):
    def __init__(self, request: Request, evolution: Evolution, loop: Loop) -> None:
        self._request, self._evolution, self._loop, self._statement = request, evolution, loop, evolution.statement
        self._saved = request.saved if request.saved and request.saved.route == ROUTE else None
        self._chosen = first_discretisation(self._statement, request.probe, request.seed, {})
        loop.begin(request.saved.history.tolist() if request.saved else [(0.0, 0.0)])

    @property
    @abstractmethod
    def has_begun(self) -> bool: ...

    @abstractmethod
    def _run(self) -> Status: ...

    @abstractmethod
    def _result(self) -> Callable[[], _Result]: ...

    @abstractmethod
    def _progress(self) -> tuple[float, Any]:
        """The energy, and the state from which to resume."""

    @abstractmethod
    def standing(self) -> tuple[str, float | None]: ...

    @abstractmethod
    def judged(self, status: Status) -> Record: ...

    def _guesses(self) -> Mapping[Field, float]:
        """They choose among the solutions of algebraic equations."""
        found, evolution = {}, self._evolution
        for field, (model, theta) in () if self._request.saved else self._request.inherited.items():
            if isinstance(field, Field):
                place = np.array(frame(field)[0])
                place[evolution.axis(field)] = evolution.start
                found[field] = float(values_of(model, theta)(place[:, None])[0])
        return {field: value for field, value in found.items() if isfinite(value)}

    def run(self) -> Status:
        with HOST.threads_for(inf if self._evolution.dimension > 1 else 0):
            return self._run()

    def snapshot(self) -> Snapshot:
        result = self._result()

        def taken() -> Any:
            models, theta = result()
            return theta, Fields(self._statement.unknowns, self._statement.labels, models)

        return taken

    def draft(self) -> Record:
        (models, theta), (energy, state) = self._result()(), self._progress()
        return self._request.record(theta, energy, ROUTE, self._loop, state, self._chosen._replace(models=models))

    def _reviewed(self, draft: Record, indicator: float) -> tuple[Review, str]:
        """With the reason why it is not to be trusted, if the windows' own `indicator` is too large."""
        assert draft.chosen
        discretiser = self._request.discretiser._replace(backend=HOST, communicator=SERIAL)
        review = WindowValidation(discretiser, draft.chosen, self._loop.agree).review(draft.theta, with_fit=False)
        size = sqrt(2 * indicator)
        return (
            review,
            f"the windows' indicator is {size:.0e}, and finer cells would take much longer (tol=0 asks for them)"
            * (not size <= Verdict.holds),
        )


class _March(_InTime):
    def __init__(self, request: Request, evolution: Evolution, loop: Loop) -> None:
        super().__init__(request, evolution, loop)
        saved, state, earlier = self._saved, None, {}
        if saved and saved.chosen and isinstance(saved.state, MarchState) and saved.state.tol <= loop.budget.tol:
            state = saved.state
            for field, model, span in zip(
                evolution.fields, saved.chosen.models, saved.chosen.layout.spans, strict=True
            ):
                assert isinstance(model, Windows)
                earlier[field] = model, saved.theta[None, span]
        self._onwards = Onwards(evolution, loop, self._guesses(), state, earlier)

    @property
    def has_begun(self) -> bool:
        return self._onwards.now.state.front.time != self._evolution.start

    def _run(self) -> Status:
        return self._onwards.run()

    def _result(self) -> Callable[[], _Result]:
        now = self._onwards.now

        def result() -> _Result:
            models, theta = laid_out(self._evolution, now.pieces(), np.zeros(0))
            return models, theta[0]

        return result

    def _progress(self) -> tuple[float, Any]:
        return self._onwards.now.state.energy, self._onwards.now.state

    def standing(self) -> tuple[str, float]:
        evolution, time = self._evolution, self._onwards.now.state.front.time
        return f"{evolution.time} = {time:.6g}", (time - evolution.start) / (evolution.end - evolution.start)

    def judged(self, status: Status) -> Record:
        draft, statement, front = self.draft(), self._statement, self._onwards.now.state.front
        assert draft.chosen
        draft = draft._replace(status=status, report=tuple(messages.on_models(statement, draft.chosen.models)))
        if front.time != self._evolution.end:
            labels = [statement.labels[statement.index[field]] for field in unbounded(self._evolution, front)]
            return draft._replace(
                message=messages.on_march(status, f"{self._evolution.time} = {front.time:.10g}", labels)
            )
        review, reason = self._reviewed(draft, draft.energy)
        return draft._replace(
            success=bool(review.score <= 1 and not reason),
            message=messages.on_problem(statement, status, review, {}, reason, True),
            report=(*messages.report(statement, review, {}, {}, {}), *draft.report),
        )


class _Fit(_InTime):
    def __init__(self, request: Request, evolution: Evolution, loop: Loop) -> None:
        super().__init__(request, evolution, loop)
        saved, given = request.saved, {} if request.saved else request.inherited
        theta = np.array(
            [
                given[one][1][0] if one in given else np.log(one.start) if one.positive else one.start
                for one in evolution.parameters
            ]
        )
        if saved and saved.chosen:
            theta = saved.theta[
                [saved.chosen.layout.spans[self._statement.index[one]].start for one in evolution.parameters]
            ]
        self._misfits = Misfits(evolution, self._chosen, self._guesses())
        state = self._saved.state if self._saved and isinstance(self._saved.state, ShootingState) else None
        self._shooting = Shooting(self._misfits, loop, np.clip(theta, *self._misfits.bounds), state)

    @property
    def has_begun(self) -> bool:
        return self._shooting.best is not None

    def _run(self) -> Status:
        return self._shooting.run()

    def _result(self) -> Callable[[], _Result]:
        best, theta = self._shooting.best, self._shooting.state.theta
        return lambda: (best.models, best.weights) if best else self._misfits.unsolved(theta)

    def _progress(self) -> tuple[float, Any]:
        return best.energy if (best := self._shooting.best) else inf, self._shooting.state

    def standing(self) -> tuple[str, None]:
        return f"energy {self._progress()[0]:.3e}", None

    def judged(self, status: Status) -> Record:
        draft, statement, best = self.draft()._replace(status=status), self._statement, self._shooting.best
        if not best:
            return draft._replace(message=messages.unjudged("no march has reached the end of time"))
        review, reason = self._reviewed(draft, best.indicator)
        review = review._replace(stationarity=self._shooting.stationarity())
        labels = [statement.labels[statement.index[one]] for one in self._evolution.parameters]
        numbers = dict(
            zip(labels, np.where(self._misfits.is_logarithm, np.exp(best.theta), best.theta).tolist(), strict=True)
        )
        errors = dict(zip(labels, self._misfits.standard_errors(best).tolist(), strict=True))
        energies = {
            term: float(own[0] @ own[0]) / 2 / self._chosen.weights[term]
            for term, own in zip(statement.misfits, best.rows, strict=True)
        }
        return draft._replace(
            success=bool(review.score <= 1 and not reason),
            message=messages.on_problem(statement, status, review, errors, reason, True),
            report=(
                *messages.report(statement, review, energies, numbers, errors),
                *messages.on_models(statement, best.models),
            ),
            errors=errors,
        )


class _OrWhole:
    """If not even the first window can be solved, the problem is solved whole, which also says what is wrong with it."""

    def __init__(self, first: _InTime, whole: Callable[[], Whole]) -> None:
        self._first, self._whole = first, whole
        self._task: Task = first

    def run(self) -> Status:
        if (status := self._first.run()) is not Status.stalled or self._first.has_begun:
            return status
        self._task = self._whole()
        return self._task.run()

    def snapshot(self) -> Snapshot:
        return self._task.snapshot()

    def standing(self) -> tuple[str, float | None]:
        return self._task.standing()

    def draft(self) -> Record:
        return self._task.draft()

    def judged(self, status: Status) -> Record:
        return self._task.judged(status)
