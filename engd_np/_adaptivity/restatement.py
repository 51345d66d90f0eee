"""A request for the same unknowns in other terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._assembly.scaling import Probe
from .._assembly.start import first_discretisation
from .._assembly.statement import Statement
from .._io.record import Record
from .._language import Term
from .._models import Approximation
from .._resumable import resumable
from .request import Request


@resumable
class RestatedState(NamedTuple):
    """It tells a run on the other terms from one on the problem as it was written."""

    of_engine: Any


def may_restate(request: Request) -> bool:
    """A run that began on the problem as it was written goes on so."""
    saved, statement = request.saved, request.statement
    if not request.adaptivity.refines or not statement.is_open or statement.is_fit:
        return False
    if saved and saved.state:
        return isinstance(saved.state, RestatedState)
    return not saved or len(saved.history) <= 1


def reordered(approximation: Approximation, old: Statement, new: Statement) -> Approximation:
    """Return it with its unknowns in the order of another statement."""
    parts = approximation.parts
    return Approximation.of(parts[old.index[unknown]] for unknown in new.unknowns)


def moved(record: Record, old: Statement, new: Statement, state: Any) -> Record:
    """Return it as the record of another statement, with this state."""
    assert record.discretisation
    approximation = reordered(record.approximation, old, new)
    discretisation = first_discretisation(new, approximation, record.discretisation.seed)
    return record._replace(theta=approximation.theta, discretisation=discretisation, state=state)


def restated(request: Request, terms: Mapping[str, Term]) -> Request:
    """Return the same request for these terms."""
    whole, saved = request.statement, request.saved
    statement = whole.with_terms(terms)
    return replace(
        request,
        assembler=request.assembler._replace(statement=statement),
        probe=Probe(statement, request.assembler.backend),
        saved=saved and moved(saved, whole, statement, saved.state and saved.state.of_engine),
    )
