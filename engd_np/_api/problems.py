"""`solve`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._adaptivity import Adaptivity, Driver, DriverState, Refinement, parameter_errors
from .._backend import communicating, get_backend
from .._checks import whole_number
from .._core import Loop, Method, Status
from .._discretisation import Discretisation, Discretiser, Probe, Statement, first_discretisation, first_theta
from .._io import PathLike, Record, difference, sign
from .._language import Field, Parameter, Problem
from .._linalg import refuse_early
from .._methods import ENGD, NGD, as_method, describe
from .._nesting import Nesting
from . import messages, warm_start
from .evaluation import Fields
from .session import TOL, Callback, Session, budget
from .solution import Solution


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
        max_iterations: 5000 by default, and unlimited if only `max_time` is given.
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
        session = Session(budget(tol, max_iterations, max_time), communicator, callback, progress, checkpoint)
        if adapt is not None and not isinstance(adapt, bool | np.bool_):
            raise TypeError(f"adapt must be True, False or None, not {adapt!r:.60}")
        discretiser = Discretiser(Statement(problem), get_backend(backend, communicator), communicator)
        task = _Task(discretiser, as_method(method), adapt, whole_number(seed, "seed", 0), start, session.loop)
        record = session.complete(task, isinstance(start, Solution))
    return Solution(record, problem._unknowns, discretiser.backend, saves=communicator.rank == 0)


class _Task:
    def __init__(
        self, discretiser: Discretiser, method: Method[Any], adapt: bool | None, seed: int, start: Any, loop: Loop
    ) -> None:
        self._discretiser, self._method, self._adapt, self._loop = discretiser, method, adapt, loop
        statement, backend, communicator = discretiser
        probe = Probe(statement, backend)
        self._signature, self._driver = sign(statement, backend), Driver(discretiser, method, loop)
        if communicator.size > 1:
            options = describe(method), adapt, seed, loop.budget.tol, loop.budget.max_iterations
            signature, agreed = communicator.agree((self._signature, options))
            if any(communicator.gather(options != agreed or difference(signature, statement, backend))):
                raise ValueError("every rank must solve the same problem, with the same data, method, seed and budget")
        if isinstance(start, Solution) and self._continues(start._record):
            self._resume(start._record)
            return
        inherited = warm_start.inherited(start, discretiser, probe, self._signature, seed)
        chosen = first_discretisation(statement, probe, seed, inherited)
        if isinstance(method, ENGD | NGD):
            refuse_early(sum(chosen.counts), chosen.layout.size, backend)
        first = Refinement(chosen, first_theta(discretiser, chosen, inherited), rebalance=True)
        self._enter(first, [statement.index[one] for one in inherited], is_new=not isinstance(start, Solution))
        loop.begin([(self._driver.stage.run.progress.best_energy, 0.0)])

    def _enter(self, first: Refinement, given: Sequence[int], is_new: bool) -> None:
        self._driver.enter(*Adaptivity(self._method, self._adapt).opening(self._discretiser, first, given, is_new))

    def _continues(self, saved: Record) -> bool:
        method, (statement, backend, _) = self._method, self._discretiser
        is_alike = Adaptivity(method, saved.adapt).scope is Adaptivity(method, self._adapt).scope
        return is_alike and saved.method == describe(method) and not difference(saved.signature, statement, backend)

    def _resume(self, saved: Record) -> None:
        assert saved.chosen
        if isinstance(saved.state, DriverState):
            self._driver.resume(saved.state)
        else:  # another version's points may differ, and multipliers belong to them
            first = Refinement(saved.chosen.without_multipliers(), saved.theta)
            self._enter(first, range(len(saved.chosen.models)), is_new=len(saved.history) == 1)
        self._loop.begin(saved.history.tolist())

    def run(self) -> Status:
        return self._driver.run()

    def fields(self) -> Fields:
        (statement, backend, _), chosen = self._discretiser, self._driver.stage.chosen
        return Fields(statement.unknowns, statement.labels, chosen.models, chosen.density, backend)

    def draft(self) -> Record:
        state, (objective, _, run, *_) = self._driver.state(), self._driver.stage
        best = objective.backend.to_host(run.progress.best), run.progress.best_energy
        history, method = np.array(self._loop.history), describe(self._method)
        record = Record(*best, objective.route, history, method, self._signature, state, state.chosen, self._adapt)
        return record._replace(nesting=_nesting(self._discretiser.statement, state.chosen))

    def judged(self, status: Status) -> Record:
        statement = self._discretiser.statement
        chosen, theta, energies, review = self._driver.result()
        entries, numbers, errors = {}, {}, {}
        for label, unknown, span in zip(statement.labels, statement.unknowns, chosen.layout.spans, strict=True):
            if isinstance(unknown, Parameter):
                entries[label] = at = span.start
                numbers[label] = float(np.exp(theta[at]) if unknown.positive else theta[at])
        if entries and statement.misfits and not statement.energies:
            with suppress(MemoryError):  # no reason to lose the verdict
                found = parameter_errors(self._discretiser, chosen, theta, list(entries.values()))
                errors = dict(zip(entries, found.tolist(), strict=True))
        unweighted = {term: energies[term] / weight for term, weight in enumerate(chosen.weights)}
        report = messages.report(statement, review, unweighted, numbers, errors)
        return self.draft()._replace(
            theta=theta,
            energy=sum(energies),
            status=status,
            success=bool(review.score <= 1),
            message=messages.on_problem(statement, status, review, errors, self._driver.reason, chosen.is_piecewise),
            chosen=chosen,
            nesting=_nesting(statement, chosen),
            report=(*report, *messages.on_models(statement, chosen.models)),
            errors=errors,
        )


def _nesting(statement: Statement, chosen: Discretisation) -> Nesting | None:
    """If a user's function has nested parameters: its nesting, or with more unknowns a dict by their labels."""
    items = tuple(
        one._formula[0].nesting if isinstance(one, Field) and one._formula else Nesting("array", (model.size,))
        for one, model in zip(statement.unknowns, chosen.models, strict=True)
    )
    if all(item.is_vector for item in items):
        return None
    return items[0] if len(items) == 1 else Nesting("dict", keys=tuple(statement.labels), items=items)
