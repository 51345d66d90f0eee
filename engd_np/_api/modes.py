"""`eigenmodes`."""

from typing import Any

import numpy as np

from .._adaptivity import Validation, guessed
from .._backend import HOST, SERIAL, Array, get_backend
from .._checks import MisstatedError, real_number, whole_number
from .._core import Loop, Status
from .._discretisation import (
    Discretiser,
    Probe,
    Program,
    Statement,
    Stream,
    first_discretisation,
    first_theta,
    is_chosen,
    plain_rule,
)
from .._drivers import Eigenproblem, Search
from .._estimate import Approximation, Checked, Comparison, Estimate, Mode, as_found, built_in_conditions, checked
from .._io import Record, sign
from .._language import Field, Problem
from .._linalg import Layout, Sparse
from .._methods import ENGD, describe
from .._models import Cells, Number
from .._settings import Modes, Verdict
from . import messages
from .evaluation import Fields, Snapshot
from .session import TOL, Callback, Session, budget
from .solution import Solution
from .whole import nesting_of


def eigenmodes(
    problem: Problem,
    level: Any,
    count: int,
    near: complex = 0,
    *,
    seed: int = 0,
    tol: float = TOL,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str = "numpy",
) -> list[Solution]:
    """The modes whose eigenvalues are nearest to `near`, the nearest first, each with an L2 norm of 1.

    Args:
        problem: Homogeneous equations that are linear in the fields and in `level`, with no condition on the norm.
        level: The `Parameter` that stands for the eigenvalue. For complex ones, it and the fields must be complex.
        count: A repeated eigenvalue counts once for each of its modes, which are orthogonal.
        seed, tol, max_time, callback, progress, backend: As for `solve`. An iteration is one mesh, and a callback
            sees the nearest mode on it.

    Returns:
        A solution for each mode. If `max_time`, a callback or Ctrl-C ends the search, they are those of its last
        mesh, and there are none if it had not finished the first.
    """
    count, seed = whole_number(count, "count", 1), whole_number(seed, "seed", 0)
    near = complex(*(real_number(part, "near") for part in (np.real(near), np.imag(near))))
    session = Session(budget(tol, None, max_time), SERIAL, callback, progress)
    with np.errstate(all="ignore"):
        discretiser = Discretiser(Statement(problem), get_backend(backend), SERIAL)
        modes = _Modes(discretiser, level, count, near, seed, session.loop)
        records = session.judge(session.run(modes), modes.judged, modes.unjudged)
    return [Solution(record, problem._unknowns, modes.backend) for record in records]


