"""The kinds of model that a solve can put its fields on.

Each is a function of the request. It returns the first phase and the first objective, or None if it doesn't suit.
"""

from collections.abc import Callable
from typing import TypeAlias

from .._adaptivity.phase import Phase, Restart
from .._adaptivity.request import Request
from .._adaptivity.scope import Scope
from .._assembly.suitability import suits_cells
from .._language import Field
from .._linalg import refuse_early
from .._methods import ENGD, NGD, NewtonState
from .._models import Model

Opening: TypeAlias = tuple[Phase, Restart]

_HELD_ITERATIONS = 2
"""So many steps of inverse iteration shape the start of a ground state, before its eigenvalue moves."""


def _earlier_models(request: Request) -> dict[Field, Model]:
    parts = request.start.parts
    return {field: parts[field][0] for field in request.statement.plain_fields if field in parts}


def open_on_cells(request: Request) -> Opening | None:
    statement, adaptivity, earlier = request.statement, request.adaptivity, _earlier_models(request).values()
    has_meshes = any(model.meshed for model in earlier)
    # Networks that an earlier run has trained show that cells have fallen short.
    is_untried = not request.start.is_trained or any(model.is_linear for model in earlier)
    if not (has_meshes or (adaptivity.refines and is_untried)) or not suits_cells(statement):
        return None

    from .._cells.guesses import needs_ground_state
    from .._cells.ladder import Ladder
    from .._cells.piecewise import Piecewise
    from .._cells.start import on_cells
    from .fallback import CellsFirst

    start = on_cells(request.beginning)
    state = NewtonState(held=_HELD_ITERATIONS) if needs_ground_state(request.beginning) else None
    restart = Restart(start, rebalance=True, state=state)
    if not adaptivity.refines:
        return adaptivity.phase_for_fixed_models(), restart._replace(discretisation=start._replace(is_collocated=False))
    if has_meshes:
        return Piecewise(Ladder(start)), restart
    is_guessed = any(known.values for known in request.beginning.fields.values())
    return CellsFirst(Piecewise(Ladder(start, is_guessed))), restart


def open_on_networks(request: Request) -> Opening:
    """It suits every problem, and takes users' own functions and lone parameters too."""
    from .._networks.refinement import with_growth
    from .._networks.training import Training
    from .._scattered.start import on_fixed_points, on_scattered_points, suits_fresh_points

    assembler, adaptivity, earlier = request.assembler, request.adaptivity, _earlier_models(request)
    is_trained = adaptivity.scope is Scope.EVERYTHING
    kept = [field for field, model in earlier.items() if model.can_be_trained and not (is_trained and model.is_linear)]
    if is_trained and suits_fresh_points(assembler, request.beginning, kept):
        return on_scattered_points(assembler, request.beginning, kept)
    if request.saved and request.saved.discretisation and len(kept) == len(earlier):
        restart = Restart(request.saved.discretisation.without_multipliers())
    else:
        restart = Restart(on_fixed_points(assembler, request.beginning, kept), rebalance=True)
    if isinstance(adaptivity.method, ENGD | NGD):
        refuse_early(sum(restart.discretisation.counts), len(restart.discretisation.theta), assembler.backend)
    if is_trained:
        start = with_growth(assembler, restart.discretisation)
        return Training(adaptivity.interval), restart._replace(discretisation=start)
    return adaptivity.phase_for_fixed_models(), restart


SPACES: list[Callable[[Request], Opening | None]] = [open_on_cells, open_on_networks]
"""The first that suits is taken."""
