"""The derivatives of a solution in the constants of its problem.

The equations r(u, c) = 0 hold for every c, so the rate u̇ = du/dc solves the linear problem r_u·u̇ + r_c = 0. A large
solve on cells has answered that with its last factors. Otherwise it is solved as a problem of its own, with its own
cells and verdict. A fit, an inequality and a moving jump have no such problem, and get differences of solves.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._assembly.scaling import Probe
from .._assembly.solved import Givens
from .._assembly.statement import Statement
from .._backend import EPS
from .._evidence.comparison import Comparison
from .._evidence.implied import built_in_conditions
from .._evidence.verdict import ACCURATE
from .._io.signature import difference
from .._language import (
    Constant,
    Constraint,
    Energy,
    Points,
    Problem,
    Residual,
    Term,
    Unknown,
    integral,
    unknowns_like,
    variation,
    whole_of,
    with_constants,
)
from .._language.tensors import entries_of
from .._models import Approximation
from .._results.evaluation import Fields
from .session import TOL
from .solution import Solution
from .statements import statement_of

_SHORTEST_STEP, _LONGEST_STEP = 1e-4, 3e-2
"""Those of a difference, relative to the constant. Between them it is the cube root of the solution's error."""
_STENCIL = (-2, -1, 1, 2)
_FOURTH_ORDER, _SECOND_ORDER = np.array([1, -8, 8, -1]) / 12, np.array([0, -1, 1, 0]) / 2
"""The weights of two central differences on it."""
_DISAGREEMENT = 10 * ACCURATE
"""If they differ by a larger share, the better one may miss the accuracy of a success."""
_MOST_TURN = 0.1
"""Over the steps of a difference, a mode turns by a far smaller angle, unless it jumps."""


class WithRates(NamedTuple):
    """A solution beside the rates of its unknowns."""

    constant: Constant
    rates: Mapping[Unknown, Unknown]
    fields: Fields

    @staticmethod
    def of(solution: Solution, constant: Constant, rates: Mapping[Unknown, Unknown], parts: Any) -> "WithRates":
        """The `parts` are those of the rates, in their order."""
        fields = solution._fields
        joint = replace(
            fields,
            approximation=Approximation.of([*fields.approximation.parts, *parts]),
            unknowns=[*fields.unknowns, *rates.values()],
            labels=[*fields.labels, *(f"the rate of {fields.labels[fields.index(one)]}" for one in rates)],
        )
        return WithRates(constant, rates, joint)

    def change(self, operand: Any) -> Any:
        """Return the derivative of an expression, as one in the unknowns and their rates."""
        return operand._mapped(lambda scalar: variation(scalar, self.constant, self.rates))

    def evaluate(self, change: Any, operand: Any, points: Points | None, coordinates: dict[str, Any]) -> Any:
        blanks = 0 * self.fields.evaluate(operand, points, coordinates)  # it checks the coordinates, too
        return self.fields.evaluate(change, points, coordinates, warns=False, checks_names=False) + blanks


class Differences(NamedTuple):
    """Solutions at the points of the stencil."""

    step: float
    solutions: list[Solution]

    def evaluate(self, operand: Any, points: Points | None, coordinates: dict[str, Any]) -> Any:
        values = np.array([solution(operand, points, **coordinates) for solution in self.solutions])
        better, rougher = (np.tensordot(weights, values, 1) for weights in (_FOURTH_ORDER, _SECOND_ORDER))
        sizes = [np.nan_to_num(abs(one)).max(initial=0.0) for one in (better - rougher, better, values)]
        gap, change, value = sizes
        if gap > _DISAGREEMENT * change + TOL * value:
            warnings.warn(
                f"this derivative is a difference of solves, and two such differences part by {gap / self.step:.1e}; "
                "the solution may have a kink at this value of the constant",
                stacklevel=4,
            )
        return better / self.step if better.ndim else better.item() / self.step


def carried_by(solution: Solution, constant: Constant) -> WithRates | None:
    """Return the rates that need no problem: those that came with the solve, or none for a constant that it lacks."""
    constants = list(solution._constants)
    if constant not in solution._constants:
        return WithRates.of(solution, constant, {}, [])
    for place, approximation in solution._record.rates:
        if constants[place] is constant:
            return WithRates.of(solution, constant, unknowns_like(solution._unknowns), approximation.parts)
    return None


