"""The points of terms and integrals whose fields are on cells."""

from collections.abc import Iterable, Mapping, Sequence

from .._geometry import CellRule, View, cell_rule
from .._language import Constant, Coordinate, Domain, Expression, FieldValue, Points, Unknown, walk
from .._models import Cells, Model
from .._settings import Meshing


def axes_in(args: Iterable[Expression], domain: Domain) -> tuple[str | float | None, ...]:
    axes: list[str | float | None] = []
    for arg in args:
        is_own = isinstance(arg, Coordinate) and arg.name in domain._names and arg.name not in axes
        axes.append(
            arg.name if is_own and isinstance(arg, Coordinate) else arg._value if isinstance(arg, Constant) else None
        )
    return tuple(axes)


def rule_on_cells(
    expressions: Sequence[Expression],
    domain: Domain | None,
    index: Mapping[Unknown, int],
    models: Sequence[Model],
    density: float = 1.0,
    least: int = 0,
) -> CellRule | None:
    """None where the expressions have no field on cells, or the domain no points to choose."""
    if domain is None or isinstance(domain, Points) or domain._dimension > max(Meshing.first_degrees):
        return None
    views = {
        View(model.mesh, axes_in(node._args, domain)): None
        for node in walk(expressions)
        if isinstance(node, FieldValue) and isinstance(model := models[index[node._field]], Cells)
    }
    return cell_rule(domain._clipper, domain._dimension, tuple(views), density, least) if views else None
