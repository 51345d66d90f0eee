"""One window of partial differential equations: solve, judge, and then accept it, or try other cells."""

from collections.abc import Sequence

import numpy as np

from .._assembly.scaling import Probe
from .._backend import HOST, HostArray
from .._cells.refinement import Refiner
from .._geometry import Mesh
from .evolution import Evolution
from .implicit import ROUGH_NEWTON_TOL, EvaluatedWindow, ImplicitStep, Iterate, shift_of
from .matrix import EulerMatrix
from .newton import converged
from .radau import Collocation
from .relaxation import charged, for_another_try, for_next_window
from .remeshing import AIM_BELOW
from .rows import SpatialRows
from .states import first_meshes, initial_state, least_variation, remeshed, variations
from .survey import SpaceSurvey
from .window import (
    FieldSizes,
    Inputs,
    MatrixOrigin,
    RelaxedTolerances,
    Span,
    Window,
    WindowAttempt,
    WindowStart,
    is_resolved,
)
from .window_errors import FADING, OVERRATED, ROUGHEST, WindowErrors

_OVER_TOL = 10
"""The last coefficients may exceed `tol` by this factor, as the error at a window's end is far below them."""
_INSTANT = 1e-30
"""A window of this share of the whole time changes the fields only to meet their conditions."""
_SHOCK = 1e-5
"""A window under this share of the time so far, beside a very thin cell, has met a shock."""
_BELOW_CELLS = 1e-4
"""Newton's tolerance over a relaxed one, as its errors add up, and don't fade as those of thin cells do."""


