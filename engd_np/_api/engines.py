"""Which engine solves a problem, and on which kind of model."""

from collections.abc import Callable, Iterator
from typing import Protocol

from .._adaptivity.driver import DriverState
from .._adaptivity.request import Request
from .._core import Budget, Loop, Status
from .._io.record import Record
from .._models import Approximation
from .._steady import spaces
from .._time.evolution import WINDOWS_ROUTE
from .._time.recognition import evolution_of
from .session import Engine

_MOST_WINDOWS = 100_000
"""The default `max_iterations` of a march. So many windows of ordinary equations take about a minute."""


class Attempt(Engine, Protocol):
    @property
    def has_given_up(self) -> bool:
        """Whether it has stalled with nothing to show, so that the next engine should have its turn."""


def engines_for(request: Request, loop: Loop, has_default_budget: bool) -> Iterator[Attempt]:
    """Yield the engines to try, in their order. Each is made and imported only when its turn has come."""
    budget = loop.budget
    if _may_march(request, budget) and (evolution := evolution_of(request.statement)):
        from .._time.engines import MarchEngine, ShootingEngine

        if evolution.parameters:
            yield ShootingEngine(request, evolution, loop)
        else:
            if has_default_budget:
                loop.budget = budget._replace(max_iterations=max(budget.max_iterations, _MOST_WINDOWS))
            yield MarchEngine(request, evolution, loop)

        # Not even the first window could be solved, or no parameter met its condition.
        # Solving the problem whole also says what is wrong.
        loop.budget = budget
        if request.saved and request.saved.route == WINDOWS_ROUTE:
            request = request.anew()

    from .._steady.engine import SteadyEngine
    from .._steady.reduction import ReducedEngine, reduction_of

    if not all(model.is_finished for model, _ in request.start.parts.values()):
        raise ValueError("start: that solution covers only a part of its time; finish it first, with its own problem")
    saved = request.saved
    state = saved.state if saved and isinstance(saved.state, DriverState) else None
    has_begun_with_all = state and len(state.discretisation.models) == len(request.statement.unknowns)
    if saved and saved.discretisation and not state and not budget.max_iterations:
        yield SteadyEngine(request, loop, saved.discretisation.without_multipliers())
    elif not has_begun_with_all and (reduction := reduction_of(request)):
        yield ReducedEngine(reduction, SteadyEngine(reduction.reduced, loop, state or _opening(reduction.reduced)))
    else:
        yield SteadyEngine(request, loop, state or _opening(request))


def _opening(request: Request) -> spaces.Opening:
    return next(filter(None, (open_on(request) for open_on in spaces.SPACES)))


def _may_march(request: Request, budget: Budget) -> bool:
    """A run that began in windows goes on in windows, and one that began whole goes on whole."""
    saved = request.saved
    if not request.adaptivity.refines:
        return False
    if saved and saved.route == WINDOWS_ROUTE:
        return True
    if request.statement.parameters and not request.statement.is_fit and request.start.guesses:
        return False  # the guesses choose among several solutions, and a march would ignore them
    has_begun_whole = saved and len(saved.history) > 1 and (saved.success or isinstance(saved.state, DriverState))
    return not has_begun_whole and budget.max_iterations > 0


class Attempts:
    """An engine that runs others, one after another, until one doesn't give up."""

    def __init__(self, engines: Iterator[Attempt]) -> None:
        self._engines = engines
        self._engine = next(engines)

    def run(self) -> Status:
        status = self._engine.run()
        while status is Status.stalled and self._engine.has_given_up:
            self._engine = next(self._engines)
            status = self._engine.run()
        return status

    def snapshot(self) -> Callable[[], Approximation]:
        return self._engine.snapshot()

    def standing(self) -> tuple[str, float | None]:
        return self._engine.standing()

    def draft(self) -> Record:
        return self._engine.draft()

    def judged(self, status: Status) -> Record:
        return self._engine.judged(status)
