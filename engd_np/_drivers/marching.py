"""Windows that choose their own length."""

from bisect import bisect_right
from math import copysign, inf

import numpy as np

from .._backend import EPS, HostArray
from .._deadline import spend
from .._settings import Cost, Marching
from .distributed import Distributed
from .evolution import Evolution
from .forcing import stops
from .front import Front, Inputs, Span, Window, WindowSolver, is_resolved
from .lumped import Lumped
from .radau import radau
from .regions import region_of


def _ideal_ratio(excess: HostArray) -> float:
    """By which to change a window's length, if the coefficient of degree k goes with its k-th power.

    The last degrees may be rounding, so the rate is also read from the last one that exceeds the tolerance.
    """
    sizes = np.maximum(excess[1:-1], excess[2:])
    above, plain = np.flatnonzero(sizes > 1), float(max(sizes[-1], EPS) ** (-1 / len(sizes)))
    if not len(above) or (last := int(above[-1])) == len(sizes) - 1:
        return plain if len(above) else inf
    reach = last + np.log(sizes[last]) / np.log(sizes[last] / max(sizes[last + 1], EPS))
    return max(plain, float(sizes.max() ** (1 / max(reach, 1) - 1 / (len(sizes) - 1))))


def _after(front: Front, asked: float, tried: float, ratio: float, was_rejected: bool) -> Front:
    """With the next length. Lengths that have been falling fall on (Gustafsson, 1994)."""
    ideal = tried * min(ratio, Marching.most_growth)
    if tried < asked / 2 < inf:  # a stop cut it short
        return front._replace(length=max(ideal, min(asked, tried * ratio)), ideal=0.0)
    length = ideal * (max(min(ideal / front.ideal, 1.0), Marching.least_trend) if front.ideal else 1.0)
    most = max(tried, (tried * ideal) ** 0.5) if was_rejected else inf
    return front._replace(length=min(length, most), ideal=ideal * (ratio < Marching.steady))


class Schedule:
    """What the given functions say of an evolution, whatever its parameters."""

    def __init__(self, evolution: Evolution) -> None:
        self.evolution, (self._start, self._end) = evolution, (evolution.start, evolution.end)
        (breaks, pulses), self._sign = stops(evolution), copysign(1, self._end - self._start)
        self._onsets = sorted(self._sign * at for at in (self._start, *breaks))
        self._stops = sorted(self._sign * at for at in (*breaks, *pulses, self._end))
        self._nodes = np.append(0.0, radau(Marching.nodes[evolution.dimension], evolution.order).nodes)
        self.regions = [region_of(evolution, space, breaks, pulses) for space in evolution.groups]

    def span(self, time: float, length: float) -> Span:
        """About so long, but to the next stop if that is near."""
        whole, place = abs(self._end - self._start), self._sign * time
        shortest = max(Marching.shortest * EPS * abs(time), Marching.least_share * whole)
        stop, length = self._stops[bisect_right(self._stops, place)], max(length, shortest)
        end = stop if stop - place <= length else place + min(length, (stop - place) / 2)
        times, margin = place + (end - place) * self._nodes, Marching.inside * EPS
        times[0] += max(margin * abs(place), Marching.least_share * (end - place))
        times[-1] = end - margin * abs(end) * (end == stop)
        age = (end - self._onsets[bisect_right(self._onsets, place) - 1]) / whole
        return Span(self._sign * end, self._sign * times, (end - place) / whole, age, length == shortest)


class March:
    def __init__(self, schedule: Schedule, inputs: Inputs) -> None:
        self._schedule, self._inputs = schedule, inputs
        self._solver = self._solver_for(self._inputs)

    def _solver_for(self, inputs: Inputs) -> WindowSolver:
        evolution, regions = self._schedule.evolution, self._schedule.regions
        count = Marching.nodes[evolution.dimension]
        return (
            Distributed(evolution, regions, inputs, count) if evolution.dimension else Lumped(evolution, inputs, count)
        )

    def first(self) -> Front:
        return self._solver.first()

    def advance(self, front: Front) -> tuple[Front, Window] | None:
        """One window on; None if even the shortest fails. Algebraic fields start at 0, or else at 1."""
        evolution = self._schedule.evolution
        if (found := self._advance(front)) or not evolution.is_guessed(front.time):
            return found
        ones = {field: 1.0 for field, order in evolution.orders.items() if not order}
        self._solver = self._solver_for(self._inputs._replace(guesses={**ones, **self._inputs.guesses}))
        return self._advance(self.first())

    def _advance(self, front: Front) -> tuple[Front, Window] | None:
        length, rejections = front.length, 0
        while True:
            spend(Cost.per_term)
            span = self._schedule.span(front.time, length)
            tried = abs(span.end - front.time)
            front, excess, window = self._solver.attempt(front, span)
            if excess is None or not np.isfinite(excess).all():
                if span.is_shortest:
                    return None
                ratio = Marching.after_failure
            else:
                ratio = Marching.safety * _ideal_ratio(excess)
                if window:
                    front = front._replace(forced=0 if is_resolved(excess) else front.forced + 1)
                    is_stuck = front.forced > Marching.most_forced
                    return None if is_stuck else (_after(front, length, tried, ratio, rejections > 0), window)
                if is_resolved(excess) or span.is_shortest:  # it was the cells that fell short
                    continue
            # Beside a kink the tail falls only with the length itself, so each second rejection doubles the cut.
            length = tried * max(ratio ** min(2 ** (rejections // 2), 1 / EPS), Marching.least_cut)
            rejections += 1
