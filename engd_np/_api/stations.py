"""Single solutions on a branch, each with its tangent.

At a fold the constant can't say where on the branch a solution is. One value of an unknown, the pin, then takes its
place, and the constant is solved for (Rheinboldt's local parametrisation).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity.scope import Adaptivity
from .._assembly.assembler import Assembler
from .._assembly.start import Start, first_discretisation
from .._assembly.stated_models import number_at
from .._assembly.statement import Statement
from .._backend import SERIAL, Backend
from .._core import Budget, Status
from .._deadline import Overdue
from .._geometry import GENERIC_SHARE
from .._io.record import Estimate, Rates, Record
from .._io.signature import sign
from .._language import Constant, Field, Parameter, Problem, Residual, Unknown, instance_of, moving_jumps, place_among
from .._methods import ENGD
from .._models import Approximation, Part
from .._time.recognition import evolution_of
from .attempts import Attempts
from .engines import engines_for
from .problems import request_of, solution_of
from .rates import tangents_of
from .session import Session, budget
from .solution import Solution
from .statements import statement_of

_MOST_ITERATIONS_ON_CELLS = 40
"""From a good prediction, Newton's method and a few refinements need far fewer. A shorter step costs less than more."""
_PIN = "(the place on the branch)"
"""The name of the term that holds the pin. No keyword can be written so."""


class Pin(NamedTuple):
    """A parameter, or a field at one place."""

    unknown: Unknown
    place: Mapping[str, float]

    @property
    def expression(self) -> Any:
        return self.unknown.at(**self.place) if self.place else self.unknown


class Posed(NamedTuple):
    """A problem in which one `level` says which solution is meant."""

    problem: Problem
    level: Constant
    constant: Constant | Parameter
    """What stands for the constant that is followed."""


@dataclass(frozen=True, eq=False)
class Station:
    """A solution of a `Posed` problem."""

    posed: Posed
    solution: Solution

    @cached_property
    def value(self) -> float:
        """That of the constant."""
        return float(self.solution(self.posed.constant))

    @cached_property
    def parts(self) -> dict[Unknown, Part]:
        return dict(zip(self.solution._unknowns, self.solution._record.approximation.parts, strict=True))

    def approximation_of(self, statement: Statement) -> Approximation:
        """Return the unknowns of the user's own problem."""
        return Approximation.of(self.parts[unknown] for unknown in statement.unknowns)

    def rate(self, expression: Any, **coordinates: Any) -> Any:
        """Return a derivative in the level."""
        return self.solution.derivative(expression, self.posed.level, **coordinates)

    def predicted(self, change: float) -> dict[Unknown, Part]:
        """Return the unknowns on the tangent, at so much more of the level. Only a field on cells is moved."""
        parts = dict(self.parts)
        for rates in self.solution._record.rates:
            for (unknown, (model, theta)), (_, rate) in zip(self.parts.items(), rates.approximation.parts, strict=True):
                parts[unknown] = model, theta + change * rate
        for parameter in filter(lambda unknown: isinstance(unknown, Parameter), self.parts):
            parts[parameter] = _moved(parameter, self.solution(parameter), change * self.rate(parameter))
        return parts


def _moved(parameter: Any, value: float, change: float) -> Part:
    """A positive parameter falls as on the tangent of its logarithm."""
    moved = value * np.exp(change / value) if parameter.positive and change < 0 else value + change
    return number_at(parameter, float(np.clip(moved, *parameter.bounds)))


def afresh(parts: Mapping[Unknown, Part]) -> Start:
    """Return a start in which the fields on cells are only guesses, so that they get new meshes."""
    on_cells = {field: part for field, part in parts.items() if isinstance(field, Field) and part[0].meshed}
    guesses = {field: partial(model.values, theta) for field, (model, theta) in on_cells.items()}
    return Start({unknown: part for unknown, part in parts.items() if unknown not in on_cells}, guesses)


