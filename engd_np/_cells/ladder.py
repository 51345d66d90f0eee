"""The attempts at a solution of equations on cells. Each begins at the same start, if the one before has failed.

1. Newton's method, damped by its corrections.
2. Continuation from an easier problem, in which the highest derivatives are stronger.
3. Pseudo-time, which gets past a fold to a stable solution.
4. Newton's method again, now leaping over the places where its matrix is singular.
5. Descent of the least-squares residual. Where there is no solution, its minimum shows what is left.
"""

from enum import IntEnum
from math import inf
from typing import NamedTuple, TypeAlias

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Restart, Stop
from .._assembly.discretisation import Discretisation
from .._assembly.inertia import diffusions
from .._core import Status
from .._methods import FIRST_LEAP, CorrectionState, NewtonState
from .._resumable import resumable
from .._work import MOST_WORK
from .continuation import ROUGH_IMBALANCE, Homotopy, first_stage, misses_layer
from .indicators import Resolution, resolution_of
from .price import fits_in_memory, price
from .refinement import Refiner
from .transfer import on_meshes
from .trust import Unresolved, unresolved_correction

LOST_WAY = "Newton's method, continuation and pseudo-time all lost their way"

_MOST_STEPS = 15
"""Where Newton's method converges at all, it nearly always does so in fewer."""
_MOST_STEPS_IN_PSEUDO_TIME = 40
"""They can double the step of time from a layer's own to the whole domain's, and retreat a few times."""
_CHEAP = 2.0
"""An attempt may take any number of steps while they cost no more work than this."""

_MOST_CUTS = 20
"""So many rounds of cuts for one correction reach 1e-12 of a cell."""
_MOST_CUTS_IN_LEAST_SQUARES = 3
"""There each round may quadruple the cells, and what is left after these is a singularity's."""

_FIRST_INERTIA = 10.0
"""The first step of pseudo-time is so many times shorter than the fastest of the equations' own times."""
_LEAST_INERTIA = 0.1
"""Diffusion across the domain is a hundred times stronger, so the step is as good as Newton's."""
_MOST_INERTIA = 1e30
"""That is beyond the thinnest layer that float64 holds. If a step so short still fails, so does pseudo-time."""


class Rung(IntEnum):
    NEWTON = 0
    CONTINUATION = 1
    PSEUDO_TIME = 2
    LEAPS = 3
    DESCENT = 4


class Elsewhere(NamedTuple):
    """A restart on another problem, or from the start, so that the errors of earlier meshes no longer count."""

    restart: Restart


Outcome: TypeAlias = Restart | Elsewhere | Stop | Resolution | None
"""A `Resolution` says that the problem itself is solved on these meshes, and None that Newton's steps go on."""


