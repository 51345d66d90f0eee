"""A system of first order, solved as the equations that it stands for.

Least squares on such a system doesn't control the curl of its extra fields, and converges badly at corners. It also
costs many times as much. So fields that only name a derivative are eliminated, and differentiated out afterwards.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from .._assembly.definitions import Definition, definitions_in, without
from .._assembly.discretisation import Discretisation
from .._assembly.points import stacked
from .._assembly.scaling import Probe
from .._assembly.start import Start, first_discretisation, guess_rule
from .._assembly.statement import Statement
from .._evidence.validation import Review
from .._io.record import Record
from .._language import Field, Unknown, unknowns_in
from .._models import Approximation, Part, derivative_of
from .._resumable import resumable
from .request import Request

T = TypeVar("T")


def _moved(discretisation: Discretisation, old: Statement, new: Statement, parts: Approximation) -> Discretisation:
    """Return a discretisation of another statement, in which the terms that both have keep their weights."""
    weights = dict(zip(old.names, discretisation.weights, strict=True))
    moved = first_discretisation(new, parts, discretisation.seed, [weights.get(name, 1.0) for name in new.names])
    return moved._replace(density=discretisation.density)


@dataclass(frozen=True, eq=False)
class Reduction:
    whole: Request
    statement: Statement
    """That of the problem without the defined fields, and without the equations that define them."""
    definitions: Mapping[Field, Definition]

    @cached_property
    def reduced(self) -> Request:
        whole, kept = self.whole, self.statement.index
        parts = {unknown: part for unknown, part in whole.start.parts.items() if unknown in kept}
        guesses = {field: guess for field, guess in whole.start.guesses.items() if field in kept}
        return replace(
            whole,
            assembler=whole.assembler._replace(statement=self.statement),
            probe=Probe(self.statement, whole.assembler.backend),
            start=Start(parts, guesses, whole.start.is_trained),
            saved=whole.saved and self._reduced_record(whole.saved),
        )

    def _reduced_record(self, record: Record) -> Record:
        assert record.discretisation
        parts = dict(zip(self.whole.statement.unknowns, record.approximation.parts, strict=True))
        kept = Approximation.of(parts[unknown] for unknown in self.statement.unknowns)
        discretisation = _moved(record.discretisation, self.whole.statement, self.statement, kept)
        state = record.state and record.state.of_engine
        return record._replace(theta=kept.theta, discretisation=discretisation, state=state)

    def completed(self, approximation: Approximation) -> Approximation:
        """Return a solution of the reduced problem with the eliminated fields too."""
        parts: dict[Unknown, Part] = dict(zip(self.statement.unknowns, approximation.parts, strict=True))
        for field, definition in self.definitions.items():
            leaf, factor = definition.derivative
            parts[field] = derivative_of(parts[leaf._field], leaf._orders, factor, definition.shift)
        return Approximation.of(parts[unknown] for unknown in self.whole.statement.unknowns)

    def completed_record(self, record: Record) -> Record:
        assert record.discretisation
        solution = self.completed(record.approximation)
        discretisation = _moved(record.discretisation, self.statement, self.whole.statement, solution)
        state = record.state and ReducedState(record.state)
        return record._replace(theta=solution.theta, discretisation=discretisation, state=state, point=None)

    def place_of(self, index: int) -> int:
        """Return where an unknown of the reduced problem is among all."""
        return self.whole.statement.index[self.statement.unknowns[index]]

    def term_of(self, term: int) -> int:
        """Return where a term of the reduced problem is among all."""
        return self.whole.statement.names.index(self.statement.names[term])

    def completed_review(self, review: Review) -> Review:
        """The other terms have the same residuals in both problems, and the definitions have none."""

        def by_terms(values: Mapping[int, T]) -> dict[int, T]:
            return {self.term_of(term): value for term, value in values.items()}

        return review._replace(
            residuals=by_terms(review.residuals),
            defects=by_terms(review.defects),
            local_defects=by_terms(review.local_defects),
            places=by_terms(review.places),
            spreads={self.place_of(index): spread for index, spread in review.spreads.items()},
        )


@resumable
class ReducedState(NamedTuple):
    """It tells a run on the reduced problem from one that began with all its fields."""

    of_engine: Any


def _reduced(statement: Statement, definitions: Mapping[Field, Definition]) -> Statement | None:
    defining, terms = {definition.term for definition in definitions.values()}, {}
    for index, (name, term) in enumerate(zip(statement.names, statement.terms, strict=True)):
        if index not in defining:
            terms[name] = term._mapped(lambda scalar: without(scalar, definitions))
    if not terms or not all(term.expression._varies for term in terms.values()):
        return None
    reduced = statement.with_terms(terms)
    return reduced if len(reduced.unknowns) + len(definitions) == len(statement.unknowns) else None


def _has_telling_guess(request: Request, field: Field) -> bool:
    """Return whether a field has a guess other than zero, and Newton's first step depends on it."""
    guess = request.start.guesses.get(field)
    if not guess or not guess(stacked(guess_rule(field).points, field._names)).any():
        return False
    return field in set(unknowns_in(first for program in request.statement.programs for first in program.partials))


def reduction_of(request: Request) -> Reduction | None:
    """Return None unless the library chooses all models, and some fields can be eliminated.

    Collocation on an interval can do without it, and so keeps a guess for a derivative where that matters.
    """
    statement, saved = request.statement, request.saved
    if statement.is_fit or not request.adaptivity.refines or not statement.is_open:
        return None
    if saved and saved.state and not isinstance(saved.state, ReducedState):
        return None
    definitions = definitions_in(statement)
    if not definitions or (statement.pairings and any(_has_telling_guess(request, one) for one in definitions)):
        return None
    reduced = _reduced(statement, definitions)
    return Reduction(request, reduced, definitions) if reduced else None
