"""Whether a problem is solved window after window, or whole."""

from collections.abc import Callable

from .._adaptivity import DriverState
from .._core import Loop, Status
from .._discretisation import first_discretisation
from .._drivers import (
    evolution_of,
)
from .._io import Record
from .._models import Network
from .._settings import Marching
from .evaluation import Snapshot
from .request import Request
from .session import Task
from .whole import Whole
from .windowed import ROUTE, Fitted, InTime, Unfitted


def in_time(request: Request, loop: Loop, has_default_budget: bool) -> Task | None:
    """None unless the problem is for windows. A run that began whole goes on whole."""
    saved, budget = request.saved, loop.budget
    if not (request.adaptivity.refines and (evolution := evolution_of(request.discretiser.statement))):
        return None
    if not (saved and saved.route == ROUTE):
        has_begun = saved and len(saved.history) > 1 and (saved.success or isinstance(saved.state, DriverState))
        if has_begun or not budget.max_iterations:
            return None
    chosen = first_discretisation(
        evolution.statement, request.probe if evolution.parameters else None, request.seed, {}
    )
    if not all(isinstance(chosen.models[evolution.statement.index[own]], Network) for own in evolution.fields):
        return None
    if has_default_budget and not evolution.parameters:
        loop.budget = budget._replace(max_iterations=max(budget.max_iterations, Marching.most_windows))

    def whole() -> Whole:
        loop.budget = budget
        return Whole(request.anew() if saved and saved.route == ROUTE else request, loop)

    return _OrWhole((Fitted if evolution.parameters else Unfitted)(request, evolution, chosen, loop), whole)


class _OrWhole:
    """If not even the first window can be solved, the problem is solved whole, which also says what is wrong."""

    def __init__(self, first: InTime, whole: Callable[[], Whole]) -> None:
        self._first, self._whole = first, whole
        self._task: Task = first

    def run(self) -> Status:
        if (status := self._first.run()) is not Status.stalled or self._first.has_begun:
            return status
        self._task = self._whole()
        return self._task.run()

    def snapshot(self) -> Snapshot:
        return self._task.snapshot()

    def standing(self) -> tuple[str, float | None]:
        return self._task.standing()

    def draft(self) -> Record:
        return self._task.draft()

    def judged(self, status: Status) -> Record:
        return self._task.judged(status)
