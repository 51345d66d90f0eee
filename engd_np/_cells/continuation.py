"""From an easier problem to the one that was posed.

Least squares spreads a layer that the mesh can't resolve over the whole domain, and Newton's steps get lost far
from a solution. Both are cured by a factor on an equation's highest derivatives, which is then lowered to 1.
"""

from math import inf, log2
from typing import NamedTuple

import numpy as np

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Restart, Stop
from .._assembly.cell_terms import highest_derivatives
from .._assembly.discretisation import Discretisation
from .._assembly.statement import Statement
from .._assembly.suitability import by_domain
from .._core import Status
from .._resumable import resumable
from .._strides import Strides, steps_over
from .indicators import Resolution
from .price import fits_in_memory, price
from .refinement import NO_MEMORY
from .survey import Surveyor

ROUGH_IMBALANCE = 1e-2
"""An iterate with a larger imbalance is no start for a harder problem."""

_RESOLVED = 1e-4
"""A first solution with a smaller imbalance has missed no layer."""
_FIRST_LOST = 0.2
"""No jump in the data explains a larger imbalance of the first solution."""
_LEAST_PECLET = 50
"""Below this Péclet number, the first cell sees a layer as it is."""
_FIRST_PECLET, _FIRST_PECLET_IF_NONLINEAR = 5, 0.5
"""At the first stage a layer is well within one cell, and a nonlinear problem has only one solution."""
_LEAST_FIRST_FACTOR = 10
"""A smaller factor changes too little."""
_FIRST_RETREAT = 1e3
"""The factor grows by so much if even the first stage is too hard."""
_MOST_ROUNDS = 6
"""It limits the refinements at one stage, and the retreats at the first."""

_LOST, _LOST_RATIO = 0.05, 10
"""An imbalance above this, and so many times the last stage's, is a wrong minimum."""
_SHARP = 1e-3
"""A cell whose middle degrees are larger is cut before its layer gets thinner."""
_STRIDE = 4.0
"""A layer may thin by this factor for each level of cells."""
_STRIDES = Strides(shortest=log2(1.05), longest=log2(16), most_gain=1.0)
"""They count halvings of the factors. With a shorter one there is a fold, and with a longer one a layer is lost."""
_FEW_ITERATIONS = 3
"""A stage that took no more, and no new cells, could have been twice as long."""


def _has_waves(statement: Statement, term: int) -> bool:
    """Longer waves would pass through resonances, so such a term is not relaxed."""
    return any(
        any(Surveyor(statement, domain, fields).wavenumbers(term))
        for domain, fields in by_domain(statement).items()
        if set(statement.fields[term]) & set(fields)
    )


def first_stage(now: Diagnostics, start: Discretisation, is_lost: bool) -> Discretisation | None:
    """Return an easier problem to `start` again on, if the first mesh misses a layer or Newton's steps got lost."""
    statement = now.statement
    if statement.parameters and not start.is_collocated:
        return None
    scales = now.assembler.objective(start).cells.scales
    easy_peclet = _FIRST_PECLET_IF_NONLINEAR if statement.is_nonlinear else _FIRST_PECLET

    factors = [1.0] * len(statement.terms)
    for term in scales.inner:
        if highest_derivatives(statement.programs[term]) and not _has_waves(statement, term):
            factors[term] = max(float(scales.peclet(term).max()) / easy_peclet, _LEAST_FIRST_FACTOR if is_lost else 1.0)
    is_needed = max(factors) > 1 and (is_lost or max(factors) * easy_peclet > _LEAST_PECLET)
    return start._replace(relaxations=tuple(factors)) if is_needed else None


def misses_layer(now: Diagnostics, found: Resolution, start: Discretisation) -> Discretisation | None:
    """Return an easier problem, if least squares on the first mesh has spread a layer over the domain."""
    if found.imbalance < _RESOLVED:
        return None
    is_far = now.statement.is_nonlinear and found.imbalance > _FIRST_LOST
    return first_stage(now, start, is_far or found.is_unconverged)


@resumable
class Homotopy(NamedTuple):
    solved: Discretisation
    """The last stage that was solved; or the start."""
    imbalance: float = inf
    """That stage's. It is infinite at the start."""
    stride: float = _STRIDE
    """The factors fall by so much from one stage to the next."""
    rounds: int = 0
    """The refinements at this stage, or the retreats at the first."""

    def has_failed(self, found: Resolution, is_new: bool) -> bool:
        """A stage `is_new` until it is refined for its own sake."""
        limit = max(_LOST, _LOST_RATIO * self.imbalance)
        return found.is_wrong or (is_new and (found.is_unconverged or not found.imbalance < limit))

    def onwards(self, now: Diagnostics, found: Resolution) -> tuple["Homotopy", Restart | Stop]:
        """Return the next stage after one that is solved, or that one again on finer cells."""
        meshes = found.indicators.sharpened(_SHARP * max(1.0, found.imbalance / ROUGH_IMBALANCE))
        if not fits_in_memory(now.assembler, price(now.statement, meshes).floats, now.tol):
            return self, Stop(Status.stalled, NO_MEMORY)
        finer = found.on(meshes)
        is_same = meshes == found.indicators.meshes
        if not is_same and found.imbalance > ROUGH_IMBALANCE and self.rounds < _MOST_ROUNDS:
            return self._replace(rounds=self.rounds + 1), Restart(finer)

        is_easy = now.progress.steps <= _FEW_ITERATIONS and not self.rounds
        stride = 2 ** _STRIDES.after_success(log2(self.stride), is_easy)
        return Homotopy(finer, found.imbalance, stride if is_same else min(stride, _STRIDE))._next_stage()

    def retreat(self, now: Diagnostics) -> tuple["Homotopy", Restart] | None:
        """Return an easier stage than the one that has failed, unless the strides have become too short."""
        factors = self.solved.relaxations
        if self.imbalance < inf:
            if halvings := _STRIDES.after_failure(log2(max(np.divide(factors, now.discretisation.relaxations)))):
                return Homotopy(self.solved, self.imbalance, 2**halvings)._next_stage()
        elif self.rounds < _MOST_ROUNDS:
            larger = tuple(factor * _FIRST_RETREAT if factor > 1 else factor for factor in factors)
            easier = self.solved._replace(relaxations=larger)
            return self._replace(solved=easier, rounds=self.rounds + 1), Restart(easier)
        return None

    def _next_stage(self) -> tuple["Homotopy", Restart]:
        """The rest of the way is cut into equal strides."""
        factors = self.solved.relaxations
        stages = steps_over(log2(max(factors)), log2(self.stride))
        stride = max(factors) ** (1 / stages)
        lowered = tuple(max(factor / stride, 1.0) if stages > 1 else 1.0 for factor in factors)
        return self, Restart(self.solved._replace(relaxations=lowered))
