"""An initial-value problem, which is solved window after window, with or without parameters to fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from math import inf, isfinite
from typing import Any

import numpy as np

from .._adaptivity import Review, values_of
from .._backend import HOST, HostArray
from .._core import Loop, Status
from .._discretisation import Discretisation, frame, model_of, start_of
from .._drivers import (
    Evolution,
    Inputs,
    MarchState,
    Misfits,
    Models,
    Onwards,
    Shooting,
    ShootingState,
    laid_out,
    unbounded,
)
from .._estimate import Approximation, Marched
from .._io import Record
from .._language import Field
from .._models import Windows
from . import messages
from .evaluation import Fields, Snapshot
from .request import Request
from .verdict import Judged, undetermined

ROUTE = "windows"
_Result = tuple[Models, HostArray]


class InTime(ABC):
    def __init__(self, request: Request, evolution: Evolution, chosen: Discretisation, loop: Loop) -> None:
        self._request, self._evolution, self._loop, self._statement = request, evolution, loop, evolution.statement
        self._saved = request.saved if request.saved and request.saved.route == ROUTE else None
        self._chosen = chosen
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
        for field, (model, theta) in self._request.inherited.items():
            if isinstance(field, Field):
                place = np.array(frame(field)[0])
                place[evolution.axis(field)] = evolution.start
                found[field] = float(values_of(model, theta)(place[:, None])[0])
        return {field: value for field, value in found.items() if isfinite(value)}

    def _threads(self) -> AbstractContextManager[object]:
        return HOST.threads_for(inf if self._evolution.dimension > 1 else 0)

    def run(self) -> Status:
        with self._threads():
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

    def _judged(
        self, draft: Record, march: Marched, reference: Callable[[], _Result | None] | None, errors: Mapping[str, float]
    ) -> tuple[Record, Review]:
        statement, review, comparison = (
            self._statement,
            self._loop.agree(march.review()),
            self._request.comparison(march.chosen),
        )
        solution, loose = Approximation(march.chosen.models, march.theta), undetermined(statement, errors)
        is_zero = comparison.is_zero(solution)  # first, as the estimate may use up the time
        with self._threads():
            found = self._request.assessed(partial(march.assessed, comparison, solution, review, reference, loose))
        judged = Judged(statement, Status(draft.status), review, found, errors, is_zero=is_zero)
        return draft._replace(success=judged.success, message=judged.message, estimate=found.for_record()), review


class Unfitted(InTime):
    def __init__(self, request: Request, evolution: Evolution, chosen: Discretisation, loop: Loop) -> None:
        super().__init__(request, evolution, chosen, loop)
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
        return f"{evolution.time} = {time:.6g}", evolution.share(time)

    def judged(self, status: Status) -> Record:
        draft, statement, front = self.draft(), self._statement, self._onwards.now.state.front
        assert draft.chosen
        models = draft.chosen.models
        draft = draft._replace(status=status, report=tuple(messages.on_models(statement, models)))
        if front.time != self._evolution.end:
            labels = [statement.labels[statement.index[field]] for field in unbounded(self._evolution, front)]
            return draft._replace(
                message=messages.on_march(status, f"{self._evolution.time} = {front.time:.10g}", labels)
            )
        inputs = Inputs(self._loop.budget.tol, {}, self._guesses())
        march = Marched(self._evolution, inputs, self._chosen._replace(models=models), draft.theta)
        record, review = self._judged(draft, march, None, {})
        return record._replace(report=(*messages.report(statement, review, {}, {}, {}), *draft.report))


class Fitted(InTime):
    def __init__(self, request: Request, evolution: Evolution, chosen: Discretisation, loop: Loop) -> None:
        super().__init__(request, evolution, chosen, loop)
        given, rng = request.inherited, np.random.default_rng(request.seed)
        starts = [given[one][1] if one in given else start_of(one, model_of(one), rng) for one in evolution.parameters]
        self._misfits = Misfits(evolution, chosen.weights, self._guesses())
        state = self._saved.state if self._saved and isinstance(self._saved.state, ShootingState) else None
        self._shooting = Shooting(self._misfits, loop, np.clip(np.concatenate(starts), *self._misfits.bounds), state)

    @property
    def has_begun(self) -> bool:
        return self._shooting.best is not None

    def _run(self) -> Status:
        return self._shooting.run()

    def _result(self) -> Callable[[], _Result]:
        best, theta = self._shooting.best, self._shooting.state.theta
        return lambda: (best.models, best.weights[0]) if best else self._misfits.unsolved(theta)

    def _progress(self) -> tuple[float, Any]:
        return best.energy if (best := self._shooting.best) else inf, self._shooting.state

    def standing(self) -> tuple[str, None]:
        return f"energy {self._progress()[0]:.3e}", None

    def judged(self, status: Status) -> Record:
        draft, statement, best = self.draft()._replace(status=status), self._statement, self._shooting.best
        if not best:
            return draft._replace(message=messages.on_unfinished_fit(status))
        labels = [statement.labels[statement.index[one]] for one in self._evolution.parameters]
        numbers = dict(zip(labels, self._misfits.values(best.theta).tolist(), strict=True))
        errors = dict(zip(labels, self._misfits.standard_errors(best).tolist(), strict=True))
        energies = {
            term: float(own[0] @ own[0]) / 2 / self._chosen.weights[term]
            for term, own in zip(statement.misfits, best.rows, strict=True)
        }
        inputs = self._misfits.inputs(best.theta, self._loop.budget.tol)
        march = Marched(self._evolution, inputs, self._chosen._replace(models=best.models), draft.theta)
        record, review = self._judged(draft, march, self._shooting.reference, errors)
        if record.estimate is None:  # only the reference shows whether the fit is stationary
            record = record._replace(success=record.success and status is Status.converged)
        return record._replace(
            report=(
                *messages.report(statement, review, energies, numbers, errors),
                *messages.on_models(statement, best.models),
            ),
            errors=errors,
        )