@resumable
class Ladder(NamedTuple):
    start: Discretisation
    is_guessed: bool = True
    """Whether the start says which solution is wanted, so that Newton's method must have its full chance."""
    rung: int = Rung.NEWTON
    homotopy: Homotopy | None = None
    earlier_work: float = 0.0
    """What was spent before this attempt."""
    is_first: bool = True
    """Whether Newton's steps have yet to end for the first time."""
    steps: int = 0
    """Those since they last ended."""
    cuts: int = 0
    """The refinements for the present correction."""
    left: float = inf
    """The residual that least squares left of the last correction's equations, if that was large."""

    def restart(self, discretisation: Discretisation) -> Restart:
        """Return the order to go on with this attempt's step rule."""
        if self.rung == Rung.DESCENT:
            return Restart(discretisation, state=NewtonState())
        return Restart(discretisation, state=CorrectionState(leap=FIRST_LEAP if self.rung == Rung.LEAPS else 0.0))

    def after_step(self, now: Diagnostics, refiner: Refiner) -> tuple["Ladder", Outcome]:
        state, is_collocated = now.progress.state, now.discretisation.is_collocated
        if self.rung == Rung.NEWTON and isinstance(state, NewtonState):
            return self._while_held(now, state)
        is_singular = is_collocated and isinstance(state, CorrectionState) and not state.is_exact
        if is_singular and not now.statement.is_nonlinear:
            return self._after_singular(now, refiner)

        # The corrections on the way may be rougher than the solution. If each is much less so, the cells may do.
        found = unresolved_correction(now) if is_collocated or self._is_far(now) else None
        if found and found.left >= self.left / 2 and (decision := self._after_unresolved(now, found, refiner)):
            return decision
        ladder = self._replace(steps=self.steps + 1, cuts=0, left=found.left if found else inf)
        return ladder._after_trusted(now, refiner)

    def _while_held(self, now: Diagnostics, state: NewtonState) -> tuple["Ladder", Outcome]:
        """The first steps may hold the parameters, in order to shape the start."""
        if state.held and not now.ended:
            return self, None
        return self._replace(start=now.discretisation), self.restart(now.discretisation)

    def _after_unresolved(
        self, now: Diagnostics, found: Unresolved, refiner: Refiner
    ) -> tuple["Ladder", Outcome] | None:
        """Take the last step back, to make it again on finer cells. Return None to let it stand after all."""
        is_collocated = now.discretisation.is_collocated
        # Least squares spreads a layer that it misses, and so can't show where to cut.
        may_turn_away = self.rung == Rung.NEWTON and not (self.is_guessed or is_collocated)
        if may_turn_away and (easier := first_stage(now, self.start, is_lost=False)):
            return self._continuation(easier, refiner)

        most_cuts = _MOST_CUTS if is_collocated else _MOST_CUTS_IN_LEAST_SQUARES
        meshes = found.meshes if self.cuts < most_cuts else None
        if not meshes or not fits_in_memory(now.assembler, price(now.statement, meshes).floats, now.tol):
            return self._after_failure(now, refiner) if is_collocated else None
        finer = on_meshes(now.statement, now.discretisation.approximation.at(found.start), meshes)
        return self._replace(cuts=self.cuts + 1), self.restart(now.discretisation.of(finer))

    def _after_trusted(self, now: Diagnostics, refiner: Refiner) -> tuple["Ladder", Outcome]:
        most_steps = _MOST_STEPS_IN_PSEUDO_TIME if self.rung == Rung.PSEUDO_TIME else _MOST_STEPS
        is_cheap = self.rung != Rung.CONTINUATION and refiner.work.spent - self.earlier_work < _CHEAP
        is_spent = self.steps >= most_steps and not is_cheap
        if now.discretisation.inertia:
            if is_spent or now.discretisation.inertia > _MOST_INERTIA:
                return self._after_failure(now, refiner)
            return self, Elsewhere(self._later(now))
        if now.ended or is_spent:
            return self._replace(is_first=False, steps=0)._after_newton(now, refiner, self.is_first)
        return self, None

    def _is_far(self, now: Diagnostics) -> bool:
        """Return whether it is on the way to a first solution. Continuation cuts its own cells ahead of that."""
        return now.statement.is_nonlinear and not now.ended and not self.homotopy and self.is_first

    def _later(self, now: Diagnostics) -> Restart:
        """Return the next step of pseudo-time. It is twice as long after a whole correction, and else much shorter."""
        state, inertia = now.progress.state, now.discretisation.inertia
        is_whole = isinstance(state, CorrectionState) and state.length == 1
        inertia = inertia / 2 if is_whole else inertia * 4
        return self.restart(now.discretisation._replace(inertia=inertia if inertia > _LEAST_INERTIA else 0.0))

    def _after_newton(self, now: Diagnostics, refiner: Refiner, is_first: bool) -> tuple["Ladder", Outcome]:
        found = resolution_of(now, refiner.least_error)
        is_rough = now.discretisation.is_collocated or found.imbalance > ROUGH_IMBALANCE
        is_lost = found.is_wrong or (found.is_unconverged and is_rough)
        has_chosen_solution = self.is_guessed and now.statement.is_nonlinear  # an easier problem may lack that one
        if is_first and not (is_lost or has_chosen_solution) and (easier := misses_layer(now, found, self.start)):
            return self._continuation(easier, refiner)

        if homotopy := self.homotopy:
            is_new = refiner.least_error == inf
            if is_new and now.tol and refiner.work.spent > MOST_WORK:
                return self, Stop(Status.stalled, "continuation used up its allowance of work")
            if homotopy.has_failed(found, is_new):
                return self._after_failure(now, refiner)
            if now.discretisation.is_relaxed:
                homotopy, action = homotopy.onwards(now, found)
                outcome = action if isinstance(action, Stop) else Elsewhere(action)
                return self._replace(homotopy=homotopy), outcome
        if is_lost:
            return self._replace(homotopy=None)._after_failure(now, refiner)
        return self, found

    def _after_singular(self, now: Diagnostics, refiner: Refiner) -> tuple["Ladder", Outcome]:
        """A linear problem's A is singular if the mesh misses a layer, or else if the problem itself is."""
        if self.rung == Rung.NEWTON and (easier := first_stage(now, self.start, is_lost=False)):
            return self._continuation(easier, refiner)
        has_solved_a_stage = self.homotopy and self.homotopy.imbalance < inf
        ladder = self if has_solved_a_stage else self._replace(rung=Rung.CONTINUATION, homotopy=None)
        return ladder._after_failure(now, refiner)

    def _continuation(self, easier: Discretisation, refiner: Refiner) -> tuple["Ladder", Outcome]:
        ladder = Ladder(
            self.start, self.is_guessed, Rung.CONTINUATION, Homotopy(easier), refiner.work.spent, is_first=False
        )
        return ladder, Elsewhere(Restart(easier))

    def _after_failure(self, now: Diagnostics, refiner: Refiner) -> tuple["Ladder", Outcome]:
        """Retreat to an easier stage, or else go on to the next attempt that applies."""
        if self.homotopy and (retreat := self.homotopy.retreat(now)):
            homotopy, restart = retreat
            return self._replace(homotopy=homotopy, steps=0, cuts=0), Elsewhere(restart)
        if self.rung < Rung.CONTINUATION and (easier := first_stage(now, self.start, is_lost=True)):
            return self._continuation(easier, refiner)

        statement, start = now.statement, self.start
        if self.rung < Rung.PSEUDO_TIME and statement.is_nonlinear and (terms := diffusions(statement)):
            scales = now.assembler.objective(start).cells.scales
            fastest = max(1.0, *(float(scales.peclet(term).max()) for term in terms))
            rung, start = Rung.PSEUDO_TIME, start._replace(inertia=min(_FIRST_INERTIA * fastest, _MOST_INERTIA))
        elif self.rung < Rung.LEAPS and statement.is_nonlinear and start.is_collocated:
            rung = Rung.LEAPS
        elif self.rung < Rung.DESCENT:
            rung, start = Rung.DESCENT, start._replace(is_collocated=False)
        else:
            return self, Stop(Status.stalled, LOST_WAY)
        ladder = Ladder(self.start, self.is_guessed, rung, None, refiner.work.spent, is_first=False)
        return ladder, Elsewhere(ladder.restart(start))
