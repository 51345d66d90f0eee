"""`minimize` and `least_squares`: the method on plain arrays."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isclose
from typing import Any

import numpy as np

from .._adaptivity import Sample, standard_errors, stationarity
from .._backend import SERIAL, HostArray, get_backend
from .._core import Loop, Method, Progress, Run, Status
from .._discretisation import FunctionObjective, function_objective
from .._io import PathLike, Record, Signature
from .._methods import ENGD, as_method, describe
from .._resumable import moved
from .._settings import Algebra
from . import messages
from .evaluation import Fields, Snapshot
from .session import TOL, Callback, Session, budget
from .solution import Solution
from .waiting import Waiting

Function = Callable[[Any], Any]


def minimize(
    functional: Function,
    model: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    bounds: Any = None,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise functional(model(θ)), where both are any `autograd.numpy` code.

    The metric is f″[∂ρ/∂θ_i, ∂ρ/∂θ_j] with ρ = model(θ). `theta0` may be nested lists, tuples and dicts of
    arrays. `bounds` is a (low, high) for each entry, or as in `least_squares`. The other options are those of `solve`.
    """
    if functional is None:
        raise TypeError("the functional must be a function, not None")
    session = Session(budget(tol, max_iterations, max_time), SERIAL, callback, progress, checkpoint, start is not None)
    with np.errstate(all="ignore"):
        objective = function_objective(functional, model, theta0, get_backend(backend), bounds)
        return _minimise(objective, method, start, session)


def least_squares(
    residual: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    bounds: Any = None,
    jac: Function | str | None = None,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise ½‖residual(θ)‖², without squaring the condition number.

    `residual` is any `autograd.numpy` code, and `theta0` may be nested lists, tuples and dicts of arrays.

    Args:
        bounds: (low, high), each a number or shaped like `theta0`. Infinity or None is no bound.
        jac: For a residual that autograd can't trace: a function that gives its N × P Jacobian, or
            "2-point", "3-point" or "cs" for difference quotients.

    The other options are those of `solve`.
    """
    session = Session(budget(tol, max_iterations, max_time), SERIAL, callback, progress, checkpoint, start is not None)
    with np.errstate(all="ignore"):
        objective = function_objective(None, residual, theta0, get_backend(backend), bounds, jac)
        return _minimise(objective, method, start, session)


def _minimise(objective: FunctionObjective, method: Any, start: Solution | None, session: Session) -> Solution:
    task = _Task(objective, as_method(method), start, session.loop)
    with objective.backend.threads_for(objective.flops):
        record = session.complete(task)
        if not objective.squares_only:
            return Solution(record)
        errors = Waiting(partial(_errors, objective, record.theta), partial(_has_changed, objective, record))
        if len(record.theta) <= Algebra.cheap_square:  # they then cost about one iteration
            session.if_possible(errors.finish)
    return Solution(record, errors=errors)


def _has_changed(objective: FunctionObjective, record: Record) -> bool:
    return not isclose(objective.evaluate(objective.backend.asarray(record.theta)).energy, record.energy)


class _Task:
    def __init__(self, objective: FunctionObjective, method: Method[Any], start: Solution | None, loop: Loop) -> None:
        self._objective, self._method, self._loop, backend = objective, describe(method), loop, objective.backend
        method._prepare(objective)
        point, history, progress = objective.evaluate(objective.theta0), None, None
        marks = [point.energy]  # all that is known of a function
        for bound in objective.bounds or ():
            marks.append(zlib.crc32(backend.to_host(bound).tobytes()))
        self._signature = Signature({"version": 2, "marks": marks})
        if start is not None:
            if not isinstance(start, Solution) or start.theta.shape != objective.theta0.shape:
                raise ValueError("start must be a solution with as many parameters as theta0")
            saved = start._record
            point = objective.evaluate(backend.asarray(objective.nesting.reordered(saved.theta, saved.nesting)))
            if not np.isfinite(point.energy):
                raise ValueError("the energy is not finite at start")
            is_same = saved.signature.fingerprint.get("marks") == marks and saved.energy == point.energy
            if is_same and saved.method == self._method and np.array_equal(backend.to_host(point.theta), saved.theta):
                history = saved.history.tolist()
                if isinstance(saved.state, Progress):
                    progress = moved(saved.state, backend.asarray)
                    point = objective.evaluate(progress.theta)
        progress = progress or Progress(point.theta, point.theta, point.energy)
        self._run = Run(objective, method, point, progress, loop.budget.tol)
        loop.begin(history or [(point.energy, 0.0)])

    def run(self) -> Status:
        return self._loop.advance(self._run) or Status.stopped

    def snapshot(self) -> Snapshot:
        taken = self._run.progress.theta, Fields(backend=self._objective.backend)
        return lambda: taken

    def standing(self) -> tuple[str, None]:
        return f"energy {self._run.progress.best_energy:.3e}", None

    def draft(self) -> Record:
        state, history = moved(self._run.progress, self._objective.backend.to_host), np.array(self._loop.history)
        theta, route = self._objective.backend.to_host(self._run.progress.best), self._objective.route
        nesting = None if self._objective.nesting.is_vector else self._objective.nesting
        record = Record(theta, state.best_energy, route, history, self._method, self._signature, state)
        return record._replace(nesting=nesting, rows=self._objective.rows)

    def judged(self, status: Status) -> Record:
        objective = replace(self._objective)  # a copy, so that the verdict's form isn't taken for the run's
        success = stationarity(objective, objective.evaluate(self._run.progress.best)) <= 1
        draft, to_host = self.draft(), objective.backend.to_host
        held = [int(at) for bound in objective.bounds or () for at in np.flatnonzero(draft.theta == to_host(bound))]
        return draft._replace(status=status, success=success, message=messages.on_function(status, success, held))


def _errors(objective: FunctionObjective, theta: HostArray) -> HostArray:
    linear = objective.by_qr(objective.evaluate(objective.backend.asarray(theta)))
    sample = Sample(linear.triangle, objective.rows, 2 * linear.point.energy, False)
    return standard_errors(linear, [sample], range(len(theta)))
