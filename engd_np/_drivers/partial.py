"""One window of partial differential equations: Newton's method, on cells that adapt."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from .._adaptivity import Projection
from .._backend import EPS, HOST, HostArray
from .._discretisation import Probe, Program
from .._geometry import Mesh
from .._language import Field
from .._linalg import Layout
from .._models import Cells
from .._settings import Implicit, Marching, Remeshing
from .evolution import Evolution
from .front import Attempt, Front, Span, Window
from .implicit import Step, shift_of
from .initial import initial_values
from .linearised import Bound
from .pointwise import Pointwise, Values
from .radau import Collocation
from .remeshing import Survey, affordable, region_of, size_of
from .row_scales import RowScales
from .space import Space, samples

DEBUG = False


class Partial:
    """`varied` says whether to carry the derivatives in the parameters."""

    def __init__(
        self, evolution: Evolution, tol: float, parameters: Values, guesses: Mapping[Field, float], varied: bool
    ) -> None:
        self._evolution, self._parameters, self._guesses = evolution, parameters, guesses
        self._tol, self._is_limited = tol * Remeshing.over_tol, tol > 100 * EPS
        self._varied, self.count = list(parameters) * varied, Marching.nodes[evolution.dimension]
        moments = np.linspace(evolution.start, evolution.end, 2 * Remeshing.moments + 1)[1::2].tolist()
        self._regions = [region_of(evolution, space, moments) for space in evolution.groups]
        places = {field: place for place, field in enumerate(evolution.fields)}
        self._members = [[places[field] for field in fields] for fields in evolution.groups.values()]
        self._compiled: dict[Program, Pointwise] = {}
        self._last: Space | None = None
        self._is_linear = not evolution.statement.is_nonlinear

    def _space(self, meshes: tuple[Mesh, ...]) -> Space:
        if self._last is None or self._last.meshes != meshes:
            self._last = None
            self._last = Space(self._evolution, meshes, self._compiled)
        return self._last

    def _joined(self, by_region: Sequence[Sequence[HostArray]]) -> HostArray:
        """The state, from that of each field of each space."""
        found = {
            place: own
            for places, every in zip(self._members, by_region, strict=True)
            for place, own in zip(places, every, strict=True)
        }
        return np.concatenate([found[place] for place in sorted(found)], axis=-1)

    def _initial(self, meshes: tuple[Mesh, ...]) -> tuple[list[Projection], list[HostArray]]:
        """For each space: fields × (1 + parameters) × depths × coefficients."""
        projections, states = [], []
        for region, mesh in zip(self._regions, meshes, strict=True):
            projections.append(projection := Projection.on(region.domain, mesh, Remeshing.data_density[mesh.dimension]))
            points = dict(zip(region.domain._names, projection.points, strict=True))
            values = initial_values(self._evolution, region.domain, points, self._parameters, self._guesses)
            states.append(
                np.apply_along_axis(projection.coefficients, -1, np.moveaxis(values[: 1 + len(self._varied)], 2, 0))
            )
        return projections, states

    def first(self) -> Front:
        """On meshes that resolve the initial values."""
        meshes, level = tuple(region.first for region in self._regions), 0.0
        for rounds in range(Remeshing.first_rounds + 1):
            (projections, states), surveys = self._initial(meshes), []
            for region, projection, state in zip(self._regions, projections, states, strict=True):
                thetas, mesh = state[:, 0].reshape(-1, state.shape[-1]), projection.mesh
                units = np.array([_size(projection, own[None], self._tol) or 1.0 for own in thetas])
                surveys.append(
                    Survey.of(region, projection, thetas, np.outer(units, np.ones(len(mesh))), np.zeros(len(mesh)))
                )
            error = max(own.error for own in surveys)
            if rounds == Remeshing.first_rounds or not error > max(self._tol, level):
                break
            finer, level = affordable(surveys, self._tol, max(self._tol, level), self._is_limited, False)
            if not error > level:
                break
            meshes = finer
        state, space = self._joined(states), self._space(meshes)
        rule = Collocation(self.count, space.orders, 1.0)
        sizes = self._sizes(space, rule.of_fields(state[0][:, None]))
        if not (sizes > 0).all():
            probed = Probe(self._evolution.statement, HOST).sizes({})
            sizes = np.where(sizes > 0, sizes, [probed[field][1] for field in self._evolution.fields])
        return Front(self._evolution.start, meshes, state, sizes, 0 * sizes, 0 * sizes, 0 * sizes, attainable=level)

    def _sizes(self, space: Space, values: HostArray, tol: float = 0) -> HostArray:
        pairs = zip(space.projections, space.layout.spans, strict=True)
        return np.array([_size(projection, values[:, span], tol or self._tol) for projection, span in pairs])

    def _moved(self, front: Front, meshes: tuple[Mesh, ...]) -> Front:
        if front.time == self._evolution.start:
            return front._replace(meshes=meshes, state=self._joined(self._initial(meshes)[1]))
        spans, states = self._space(front.meshes).layout.spans, []
        for members, old, new in zip(self._members, front.meshes, meshes, strict=True):
            state, projection = (
                np.array([front.state[..., spans[place]] for place in members]),
                self._space(meshes).projections[members[0]],
            )
            if new != old:
                values = samples(old, projection.points, [(0,) * old.dimension])[0](state)
                state = np.apply_along_axis(projection.coefficients, -1, values)
            states.append(state)
        return front._replace(meshes=meshes, state=self._joined(states))

    def _newton(
        self,
        step: Step,
        equations: Sequence[Bound],
        rule: Collocation,
        taylor: HostArray,
        rows: list[HostArray],
        tol: float,
        most: int,
    ) -> tuple[HostArray, list[HostArray], float] | None:
        """Y, the equations' values, and the size of their rounding errors."""
        highest, before = np.zeros(taylor.shape[1:]), inf
        for iteration in range(most):
            tested = step.tested(rows)
            norm = float(np.linalg.norm(tested))
            if iteration < 2:
                noise = float(
                    np.linalg.norm(np.concatenate([own.rounding() for own in equations], axis=1) * step.weights)
                )
            wanted = max(tol * rule.count**0.5, noise)
            if DEBUG > 1:
                print("     newton", iteration, f"{norm:.1e} {wanted:.1e} {noise:.1e}")
            if norm <= wanted or before / 2 < norm <= Implicit.stalled * wanted:
                return highest, rows, noise / rule.count**0.5
            if not np.isfinite(norm) or (norm > before / 2 and iteration > 2 and most == Marching.iterations):
                return None
            share = (
                Implicit.linear_share
                if self._is_linear
                else min(Implicit.share, max((norm / before) ** 2, Implicit.least_share) if iteration else 1)
            )
            highest, before = highest - step.solve(tested, max(share * norm, wanted / 2)), norm
            levels = taylor + rule.integrals @ highest
            rows = [own.evaluate(levels) for own in equations]
        return None

    def _surveys(self, space: Space, values: HostArray, scales: RowScales, rows: Sequence[HostArray]) -> list[Survey]:
        squares = {mesh: np.zeros(len(mesh)) for mesh in space.meshes}
        for own, residual, sizes in zip(space.rows, rows, scales.sizes, strict=True):
            for leaf in {space.projections[leaf.field].mesh: leaf for leaf in own.leaves.values()}.values():
                total = squares[space.projections[leaf.field].mesh]
                total += np.bincount(leaf.sample.cells, own.rule.mean * (residual[-1] / sizes) ** 2, len(total))
        surveys, nodes = [], [self.count // 3, 2 * self.count // 3, -1]
        for region, members, mesh in zip(self._regions, self._members, space.meshes, strict=True):
            thetas = np.concatenate([values[nodes, space.layout.spans[place]] for place in members])
            units = np.repeat([scales.units[place] for place in members], len(nodes), axis=0) * len(nodes) ** 0.5
            surveys.append(Survey.of(region, space.projections[members[0]], thetas, units, np.sqrt(squares[mesh])))
        return surveys

    def attempt(self, front: Front, span: Span) -> Attempt:
        space, state = self._space(front.meshes), front.state[0]
        rule, is_first = (
            Collocation(self.count, space.orders, span.end - front.time),
            front.time == self._evolution.start,
        )
        equations, taylor = (
            [Bound(space, own, span.times[1:], self._parameters) for own in space.rows],
            rule.taylor(state),
        )
        rows = [own.evaluate(taylor) for own in equations]
        if not all(np.isfinite(own).all() for own in rows):
            return Attempt(front)
        scales = RowScales(space, equations, shift_of(rule), front.scales)
        step, tol = (
            Step(space, rule, equations, scales),
            max(self._tol, Implicit.below_cells * front.attainable) * Implicit.below_tol,
        )
        found = self._newton(
            step, equations, rule, taylor, rows, tol, 2 * Marching.iterations if is_first else Marching.iterations
        )
        if DEBUG and not found:
            print(f"t={front.time:.3e} h={rule.length:.1e} n={space.layout.size} FAILED")
        if not found:
            return Attempt(front)
        highest, rows, noise = found
        values, assumed = rule.of_fields(taylor + rule.integrals @ highest), scales.units
        sizes = self._sizes(space, values)
        if span.is_onset:
            is_new = (front.floors == 0) & (
                self._sizes(space, rule.of_fields(state[:, None]), 1.0) < Marching.rough * sizes
            )
            front = front._replace(floors=np.where(is_new, sizes, front.floors))
        floored = np.max([sizes, front.floors, Marching.fading * front.peaks], axis=0)
        front = front._replace(scales=np.where(floored > 0, floored, front.scales))
        scales = RowScales(space, equations, shift_of(rule), front.scales)
        overrated = max(float(np.median(old / new)) for old, new in zip(assumed, scales.units, strict=True))
        floor = max(self._tol, Remeshing.below_past * front.past, noise * max(1.0, min(overrated, Implicit.overrated)))
        target, slack = max(floor, min(self._tol * span.slack, Remeshing.roughest)), span.slack * self._is_limited
        squares = space.mean_squares(rule.of_fields(rule.spectra(rule.series(state, highest))))
        tails = np.max(
            [
                np.sqrt(own / unit**2 @ one.mesh.shares.prod(axis=1))
                for own, unit, one in zip(squares, scales.units, space.projections, strict=True)
            ],
            axis=0,
        )
        surveys = self._surveys(space, values, scales, rows)
        error = max(own.error for own in surveys)
        excess = tails / max(
            target,
            min(front.attainable * Remeshing.in_time, error * Remeshing.clash),
            min(Remeshing.clash, Remeshing.onset * span.slack**0.5) * error * span.is_onset,
        )
        if DEBUG:
            print(
                f"t={front.time:.3e} h={rule.length:.1e} n={space.layout.size} cells={[len(m) for m in space.meshes]} time={tails[-2:].max():.1e} excess={excess[-2:].max():.1e} space={error:.1e} target={target:.0e} att={front.attainable:.0e} noise={noise:.0e} over={overrated:.0e}"
            )
        if not (excess[-2:].max() <= 1 or span.is_shortest):
            return Attempt(front, excess)
        may_repeat = front.rounds < Remeshing.most_rounds[span.is_onset]
        if overrated > Implicit.overrated and may_repeat:
            return Attempt(front._replace(rounds=front.rounds + 1), excess)
        if error > max(target, front.attainable) and may_repeat:
            meshes, level = affordable(
                surveys,
                max(target, Remeshing.reduction * error * span.is_onset),
                max(floor, front.attainable),
                slack,
                False,
            )
            front = front._replace(attainable=level, rounds=front.rounds + 1)
            if error > max(target, level) and meshes != front.meshes:
                return Attempt(self._moved(front, meshes), excess)
        every = [highest]
        for parameter, own in zip(self._varied, front.state[1:], strict=True):
            changes = zip(step.response(rule.taylor(own)), equations, strict=True)
            tested = step.tested([change + equation.slope_in(parameter) for change, equation in changes])
            every.append(step.solve(-tested, Implicit.sensitivity * float(np.linalg.norm(tested))))
        states, series = rule.concluded(front.state, every)
        window = Window(front.time, span.end, front.meshes, series, max(error, tails[-2:].max()) ** 2 / span.slack / 2)
        floors, peaks = (
            np.where(sizes > Marching.reached * front.floors, 0.0, front.floors),
            np.maximum(front.peaks, sizes),
        )
        front = front._replace(time=span.end, state=states, floors=floors, peaks=peaks, rounds=0)
        front = front._replace(
            changes=np.sqrt(
                [
                    (own / unit**2).max()
                    for own, unit in zip(space.mean_squares(series[0, 1]), scales.units, strict=True)
                ]
            )
        )
        front = front._replace(past=max(front.past, error / span.slack**0.5 * (front.attainable > 0)))
        if span.end != self._evolution.end:
            least = max(floor, min(front.attainable, error) / Remeshing.step)
            meshes, level = affordable(surveys, target, least, slack, True)
            front = front._replace(attainable=level)
            is_smaller = size_of(surveys, meshes) < Remeshing.worthwhile * space.layout.size
            if is_smaller or error > Remeshing.margin**0.5 * max(target, level):
                front = self._moved(front, meshes)
        return Attempt(front, excess, window)


def _size(projection: Projection, values: HostArray, tol: float) -> float:
    """A field's root mean square about its mean, but no less than what rounding leaves of its level."""
    mesh, starts = projection.mesh, Layout([Cells(projection.mesh)]).models[0].partition[1]  # type: ignore[index]
    volumes = mesh.shares.prod(axis=1) / mesh.shares.prod(axis=1).sum()
    level, shifted = float(abs(values).max()), values.copy()
    if not 0 < level < inf:
        return 0.0
    shifted /= level
    whole = float(projection.mean_squares(shifted).mean(axis=0) @ volumes)
    shifted[:, starts[:-1]] -= shifted[:, starts[:-1]].mean(axis=0) @ volumes
    about = float(projection.mean_squares(shifted).mean(axis=0) @ volumes)
    return level * max(min(about, whole) ** 0.5, whole**0.5 * min(1.0, Remeshing.level * EPS / tol))
