"""What a call of `solve` asks for, and what its start means."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._adaptivity import Adaptivity
from .._backend import HostArray
from .._core import Budget, Loop
from .._deadline import Overdue
from .._discretisation import Discretisation, Discretiser, Inherited, Probe, warn_if_outside
from .._estimate import Assessment, Comparison, Finding, no_estimate, unchecked
from .._geometry import Rule
from .._io import Record, difference, sign
from .._methods import describe
from . import warm_start
from .solution import Solution


class Request:
    def __init__(self, discretiser: Discretiser, adaptivity: Adaptivity, seed: int, start: Any) -> None:
        self.discretiser, self.adaptivity, self.seed, self.start = discretiser, adaptivity, seed, start
        self._statement, self._backend, self._communicator = discretiser
        self.probe, self._signature = Probe(self._statement, self._backend), sign(self._statement, self._backend)
        self._method = describe(adaptivity.method)

    def check_points(self) -> None:
        for name, term in zip(self._statement.names, self._statement.terms, strict=True):
            if term._given:
                warn_if_outside(term.expression, Rule.uniform(term._given._locations), f"term {name!r}")

    def comparison(self, chosen: Discretisation) -> Comparison:
        return Comparison(self._statement, self.probe, self._backend, chosen.models)

    def assessed(self, assess: Callable[[], Assessment]) -> Assessment:
        """The first rank's, so that all agree. Without the memory for it, residuals are still judged."""
        try:
            found = assess()
        except Overdue:
            found = Assessment(Finding.OUT_OF_TIME)
        except MemoryError:
            found = unchecked("it would not fit in memory")
        shared: Assessment = self._communicator.agree(found._replace(estimate=no_estimate))
        return shared._replace(estimate=found.estimate)

    def anew(self) -> "Request":
        return Request(self.discretiser, self.adaptivity, self.seed, None)

    def check_ranks(self, budget: Budget) -> None:
        if self._communicator.size > 1:
            options = self._method, self.adaptivity.adapt, self.seed, budget.tol, budget.max_iterations
            signature, agreed = self._communicator.agree((self._signature, options))
            if any(
                self._communicator.gather(options != agreed or difference(signature, self._statement, self._backend))
            ):
                raise ValueError("every rank must solve the same problem, with the same data, method, seed and budget")

    @cached_property
    def saved(self) -> Record | None:
        """The start, if it is a run of this problem and method."""
        if not isinstance(self.start, Solution):
            return None
        saved = self.start._record
        is_alike = (
            self.adaptivity._replace(adapt=saved.adapt).scope is self.adaptivity.scope and saved.method == self._method
        )
        return saved if is_alike and not difference(saved.signature, self._statement, self._backend) else None

    @cached_property
    def inherited(self) -> Inherited:
        return warm_start.inherited(self.start, self.discretiser, self.probe, self._signature, self.seed)

    def record(
        self, theta: HostArray, energy: float, route: str | None, loop: Loop, state: Any, chosen: Discretisation
    ) -> Record:
        history, adapt = np.array(loop.history), self.adaptivity.adapt
        return Record(theta, energy, route, history, self._method, self._signature, state, chosen, adapt)
