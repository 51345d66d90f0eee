"""A plane region, cut by vertical lines into strips that Gauss rules integrate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, HostArray
from .patches import Locations, Patch, Predicate, Sphere, Trimmed

_OFF_CENTRE = 0.4
"""A strip is looked at so far across, as circles tend to touch lines in its middle."""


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
    """Return the whole line or circle, and the range of its parameter that is left."""
    low, high = 0.0, 1.0
    while isinstance(curve, Trimmed) and curve.window:
        start, stop = curve.window
        low, high, curve = start + (stop - start) * low, start + (stop - start) * high, curve.whole
    return curve, low, high


def turning_points(curve: Patch, name: str) -> list[float]:
    """Return the parameters between 0 and 1 at which a coordinate turns back on a whole line or circle."""
    if not isinstance(curve, Sphere):
        return []
    return [0.5] if name == next(iter(curve.centre)) else [0.25, 0.75]


def _graphs(curve: Patch, names: tuple[str, ...]) -> Iterator[_Graph]:
    curve, low, high = unwrapped(curve)
    turns = [turn for turn in turning_points(curve, names[0]) if low < turn < high]
    for start, stop in pairwise([low, *turns, high]):
        points, _ = curve.place(np.array([[start, (start + stop) / 2, stop]]))
        x, y = (points[name] for name in names)
        height = _arc(curve, names, y[1]) if isinstance(curve, Sphere) else _line(x, y)
        yield _Graph(min(x[0], x[2]), max(x[0], x[2]), height, isinstance(curve, Sphere))


def _line(x: HostArray, y: HostArray) -> Callable[[HostArray], HostArray]:
    def height(at: HostArray) -> HostArray:
        slope = (y[2] - y[0]) / (x[2] - x[0])  # an upright edge has none, and is never asked
        return np.asarray(y[0] + (at - x[0]) * slope)

    return height


def _arc(circle: Sphere, names: tuple[str, ...], through: float) -> Callable[[HostArray], HostArray]:
    x, y = (circle.centre[name] for name in names)
    wide, high = (circle.semi_axes[name] for name in names)
    stretch = np.sign(through - y) * high / wide

    def height(at: HostArray) -> HostArray:
        on_circle = np.sqrt(np.maximum(wide**2 - (at - x) ** 2, 0))
        return np.asarray(y + stretch * on_circle)

    return height


def _gaps(graphs: Sequence[_Graph], places: HostArray) -> Iterator[tuple[int, float, _Graph, _Graph]]:
    """Yield the gaps between graphs on vertical lines: the index of each one's line, its middle, floor and roof."""
    crossings: list[list[tuple[float, _Graph]]] = [[] for _ in places]
    for graph in graphs:
        first, stop = int(places.searchsorted(graph.left, "right")), places.searchsorted(graph.right)
        if first < stop:
            for line, height in enumerate(graph.height(places[first:stop]), first):
                crossings[line].append((height, graph))
    for line, on_line in enumerate(crossings):
        for (low, floor), (high, roof) in pairwise(sorted(on_line, key=lambda pair: pair[0])):
            yield line, (low + high) / 2, floor, roof


def strips(boundary: Sequence[Patch], names: tuple[str, ...], inside: Predicate) -> list[Patch]:
    """Return patches that tile the region which these lines and arcs bound."""
    graphs = [graph for curve in boundary for graph in _graphs(curve, names)]
    cuts = np.unique([end for graph in graphs for end in (graph.left, graph.right)])
    cuts = cuts[np.diff(cuts, prepend=-np.inf) > AMPLIFIED_ROUNDING * np.ptp(cuts)]
    places = (1 - _OFF_CENTRE) * cuts[:-1] + _OFF_CENTRE * cuts[1:]
    gaps = list(_gaps(graphs, places))
    columns, heights, _, _ = zip(*gaps, strict=True)
    are_inside = inside({names[0]: places[list(columns)], names[1]: np.array(heights)})

    # Neighbouring columns between the same two graphs make one strip.
    by_graphs: dict[tuple[_Graph, _Graph], list[_Strip]] = {}
    for (column, _, floor, roof), is_inside in zip(gaps, are_inside, strict=True):
        if not is_inside:
            continue
        found = by_graphs.setdefault((floor, roof), [])
        if found and found[-1].right == cuts[column]:
            found[-1].right = cuts[column + 1]
        else:
            found.append(_Strip(names, cuts[column], cuts[column + 1], floor, roof))
    return [strip for found in by_graphs.values() for strip in found]
