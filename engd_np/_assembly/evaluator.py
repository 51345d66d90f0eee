"""The one evaluator: expressions are compiled to a list of calls, each of which gives one node from earlier ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import cycle
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import EPS, HOST, Array, Backend, HostArray
from .._deadline import check_deadline
from .._geometry import Locations, Rule
from .._language import (
    STEP_FUNCTIONS,
    Call,
    Coordinate,
    Data,
    Expression,
    Integral,
    Known,
    Numeral,
    Tabulated,
    free_in,
    is_pointwise,
    walk,
)

Values: TypeAlias = dict[Expression, Any]
Quadrature: TypeAlias = Callable[[Integral], Rule]
StandIn: TypeAlias = Callable[[Any, list[Any]], Any]
"""It gives values for an unknown's leaf, from those of the leaf's arguments."""
_Calls: TypeAlias = list[tuple[Expression, Callable[..., Any], tuple[Any, ...]]]

ROUNDINGS = 4
"""The rounding errors that the result of one call may have."""
_SHAKE = 64
"""A shake by so many rounding errors is not itself lost in rounding."""
_SHAKE_PATTERNS = 7
"""Neighbouring nodes get different random shakes, so that these don't cancel."""
_KEPT_SHAKES = 16
_JUMPS = STEP_FUNCTIONS | {np.remainder}

_SOURCES: Any = object()
"""The key under which the values hold what their leaves are read from."""


@dataclass(eq=False, repr=False)
class Site:
    """Points, with the entries of any data array that belong to them."""

    points: Locations
    entries: slice | np.ndarray
    count: int

    @staticmethod
    def of(rule: Rule, part: slice = slice(None)) -> "Site":
        some = rule[part]
        return Site(some.points, part, len(some))

    def times(self, rule: Rule, free: Iterable[str]) -> "Site":
        """Pair each point with all the nodes of an integral. If no coordinate is `free`, the nodes alone will do."""
        outer = {name: np.repeat(self.points[name], len(rule)) for name in free}
        copies = self.count if outer else 1
        inner = {name: np.tile(values, copies) for name, values in rule.points.items()}
        return Site(outer | inner, np.tile(np.arange(len(rule)), copies), copies * len(rule))


class _Sources(NamedTuple):
    site: Site
    quadrature: Quadrature
    stand_in: StandIn | None = None


def _leaf_value(node: Expression, sources: _Sources, *args: Any) -> Any:
    """Return the value of a node that is no call."""
    site, quadrature, stand_in = sources
    if isinstance(node, Numeral):
        return node._value
    if isinstance(node, Coordinate):
        return site.points[node.name]
    if isinstance(node, Data):
        return node._values[site.entries]
    if isinstance(node, Known):
        return _known_values(node, args, site.count)
    if isinstance(node, Integral):
        rule = quadrature(node)
        inner = site.times(rule, node._free)
        integrand = given_values(node._args, inner, quadrature, stand_in)[node._args[0]]
        return np.broadcast_to(integrand, inner.count).reshape(-1, len(rule)) @ rule.measure
    assert stand_in
    return stand_in(node, list(args))


def _known_values(node: Known, args: Sequence[Any], count: int) -> HostArray:
    result = np.asanyarray(node._function(*(np.array(np.broadcast_to(arg, count)) for arg in args)))
    what = f"the function of {node}"
    if np.ma.is_masked(result):
        raise ValueError(f"{what} returns masked entries; fill them, or keep the domain off them")
    if result.dtype.kind not in "fiub":
        advice = "; write known(real_part, x) + 1j * known(imaginary_part, x)" if result.dtype.kind == "c" else ""
        raise TypeError(f"{what} must return real numbers, not {result.dtype}{advice}")
    if result.shape not in ((), (count,), (count, 1)):
        raise ValueError(f"{what} must return one number for each of {count} points, not {result.shape}")
    return np.array(result, dtype=float).ravel()


def _function_of(node: Call, backend: Backend) -> Callable[..., Any]:
    if isinstance(node, Tabulated) and backend is not HOST:  # SciPy evaluates it, on the host
        return lambda at: backend.asarray(node._function(backend.to_host(backend.asarray(at))))
    function: Callable[..., Any] = backend.ufunc(node._function)
    if node._function in STEP_FUNCTIONS:  # truth values must become numbers
        return lambda *args: function(*args) * 1.0
    return function


def _compiled(nodes: Iterable[Expression], backend: Backend) -> _Calls:
    calls: _Calls = []
    for node in nodes:
        if isinstance(node, Call):
            calls.append((node, _function_of(node, backend), node._args))
        else:
            args = node._args if is_pointwise(node) else ()
            calls.append((node, partial(_leaf_value, node), (_SOURCES, *args)))
    return calls


def _run(calls: _Calls, values: Values) -> None:
    """The arrays of a small system are so short that the calling takes most of the time, so this does nothing else."""
    value_of = values.__getitem__
    for node, function, args in calls:
        values[node] = function(*map(value_of, args))


def _from_sources(calls: _Calls, sources: _Sources) -> Values:
    check_deadline()
    values: Values = {_SOURCES: sources}
    _run(calls, values)
    del values[_SOURCES]
    return values


