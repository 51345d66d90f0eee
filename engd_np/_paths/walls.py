"""Where a step leaves a field's domain, and which condition holds there."""

from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import Locations, join, scatter
from .._language import sides_of
from .equation import ScalarEquation

NO_CONDITION = -1

_PROBES = 256
"""So many points of a wall show whether one condition holds on all of it."""
_SLACK = 1e-3
"""A start may lie beyond a wall by this share of its step, and a crossing is confirmed so far beyond it."""


class Crossings(NamedTuple):
    walls: np.ndarray
    """Which wall each step crosses first, or −1 if none is found."""
    places: HostArray
    normals: HostArray
    """They point outwards."""


def _upward_root(first: HostArray, middle: HostArray, last: HostArray) -> HostArray:
    """Return where in (0, 1) a parabola with these three values rises through zero, or infinity if it doesn't."""
    curvature = 2 * (first - 2 * middle + last)
    slope = last - first - curvature
    root = np.sqrt(slope**2 - 4 * curvature * np.minimum(first, 0))
    shares = np.where(slope > 0, -2 * np.minimum(first, 0) / (slope + root), (root - slope) / (2 * curvature))
    return np.where((last > 0) & (first <= _SLACK * last), np.nan_to_num(shares), np.inf)


class Walls:
    def __init__(self, equation: ScalarEquation) -> None:
        self._domain = equation.field.domain
        self._conditions = equation.conditions
        self._patches = [patch for side in sides_of(self._domain) for patch in side._patches]

        probes = [scatter(patch, _PROBES) for patch in self._patches]
        walls = np.repeat(range(len(probes)), [len(points[self._domain._names[0]]) for points in probes])
        found = self._sought(join(probes)) if probes else walls
        self._of_whole_wall: dict[int, int] = {}
        """The condition of each wall that has only one."""
        for wall in range(len(probes)):
            conditions = np.unique(found[walls == wall])
            if len(conditions) == 1:
                self._of_whole_wall[wall] = int(conditions[0])

    def _named(self, places: HostArray) -> Locations:
        return dict(zip(self._domain._names, places, strict=True))

    def are_inside(self, places: HostArray) -> np.ndarray:
        return self._domain._inside(self._named(places))

    def _sought(self, points: Locations) -> np.ndarray:
        found = np.full(len(points[self._domain._names[0]]), NO_CONDITION)
        for index, condition in enumerate(self._conditions):
            found[(found == NO_CONDITION) & condition.covers(points)] = index
        return found

    def conditions_at(self, crossings: Crossings) -> np.ndarray:
        """Return the place of each one's condition among the equation's."""
        found = np.full(len(crossings.walls), NO_CONDITION)
        for wall in np.unique(crossings.walls[crossings.walls >= 0]).tolist():
            is_there = crossings.walls == wall
            if wall in self._of_whole_wall:
                found[is_there] = self._of_whole_wall[wall]
            else:
                found[is_there] = self._sought(self._named(crossings.places[:, is_there]))
        return found

    def crossings(self, starts: HostArray, ends: HostArray) -> Crossings:
        """Return where these steps first leave the domain."""
        steps, every = ends - starts, np.arange(starts.shape[1])
        along = self._named(np.hstack([starts, starts + steps / 2, ends]))
        levels = np.array([patch.level(along) for patch in self._patches])
        shares = _upward_root(*np.split(levels, 3, axis=1))

        # A wall's surface may run on through the inside, as that of a hole does.
        while True:
            walls = shares.argmin(axis=0)
            is_found = np.isfinite(shares[walls, every])
            first = np.where(is_found, shares[walls, every], 0.0)
            is_false = is_found & self.are_inside(starts + (first + _SLACK) * steps)
            if not is_false.any():
                break
            shares[walls[is_false], every[is_false]] = np.inf

        found = Crossings(np.where(is_found, walls, -1), starts + first * steps, np.zeros(starts.shape))
        for wall in np.unique(walls[is_found]).tolist():
            is_there, patch = found.walls == wall, self._patches[wall]
            for axis, name in enumerate(self._domain._names):
                low, high = patch.box.get(name, (-np.inf, np.inf))
                if low == high:  # rounding must not take it off a face
                    found.places[axis, is_there] = low
            points = self._named(found.places[:, is_there])
            for name, component in patch.normal(points).items():
                found.normals[self._domain._names.index(name), is_there] = component
        return found
