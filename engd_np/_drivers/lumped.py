"""One window of ordinary differential and algebraic equations: Newton's method on a square system.

Each field, and each of its derivatives that is carried on, is held to its own size in the window.
"""

from collections.abc import Callable
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from .._backend import EPS, HostArray
from .._discretisation import is_rough
from .._geometry import Mesh
from .._language import Expression, FieldValue, walk
from .._settings import Marching
from .evolution import NOWHERE, POINT, Evolution
from .front import Attempt, Front, Inputs, Sizes, Span, Window, is_resolved
from .initial import initial_values
from .pointwise import Pointwise, Values
from .radau import Collocation
from .square import factored


class _Solver(NamedTuple):
    factored: Callable[[HostArray], HostArray]
    weights: HostArray
    """One over the size of each equation's parts, so that pivoting is fair to small fields."""

    def __call__(self, change: HostArray) -> HostArray:
        """From one of the equations, equations × nodes, to that of Y."""
        return self.factored((change * self.weights).ravel()).reshape(len(change), -1).T


class _Solved(NamedTuple):
    highest: HostArray
    levels: HostArray
    """Depths × nodes × fields."""
    tolerance: HostArray
    """Depths × fields."""
    solve: _Solver


class Lumped:
    def __init__(self, evolution: Evolution, inputs: Inputs, count: int) -> None:
        self._evolution, self._inputs, self._count = evolution, inputs, count
        programs = [part.program for part in evolution.equations]
        self._pointwise, self._orders = Pointwise(programs), np.array(list(evolution.orders.values()))
        slopes = [(row, *pair) for row, one in enumerate(programs) for pair in zip(one.leaves, one.slopes, strict=True)]
        places = {field: place for place, field in enumerate(evolution.fields)}
        self._leaves: dict[Expression, tuple[int, int]] = {
            leaf: (evolution.depth(leaf), places[leaf._field]) for _, leaf, _ in slopes if isinstance(leaf, FieldValue)
        }
        pairs = sorted({(row, self._leaves[leaf][1]) for row, leaf, _ in slopes if leaf in self._leaves})
        self._rows, self._columns = np.transpose(pairs)
        blocks = {pair: block for block, pair in enumerate(pairs)}
        self._slopes = [
            (blocks[row, self._leaves[leaf][1]], self._leaves[leaf][0], slope)
            for row, leaf, slope in slopes
            if isinstance(leaf, FieldValue)
        ]
        self._in_parameters = [
            [(row, slope) for row, leaf, slope in slopes if leaf is one] for one in inputs.parameters
        ]
        self._is_rough = any(map(is_rough, walk(self._pointwise.expressions)))

    def first(self) -> Front:
        state = initial_values(self._evolution, NOWHERE, {NOWHERE._names[0]: np.zeros(1)}, self._inputs)[..., 0]
        return Front(self._evolution.start, (POINT,), state, Sizes.first(np.zeros(len(self._orders))))

    def _given(self, times: HostArray) -> Values:
        return self._pointwise.given({self._evolution.time: times}, times.shape) | self._inputs.parameters

    def _residual(self, values: Values, levels: HostArray, slopes: bool) -> HostArray:
        for leaf, (depth, field) in self._leaves.items():
            values[leaf] = levels[depth, :, field]
        self._pointwise.evaluate(values, slopes)
        return np.array([values[own] for own in self._pointwise.expressions])

    def _slope_table(self, values: Values) -> HostArray:
        """Nodes × blocks × depths."""
        table = np.zeros((self._count, len(self._rows), self._evolution.order + 1))
        for block, depth, slope in self._slopes:
            table[:, block, depth] = values[slope]
        return table

    def _solver(self, rule: Collocation, table: HostArray, levels: HostArray, residual: HostArray) -> _Solver:
        slopes, rows, count = abs(table).max(axis=0), self._rows, len(self._orders)
        parts = (slopes * abs(levels).max(axis=1).T[self._columns]).sum(axis=1)
        sizes = np.bincount(rows, parts, count) + abs(residual).max(axis=1)
        plain = np.bincount(rows, slopes @ abs(rule.length) ** np.arange(len(levels)), count)
        weights = 1 / np.maximum(np.where(sizes > 0, sizes, plain), plain * Marching.tiny**0.5)[:, None]
        blocks = ((table * weights[rows]) @ rule.integrals.transpose(1, 0, 2)).transpose(1, 0, 2)
        return _Solver(factored(blocks, rows, self._columns, count), weights)

    def _tolerance(self, rule: Collocation, front: Front, levels: HostArray, noise: HostArray) -> HostArray:
        """A field's size is the least of its range and its magnitudes in either half of the window."""
        halves = abs(levels).reshape(len(levels), 2, self._count // 2, -1).max(axis=2)
        spread = levels.max(axis=1) - levels.min(axis=1)
        floors = front.sizes.floors / abs(rule.length) ** (self._orders - np.arange(len(levels))[:, None])
        tolerance = self._inputs.attainable_tol * np.maximum(np.minimum(halves.min(axis=1), spread), floors)
        if self._pointwise.free:  # the nodes' times are rounded too
            tolerance += spread * min(Marching.roundings * EPS * abs(front.time / rule.length), Marching.rough)
        return np.asarray(tolerance + noise + Marching.roundings * EPS * halves.max(axis=1) + Marching.tiny)

    def _newton(self, rule: Collocation, front: Front, values: Values) -> _Solved | None:
        """A step that goes wild ends the try, or from a guess is halved, as no shorter window would help."""
        levels = taylor = rule.taylor(front.state[0])
        highest = step = np.zeros(taylor.shape[1:])
        noise, moves, is_stale = np.zeros(front.state.shape[1:]), np.full((2, *front.state.shape[1:]), inf), True
        is_guessed, solve = self._evolution.is_guessed(front.time), None
        for iteration in range(Marching.first_iterations if is_guessed else Marching.iterations):
            residual = self._residual(values, levels, is_stale)
            if not abs(residual * (solve.weights if solve else 0.0)).max() < Marching.wild:
                if not (is_guessed and solve):
                    break
                highest, is_stale = highest + (step := step / 2), True
                levels = taylor + rule.integrals @ highest
                continue
            if is_stale or not solve:
                solve = self._solver(rule, self._slope_table(values), levels, residual)
            highest = highest - (step := solve(residual))
            levels = taylor + rule.integrals @ highest
            if iteration == 1 or iteration > Marching.first_steps:
                rounding = np.array(self._pointwise.rounding(values, (self._count,)))
                noise = abs(rule.integrals @ solve(rounding)).max(axis=1)
            tolerance = self._tolerance(rule, front, levels, noise)
            moves[:] = moves[1], abs(rule.integrals @ step).max(axis=1)
            before, change = (moves / tolerance)[:, rule.is_carried].max(axis=1).tolist()
            if not (isfinite(change) and np.isfinite(tolerance).all()):
                break
            left = change * min(change / before, 1) if before else change
            is_rounding = iteration > 1 and before / 2 < change <= 1
            if is_rounding or (iteration and left <= Marching.newton_share and change <= Marching.last_step):
                return _Solved(highest, levels, tolerance, solve)
            if iteration >= Marching.first_steps and change > max(before / Marching.gain, 1) and not is_guessed:
                break
            is_stale = not self._evolution.is_linear and change > Marching.last_step
        return None

    def _excess_at_start(self, rule: Collocation, series: HostArray, found: _Solved, time: HostArray) -> float:
        """A switch before the first node shows only in the equations at the start."""
        starts, missed = (-1.0) ** np.arange(series.shape[1]) @ series, np.zeros((len(self._orders), self._count))
        missed[:, :1] = np.nan_to_num(self._residual(self._given(time), starts[:, None], False), posinf=0, neginf=0)
        effects = abs(rule.integrals @ found.solve(missed)).max(axis=1) / found.tolerance
        return float(effects[rule.is_carried].max() / Marching.start_defect)

    def _varied(self, rule: Collocation, table: HostArray, state: HostArray) -> HostArray:
        """How the equations move with the state."""
        change = np.zeros((len(self._orders), self._count))
        np.add.at(change, self._rows, np.einsum("nbd,dnb->bn", table, rule.taylor(state)[..., self._columns]))
        return change

    def _sensitivities(
        self, rule: Collocation, states: HostArray, values: Values, levels: HostArray
    ) -> list[HostArray]:
        """The derivatives of Y in the parameters, from those of the state."""
        residual, found = self._residual(values, levels, True), []
        solve = self._solver(rule, table := self._slope_table(values), levels, residual)
        for state, slopes in zip(states, self._in_parameters, strict=True):
            change = self._varied(rule, table, state)
            for row, slope in slopes:
                change[row] += values[slope]
            found.append(-solve(change))
        return found

    def carried(self, front: Front | None, meshes: tuple[Mesh, ...], levels: HostArray) -> Front:
        return front or self.first()

    def correction(
        self, front: Front, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray:
        residual = self._residual(values := self._given(times), levels, True)
        solve = self._solver(rule, table := self._slope_table(values), levels, residual)
        return -solve(residual + self._varied(rule, table, change))

    def attempt(self, front: Front, span: Span) -> Attempt:
        rule, values = Collocation(self._count, self._orders, span.end - front.time), self._given(span.times[1:])
        if not (found := self._newton(rule, front, values)):
            return Attempt(front)
        series, (_, floors, peaks, _) = rule.series(front.state[0], found.highest), front.sizes
        excess = (abs(rule.spectra(series)) / found.tolerance[:, None]).max(axis=(0, 2))
        if self._is_rough:
            excess[-1] = max(excess[-1], self._excess_at_start(rule, series, found, span.times[:1]))
        sizes, own = abs(rule.of_fields(found.levels)).max(axis=0), abs(rule.of_fields(series))
        tails = own[self._count - 1 :].max(axis=0)
        if not (is_resolved(excess) or span.is_shortest):
            # A field that starts from zero like a high or a broken power looks the same in every window.
            is_new = (tails < Marching.rough * sizes) & ~front.state[0].any(axis=0) & (floors == 0)
            floors = np.where(is_new, Marching.onset * sizes, floors)
            return Attempt(front._replace(sizes=front.sizes._replace(floors=floors)), excess)
        varied = self._sensitivities(rule, front.state[1:], values, found.levels) if self._in_parameters else []
        states, whole = rule.concluded(front.state, [found.highest, *varied], self._evolution.is_implicit)
        peaks = np.maximum(peaks, sizes + Marching.tiny)
        window = Window(front.time, span.end, front.meshes, whole, span.share * float((tails / peaks).max()) ** 2 / 2)
        after = Sizes(sizes, np.where(sizes > floors, 0.0, floors), peaks, own[1] / peaks)
        return Attempt(front._replace(time=span.end, state=states, sizes=after), excess, window)