class Corrector:
    """It solves for the stations of one branch."""

    def __init__(
        self,
        problem: Problem,
        constant: Constant,
        values: Mapping[Constant, float],
        to: float,
        seed: int,
        backend: Backend,
        max_time: float,
    ) -> None:
        self._problem = problem
        self._values = values
        self._seed = seed
        self._backend = backend
        self._end = perf_counter() + max_time
        inner = values[constant] + GENERIC_SHARE * (to - values[constant])
        self.statement = statement_of(problem, {**values, constant: inner})
        """That inside the interval. At its ends, some terms may vanish."""
        self.natural = Posed(problem, constant, constant)
        self._free = Parameter(values[constant])
        """The constant as an unknown."""

    @cached_property
    def _with_free_constant(self) -> Problem:
        return instance_of(self._problem, {**self._values, self.natural.level: self._free})

    @cached_property
    def is_march(self) -> bool:
        evolution = evolution_of(self.statement)
        return bool(evolution and not evolution.parameters)

    @cached_property
    def can_pin(self) -> bool:
        """Whether it has equations that may fold, and Newton's method could find their constant."""
        if self.statement.is_fit or self.is_march:
            return False
        terms = self._with_free_constant._terms.values()
        return self.statement.is_nonlinear and not moving_jumps(term.expression for term in terms)

    def pinned(self, pin: Pin) -> Posed:
        level = Constant(0.0)
        terms = {**self._with_free_constant._written, _PIN: Residual(pin.expression - level)}
        return Posed(Problem(**terms), level, self._free)

    def first(self, start: Any, tol: float) -> Station:
        """Solve at the constant's first value, from what the user gave."""
        return self._solved(self.natural, self._values[self.natural.level], start, budget(tol, None, None))

    def __call__(self, posed: Posed, level: float, value: float, start: Start, tol: float) -> Station:
        """Solve at this level. `value` is a guess for the constant, where that is unknown."""
        parts = {unknown: part for unknown, part in start.parts.items() if unknown is not self._free}
        if posed is not self.natural:
            parts[self._free] = number_at(self._free, value)
        is_on_cells = bool(start.guesses) or any(model.meshed for model, _ in parts.values())
        if self.is_march:
            return self._solved(posed, level, None, budget(tol, None, None))
        limits = budget(tol, _MOST_ITERATIONS_ON_CELLS if is_on_cells else None, None)
        return self._solved(posed, level, start._replace(parts=parts), limits)

    def _statement_of(self, posed: Posed, level: float) -> Statement:
        if posed is self.natural:
            return statement_of(self._problem, {**self._values, posed.level: level})
        statement = statement_of(posed.problem, {posed.level: level})
        labels = dict(zip(self.statement.unknowns, self.statement.labels, strict=True))
        statement.labels = [labels.get(unknown, repr(self.natural.level)) for unknown in statement.unknowns]
        return statement

    def _solved(self, posed: Posed, level: float, start: Any, limits: Budget) -> Station:
        """Raises `Overdue` when the time is up, and passes Ctrl-C on."""
        if (seconds := self._end - perf_counter()) <= 0:
            raise Overdue
        session = Session(limits._replace(max_time=seconds), SERIAL, None, False)
        assembler = Assembler(self._statement_of(posed, level), self._backend)
        request = request_of(assembler, Adaptivity(ENGD(), None), self._seed, start, limits)
        record = session.complete(Attempts(engines_for(request, session.loop, has_default_budget=True)), assembler)
        if record.status == Status.stopped:
            raise KeyboardInterrupt
        if not record.success and perf_counter() > self._end:
            raise Overdue
        if record.success:
            place = place_among(assembler.statement.constants, posed.level)
            tangents = tangents_of(posed.problem, assembler.statement, record, [posed.level])
            record = record._replace(rates=tuple(Rates(place, tangent.rates) for _, tangent in tangents))
        return Station(posed, solution_of(record, posed.problem, assembler, session))

    def as_solution(self, station: Station) -> Solution:
        """Return it as a solution of the user's problem. Its tangent was good for a step, and for nothing finer."""
        values = {**self._values, self.natural.level: station.value}
        assembler = Assembler(statement_of(self._problem, values), self._backend)
        record = station.solution._record._replace(rates=())
        if station.posed is not self.natural:
            record = self._without_pin(record, station, assembler.statement)
        return solution_of(record, self._problem, assembler, Session(Budget(0.0, 0, inf), SERIAL, None, False))

    def _without_pin(self, record: Record, station: Station, statement: Statement) -> Record:
        assert record.discretisation
        unknowns, problem_level, earlier = station.solution._unknowns, self.natural.level, record.discretisation

        def kept(approximation: Approximation) -> Approximation:
            parts = dict(zip(unknowns, approximation.parts, strict=True))
            return Approximation.of(parts[unknown] for unknown in statement.unknowns)

        def estimate(pinned: Any = record.estimate) -> Estimate | None:
            if not (found := pinned() if callable(pinned) else pinned):
                return None
            _, (value,) = found.reference.parts[place_among(unknowns, self._free)]
            constants = {**statement.constants, problem_level: float(value)}
            return Estimate(kept(found.reference), found.relative, tuple(constants.values()))

        solution = station.approximation_of(statement)
        discretisation = first_discretisation(statement, solution, earlier.seed, earlier.weights[:-1])
        return record._replace(
            theta=solution.theta,
            discretisation=discretisation._replace(density=earlier.density),
            signature=sign(statement, self._backend),
            state=None,
            report=tuple(line for line in record.report if not line.startswith(_PIN)),
            estimate=estimate,
        )
