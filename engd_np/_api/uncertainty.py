"""What a fit's noise does to all its unknowns, worked out when it is first asked for."""

from functools import partial
from math import inf

import numpy as np

from .._adaptivity import Spread, spread_of
from .._backend import SERIAL, Backend
from .._discretisation import Discretiser, Statement
from .._drivers import Misfits, evolution_of
from .._io import Record, difference
from .._models import Windows
from .._settings import Fitting
from .waiting import Waiting


def _spread(statement: Statement, record: Record, backend: Backend) -> Spread | None:
    chosen = record.chosen
    assert chosen
    with np.errstate(all="ignore"):
        if not (any(isinstance(model, Windows) for model in chosen.models) and (evolution := evolution_of(statement))):
            return spread_of(Discretiser(statement, backend, SERIAL), chosen, record.theta)
        misfits = Misfits(evolution, chosen.weights, {})
        theta = np.concatenate(
            [record.theta[chosen.layout.spans[statement.index[one]]] for one in evolution.parameters]
        )
        shot = misfits.shot(theta, Fitting.rough_tol, 1, inf)
        return shot and misfits.spread(shot)


def spread_for(statement: Statement, record: Record, backend: Backend) -> Waiting[Spread | None] | None:
    """None unless it is a fit to data alone."""
    if statement.energies or not statement.misfits:
        return None
    has_changed = partial(difference, record.signature, statement, backend)
    return Waiting(partial(_spread, statement, record, backend), has_changed)
