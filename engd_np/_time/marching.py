"""Windows that choose their own length."""

from bisect import bisect_right
from collections.abc import Sequence
from math import copysign, inf

import numpy as np

from .._backend import EPS, HostArray
from .._deadline import check_deadline
from .._features import OFF_BREAK
from .._work import Work
from .distributed import Distributed
from .evolution import Evolution
from .forcing import stops
from .lumped import Lumped
from .radau import radau
from .remeshing import work_of_window
from .singularity import distance_ahead
from .survey import SpaceSurvey, survey_of
from .window import Inputs, Span, Window, WindowSolver, WindowStart, is_resolved

_NODES_IN_TIME = {0: 20, 1: 12, 2: 10, 3: 8}
"""By the dimension of space, as the work grows with them."""
_MANY_DIGITS, _NODES_FOR_MANY_DIGITS = 1e-7, 14
"""In the plane, more nodes halve the windows for so many digits. Elsewhere, the time hardly depends on them."""

_SAFETY = 0.9
"""The factor on the length that the last degrees ask for."""
_MOST_GROWTH = 8.0
"""Beyond this factor on a length, the decay of the degrees misleads."""
_LEAST_CUT = 1e-3
"""It is the smallest factor on a rejected length."""
_BLIND_CUT = 0.3
"""It is the factor where no degrees show one: after Newton's method has failed, or at most for a trend."""
_TOWARDS_SINGULARITY = 0.7
"""A window goes this share of the way to a singularity ahead, as the distance to a near one is overestimated."""
_LEAST_BEFORE_SINGULARITY = 0.1
"""A window keeps this share of the last length all the same, as the solution only seems singular before a jump."""
_SHORTEST = 256 * EPS
"""In a window of this share of its time, the nodes stay apart."""
_LEAST_SHARE = 1e-100
"""The same near time zero, as a share of the whole time."""
_MOST_FORCED = 8
"""So many shortest windows in a row may pass over a jump."""


def nodes_in_time(dimension: int, tol: float) -> int:
    return _NODES_FOR_MANY_DIGITS if dimension == 2 and tol < _MANY_DIGITS else _NODES_IN_TIME[dimension]


def _ideal_ratio(excess: HostArray) -> float:
    """Return the factor on a window's length, if the coefficient of degree k goes with its k-th power.

    The last degrees may be rounding, so the rate is also read from the last one that exceeds the tolerance.
    """
    sizes = np.maximum(excess[1:-1], excess[2:])
    above = np.flatnonzero(sizes > 1)
    if not len(above):
        return inf
    by_last_degree = float(max(sizes[-1], EPS) ** (-1 / len(sizes)))
    last = int(above[-1])
    if last == len(sizes) - 1:
        return by_last_degree
    degrees_needed = last + np.log(sizes[last]) / np.log(sizes[last] / max(sizes[last + 1], EPS))
    return max(by_last_degree, float(sizes.max() ** (1 / max(degrees_needed, 1) - 1 / (len(sizes) - 1))))


def _with_next_length(start: WindowStart, asked: float, tried: float, ratio: float, was_rejected: bool) -> WindowStart:
    """Lengths that have been falling fall on (Gustafsson, 1994)."""
    ideal = tried * min(ratio, _MOST_GROWTH)
    if tried < asked / 2 < inf:  # a stop cut it short
        return start._replace(length=max(ideal, min(asked, tried * ratio)), ideal=0.0)
    trend = max(min(ideal / start.ideal, 1.0), _BLIND_CUT) if start.ideal else 1.0
    length = ideal * trend
    if was_rejected:
        length = min(length, max(tried, (tried * ideal) ** 0.5))
    shows_trend = ratio < 2
    return start._replace(length=length, ideal=ideal if shows_trend else 0.0)


def _short_of_singularity(start: WindowStart, last: Window) -> WindowStart:
    """Return the start with a length that ends before any singularity ahead, as Newton's method would fail there."""
    ratio = max(_TOWARDS_SINGULARITY * distance_ahead(last.series[0]), _LEAST_BEFORE_SINGULARITY)
    return start._replace(length=min(start.length, ratio * abs(last.end - last.start)))


def window_solver(
    evolution: Evolution, inputs: Inputs, count: int, surveys: Sequence[SpaceSurvey] = ()
) -> WindowSolver:
    if not evolution.dimension:
        return Lumped(evolution, inputs, count)
    return Distributed(evolution, inputs, count, surveys)


