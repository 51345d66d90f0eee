"""`solve`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._adaptivity import Adaptivity
from .._backend import communicating, get_backend
from .._checks import whole_number
from .._discretisation import Discretiser, Statement
from .._io import PathLike, Record, difference
from .._language import Problem
from .._methods import ENGD, as_method
from .in_time import in_time
from .request import Request
from .session import TOL, Callback, Session, budget
from .solution import Solution
from .uncertainty import spread_for
from .waiting import Waiting
from .whole import Whole


def solve(
    problem: Problem,
    method: Any = ENGD(),
    *,
    seed: int = 0,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | Mapping[Any, Any] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    backend: str = "numpy",
    comm: Any = None,
    adapt: bool | None = None,
) -> Solution:
    """Minimise the sum of a problem's terms. Ctrl-C returns the best solution so far.

    Args:
        method: `ENGD()`, `NGD()`, `GD()`, `Adam()`, `BFGS()`, or a callable that takes an
            objective and yields iterates.
        seed: Fixes the starting weights and any random points.
        tol: Bounds the scaled residual, or the Newton decrement where the minimum isn't zero, or
            on cells the size of their last coefficients. With 0, the run goes on to its budget or
            to round-off.
        max_iterations: 5000 by default, and unlimited if only `max_time` is given. In an
            initial-value problem an iteration is a window of time, and the default is 100,000.
        max_time: In seconds. An iteration that would overrun it by much is abandoned.
        start: A solution, which resumes exactly if it is of this problem and method; or
            guesses, such as `{u: 0}`.
        callback: Called with a state after each iteration. Returning True stops the run.
        progress: Whether to show a bar. By default, on a terminal.
        checkpoint: A path at which to keep the solution saved during the run and at its end.
        backend: "numpy" or "cupy".
        comm: An mpi4py communicator, whose ranks share the points.
        adapt: Whether the library may change models, points and weights. By default only for
            `ENGD()`. With False, the run keeps to `objective(problem, seed)`.
    """
    with communicating(comm) as communicator, np.errstate(all="ignore"):
        limits = budget(tol, max_iterations, max_time)
        session = Session(limits, communicator, callback, progress, checkpoint, isinstance(start, Solution))
        if adapt is not None and not isinstance(adapt, bool | np.bool_):
            raise TypeError(f"adapt must be True, False or None, not {adapt!r:.60}")
        discretiser = Discretiser(Statement(problem), get_backend(backend, communicator), communicator)
        request = Request(discretiser, Adaptivity(as_method(method), adapt), whole_number(seed, "seed", 0), start)
        request.check_ranks(session.loop.budget)
        request.check_points()
        task = in_time(request, session.loop, max_iterations is None) or Whole(request, session.loop)
        record = session.complete(task)
    return _solution(record, discretiser, session)


def _solution(record: Record, discretiser: Discretiser, session: Session) -> Solution:
    """Wrap a record. A success with a `known` function gets its estimates now, while that is still what was solved."""
    statement, backend, communicator = discretiser
    estimate, spread = None, spread_for(statement, record, backend)
    if callable(record.estimate):
        estimate = Waiting(record.estimate, partial(difference, record.signature, statement, backend))
        record = record._replace(estimate=estimate)
    if record.success and statement.has_known_functions:
        for waiting in (estimate, spread):
            if waiting:
                session.if_possible(waiting.finish)
    return Solution(record, statement.unknowns, backend, saves=communicator.rank == 0, spread=spread)
