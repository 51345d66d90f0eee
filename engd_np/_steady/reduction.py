"""A system of first order, solved as the equations that it stands for.

Least squares on such a system doesn't control the curl of its extra fields, and converges badly at corners. It also
costs many times as much. So fields that only name a derivative are eliminated, and differentiated out afterwards.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from math import copysign

from .._adaptivity.request import Request
from .._assembly.definitions import Definition, definitions_in, without
from .._assembly.discretisation import Discretisation
from .._assembly.points import stacked
from .._assembly.program import Program
from .._assembly.scaling import Probe
from .._assembly.start import Start, first_discretisation, guess_rule
from .._assembly.statement import Statement
from .._assembly.suitability import clips_exactly, suits_cells
from .._cells.polynomials import differentiated
from .._core import Status
from .._evidence.report import report
from .._evidence.validation import Validation
from .._evidence.verdict import Evidence, with_verdict
from .._io.record import Estimate, Record
from .._language import Constant, Field, Problem, unknowns_in
from .._models import Approximation, Part
from .engine import SteadyEngine


@dataclass(frozen=True, eq=False)
class Reduction:
    whole: Request
    reduced: Request
    definitions: Mapping[Field, Definition]

    def _defined(self, definition: Definition, reduced: Approximation) -> Part:
        ((leaf, factor),) = Program(definition.value, 1).field_partials.items()
        assert isinstance(factor, Constant)
        model, theta = differentiated(reduced.meshed_parts[self.reduced.statement.index[leaf._field]], leaf._orders)
        model = replace(model, offset=definition.shift, scale=model.scale * abs(factor._value))
        return model, theta * copysign(1.0, factor._value)

    def completed(self, approximation: Approximation) -> Approximation:
        """Return a solution of the reduced problem with the eliminated fields too."""
        parts = dict(zip(self.reduced.statement.unknowns, approximation.parts, strict=True))
        parts |= {field: self._defined(definition, approximation) for field, definition in self.definitions.items()}
        return Approximation.of(parts[unknown] for unknown in self.whole.statement.unknowns)

    def discretisation(self, approximation: Approximation) -> Discretisation:
        return first_discretisation(self.whole.statement, self.completed(approximation), self.whole.seed)

    def place_of(self, index: int) -> int:
        """Return where an unknown of the reduced problem is among all."""
        return self.whole.statement.index[self.reduced.statement.unknowns[index]]


def _reduced(statement: Statement, definitions: Mapping[Field, Definition]) -> Statement | None:
    defining, terms = {definition.term for definition in definitions.values()}, {}
    for index, (name, term) in enumerate(zip(statement.names, statement.terms, strict=True)):
        if index not in defining:
            terms[name] = copy(term)
            terms[name].expression = without(term.expression, definitions)
    if not terms or not all(term.expression._varies for term in terms.values()):
        return None
    reduced = Statement(Problem(**terms))
    return reduced if len(reduced.unknowns) + len(definitions) == len(statement.unknowns) else None


def _has_telling_guess(request: Request, field: Field) -> bool:
    """Return whether a field has a guess other than zero, and Newton's first step depends on it."""
    guess = request.start.guesses.get(field)
    if not guess or not guess(stacked(guess_rule(field).points, field._names)).any():
        return False
    return field in set(unknowns_in(first for program in request.statement.programs for first in program.partials))


def reduction_of(request: Request) -> Reduction | None:
    """Return None unless some fields can be eliminated, and the rest are sure to stay on cells.

    Collocation on an interval can do without it, and so keeps a guess for a derivative where that matters.
    """
    statement, start = request.statement, request.start
    if statement.is_fit or not request.adaptivity.refines or not statement.is_open:
        return None
    if not all(clips_exactly(field.domain) for field in statement.all_fields):
        return None
    if not all(model.meshed for unknown, (model, _) in start.parts.items() if isinstance(unknown, Field)):
        return None
    definitions = definitions_in(statement)
    if statement.pairings and any(_has_telling_guess(request, field) for field in definitions):
        return None
    reduced = _reduced(statement, definitions) if definitions else None
    if not reduced or not suits_cells(reduced):
        return None

    parts = {unknown: part for unknown, part in start.parts.items() if unknown in reduced.index}
    guesses = {field: guess for field, guess in start.guesses.items() if field in reduced.index}
    assembler = request.assembler._replace(statement=reduced)
    probe = Probe(reduced, assembler.backend)
    inner = replace(request, assembler=assembler, probe=probe, start=Start(parts, guesses, start.is_trained))
    return Reduction(request, inner, definitions)


class ReducedEngine:
    """It shows the steps of another engine, on the reduced problem, as those of the whole problem."""

    has_given_up = False

    def __init__(self, reduction: Reduction, engine: SteadyEngine) -> None:
        self._reduction = reduction
        self._engine = engine
        self.run = engine.run
        self.standing = engine.standing

    def snapshot(self) -> Callable[[], Approximation]:
        reduced = self._engine.snapshot()
        return lambda: self._reduction.completed(reduced())

    def _completed(self, record: Record) -> Record:
        discretisation = self._reduction.discretisation(record.approximation)
        return record._replace(theta=discretisation.theta, discretisation=discretisation)

    def draft(self) -> Record:
        return self._completed(self._engine.draft())

    def _evidence(self, found: Evidence, solution: Approximation) -> Evidence:
        """A derivative is less accurate than its field, so a success needs the estimate for the eliminated ones too."""
        reduction = self._reduction
        free = tuple(map(reduction.place_of, found.free))

        @cache
        def of_all() -> Evidence | None:
            if not (reduced := found.estimate()):
                return None
            comparison = reduction.whole.comparison(solution.models)
            ignored = () if found.is_level else free
            return comparison.evidence(solution, reduction.completed(reduced.reference), ignored)

        def estimate() -> Estimate | None:
            evidence = of_all()
            return evidence.estimate() if evidence else None

        if found.is_accurate and (evidence := of_all()):
            return evidence._replace(free=free, is_level=found.is_level)
        return found._replace(estimate=estimate, worst=reduction.place_of(found.worst), free=free)

    def judged(self, status: Status) -> Record:
        whole = self._reduction.whole
        reduced, diagnosis = self._engine.diagnosed(status)
        record = self._completed(reduced)
        assert record.discretisation
        solution = record.approximation
        validation = Validation(whole.assembler, record.discretisation)
        review = validation.review(whole.assembler.backend.asarray(record.theta), with_fit=False)
        evidence = whole.gathered(lambda: self._evidence(diagnosis.found, solution))
        message = diagnosis._replace(statement=whole.statement, review=review, found=evidence).message
        record = record._replace(report=report(whole.statement, solution, review, {}, {}))
        return with_verdict(record, status, evidence, message)
