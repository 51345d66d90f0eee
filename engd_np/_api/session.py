"""What every solver's call shares: its budget, bar, callback and checkpoints, and never losing its work."""

import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from math import inf, isfinite
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from .._backend import HOST, Communicator
from .._checks import MisstatedError, positive_number, whole_number
from .._core import Budget, Loop, Status
from .._deadline import Overdue, deadline, move_deadline
from .._io.files import PathLike, check_path, write
from .._io.record import Estimate, Record
from .._models import Approximation

if TYPE_CHECKING:
    from .._assembly.assembler import Assembler
from .state import State

TOL = 1e-12
"""By default a solve asks for nearly all digits, and the worth of its work ends it."""
_ITERATIONS = 5000
"""A default solve ends by itself long before, so this only ends the slow methods."""
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_BAR_OF_SHARES = "{l_bar}{bar}| [{elapsed}{postfix}]"
_GRACE, _LEAST_GRACE = 0.1, 0.5
"""The share of `max_time`, and the least seconds, by which an iteration may overrun it."""
_VERDICT_GRACES = 3
"""The verdict ends so many of those after `max_time`: about the third that it may add to a solve."""
_NO_ROOM = "max_time left no room for one"

Callback = Callable[[State], Any]
T = TypeVar("T")


def budget(tol: float, max_iterations: int | None, max_time: float | None) -> Budget:
    """With `max_time` alone, the iterations are not limited."""
    if max_iterations is None:
        iterations: float = _ITERATIONS if max_time is None else inf
    else:
        iterations = whole_number(max_iterations, "max_iterations", 0)
    seconds = inf if max_time is None or max_time == inf else positive_number(max_time, "max_time", or_zero=True)
    return Budget(positive_number(tol, "tol", or_zero=True), iterations, seconds)


class Runner(Protocol):
    """It counts its iterations on the session's loop, and can be looked at after each."""

    def run(self) -> Status: ...

    def snapshot(self) -> Callable[[], Approximation]:
        """Return a function that gives the present iterate, however far the run goes on."""

    def standing(self) -> tuple[str, float | None]:
        """Return a few words for the bar, and the share that is done where it is known."""


class Engine(Runner, Protocol):
    """A runner that ends in one solution."""

    def draft(self) -> Record:
        """Return the best iterate, without a verdict."""

    def judged(self, status: Status) -> Record: ...


class Session:
    """One call of a solver.

    A call that `is_continued` from a solution finishes at least one iteration and its verdict, whatever `max_time`
    is, so that a loop of such calls gets on.
    """

    def __init__(
        self,
        limits: Budget,
        communicator: Communicator,
        callback: Callback | None,
        progress: bool | None,
        checkpoint: PathLike | None = None,
        is_continued: bool = False,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the state, not {callback!r:.60}")
        self._callback = callback
        self._checkpoint = None if communicator.rank else checkpoint
        if self._checkpoint is not None:
            check_path(self._checkpoint)
        is_wanted = sys.stderr and sys.stderr.isatty() if progress is None else progress
        self._shows_bar = is_wanted and not communicator.rank
        self._communicator = communicator
        # Ranks may be in different collectives, so they can't carry on from an interruption.
        self._survivable = (KeyboardInterrupt, MemoryError) if communicator.size == 1 else ()

        grace = max(_LEAST_GRACE, _GRACE * limits.max_time) if communicator.size == 1 else inf
        end = perf_counter() + limits.max_time
        self._deadline = end + grace
        self._first_deadline = inf if is_continued else self._deadline
        self._verdict_deadline = inf if is_continued else end + _VERDICT_GRACES * grace

        self._draft: Callable[[], Record] | None = None
        self._saved = -inf
        self._bar: Any = None
        self.loop = Loop(limits, communicator, self._observe)

    def complete(self, engine: Engine, assembler: "Assembler | None" = None) -> Record:
        """Run, judge and save. The `assembler` of a problem lets a callback evaluate its expressions."""

        def unjudged(status: Status, reason: str) -> Record:
            def estimate() -> Estimate | None:
                found = engine.judged(status).estimate
                return found() if callable(found) else found

            message = f"This is the best iterate, but it has no verdict: {reason}. Carry on with start=solution."
            waits = assembler and reason == _NO_ROOM
            return engine.draft()._replace(status=status, message=message, estimate=estimate if waits else None)

        self._draft = engine.draft
        record = self.judge(self.run(engine, assembler), engine.judged, unjudged)
        if self._checkpoint is None:
            return record
        settled = self.if_possible(record.settled)
        self._save(lambda: settled or record._replace(estimate=None), *self._survivable)
        return settled or record

    def run(self, runner: Runner, assembler: "Assembler | None" = None) -> Status:
        """Run until the runner ends, or a budget, Ctrl-C or a lack of memory ends it."""
        self._runner = runner
        self._problem = (assembler.statement, assembler.backend) if assembler else (None, HOST)
        from_before = len(self.loop.history)
        try:
            with deadline(self._first_deadline), self._progress_bar() as self._bar:
                return runner.run()
        except Overdue:
            return Status.max_time
        except self._survivable as error:
            if isinstance(error, KeyboardInterrupt):
                return Status.stopped
            if len(self.loop.history) == from_before:  # there is no work to keep
                raise
            warnings.warn(f"the run ends early: {error}", stacklevel=2)
            return Status.stalled

    def judge(self, status: Status, judged: Callable[[Status], T], unjudged: Callable[[Status, str], T]) -> T:
        """Return the result with its verdict. If that fails in any way, return it without one, and say why."""
        try:
            with deadline(self._verdict_deadline), self._communicator.failing_together():
                return judged(status)
        except MisstatedError:
            raise
        except Overdue:
            reason = _NO_ROOM
        except Exception as error:
            reason = f"it failed with {type(error).__name__}: {error}"
        except self._survivable:
            status, reason = Status.stopped, "it was interrupted"
        return unjudged(status, reason)

    def if_possible(self, work: Callable[[], T]) -> T | None:
        """Do work that could also wait, in the time that the verdict has left. Return None if it doesn't finish."""
        with suppress(Overdue, Exception, *self._survivable), deadline(self._verdict_deadline):
            return work()
        return None

    def _progress_bar(self) -> Any:
        if not self._shows_bar:
            return nullcontext()
        from tqdm import tqdm

        total = self.loop.budget.max_iterations
        return tqdm(total=total if isfinite(total) else None, leave=False)

    def _observe(self, energy: float) -> bool:
        if (bar := self._bar) is not None:
            words, share = self._runner.standing()
            bar.set_postfix_str(words, refresh=False)
            if share is not None:
                bar.total, bar.bar_format, bar.miniters = 1.0, _BAR_OF_SHARES, 0
            bar.update(1 if share is None else share - bar.n)
        if self._draft and perf_counter() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
            self._save(self._draft)
        move_deadline(self._deadline)
        if self._callback is None:
            return False
        with deadline(inf):
            answer = self._callback(State(len(self.loop.history) - 1, energy, self._runner.snapshot(), *self._problem))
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
