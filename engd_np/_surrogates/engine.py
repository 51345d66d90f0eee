"""The engine for a problem with knobs. An iteration is one batch of members, which the ranks share.

1. One member is solved to ever smaller tolerances, while a grid of that accuracy would be affordable.
2. Members at random places are solved and judged. They are no nodes, so they show the grid's true error.
3. The grid grows, until that error meets `tol` or more digits aren't worth their work.
"""

from collections import ChainMap
from collections.abc import Callable
from functools import partial
from math import ceil, comb, log10
from zlib import crc32

import numpy as np

from .._adaptivity.request import Request
from .._assembly.discretisation import Stream
from .._assembly.start import first_discretisation
from .._backend import AMPLIFIED_ROUNDING, SOLVE_ROUNDING, HostArray, Indices
from .._core import Loop, Status
from .._evidence.verdict import ACCURATE
from .._geometry import SparseGrid
from .._io.record import Estimate, Record
from .._models import Approximation
from .._work import MOST_WORK, worth_in_time
from .family import Family, fits_cells
from .members import Anchor, MemberEngine, Members, MemberSolver
from .state import GridState, Share, skeletons_for
from .verdict import Failure, judged, on_failure

_TOLS = (1e-4, 1e-6, 1e-8, 1e-10, 1e-12)
"""A member gets one of these."""
_DEGREES_PER_DIGIT, _ACTIVE_KNOBS = 0.8, 4
"""A smooth family needs about such a total degree, in at most so many knobs that matter."""
_NEARLY_FREE = 1.5
"""A smaller tolerance that adds no more to a member's work is always taken."""
_CHECKS = 8
"""So many random members give the grid's error within a factor of about two."""
_GROWTH, _LEAST_BATCH = 0.25, 8
"""A batch adds this share to the nodes."""
_WORK_OF_BATCH = 2.0
"""A larger one would keep a callback, a checkpoint or max_time waiting."""
_BELOW_TOL = 1e-2
"""A member's error is taken to be at least this share of its tolerance."""
_ABOVE_FLOOR = 10
"""Interpolation magnifies the members' errors by about so much."""


