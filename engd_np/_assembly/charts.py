"""Boxes of parameters that cover a domain, so that the detector of features can divide them.

Arrays of parameters and of places have one row for each parameter or coordinate.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._backend import EPS, HostArray
from .._features import MOST_BOXES, Boxes, Features, Sampler, by_depth, features_of
from .._geometry import SPACE, Bounds, Locations, Patch
from .._language import Call, Domain, Expression
from .features import within
from .points import stacked

_GENERIC, _OTHER_GENERIC = 0.37, 0.61
"""Two values of a parameter at which no patch has a symmetry."""
_PATH_LENGTH = 32.0
"""A path crosses its cube about so many times along each axis."""
_CUSHION = 1e-3
"""It turns so far from the sides, at which the map to a sphere is infinite."""
_HALVINGS = 9
"""A field, or the map to a patch, is smooth over so small a part of a chart."""
_FEW_BOXES = 8
"""Only so many are followed on each face of a solid of many dimensions. They find a spot, and a path the rest."""
_LEAST_VOLUME = 1e-10
"""In many dimensions, the boxes find a small region and can't measure it. So they count for at least this share."""


class Chart(Protocol):
    bounds: Bounds
    """Those of its parameters."""
    moves: Mapping[str, Collection[str]]
    """The coordinates that change with each parameter."""

    def restricted(self, expression: Expression) -> Expression:
        """Return an expression without the coordinates that are fixed here."""

    def placed(self, parameters: Locations) -> Locations:
        """Return the points of some parameters. They have at least the coordinates that move with those alone."""

    def ranges_over(self, cells: Mapping[str, HostArray], parameters: HostArray) -> HostArray:
        """Return ranges that cover some cells, as (low, high) × parameters × cells.

        Args:
            cells: For each coordinate, (low, high) × cells.
            parameters: Those of one point in each cell.
        """


class FlatChart:
    """A solid, or a face along the axes. Its parameters are its free coordinates."""

    def __init__(self, box: Bounds) -> None:
        self._box = box
        self.bounds: Bounds = {name: (low, high) for name, (low, high) in box.items() if low < high}
        self.moves: Mapping[str, Collection[str]] = {name: {name} for name in self.bounds}

    def restricted(self, expression: Expression) -> Expression:
        return within(expression, self._box)

    def placed(self, parameters: Locations) -> Locations:
        count = len(next(iter(parameters.values())))
        fixed = {name: np.full(count, low) for name, (low, high) in self._box.items() if low == high}
        return parameters | fixed

    def ranges_over(self, cells: Mapping[str, HostArray], parameters: HostArray) -> HostArray:
        return np.stack([np.clip(cells[name], *ends) for name, ends in self.bounds.items()], axis=1)


class Curved:
    """Any other patch of a boundary. Its parameters are those of its own unit cube."""

    def __init__(self, patch: Patch, box: Bounds) -> None:
        self._patch = patch
        self._box = box
        self.bounds: Bounds = {f"parameter {axis}": (EPS, 1 - EPS) for axis in range(len(patch.periodic))}
        self.moves: Mapping[str, Collection[str]] = {name: self._moved_by(name) for name in self.bounds}

    def _moved_by(self, parameter: str) -> set[str]:
        points = self.placed({parameter: np.array([_GENERIC, _OTHER_GENERIC])})
        return {name for name, (one, other) in points.items() if one != other}

    def restricted(self, expression: Expression) -> Expression:
        return expression

    def placed(self, parameters: Locations) -> Locations:
        count = len(next(iter(parameters.values())))
        others = {name: np.full(count, _GENERIC) for name in self.bounds}
        points, _ = self._patch.place(stacked(others | parameters, list(self.bounds)))
        return points

    def ranges_over(self, cells: Mapping[str, HostArray], parameters: HostArray) -> HostArray:
        """A cell takes about that share of a parameter's range which it has of the domain."""
        shares = {name: np.ptp(cells[name], axis=0) / np.ptp(ends) for name, ends in self._box.items() if np.ptp(ends)}
        reach = np.array([np.max([shares[name] for name in moved], axis=0) for moved in self.moves.values()]) / 2
        return np.asarray(np.clip([parameters - reach, parameters + reach], EPS, 1 - EPS))


