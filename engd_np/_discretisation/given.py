"""The values, on the host, of expressions that hold no unknown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import HOST, Backend, HostArray
from .._deadline import check_deadline
from .._geometry import Locations, Rule
from .._language import (
    STEP_FUNCTIONS,
    Call,
    Constant,
    Coordinate,
    Data,
    Expression,
    Integral,
    Known,
    Tabulated,
    is_pointwise,
    walk,
)
from .._settings import Algebra


@dataclass(eq=False, repr=False)
class Site:
    """Points, with the entries of any data array that belong to them."""

    points: Locations
    entries: slice | np.ndarray
    count: int

    @staticmethod
    def of(rule: Rule, part: slice = slice(None)) -> "Site":
        chosen = rule[part]
        return Site(chosen.points, part, len(chosen))

    def times(self, rule: Rule, free: Iterable[str]) -> "Site":
        """Each point with all the nodes of an integral; or just those, if nothing else varies."""
        outer = {name: np.repeat(self.points[name], len(rule)) for name in free}
        copies = self.count if outer else 1
        inner = {name: np.tile(values, copies) for name, values in rule.points.items()}
        return Site(outer | inner, np.tile(np.arange(len(rule)), copies), copies * len(rule))


def call(node: Call, args: Sequence[Any], backend: Backend) -> Any:
    if isinstance(node, Tabulated) and node._varies:  # SciPy evaluates it, on the host
        return backend.asarray(node._function(backend.to_host(args[0])))
    result = backend.ufunc(node._function)(*args)
    return result * 1.0 if node._function in STEP_FUNCTIONS else result


def given_values(
    roots: Iterable[Expression],
    site: Site,
    quadrature: Callable[[Integral], Rule],
    stand_in: Callable[[Any, list[Any]], Any] | None = None,
) -> dict[Expression, Any]:
    """The host values of all subexpressions that hold no unknown; or of all, if `stand_in` gives the unknowns'."""
    check_deadline()
    values: dict[Expression, Any] = {}
    for node in walk(roots, is_pointwise):
        if node._varies and not stand_in:
            continue
        args = [values[arg] for arg in node._args if is_pointwise(node)]
        if isinstance(node, Constant):
            values[node] = node._value
        elif isinstance(node, Coordinate):
            values[node] = site.points[node.name]
        elif isinstance(node, Data):
            values[node] = node._values[site.entries]
        elif isinstance(node, Call):
            values[node] = call(node, args, HOST)
        elif isinstance(node, Known):
            values[node] = _known_values(node, args, site.count)
        elif isinstance(node, Integral):
            rule = quadrature(node)
            inner = site.times(rule, node._free)
            integrand = given_values(node._args, inner, quadrature, stand_in)[node._args[0]]
            values[node] = np.broadcast_to(integrand, inner.count).reshape(-1, len(rule)) @ rule.measure
        elif stand_in:
            values[node] = stand_in(node, args)
    return values


def _known_values(node: Known, args: list[Any], count: int) -> HostArray:
    result = np.asanyarray(node._function(*(np.array(np.broadcast_to(arg, count)) for arg in args)))
    if np.ma.is_masked(result):
        raise ValueError(f"the function of {node} returns masked entries; fill them, or keep the domain off them")
    if result.dtype.kind not in "fiub":
        parts = "; write known(real_part, x) + 1j * known(imaginary_part, x)" * (result.dtype.kind == "c")
        raise TypeError(f"the function of {node} must return real numbers, not {result.dtype}{parts}")
    if result.shape not in ((), (count,), (count, 1)):
        raise ValueError(
            f"the function of {node} must return one number for each of {count} points, not {result.shape}"
        )
    return np.array(result, dtype=float).ravel()


def check_integrals(
    expression: Expression, count: int, quadrature: Callable[[Integral], Rule], backend: Backend
) -> None:
    """Refuse integrals whose nodes, which multiply with each nesting, can't fit at so many points."""

    def nodes(outer: Expression, count: int) -> int:
        inner = [node for node in walk([outer], is_pointwise) if isinstance(node, Integral)]
        counts = [len(quadrature(node)) * (count if node._free else 1) for node in inner]
        return sum(own + nodes(node._args[0], own) for node, own in zip(inner, counts, strict=True))

    total = nodes(expression, count)
    has_unknown = any(isinstance(node, Integral) and node._varies for node in walk([expression], is_pointwise))
    advice = "integrate once over a product of domains, integral(e, a * b), or name the inner integral by a Field"
    backend.require(total * Algebra.floats_per_node[has_unknown], f"an integral with {total:,} nodes", advice)