class Derivatives:
    """They are worked out when they are first asked for, and then kept."""

    def __init__(self, problem: Problem | None = None, solve: Callable[..., Solution] | None = None) -> None:
        self._problem = problem
        self._solve = solve
        self._linear: dict[Constant, WithRates | None] = {}
        self._differences: dict[Constant, Differences] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivatives, (self._problem, self._solve)

    def without_problem(self) -> "Derivatives":
        return Derivatives()

    def __call__(
        self, solution: Solution, operand: Any, constant: Constant, points: Points | None, coordinates: dict[str, Any]
    ) -> Any:
        if linear := self.linear(solution, constant):
            try:
                change = linear.change(operand)
            except ValueError:  # the constant moves a jump of the expression itself
                if constant not in solution._constants:
                    raise
            else:
                return linear.evaluate(change, operand, points, coordinates)
        if constant not in self._differences:
            self._differences[constant] = self._by_differences(solution, constant)
        return self._differences[constant].evaluate(operand, points, coordinates)

    def linear(self, solution: Solution, constant: Constant) -> WithRates | None:
        """Return the rates of the unknowns, unless they have no linear problem, or that has no solution."""
        if constant not in self._linear:
            self._linear[constant] = carried_by(solution, constant) or self._by_tangent_problem(solution, constant)
        return self._linear[constant]

    def _posed(self, solution: Solution) -> tuple[Problem, Statement]:
        """Return a problem that determines the solution, and the statement of the one that was solved."""
        if self._problem is None:
            raise ValueError("this derivative needs the problem; save the solution, and write load(path, problem)")
        with np.errstate(all="ignore"):
            statement = statement_of(self._problem, solution._constants)
            if difference(solution._record.signature, statement, solution._backend):
                raise ValueError(
                    "a function of yours gives other values than it did during the solve; ask before it "
                    "changes, or bind what it closes over, as in `lambda x, k=k: ...`"
                )
        if solution._record.is_mode:
            return Problem(*self._problem._written.values(), _norm_of(solution, statement)), statement
        return self._problem, statement

    def _solved(self, problem: Problem, solution: Solution, **options: Any) -> Solution:
        assert self._solve
        record = solution._record
        tol = max(record.tol, TOL)
        seed = record.discretisation.seed if record.discretisation else 0
        return self._solve(problem, tol=tol, seed=seed, backend=solution._backend.name, progress=False, **options)

    def _by_tangent_problem(self, solution: Solution, constant: Constant) -> WithRates | None:
        problem, statement = self._posed(solution)
        if not has_tangent_problem(statement):
            return None
        rates = unknowns_like(statement.unknowns)
        with suppress(ValueError):  # something in it has no derivative
            terms = [*problem._written.values(), *_built_in(solution, statement)]
            tangent = self._solved(_tangent_problem(terms, solution, constant, rates), solution)
            parts = dict(zip(tangent._unknowns, tangent._record.approximation.parts, strict=True))
            if (tangent.success or not solution.success) and len(parts) == len(rates):
                return WithRates.of(solution, constant, rates, [parts[rate] for rate in rates.values()])
        return None

    def _by_differences(self, solution: Solution, constant: Constant) -> Differences:
        problem, statement = self._posed(solution)
        value = solution._constants[constant]
        # A fitted field is settled only to a share of its standard error, which no estimate holds.
        error = ACCURATE if statement.fitted_fields else np.nan_to_num(solution.error(), nan=ACCURATE)
        share = float(np.clip(np.cbrt(error + EPS), _SHORTEST_STEP, _LONGEST_STEP))
        step = share * (abs(value) or abs(constant.value) or 1.0)
        solutions = []
        for steps in _STENCIL:
            nearby = value + steps * step
            found = self._solved(problem, solution, start=solution, constants={**solution._constants, constant: nearby})
            if solution._record.is_mode and _has_turned(solution, found, statement):
                raise ValueError(
                    f"this mode has no derivative in {constant!r}: its eigenvalue is a repeated one, which that "
                    "constant splits. Find the modes at a slightly different value"
                )
            if solution.success and not found.success:
                raise ValueError(
                    f"there is no derivative in {constant!r} at {value:g}, as the solve at {nearby:g} fails; "
                    f"there may be a fold. {found.message}"
                )
            solutions.append(found)
        return Differences(step, solutions)


def has_tangent_problem(statement: Statement) -> bool:
    """Return whether it has only equations, or an energy under linear ones. Otherwise multipliers would enter."""
    if any(isinstance(term, Constraint) for term in statement.terms):
        return False
    if any(np.isfinite(parameter.bounds).any() for parameter in statement.parameters):
        return False
    if statement.energies:
        others = (term for term in range(len(statement.terms)) if term not in statement.energies)
        return all(term in statement.equations and _is_plain_condition(statement, term) for term in others)
    return not statement.is_fit


def _is_plain_condition(statement: Statement, term: int) -> bool:
    """Return whether it fixes one value or slope. A constant then can't turn its multiplier into a force."""
    program = statement.programs[term]
    return program.is_linear_throughout and len(program.leaves) == 1 and not program.integrands


def _built_in(solution: Solution, statement: Statement) -> list[Residual]:
    """Return the conditions that users' own functions have built in. Their rates are not such functions."""
    if not any(field._formula for field in statement.all_fields):
        return []
    backend, approximation = solution._backend, solution._record.approximation
    comparison = Comparison(statement, Probe(statement, backend), backend, approximation.models)
    return built_in_conditions(comparison, approximation)


def _givens_of(solution: Solution) -> Givens:
    return Givens(dict(zip(solution._unknowns, solution._record.approximation.parts, strict=True)), solution._backend)


def _overlap_with(mode: Solution, statement: Statement) -> Any:
    """Return the inner product of a mode with the unknown fields."""
    given, overlap = _givens_of(mode), 0.0
    domains = {whole_of(field): field.domain for field in statement.all_fields}
    for whole, domain in domains.items():
        for entry in entries_of(whole).flat:
            overlap = overlap + integral(np.conjugate(entry._mapped(given)) * entry, domain)
    return overlap


def _norm_of(mode: Solution, statement: Statement) -> Residual:
    """Return the condition that keeps the norm and the phase of a mode, to first order."""
    overlap = _overlap_with(mode, statement)
    return Residual(overlap - mode(overlap))


def _has_turned(mode: Solution, nearby: Solution, statement: Statement) -> bool:
    """Return whether a solution under that condition is far from the mode. Its norm is then larger."""
    old, new = (abs(one(_overlap_with(one, statement))) for one in (mode, nearby))
    return bool(new > (1 + _MOST_TURN**2) * old)


def _tangent_problem(
    terms: list[Term], solution: Solution, constant: Constant, rates: Mapping[Unknown, Unknown]
) -> Problem:
    """The rate of a minimiser minimises half the second variation of its energy."""
    given = _givens_of(solution)

    def linearised(term: Term) -> Term:
        order = 2 if isinstance(term, Energy) else 1

        def varied(scalar: Any) -> Any:
            return given(with_constants(variation(scalar, constant, rates, order), solution._constants)) / order

        return term._mapped(varied)

    return Problem(*map(linearised, terms))
