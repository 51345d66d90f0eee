"""`solve`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._adaptivity.request import Request
from .._adaptivity.scope import Adaptivity
from .._assembly.assembler import Assembler
from .._assembly.outside import warn_if_outside
from .._assembly.scaling import Probe
from .._assembly.statement import Statement
from .._backend import communicating, get_backend
from .._checks import whole_number
from .._core import Budget
from .._geometry import Rule
from .._io.files import PathLike
from .._io.record import Record
from .._io.signature import difference, sign
from .._language import Problem
from .._methods import ENGD, as_method, describe
from .attempts import Attempts
from .derivatives import Derivatives
from .engines import engines_for
from .rates import rates_with_solve
from .session import TOL, Callback, Session, budget
from .solution import Solution, Symbols
from .start import with_start
from .statements import statement_of
from .uncertainty import spread_for
from .waiting import Waiting


def solve(
    problem: Problem,
    method: Any = ENGD(),
    *,
    constants: Mapping[Any, float] | None = None,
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
        constants: Other values for some of the problem's `Constant`s, such as `{c: 2.0}`.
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

    Returns:
        The solution. Its `success` is the verdict, and its `message` says why.

    Examples:
        >>> line = engd.Box(x=(0, 1))
        >>> (x,) = line.coordinates
        >>> u = engd.Field(line)
        >>> solution = engd.solve(engd.Problem(engd.Residual(u.diff(x, x) + 2, line), engd.Residual(u, line.boundary)))
        >>> solution.success, round(solution(u, x=0.5), 10)
        (True, 0.25)
    """
    with communicating(comm) as communicator, np.errstate(all="ignore"):
        limits = budget(tol, max_iterations, max_time)
        session = Session(limits, communicator, callback, progress, checkpoint, isinstance(start, Solution))
        if adapt is not None and not isinstance(adapt, bool | np.bool_):
            raise TypeError(f"adapt must be True, False or None, not {adapt!r:.60}")
        assembler = Assembler(statement_of(problem, constants), get_backend(backend, communicator), communicator)
        adaptivity = Adaptivity(as_method(method), adapt)
        request = request_of(assembler, adaptivity, whole_number(seed, "seed", 0), start, limits)
        attempts = Attempts(engines_for(request, session.loop, has_default_budget=max_iterations is None))
        record = session.complete(attempts, assembler)
        if communicator.size == 1:
            rates = session.if_possible(partial(rates_with_solve, problem, assembler.statement, record))
            record = record._replace(rates=rates or ())
    return solution_of(record, problem, assembler, session)


def symbols_of(problem: Problem, statement: Statement) -> Symbols:
    """A solution keeps its problem only if a derivative may need it."""
    derivatives = Derivatives(problem, solve) if statement.constants else Derivatives()
    return Symbols(statement.unknowns, list(statement.constants), derivatives)


def request_of(assembler: Assembler, adaptivity: Adaptivity, seed: int, start: Any, limits: Budget) -> Request:
    statement, backend, _ = assembler
    request = Request(assembler, adaptivity, seed, Probe(statement, backend), sign(statement, backend))
    _check_ranks(request, limits)
    for name, term in zip(statement.names, statement.terms, strict=True):
        if term._given:
            warn_if_outside(term.expression, Rule.uniform(term._given._locations), f"term {name!r}")
    return with_start(request, start)


def _check_ranks(request: Request, limits: Budget) -> None:
    statement, backend, communicator = request.assembler
    if communicator.size == 1:
        return
    method, adapt = request.adaptivity
    options = describe(method), adapt, request.seed, limits.tol, limits.max_iterations
    first_signature, first_options = communicator.agree((request.signature, options))
    if any(communicator.gather(options != first_options or difference(first_signature, statement, backend))):
        raise ValueError("every rank must solve the same problem, with the same data, method, seed and budget")


def solution_of(record: Record, problem: Problem, assembler: Assembler, session: Session) -> Solution:
    """Wrap a record. A success with a `known` function gets its estimates now, while that is still what was solved."""
    statement, backend, communicator = assembler
    estimate, spread = None, spread_for(statement, record, backend)
    if callable(record.estimate):
        estimate = Waiting(record.estimate, partial(difference, record.signature, statement, backend))
        record = record._replace(estimate=estimate)
    if record.success and statement.has_known_functions:
        for waiting in (estimate, spread):
            if waiting:
                session.if_possible(waiting.finish)
    return Solution(record, symbols_of(problem, statement), backend, saves=communicator.rank == 0, spread=spread)
