"""`inside`, and what the construction of a domain says of it: its surfaces, and a text from which to build it again."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from operator import and_, mul, or_, sub
from typing import Any

import numpy as np

from .._backend import AS_GOOD_AS_ZERO
from .._geometry import Sheet
from .domains import Domain, Points, as_domain
from .expressions import Call, Expression, apply, as_expression, opaque
from .shapes import Ball, Box, Ellipsoid, Gaussian, Polygon


def _operands(domain: Domain) -> list[Domain]:
    """Return the domains from which it was made."""
    return [argument for argument in domain._recipe[1] if isinstance(argument, Domain)]


def _in_polygon(polygon: Domain, *coordinates: Any) -> Any:
    return polygon._inside(dict(zip(polygon._names, coordinates, strict=True)))


def contains(domain: Domain, at: Mapping[str, Any]) -> Any:
    """Return whether a solid holds some points, as a formula if their coordinates are expressions.

    The surface of a ball belongs to it, whatever the rounding of its points.
    """
    operands = [contains(operand, at) for operand in _operands(domain)]
    match domain._construction:
        case "union":
            return reduce(or_, operands)
        case "intersection" | "product":
            return reduce(and_, operands)
        case "difference":
            return operands[0] & ~reduce(or_, operands[1:])
        case "polygon" | "shapely":
            coordinates = [at[name] for name in domain._names]
            test = partial(_in_polygon, domain)
            return opaque(test, *coordinates) if isinstance(coordinates[0], Expression) else test(*coordinates)
        case "ball" | "ellipsoid" if len(domain._names) > 1:
            ranges = domain._bounds.items()
            squares = sum(((at[name] - (low + high) / 2) * (2 / (high - low))) ** 2 for name, (low, high) in ranges)
            return squares <= 1 + AS_GOOD_AS_ZERO
    return reduce(and_, ((at[name] >= low) & (at[name] <= high) for name, (low, high) in domain._bounds.items()))


class Inside(Call):
    """A formula for a solid, which remembers that solid so that cells can follow its boundary."""

    _domain: Domain

    def _maker(self) -> Callable[..., Expression]:
        return partial(_remade, self._domain)

    def _replaced(self, values: Mapping[str, Expression], done: Mapping[Expression, Expression]) -> Expression:
        """With other coordinates it is no longer that solid."""
        return apply(np.greater, *(done[arg] for arg in self._args))


def _remade(domain: Domain, *_: Expression) -> Expression:
    return inside(domain)


def inside(domain: Domain) -> Expression:
    """Return the condition that a point is in a solid, for `np.where`.

    Under an `Energy`, cells follow the solid's true boundary. A coefficient may jump there, and the field has a kink.

    Args:
        domain: A solid. It may lack some of the field's coordinates, as a disk does for a fibre in space.

    Examples:
        >>> plate = engd.Box(x=(-1, 1), y=(-1, 1))
        >>> x, y = plate.coordinates
        >>> u = engd.Field(plate)
        >>> conductivity = np.where(engd.inside(engd.Ball(0.5, x=0.1, y=0.2)), 100, 1)
        >>> heat = engd.Energy(conductivity * (u.diff(x) ** 2 + u.diff(y) ** 2) / 2, plate)
        >>> ends = engd.Residual(u, plate.face(x=-1)), engd.Residual(u - 1, plate.face(x=1))
        >>> solution = engd.solve(engd.Problem(heat, *ends), tol=1e-6)
        >>> round(solution(engd.integral(u.diff(x), plate.face(x=1))), 4)
        1.4736
    """
    domain = as_domain(domain, "inside")
    if isinstance(domain, Points) or not domain._solid or domain._unbounded:
        raise ValueError(f"inside needs a bounded solid, such as Ball(1, x=0, y=0), and {domain} is none")
    if domain._condition is None:
        formula = contains(domain, dict(zip(domain._names, domain.coordinates, strict=True)))
        arguments = formula, as_expression(0.5)
        domain._condition = Inside._node(arguments, id(domain), _function=np.greater, _domain=domain)
    return domain._condition


def sheets_of(domain: Domain) -> Iterator[Sheet]:
    """Yield the sides, edges and spheres of all the shapes from which a domain was made."""
    if domain._factors:
        for factor, other in (domain._factors, domain._factors[::-1]):
            yield from (sheet._replace(reach={**other._bounds, **sheet.reach}) for sheet in sheets_of(factor))
    elif operands := _operands(domain):
        for operand in operands:
            yield from sheets_of(operand)
    else:
        yield from (Sheet(patch, {}) for patch in domain._rim or ())


def _from_hexadecimal(shape: str) -> Polygon:
    import shapely

    return Polygon.from_shapely(shapely.from_wkb(shape))


_BUILDERS: dict[str, Callable[..., Domain]] = {
    "box": Box,
    "ball": Ball,
    "ellipsoid": Ellipsoid,
    "gaussian": Gaussian,
    "polygon": Polygon,
    "shapely": _from_hexadecimal,
    "union": or_,
    "intersection": and_,
    "product": mul,
    "difference": lambda *parts: reduce(sub, parts),
}


def _described(value: Any) -> Any:
    if not isinstance(value, Domain):
        return value.wkb_hex if hasattr(value, "wkb_hex") else np.asarray(value).tolist()
    _, arguments, coordinates = value._recipe
    return {
        "construction": value._construction,
        "arguments": list(map(_described, arguments)),
        "coordinates": [[name, _described(given)] for name, given in coordinates.items()],
    }


def as_text(solid: Domain) -> str:
    """Return the construction of a solid as JSON. Files hold it."""
    return json.dumps(_described(solid))


def from_text(text: str) -> Domain:
    def built(step: dict[str, Any]) -> Domain:
        return _BUILDERS[step["construction"]](*step["arguments"], **dict(step["coordinates"]))

    solid: Domain = json.loads(text, object_hook=built)
    return solid
