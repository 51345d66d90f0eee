"""Quadrature points in groups of one length, so that all cells are evaluated by a few batched products.

A function is given by its series: for each cell, unknown and derivative, the coefficients of Legendre's polynomials.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.fft import idct

from .._assembly.body import whole_nodes
from .._assembly.materials import SplitMesh
from .._backend import AS_GOOD_AS_ZERO, HOST, TINY, Array, Backend, HostArray, Indices
from .._deadline import check_deadline
from .._geometry import Nodes
from .basis import ContinuousBasis, basis_of

_TABLE_FLOATS = 2**19
"""A batch has about so many points times modes. Its working arrays then stay near the cache."""
_PADDING = 1.5
"""The longest group in a batch is at most so many times the shortest."""


class Slot(NamedTuple):
    """Where a leaf is read."""

    side: int
    """A term may take its unknowns at several places, as on the two sides of an interface."""
    unknown: int
    derivative: int
    """0 for the value, or else one more than the axis."""


Curvatures: TypeAlias = Mapping[tuple[Slot, Slot], Any]
"""Second derivatives of a density in pairs of leaves, each a number or groups × points."""


def stretches_of(mesh: SplitMesh) -> HostArray:
    """Return the factors on a value and its derivatives, from the cube to each cell."""
    return np.column_stack([np.ones(len(mesh)), 2 / mesh.widths])


class Batch:
    """Groups of points. All points of a group are in the same cell on each side."""

    def __init__(
        self,
        mesh: SplitMesh,
        cells: Indices,
        tables: HostArray,
        points: HostArray,
        weights: HostArray,
        backend: Backend,
    ) -> None:
        """The `tables` of Legendre's polynomials are sides × groups × modes × points. One group may stand for all."""
        check_deadline()
        self.cells = cells
        """Sides × groups."""
        self.points = points
        """The term's own coordinates × groups × points."""
        self.entries: Indices = np.zeros(weights.shape, dtype=np.intp)
        """The place of each point in its rule, by which data are read."""
        self.host_weights = weights
        self.weights = backend.asarray(weights)
        self.normals: Array | None = None
        """On the body's surface, those that point out of the first side."""
        self.walls: Indices | None = None
        """For a term on a surface, the wall that each point is on, or −1 inside the body."""
        self.backend = backend
        self._basis = basis_of(mesh.degree, mesh.dimension)
        self._stretches = backend.asarray(stretches_of(mesh)[cells])
        self._tables = backend.asarray(tables)

    @property
    def floats(self) -> int:
        return int(self._tables.size)

    def _rows(self, slots: Sequence[Slot]) -> Iterator[tuple[int, list[int], tuple[Any, ...]]]:
        """Yield each side with its places among the slots, and their index into series."""
        for side, cells in enumerate(self.cells):
            if places := [place for place, slot in enumerate(slots) if slot.side == side]:
                _, unknowns, derivatives = np.transpose([slots[place] for place in places])
                yield side, places, (cells, unknowns[:, None], derivatives[:, None])

    def _times(self, rows: Array, tables: Array) -> Array:
        """Multiply leaves × groups × n by each group's matrix."""
        if len(tables) == 1:
            return (rows.reshape(-1, rows.shape[2]) @ tables[0]).reshape(*rows.shape[:2], -1)
        return (rows.transpose(1, 0, 2) @ tables).transpose(1, 0, 2)

    def values(self, series: Array, slots: Sequence[Slot]) -> list[Array]:
        """Return those of some leaves, each as groups × points."""
        found: dict[int, Array] = {}
        for side, places, index in self._rows(slots):
            found.update(zip(places, self._times(series[index], self._tables[side]), strict=True))
        return [found[place] for place in range(len(slots))]

    def add_loads(self, total: Array, slots: Sequence[Slot], densities: Sequence[Any]) -> None:
        """Add the gradient of ∫ Σ density·leaf in the series."""
        for side, places, index in self._rows(slots):
            weighted = self.backend.xp.stack([densities[place] * self.weights for place in places])
            loads = self._times(weighted, self._tables[side].transpose(0, 2, 1))
            if len(self.cells) == 1:
                total[index] += loads
            else:  # a cell may then be in several groups
                rows = np.ravel_multi_index(index, total.shape[:3]).ravel()
                self.backend.add_at(total.reshape(-1, total.shape[3]), rows, loads.reshape(len(rows), -1))

    def means(self, values: Any) -> Array:
        """Return that of each group, as a column."""
        weighted: Array = self.weights * values
        return (weighted.sum(axis=1) / self.weights.sum(axis=1))[:, None]

    def moments(self, density: Any) -> Array:
        """Return its integrals with Legendre's polynomials on the first side, as groups × modes."""
        return self._times((density * self.weights)[None], self._tables[0].transpose(0, 2, 1))[0]

    def weighted_table(self, group: int) -> Array:
        """Return those polynomials as points × modes, so that the columns' products are their means over one group."""
        weights = self.weights[group]
        return (self._tables[0, group] * self.backend.xp.sqrt(weights / weights.sum())).T

    def hats(self) -> Array:
        """Return the modes of the vertices on the first side, as groups × vertices × points."""
        return self.backend.asarray(self._basis.to_legendre[0, self._basis.vertices]) @ self._tables[0]

    def stretch(self, slot: Slot) -> Array:
        return self._stretches[slot.side, :, slot.derivative, None]

    @cached_property
    def _to_legendre(self) -> Array:
        return self.backend.asarray(self._basis.to_legendre)

    @cached_property
    def _shortest(self) -> tuple[Array, Array]:
        """Tables and weights with as few columns as can give the integrals of the polynomials' products."""
        sides, groups, size, points = self._tables.shape
        if points <= sides * size:
            return self._tables, self.weights
        stacked = (self._tables[:, group].reshape(-1, points) for group in range(groups))
        roots = self.backend.xp.sqrt(self.weights)
        triangles = [self.backend.triangle(table * root).T for table, root in zip(stacked, roots, strict=True)]
        tables = self.backend.xp.stack(triangles).reshape(groups, sides, size, -1).transpose(1, 0, 2, 3)
        return tables, self.backend.xp.ones((groups, 1))

    def fitted(self, loads: Array) -> Array:
        """Return for each group the series that has these inner products with the polynomials, on their last axis."""
        (table,), weights = self._shortest
        backend, found = self.backend, []
        for moments, of_group in zip((table * weights[:, None]) @ table.transpose(0, 2, 1), loads, strict=True):
            upper = backend.cholesky(moments, AS_GOOD_AS_ZERO * moments.diagonal() + TINY)
            assert upper is not None
            found.append(backend.cholesky_solve(upper, of_group.reshape(-1, self._basis.size).T).T)
        return backend.xp.stack(found).reshape(loads.shape)

    def stiffness(self, curvatures: Curvatures) -> Iterator[tuple[Slot, Slot, Array]]:
        """Yield the Hessian in the modes, as groups × modes × modes, for each pair of unknowns in rising order."""
        is_level = all(not np.ndim(value) or bool((value == value[:, :1]).all()) for value in curvatures.values())
        tables, weights = self._shortest if is_level else (self._tables, self.weights)
        by_unknowns: dict[tuple[Slot, Slot], dict[int, dict[int, Array]]] = defaultdict(lambda: defaultdict(dict))
        for (row, column), value in curvatures.items():
            pair = row._replace(derivative=0), column._replace(derivative=0)
            if pair[0] <= pair[1]:
                factor = (
                    (value[:, :1] if is_level and np.ndim(value) else value) * self.stretch(row) * self.stretch(column)
                )
                by_unknowns[pair][row.derivative][column.derivative] = (factor * weights)[:, None]

        @cache
        def tangents(side: int, derivative: int) -> Array:
            return self._to_legendre[derivative] @ tables[side]

        for (row, column), by_derivatives in by_unknowns.items():
            check_deadline()
            total: Any = 0.0
            for derivative, factors in by_derivatives.items():
                right: Any = 0.0
                for other, factor in factors.items():
                    right += factor * tangents(column.side, other)
                total += tangents(row.side, derivative) @ right.transpose(0, 2, 1)
            yield row, column, total