class Schedule:
    """What the given functions say of an evolution, whatever its parameters."""

    def __init__(self, evolution: Evolution) -> None:
        self.evolution = evolution
        breaks, pulses = stops(evolution)
        self.surveys = [survey_of(evolution, space, breaks, pulses) for space in evolution.groups]
        # Times are multiplied by this sign, so that they rise along the march.
        self._sign = copysign(1, evolution.end - evolution.start)
        self._onsets = sorted(self._sign * time for time in (evolution.start, *breaks))
        self._stops = sorted(self._sign * time for time in (*breaks, *pulses, evolution.end))

    def span(self, time: float, length: float, nodes: HostArray) -> Span:
        """Return one of about this length, or to the next stop if that is near. The `nodes` begin with its start."""
        whole = abs(self.evolution.end - self.evolution.start)
        start = self._sign * time
        shortest = max(_SHORTEST * abs(time), _LEAST_SHARE * whole)
        length = max(length, shortest)
        stop = self._stops[bisect_right(self._stops, start)]
        end = stop if stop - start <= length else start + min(length, (stop - start) / 2)

        times = start + (end - start) * nodes
        times[0] += max(OFF_BREAK * abs(start), _LEAST_SHARE * (end - start))
        times[-1] = end - max(OFF_BREAK * abs(end), _LEAST_SHARE * (end - start)) if end == stop else end
        onset = self._onsets[bisect_right(self._onsets, start) - 1]
        return Span(
            self._sign * end, self._sign * times, (end - start) / whole, (end - onset) / whole, length == shortest
        )


class March:
    """Its windows have `count` nodes in time, or by default as many as suit its tolerance."""

    def __init__(self, schedule: Schedule, inputs: Inputs, work: Work = Work(), count: int = 0) -> None:
        self._count = count or nodes_in_time(schedule.evolution.dimension, inputs.tol)
        self._nodes = np.append(0.0, radau(self._count, schedule.evolution.order).nodes)
        self.work = work
        self._schedule = schedule
        self._evolution = schedule.evolution
        self._inputs = inputs
        self._solver = self._solver_for(inputs)

    def _solver_for(self, inputs: Inputs) -> WindowSolver:
        return window_solver(self._evolution, inputs, self._count, self._schedule.surveys)

    def first(self) -> WindowStart:
        return self._solver.first()

    def advance(self, start: WindowStart) -> tuple[WindowStart, Window] | None:
        """Go one window on. Return None if even the shortest fails, or if the work is used up."""
        found = self._advance(start)
        if found or not self._evolution.is_guessed(start.time):
            return found
        # Algebraic fields start at 0, or else at 1.
        ones = {field: 1.0 for field, order in self._evolution.orders.items() if not order}
        self._solver = self._solver_for(self._inputs._replace(guesses={**ones, **self._inputs.guesses}))
        return self._advance(self.first())

    def _advance(self, start: WindowStart) -> tuple[WindowStart, Window] | None:
        length, rejections = start.length, 0
        while True:
            check_deadline()
            work = work_of_window(self._evolution.dimension, start.state.shape[-1], self._evolution.order)
            self.work = self.work.after(work)
            if self.work.left < 0:
                return None
            span = self._schedule.span(start.time, length, self._nodes)
            tried = abs(span.end - start.time)
            start, excess, window = self._solver.attempt(start, span)

            if excess is None or not np.isfinite(excess).all():
                if span.is_shortest:
                    return None
                ratio = _BLIND_CUT
            elif window:
                start = start._replace(forced=0 if is_resolved(excess) else start.forced + 1)
                if start.forced > _MOST_FORCED:
                    return None
                start = _with_next_length(start, length, tried, _SAFETY * _ideal_ratio(excess), rejections > 0)
                if not self._evolution.dimension:
                    start = _short_of_singularity(start, window)
                return start, window
            elif is_resolved(excess) or span.is_shortest:  # it was the cells that fell short
                continue
            else:
                ratio = _SAFETY * _ideal_ratio(excess)

            # Beside a kink the tail falls only with the length itself, so each second rejection doubles the cut.
            length = tried * max(ratio ** min(2 ** (rejections // 2), 1 / EPS), _LEAST_CUT)
            rejections += 1
