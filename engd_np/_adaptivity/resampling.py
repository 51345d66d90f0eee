"""The phase for more parameters than rows, where any one set of points is soon fitted exactly."""

from typing import NamedTuple

from .._backend import HostArray
from .._core import Status
from .._resumable import resumable
from .._settings import Redraw, Work
from .diagnostics import Candidate, Diagnostics
from .effort import Effort
from .phase import Decision, Refinement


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
        effort, theta = self.effort.after(now), now.theta
        if now.fresh_norm <= now.tol * now.reference:
            return self, Status.converged
        is_idle = now.chosen.draw > Redraw.least and effort.idle > max(Work.allowance, Redraw.idle_share * effort.work)
        if now.ended is Status.stalled or (now.tol and is_idle):
            return self, Status.stalled
        if self.previous is not None and now.fresh_norm**2 / 2 > Redraw.overfitted * now.progress.best_energy:
            theta = theta + Redraw.momentum * (theta - self.previous)
        redrawn = now.chosen._replace(draw=now.chosen.draw + 1)
        return Resampling(effort, now.theta), Refinement(redrawn, theta, caution=1.0)
