"""One window of partial differential equations: solve, judge, and then accept it, or try other cells."""

from collections.abc import Sequence

import numpy as np

from .._backend import HOST, HostArray
from .._discretisation import Probe, Program
from .._geometry import Mesh
from .._settings import Implicit, Marching, Remeshing
from .concessions import prepared, refined
from .evolution import Evolution
from .front import Attempt, Concessions, Front, Inputs, Sizes, Span, Window, is_resolved
from .implicit import Iterate, Step
from .judgement import Judgement
from .pointwise import Pointwise
from .radau import Collocation
from .regions import Region
from .space import Space
from .states import first_meshes, initial_state, least_variation, transferred, variations


class Distributed:
    def __init__(self, evolution: Evolution, regions: Sequence[Region], inputs: Inputs, count: int) -> None:
        self._count = count
        self._evolution, self._regions, self._tol = evolution, regions, inputs.attainable_tol * Remeshing.over_tol
        self._inputs = inputs._replace(tol=self._tol)
        self._compiled: dict[Program, Pointwise] = {}
        self._last: Space | None = None

    def _space(self, meshes: tuple[Mesh, ...]) -> Space:
        if self._last is None or self._last.meshes != meshes:
            self._last = None  # so that two are never held at once
            self._last = Space(self._evolution, meshes, self._compiled)
        return self._last

    def _step(self, front: Front, length: float, times: np.ndarray) -> Step | None:
        space = self._space(front.meshes)
        rule = Collocation(self._count, space.orders, length)
        return Step.at(space, rule, front, times, self._inputs.parameters)

    def first(self) -> Front:
        evolution, (meshes, level) = self._evolution, first_meshes(self._evolution, self._regions, self._inputs)
        state, space = initial_state(evolution, self._regions, meshes, self._inputs), self._space(meshes)
        sizes = variations(space, state[:1, space.orders, np.arange(len(space.orders))], least_variation(self._tol))
        if not (sizes > 0).all():
            probed = Probe(evolution.statement, HOST).sizes({})
            sizes = np.where(sizes > 0, sizes, [probed[field][1] for field in evolution.fields])
        conceded = Concessions(level * (level > self._tol))
        return self._conforming(Front(evolution.start, meshes, state, Sizes.first(sizes), conceded))

    def _moved(self, front: Front, meshes: tuple[Mesh, ...], conceded: Concessions) -> Front:
        if meshes == front.meshes:
            return front._replace(concessions=conceded)
        if front.time == self._evolution.start:
            state = initial_state(self._evolution, self._regions, meshes, self._inputs)
        else:
            state = transferred(self._regions, front.state, front.meshes, meshes)
        return self._conforming(front._replace(meshes=meshes, state=state, concessions=conceded))

    def _conforming(self, front: Front) -> Front:
        """With the nearest fields that meet their seams and conditions, where a jump in them would act as a blow."""
        evolution, state = self._evolution, front.state.copy()
        instant = Implicit.instant * (evolution.end - evolution.start)
        times = np.full(self._count, front.time)
        if evolution.order > 1 and (step := self._step(front, instant, times)):
            state[0, step.space.orders, np.arange(state.shape[-1])] -= step.nonconformity()
        return front._replace(state=state)

    def carried(self, front: Front | None, meshes: tuple[Mesh, ...], levels: HostArray) -> Front:
        space = self._space(meshes)
        sizes = variations(space, levels[space.orders, :, np.arange(len(space.orders))].T, least_variation(self._tol))
        front = front or Front(self._evolution.start, (), levels, Sizes.first(np.ones(len(sizes))))
        floored = np.maximum(sizes, Marching.fading * front.sizes.peaks)
        known = Sizes.first(np.where(floored > 0, floored, front.sizes.last))
        known = known._replace(peaks=np.maximum(sizes, front.sizes.peaks))
        return self._moved(front._replace(sizes=known), meshes, front.concessions)

    def correction(
        self, front: Front, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray | None:
        start = front._replace(state=front.state * rule.is_carried)
        step = Step.at(self._space(front.meshes), rule, start, times, self._inputs.parameters)
        return step.correction(levels, change) if step else None

    def lacks_conditions(self, meshes: tuple[Mesh, ...], sizes: HostArray) -> bool:
        """On one cell, over a time in which the terms in space are a match for those in time."""
        evolution, state = self._evolution, initial_state(self._evolution, self._regions, meshes, self._inputs)
        front, length = Front(evolution.start, meshes, state, Sizes.first(sizes)), evolution.end - evolution.start
        for _ in range(2):
            if not (step := self._step(front, length, np.full(self._count, evolution.start))):
                return False
            excess = max(float(own.max()) for own in step.scales.stiffness.values()) - 1
            length /= (excess or 1.0) ** (1 / evolution.order)
        return bool(step and step.has_free_mode())

    def attempt(self, front: Front, span: Span) -> Attempt:
        """Most tries at an onset fail, so there a rough solution is judged first, for errors well above its own."""
        is_shock = front.is_steep and span.share < Remeshing.shock * span.age and not self._evolution.is_linear
        if is_shock or not (step := self._step(front, span.end - front.time, span.times[1:])):
            return Attempt(front)
        to_size, to_windows, past, *_ = front.concessions
        tol, iterate = max(self._tol, Implicit.below_cells * max(to_size, to_windows, past)), step.start
        is_guessed, found = self._evolution.is_guessed(front.time), None
        for own, least in [(Implicit.rough, Remeshing.roughest)] * (span.is_onset and tol < Implicit.rough) + [
            (tol, 0.0)
        ]:
            if not (solved := step.newton(iterate, own, is_guessed)):
                return Attempt(front)
            if not found or solved.highest is not iterate.highest:
                iterate, found = solved, Judgement(self._regions, front, span, step, solved, self._tol)
            again = front._replace(sizes=found.sizes)
            if not (is_resolved(found.excess) or span.is_shortest or found.tail < least):
                return Attempt(again, found.excess)
            if front.rounds < Remeshing.most_rounds[span.is_onset] and (found.error > least or not least):
                meshes, conceded = refined(front, found, least * Remeshing.margin, self._tol)
                again = self._moved(again._replace(rounds=front.rounds + 1), meshes, conceded)
                if meshes != front.meshes or found.overrated > Implicit.overrated:
                    return Attempt(again, np.minimum(found.excess, 1.0))
        assert found
        return self._accepted(again, span, step, iterate, found)

    def _accepted(self, front: Front, span: Span, step: Step, iterate: Iterate, found: Judgement) -> Attempt:
        pairs = zip(front.state[1:], self._inputs.parameters, strict=True)
        varied = [step.sensitivity(state, parameter, self._tol) for state, parameter in pairs]
        states, series = step.rule.concluded(front.state, [iterate.highest, *varied], self._evolution.is_implicit)
        window = Window(
            front.time, span.end, front.meshes, series, span.share * max(found.plain_error, found.tail) ** 2 / 2
        )
        front = front._replace(time=span.end, state=states, sizes=found.sizes_after(series[0]), rounds=0)
        if span.end != self._evolution.end:
            front = self._moved(front, *prepared(self._evolution, front, span, found, self._tol))
        return Attempt(front, found.excess, window)
