"""A domain as an expression meets it: along some of its coordinates, with others fixed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import Border, Mesh, Quadric
from .._language import (
    Box,
    Coordinate,
    Domain,
    Expression,
    Field,
    FieldValue,
    Integral,
    Numeral,
    Points,
    is_pointwise,
    sheets_of,
    walk,
)


class Use(NamedTuple):
    """A field in an expression. Each argument is the name of a coordinate, a number, or None for anything else."""

    field: Field
    arguments: tuple[str | float | None, ...]


def _argument(expression: Expression, integrated: frozenset[str]) -> str | float | None:
    if isinstance(expression, Numeral):
        return expression._value
    return expression.name if isinstance(expression, Coordinate) and expression.name not in integrated else None


def uses_in(expressions: Iterable[Expression], integrated: frozenset[str] = frozenset()) -> Iterator[Use]:
    for node in walk(expressions, is_pointwise):
        if isinstance(node, Integral):
            yield from uses_in(node._args, integrated.union(node._domain._names))
        elif isinstance(node, FieldValue):
            yield Use(node._field, tuple(_argument(argument, integrated) for argument in node._args))


def is_same_throughout(domain: Domain, name: str) -> bool:
    """Return whether all slices of a domain across a coordinate are alike."""
    if domain._factors:
        return all(is_same_throughout(factor, name) for factor in domain._factors)
    return isinstance(domain, Box) or name not in domain._names or name in domain._unbounded


@dataclass(eq=False, repr=False)
class Section:
    """A domain in the space of some free coordinates."""

    domain: Domain
    dimension: int
    """That of the space."""
    axes: Mapping[str, int]
    """The axis of the space for each of the domain's coordinates that is free."""
    fixed: Mapping[str, float]

    @staticmethod
    def of(domain: Domain, arguments: Mapping[str, str | float | None], names: Sequence[str]) -> "Section":
        """`arguments` says what stands for each of the domain's coordinates, and `names` are the free ones."""
        axes, fixed = dict[str, int](), dict[str, float]()
        for name, argument in arguments.items():
            if isinstance(argument, float):
                fixed[name] = argument
            elif argument in names and names.index(argument) not in axes.values():
                axes[name] = names.index(argument)
        return Section(domain, len(names), axes, fixed)

    @property
    def _unseen(self) -> list[str]:
        """The coordinates that are neither free nor fixed, such as those of an integral."""
        return [name for name in self.domain._names if name not in self.axes and name not in self.fixed]

    @property
    def has_shape(self) -> bool:
        """Whether it is more than a box. A shadow is taken for one, and so are scattered points."""
        is_slice = all(is_same_throughout(self.domain, name) for name in self._unseen if not self._is_flat(name))
        return is_slice and not isinstance(self.domain, Points)

    @property
    def is_thin(self) -> bool:
        """Whether it is only a curve in a plane, or a surface in space."""
        extended = sum(not self._is_flat(name) for name in self.domain._names)
        return self.has_shape and self.domain._dimension < extended

    def _is_flat(self, name: str) -> bool:
        low, high = self.domain._bounds[name]
        return low == high

    def _places(self) -> dict[str, float]:
        """Return a value for each coordinate that is not free. Rounding may have put a fixed one just outside."""
        bounds = self.domain._bounds
        places = {name: sum(bounds[name]) / 2 for name in self._unseen}
        return places | {name: float(np.clip(at, *bounds[name])) for name, at in self.fixed.items()}

    def holds(self, points: HostArray) -> np.ndarray:
        """Mark the points of the space that are in it."""
        if not self.has_shape:
            return np.ones(points.shape[1], dtype=bool)
        places = {name: np.full(points.shape[1], at) for name, at in self._places().items()}
        return self.domain._inside(places | {name: points[axis] for name, axis in self.axes.items()})

    def borders(self) -> Iterator[Border]:
        """Yield the surfaces of the shapes from which its domain was made, as far as they pass through the space."""
        names, places = self.domain._names, self._places()
        selection = np.zeros((self.dimension, len(names)))
        selection[list(self.axes.values()), list(map(names.index, self.axes))] = 1.0
        for sheet in sheets_of(self.domain) if self.has_shape else ():
            ranges = {**self.domain._bounds, **sheet.box}
            if any(not ranges[name][0] <= at <= ranges[name][1] for name, at in places.items()):
                continue
            whole = Quadric.of(sheet.patch, names)
            nearest = np.array([places.get(name, at) for name, at in zip(names, whole.centre, strict=True)])
            level = float(whole.values(nearest[:, None])[0])
            quadric = Quadric(selection @ whole.centre, selection @ whole.squares, selection @ whole.slopes, level)
            if quadric.slopes.any() or (quadric.is_curved and level < 0):
                reach = np.tile([-np.inf, np.inf], (self.dimension, 1))
                reach[list(self.axes.values())] = [ranges[name] for name in self.axes]
                yield Border(quadric, reach)

    def cells(self, mesh: Mesh, names: Sequence[str]) -> Mesh:
        """Return the cells that it meets, of a mesh in these coordinates. They are endless along other axes."""
        is_met = np.ones(len(mesh), dtype=bool)
        boxes = np.tile([-np.inf, np.inf], (len(mesh), self.dimension, 1))
        degrees = np.zeros((len(mesh), self.dimension), dtype=np.intp)
        for own_axis, name in enumerate(names):
            ends = mesh.boxes[:, own_axis]
            if name in self.axes:
                boxes[:, self.axes[name]] = ends
                degrees[:, self.axes[name]] = mesh.degrees[:, own_axis]
            elif name in self.fixed:
                is_met &= (ends[:, 0] <= self.fixed[name]) & (self.fixed[name] <= ends[:, 1])
        return Mesh(boxes[is_met], degrees[is_met])
