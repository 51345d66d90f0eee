"""The one loop. A method only proposes steps; the loop owns budgets, status and the best iterate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import StrEnum
from math import inf, isfinite
from time import perf_counter
from typing import Any, Generic, NamedTuple, TypeVar

from .._backend import SERIAL, Array, Communicator
from .._resumable import resumable
from .objective import Objective, Point

State = TypeVar("State")


class Step(NamedTuple):
    point: Point
    state: Any = None
    """That from which the method can carry on exactly."""
    remaining: float = inf
    """The relative distance from a solution, which `tol` bounds."""
    is_best: bool = False
    """The method vouches for this point, even if rounding gave it a higher energy."""
    reference: float = 0.0
    decrement: float = 0.0
    """The unit of `remaining`, and Newton's decrement √(−g·η), where the method knows them."""


class Method(ABC, Generic[State]):
    @abstractmethod
    def _steps(self, objective: Objective, start: Point, state: State | None, tol: float) -> Iterator[Step]:
        """It ends when it can find no more."""

    def _prepare(self, objective: Objective) -> None:
        """Refuse a size that can't fit."""

    def _restart(self, state: State, factor: float, least: float) -> State | None:
        """Return what is of use on a changed objective, where a damping should rise by `factor`, and to `least`."""
        return None


class Status(StrEnum):
    """Why a run stopped."""

    converged = "converged"
    stalled = "stalled"
    diverged = "diverged"
    max_iterations = "max_iterations"
    max_time = "max_time"
    stopped = "stopped"


@resumable
class Progress(NamedTuple):
    """Where a method stands on one objective. It is replaced whole, so Ctrl-C can't tear it."""

    theta: Array
    best: Array
    best_energy: float
    state: Any = None
    remaining: float = inf
    reference: float = 0.0
    decrement: float = 0.0
    steps: int = 0
    ended: str = ""
    """The status, once the method can't go on."""


class Run:
    """A method at work on one objective."""

    def __init__(self, objective: Objective, method: Method[Any], start: Point, progress: Progress, tol: float) -> None:
        self.progress = progress
        self.steps = method._steps(objective, start, progress.state, tol)


class Budget(NamedTuple):
    tol: float
    max_iterations: float
    max_time: float


class Loop:
    """Advances runs, one after another, under one budget. `observe` may stop it by returning True."""

    def __init__(self, budget: Budget, communicator: Communicator, observe: Callable[[float], bool]) -> None:
        self.budget = budget
        self.agree = communicator.agree
        self.history: list[tuple[float, float]] = []
        """The energy and the seconds spent, at the start and after each iteration."""
        self._gather = communicator.gather
        self._observe = observe
        self._iterations = 0
        self._stop = False
        self._began = perf_counter()
        self._earlier = 0.0
        """The seconds of the run that this one carries on."""

    @staticmethod
    def unobserved(tol: float, max_iterations: float = inf) -> "Loop":
        """Return one for the library's own side calculations, which no time limit or callback ends."""
        loop = Loop(Budget(tol, max_iterations, inf), SERIAL, lambda _: False)
        loop.begin([(0.0, 0.0)])
        return loop

    def begin(self, history: list[tuple[float, float]]) -> None:
        self.history = list(history)
        self._earlier = history[-1][1]

    def advance(self, run: Run, until: float = inf) -> Status | None:
        """Iterate until there is a status, or (giving None) until the run has made so many steps."""
        while not run.progress.ended:
            if self.agree(run.progress.remaining <= self.budget.tol):
                return Status.converged
            if run.progress.steps >= until:
                return None
            if status := self.interruption():
                return status
            step = next(run.steps, None)
            if step is None or not isfinite(step.point.energy):
                run.progress = run.progress._replace(ended="stalled" if step is None else "diverged")
            else:
                self._accept(run, step)
        return Status(run.progress.ended)

    def interruption(self) -> Status | None:
        """Return the reason to stop that comes from outside the run, on any rank."""
        flags = self._gather((self._stop, perf_counter() - self._began >= self.budget.max_time))
        if any(stop for stop, _ in flags):
            return Status.stopped
        if self._iterations >= self.budget.max_iterations:
            return Status.max_iterations
        return Status.max_time if any(late for _, late in flags) else None

    def _accept(self, run: Run, step: Step) -> None:
        before, point = run.progress, step.point
        is_best = step.is_best or point.energy <= before.best_energy
        best = (point.theta, point.energy) if is_best else (before.best, before.best_energy)
        reported = step.state, step.remaining, step.reference, step.decrement
        run.progress = Progress(point.theta, *best, *reported, before.steps + 1)
        self.count(point.energy)

    def count(self, energy: float) -> None:
        """Note that an iteration is done."""
        self.history.append((energy, self._earlier + perf_counter() - self._began))
        self._iterations += 1
        self._stop = self._observe(energy)
