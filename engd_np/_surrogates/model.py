"""u(x, a) = Σ_ν Σ_j θ_νj·N_ν(a)·u_j(x): polynomials in the knobs a, times some members u_j of the family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._backend import HOST, Array, Backend, HostArray, Indices
from .._cells.polynomials import counted
from .._geometry import SparseGrid
from .._models import Approximation, Matrix, Model, Orders, Part, Sampler

_POINTS_AT_ONCE = 2**14


def member_values(member: Part, points: HostArray, orders: Sequence[Orders]) -> Mapping[Orders, HostArray]:
    """Return some derivatives of a field, or the value of a number."""
    model, theta = member
    return model.at(points, orders, HOST)(HOST.asarray(theta)).values  # type: ignore[return-value]


def _distinct(points: HostArray) -> tuple[HostArray, Indices]:
    """Return the distinct points, and which of them each is. On a product of rules they are few."""
    order = np.lexsort(points) if len(points) else np.arange(points.shape[1])
    is_first = np.append(True, np.diff(points[:, order], axis=1).any(axis=0))
    places = np.empty_like(order)
    places[order] = np.cumsum(is_first) - 1
    return points[:, order[is_first]], places


@dataclass(frozen=True, eq=False)
class Surrogate(Model, saved_as="surrogate"):
    axes: tuple[int, ...]
    """Those of the knobs, among its coordinates."""
    ranges: HostArray
    """The two ends of each knob."""
    degrees: Indices
    knots: HostArray
    members: tuple[Model, ...]
    member_theta: HostArray

    is_linear = True
    can_be_trained = False
    saved_fields: ClassVar[Mapping[str, str]] = {
        name: name for name in ("axes", "ranges", "degrees", "knots", "members", "member_theta")
    }

    @property
    def size(self) -> int:
        return len(self.degrees) * len(self.members)

    @property
    def grid(self) -> SparseGrid:
        return SparseGrid(self.degrees, self.knots)

    @cached_property
    def parts(self) -> list[Part]:
        return Approximation(self.members, self.member_theta).parts

    @cached_property
    def _kept(self) -> dict[Orders, tuple[HostArray, HostArray, HostArray]]:
        return {}

    def shares(self, theta: HostArray, places: HostArray, orders: Orders) -> HostArray:
        """Return a derivative of the members' factors, as places × members.

        The last are kept, as an integral over the knobs asks for the same again with each batch of its points.
        """
        kept = self._kept.get(orders)
        if not (kept and np.array_equal(kept[0], places) and np.array_equal(kept[1], theta)):
            found = self.grid.values(theta.reshape(len(self.degrees), -1), places, orders)
            kept = self._kept[orders] = places, theta.copy(), found
        return kept[2]

    @property
    def knob_axes(self) -> tuple[int, ...]:
        return self.axes

    def describe(self) -> str:
        grid = f"{len(self.degrees):,} nodes of degree up to {self.degrees.max()} in the knobs"
        members = dict.fromkeys(member.describe() for member in self.members)
        return (
            f"{grid}, over {counted(len(self.members), 'solution')} such as {next(iter(members))}" if members else grid
        )

    def serves(self, hidden: tuple[int, ...] | None, activation: str | None) -> bool:
        """Any network can be fitted to it."""
        return True

    def floats_per_point(self, orders: Sequence[Orders]) -> int:
        return 2 * (len(orders) + len(self.axes))

    def at(self, points: HostArray, orders: Sequence[Orders], backend: Backend) -> Sampler:
        tables = _Tables(self, points, orders)
        return lambda theta: _Jet(tables, orders, backend.to_host(theta), backend)


class _Tables:
    """The members at some points. Like any model in many pieces, they are evaluated on the host."""

    def __init__(self, model: Surrogate, points: HostArray, orders: Sequence[Orders]) -> None:
        self.model = model
        self._others = [axis for axis in range(len(points)) if axis not in model.axes]
        lows, highs = model.ranges.T[..., None]
        self.knobs, self.which_knobs = _distinct(2 * (points[list(model.axes)] - lows) / (highs - lows) - 1)
        places, self.which_place = _distinct(points[self._others])
        in_space = list(dict.fromkeys(map(self.in_space, orders)))
        self.members = {alpha: np.empty((places.shape[1], len(model.members))) for alpha in in_space}
        for column, member in enumerate(model.parts):
            for alpha, values in member_values(member, places, in_space).items():
                self.members[alpha][:, column] = values

    def in_space(self, orders: Orders) -> Orders:
        return tuple(orders[axis] for axis in self._others)

    def in_knobs(self, orders: Orders) -> tuple[Orders, float]:
        """Return them, and the factor that they bring from the knobs' ranges."""
        alpha = tuple(orders[axis] for axis in self.model.axes)
        return alpha, float(np.prod((2 / np.ptp(self.model.ranges, axis=1)) ** np.array(alpha)))


class _Jet:
    def __init__(self, tables: _Tables, orders: Sequence[Orders], theta: HostArray, backend: Backend) -> None:
        self._tables = tables
        self._backend = backend
        self.values: dict[Orders, Array] = {}
        count = len(tables.which_place)
        for alpha in orders:
            in_knobs, factor = tables.in_knobs(alpha)
            shares = tables.model.shares(theta, tables.knobs, in_knobs)
            members, found = tables.members[tables.in_space(alpha)], np.empty(count)
            for some in np.array_split(np.arange(count), 1 + count // _POINTS_AT_ONCE):
                found[some] = np.vecdot(shares[tables.which_knobs[some]], members[tables.which_place[some]])
            self.values[alpha] = backend.asarray(factor * found)

    def tangents(self, adjoints: Mapping[Orders, Array]) -> Matrix:
        tables, rows = self._tables, np.zeros((self._tables.model.size, len(self._tables.which_place)))
        for alpha, adjoint in adjoints.items():
            in_knobs, factor = tables.in_knobs(alpha)
            polynomials = factor * tables.model.grid.polynomials(tables.knobs, in_knobs)[:, tables.which_knobs]
            members = tables.members[tables.in_space(alpha)][tables.which_place].T * self._backend.to_host(adjoint)
            rows += (polynomials[:, None] * members).reshape(rows.shape)
        return Matrix(self._backend.asarray(rows), self._backend)
