"""A plane region, cut by vertical lines into strips that Gauss rules integrate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .patches import Locations, Patch, Predicate, Sphere, Trimmed


class _Graph(NamedTuple):
    """A piece of the boundary as y = height(x)."""

    left: float
    right: float
    height: Callable[[HostArray], HostArray]
    curved: bool


@dataclass(eq=False, repr=False)
class _Strip(Patch):
    names: tuple[str, ...]
    left: float
    right: float
    floor: _Graph
    roof: _Graph
    periodic = (False, False)

    def place(self, unit: HostArray) -> tuple[Locations, HostArray]:
        across, stretch = unit[0], np.ones(unit.shape[1])
        if self.floor.curved or self.roof.curved:
            # This substitution removes the square root at a circle's vertical tangent.
            across, stretch = (1 - np.cos(np.pi * across)) / 2, np.pi / 2 * np.sin(np.pi * across)
        x = self.left + (self.right - self.left) * across
        low, high = self.floor.height(x), self.roof.height(x)
        points = {self.names[0]: x, self.names[1]: low + (high - low) * unit[1]}
        return points, (self.right - self.left) * stretch * (high - low)

    def distance(self, points: Locations) -> HostArray:
        x, y = (points[name] for name in self.names)
        near = np.clip(x, self.left, self.right)
        gap = np.hypot(x - near, y - np.clip(y, self.floor.height(near), self.roof.height(near)))
        return np.asarray(gap / (self.right - self.left))


def unwrapped(curve: Patch) -> tuple[Patch, float, float]:
    """The whole line or circle, and the range of its parameter that is left."""
    low, high = 0.0, 1.0
    while isinstance(curve, Trimmed) and curve.window:
        start, stop = curve.window
        low, high, curve = start + (stop - start) * low, start + (stop - start) * high, curve.whole
    return curve, low, high


def _graphs(curve: Patch, names: tuple[str, ...]) -> Iterator[_Graph]:
    curve, low, high = unwrapped(curve)
    turns = [turn for turn in (0.25, 0.5, 0.75) if low < turn < high and isinstance(curve, Sphere)]
    if isinstance(curve, Sphere):  # x turns back twice, at angles that depend on the order of its names
        turns = [turn for turn in turns if (turn == 0.5) == (next(iter(curve.centre)) == names[0])]
    for start, stop in pairwise([low, *turns, high]):
        points, _ = curve.place(np.array([[start, (start + stop) / 2, stop]]))
        x, y = (points[name] for name in names)
        height = _arc(curve, names, y[1]) if isinstance(curve, Sphere) else _line(x, y)
        yield _Graph(min(x[0], x[2]), max(x[0], x[2]), height, isinstance(curve, Sphere))


def _line(x: HostArray, y: HostArray) -> Callable[[HostArray], HostArray]:
    return lambda at: y[0] + (at - x[0]) * ((y[2] - y[0]) / (x[2] - x[0]))


def _arc(circle: Sphere, names: tuple[str, ...], through: float) -> Callable[[HostArray], HostArray]:
    x, y = (circle.centre[name] for name in names)
    wide, high = (circle.semi_axes[name] for name in names)
    return lambda at: y + np.sign(through - y) * high / wide * np.sqrt(np.maximum(wide**2 - (at - x) ** 2, 0))


def strips(boundary: Sequence[Patch], names: tuple[str, ...], inside: Predicate) -> list[Patch]:
    """Patches that tile the region which these lines and arcs bound."""
    graphs = [graph for curve in boundary for graph in _graphs(curve, names)]
    cuts = np.unique([end for graph in graphs for end in (graph.left, graph.right)])
    cuts = cuts[np.diff(cuts, prepend=-np.inf) > 1e-9 * np.ptp(cuts)]
    middles = 0.6 * cuts[:-1] + 0.4 * cuts[1:]  # off centre, where circles touch lines
    crossings: list[list[tuple[float, _Graph]]] = [[] for _ in middles]
    for graph in graphs:
        first, last = int(middles.searchsorted(graph.left, "right")), middles.searchsorted(graph.right)
        for column, height in enumerate(graph.height(middles[first:last]) if first < last else [], first):
            crossings[column].append((height, graph))
    gaps = [
        (column, (low + high) / 2, (floor, roof))
        for column, crossing in enumerate(crossings)
        for (low, floor), (high, roof) in pairwise(sorted(crossing, key=lambda pair: pair[0]))
    ]
    columns, heights, _ = zip(*gaps, strict=True)
    spans: dict[tuple[_Graph, _Graph], list[list[float]]] = {}
    for column, _, pair in compress(gaps, inside({names[0]: middles[list(columns)], names[1]: np.array(heights)})):
        runs = spans.setdefault(pair, [])
        if runs and runs[-1][1] == cuts[column]:
            runs[-1][1] = cuts[column + 1]
        else:
            runs.append([cuts[column], cuts[column + 1]])
    return [_Strip(names, left, right, *pair) for pair, runs in spans.items() for left, right in runs]
