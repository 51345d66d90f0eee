"""`solve`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._backend import get_backend, get_team
from .._checks import whole_number
from .._language import Problem
from .._models import Number
from .._objectives import refuse_early
from .._solvers import ENGD, NGD, Method, Status, as_method
from .._strategy import (
    Course,
    Inherited,
    Notes,
    Plan,
    Probe,
    Snapshot,
    Statement,
    Workshop,
    first_plan,
    first_theta,
    parameter_errors,
)
from . import messages, storage, warm_start
from .evaluation import Fields
from .identity import difference, identify
from .options import TOL, Callback, Session, budget
from .record import Identity, Record
from .solution import Solution, resumable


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
    checkpoint: storage.PathLike | None = None,
    backend: str = "numpy",
    comm: Any = None,
) -> Solution:
    """Minimise the sum of a problem's terms. Ctrl-C returns the best solution so far.

    Args:
        method: `ENGD()`, `NGD()`, `GD()`, `Adam()`, `BFGS()`, or a callable that takes an
            objective and yields iterates.
        seed: Fixes the starting weights and any random points.
        tol: Bounds the scaled residual, or the Newton decrement where the minimum isn't zero.
            With 0, the run goes on to its budget or to round-off.
        max_iterations: 5000 by default, and unlimited if only `max_time` is given.
        max_time: In seconds, checked between iterations.
        start: A solution, which resumes exactly if it is of this problem and method; or
            guesses, such as `{u: 0}`.
        callback: Called with a state after each iteration. Returning True stops the run.
        progress: Whether to show a bar. By default, on a terminal.
        checkpoint: A path at which to keep the solution saved during the run and at its end.
        backend: "numpy" or "cupy".
        comm: An mpi4py communicator, whose ranks share the points.
    """
    team = get_team(comm)
    with team.together(), np.errstate(all="ignore"):
        session = Session(budget(tol, max_iterations, max_time), team, callback, progress, checkpoint)
        workshop = Workshop(Statement(problem), get_backend(backend), team)
        job = _Job(workshop, as_method(method), whole_number(seed, "seed", 0), start, session)
        status = session.run(job.course.follow, lambda: job.fields(job.course.stage.plan), job.draft)
        solution = job.finish(status)
        session.save(solution._record)
    return solution


class _Job:
    def __init__(self, workshop: Workshop, method: Method, seed: int, start: Any, session: Session) -> None:
        self.workshop, self.method, self.session = workshop, method, session
        statement = workshop.statement
        probe = Probe(statement, workshop.backend)
        self.identity: Identity = identify(statement, probe)
        own = self.identity, (repr(method), seed, session.budget.tol, session.budget.max_iterations)
        if any(difference(own[0], identity) or options != own[1] for identity, options in workshop.team.gather(own)):
            raise ValueError("every rank must solve the same problem, with the same data, method, seed and budget")
        inherited: Inherited = {}
        if isinstance(start, Solution):
            record = start._record
            if (
                isinstance(record.progress, Snapshot)
                and record.method == repr(method)
                and not difference(record.identity, self.identity)
            ):
                self.course = Course(workshop, method, resumable(record.progress, statement.unknowns))
                session.loop.begin(record.history.tolist())
                return
            inherited = warm_start.from_solution(start, statement, self.identity)
        elif isinstance(start, Mapping):
            inherited = warm_start.from_guesses(start, workshop, probe, seed)
        elif start is not None:
            raise TypeError(
                f"start must be a solution, such as load(path), or guesses like {{u: 0}}, not {start!r:.60}"
            )
        plan = first_plan(workshop, probe, seed, inherited)
        if isinstance(method, ENGD | NGD):
            refuse_early(sum(plan.counts), plan.layout.size, workshop.backend)
        # An earlier solution that is not made of waves shows that they fall short.
        notes = Notes(
            is_fresh=plan.has_waves or not isinstance(start, Solution),
            given=tuple(statement.index[one] for one in inherited),
        )
        self.course = Course(workshop, method, (plan, first_theta(workshop, plan, inherited), notes))
        session.loop.begin([(self.course.stage.run.track.best_energy, 0.0)])

    def fields(self, plan: Plan) -> Fields:
        statement = self.workshop.statement
        return Fields(statement.unknowns, statement.labels, plan.models, plan.nodes, self.workshop.backend)

    def draft(self) -> Record:
        """A record without a verdict, for a checkpoint."""
        snapshot = self.course.snapshot()
        return Record(
            theta=snapshot.track.best,
            energy=snapshot.track.best_energy,
            status=Status.stopped,
            success=False,
            message=messages.UNFINISHED,
            method=repr(self.method),
            route=self.course.stage.objective.route,
            history=np.array(self.session.loop.history),
            identity=self.identity,
            progress=snapshot,
            plan=snapshot.plan,
        )

    def finish(self, status: Status) -> Solution:
        statement = self.workshop.statement
        plan, theta, energies, review = self.course.result()
        fields, layout = self.fields(plan), plan.layout
        entries = {
            label: span.start
            for label, model, span in zip(statement.labels, plan.models, layout.spans, strict=True)
            if isinstance(model, Number)
        }
        numbers = {
            label: float(np.exp(theta[at]) if at in layout.logarithms else theta[at]) for label, at in entries.items()
        }
        errors: dict[str, float] = {}
        if entries and statement.misfits and not statement.energies:
            with suppress(MemoryError):  # no reason to lose the solution
                found = parameter_errors(self.workshop, plan, theta, list(entries.values()))
                errors = dict(zip(entries, found.tolist(), strict=True))
        unweighted = {term: energy / plan.weights[term] for term, energy in enumerate(energies)}
        record = self.draft()._replace(
            theta=theta,
            energy=sum(energies),
            status=status,
            success=bool(review.score <= 1),
            message=messages.on_problem(statement, status, review, errors),
            plan=plan,
            report=messages.report(statement, review, unweighted, numbers, errors),
            errors=errors,
        )
        return Solution(record, fields, saves=self.workshop.team.rank == 0)
