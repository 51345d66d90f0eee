"""Networks as a second attempt, where Newton's steps on cells may merely have started in the wrong place."""

from typing import NamedTuple

from .._adaptivity.diagnostics import Candidate, Diagnostics
from .._adaptivity.phase import Decision, Phase, Restart, Stop
from .._adaptivity.scope import REVIEW_INTERVAL
from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.start import Beginning, FieldStart
from .._cells.piecewise import Piecewise
from .._cells.start import on_cells
from .._core import Status
from .._resumable import resumable
from .._work import SPARE_WORK

_HANDOVER = 3e-3
"""From networks with this defect, Newton's steps on cells converge."""


@resumable
class CellsFirst(NamedTuple):
    phase: Piecewise
    fallback: Discretisation
    """The start on cells, or the networks that have handed a solution back."""
    guessed: tuple[int, ...] = ()
    """The fields whose start was given."""
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        if isinstance(action, Stop) and (phase.has_given_up or _networks_may_help(now, phase, action.status)):
            return self.fall_back(now.assembler, now.better(None))
        return self._replace(phase=phase), action

    def fall_back(self, assembler: Assembler, incumbent: Candidate | None) -> tuple[Phase, Restart]:
        from .._networks.effort import Effort
        from .._networks.start import on_networks
        from .._networks.training import Training

        statement, training = assembler.statement, Training(REVIEW_INTERVAL, Effort(incumbent))
        if not self.fallback.is_piecewise:
            return training, Restart(self.fallback)
        start = Beginning.of(statement, self.fallback)
        fields = {
            field: known if statement.index[field] in self.guessed else FieldStart(known.offset, known.scale)
            for field, known in start.fields.items()
        }
        restart = Restart(on_networks(start._replace(fields=fields), assembler.backend), rebalance=True)
        return Detour(training) if statement.is_nonlinear else training, restart


def _networks_may_help(now: Diagnostics, phase: Piecewise, status: Status) -> bool:
    may_be_lost = status is Status.stalled or now.statement.is_nonlinear or now.statement.is_fit
    if not may_be_lost or phase.refiner.work.spent >= SPARE_WORK:
        return False
    # Where Newton's steps have settled on an energy, a linearisation on fresh points would only repeat that.
    review = now.validation.review(now.progress.best, with_fit=False) if now.ended is Status.converged else now.review
    return not review.score <= 1


@resumable
class Detour(NamedTuple):
    """Networks, whose damped steps find a solution from farther away, until they can hand one back to cells."""

    phase: Phase

    @property
    def interval(self) -> float:
        return self.phase.interval

    @property
    def incumbent(self) -> Candidate | None:
        return self.phase.incumbent

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        if now.statement.is_fit:
            has_arrived = isinstance(action, Stop) and now.review.score <= 1
        else:
            has_arrived = now.review.defect < _HANDOVER
        if not has_arrived:
            return Detour(phase), action
        start = on_cells(Beginning.of(now.statement, now.discretisation))
        return CellsFirst(Piecewise(may_give_up=True, is_first=False), now.discretisation), Restart(start)
