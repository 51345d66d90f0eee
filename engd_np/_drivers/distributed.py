"""One window of partial differential equations: is it resolved in time and in space, and what cells come next?

Errors are L² norms in space, relative to each field's variation in the window. Soon after an onset, where data
may clash, the tolerance in time and in thin cells is larger by the whole time over the time since then.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import EPS, HOST, HostArray
from .._discretisation import Probe, Program
from .._geometry import Mesh
from .._settings import Implicit, Marching, Remeshing
from .evolution import Evolution
from .front import Attempt, Concessions, Front, Inputs, Sizes, Span, Window, is_resolved
from .implicit import Step, shift_of
from .linearised import Bound
from .pointwise import Pointwise
from .radau import Collocation
from .regions import Region
from .remeshing import Resolution, affordable, size_of, worth
from .row_scales import RowScales
from .space import Space
from .states import first_meshes, initial_state, transferred, variation

DEBUG = 0


class _Judgement(NamedTuple):
    tails: HostArray
    """The size of each degree in time."""
    resolutions: list[Resolution]
    floor: float
    """The tolerance, or more for rounding or for what has been conceded but to the meshes' size."""

    @property
    def error(self) -> float:
        return max(own.error for own in self.resolutions)

    @property
    def plain_error(self) -> float:
        return max(own.plain_error for own in self.resolutions)


