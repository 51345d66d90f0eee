"""Integrals of expressions, and the operators of vector calculus."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .domains import Domain, Points, as_domain
from .expressions import ZERO, Data, Expression, differentiate, is_pointwise, substitute, walk
from .limits import UnitInterval, VariableBox
from .operands import as_operand
from .tensors import Tensor, entries_of, tensor
from .unknowns import FieldValue


class Integral(Expression):
    _domain: Domain
    _is_pointwise = False

    def _maker(self) -> Callable[..., Expression]:
        return partial(_integral, domain=self._domain)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        return _integral(differentiate(self._args[0], name), self._domain)

    def _replaced(self, values: Mapping[str, Expression], done: Mapping[Expression, Expression]) -> Expression:
        outer = {name: value for name, value in values.items() if name in self._free}
        if any(value._free & set(self._domain._names) for value in outer.values()):
            raise ValueError("at: a coordinate can't be replaced by one that an integral runs over")
        return _integral(substitute(self._args[0], outer), self._domain)

    def __repr__(self) -> str:
        return f"integral({self._args[0]!r})"


def integral(e: Any, domain: Domain) -> Any:
    """Return ∫e over a domain, with its true measure (the mean, on `Points`).

    The result depends only on the coordinates of `e` that the domain lacks, and on any in the limits of a `Box`.

    Examples:
        >>> disk = engd.Ball(1, x=0, y=0)
        >>> height = engd.Parameter(1.0)
        >>> solution = engd.solve(engd.Problem(engd.Residual(engd.integral(height, disk) - 1)))
        >>> round(1 / solution(height), 10)
        3.1415926536
    """
    if isinstance(domain, VariableBox):
        return as_operand(e)._mapped(partial(_between_limits, limits=domain._limits))
    return as_operand(e)._mapped(partial(_integral, domain=as_domain(domain, "integral")))


def _integral(integrand: Expression, domain: Domain) -> Expression:
    check_data(integrand, domain if isinstance(domain, Points) else None, "integral")
    if integrand is ZERO:
        return ZERO
    return Integral._node((integrand,), id(domain), _domain=domain, _free=integrand._free - set(domain._names))


def _unused_name(name: str, expressions: Sequence[Expression]) -> str:
    """Return a coordinate's name with more primes than any in these expressions has."""
    taken = set[str]()
    for node in walk(expressions):
        taken.update(node._domain._names if isinstance(node, Integral) else node._free)
    return name + "′" * (1 + max((other.count("′") for other in taken), default=0))


def _between_limits(integrand: Expression, limits: Mapping[str, tuple[Expression, Expression]]) -> Expression:
    """Write each as an integral over a fixed interval, in a coordinate of its own."""
    for name, (low, high) in limits.items():
        unit = UnitInterval(**{_unused_name(name, [integrand, low, high]): (0.0, 1.0)})
        integrand = substitute(integrand, {name: low + (high - low) * unit.share})
        if any(isinstance(node, FieldValue) and any(arg._varies for arg in node._args) for node in walk([integrand])):
            raise ValueError("integral: a field's limits must not depend on an unknown; map its range to a fixed one")
        integrand = _integral(integrand * ((high - low) * unit.share.diff(*unit.coordinates)), unit)
    return integrand


def check_data(expression: Expression, points: Points | None, where: str) -> None:
    for node in walk([expression], is_pointwise):
        if isinstance(node, Data):
            if points is None:
                raise ValueError(
                    f"{where}: an array of {len(node._values)} data is only legal over Points of that length; "
                    "elsewhere write a formula in the coordinates, engd.known(fn, x), or engd.tensor(a) for a constant"
                )
            if len(node._values) != len(points):
                raise ValueError(
                    f"{where}: the data have length {len(node._values)}, but there are {len(points)} points"
                )


def _require_coordinates(name: str, coordinates: tuple[Expression, ...]) -> None:
    if not coordinates:
        raise TypeError(f"{name} needs its coordinates, as in {name}(u, x, y), so that time never slips in")


def laplacian(e: Any, /, *coordinates: Expression) -> Any:
    """Return the sum of the second derivatives in some coordinates, of each component.

    Examples:
        >>> x, y = engd.Box(x=(0, 1), y=(0, 1)).coordinates
        >>> engd.laplacian(x * x + y * y, x, y)
        4
    """
    _require_coordinates("laplacian", coordinates)
    return sum(as_operand(e).diff(step, step) for step in coordinates)


def grad(e: Any, /, *coordinates: Expression) -> Any:
    """Return the derivatives in some coordinates, along a new last axis: `grad(u, x, y)[i, j]` is ∂u_i/∂x_j.

    Examples:
        >>> x, y = engd.Box(x=(0, 1), y=(0, 1)).coordinates
        >>> engd.grad(3 * x + y, x, y)[0]
        3
    """
    _require_coordinates("grad", coordinates)
    return Tensor(np.stack([entries_of(as_operand(e).diff(step)) for step in coordinates], axis=-1))


def div(e: Any, /, *coordinates: Expression) -> Any:
    """Return the divergence over the last axis: `div(s, x, y)[i]` is Σ_j ∂s_ij/∂x_j.

    Examples:
        >>> x, y = engd.Box(x=(0, 1), y=(0, 1)).coordinates
        >>> engd.div(engd.tensor([x, 2 * y]), x, y)
        3
    """
    _require_coordinates("div", coordinates)
    if (shape := entries_of(e).shape)[-1:] != (len(coordinates),):
        raise ValueError(
            f"div: the last axis of the shape {shape} doesn't match the coordinates' {(len(coordinates),)}"
        )
    return sum(tensor(e)[..., axis].diff(step) for axis, step in enumerate(coordinates))


def curl(e: Any, /, *coordinates: Expression) -> Any:
    """Return the curl: a vector of a vector in space, and in the plane a scalar of a vector or a vector of a scalar.

    In the plane, `curl(v, x, y)` is ∂v₁/∂x − ∂v₀/∂y, and `curl(s, x, y)` is (∂s/∂y, −∂s/∂x).

    Examples:
        >>> x, y = engd.Box(x=(0, 1), y=(0, 1)).coordinates
        >>> engd.curl(engd.tensor([-y, x]), x, y)
        2
    """
    _require_coordinates("curl", coordinates)
    shape, slopes = entries_of(e).shape, grad(e, *coordinates)
    match shape, len(coordinates):
        case (), 2:
            return tensor([slopes[1], -slopes[0]])
        case (2,), 2:
            return slopes[1, 0] - slopes[0, 1]
        case (3,), 3:
            return tensor([slopes[k, j] - slopes[j, k] for j, k in ((1, 2), (2, 0), (0, 1))])
    raise ValueError(
        f"curl needs a vector with an entry for each of two or three coordinates, or a scalar in two, "
        f"not the shape {shape} in {len(coordinates)}"
    )
