"""A march through all its windows, which can be looked at, saved and carried on at any of them."""

from typing import NamedTuple

from .._backend import HOST
from .._core import Loop, Status
from .._models import Approximation
from .._resumable import resumable
from .._work import Work
from .evolution import Evolution
from .joining import field_parts, joined_in_time, windows_of
from .marching import March, Schedule
from .window import Inputs, Window, WindowStart

_COPIES = 3
"""The windows are held so many times over while they are joined into one model."""


@resumable
class MarchState(NamedTuple):
    front: WindowStart
    """The start of the next window."""
    tol: float
    energy: float = 0.0
    """The sum of the windows' energies."""


class Marched(NamedTuple):
    """The windows so far. It is replaced whole, so Ctrl-C can't tear it: only the list's first `done` belong."""

    evolution: Evolution
    state: MarchState
    earlier: Approximation | None
    """The windows of the run that this one carries on."""
    windows: list[Window]
    done: int = 0

    def approximation(self) -> Approximation:
        if self.earlier and not self.done:
            return self.earlier
        evolution = self.evolution
        parts = field_parts(evolution, self.windows[: self.done], self.state.front)
        later = Approximation.of((model, rows[0]) for model, rows in parts.values())
        return joined_in_time(self.earlier, later, evolution.start < evolution.end) if self.earlier else later


class TimeStepper:
    """It solves an initial-value problem with no parameters. An iteration is a window."""

    def __init__(self, evolution: Evolution, loop: Loop, inputs: Inputs, work: Work = Work()) -> None:
        self.evolution = evolution
        self.inputs = inputs
        self._work = work
        self._loop = loop

    def begin(self, saved: MarchState | None = None, earlier: Approximation | None = None) -> None:
        """All windows of a solution have one degree in time, so any `earlier` ones decide it."""
        first = next(windows_of(self.evolution, earlier), None) if earlier else None
        count = first.nodes(self.evolution.order) if first else 0
        self.march = March(Schedule(self.evolution), self.inputs, self._work, count)
        state = saved or MarchState(self.march.first(), self.inputs.tol)
        self.now = Marched(self.evolution, state, earlier if first else None, [])

    def run(self) -> Status:
        floats = 0
        while self.now.state.front.time != self.evolution.end:
            if status := self._loop.interruption():
                return status
            now = self.now
            found = self._loop.agree(self.march.advance(now.state.front))
            if not found:
                return Status.stalled
            front, window = found
            floats += window.series.size
            HOST.require(_COPIES * floats, f"a solution of {now.done + 1:,} windows", "ask for less with tol=")
            now.windows.append(window)
            state = now.state._replace(front=front, energy=now.state.energy + window.energy)
            self.now = now._replace(state=state, done=now.done + 1)
            self._loop.count(state.energy)
        return Status.converged
