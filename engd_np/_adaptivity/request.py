"""What a call of `solve` asks of an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.scaling import Probe
from .._assembly.start import Beginning, Start, beginning
from .._assembly.statement import Statement
from .._core import Loop
from .._deadline import Overdue
from .._evidence.comparison import Comparison
from .._evidence.verdict import Evidence, Finding, no_estimate, unchecked
from .._io.record import Record, Signature
from .._language import Field
from .._methods import describe
from .._models import Model
from .._nesting import Nesting
from .scope import Adaptivity


@dataclass(frozen=True, eq=False)
class Request:
    assembler: Assembler
    adaptivity: Adaptivity
    seed: int
    probe: Probe
    signature: Signature
    start: Start = field(default_factory=Start)
    saved: Record | None = None
    """The start, if it is a run of this very problem and method."""

    @property
    def statement(self) -> Statement:
        return self.assembler.statement

    @cached_property
    def beginning(self) -> Beginning:
        return beginning(self.statement, self.probe, self.start, self.seed)

    def anew(self) -> "Request":
        return replace(self, start=Start(), saved=None)

    def for_part(self, statement: Statement, start: Start) -> "Request":
        """Return the request for another problem, which this rank solves alone as a part of its run."""
        backend = self.assembler.backend
        assembler, probe = Assembler(statement, backend), Probe(statement, backend)
        return replace(self, assembler=assembler, probe=probe, start=start, saved=None)

    def comparison(self, models: Sequence[Model]) -> Comparison:
        return Comparison(self.statement, self.probe, self.assembler.backend, models)

    def gathered(self, gather: Callable[[], Evidence]) -> Evidence:
        """Return the first rank's evidence, so that all agree. An estimate that finds no time waits to be asked for."""
        try:
            evidence = gather()
        except Overdue:
            evidence = Evidence(Finding.OUT_OF_TIME, estimate=lambda: gather().estimate(), is_deferred=True)
        except MemoryError:
            evidence = unchecked(
                "a reference would not fit in memory", "Free some, and call solve with start=solution."
            )
        shared = self.assembler.communicator.agree(evidence._replace(estimate=no_estimate))
        return shared._replace(estimate=evidence.estimate)

    def record(
        self, discretisation: Discretisation, energy: float, route: str | None, loop: Loop, state: Any
    ) -> Record:
        """Return the record of an iterate, with no verdict."""
        return Record(
            theta=discretisation.theta,
            energy=energy,
            route=route,
            history=np.array(loop.history),
            method=describe(self.adaptivity.method),
            signature=self.signature,
            state=state,
            discretisation=discretisation,
            adapt=self.adaptivity.adapt,
            tol=loop.budget.tol,
            nesting=_nesting_of(self.statement, discretisation.models),
        )


def _nesting_of(statement: Statement, models: Sequence[Model]) -> Nesting | None:
    """If a user's function has nested parameters, return its nesting, or with more unknowns a dict by their labels."""
    items = []
    for unknown, model in zip(statement.unknowns, models, strict=True):
        formula = unknown._formula if isinstance(unknown, Field) and model.is_users_function else None
        items.append(formula[0].nesting if formula else Nesting("array", (model.size,)))
    if all(item.is_vector for item in items):
        return None
    return items[0] if len(items) == 1 else Nesting("dict", keys=tuple(statement.labels), items=tuple(items))
