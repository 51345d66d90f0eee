"""A field of an earlier solution, as a given function that has derivatives."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from .._backend import HostArray
from .._geometry import Mesh
from .._models import Orders
from .expressions import ZERO, Expression, Known, coordinate
from .unknowns import Field


class SolvedField(Protocol):
    """The values that a solution has for one field."""

    @property
    def field(self) -> Field: ...

    @property
    def mesh(self) -> Mesh | None: ...

    def values(self, orders: Orders, *places: HostArray) -> HostArray: ...


class Solved(Known):
    """∂^α of such a field, at the place that its arguments give."""

    _source: SolvedField
    _orders: Orders
    _is_users_own = False
    _has_slope = True

    def _maker(self) -> Callable[..., Expression]:
        return partial(solved, self._source, self._orders)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        total: Expression = ZERO
        for axis, arg in enumerate(self._args):
            raised = tuple(order + (index == axis) for index, order in enumerate(self._orders))
            total = total + solved(self._source, raised, *self._args) * slopes[arg]
        return total

    def _edges(self, name: str) -> list[float]:
        """Return the places along a coordinate at which its cells end, if it takes that coordinate as it is."""
        mesh = self._source.mesh
        axes = [axis for axis, arg in enumerate(self._args) if arg is coordinate(name)]
        return sorted(set(mesh.boxes[:, axes].ravel().tolist())) if mesh else []

    def __repr__(self) -> str:
        field = self._source.field
        return f"solution({field._value(self._orders, *field._args)!r})"


def solved(source: SolvedField, orders: Orders, *args: Expression) -> Solved:
    function = partial(source.values, orders)
    return Solved._node(args, (id(source), orders), _source=source, _orders=orders, _function=function)
