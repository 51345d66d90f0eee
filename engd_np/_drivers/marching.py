"""Windows that choose their own length."""

from bisect import bisect_right
from collections.abc import Mapping
from math import copysign, inf

import numpy as np

from .._backend import EPS, HostArray
from .._deadline import check_deadline
from .._language import Field
from .._settings import Marching, Meshing
from .evolution import Evolution
from .forcing import stops
from .front import Front, Span, Window, WindowSolver
from .ordinary import Ordinary
from .partial import Partial
from .pointwise import Values
from .radau import radau


def _ideal_ratio(excess: HostArray) -> float:
    """By which to change a window's length, if its coefficients fall off like powers of it.

    The rate comes from the last degree that still exceeds the tolerance, as those below it may be rounding.
    """
    sizes = np.maximum(excess[1:-1], excess[2:])  # of two degrees, as a symmetric field has only every other
    above, plain = np.flatnonzero(sizes > 1), float(max(sizes[-1], EPS) ** (-1 / len(sizes)))
    if not len(above) or (last := int(above[-1])) == len(sizes) - 1:
        return plain if len(above) else inf
    reach = last + np.log(sizes[last]) / np.log(sizes[last] / max(sizes[last + 1], EPS))
    return max(plain, float(sizes.max() ** (1 / max(reach, 1) - 1 / (len(sizes) - 1))))


class March:
    """For given parameters. `varied` says whether to carry the derivatives in them."""

    def __init__(
        self, evolution: Evolution, tol: float, parameters: Values, guesses: Mapping[Field, float], varied: bool = False
    ) -> None:
        solver = Partial if evolution.dimension else Ordinary
        self.solver: WindowSolver = solver(evolution, max(tol, Meshing.round_off), parameters, guesses, varied)
        self._start, self._end, self._sign = (
            evolution.start,
            evolution.end,
            copysign(1, evolution.end - evolution.start),
        )
        self._nodes = np.append(0.0, radau(self.solver.count, evolution.order).nodes)
        breaks, ends = stops(evolution)
        self._breaks = sorted(self._sign * at for at in (self._start, *breaks))
        self._stops = sorted(self._sign * at for at in (*ends, self._end))

    def _span(self, time: float, length: float) -> Span:
        """About so long, but to the next stop if that is near."""
        whole, place = abs(self._end - self._start), self._sign * time
        shortest = max(Marching.shortest * EPS * abs(time), Marching.least_share * whole)
        stop, length = self._stops[bisect_right(self._stops, place)], max(length, shortest)
        end = stop if stop - place <= length else place + min(length, (stop - place) / 2)
        times, margin = place + (end - place) * self._nodes, Marching.inside * EPS
        times[0] += max(margin * abs(place), Marching.least_share * (end - place))
        times[-1] = end - margin * abs(end) * (end == stop)
        onset = self._breaks[bisect_right(self._breaks, place) - 1]
        return Span(
            float(self._sign * end), self._sign * times, whole / (end - onset), place == onset, length == shortest
        )

    def advance(self, front: Front) -> tuple[Front, Window] | None:
        """One window on; None if even the shortest fails."""
        length, rejections = front.length, 0
        while True:
            check_deadline()
            span = self._span(front.time, length)
            tried = abs(span.end - front.time)
            front, excess, window = self.solver.attempt(front, span)
            ratio = Marching.after_failure if excess is None else Marching.safety * _ideal_ratio(excess)
            if window and excess is not None:
                break
            if excess is not None and excess[-2:].max() <= 1:  # it was the cells that fell short
                continue
            if span.is_shortest and excess is None:
                return None
            length, rejections = (
                tried * max(ratio ** (2 ** (rejections // 2)), Marching.least_cut),
                min(rejections + 1, 20),
            )
        forced = front.forced + 1 if span.is_shortest and excess[-2:].max() > 1 else 0
        if forced > Marching.most_forced:
            return None
        ideal, is_cut = tried * min(ratio, Marching.most_growth), tried < length / 2 < inf
        trend = max(min(ideal / front.ideal, 1.0), Marching.least_trend) if front.ideal and not is_cut else 1.0
        following = max(ideal, min(length, tried * ratio)) if is_cut else ideal * trend
        if rejections:
            following = min(following, tried * max(1.0, min(ratio, Marching.most_growth) ** 0.5))
        return front._replace(
            length=following, ideal=0.0 if is_cut or ratio > Marching.steady else ideal, forced=forced
        ), window
