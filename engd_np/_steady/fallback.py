"""Networks for a curved solid in space that one cell doesn't resolve."""

from typing import NamedTuple

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Decision, Restart
from .._adaptivity.scope import REVIEW_INTERVAL
from .._assembly.start import Beginning, FieldStart
from .._cells.piecewise import Piecewise
from .._resumable import resumable


@resumable
class CellsFirst(NamedTuple):
    phase: Piecewise
    guessed: tuple[int, ...] = ()
    """The fields whose start was given."""
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        phase, action = self.phase.review(now)
        return self._on_networks(now) if phase.has_given_up else (self._replace(phase=phase), action)

    def _on_networks(self, now: Diagnostics) -> Decision:
        from .._networks.effort import Effort
        from .._networks.start import on_networks
        from .._networks.training import Training

        statement = now.statement
        start = Beginning.of(statement, self.phase.ladder.start)
        fields = {
            field: known if statement.index[field] in self.guessed else FieldStart(known.offset, known.scale)
            for field, known in start.fields.items()
        }
        networks = on_networks(start._replace(fields=fields), now.assembler.backend)
        return Training(REVIEW_INTERVAL, Effort(now.better(None))), Restart(networks, rebalance=True)