class Around(FlatChart):
    """The box around a curved patch of many dimensions, whose own parameters are too tangled to enclose."""

    def __init__(self, patch: Patch) -> None:
        super().__init__(patch.box)
        self._patch = patch

    def placed(self, parameters: Locations) -> Locations:
        """Whole points are moved onto the patch along its normal, on which its level is at most quadratic."""
        points = super().placed(parameters)
        if len(parameters) < len(self.bounds):
            return points
        normal = self._patch.normal(points)
        size = min(high - low for name, (low, high) in self.bounds.items() if name in normal)

        def moved(way: HostArray | float) -> Locations:
            return points | {name: points[name] + way * size * part for name, part in normal.items()}

        behind, here, ahead = (self._patch.level(moved(way)) for way in (-1, 0, 1))
        slope, curvature = (ahead - behind) / 2, ahead + behind - 2 * here
        nearer_root = -2 * here / (slope + np.sqrt(slope**2 - 2 * curvature * here))
        return moved(nearer_root)


class Billiard:
    """The path of a billiard ball through a patch's unit cube, which in the long run is everywhere equally often.

    In many dimensions, boxes lose a slanted sheet among their corners. A path crosses it, as often as its area says.
    """

    def __init__(self, patch: Patch, names: Collection[str]) -> None:
        self._patch = patch
        self._starts, self._speeds = np.random.default_rng(0).uniform(0, 2, (2, len(patch.periodic), 1))
        self.bounds: Bounds = {"length": (0.0, _PATH_LENGTH)}
        self.moves: Mapping[str, Collection[str]] = {"length": names}

    def restricted(self, expression: Expression) -> Expression:
        return expression

    def placed(self, parameters: Locations) -> Locations:
        unit = abs((self._starts + self._speeds * parameters["length"]) % 2 - 1)
        points, _ = self._patch.place(_CUSHION + (1 - 2 * _CUSHION) * unit)
        return points

    def ranges_over(self, cells: Mapping[str, HostArray], parameters: HostArray) -> HostArray:
        """In so many dimensions a cell is a large part of the domain, so the whole path stands for it."""
        return np.array([np.zeros_like(parameters), np.full_like(parameters, _PATH_LENGTH)])


def _has_many_axes(patch: Patch) -> bool:
    return len(patch.periodic) > SPACE


def _of_boundary(patch: Patch, domain: Domain) -> Chart:
    extents = sum(low < high for low, high in patch.box.values())
    if extents == domain._dimension:
        return FlatChart(patch.box)
    return Around(patch) if _has_many_axes(patch) else Curved(patch, domain._bounds)


def charts_of(domain: Domain) -> Iterator[Chart]:
    """Yield one for a solid, or one for each patch of a boundary. They may reach beyond the domain.

    In many dimensions, a path through each patch comes first.
    """
    if not domain._dimension:
        return
    if len(domain._names) > SPACE:
        yield from (Billiard(patch, domain._names) for patch in filter(_has_many_axes, domain._patches))
    if domain._solid:
        yield FlatChart(domain._bounds)
    else:
        yield from (_of_boundary(patch, domain) for patch in domain._patches)


def features_in(chart: Chart, domain: Domain, gauges: Sequence[Call], sampler: Sampler) -> Iterator[Features]:
    """Search one of a domain's charts. The `sampler` takes parameters."""
    most = MOST_BOXES
    if len(chart.bounds) > SPACE:
        gauges = [depth for gauge in gauges for depth in (by_depth(gauge) if len(gauge._free) > SPACE else [gauge])]
        most = most if domain._solid else _FEW_BOXES
    whole = Boxes.of([list(chart.bounds.values())])
    return features_of(gauges, list(chart.bounds), whole, sampler, _HALVINGS, most, chart.moves)


class Probes(NamedTuple):
    """Points of a domain, in and around one feature."""

    parameters: HostArray
    points: Locations
    volumes: HostArray
    """The share of its chart that each stands for."""


def probes_in(chart: Chart, domain: Domain, found: Features) -> Probes:
    """Return the middles of a feature's boxes that are in the domain. A parameter that the boxes lack is random."""
    lows, highs = np.transpose(list(chart.bounds.values()))
    axes = [list(chart.bounds).index(name) for name in found.names]
    parameters = np.random.default_rng(0).uniform(lows, highs, size=(len(found.probes.counts), len(lows))).T
    parameters[axes] = found.probes.middles
    volumes = found.probes.volumes / (highs - lows)[axes].prod()
    if len(axes) > SPACE and len(volumes):
        volumes = np.maximum(volumes, _LEAST_VOLUME / len(volumes))

    points = chart.placed(dict(zip(chart.bounds, parameters, strict=True)))
    is_inside = domain._inside(points)
    return Probes(parameters[:, is_inside], {name: at[is_inside] for name, at in points.items()}, volumes[is_inside])
