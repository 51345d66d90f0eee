"""What is left when refinement can't go on: shooting, for a two-point problem."""

from typing import NamedTuple

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Decision, Restart, Stop
from .._assembly.scaling import Probe
from .._backend import HOST, ROOT_ROUNDING
from .._cells.ladder import Ladder, Rung
from .._cells.piecewise import Piecewise
from .._core import Status
from .._evidence.comparison import Comparison
from .._evidence.hidden import hidden_features, matters
from .._resumable import resumable


def _has_failed(now: Diagnostics, phase: Piecewise, stop: Stop) -> bool:
    """Return whether a nonlinear two-point problem has ended without a solution."""
    if not (now.statement.pairings and now.statement.is_nonlinear):
        return False
    is_rough = stop.status is Status.stalled and not phase.refiner.least_error < ROOT_ROUNDING
    if is_rough or phase.ladder.rung == Rung.DESCENT:
        return True
    solution = now.discretisation.approximation
    comparison = Comparison(now.statement, Probe(now.statement, HOST), HOST, solution.models)
    return any(map(matters, hidden_features(comparison, solution)))


@resumable
class CellsFirst(NamedTuple):
    phase: Piecewise
    has_shot: bool = False
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        if isinstance(action, Stop) and not self.has_shot and _has_failed(now, phase, action):
            from .shots import by_shooting

            if start := by_shooting(now.statement, phase.ladder.start):
                anew = Piecewise(Ladder(start), phase.refiner.for_another_problem())
                return self._replace(phase=anew, has_shot=True), Restart(start)
        return self._replace(phase=phase), action
