"""One window of ordinary differential and algebraic equations: Newton's method on a square system.

Each field, and each of its derivatives that is carried on, is held to its own size in the window.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._assembly.evaluator import ROUNDINGS, Site, Values, given_values
from .._assembly.features import beyond_rounding
from .._assembly.integrals import quadrature
from .._assembly.program import evaluator_of
from .._backend import EPS, HostArray
from .._features import Boxes, features_of, gauges_of, is_rough
from .._geometry import Locations, Mesh, Rule
from .._language import Call, Expression, Integral, Known, walk
from .evolution import NOWHERE, POINT, Evolution
from .initial import initial_values
from .newton import FIRST_ITERATIONS, NewtonOutcome, converged
from .radau import Collocation
from .square import factored
from .window import ROUGH_TAIL, UNDERFLOW, FieldSizes, Inputs, Span, Window, WindowAttempt, WindowStart, is_resolved

_WILD = 1e12
"""A residual of so many times its parts before the step would hide all others in its rounding."""
_NEGLIGIBLE = UNDERFLOW**0.25
"""An equation is divided by the size of its parts. A smaller size needs a floor, or the quotient could overflow."""

_NEWTON_SHARE = 0.01
"""Newton's method may leave this share of the tolerance, as its errors add up."""
_LAST_STEP, _NEARLY_LINEAR = 1e5, 0.01
"""After a step of fewer tolerances, the Jacobian is kept. However loose those are, it must be so small a share of the
fields."""
_DEFECT_BETWEEN = 10
"""Away from the nodes, and most at the start, an equation's error is so much larger even where all is smooth."""
_ONSET = 1e-8
"""A field that rises from zero needs no digits below this share of the size that it is about to have."""


class _WindowFactor(NamedTuple):
    factored: Callable[[HostArray], HostArray]
    weights: HostArray
    """One over the size of each equation's parts, so that pivoting is fair to small fields."""

    def __call__(self, change: HostArray) -> HostArray:
        """Return the change of Y for one of the equations, which comes as equations × nodes."""
        return self.factored((change * self.weights).ravel()).reshape(len(change), -1).T


class _WindowSolution(NamedTuple):
    highest: HostArray
    levels: HostArray
    """Depths × nodes × fields."""
    tolerance: HostArray
    """Depths × fields."""
    solve: _WindowFactor


def _bears_long_doubles(expressions: Sequence[Expression]) -> bool:
    """NumPy's functions do. SciPy's and users' own may not."""
    nodes = list(walk(expressions))
    functions = {node._function for node in nodes if isinstance(node, Call)} - {np.where}
    are_numpys = all(getattr(np, function.__name__, None) is function for function in functions)
    return are_numpys and not any(isinstance(node, Known | Integral) for node in nodes)