class GridEngine:
    def __init__(
        self, request: Request, family: Family, loop: Loop, engine_for: Callable[[Request, Loop], MemberEngine]
    ) -> None:
        self._request = request
        self._family = family
        self._loop = loop
        self._solver = MemberSolver(family, request, engine_for)
        self._failure: Failure | None = None
        self._reason = ""
        saved = request.saved
        is_resumed = saved and isinstance(saved.state, GridState) and saved.tol <= loop.budget.tol
        self._state: GridState = saved.state if saved and is_resumed else GridState()
        loop.begin(saved.history.tolist() if saved else [(0.0, 0.0)])

    @property
    def has_given_up(self) -> bool:
        """Where cells could hold the whole problem, they may adapt to what polynomials in the knobs miss."""
        return fits_cells(self._family.statement) and not self._failure and not self._state.error <= ACCURATE

    def run(self) -> Status:
        while not (status := self._ending() or self._loop.interruption()):
            if not self._state.anchors:
                state = self._with_first_member()
            elif not self._state.checks:
                state = self._with_checks()
            else:
                state = self._with_batch()
            if isinstance(state, Failure):
                self._failure = state
                return Status.stalled
            self._state = self._agreed(state)
            self._loop.count(self._energy)
        return status

    def _agreed(self, state: GridState) -> GridState:
        """It is large, so it travels only if the ranks' rounding has differed."""
        digests = self._request.assembler.communicator.gather((state.tol, state.error, crc32(state.sizes.tobytes())))
        return state if len(set(digests)) == 1 else self._loop.agree(state)

    def _ending(self) -> Status | None:
        state, tol = self._state, self._loop.budget.tol
        if len(state.degrees) < 2:
            return None  # one node has no newest terms
        if state.error <= max(tol, _ABOVE_FLOOR * state.floor, SOLVE_ROUNDING):
            is_short_of_tol = state.error > tol and state.tol > max(tol, _TOLS[-1])
            self._reason = "more accurate members would take much longer (tol=0 asks for them)" * is_short_of_tol
            return Status.stalled if is_short_of_tol else Status.converged
        if state.is_idle and state.error < AMPLIFIED_ROUNDING:
            return Status.converged
        if state.is_full:
            self._reason = "polynomials of a higher degree would gain little: the solution isn't smooth in its knobs"
            return Status.stalled
        if state.checks and tol and state.work > worth_in_time(min(state.error, 1.0)):
            self._reason = "more digits would take much longer (tol=0 asks for them)"
            return Status.stalled
        return None

    def _failed(self, place: HostArray, message: str) -> Failure:
        return Failure(self._family.values_at(place), message)

    def _is_affordable(self, tol: float, work: float) -> bool:
        knobs = min(len(self._family.knobs), _ACTIVE_KNOBS)
        return work * (comb(ceil(-_DEGREES_PER_DIGIT * log10(tol)) + knobs, knobs) + _CHECKS) <= MOST_WORK

    def _with_first_member(self) -> GridState | Failure:
        asked = self._loop.budget.tol
        (place,) = SparseGrid.first(len(self._family.knobs)).nodes.T
        tols = sorted({max(tol, asked) for tol in _TOLS}, reverse=True) if asked else [_TOLS[-1]]
        tol, record = tols[0], self._solver.solve(place, None, tols[0], is_judged=True)
        least_work = work = record.work
        for smaller in tols[1:]:
            if record.success and not self._is_affordable(smaller, record.work - least_work):
                break
            better = self._solver.solve(place, None, smaller, is_judged=True)
            work += better.work
            is_wanted = self._is_affordable(smaller, better.work) or better.work <= _NEARLY_FREE * least_work
            if record.success and not (better.success and is_wanted):
                break
            tol, record = smaller, better
        if not record.success:
            return self._failed(place, record.message)
        state = GridState(tol, _BELOW_TOL * tol, (_anchor(place, record),), route=record.route, work=work)
        if isinstance(estimate := record.settled().estimate, Estimate):
            reference = Approximation.of(self._solver.parts_of(estimate.reference))
            state = state._replace(better=reference, floor=max(state.floor, estimate.relative))
        return self._begun(state, record.energy)

    def _begun(self, state: GridState, energy: float) -> GridState:
        """Return it with the first node alone, on skeletons that suit all its anchors."""
        first, *checks = (self._solver.parts_of(anchor.discretisation.approximation) for anchor in state.anchors)
        skeletons = skeletons_for(self._family, [first, *checks], state.floor)
        samples = [np.array(list(map(one.samples_of, parts))) for one, *parts in zip(skeletons, *checks, strict=True)]
        state = state._replace(skeletons=skeletons, energies=np.zeros(0), checks=tuple(samples) if checks else ())
        members = Members(np.zeros(1, dtype=np.intp), [(model, theta[None]) for model, theta in first], energy)
        return state.with_batch(SparseGrid.first(len(self._family.knobs)), [Share.of(skeletons, [members], 0.0)])

    def _turns(self, count: int) -> Indices:
        """Return this rank's places in a batch."""
        communicator = self._request.assembler.communicator
        return np.arange(communicator.rank, count, communicator.size)

    def _with_checks(self) -> GridState | Failure:
        """They lie in a Latin hypercube, so that each knob is tried all over its range."""
        state, rng = self._state, Stream.FRESH_POINTS.random(self._request.seed)
        strata = rng.permuted(np.tile(np.arange(_CHECKS), (len(self._family.knobs), 1)), axis=1).T
        places, own = 2 * (strata + rng.uniform(size=strata.shape)) / _CHECKS - 1, {}
        for index in self._turns(_CHECKS):
            record = self._solver.solve(places[index], state.anchors[0], state.tol, is_judged=True)
            found = _anchor(places[index], record) if record.success else self._failed(places[index], record.message)
            own[index] = found, record.work
        every = ChainMap(*self._request.assembler.communicator.gather(own))
        checks, works = zip(*(every[index] for index in range(_CHECKS)), strict=True)
        if failures := [check for check in checks if isinstance(check, Failure)]:
            return failures[0]
        state = state._replace(anchors=(*state.anchors, *checks), work=state.work + sum(works))
        return self._begun(state, state.energies[0])

    def _with_batch(self) -> GridState | Failure:
        state, count = self._state, self._state.grid.count
        affordable = _WORK_OF_BATCH * (count + _CHECKS) / state.work
        grid = state.grid.grown(state.sizes.max(axis=0), max(int(min(_GROWTH * count, affordable)), _LEAST_BATCH))
        if not len(places := grid.nodes.T[count:]):
            return state._replace(is_full=True)
        shares = self._request.assembler.communicator.gather(self._share_of(places))
        if failures := [share for share in shares if isinstance(share, Failure)]:
            return failures[0]
        return state.with_batch(grid, [share for share in shares if isinstance(share, Share)])

    def _share_of(self, places: HostArray) -> Share | Failure | None:
        state, turns = self._state, self._turns(len(places))
        if not len(turns):
            return None
        batch, work = self._solver.members(places[turns], state.anchors, state.tol)
        batch = [members._replace(indices=turns[members.indices]) for members in batch]
        if batch[-1].failure:
            return self._failed(places[batch[-1].indices[0]], batch[-1].failure)
        return Share.of(state.skeletons, batch, work)

    @property
    def _energy(self) -> float:
        """That of an `Energy` over all the knobs. The members meet their equations, so there the error stands in."""
        state = self._state
        if self._family.statement.energies and state.anchors:
            volume = np.prod(np.ptp(list(self._family.knobs.values()), axis=1))
            return float(volume * state.grid.weights() @ state.energies)
        return min(state.error, 1.0) ** 2 / 2

    def snapshot(self) -> Callable[[], Approximation]:
        return partial(self._state.approximation, self._family)

    def standing(self) -> tuple[str, None]:
        return f"{len(self._state.degrees):,} nodes, error {self._state.error:.1e}", None

    def draft(self) -> Record:
        state, request = self._state, self._request
        discretisation = first_discretisation(request.statement, state.approximation(self._family), request.seed)
        return request.record(discretisation, self._energy, state.route, self._loop, state)

    def diagnosed(self, status: Status) -> tuple[Record, None]:
        if self._failure:
            return on_failure(self.draft(), self._request, status, self._failure), None
        return judged(self.draft(), self._request, self._family, self._solver, status, self._reason), None


def _anchor(place: HostArray, record: Record) -> Anchor:
    assert record.discretisation
    return Anchor(place, record.discretisation, record.point is not None)
