"""The phase for more parameters than rows, where any one set of points is soon fitted exactly."""

from typing import NamedTuple

from .._adaptivity.diagnostics import Candidate, Diagnostics
from .._adaptivity.phase import Decision, Restart, Stop
from .._backend import HostArray
from .._core import Status
from .._resumable import resumable
from .._work import SPARE_WORK
from .effort import Effort

_MOMENTUM = 0.5
"""It carries over what the last points showed, without overshooting."""
_OVERFITTED = 2
"""With so many times more energy on fresh points, a step has fitted only its own."""
_LEAST_DRAWS, _IDLE_SHARE = 100, 0.75
"""Noisy runs gain late, so one ends only after so many draws, with this share of its work since its last gain."""


@resumable
class Resampling(NamedTuple):
    """Each step gets new points, and starts some way ahead along the last step (SPRING, arXiv 2505.12149).

    The damping settles where a step gains on new points as well as on its own.
    """

    effort: Effort
    previous: HostArray | None = None
    """The iterate before the last draw of points."""
    interval: float = 1

    @property
    def incumbent(self) -> Candidate | None:
        return self.effort.incumbent

    def review(self, now: Diagnostics) -> Decision:
        effort, present = self.effort.after(now), now.discretisation
        if now.fresh_norm <= now.tol * now.reference:
            return self, Stop(Status.converged)
        is_idle = present.draw > _LEAST_DRAWS and effort.idle_work > max(SPARE_WORK, _IDLE_SHARE * effort.work)
        if now.ended is Status.stalled or (now.tol and is_idle):
            return self, Stop(Status.stalled)

        theta = present.theta
        if self.previous is not None and now.fresh_norm**2 / 2 > _OVERFITTED * now.progress.best_energy:
            theta = theta + _MOMENTUM * (theta - self.previous)
        return Resampling(effort, present.theta), Restart(
            present.at(theta)._replace(draw=present.draw + 1), caution=1.0
        )
