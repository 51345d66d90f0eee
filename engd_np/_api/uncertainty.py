"""What a fit's noise does to all its unknowns, worked out when it is first asked for."""

from functools import partial

from .._assembly.assembler import Assembler
from .._assembly.statement import Statement
from .._backend import Backend
from .._evidence.spread import spread_of
from .._evidence.statistics import Spread
from .._io.record import Record
from .._io.signature import difference
from .._time.evolution import WINDOWS_ROUTE
from .._time.recognition import evolution_of
from .waiting import Waiting


def _spread(statement: Statement, record: Record, backend: Backend) -> Spread | None:
    assert record.discretisation
    if record.route == WINDOWS_ROUTE and (evolution := evolution_of(statement)):
        from .._time.misfits import spread_in_time

        return spread_in_time(evolution, record.discretisation, backend)
    if record.discretisation.is_piecewise and len(statement.all_fields) > 1:
        from .._inverse.engine import spread_of_inversion
        from .._inverse.inversion import is_inversion

        if is_inversion(statement):
            return spread_of_inversion(statement, record, backend)
    return spread_of(Assembler(statement, backend), record.discretisation)


def spread_for(statement: Statement, record: Record, backend: Backend) -> Waiting[Spread | None] | None:
    """Return None unless it is a fit to data alone."""
    if statement.energies or not statement.misfits:
        return None
    has_changed = partial(difference, record.signature, statement, backend)
    return Waiting(partial(_spread, statement, record, backend), has_changed)
