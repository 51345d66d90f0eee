"""The points of terms and integrals whose fields are on meshes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from .._geometry import SPACE, CellRule, Mesh, Rule, View, cell_rule, face_rule
from .._language import Coordinate, Domain, Expression, Field, FieldValue, Numeral, Points, Unknown, coordinate, walk
from .._models import Model
from .program import Program

INTEGRATION_DENSITY = 1.5
"""The nodes for each degree where an expression must be integrated, not only collocated."""
SIDES = "cell below", "cell above"
"""Two more coordinates of the points on an interface, which name the cells that meet there."""


def axes_in(args: Iterable[Expression], domain: Domain) -> tuple[str | float | None, ...]:
    """Return each of a field's arguments as a coordinate of this domain, as a number, or else as None."""
    axes: list[str | float | None] = []
    for arg in args:
        if isinstance(arg, Coordinate) and arg.name in domain._names and arg.name not in axes:
            axes.append(arg.name)
        else:
            axes.append(arg._value if isinstance(arg, Numeral) else None)
    return tuple(axes)


def rule_on_cells(
    expressions: Sequence[Expression],
    domain: Domain | None,
    index: Mapping[Unknown, int],
    models: Sequence[Model],
    density: float = 1.0,
    least: int = 0,
) -> CellRule | None:
    """Return None where the expressions have no field on a mesh, or the domain has no points to choose."""
    if domain is None or isinstance(domain, Points) or domain._dimension > SPACE:
        return None
    views = {
        View(model.mesh, axes_in(node._args, domain)): None
        for node in walk(expressions)
        if isinstance(node, FieldValue) and (model := models[index[node._field]].meshed)
    }
    return cell_rule(domain._clipper, domain._dimension, tuple(views), density, least) if views else None


def as_one_region(rule: Rule) -> CellRule:
    return CellRule(rule, np.zeros(len(rule), dtype=np.intp), True)


def interface_rule(domain: Domain, mesh: Mesh, axis: int) -> CellRule | None:
    """Return the points on the faces between cells across an axis, with their `SIDES`."""
    found = face_rule(domain._clipper, mesh, axis) if len(mesh) > 1 else None
    if not found:
        return None
    on_faces, *cells = found
    sides = {name: indices.astype(float) for name, indices in zip(SIDES, cells, strict=True)}
    return on_faces._replace(rule=replace(on_faces.rule, points=on_faces.rule.points | sides))


@lru_cache
def jump(field: Field, axis: int, order: int) -> Program:
    """Return the jump across an interface of a field's normal derivative of this order."""
    orders = tuple(order if other == axis else 0 for other in range(len(field._names)))
    below, above = (field._value(orders, *field._args, coordinate(side)) for side in SIDES)
    return Program(below - above, 1)
