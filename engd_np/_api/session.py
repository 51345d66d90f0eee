"""What every solver's call shares: its budget, bar, callback and checkpoints, and never losing its work."""

import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from math import inf, isfinite
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from .._backend import Communicator
from .._checks import positive_number, whole_number
from .._core import Budget, Loop, Status
from .._deadline import Overdue, deadline, move_deadline
from .._io import PathLike, Record, check_writable, write
from . import messages
from .evaluation import Snapshot, State

TOL = 1e-12
_ITERATIONS = 5000
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_BAR_OF_SHARES = "{l_bar}{bar}| [{elapsed}{postfix}]"
_GRACE, _LEAST_GRACE = 0.1, 0.5
"""The share of `max_time`, and the least seconds, by which an iteration may overrun it."""
_VERDICT_GRACES = 3
"""The verdict gets so many of those: about the third that it may add to a solve."""

Callback = Callable[[State], Any]


def budget(tol: float, max_iterations: int | None, max_time: float | None) -> Budget:
    """With `max_time` alone, the iterations are not limited."""
    if max_iterations is None:
        iterations: float = _ITERATIONS if max_time is None else inf
    else:
        iterations = whole_number(max_iterations, "max_iterations", 0)
    seconds = inf if max_time is None or max_time == inf else positive_number(max_time, "max_time", or_zero=True)
    return Budget(positive_number(tol, "tol", or_zero=True), iterations, seconds)


class Task(Protocol):
    def run(self) -> Status: ...

    def snapshot(self) -> Snapshot:
        """Of the present iterate."""

    def standing(self) -> tuple[str, float | None]:
        """For the bar: a few words, and the share that is done where it is known."""

    def draft(self) -> Record:
        """The best iterate, without a verdict."""

    def judged(self, status: Status) -> Record: ...


class Session:
    def __init__(
        self,
        limits: Budget,
        communicator: Communicator,
        callback: Callback | None,
        progress: bool | None,
        checkpoint: PathLike | None,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the state, not {callback!r:.60}")
        self._callback, self._checkpoint = callback, None if communicator.rank else checkpoint
        if self._checkpoint is not None:
            check_writable(self._checkpoint)
        is_wanted = sys.stderr and sys.stderr.isatty() if progress is None else progress
        self._shows_bar = is_wanted and not communicator.rank
        # Ranks may be in different collectives, so they can't carry on from an interruption.
        self._survivable = (KeyboardInterrupt, MemoryError) if communicator.size == 1 else ()
        self._grace = max(_LEAST_GRACE, _GRACE * limits.max_time) if communicator.size == 1 else inf
        self._deadline, self._saved = perf_counter() + limits.max_time + self._grace, -inf
        self._bar: Any = None
        self.loop = Loop(limits, communicator, self._observe)

    def complete(self, task: Task, is_continued: bool) -> Record:
        """Run, judge and save. A continued run finishes at least one iteration, so that a loop of calls gets on."""
        self._task = task
        status = self._run(inf if is_continued else self._deadline)
        try:
            with deadline(
                perf_counter() + _VERDICT_GRACES * self._grace
                if status is Status.max_time and not is_continued
                else inf
            ):
                record = task.judged(status)
        except Overdue:
            record = task.draft()._replace(status=status, message=messages.unjudged("max_time left no room for one"))
        except self._survivable as error:
            status = status if isinstance(error, MemoryError) else Status.stopped
            record = task.draft()._replace(status=status, message=messages.unjudged(str(error) or "it was interrupted"))
        self._save(lambda: record, *self._survivable)
        return record

    def _run(self, until: float) -> Status:
        from_before = len(self.loop.history)
        try:
            with deadline(until), self._progress_bar() as self._bar:
                return self._task.run()
        except Overdue:
            return Status.max_time
        except self._survivable as error:
            if isinstance(error, KeyboardInterrupt):
                return Status.stopped
            if len(self.loop.history) == from_before:  # there is no work to keep
                raise
            warnings.warn(f"the run ends early: {error}", stacklevel=2)
            return Status.stalled

    def _progress_bar(self) -> Any:
        if not self._shows_bar:
            return nullcontext()
        from tqdm import tqdm

        return tqdm(total=total if isfinite(total := self.loop.budget.max_iterations) else None, leave=False)

    def _observe(self, energy: float) -> bool:
        if (bar := self._bar) is not None:
            words, share = self._task.standing()
            bar.set_postfix_str(words, refresh=False)
            if share is not None:
                bar.total, bar.bar_format, bar.miniters = 1.0, _BAR_OF_SHARES, 0
            bar.update(1 if share is None else share - bar.n)
        if perf_counter() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
            self._save(self._task.draft)
        move_deadline(self._deadline)
        if self._callback is None:
            return False
        with deadline(inf):
            answer = self._callback(State(len(self.loop.history) - 1, energy, self._task.snapshot()))
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _save(self, record: Callable[[], Record], *survivable: type[BaseException]) -> None:
        if self._checkpoint is None:
            return
        failures: tuple[type[BaseException], ...] = (OSError, ValueError, *survivable)
        try:
            write(record(), self._checkpoint)
        except failures as error:
            reason = str(error) or "interrupted"
            warnings.warn(f"the checkpoint was not written ({reason}); save the returned solution", stacklevel=2)
        self._saved = perf_counter()