class _Modes:
    """From what the search finds on cells, to solutions of the problem as it was stated."""

    def __init__(self, discretiser: Discretiser, level: Any, count: int, near: complex, seed: int, loop: Loop) -> None:
        self._statement, self.backend, _ = discretiser
        statement, self.problem = self._statement, Eigenproblem(self._statement, level)
        if near.imag and len(self.problem.level) == 1:
            raise ValueError(f"near={near:g} is complex, but the level is real; write Parameter(0j) for it")
        self._probe, self._signature = Probe(statement, self.backend), sign(statement, self.backend)
        self._chosen = first_discretisation(statement, None, seed, {})
        start = Approximation(self._chosen.models, first_theta(discretiser, self._chosen, {}))
        if implied := built_in_conditions(Comparison(statement, self._probe, self.backend, start.models), start):
            self.problem = Eigenproblem(statement, level, implied)
        self._search, self._loop = Search(self.problem, count, near, self.backend, seed), loop
        loop.begin([(0.0, 0.0)])

    def run(self) -> Status:
        return self._search.run(self._loop)

    def snapshot(self) -> Snapshot:
        found = self._search.found

        def nearest() -> tuple[Array, Fields]:
            assert found
            models, theta = self._with_level(as_found(found, 1)[0])
            return HOST.asarray(theta), Fields(self._statement.unknowns, self._statement.labels, models)

        return nearest

    def standing(self) -> tuple[str, None]:
        assert self._search.found
        return f"indicator {self._search.found.error:.1e}", None

    def judged(self, status: Status) -> list[Record]:
        if not (found := self._search.found):
            return []
        return [self._judged(one, status, found.reason) for one in checked(self._search, found)]

    def unjudged(self, status: Status, reason: str) -> list[Record]:
        if not (found := self._search.found):
            return []
        modes, message = as_found(found, self._search.count), messages.unjudged_mode(reason)
        return [self._record(self._with_level(mode), found.energy, status)._replace(message=message) for mode in modes]

    def _with_level(self, mode: Mode) -> Approximation:
        (models, theta), fields = mode.fields, self.problem.statement.networks
        parts = {
            one: (model, theta[span]) for one, model, span in zip(fields, models, Layout(models).spans, strict=True)
        }
        numbers: dict[Any, Any] = {}
        for part, value in zip(self.problem.level, (mode.value.real, mode.value.imag), strict=False):
            if not part.bounds[0] <= value <= part.bounds[1] or (part.positive and value <= 0):
                raise MisstatedError(f"eigenmodes: the level can't be {value:g}; leave out its positive= and bounds=")
            numbers[part] = Number(part.positive), np.array([np.log(value) if part.positive else value])
        models, thetas = zip(*((parts | numbers)[one] for one in self._statement.unknowns), strict=True)
        return Approximation(models, np.concatenate(thetas))

    def _as_asked(self, on_cells: Approximation, comparison: Comparison) -> Approximation:
        """A network, or a user's function, is fitted to its field on cells."""
        spans = Layout(on_cells.models).spans
        parts = [(model, on_cells.theta[span]) for model, span in zip(on_cells.models, spans, strict=True)]
        for index, unknown in enumerate(self._statement.unknowns):
            if isinstance(unknown, Field) and (unknown._activation or not is_chosen(unknown)):
                rule = plain_rule(unknown.domain, Modes.fitting_density)
                values = comparison.sampled(Program(unknown, 0), rule, on_cells)
                rng = self._chosen.random(Stream.WEIGHTS, index)
                parts[index] = guessed(unknown, rule, values, self._probe, rng, self.backend, Modes.fitting_steps)
        models, thetas = zip(*parts, strict=True)
        return Approximation(models, np.concatenate(thetas))

    def _error(self, solution: Approximation, reference: Approximation, comparison: Comparison) -> float:
        """Of the fields, each in its scale, as some may be zero in this mode."""
        scales = np.array([model.scale if isinstance(model, Cells) else np.inf for model in reference.models])
        norms = comparison.distances(reference, reference._replace(theta=0 * reference.theta))
        return float((comparison.distances(solution, reference) / scales).max() / (norms / scales).max())

    def _record(self, mode: Approximation, energy: float, status: Status) -> Record:
        history, chosen = np.array(self._loop.history), self._chosen._replace(models=mode.models)
        return Record(
            mode.theta, energy, Sparse.name, history, describe(ENGD()), self._signature, chosen=chosen, status=status
        )

    def _judged(self, one: Checked, status: Status, reason: str) -> Record:
        statement, equations = self._statement, self.problem.statement
        on_cells, reference = self._with_level(one.mode), self._with_level(one.reference)
        comparison = Comparison(statement, self._probe, self.backend, on_cells.models)
        solution = on_cells if statement.is_open else self._as_asked(on_cells, comparison)
        error = max(self._error(solution, reference, comparison), one.level_error)
        chosen = first_discretisation(equations, None, self._chosen.seed, {})._replace(models=on_cells.models)
        validation = Validation(Discretiser(equations, self.backend, SERIAL), chosen, lambda own: own)
        review = validation.review(self.backend.asarray(on_cells.theta), with_fit=False)
        success = error <= Verdict.accurate and one.is_in_turn and review.defect <= Verdict.holds
        parts = zip(self.problem.level, (one.mode.value.real, one.mode.value.imag), strict=False)
        numbers = {statement.labels[statement.index[part]]: float(value) for part, value in parts}
        energy = sum(rms**2 for rms in review.residuals.values()) / 2
        return self._record(solution, energy, status)._replace(
            success=success,
            message=messages.on_mode(status, success, error, one.is_in_turn, reason, statement.is_open),
            report=(
                *messages.report(equations, review, {}, numbers, {}),
                *messages.on_models(statement, solution.models),
            ),
            nesting=nesting_of(statement, self._chosen._replace(models=solution.models)),
            estimate=Estimate(*reference, error),
        )
