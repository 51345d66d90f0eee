"""Some expressions of a solution, over the coordinates that are left free and on the domains of their fields."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._assembly.outside import are_outside
from .._assembly.points import scattered_rule
from .._backend import HostArray
from .._checks import real_number, real_vector
from .._geometry import Border, Mesh
from .._geometry.simplices import Simplices, cut, distinct_rows, sides, witnesses
from .._language import Box, Domain, Field, Inside, free_in, is_pointwise, walk
from .evaluation import Fields
from .sections import Section, Use, is_same_throughout, uses_in

_NAMES_OF_TIME = ("t", "time")
_FRAMES = 51
"""A series has so many times, unless they are given. That is some seconds of film."""


class Series(NamedTuple):
    """The values that one coordinate takes, frame after frame."""

    name: str
    times: HostArray


class Scene:
    """What a plot, an exported mesh and a search for an extreme all look at.

    Attributes:
        operands: The expressions, which may be tensors or complex.
        names: The free coordinates. Points have a row for each.
        ranges: The lowest and the highest value of each coordinate that has any.
    """

    def __init__(self, fields: Fields, expressions: Iterable[Any], fixed: Mapping[str, Any]) -> None:
        self.fields = replace(fields, extrapolates=False)
        self.operands = [fields.expression(expression) for expression in expressions]
        self.fixed = {name: real_number(value, name) for name, value in fixed.items()}
        self.series: Series | None = None

        self._scalars = [scalar for operand in self.operands for scalar in operand._scalars]
        self._uses = list(dict.fromkeys(uses_in(self._scalars)))
        needed = free_in(self._scalars)
        fields.check_names(needed, needed, self.fixed)
        is_covered = any(needed <= set(use.arguments) for use in self._uses)
        self._hosts = [] if is_covered or not needed else self._host_for(needed)
        self._uses += self._hosts

        everywhere = [Use(field, field._names) for field in fields.unknowns if isinstance(field, Field)]
        self.ranges = self._ranges_of(everywhere) | self._ranges_of(self._uses)
        if unbounded := sorted(needed - self.ranges.keys() - self.fixed.keys()):
            raise ValueError(f"no field gives a range for {unbounded[0]!r}; fix it, as in {unbounded[0]}=0.5")
        self.names = [name for name in self.ranges if name in needed and name not in self.fixed]

    @classmethod
    def in_time(cls, fields: Fields, expressions: Iterable[Any], given: Mapping[str, Any]) -> "Scene":
        """Return one with a series, if it has a time. That is a coordinate with several given values, or its `time`."""
        listed = [name for name, values in given.items() if np.ndim(values)]
        if len(listed) > 1:
            raise ValueError(f"only one coordinate, the time, can have several values, not {' and '.join(listed)}")
        scene = cls(fields, expressions, {name: at for name, at in given.items() if name not in listed})
        if listed:
            (name,) = listed
            if name not in scene.names:
                raise ValueError(f"nothing here depends on {name!r}, so it can't be the time of a series")
            scene.series = Series(name, real_vector(given[name], name))
            _check_within(name, scene.series.times, scene.ranges[name])
        elif scene.time in scene.names:
            scene.series = Series(scene.time, np.linspace(*scene.ranges[scene.time], _FRAMES))
        if scene.series:
            scene.names.remove(scene.series.name)
        return scene

    def _host_for(self, needed: frozenset[str]) -> list[Use]:
        """Return a field, if there is one, on whose domain to show coordinates that the expressions' own lack."""
        fields = (one for one in self.fields.unknowns if isinstance(one, Field) and needed <= set(one._names))
        return [Use(field, field._names) for field in fields][:1]

    def _ranges_of(self, uses: Iterable[Use]) -> dict[str, tuple[float, float]]:
        """Return the range that these fields have together, along each coordinate that is an argument of any."""
        found: dict[str, tuple[float, float]] = {}
        for field, arguments in uses:
            model = self.fields.mesh_model(field)
            for axis, (own, name) in enumerate(zip(field._names, arguments, strict=True)):
                if isinstance(name, str):
                    low, high = model.times_reached if model and axis == model.time_axis else field.domain._bounds[own]
                    lowest, highest = found.get(name, (low, high))
                    found[name] = min(low, lowest), max(high, highest)
        return found

    def widen(self) -> None:
        """Take in the whole domain, where a plot would show only a part or a shadow of it.

        That is all cells of a field on all of space, and every coordinate on which the domain's shape depends.
        It must come before any use of the scene, which keeps its sections and its borders.
        """
        for field, _ in self._hosts:
            shaping = (name for name in field._names if not is_same_throughout(field.domain, name))
            self.names += [name for name in shaping if name not in self.names and name not in self.fixed]
        for field, arguments in self._uses:
            model = self.fields.mesh_model(field)
            for axis, (own, name) in enumerate(zip(field._names, arguments, strict=True)):
                if model and own in field.domain._unbounded and isinstance(name, str):
                    low, high = model.mesh.bounds[axis].tolist()
                    self.ranges[name] = low, high

    @cached_property
    def time(self) -> str:
        """The coordinate that is called `t` or `time`, or else that along which windows march. It may be empty."""
        candidates = [name for name in _NAMES_OF_TIME if name in self.ranges]
        for field, _ in self._uses:
            model = self.fields.mesh_model(field)
            if model and model.time_axis is not None:
                candidates.append(field._names[model.time_axis])
        return next(iter(candidates), "")

    @property
    def coordinates(self) -> list[str]:
        """The free and the fixed coordinates of its fields."""
        used = {argument for use in self._uses for argument in use.arguments}
        return [name for name in self.ranges if name in self.names or (name in self.fixed and name in used)]

    @property
    def bounds(self) -> HostArray:
        """The box of the free coordinates."""
        return np.reshape([self.ranges[name] for name in self.names], (-1, 2))

    def _section(self, domain: Domain, names: Sequence[str], arguments: Iterable[str | float | None]) -> Section:
        given = (self.fixed.get(one, one) if isinstance(one, str) else one for one in arguments)
        return Section.of(domain, dict(zip(names, given, strict=True)), self.names)

    @cached_property
    def _sections(self) -> list[Section]:
        """That of each use of a field."""
        return [self._section(field.domain, field._names, arguments) for field, arguments in self._uses]

    @cached_property
    def _regions(self) -> list[Section]:
        """The sections that have the most free coordinates. The scene is their union."""
        most = max((len(section.axes) for section in self._sections), default=0)
        widest = [section for section in self._sections if len(section.axes) == most]
        solids = [section for section in widest if not section.is_thin]
        return _distinct(solids or widest)

    @property
    def is_thin(self) -> bool:
        """Whether its fields are on a curve in a plane, or on a surface in space."""
        return any(region.is_thin for region in self._regions)

    def holds(self, points: HostArray) -> np.ndarray:
        """Mark the points that are in it."""
        if not self._regions:
            return np.ones(points.shape[1], dtype=bool)
        return np.asarray(np.any([region.holds(points) for region in self._regions], axis=0))

    @cached_property
    def borders(self) -> list[Border]:
        """The surfaces on which it ends, and those between its materials."""
        solids = [node._domain for node in walk(self._scalars, is_pointwise) if isinstance(node, Inside)]
        sections = [self._section(solid, solid._names, solid._names) for solid in solids]
        for use in self._uses:
            model = self.fields.mesh_model(use.field)
            arguments = dict(zip(use.field._names, use.arguments, strict=True))
            for solid in model.mesh.solids if model else ():
                sections.append(self._section(solid, solid._names, map(arguments.get, solid._names)))
        return [border for section in _distinct(self._regions + sections) for border in section.borders()]

    @cached_property
    def cells(self) -> Mesh:
        """Those of its fields that it meets. They may overlap."""
        dimension = len(self.names)
        tables = [np.empty((0, dimension, 3))]
        for use, section in zip(self._uses, self._sections, strict=True):
            model = self.fields.mesh_model(use.field)
            if model and section.axes:
                met = section.cells(model.mesh, use.field._names)
                tables.append(np.dstack([met.boxes, met.degrees]))
        rows, _ = distinct_rows(np.concatenate(tables).reshape(-1, 3 * dimension))
        table = rows.reshape(-1, dimension, 3)
        return Mesh(table[..., :2], table[..., 2].astype(np.intp))

    def scattered(self, count: int) -> HostArray:
        """Return up to about so many points all over it, which are the same in every run."""
        lows, highs = self.bounds.T[..., None]
        rng, found = np.random.default_rng(0), []
        for region in self._regions:
            rule = scattered_rule(region.domain, count)
            points = rng.uniform(lows, highs, (len(self.names), len(rule)))
            for name, axis in region.axes.items():
                points[axis] = rule.points[name]
            found.append(points.clip(lows, highs))
        return np.hstack(found or [rng.uniform(lows, highs, (len(self.names), count))])

    def part_of(self, mesh: Simplices) -> Simplices:
        """Cut a mesh along the borders, and return what is in the scene."""
        mesh = cut(mesh, self.borders)
        if not self.is_thin:
            return mesh.subset(self.holds(witnesses(mesh, self.borders)))
        facets, _ = mesh.facets()
        on_borders = [(sides(border.quadric, mesh.points) == 0)[facets.corners].all(axis=1) for border in self.borders]
        return facets.subset(np.any(on_borders, axis=0) & self.holds(mesh.points)[facets.corners].all(axis=1))

    def values(self, operand: Any, points: HostArray) -> np.ndarray:
        """Return an operand's values as frames × points × its own axes. Without a series there is one frame."""
        places = self.fixed | dict(zip(self.names, points, strict=True))
        frames = [{self.series.name: time} for time in self.series.times] if self.series else [{}]
        shape = points.shape[1:] + operand._shape.axes
        found = (self.fields.evaluate(operand, None, places | frame, warns=False) for frame in frames)
        return np.array([np.broadcast_to(values, shape) for values in found])

    def values_on(self, operand: Any, mesh: Simplices) -> np.ndarray:
        """Return them at the points of its mesh. The tip of a cusp counts as outside, so it takes a value nearby."""
        values = self.values(operand, mesh.points)
        is_lost = np.isnan(values.reshape(*values.shape[:2], -1)).any(axis=(0, 2)) & ~self.holds(mesh.points)
        simplices, corners = np.nonzero(is_lost[mesh.corners])
        nearby = witnesses(Simplices(mesh.points, mesh.corners[simplices], simplices), self.borders)
        values[:, mesh.corners[simplices, corners]] = self.values(operand, nearby)
        return values

    def refuse_if_empty(self, is_empty: bool) -> None:
        if is_empty:
            where = ", ".join(f"{name}={at:g}" for name, at in self.fixed.items())
            raise ValueError(f"the solution has no values at {where}" if where else "the solution has no values")


def _distinct(sections: Collection[Section]) -> list[Section]:
    return list({(one.domain, *one.axes.items(), *one.fixed.items()): one for one in sections}.values())


def _check_within(name: str, values: HostArray, ends: tuple[float, float]) -> None:
    if (strays := are_outside(Box(**{name: ends}), {name: values})).any():
        raise ValueError(f"{name}={values[strays][0]:g} is outside the solution's range, {ends[0]:g} to {ends[1]:g}")
