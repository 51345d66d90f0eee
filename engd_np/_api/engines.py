"""Which engine solves a problem, and on which kind of model."""

from collections.abc import Iterator
from functools import partial

from .._adaptivity.driver import DriverState
from .._adaptivity.reduction import reduction_of
from .._adaptivity.request import Request
from .._adaptivity.restatement import may_restate, restated
from .._adaptivity.truncation import TruncatedState, Truncation
from .._assembly.complementarity import LEAST_TOL_ON_SPRINGS, margins_in, on_springs
from .._assembly.suitability import clips_exactly
from .._assembly.weak_form import as_energy
from .._core import Budget, Loop
from .._geometry import SPACE
from .._language import Ball, Ellipsoid
from .._steady import spaces
from .._time.evolution import WINDOWS_ROUTE
from .._time.recognition import evolution_of
from .attempts import Attempt, Attempts
from .reduced import ReducedEngine
from .restated import RestatedEngine
from .truncated import TruncatedEngine

_MOST_WINDOWS = 100_000
"""The default `max_iterations` of a march. So many windows of ordinary equations take about a minute."""


def engines_for(request: Request, loop: Loop, has_default_budget: bool) -> Iterator[Attempt]:
    """Yield the engines to try, in their order. Each is made and imported only when its turn has come."""
    if engine := _on_grid(request, loop):
        yield engine
        request = request.anew() if request.saved else request
    if truncation := _truncation_of(request):
        yield TruncatedEngine(
            request, truncation, loop, partial(engines_for, loop=loop, has_default_budget=has_default_budget)
        )
        return

    budget = loop.budget
    if may_restate(request) and (engine := _as_energy(request, loop) or _on_springs(request, loop, has_default_budget)):
        yield engine
        loop.budget = budget
        if request.saved:
            request = request.anew()
    if _may_march(request, budget) and (march := _in_windows(request, loop, has_default_budget)):
        yield march

        # Not even the first window could be solved, or no parameter met its condition.
        # Solving the problem whole also says what is wrong.
        loop.budget = budget
        if request.saved and request.saved.route == WINDOWS_ROUTE:
            request = request.anew()
    if engine := _as_inversion(request, loop):
        yield engine  # networks need no forward problem, and no start from which that can be solved
        request = request.anew() if request.saved else request
    if engine := _on_elements(request, loop):
        yield engine  # it gives up only where it finds no start, and the next then says why
    yield _all_at_once(request, loop)


def _on_grid(request: Request, loop: Loop) -> Attempt | None:
    """Return the engine for a problem with knobs. A run that began otherwise goes on so."""
    statement, state = request.statement, request.saved and request.saved.state
    if not request.adaptivity.refines or max((len(field._names) for field in statement.all_fields), default=0) < SPACE:
        return None  # in the plane, cells hold the whole problem at once, and adapt to whatever a knob does

    from .._surrogates.family import family_of

    if not (family := family_of(statement)):
        return None

    from .._surrogates.engine import GridEngine
    from .._surrogates.state import GridState

    def engine_for(member: Request, its_loop: Loop) -> Attempts:
        return Attempts(engines_for(member, its_loop, has_default_budget=True))

    is_only_judged = not state and not loop.budget.max_iterations
    if (state and not isinstance(state, GridState)) or is_only_judged:
        return None
    return GridEngine(request, family, loop, engine_for)


def _truncation_of(request: Request) -> Truncation | None:
    """A run that began on a box goes on there, and one that began on networks goes on with those."""
    state = request.saved and request.saved.state
    if isinstance(state, TruncatedState):
        return Truncation(request.statement, state.reach, state.boxes, state.influence)
    has_meshes = any(model.meshed for model, _ in request.start.parts.values())
    return Truncation.first(request.statement) if not state and (request.adaptivity.refines or has_meshes) else None


def _as_energy(request: Request, loop: Loop) -> Attempt | None:
    """Return the engine for an equation of diffusion with a bound, or in a curved solid that one cell doesn't suit."""
    statement = request.statement
    domains = (field.domain for field in statement.all_fields if len(field._names) == SPACE)
    is_curved = any(not clips_exactly(domain) and not isinstance(domain, Ball | Ellipsoid) for domain in domains)
    if not (is_curved or margins_in(statement)) or not (terms := as_energy(statement)):
        return None
    inner = restated(request, terms)
    engine = _on_elements(inner, loop)
    return engine and RestatedEngine(request, inner, engine)