class Distributed:
    """Only `first` and `attempt` need the `surveys`."""

    precision: np.dtype = np.dtype(float)

    def __init__(self, evolution: Evolution, inputs: Inputs, count: int, surveys: Sequence[SpaceSurvey] = ()) -> None:
        self._evolution = evolution
        self._count = count
        self._surveys = surveys
        self._tol = inputs.attainable_tol * _OVER_TOL
        self._inputs = inputs._replace(tol=self._tol)
        self._last: SpatialRows | None = None
        self._kept: tuple[MatrixOrigin, EulerMatrix] | None = None
        self._refiner = Refiner()
        """That of the window that is being tried."""

    def _space(self, meshes: tuple[Mesh, ...]) -> SpatialRows:
        if self._last is None or self._last.meshes != meshes:
            self._last = self._kept = None  # so that two are never held at once
            self._last = SpatialRows(self._evolution, meshes, self._inputs.backend)
        return self._last

    def _equations(self, meshes: tuple[Mesh, ...], origin: MatrixOrigin) -> EvaluatedWindow | None:
        space = self._space(meshes)
        rule = Collocation(self._count, space.orders, origin.length)
        return EvaluatedWindow.at(space, rule, origin.state, origin.times, self._inputs.parameters)

    def _matrix_from(self, meshes: tuple[Mesh, ...], origin: MatrixOrigin) -> EulerMatrix:
        if not (self._kept and self._kept[0].is_same(origin)):
            self._kept = None
            window = self._equations(meshes, origin)
            assert window
            self._kept = origin, window.matrix(origin.sizes)
        return self._kept[1]

    def _step(
        self, start: WindowStart, length: float, times: HostArray, earlier: MatrixOrigin | None = None
    ) -> ImplicitStep | None:
        """Return None if the equations are not finite at the start. An `earlier` matrix is used if it still serves."""
        own = MatrixOrigin(start.state[0], length, times, start.sizes.last)
        window = self._equations(start.meshes, own)
        if not window:
            return None
        is_worth_keeping = self._evolution.dimension > 1  # on an interval, factoring costs next to nothing
        matrix = self._matrix_from(start.meshes, earlier) if earlier and is_worth_keeping else None
        if matrix and matrix.serves(window.equations, shift_of(window.rule), own.sizes):
            return ImplicitStep(window, matrix)
        matrix = self._kept = None  # so that two are never held at once
        self._kept = own, window.matrix(own.sizes)
        return ImplicitStep(window, self._kept[1])

    def _last_origin(self, meshes: tuple[Mesh, ...]) -> MatrixOrigin | None:
        """Return that of the last step's matrix, if it was on these meshes."""
        is_on_meshes = self._last is not None and self._last.meshes == meshes
        return self._kept[0] if self._kept and is_on_meshes else None

    def first(self) -> WindowStart:
        evolution = self._evolution
        meshes, level = first_meshes(evolution, self._surveys, self._inputs)
        state = initial_state(evolution, meshes, self._inputs)
        space = self._space(meshes)
        sizes = variations(space, state[:1, space.orders, np.arange(len(space.orders))], least_variation(self._tol))
        if not (sizes > 0).all():
            expected = Probe(evolution.statement, HOST).sizes({})
            sizes = np.where(sizes > 0, sizes, [expected[field][1] for field in evolution.fields])
        relaxed = RelaxedTolerances(to_size=level if level > self._tol else 0.0)
        return self._conforming(WindowStart(evolution.start, meshes, state, FieldSizes.first(sizes), relaxed))

    def _moved(self, start: WindowStart, meshes: tuple[Mesh, ...], relaxed: RelaxedTolerances) -> WindowStart:
        start = start._replace(relaxed=relaxed)
        if meshes == start.meshes:
            return start
        if start.time == self._evolution.start:
            state = initial_state(self._evolution, meshes, self._inputs)
        else:
            state = remeshed(self._evolution, start.state, start.meshes, meshes)
        return self._conforming(start._replace(meshes=meshes, state=state, origin=None))

    def _conforming(self, start: WindowStart) -> WindowStart:
        """Return it with the nearest fields that meet all their conditions, where a jump would act as a blow."""
        evolution, state = self._evolution, start.state.copy()
        instant = _INSTANT * (evolution.end - evolution.start)
        feels_blows = evolution.order > 1 or evolution.has_constraints
        if feels_blows and (step := self._step(start, instant, np.full(self._count, start.time))):
            orders = step.space.orders
            state[0, orders, np.arange(len(orders))] -= (orders > 0) * step.nonconformity()
        return start._replace(state=state)

    def carried(self, start: WindowStart | None, meshes: tuple[Mesh, ...], levels: HostArray) -> WindowStart:
        space = self._space(meshes)
        sizes = variations(space, levels[space.orders, :, np.arange(len(space.orders))].T, least_variation(self._tol))
        start = start or WindowStart(self._evolution.start, (), levels, FieldSizes.first(np.ones(len(sizes))))
        floored = np.maximum(sizes, FADING * start.sizes.peaks)
        known = FieldSizes.first(np.where(floored > 0, floored, start.sizes.last))
        known = known._replace(peaks=np.maximum(sizes, start.sizes.peaks))
        return self._moved(start._replace(sizes=known), meshes, start.relaxed)

    def correction(
        self, start: WindowStart, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray | None:
        start = start._replace(state=start.state * rule.is_carried)
        step = self._step(start, rule.length, times, self._last_origin(start.meshes))
        return step.correction(levels, change) if step else None

    def lacks_conditions(self, meshes: tuple[Mesh, ...], sizes: HostArray) -> bool:
        """Look for a free mode on one cell, over a time in which the terms in space are a match for those in time."""
        evolution = self._evolution
        state = initial_state(evolution, meshes, self._inputs)
        # The fields stand still, as their first speeds would take them anywhere in so long a time.
        is_value = np.arange(state.shape[1])[:, None] == self._space(meshes).orders
        start = WindowStart(evolution.start, meshes, state * is_value, FieldSizes.first(sizes))
        length, times = evolution.end - evolution.start, np.full(self._count, evolution.start)
        whole = self._step(start, length, times)
        if not whole:
            return False
        excess = max(float(stiffness.max()) for stiffness in whole.scales.stiffness.values()) - 1
        balanced = self._step(start, length / (excess or 1.0) ** (1 / evolution.order), times)
        return bool(balanced and balanced.has_free_mode())

    def attempt(self, start: WindowStart, span: Span) -> WindowAttempt:
        refiner, self._refiner = self._refiner, Refiner()  # unless the same window is to be tried on other cells
        start = start._replace(relaxed=charged(self._evolution, start))
        is_shock = start.is_steep and span.share < _SHOCK * span.age and not self._evolution.is_linear
        step = None if is_shock else self._step(start, span.end - start.time, span.times[1:], start.origin)
        if not step:
            return WindowAttempt(start)
        start = start._replace(origin=self._last_origin(start.meshes))

        relaxed = start.relaxed
        tol = max(self._tol, _BELOW_CELLS * max(relaxed.to_size, relaxed.to_windows, relaxed.past))
        passes = [(tol, 0.0)]
        if span.is_onset and tol < ROUGH_NEWTON_TOL:
            # Most tries at an onset fail, so a rough solution is judged first, for errors well above its own.
            passes.insert(0, (ROUGH_NEWTON_TOL, ROUGHEST))

        is_guessed = self._evolution.is_guessed(start.time)
        iterate, found = step.first_iterate, None
        for newton_tol, least_error in passes:
            solved = converged(step.iterations(iterate, newton_tol), is_guessed, self._evolution.is_linear)
            if not solved:
                return WindowAttempt(start)
            if not found or solved.highest is not iterate.highest:
                iterate, found = solved, WindowErrors(self._surveys, start, span, step, solved, self._tol)
            again = start._replace(sizes=found.sizes)
            if not (is_resolved(found.excess) or span.is_shortest or found.tail < least_error):
                return WindowAttempt(again, found.excess)

            is_idle = refiner.after(found.error).is_idle(found.error)
            if not is_idle and (found.error > least_error or not least_error):
                meshes, relaxed = for_another_try(start, found, least_error * AIM_BELOW, self._tol)
                again = self._moved(again, meshes, relaxed)
                if meshes != start.meshes or found.overrated > OVERRATED:
                    self._refiner = refiner.after(found.error)
                    return WindowAttempt(again, np.minimum(found.excess, 1.0))
        assert found
        return self._accepted(again, span, step, iterate, found)

    def _accepted(
        self, start: WindowStart, span: Span, step: ImplicitStep, iterate: Iterate, found: WindowErrors
    ) -> WindowAttempt:
        derivatives = zip(start.state[1:], self._inputs.parameters, strict=True)
        sensitivities = [step.sensitivity(state, parameter, self._tol) for state, parameter in derivatives]
        states, series = step.rule.concluded(
            start.state, [iterate.highest, *sensitivities], self._evolution.is_implicit
        )
        energy = span.share * max(found.plain_error, found.tail) ** 2 / 2
        window = Window(start.time, span.end, start.meshes, series, energy)

        following = start._replace(time=span.end, state=states, sizes=found.sizes_after(series[0]))
        if span.end != self._evolution.end:
            following = self._moved(following, *for_next_window(self._evolution, following, span, found, self._tol))
        return WindowAttempt(following, found.excess, window)
