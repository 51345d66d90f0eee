"""Work on a solution that waits until it is asked for: an error estimate, or standard errors.

Such work calls the user's own functions again. By then they may give other values, as one that closes over the
variable of a loop does.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")


class Waiting(Generic[T]):
    """Calling it gives the work's result, or an error if the problem `has_changed` before the work was done."""

    def __init__(self, work: Callable[[], T], has_changed: Callable[[], object]) -> None:
        self._work = work
        self._has_changed = has_changed
        self._results: list[T] = []

    def finish(self) -> None:
        with np.errstate(all="ignore"):
            self._results.append(self._work())

    def __call__(self) -> T:
        if not self._results:
            with np.errstate(all="ignore"):
                if self._has_changed():
                    raise ValueError(
                        "a function of yours gives other values than it did during the solve; ask before it "
                        "changes, or bind what it closes over, as in `lambda x, k=k: ...`"
                    )
            self.finish()
        return self._results[0]
