"""One window of ordinary differential and algebraic equations: Newton's method on a square system."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.linalg

from .._adaptivity import is_rough
from .._backend import EPS, HOST, HostArray
from .._geometry import Mesh
from .._language import Field, FieldValue, walk
from .._settings import Marching
from .evolution import NOWHERE, Evolution
from .front import Attempt, Front, Span, Window
from .initial import initial_values
from .pointwise import Pointwise, Values
from .radau import Collocation

lapack: Any = scipy.linalg.lapack

POINT = Mesh(np.array([[[-1.0, 1.0]]]), np.zeros((1, 1), dtype=np.intp))
"""The mesh of the fields of time alone."""


class Ordinary:
    """`varied` says whether to carry the derivatives in the parameters."""

    def __init__(
        self, evolution: Evolution, tol: float, parameters: Values, guesses: Mapping[Field, float], varied: bool
    ) -> None:
        self._evolution, self._tol, self._parameters, self._guesses = evolution, tol, parameters, guesses
        self._varied = list(parameters) * varied
        programs, places = (
            [part.program for part in evolution.equations],
            {one: at for at, one in enumerate(evolution.fields)},
        )
        self._pointwise, self._orders = Pointwise(programs), np.array(list(evolution.orders.values()))
        self.count = int(np.clip(Marching.ordinary_unknowns // len(places), *Marching.ordinary_nodes))
        HOST.require(
            3 * (self.count * len(places)) ** 2, f"a system of {len(places):,} equations", "write it as a field"
        )
        self._slopes = [
            (row, leaf, slope)
            for row, program in enumerate(programs)
            for leaf, slope in zip(program.leaves, program.slopes, strict=True)
        ]
        self._leaves = {
            leaf: (evolution.depth(leaf), places[leaf._field])
            for _, leaf, _ in self._slopes
            if isinstance(leaf, FieldValue)
        }
        self._is_rough = any(map(is_rough, walk(self._pointwise.expressions)))
        self._is_linear = not any(slope._varies for _, leaf, slope in self._slopes if leaf in self._leaves)

    def first(self) -> Front:
        points = {NOWHERE._names[0]: np.zeros(1)}
        state = initial_values(self._evolution, NOWHERE, points, self._parameters, self._guesses)[..., 0]
        nothing = np.zeros(len(self._orders))
        return Front(
            self._evolution.start, (POINT,), state[: 1 + len(self._varied)], nothing, nothing, nothing, nothing
        )

    def _residual(self, values: Values, levels: HostArray, slopes: bool = True) -> HostArray:
        """Equations × nodes."""
        for leaf, (depth, field) in self._leaves.items():
            values[leaf] = levels[depth, :, field]
        self._pointwise.evaluate(values, slopes)
        return np.array([values[own] for own in self._pointwise.expressions])

    def _slope_table(self, values: Values) -> HostArray:
        """Equations × nodes × fields × depths."""
        table = np.zeros((len(self._orders), self.count, len(self._orders), self._evolution.order + 1))
        for row, leaf, slope in self._slopes:
            if place := self._leaves.get(leaf):
                table[row, :, place[1], place[0]] = values[slope]
        return table

    def _given(self, times: HostArray) -> Values:
        return self._pointwise.given({self._evolution.time: times}, times.shape) | self._parameters

    def _tolerance(self, rule: Collocation, front: Front, levels: HostArray, noise: HostArray) -> HostArray:
        """Depths × fields. A field's size is the lesser of its range, and of its magnitude in either half."""
        sizes, half = abs(levels), self.count // 2
        lower, upper, spread = (
            sizes[:, :half].max(axis=1),
            sizes[:, half:].max(axis=1),
            levels.max(axis=1) - levels.min(axis=1),
        )
        floors = front.floors / abs(rule.length) ** (self._orders - np.arange(len(levels))[:, None])
        tolerance = self._tol * np.maximum(np.minimum(np.minimum(lower, upper), spread), floors)
        if self._pointwise.free:  # the nodes' times are rounded too
            tolerance += spread * min(Marching.roundings * EPS * abs(front.time / rule.length), Marching.rough)
        return np.asarray(tolerance + noise + Marching.roundings * EPS * np.maximum(lower, upper) + Marching.tiny)

    def attempt(self, front: Front, span: Span) -> Attempt:
        rule, state = Collocation(self.count, self._orders, span.end - front.time), front.state[0]
        values, taylor = self._given(span.times[1:]), rule.taylor(state)
        highest, levels, noise, before = (
            np.zeros((self.count, len(self._orders))),
            taylor,
            np.zeros(state.shape),
            np.inf,
        )
        is_first, is_stale = front.time == self._evolution.start, True

        for iteration in range(Marching.first_iterations if is_first else Marching.iterations):
            residual = self._residual(values, levels, is_stale)
            if is_stale:
                solve = _factored(self._slope_table(values), levels, residual, rule)
            step = solve(residual)
            highest = highest - step
            levels = taylor + rule.integrals @ highest
            if iteration == 1:
                rounding = np.array(self._pointwise.rounding(values, (self.count,)))
                noise = abs(rule.integrals @ solve(rounding)).max(axis=1)
            if iteration % 3 < 2:
                tolerance = self._tolerance(rule, front, levels, noise)
            change = float((abs(rule.integrals @ step).max(axis=1) / tolerance)[rule.is_carried].max())
            if iteration and change * min(change / before, 1) <= Marching.newton_share and change <= Marching.last_step:
                break
            if iteration > 1 and before / 2 < change <= 1:  # what is left is rounding
                break
            if not np.isfinite(change) or (iteration > 2 and change > before and not is_first):
                return Attempt(front)
            is_stale, before = not self._is_linear and change > Marching.last_step, change
        else:
            return Attempt(front)

        series = rule.series(state, highest)
        excess = (abs(rule.spectra(series)) / tolerance[:, None]).max(axis=(0, 2))
        if self._is_rough:  # a switch before the first node shows only at the start
            missed = np.zeros((len(self._orders), self.count))
            starts = ((-1.0) ** np.arange(series.shape[1]) @ series)[:, None]
            missed[:, :1] = np.nan_to_num(
                self._residual(self._given(span.times[:1]), starts, False), posinf=0, neginf=0
            )
            effect = abs(rule.integrals @ solve(missed)).max(axis=1) / tolerance
            excess[-1] = max(excess[-1], effect[rule.is_carried].max() / Marching.start_defect)
        sizes = abs(rule.of_fields(levels)).max(axis=0)
        if not (excess[-2:].max() <= 1 or span.is_shortest):
            # A field that starts from zero like a high or a broken power looks the same in every window.
            is_seen = abs(rule.of_fields(series)[self.count - 2 :]).max(axis=0) < Marching.rough * sizes
            is_new = is_seen & ~state.any(axis=0) & (front.floors == 0)
            return Attempt(front._replace(floors=np.where(is_new, Marching.onset * sizes, front.floors)), excess)
        every = [highest]
        if self._varied:
            residual = self._residual(values, levels)
            solve = _factored(table := self._slope_table(values), levels, residual, rule)
        for parameter, own in zip(self._varied, front.state[1:], strict=True):
            change_of = np.einsum("enfd,dnf->en", table, rule.taylor(own))
            for row, leaf, slope in self._slopes:
                if leaf is parameter:
                    change_of[row] += values[slope]
            every.append(-solve(change_of))
        tails = abs(rule.of_fields(series)[self.count - 1 :]).max(axis=0) / (sizes + Marching.tiny)
        states, whole = rule.concluded(front.state, every)
        window = Window(front.time, span.end, front.meshes, whole, float(tails @ tails) / 2)
        changes = abs(whole[0, 1]) / ((peaks := np.maximum(front.peaks, sizes)) + Marching.tiny)
        floors = np.where(sizes > front.floors, 0.0, front.floors)
        return Attempt(
            front._replace(time=span.end, state=states, floors=floors, peaks=peaks, changes=changes), excess, window
        )


def _factored(
    table: HostArray, levels: HostArray, residual: HostArray, rule: Collocation
) -> Callable[[HostArray], HostArray]:
    """From a change of the equations to that of Y. Each is divided by its parts, so that pivoting is fair to small fields."""
    slopes = abs(table).max(axis=1)
    sizes = (slopes * abs(levels).max(axis=1).T).sum(axis=(1, 2)) + abs(residual).max(axis=1)
    plain = (slopes @ abs(rule.length) ** np.arange(len(levels))).sum(axis=1)
    weights = 1 / np.maximum(np.where(sizes > 0, sizes, plain), plain * Marching.tiny**0.5)[:, None]
    matrix = ((table * weights[..., None, None]) @ rule.integrals.transpose(1, 0, 2)).reshape(residual.size, -1)
    factor, pivots, _ = lapack.dgetrf(matrix)
    return lambda right: lapack.dgetrs(factor, pivots, (right * weights).ravel())[0].reshape(-1, rule.count).T