class Lumped:
    def __init__(self, evolution: Evolution, inputs: Inputs, count: int) -> None:
        self._evolution = evolution
        self._inputs = inputs
        self._tol = inputs.attainable_tol
        self._count = count
        self._orders = np.array(list(evolution.orders.values()), dtype=np.intp)
        self._depths_over_fields = np.arange(evolution.order + 1.0)[:, None] - self._orders
        programs = [term.program for term in evolution.equations]
        self._evaluator = evaluator_of(programs)
        self._is_rough = any(map(is_rough, walk(self._evaluator.expressions)))
        self._gauges = [gauge for gauge in gauges_of(self._evaluator.expressions) if gauge._varies]
        """Windows end at the features of what is given, so only those of the unknowns are left to find."""

        self.precision: np.dtype = np.dtype(
            np.longdouble if _bears_long_doubles(self._evaluator.expressions) else float
        )
        """A correction with the march's own precision would have rounding errors as large as those that it seeks."""

        places = {field: place for place, field in enumerate(evolution.fields)}
        entries = [
            (row, places[leaf._field], leaf, first)
            for row, program in enumerate(programs)
            for leaf, first in program.field_partials.items()
        ]
        self._leaves = {leaf: (evolution.depth(leaf), column) for _, column, leaf, _ in entries}
        pairs = sorted({(row, column) for row, column, _, _ in entries})
        self._rows, self._columns = np.transpose(pairs)
        """The equation and the field of each block of the Jacobian."""
        self._first_blocks = self._rows.searchsorted(np.arange(len(programs)))
        """Where each equation's blocks begin. Every equation has some, or no window could be solved."""
        blocks = {pair: block for block, pair in enumerate(pairs)}
        self._partials = [(blocks[row, column], evolution.depth(leaf), first) for row, column, leaf, first in entries]
        self._in_parameters = [
            [
                (row, program.in_parameters[one][0])
                for row, program in enumerate(programs)
                if one in program.in_parameters
            ]
            for one in evolution.parameters
            if one in inputs.parameters
        ]

    def first(self) -> WindowStart:
        state = initial_values(self._evolution, NOWHERE, {NOWHERE._names[0]: np.zeros(1)}, self._inputs)[..., 0]
        return WindowStart(self._evolution.start, (POINT,), state, FieldSizes.first(np.zeros(len(self._orders))))

    @cached_property
    def _constants(self) -> Values:
        return self._evaluator.given_on_grid({}, (), quadrature(1.0)) | self._inputs.parameters

    def _given(self, times: HostArray) -> Values:
        if not self._evaluator.free:
            return dict(self._constants)
        given = self._evaluator.given_on_grid({self._evolution.time: times}, times.shape, quadrature(1.0))
        return given | self._inputs.parameters

    def _residual(self, values: Values, levels: HostArray, with_partials: bool) -> HostArray:
        """Return it as equations × nodes, and leave all else that was evaluated in the `values`."""
        for leaf, (depth, field) in self._leaves.items():
            values[leaf] = levels[depth, :, field]
        self._evaluator.run(values)
        if with_partials:
            self._evaluator.run_derivatives(values)
        return np.array([values[expression] for expression in self._evaluator.expressions])

    def _table_of_partials(self, values: Values) -> HostArray:
        """Return them as nodes × blocks × depths."""
        table = np.zeros((self._count, len(self._rows), self._evolution.order + 1))
        for block, depth, first in self._partials:
            table[:, block, depth] = values[first]
        return table

    def _solver(self, rule: Collocation, table: HostArray, levels: HostArray, residual: HostArray) -> _WindowFactor:
        rows, count = self._rows, len(self._orders)
        largest_partials = abs(table).max(axis=0)
        parts = np.vecdot(largest_partials, abs(levels).max(axis=1).T[self._columns])
        sizes = np.bincount(rows, parts, count) + abs(residual).max(axis=1)
        if not sizes.min() > _NEGLIGIBLE:
            for_unit_fields = np.bincount(rows, largest_partials @ abs(rule.length) ** np.arange(len(levels)), count)
            sizes = np.maximum(np.where(sizes > 0, sizes, for_unit_fields), for_unit_fields * UNDERFLOW**0.5)
        weights = 1 / sizes[:, None]
        blocks = ((table * weights[rows]) @ rule.integrals.transpose(1, 0, 2)).transpose(1, 0, 2)
        return _WindowFactor(factored(blocks, rows, self._columns, count), weights)

    def _rounding_of_times(self, time: float, length: float) -> float:
        """Return it as a share of a window, if the equations depend on the time."""
        return min(ROUNDINGS * EPS * abs(time / length), ROUGH_TAIL) if self._evaluator.free else 0.0

    def _least_tolerance(self, rule: Collocation, start: WindowStart) -> tuple[HostArray, HostArray | float]:
        """Return the floors under the fields' sizes, and what is added to the tolerances, at each depth."""
        per_depth = abs(rule.length) ** self._depths_over_fields
        if not self._evolution.may_hide_constraints:
            return start.sizes.floors * per_depth, UNDERFLOW
        # What the last window left of a hidden constraint is a jump in this one, however short it is.
        by_times = self._count * self._rounding_of_times(start.time, start.length)  # at its steepest
        left = _NEWTON_SHARE * self._tol + by_times
        return start.sizes.floors * per_depth, left * start.sizes.last * per_depth + UNDERFLOW

    def _tolerance(self, levels: HostArray, floors: HostArray, rounding_of_times: float) -> HostArray:
        """A field's size is the least of its range and its magnitudes in either half of the window."""
        # As nodes × halves × depths × fields, since NumPy reduces a first axis most quickly.
        halves = levels.reshape(len(levels), 2, self._count // 2, -1).transpose(2, 1, 0, 3).copy()
        highs, lows = halves.max(axis=0), halves.min(axis=0)
        magnitudes = np.maximum(highs, -lows)
        earlier, later = magnitudes[0], magnitudes[1]
        spread = np.maximum(highs[0], highs[1]) - np.minimum(lows[0], lows[1])
        sizes = np.maximum(np.minimum(np.minimum(earlier, later), spread), floors)
        tolerance: HostArray = self._tol * sizes + ROUNDINGS * EPS * np.maximum(earlier, later)
        return tolerance + spread * rounding_of_times if rounding_of_times else tolerance

    def _iterations(
        self, rule: Collocation, start: WindowStart, values: Values, is_last_resort: bool
    ) -> Iterator[NewtonOutcome[_WindowSolution]]:
        """A step that goes wild ends them, or is halved if no shorter window would help."""
        levels = taylor = rule.taylor(start.state[0])
        highest = step = np.zeros(taylor.shape[1:])
        floors, allowance = self._least_tolerance(rule, start)
        rounding_of_times, noise = self._rounding_of_times(start.time, rule.length), allowance
        last_moves = np.full((2, *start.state.shape[1:]), inf)
        solve, is_stale = None, True
        small_step = min(_LAST_STEP, _NEARLY_LINEAR / self._tol)
        for iteration in itertools.count():
            residual = self._residual(values, levels, with_partials=is_stale)
            while not abs(residual * (solve.weights if solve else 0.0)).max() < _WILD:
                can_be_halved = solve and np.isfinite(step).all() and (highest + step != highest).any()
                if not (can_be_halved and is_last_resort):
                    return
                step = step / 2
                last_moves[1] /= 2  # or the next step would seem a great contraction
                highest = highest + step
                levels = taylor + rule.integrals @ highest
                residual = self._residual(values, levels, with_partials=True)
                is_stale = True

            if is_stale or not solve:
                solve = self._solver(rule, self._table_of_partials(values), levels, residual)
            step = solve(residual)
            highest = highest - step
            levels = taylor + rule.integrals @ highest
            if iteration == 1 or iteration > FIRST_ITERATIONS:
                rounding = np.array(self._evaluator.rounding(values, (self._count,), of_coordinates=True))
                noise = allowance + abs(rule.integrals @ solve(rounding)).max(axis=1)

            # The last two steps are measured in the present tolerance.
            tolerance = self._tolerance(levels, floors, rounding_of_times) + noise
            last_moves[:] = last_moves[1], abs(rule.integrals @ step).max(axis=1)
            before, change = (last_moves / tolerance)[:, rule.is_carried].max(axis=1).tolist()
            if not (isfinite(change) and np.isfinite(tolerance).all()):
                return
            contraction = change / before if before else 1.0
            left = change * min(contraction, 1)
            is_accurate = iteration > 0 and left <= _NEWTON_SHARE and change <= small_step
            may_be_rounding = iteration > 1 and change <= min(small_step, 1)
            yield NewtonOutcome(
                _WindowSolution(highest, levels, tolerance, solve), is_accurate, contraction, may_be_rounding
            )
            is_stale = not self._evolution.is_linear and change > small_step

    def _levels_at(self, series: HostArray, shares: HostArray) -> HostArray:
        """Return depths × places × fields, at these shares of the window."""
        return np.asarray(legendre.legvander(2 * shares - 1, series.shape[1] - 1) @ series)

    def _suspects(self, rule: Collocation, series: HostArray, span: Span) -> tuple[HostArray, HostArray]:
        """Return the shares of the window at which a narrow feature may hide, and the gaps that they stand for."""
        time = self._evolution.time

        def sampler(nodes: Sequence[Expression], points: Locations) -> Values:
            levels = self._levels_at(series, (points[time] - span.end) / rule.length + 1)
            leaves = {leaf: levels[depth, :, field] for leaf, (depth, field) in self._leaves.items()}
            known = leaves | self._inputs.parameters
            return given_values(nodes, Site.of(Rule.uniform(points)), quadrature(1.0), lambda leaf, _: known[leaf])

        whole = Boxes.of([[sorted(span.times[[0, -1]])]])
        found = features_of(self._gauges, [time], whole, sampler)
        probes = Boxes.joined([whole.where(np.arange(0)), *(features.probes for features in found)])
        return (probes.middles[0] - span.end) / rule.length + 1, probes.volumes * self._count / abs(rule.length)

    def _excess_between(self, rule: Collocation, series: HostArray, found: _WindowSolution, span: Span) -> float:
        """A switch before the first node, or a narrow feature between two, shows only in the equations there."""

        def residuals_at(shares: HostArray) -> tuple[HostArray, HostArray]:
            times = np.clip(span.end + (shares - 1) * rule.length, *sorted(span.times[[0, -1]]))
            values = self._given(times)
            residuals = self._residual(values, self._levels_at(series, shares), with_partials=False)
            return residuals, np.array(self._evaluator.rounding(values, shares.shape))

        shares, weights = self._suspects(rule, series, span) if self._gauges else np.zeros((2, 0))
        if self._is_rough:
            shares, weights = np.append(shares, 0.0), np.append(weights, 1.0)
        if not len(shares):
            return 0.0
        residuals = weights * beyond_rounding(residuals_at, shares)

        # All that an equation misses counts as if it were at the node that is nearest to its worst.
        equations, worst = np.arange(len(residuals)), abs(residuals).argmax(axis=1)
        nearest_nodes = abs(rule.rule.nodes[:, None] - shares[worst]).argmin(axis=0)
        missed = np.zeros((len(equations), self._count))
        missed[equations, nearest_nodes] = np.copysign(abs(residuals).sum(axis=1), residuals[equations, worst])
        effects = abs(rule.integrals @ found.solve(missed)).max(axis=1) / found.tolerance
        return float(effects[rule.is_carried].max() / _DEFECT_BETWEEN)

    def _change_with_state(self, rule: Collocation, table: HostArray, state: HostArray) -> HostArray:
        """Return how the equations move with this change of the state."""
        by_block = np.vecdot(table, rule.taylor(state)[..., self._columns].transpose(1, 2, 0))
        return np.add.reduceat(by_block.T, self._first_blocks)

    def _linearised(
        self, rule: Collocation, values: Values, levels: HostArray
    ) -> tuple[HostArray, HostArray, _WindowFactor]:
        residual = self._residual(values, levels, with_partials=True).astype(float, copy=False)
        table = self._table_of_partials(values)
        return residual, table, self._solver(rule, table, levels.astype(float, copy=False), residual)

    def _sensitivities(
        self, rule: Collocation, states: HostArray, values: Values, levels: HostArray
    ) -> list[HostArray]:
        """Return the derivatives of Y in the parameters, from those of the state."""
        if not self._in_parameters:
            return []
        _, table, solve = self._linearised(rule, values, levels)
        found = []
        for state, partials in zip(states, self._in_parameters, strict=True):
            change = self._change_with_state(rule, table, state)
            for row, first in partials:
                change[row] += values[first]
            found.append(-solve(change))
        return found

    def carried(self, start: WindowStart | None, meshes: tuple[Mesh, ...], levels: HostArray) -> WindowStart:
        return start or self.first()

    def correction(
        self, start: WindowStart, rule: Collocation, times: HostArray, levels: HostArray, change: HostArray
    ) -> HostArray:
        residual, table, solve = self._linearised(rule, self._given(times), levels)
        return -solve(residual + self._change_with_state(rule, table, change))

    def attempt(self, start: WindowStart, span: Span) -> WindowAttempt:
        rule = Collocation(self._count, self._orders, span.end - start.time)
        values = self._given(span.times[1:])
        is_last_resort = span.is_shortest or self._evolution.is_guessed(start.time)
        found, is_forced = converged(self._iterations(rule, start, values, is_last_resort), is_last_resort), False
        if not found and span.is_shortest and self._is_rough:  # at a switch, each side may send the step to the other
            found = next((one.result for one in self._iterations(rule, start, values, is_last_resort)), None)
            is_forced = True
        if not found:
            return WindowAttempt(start)

        series = rule.series(start.state[0], found.highest)
        excess = (abs(rule.spectra(series)) / found.tolerance[:, None]).max(axis=(0, 2))
        if is_forced:
            excess[-1] = max(excess[-1], 1 / EPS)
        elif is_resolved(excess):
            excess[-1] = max(excess[-1], self._excess_between(rule, series, found, span))
        sizes = abs(rule.of_fields(found.levels)).max(axis=0)
        coefficients = abs(rule.of_fields(series))
        tails = coefficients[self._count - 1 :].max(axis=0)
        floors = start.sizes.floors
        if not (is_resolved(excess) or span.is_shortest):
            # A field that starts from zero like a high or a broken power looks the same in every window.
            is_rising = (tails < ROUGH_TAIL * sizes) & ~start.state[0].any(axis=0) & (floors == 0)
            floors = np.where(is_rising, _ONSET * sizes, floors)
            return WindowAttempt(start._replace(sizes=start.sizes._replace(floors=floors)), excess)

        sensitivities = self._sensitivities(rule, start.state[1:], values, found.levels)
        states, all_series = rule.concluded(start.state, [found.highest, *sensitivities], self._evolution.is_implicit)
        peaks = np.maximum(start.sizes.peaks, sizes + UNDERFLOW)
        window = Window(
            start.time, span.end, start.meshes, all_series, span.share * float((tails / peaks).max()) ** 2 / 2
        )
        after = FieldSizes(sizes, np.where(sizes > floors, 0.0, floors), peaks, coefficients[1] / peaks)
        return WindowAttempt(start._replace(time=span.end, state=states, sizes=after), excess, window)
