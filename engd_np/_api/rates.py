"""The derivatives in constants that the last factors of a solve on cells give for next to nothing."""

from collections.abc import Iterable, Iterator

from .._assembly.statement import Statement
from .._cells.price import price
from .._cells.tangent import Linearised, Tangent
from .._cells.transfer import meshes_of
from .._io.record import Rates, Record
from .._language import Constant, Problem, loses_functions, variation, with_constants

_COSTLY = 0.1
"""If an iteration takes more work, its factors are used before they are dropped. Otherwise a derivative can wait."""


def tangents_of(
    problem: Problem, statement: Statement, record: Record, constants: Iterable[Constant]
) -> Iterator[tuple[Constant, Tangent]]:
    """Yield the tangent in each of these constants that the equations can be differentiated in."""
    if record.point is None or list(problem._terms) != statement.names:
        return
    linearised = Linearised(record.point)
    for constant in constants:
        try:
            sources = [variation(term.expression, constant, {}) for term in problem._terms.values()]
        except ValueError:
            continue
        yield constant, linearised.tangent([with_constants(source, statement.constants) for source in sources])


def rates_with_solve(problem: Problem, statement: Statement, record: Record) -> tuple[Rates, ...]:
    """Return those that the cells resolve, if the solve was a costly success."""
    if not (statement.constants and record.success and record.point):
        return ()
    if price(statement, meshes_of(statement, record.approximation)).work < _COSTLY:
        return ()
    if any(loses_functions(term.expression, statement.constants) for term in problem._terms.values()):
        return ()  # no cell has been fitted to a function whose factor is zero
    places = {constant: place for place, constant in enumerate(statement.constants)}
    tangents = tangents_of(problem, statement, record, places)
    return tuple(Rates(places[constant], tangent.rates) for constant, tangent in tangents if tangent.is_resolved)