class WholeCells(Batch):
    """Cells with Gauss's rule on their whole boxes. Legendre's polynomials are orthogonal on it."""

    def __init__(self, mesh: SplitMesh, cells: Indices, count: int, backend: Backend) -> None:
        on_cube, _ = whole_nodes(np.tile([-1.0, 1.0], (1, mesh.dimension, 1)), count)
        tables = basis_of(mesh.degree, mesh.dimension).table(on_cube)
        super().__init__(mesh, cells[None], tables[None], *whole_nodes(mesh.boxes[cells], count), backend)

    @cached_property
    def _shortest(self) -> tuple[Array, Array]:
        return self.backend.xp.eye(self._basis.size)[None, None], self.weights.sum(axis=1)[:, None]

    def fitted(self, loads: Array) -> Array:
        return (loads.T / self.weights.sum(axis=1)).T


def _most_points(mesh: SplitMesh) -> int:
    return _TABLE_FLOATS // basis_of(mesh.degree, mesh.dimension).size


def _in_parts(cells: Indices, points: int, mesh: SplitMesh) -> list[Indices]:
    """Split some cells, which have so many points each, into those of one batch."""
    return [part for part in np.array_split(cells, 1 + len(cells) * points // _most_points(mesh)) if len(part)]


def whole_batches(mesh: SplitMesh, cells: Indices, count: int, backend: Backend) -> list[Batch]:
    """Return those of some whole cells, with so many nodes along each axis."""
    return [WholeCells(mesh, part, count, backend) for part in _in_parts(cells, count**mesh.dimension, mesh)]


class Located(NamedTuple):
    """A rule, with the places at which a term takes its unknowns."""

    points: HostArray
    weights: HostArray
    cells: Indices
    """Sides × points."""
    places: HostArray
    """Sides × axes × points."""


def batches_of(mesh: SplitMesh, rule: Located, backend: Backend) -> list[Batch]:
    """Group the points by their cells. A shorter group repeats its last point, with no weight."""
    basis = basis_of(mesh.degree, mesh.dimension)
    keys = np.ravel_multi_index(tuple(rule.cells), (len(mesh),) * len(rule.cells))
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    waiting, batches = np.argsort(-counts, kind="stable"), []
    while len(waiting):
        length = counts[waiting[0]]
        taken = min(np.count_nonzero(_PADDING * counts[waiting] >= length), 1 + _most_points(mesh) // length)
        groups, waiting = waiting[:taken], waiting[taken:]
        steps = np.arange(length)
        entries = order[firsts[groups, None] + np.minimum(steps, counts[groups, None] - 1)]
        cells = rule.cells[:, entries[:, 0]]
        lows, highs = mesh.boxes[cells].transpose(3, 2, 0, 1)[..., None]
        tables = basis.table(2 * (rule.places[..., entries].swapaxes(0, 1) - lows) / (highs - lows) - 1)
        weights = rule.weights[entries] * (steps < counts[groups, None])
        batches.append(Batch(mesh, cells, tables, rule.points[:, entries], weights, backend))
        batches[-1].entries = entries
    return batches


def table_in(basis: ContinuousBasis, box: HostArray, points: HostArray) -> HostArray:
    """Return Legendre's polynomials on a box, as modes × points."""
    return basis.table(2 * (points - box[:, :1]) / np.ptp(box, axis=1, keepdims=True) - 1)


def condensed(basis: ContinuousBasis, box: HostArray, nodes: Nodes) -> HostArray:
    """Return a table with only as many columns as modes. With equal weights, it gives the same integrals of products.

    It is the triangle of the weighted table, turned so that the constant polynomial is 1 throughout.
    """
    upper = HOST.to_host(HOST.triangle(HOST.asarray(table_in(basis, box, nodes.points) * np.sqrt(nodes.weights))))
    return np.asarray(idct(upper, axis=0, norm="ortho").T * np.sqrt(basis.size) / upper[0, 0])


def condensed_batches(mesh: SplitMesh, cells: Mapping[int, tuple[HostArray, Nodes]], backend: Backend) -> list[Batch]:
    """Return those of some cells with such tables. What is given is read at one of each cell's nodes."""
    size, batches = basis_of(mesh.degree, mesh.dimension).size, []
    for part in _in_parts(np.array(list(cells), dtype=np.intp), size, mesh):
        tables, rules = zip(*map(cells.__getitem__, part.tolist()), strict=True)
        points = np.transpose([nodes.points[:, 0] for nodes in rules])[..., None] * np.ones(size)
        weights = np.array([nodes.weights.sum() / size for nodes in rules])[:, None] * np.ones(size)
        batches.append(Batch(mesh, part[None], np.array(tables)[None], points, weights, backend))
    return batches