class Distributed:
    def __init__(self, evolution: Evolution, regions: Sequence[Region], inputs: Inputs) -> None:
        self._evolution, self._regions, self._count = evolution, regions, Marching.nodes[evolution.dimension]
        self._tol = inputs.tol * Remeshing.over_tol
        self._inputs, self._least_variation = inputs._replace(tol=self._tol), Remeshing.level * EPS / self._tol
        self._compiled: dict[Program, Pointwise] = {}
        self._last: Space | None = None

    def _space(self, meshes: tuple[Mesh, ...]) -> Space:
        if self._last is None or self._last.meshes != meshes:
            self._last = None  # so that two are never held at once
            self._last = Space(self._evolution, meshes, self._compiled)
        return self._last

    def _variations(self, space: Space, values: HostArray, least: float) -> HostArray:
        pairs = zip(space.projections, space.layout.spans, strict=True)
        return np.array([variation(projection, values[:, span], least) for projection, span in pairs])

    def first(self) -> Front:
        evolution, regions, least = self._evolution, self._regions, self._least_variation
        meshes, level = first_meshes(evolution, regions, self._inputs, least)
        state, space = initial_state(evolution, regions, meshes, self._inputs), self._space(meshes)
        sizes = self._variations(space, state[0, space.orders, np.arange(len(space.orders))][None], least)
        if not (sizes > 0).all():
            probed = Probe(evolution.statement, HOST).sizes({})
            sizes = np.where(sizes > 0, sizes, [probed[field][1] for field in evolution.fields])
        return self._conforming(
            Front(evolution.start, meshes, state, Sizes.first(sizes), Concessions(level * (level > self._tol)))
        )

    def _moved(self, front: Front, meshes: tuple[Mesh, ...]) -> Front:
        if front.time == self._evolution.start:
            state = initial_state(self._evolution, self._regions, meshes, self._inputs)
        else:
            state = transferred(self._regions, front.state, front.meshes, self._space(meshes))
        return self._conforming(front._replace(meshes=meshes, state=state))

    def _conforming(self, front: Front) -> Front:
        """With the nearest fields that meet their seams and conditions, where a jump in them would act as a blow."""
        evolution, space, state = self._evolution, self._space(front.meshes), front.state.copy()
        if evolution.order < 2:
            return front
        rule = Collocation(self._count, space.orders, Implicit.instant * (evolution.end - evolution.start))
        equations = [Bound(space, own, np.array([front.time]), self._inputs.parameters) for own in space.rows]
        rows = [own.evaluate(state[0][:, None]) for own in equations]
        if all(np.isfinite(own).all() for own in rows):
            step = Step(space, rule, equations, RowScales(space, equations, shift_of(rule), front.sizes.last))
            misses = [
                own * all(leaf.depth for leaf in one.leaves.values()) * (not one.is_inner)
                for own, one in zip(rows, space.rows, strict=True)
            ]
            state[0, space.orders, np.arange(len(space.orders))] -= step.frozen_solve(misses)[0]
        return front._replace(state=state)

    def _measured(self, front: Front, span: Span, rule: Collocation, values: HostArray) -> Sizes:
        """A field that starts level looks the same in every window, so it is held to its size in the longest."""
        space, (last, floors, peaks, changes) = self._space(front.meshes), front.sizes
        sizes = self._variations(space, values, self._least_variation)
        if span.is_onset:
            before = self._variations(space, rule.of_fields(front.state[0][:, None]), 0.0)
            floors = np.where((floors == 0) & (before < Marching.rough * sizes), sizes, floors)
        floored = np.max([sizes, floors, Marching.fading * peaks], axis=0)
        return Sizes(np.where(floored > 0, floored, last), floors, peaks, changes)

    def _lenience(self, span: Span) -> float:
        return max(1.0, min(1 / span.age, Remeshing.roughest / self._tol))

    def _resolutions(
        self, space: Space, values: HostArray, scales: RowScales, rows: Sequence[HostArray], lenience: float
    ) -> list[Resolution]:
        squares = {mesh: np.zeros(len(mesh)) for mesh in space.meshes}
        for own, residual, sizes in zip(space.rows, rows, scales.sizes, strict=True):
            for mesh, leaf in {space.projections[leaf.field].mesh: leaf for leaf in own.leaves.values()}.items():
                squares[mesh] += np.bincount(leaf.sample.cells, own.rule.mean * (residual[-1] / sizes) ** 2, len(mesh))
        found, nodes = [], [self._count // 3, 2 * self._count // 3, -1]
        for region, mesh in zip(self._regions, space.meshes, strict=True):
            thetas = np.concatenate([values[nodes, space.layout.spans[place]] for place in region.members])
            units = np.repeat([scales.units[place] for place in region.members], len(nodes), axis=0) * len(nodes) ** 0.5
            projection = space.projections[region.members[0]]
            found.append(Resolution(region, projection, thetas, units, np.sqrt(squares[mesh]), lenience))
        return found

    def _tolerance_in_time(self, front: Front, span: Span, found: _Judgement) -> float:
        """No finer than the cells. At an onset, data that clash leave a tail as large as the cells' in any window."""
        clash, lenience = Remeshing.clash * found.plain_error, self._lenience(span)
        conceded = min(clash, Remeshing.in_time * front.concessions.to_size * lenience)
        at_onset = min(clash, Remeshing.onset * found.plain_error / span.age**0.5) if span.is_onset else 0.0
        return max(found.floor, self._tol * lenience, conceded, at_onset)

    def attempt(self, front: Front, span: Span) -> Attempt:
        space, (to_size, to_windows, past, *_) = self._space(front.meshes), front.concessions
        is_steep = (
            min(mesh.shares.min() for mesh in front.meshes) < Remeshing.thinnest and not self._evolution.is_linear
        )
        if is_steep and span.share < Remeshing.shock * span.age:  # beyond a shock, no strong solution is to be had
            return Attempt(front)
        rule = Collocation(self._count, space.orders, span.end - front.time)
        equations = [Bound(space, own, span.times[1:], self._inputs.parameters) for own in space.rows]
        taylor = rule.taylor(front.state[0])
        rows = [own.evaluate(taylor) for own in equations]
        if not all(np.isfinite(own).all() for own in rows):
            return Attempt(front)
        assumed = RowScales(space, equations, shift_of(rule), front.sizes.last)
        step, tol = (
            Step(space, rule, equations, assumed),
            max(self._tol, Implicit.below_cells * max(to_size, to_windows)),
        )
        if not (
            solved := step.newton(taylor, rows, tol, front.time == self._evolution.start and not space.orders.all())
        ):
            if DEBUG:
                print(f"t={front.time:.3e} h={rule.length:.1e} n={space.layout.size} FAILED")
            return Attempt(front)
        highest, rows, noise = solved

        values = rule.of_fields(taylor + rule.integrals @ highest)
        front = front._replace(sizes=self._measured(front, span, rule, values))
        scales = RowScales(space, equations, shift_of(rule), front.sizes.last)
        overrated = max(float(np.median(old / new)) for old, new in zip(assumed.units, scales.units, strict=True))
        floor = max(
            self._tol, to_windows, Remeshing.below_past * past, noise * np.clip(overrated, 1, Implicit.overrated)
        )
        tails = space.norms(rule.of_fields(rule.spectra(rule.series(front.state[0], highest))), scales.units).max(
            axis=0
        )
        if not span.is_onset:  # the start may be off by what other cells have lost, and no shorter window mends that
            tails = min(
                tails,
                space.norms(rule.spectrum_at_nodes(values), scales.units).max(axis=0),
                key=lambda own: own[-2:].max(),
            )
        found = _Judgement(tails, self._resolutions(space, values, scales, rows, self._lenience(span)), floor)
        excess = tails / self._tolerance_in_time(front, span, found)
        if DEBUG:
            print(
                f"t={front.time:.3e} h={rule.length:.1e} n={space.layout.size} cells={[len(m) for m in space.meshes]} time={tails[-2:].max():.1e} excess={excess[-2:].max():.1e} space={found.error:.1e} plain={found.plain_error:.0e} floor={floor:.0e} att={to_size:.0e} noise={noise:.0e} over={overrated:.0e}"
            )
        if not (is_resolved(excess) or span.is_shortest):
            return Attempt(front, excess)
        if front.rounds < Remeshing.most_rounds[span.is_onset]:
            front = front._replace(rounds=front.rounds + 1)
            if overrated > Implicit.overrated:  # Newton's steps stopped too soon for so small a field
                return Attempt(front, excess)
            if (front := self._refined(front, found)).meshes != space.meshes:
                return Attempt(front, excess)

        varied = [
            step.sensitivity(rule.taylor(state), one, tol)
            for state, one in zip(front.state[1:], self._inputs.parameters, strict=True)
        ]
        states, series = rule.concluded(front.state, [highest, *varied])
        indicator = max(found.plain_error, float(tails[-2:].max()))
        window = Window(front.time, span.end, front.meshes, series, span.share * indicator**2 / 2)
        (last, floors, peaks, _), sizes = front.sizes, self._variations(space, values, self._least_variation)
        changes = [
            float(np.sqrt(own / unit**2).max())
            for own, unit in zip(space.mean_squares(series[0, 1]), scales.units, strict=True)
        ]
        after = Sizes(
            last, np.where(sizes > Marching.reached * floors, 0.0, floors), np.maximum(peaks, sizes), np.array(changes)
        )
        front = front._replace(time=span.end, state=states, sizes=after, rounds=0)
        return Attempt(front if span.end == self._evolution.end else self._prepared(front, span, found), excess, window)

    def _refined(self, front: Front, found: _Judgement) -> Front:
        """On finer meshes if they are needed and affordable."""
        if not found.error > (least := max(found.floor, front.concessions.to_size)):
            return front
        meshes, level = affordable(found.resolutions, least, self._tol, False)
        front = front._replace(concessions=front.concessions._replace(to_size=level * (level > found.floor)))
        return self._moved(front, meshes) if found.error > level and meshes != front.meshes else front

    def _conceded_to_windows(self, front: Front, span: Span, found: _Judgement) -> Concessions:
        """Where the degrees in time hardly fall off and the windows keep their length, each digit multiplies the work."""
        tail, now, dimension = found.tails[-2:].max(), front.concessions, self._evolution.dimension
        seconds = (Remeshing.per_window + Remeshing.per_coefficient[dimension] * front.state.shape[-1]) / span.share
        is_rough = (
            found.tails[self._count // 2 :].max() < Remeshing.flat * tail and span.age > Remeshing.settled * span.share
        )
        now = (
            now._replace(rough=now.rough + 1)
            if is_rough and span.share > now.share / 2
            else now._replace(rough=0, share=span.share)
        )
        if (
            now.rough >= Remeshing.settled
            and self._tol > Remeshing.unlimited
            and seconds > worth(found.floor, Remeshing.seconds)
        ):
            return now._replace(
                to_windows=min(max(found.floor, tail) * Remeshing.step, Remeshing.roughest), rough=Remeshing.settled - 2
            )
        is_cheap = now.to_windows and seconds * Remeshing.step < worth(now.to_windows, Remeshing.seconds)
        return now._replace(to_windows=now.to_windows / Remeshing.step) if is_cheap else now

    def _prepared(self, front: Front, span: Span, found: _Judgement) -> Front:
        """On the meshes for the next window, unless they would gain little."""
        (to_size, _, past, *_), error = front.concessions, found.error
        least = max(found.floor, min(to_size, error) / Remeshing.step)
        meshes, level = affordable(found.resolutions, least, self._tol, True)
        past = max(past, error * span.age**0.5) if to_size else past
        concessions = self._conceded_to_windows(front, span, found)._replace(
            to_size=level * (level > found.floor), past=past
        )
        front = front._replace(concessions=concessions)
        is_smaller = size_of(found.resolutions, meshes) < Remeshing.worthwhile * front.state.shape[-1]
        return self._moved(front, meshes) if is_smaller or error > Remeshing.hysteresis * level else front
