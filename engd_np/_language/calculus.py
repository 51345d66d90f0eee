"""Derivatives, substitution and integrals of expressions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .chain_rule import STEP_FUNCTIONS, partial_derivative
from .domains import Domain, Points, as_domain
from .expressions import ONE, ZERO, Call, Coordinate, Data, Expression, Known, apply, as_expression, walk
from .unknowns import FieldValue


class Integral(Expression):
    _domain: Domain

    def _with(self, args: Sequence[Expression]) -> Expression:
        return integral(args[0], self._domain)

    def __repr__(self) -> str:
        return f"integral({self._args[0]!r})"


def integral(e: Any, domain: Domain) -> Expression:
    """∫e over a domain, with its true measure (the mean, on `Points`).

    The result depends only on the coordinates of `e` that the domain lacks.
    """
    integrand, domain = as_expression(e), as_domain(domain, "integral")
    check_data(integrand, domain if isinstance(domain, Points) else None, "integral")
    if integrand is ZERO:
        return ZERO
    return Integral._node((integrand,), id(domain), _domain=domain, _free=integrand._free - set(domain._names))


def is_pointwise(node: Expression) -> bool:
    """Whether a node's arguments are evaluated at the same points as it is."""
    return not isinstance(node, Integral)


def check_data(expression: Expression, points: Points | None, where: str) -> None:
    for node in walk([expression], is_pointwise):
        if isinstance(node, Data):
            if points is None:
                raise ValueError(
                    f"{where}: an array of {len(node._values)} data is only legal over Points of that length; "
                    "elsewhere write a formula in the coordinates, or engd.known(fn, x)"
                )
            if len(node._values) != len(points):
                raise ValueError(
                    f"{where}: the data have length {len(node._values)}, but there are {len(points)} points"
                )


def _chain(call: Call, slope_of: Callable[[Expression], Expression]) -> Expression:
    if call._function is np.where:
        condition, first, second = call._args
        return apply(np.where, condition, slope_of(first), slope_of(second))
    total: Expression = ZERO
    if call._function not in STEP_FUNCTIONS:
        for position, arg in enumerate(call._args):
            if (slope := slope_of(arg)) is not ZERO:
                total = total + partial_derivative(call, position) * slope
    return total


def differentiate(expression: Expression, coordinates: Sequence[Any]) -> Expression:
    if not coordinates:
        raise TypeError("diff needs at least one coordinate, as in u.diff(x)")
    for step in coordinates:
        if not isinstance(step, Coordinate):
            raise TypeError(
                f"diff takes coordinates, as in u.diff(x, x) with x from domain.coordinates, not {step!r:.60}"
            )
    for step in coordinates:
        expression = _along(expression, step.name)
    return expression


def _along(expression: Expression, name: str) -> Expression:
    slopes: dict[Expression, Expression] = {}
    for node in walk([expression], lambda node: is_pointwise(node) and not isinstance(node, Known)):
        slope: Expression = ZERO
        if isinstance(node, Data):
            raise ValueError(
                "can't differentiate through a data array; differentiate first, and bring in the data after"
            )
        if name not in node._free:
            pass
        elif isinstance(node, Coordinate):
            slope = ONE
        elif isinstance(node, FieldValue):
            for axis, arg in enumerate(node._args):
                raised = tuple(order + (index == axis) for index, order in enumerate(node._orders))
                slope = slope + node._field._value(raised, node._args) * slopes[arg]
        elif isinstance(node, Integral):
            slope = integral(_along(node._args[0], name), node._domain)
        elif isinstance(node, Call):
            if node._function in STEP_FUNCTIONS or (node._function is np.where and name in node._args[0]._free):
                raise ValueError(
                    f"can't differentiate in {name} through a jump (np.where, a comparison or a step that switches "
                    f"on {name}); use one field on each side with interface conditions, or write an Energy"
                )
            slope = _chain(node, slopes.__getitem__)
        else:
            raise ValueError(
                f"can't differentiate in {name} through known(...) or the normal of several faces; "
                "expand the product rule, and give the derivative as a second known(...)"
            )
        slopes[node] = slope
    return slopes[expression]


def is_leaf(node: Expression) -> bool:
    """Whether a node brings in the unknowns directly, not by a call on other nodes."""
    return node._varies and not isinstance(node, Call)


def _is_varying_call(node: Expression) -> bool:
    return node._varies and isinstance(node, Call)


def leaves_of(expression: Expression) -> list[Expression]:
    """The field derivatives, parameters and integrals of which it is a pointwise function."""
    return [node for node in walk([expression], _is_varying_call) if is_leaf(node)]


def sensitivity(expression: Expression, leaf: Expression) -> Expression:
    """∂ expression / ∂ leaf, with the other leaves fixed."""
    slopes: dict[Expression, Expression] = {leaf: ONE}
    for node in walk([expression], _is_varying_call):
        if isinstance(node, Call) and any(arg in slopes for arg in node._args):
            slopes[node] = _chain(node, lambda arg: slopes.get(arg, ZERO))
    return slopes.get(expression, ZERO)


def substitute(expression: Expression, coordinates: Mapping[str, Any]) -> Expression:
    if not coordinates:
        raise TypeError("at needs a coordinate, as in u.at(x=0)")
    values = {name: as_expression(value) for name, value in coordinates.items()}
    present = {node.name for node in walk([expression]) if isinstance(node, Coordinate)}
    for name, value in values.items():
        if present and name not in present:
            raise ValueError(f"at: the expression has no coordinate {name!r}, only {', '.join(sorted(present))}")
        if value._varies:
            raise ValueError(f"at: {name} must not depend on an unknown; map the domain to a fixed one instead")
    return _substituted(expression, values)


def _substituted(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    done: dict[Expression, Expression] = {}
    for node in walk([expression], is_pointwise):
        if node._free.isdisjoint(values):
            done[node] = node
        elif isinstance(node, Coordinate):
            done[node] = values[node.name]
        elif isinstance(node, Integral):
            outer = {name: value for name, value in values.items() if name in node._free}
            if any(value._free & set(node._domain._names) for value in outer.values()):
                raise ValueError("at: a coordinate can't be replaced by one that an integral runs over")
            done[node] = node._with([_substituted(node._args[0], outer)])
        else:
            done[node] = node._with([done[arg] for arg in node._args])
            if isinstance(node, FieldValue):
                node._field.domain._check_within(dict(zip(node._field._names, done[node]._args, strict=True)))
    return done[expression]


def laplacian(e: Any, /, *coordinates: Expression) -> Expression:
    """The sum of the second derivatives in the given coordinates."""
    if not coordinates:
        raise TypeError("laplacian needs its coordinates, as in laplacian(u, x, y), so that time never slips in")
    return sum((as_expression(e).diff(step, step) for step in coordinates), start=as_expression(0))
