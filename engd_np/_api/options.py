"""The options that every solver shares, checked and turned into a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from .._backend import Team
from .._checks import positive_number, whole_number
from .._objectives import Point
from .._solvers import Budget, Loop, Status
from . import storage
from .evaluation import Fields, State
from .record import Record

TOL = 1e-12
_ITERATIONS = 5000
_SECONDS_BETWEEN_CHECKPOINTS = 2.0

Callback = Callable[[State], Any]


def budget(tol: float, max_iterations: int | None, max_time: float | None) -> Budget:
    """With `max_time` alone, the iterations are not limited."""
    if max_iterations is None:
        iterations: float = _ITERATIONS if max_time is None else inf
    else:
        iterations = whole_number(max_iterations, "max_iterations", 0)
    seconds = inf if max_time is None or max_time == inf else positive_number(max_time, "max_time", or_zero=True)
    return Budget(positive_number(tol, "tol", or_zero=True), iterations, seconds)


@dataclass(eq=False, repr=False)
class Session:
    """One call of a solver: its loop, its callback and its checkpoints."""

    budget: Budget
    team: Team
    callback: Callback | None
    progress: bool | None
    checkpoint: storage.PathLike | None

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of the state, not {self.callback!r:.60}")
        if self.checkpoint is not None and self.team.rank == 0:
            storage.check_writable(self.checkpoint)
        self.loop = Loop(self.budget, self.team)
        self._saved = -inf

    def run(
        self, follow: Callable[[Loop], Status | None], fields: Callable[[], Fields], draft: Callable[[], Record]
    ) -> Status:
        def observe(iteration: int, point: Point) -> bool:
            if (
                self.checkpoint is not None
                and self.team.rank == 0
                and perf_counter() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS
            ):
                self.save(draft())
            if self.callback is None:
                return False
            answer = self.callback(State(iteration, point.energy, point.theta, fields()))
            return isinstance(answer, bool | np.bool_) and bool(answer)

        try:
            with self.loop.watched(observe, self.progress):
                return follow(self.loop) or Status.stopped
        except KeyboardInterrupt:
            if self.team.size > 1:  # the ranks may be in different collectives
                raise
            return Status.stopped

    def save(self, record: Record) -> None:
        if self.checkpoint is not None and self.team.rank == 0:
            storage.write(record, self.checkpoint)
            self._saved = perf_counter()