def _on_springs(request: Request, loop: Loop, has_default_budget: bool) -> Attempt | None:
    """Return the engine for a complementarity condition in time."""
    statement, budget = request.statement, loop.budget
    margins, tol = margins_in(statement), max(budget.tol, LEAST_TOL_ON_SPRINGS)
    for time in statement.all_fields[0]._names if margins else ():
        if terms := on_springs(statement, time, tol):
            inner, loop.budget = restated(request, terms), budget._replace(tol=tol)
            inner.statement.springs = set(margins)
            if _may_march(inner, budget) and (engine := _march(inner, loop, has_default_budget)):
                return RestatedEngine(request, inner, engine)
            loop.budget = budget
    return None


def _may_march(request: Request, budget: Budget) -> bool:
    """A run that began in windows goes on in windows, and one that began whole goes on whole."""
    saved = request.saved
    if not request.adaptivity.refines or any(field.domain._unbounded for field in request.statement.all_fields):
        return False
    if saved and saved.route == WINDOWS_ROUTE:
        return True
    if request.statement.parameters and not request.statement.is_fit and request.start.guesses:
        return False  # the guesses choose among several solutions, and a march would ignore them
    has_begun_whole = saved and len(saved.history) > 1 and (saved.success or saved.state)
    return not has_begun_whole and budget.max_iterations > 0


def _in_windows(request: Request, loop: Loop, has_default_budget: bool) -> Attempt | None:
    """Return the engine for an initial-value problem. Ordinary equations would gain nothing from a reduction."""
    has_space = any(len(field._names) > 1 for field in request.statement.all_fields)
    reduction = reduction_of(request) if has_space else None
    if reduction and (engine := _march(reduction.reduced, loop, has_default_budget)):
        return ReducedEngine(reduction, engine)
    return _march(request, loop, has_default_budget)


def _march(request: Request, loop: Loop, has_default_budget: bool) -> Attempt | None:
    evolution = evolution_of(request.statement)
    if not evolution:
        return None

    from .._time.engines import MarchEngine, ShootingEngine

    if evolution.parameters:
        return ShootingEngine(request, evolution, loop)
    if has_default_budget:
        loop.budget = loop.budget._replace(max_iterations=max(loop.budget.max_iterations, _MOST_WINDOWS))
    return MarchEngine(request, evolution, loop)


def _as_inversion(request: Request, loop: Loop) -> Attempt | None:
    """Return the engine for unknown coefficients and sources. A run that began on networks goes on with those."""
    statement, state = request.statement, request.saved and request.saved.state
    if not (statement.misfits and len(statement.all_fields) > 1 and request.adaptivity.refines):
        return None

    from .._inverse.engine import InverseEngine, InverseState
    from .._inverse.inversion import is_inversion

    has_networks = request.saved and len(request.saved.history) > 1 and not request.saved.approximation.layout.meshed
    if (state and not isinstance(state, InverseState)) or has_networks or not is_inversion(statement):
        return None
    return InverseEngine(request, loop)


def _on_elements(request: Request, loop: Loop) -> Attempt | None:
    """Return the engine for an energy. A run that began otherwise goes on so, and trained networks stay."""
    statement, saved = request.statement, request.saved
    has_networks = any(
        not request.start.parts[one][0].is_linear for one in statement.all_fields if one in request.start.parts
    )
    if not (statement.energies and request.adaptivity.refines) or (has_networks and request.start.is_trained):
        return None

    from .._elements.engine import ElementEngine, ElementState
    from .._elements.structure import Structure, suits_elements

    state = saved and saved.state
    is_only_judged = not state and not loop.budget.max_iterations
    if (state and not isinstance(state, ElementState)) or is_only_judged or not suits_elements(statement):
        return None
    return ElementEngine(request, loop, Structure(statement))


def _all_at_once(request: Request, loop: Loop) -> Attempt:
    from .._steady.engine import SteadyEngine

    if not all(model.is_finished for model, _ in request.start.parts.values()):
        raise ValueError("start: that solution covers only a part of its time; finish it first, with its own problem")
    saved = request.saved
    is_only_judged = saved and not loop.budget.max_iterations and (saved.route == WINDOWS_ROUTE or not saved.state)
    if saved and saved.discretisation and is_only_judged:
        return SteadyEngine(request, loop, saved.discretisation.without_multipliers())
    if reduction := reduction_of(request):
        return ReducedEngine(reduction, SteadyEngine(reduction.reduced, loop, _beginning(reduction.reduced)))
    return SteadyEngine(request, loop, _beginning(request))


def _beginning(request: Request) -> DriverState | spaces.Opening:
    """Return the state from which a run carries on, or else the first kind of model that suits."""
    if request.saved and isinstance(request.saved.state, DriverState):
        return request.saved.state
    return next(filter(None, (open_on(request) for open_on in spaces.SPACES)))
