"""`eigenmodes`."""

from time import perf_counter
from typing import Any

import numpy as np

from .._adaptivity import Validation, guessed
from .._backend import SERIAL, get_backend
from .._checks import positive_number, real_number, whole_number
from .._core import Status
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
from .._drivers import Eigenproblem, Found, Search
from .._estimate import Approximation, Checked, Comparison, Estimate, Mode, built_in_conditions, checked
from .._io import Record, sign
from .._language import Field, Problem
from .._linalg import Layout, Sparse
from .._methods import ENGD, describe
from .._models import Cells, Number
from .._settings import Modes, Verdict
from . import messages
from .session import TOL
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
    backend: str = "numpy",
) -> list[Solution]:
    """The modes whose eigenvalues are nearest to `near`, the nearest first, each with an L2 norm of 1.

    Args:
        problem: Homogeneous equations that are linear in the fields and in `level`, with no condition on the norm.
        level: The `Parameter` that stands for the eigenvalue. For complex ones, it and the fields must be complex.
        count: A repeated eigenvalue counts once for each of its modes, which are orthogonal.
        seed, tol, backend: As for `solve`.
    """
    began, count, seed = perf_counter(), whole_number(count, "count", 1), whole_number(seed, "seed", 0)
    near = complex(*(real_number(part, "near") for part in (np.real(near), np.imag(near))))
    with np.errstate(all="ignore"):
        modes = _Modes(Discretiser(Statement(problem), get_backend(backend), SERIAL), level, seed)
        if near.imag and len(modes.problem.level) == 1:
            raise ValueError(f"near={near:g} is complex, but the level is real; write Parameter(0j) for it")
        search = Search(modes.problem, count, near, modes.backend, seed)
        found = search.run(positive_number(tol, "tol", or_zero=True))
        records = [modes.record(one, found, began) for one in checked(search, found)]
    return [Solution(record, problem._unknowns, modes.backend) for record in records]


class _Modes:
    """From what the search finds on cells, to solutions of the problem as it was stated."""

    def __init__(self, discretiser: Discretiser, level: Any, seed: int) -> None:
        self._statement, self.backend, _ = discretiser
        statement, self.problem = self._statement, Eigenproblem(self._statement, level)
        self._probe, self._signature = Probe(statement, self.backend), sign(statement, self.backend)
        self._chosen = first_discretisation(statement, None, seed, {})
        start = Approximation(self._chosen.models, first_theta(discretiser, self._chosen, {}))
        if implied := built_in_conditions(Comparison(statement, self._probe, self.backend, start.models), start):
            self.problem = Eigenproblem(statement, level, implied)

    def _with_level(self, mode: Mode) -> Approximation:
        (models, theta), fields = mode.fields, self.problem.statement.networks
        parts = {
            one: (model, theta[span]) for one, model, span in zip(fields, models, Layout(models).spans, strict=True)
        }
        numbers: dict[Any, Any] = {}
        for part, value in zip(self.problem.level, (mode.value.real, mode.value.imag), strict=False):
            if not part.bounds[0] <= value <= part.bounds[1] or (part.positive and value <= 0):
                raise ValueError(f"eigenmodes: the level can't be {value:g}; leave out its positive= and bounds=")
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

    def record(self, one: Checked, found: Found, began: float) -> Record:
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
        return Record(
            solution.theta,
            sum(rms**2 for rms in review.residuals.values()) / 2,
            Sparse.name,
            np.array([(found.history[0][0], began), *found.history]) - [0, began],
            describe(ENGD()),
            self._signature,
            chosen=self._chosen._replace(models=solution.models),
            status=Status.stalled if found.reason else Status.converged,
            success=success,
            message=messages.on_mode(success, error, one.is_in_turn, found.reason, statement.is_open),
            report=(
                *messages.report(equations, review, {}, numbers, {}),
                *messages.on_models(statement, solution.models),
            ),
            nesting=nesting_of(statement, self._chosen._replace(models=solution.models)),
            estimate=Estimate(*reference, error),
        )
