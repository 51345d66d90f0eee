"""The one loop. It owns budgets, status, callbacks, the best iterate and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from math import inf, isfinite
from time import perf_counter
from typing import Any, NamedTuple

from .._backend import Array, Team
from .._objectives import Objective, Point
from .steps import Memory, Method, Step


class Status(StrEnum):
    """Why a run stopped."""

    converged = "converged"
    stalled = "stalled"
    diverged = "diverged"
    max_iterations = "max_iterations"
    max_time = "max_time"
    stopped = "stopped"


class Track(NamedTuple):
    """Where a method stands on one objective. It is replaced whole, so Ctrl-C can't tear it."""

    theta: Array
    best: Array
    best_energy: float
    memory: Memory = {}  # noqa: RUF012  (never changed in place)
    age: int = 0
    remaining: float = inf
    ended: str = ""
    """The status, once the method can't go on."""

    def moved(self, move: Callable[[Array], Array]) -> "Track":
        """With its arrays taken to the host, or to the device."""
        memory = {name: move(value) if getattr(value, "ndim", 0) else value for name, value in self.memory.items()}
        return self._replace(theta=move(self.theta), best=move(self.best), memory=memory)


class Run:
    """A method at work on one objective."""

    def __init__(self, objective: Objective, method: Method, start: Point, track: Track | None = None) -> None:
        self.objective = objective
        self.track = track or Track(start.theta, start.theta, start.energy)
        self.steps: Iterator[Step] = method._steps(objective, start, self.track.memory)


class Budget(NamedTuple):
    tol: float
    max_iterations: float
    max_time: float


class Loop:
    """Advances runs, one after another, under one budget and with one history."""

    def __init__(self, budget: Budget, team: Team) -> None:
        self.budget, self._team = budget, team
        self._observer: Callable[[int, Point], bool] = lambda *_: False
        self._bar: Any = None
        self.history: list[tuple[float, float]] = []
        """The energy and the seconds spent, at the start and after each iteration."""
        self._spent, self._stop = 0, False
        self._began, self._earlier = perf_counter(), 0.0

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    def begin(self, history: list[tuple[float, float]]) -> None:
        self.history, self._earlier = list(history), history[-1][1]

    def interruption(self) -> Status | None:
        """The reason to stop that comes from outside the run, if there is one."""
        flags = self._team.gather((self._stop, perf_counter() - self._began >= self.budget.max_time))
        if any(stop for stop, _ in flags):
            return Status.stopped
        if self._spent >= self.budget.max_iterations:
            return Status.max_iterations
        return Status.max_time if any(late for _, late in flags) else None

    def advance(self, run: Run, until_age: float = inf) -> Status | None:
        """Iterate until there is a status, or (giving None) until the run has this age."""
        while True:
            track = run.track
            if track.ended:
                return Status(track.ended)
            if self._team.agree(track.remaining <= self.budget.tol):
                return Status.converged
            if track.age >= until_age:
                return None
            if status := self.interruption():
                return status
            step = next(run.steps, None)
            if step is None or not isfinite(step.point.energy):
                run.track = track._replace(ended="stalled" if step is None else "diverged")
            else:
                self._record(run, step)

    def _record(self, run: Run, step: Step) -> None:
        track, point = run.track, step.point
        is_best = step.is_best or point.energy <= track.best_energy
        best, least = (point.theta, point.energy) if is_best else (track.best, track.best_energy)
        run.track = Track(point.theta, best, least, step.memory, track.age + 1, step.remaining)
        self.history.append((point.energy, self._earlier + perf_counter() - self._began))
        self._spent += 1
        if self._bar is not None:
            self._bar.set_postfix_str(f"energy {least:.3e}", refresh=False)
            self._bar.update()
        self._stop = self._observer(self.iterations, point)

    @contextmanager
    def watched(self, observer: Callable[[int, Point], bool], progress: bool | None) -> Iterator[None]:
        """An observer that may stop the run, and a bar on stderr: by default, if that is a terminal."""
        self._observer = observer
        if self._team.rank or not (sys.stderr and sys.stderr.isatty() if progress is None else progress):
            yield
            return
        from tqdm import tqdm

        with tqdm(
            total=self.budget.max_iterations if isfinite(self.budget.max_iterations) else None, leave=False
        ) as bar:
            self._bar = bar
            yield
