"""`minimize` and `least_squares`: the method on plain arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._backend import HostArray, get_backend
from .._objectives import FunctionObjective, linearise
from .._solvers import ENGD, Run, Status, Track, as_method
from .._strategy import Sample, standard_errors, unrest
from . import messages, storage
from .evaluation import Fields
from .options import TOL, Callback, Session, budget
from .record import Identity, Record
from .solution import Solution

Function = Callable[[Any], Any]


def minimize(
    functional: Function,
    model: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: storage.PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise functional(model(θ)), where both are any `autograd.numpy` code.

    The metric is f″[∂ρ/∂θ_i, ∂ρ/∂θ_j] with ρ = model(θ). The options are those of `solve`.
    """
    if functional is None:
        raise TypeError("the functional must be a function, not None")
    with np.errstate(all="ignore"):
        objective = FunctionObjective(functional, model, theta0, get_backend(backend))
        session = Session(budget(tol, max_iterations, max_time), objective.team, callback, progress, checkpoint)
        return _minimise(objective, method, start, session)


def least_squares(
    residual: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: storage.PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise ½‖residual(θ)‖², without squaring the condition number.

    `residual` is any `autograd.numpy` code. The options are those of `solve`.
    """
    with np.errstate(all="ignore"):
        objective = FunctionObjective(None, residual, theta0, get_backend(backend))
        session = Session(budget(tol, max_iterations, max_time), objective.team, callback, progress, checkpoint)
        return _minimise(objective, method, start, session)


def _minimise(objective: FunctionObjective, method: Any, start: Solution | None, session: Session) -> Solution:
    method, backend = as_method(method), objective.backend
    method._prepare(objective)
    point, track = objective.evaluate(objective.theta0), None
    identity, history = Identity(marks=(point.energy,)), None
    if start is not None:
        if not isinstance(start, Solution) or start.theta.shape != objective.theta0.shape:
            raise ValueError("start must be a solution with as many parameters as theta0")
        saved = start._record
        point = objective.evaluate(backend.asarray(saved.theta))
        is_same = saved.identity == identity and saved.energy == point.energy and saved.method == repr(method)
        if is_same and isinstance(saved.progress, Track):
            track, history = saved.progress.moved(backend.asarray), saved.history.tolist()
            point = objective.evaluate(track.theta)
        if not np.isfinite(point.energy):
            raise ValueError("the energy is not finite at start")
    run = Run(objective, method, point, track)
    session.loop.begin(history or [(point.energy, 0.0)])

    def draft() -> Record:
        state = run.track.moved(backend.to_host)
        return Record(
            state.best,
            state.best_energy,
            Status.stopped,
            False,
            messages.UNFINISHED,
            repr(method),
            objective.route,
            np.array(session.loop.history),
            identity,
            state,
        )

    with backend.threads_for(objective.flops):
        status = session.run(lambda loop: loop.advance(run), lambda: Fields(backend=backend), draft)
        record = draft()
        success = bool(unrest(objective, objective.evaluate(run.track.best)) <= 1)
    record = record._replace(status=status, success=success, message=messages.on_function(status, success))
    session.save(record)
    return Solution(record, Fields(), partial(_errors, objective, record.theta) if objective.squares_only else None)


def _errors(objective: FunctionObjective, theta: HostArray) -> HostArray:
    point = objective.evaluate(objective.backend.asarray(theta))
    root = linearise(objective, point, precise=True, square=True).normal.triangle
    return standard_errors(objective, point, [Sample(root, objective.rows, 2 * point.energy, False)], range(len(theta)))
