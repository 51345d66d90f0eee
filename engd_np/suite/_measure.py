"""One run of one method on one problem, with its errors."""

from importlib import import_module
from math import inf, isfinite
from time import perf_counter, process_time
from typing import Any, NamedTuple

import numpy as np

from .. import Problem, Solution, objective
from .._adaptivity.scope import Adaptivity, Scope
from .._backend import EPS
from .._core import Method, Status
from .._counting import KINDS, counting
from .._evidence.report import labels_by_model
from .._models import Formula
from ._case import Case
from ._order import convergence_order
from ._results import Record, finite

_CONSECUTIVE, _STRIDE = 200, 1.05
"""Errors are measured at each of so many iterations, and then whenever their number has grown by this factor."""
_ROUND_OFF = EPS**2
"""An outside method has no `tol`, so those that it is ranked with get one that only round-off meets."""
_MOST_UNCERTAINTY = 0.5
"""An order with a larger standard error can't tell 1 from 2."""


def _adapts(method: Method[Any]) -> bool:
    return Adaptivity(method, None).scope is Scope.EVERYTHING


def is_adaptive(case: Case, method: Method[Any]) -> bool:
    """Whether the solver may change the objective, and so can't be ranked with the others."""
    return isinstance(case.problem, Problem) and _adapts(method)


class _Moment(NamedTuple):
    state: Any
    """A callback's. Its errors are measured after the run, so that they cost it nothing."""
    iteration: int
    seconds: float
    cpu_seconds: float
    counts: dict[str, int]


class _Watch:
    """A callback that keeps the iterates which were ready within the budget."""

    def __init__(self, counts: dict[str, int], max_time: float, max_passes: float) -> None:
        self._counts = counts
        self._began = perf_counter(), process_time()
        self._max_time = max_time
        self._max_passes = max_passes
        self.is_out_of_passes = False
        self._kept: list[_Moment] = []
        self.last: _Moment | None = None
        self.late: _Moment | None = None

    def now(self, state: Any, iteration: int) -> _Moment:
        return _Moment(
            state, iteration, perf_counter() - self._began[0], process_time() - self._began[1], {**self._counts}
        )

    def __call__(self, state: Any) -> bool:
        """Return whether to stop the run. It keeps to `max_time` by itself."""
        moment = self.now(state, state.iteration)
        self.is_out_of_passes = moment.counts.get("passes", 0) > self._max_passes
        if self.is_out_of_passes or moment.seconds > self._max_time:
            self.late = moment
            return self.is_out_of_passes
        self.last = moment
        if len(self._kept) < _CONSECUTIVE or moment.iteration >= _STRIDE * self._kept[-1].iteration:
            self._kept.append(moment)
        return False

    @property
    def moments(self) -> list[_Moment]:
        if not self.last:
            return []
        return [*self._kept] if self.last is self._kept[-1] else [*self._kept, self.last]


def measure(
    case: Case,
    method: Method[Any],
    seed: int,
    max_iterations: int,
    max_time: float | None,
    backend: str,
    max_passes: int | None = None,
) -> Record:
    """The clock runs from the call of the solver to its last iterate within `max_time` and `max_passes`."""
    options: dict[str, Any] = {"seed": seed, "backend": backend, "progress": False}
    if not _adapts(method):
        options["tol"] = _ROUND_OFF
        if isinstance(case.problem, Problem):
            options["adapt"] = False
    for module in ("scipy.optimize", "scipy.sparse.linalg", "scipy.stats"):  # or the first run would pay for them
        import_module(module)

    with counting() as counts:
        watch = _Watch(counts, max_time or inf, max_passes or inf)
        solution = case.solve(method, max_iterations=max_iterations, max_time=max_time, callback=watch, **options)
    whole = watch.now(solution, solution.iterations)
    if solution.status is Status.stopped and not watch.is_out_of_passes:
        raise KeyboardInterrupt  # solve has caught it
    last, status, result = watch.last or _Moment(None, 0, 0.0, 0.0, {}), str(solution.status), solution
    if watch.late:
        status = "max_passes" if watch.is_out_of_passes else "max_time"
        if not watch.last:
            result = solution = case.solve(method, max_iterations=0, **options)
        elif np.array_equal(watch.late.state.theta, solution.theta):
            result = last.state

    record = {"status": status, "success": solution.success, "message": solution.message}
    record |= {"iterations": last.iteration, "seconds": last.seconds, "cpu_seconds": last.cpu_seconds}
    record |= {"verdict_seconds": whole.seconds - (watch.late or last).seconds, "loss": finite(result.energy)}
    record |= {f"{norm}_error": finite(error) for norm, error in case._errors(result).items()}
    record |= _sizes(solution)
    is_counted = record["rows"] is not None  # windows of time have no one objective
    record |= {kind: last.counts.get(kind, 0) if is_counted else None for kind in KINDS}
    errors = [case.error(moment.state) for moment in watch.moments]
    trace = {
        "iteration": [moment.iteration for moment in watch.moments],
        "seconds": [moment.seconds for moment in watch.moments],
        "error": list(map(finite, errors)),
        "loss": [finite(moment.state.energy) for moment in watch.moments],
        "passes": [moment.counts.get("passes", 0) if is_counted else None for moment in watch.moments],
    }
    return record | _order(case, errors[:_CONSECUTIVE], backend) | {"trace": trace}


def _sizes(solution: Solution) -> Record:
    fields = solution._fields
    by_model = labels_by_model(zip(fields.labels, fields.models, strict=True))
    parts = [f"{words} for {', '.join(labels)}" if fields.labels[1:] else words for words, labels in by_model.items()]
    model = "; ".join(parts) or Formula(len(solution.theta)).describe()
    return {"model": model, "rows": solution._record.rows, "parameters": len(solution.theta)}


def _order(case: Case, errors: list[float], backend: str) -> Record:
    """None on a network, whose G is singular, nor on cells, which change: a fit through their errors is noise."""
    stated = (case.problem,) if isinstance(case.problem, Problem) else case.problem
    found = convergence_order(errors if all(map(isfinite, errors)) else [])
    if not found.uncertainty < _MOST_UNCERTAINTY or objective(*stated, backend=backend)._objective.is_redundant:
        return {"order": None, "order_uncertainty": None, "order_steps": 0}
    return {"order": found.order, "order_uncertainty": found.uncertainty, "order_steps": found.steps}
