"""Integrals of expressions, and the Laplacian."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .domains import Domain, Points, as_domain
from .expressions import ZERO, Data, Expression, as_expression, differentiate, is_pointwise, substitute, walk


class Integral(Expression):
    _domain: Domain
    _is_pointwise = False

    def _maker(self) -> Callable[..., Expression]:
        return partial(integral, domain=self._domain)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        return integral(differentiate(self._args[0], name), self._domain)

    def _replaced(self, values: Mapping[str, Expression], done: Mapping[Expression, Expression]) -> Expression:
        outer = {name: value for name, value in values.items() if name in self._free}
        if any(value._free & set(self._domain._names) for value in outer.values()):
            raise ValueError("at: a coordinate can't be replaced by one that an integral runs over")
        return integral(substitute(self._args[0], outer), self._domain)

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


def laplacian(e: Any, /, *coordinates: Expression) -> Expression:
    """The sum of the second derivatives in the given coordinates."""
    if not coordinates:
        raise TypeError("laplacian needs its coordinates, as in laplacian(u, x, y), so that time never slips in")
    return sum((as_expression(e).diff(step, step) for step in coordinates), start=as_expression(0))