def given_values(
    roots: Iterable[Expression], site: Site, quadrature: Quadrature, stand_in: StandIn | None = None
) -> Values:
    """Return, on the host, the values of all subexpressions that hold no unknown; or with a `stand_in`, of all."""
    nodes = (node for node in walk(roots, is_pointwise) if stand_in or not node._varies)
    return _from_sources(_compiled(nodes, HOST), _Sources(site, quadrature, stand_in))


def _has_operands(node: Expression) -> bool:
    return isinstance(node, Call) if node._varies else is_pointwise(node)


class Evaluator:
    """Expressions and their `derivatives`, as pointwise functions of the values of their unknown leaves.

    Whoever uses it takes the `given` values once for its points. For each θ it adds the leaves' values, and `run`s.
    """

    def __init__(self, expressions: Sequence[Expression], derivatives: Sequence[Expression] = ()) -> None:
        self.expressions = expressions
        self._own_nodes = list(walk(expressions, _has_operands))
        every_node = list(walk([*expressions, *derivatives], _has_operands))
        self.calls = [node for node in self._own_nodes if node._varies and isinstance(node, Call)]
        """Those that hold an unknown, without the ones that only the derivatives need."""
        done = set(self.calls)
        self._derivative_calls = [
            node for node in every_node if node._varies and isinstance(node, Call) and node not in done
        ]
        operands = (arg for node in self.calls + self._derivative_calls for arg in node._args)
        self.inputs = [node for node in dict.fromkeys([*expressions, *derivatives, *operands]) if not node._varies]
        """The outermost given nodes. They are all that `run` reads, beside the unknown leaves."""
        self.free = free_in(self.inputs)
        """The coordinates on which those depend."""
        self._given = _compiled((node for node in every_node if not node._varies), HOST)
        self._by_backend: dict[Backend, tuple[_Calls, _Calls]] = {}

    def given(self, site: Site, quadrature: Quadrature) -> Values:
        """Return the values, on the host, of all nodes that hold no unknown."""
        return _from_sources(self._given, _Sources(site, quadrature))

    def given_on_grid(self, points: Mapping[str, HostArray], shape: tuple[int, ...], quadrature: Quadrature) -> Values:
        """Return the same at points that broadcast to this shape, such as times × places."""
        flat = {name: np.broadcast_to(points[name], shape).ravel() for name in self.free}
        values = self.given(Site(flat, slice(None), prod(shape)), quadrature)
        return {
            node: value.reshape(shape) if getattr(value, "size", 1) > 1 else value for node, value in values.items()
        }

    def _calls_on(self, backend: Backend) -> tuple[_Calls, _Calls]:
        if backend not in self._by_backend:
            self._by_backend[backend] = _compiled(self.calls, backend), _compiled(self._derivative_calls, backend)
        return self._by_backend[backend]

    def run(self, values: Values, backend: Backend = HOST) -> None:
        """Add the expressions to the values of the leaves and of what is given."""
        _run(self._calls_on(backend)[0], values)

    def run_derivatives(self, values: Values, backend: Backend = HOST) -> None:
        """Add the derivatives, after `run`."""
        _run(self._calls_on(backend)[1], values)

    @cached_property
    def _shaken_nodes(self) -> list[tuple[Expression, bool]]:
        """The unknown leaves, and then all calls, each with whether it is a call."""
        leaves = [(node, False) for node in self._own_nodes if node._varies and not isinstance(node, Call)]
        return [*leaves, *((node, True) for node in self._own_nodes if isinstance(node, Call))]

    @cached_property
    def _coordinates(self) -> list[Expression]:
        return [node for node in self._own_nodes if isinstance(node, Coordinate)]

    def rounding(
        self, values: Values, shape: tuple[int, ...], backend: Backend = HOST, of_coordinates: bool = False
    ) -> list[Any]:
        """Sample each expression's rounding errors, by how it moves when every result in it is shaken a little.

        The coordinates count as results where the unknowns are known at the exact places, and not at the rounded ones.
        """
        shaken = dict(values)
        for coordinate in self._coordinates if of_coordinates else ():
            shaken[coordinate] = values[coordinate] * _shakes(shape, backend)[-1]
        node: Any
        for (node, is_call), shake in zip(self._shaken_nodes, cycle(_shakes(shape, backend)), strict=False):
            if not is_call:
                shaken[node] = values[node] * shake
            elif node._function not in _JUMPS:
                shaken[node] = _function_of(node, backend)(*map(shaken.__getitem__, node._args)) * shake
        return [(shaken[expression] - values[expression]) * (ROUNDINGS / _SHAKE) for expression in self.expressions]


@lru_cache(_KEPT_SHAKES)
def _shakes(shape: tuple[int, ...], backend: Backend) -> list[Array]:
    shakes = np.random.default_rng(0).uniform(-1, 1, (_SHAKE_PATTERNS, *shape))
    return list(backend.asarray(1 + _SHAKE * EPS * shakes))


def on_backend(values: Values, backend: Backend) -> Values:
    """Move values that are given on the host. Numbers stay numbers."""
    return {node: backend.asarray(value) if np.ndim(value) else float(value) for node, value in values.items()}
