"""An expression bound to points: its values at θ, and their tangents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, Array, Backend, HostArray
from .._deadline import check_deadline
from .._geometry import Locations, Rule
from .._language import (
    STEP_FUNCTIONS,
    ZERO,
    Call,
    Constant,
    Coordinate,
    Data,
    Domain,
    Expression,
    FieldValue,
    Integral,
    Known,
    Parameter,
    Sensitivities,
    Unknown,
    is_pointwise,
    leaves_of,
    walk,
)
from .._linalg import Layout
from .._models import Jet, Orders, Tangents
from .._settings import Algebra

Parts = list[tuple[int, Tangents]]


class Context(NamedTuple):
    """What gives meaning to the unknowns and the integrals in an expression."""

    unknowns: Mapping[Unknown, int]
    layout: Layout
    backend: Backend
    quadrature: Callable[[Domain], Rule]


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
    result = backend.ufunc(node._function)(*args)
    return result * 1.0 if node._function in STEP_FUNCTIONS else result


def given_values(
    roots: Iterable[Expression],
    site: Site,
    quadrature: Callable[[Domain], Rule],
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
            rule = quadrature(node._domain)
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
        raise TypeError(f"the function of {node} must return real numbers, not {result.dtype}")
    if result.shape not in ((), (count,), (count, 1)):
        raise ValueError(
            f"the function of {node} must return one number for each of {count} points, not {result.shape}"
        )
    return np.array(result, dtype=float).ravel()


class Program:
    """An expression as a pointwise function of its leaves, with its derivatives in them."""

    def __init__(self, expression: Expression, order: int) -> None:
        self.expression = expression
        self.leaves = leaves_of(expression)
        derivatives = Sensitivities()

        def gradient(of: Expression) -> list[Expression]:
            slopes = derivatives.of(of)
            return [slopes.get(leaf, ZERO) for leaf in self.leaves]

        self.slopes = gradient(expression) if order > 0 else []
        self.curvatures = [gradient(slope) for slope in self.slopes if order > 1]
        self.bends = {
            leaf: (slope, derivatives.single(slope, leaf))
            for leaf, slope in zip(self.leaves, self.slopes, strict=False)
            if isinstance(leaf, Parameter) and order == 1
        }
        """The first and the second derivative in each parameter."""
        second = [*(entry for row in self.curvatures for entry in row), *(bend for _, bend in self.bends.values())]
        self.roots = [expression, *self.slopes, *second]
        self.integrands = {
            leaf: Program(leaf._args[0], min(order, 1)) for leaf in self.leaves if isinstance(leaf, Integral)
        }
        self.has_integrals = any(isinstance(node, Integral) for node in walk([expression], is_pointwise))
        self.has_data = any(isinstance(node, Data) for node in walk([expression], is_pointwise))
        self.calls = _varying_calls([expression])
        done = set(self.calls)
        self.derivative_calls = [node for node in _varying_calls(self.roots) if node not in done]
        # Leaves of one unknown at one place come from one pass through its model.
        self.sources: dict[tuple[Unknown, tuple[Expression, ...]], dict[Orders, Expression]] = {}
        for leaf in self.leaves:
            if isinstance(leaf, FieldValue):
                self.sources.setdefault((leaf._field, leaf._args), {})[leaf._orders] = leaf
            elif isinstance(leaf, Parameter):
                self.sources[leaf, ()] = {(): leaf}

    def floats_per_point(self, context: Context) -> int:
        models = context.layout.models
        own = sum(
            models[context.unknowns[unknown]].floats_per_point(list(leaves))
            for (unknown, _), leaves in self.sources.items()
        )
        return (
            4
            + own
            + sum(
                len(context.quadrature(leaf._domain)) * program.floats_per_point(context)
                for leaf, program in self.integrands.items()
                if leaf._free
            )
        )


def _varying_calls(roots: Sequence[Expression]) -> list[Call]:
    return [node for node in walk(roots, is_pointwise) if node._varies and isinstance(node, Call)]


def check_integrals(expression: Expression, count: int, quadrature: Callable[[Domain], Rule], backend: Backend) -> None:
    """Refuse integrals whose nodes, which multiply with each nesting, can't fit at so many points."""

    def nodes(outer: Expression, count: int) -> int:
        inner = [node for node in walk([outer], is_pointwise) if isinstance(node, Integral)]
        counts = [len(quadrature(node._domain)) * (count if node._free else 1) for node in inner]
        return sum(own + nodes(node._args[0], own) for node, own in zip(inner, counts, strict=True))

    total = nodes(expression, count)
    advice = "integrate once over a product of domains, integral(e, a * b), or name the inner integral by a Field"
    backend.require(total * Algebra.floats_per_node, f"an integral with {total:,} nodes", advice)


class Sampled:
    """All that does not depend on θ is worked out here, once."""

    def __init__(self, program: Program, site: Site, context: Context) -> None:
        self.program, self.count, self.context = program, site.count, context
        backend = context.backend
        if program.has_integrals:
            check_integrals(program.expression, site.count, context.quadrature, backend)
        given = given_values(program.roots, site, context.quadrature)
        needed = {*program.roots, *(arg for node in program.calls + program.derivative_calls for arg in node._args)}
        self.given = {
            node: backend.asarray(value) if np.ndim(value) else float(value)
            for node, value in given.items()
            if node in needed
        }
        self.samplers = []
        for (unknown, args), leaves in program.sources.items():
            index = context.unknowns[unknown]
            points = np.empty((len(args), site.count))
            for row, arg in zip(points, args, strict=True):
                row[:] = given[arg]
            self.samplers.append((index, context.layout.models[index].at(points, list(leaves), backend), leaves))
        self.integrals = {}
        for leaf, integrand in program.integrands.items():
            rule = context.quadrature(leaf._domain)
            inner = Sampled(integrand, site.times(rule, leaf._free), context)
            self.integrals[leaf] = inner, backend.asarray(rule.measure)

    def __call__(self, theta: Array) -> "Values":
        return Values(self, theta)


class Values:
    """A sampled expression at one θ."""

    result: Array

    def __init__(self, sampled: Sampled, theta: Array) -> None:
        check_deadline()
        self.sampled, self.backend = sampled, sampled.context.backend
        self._known = dict(sampled.given)
        self._jets: list[Jet] = []
        for index, sampler, leaves in sampled.samplers:
            self._jets.append(sampler(theta[sampled.context.layout.spans[index]]))
            self._known.update({leaf: self._jets[-1].values[orders] for orders, leaf in leaves.items()})
        self._integrands = {leaf: inner(theta) for leaf, (inner, _) in sampled.integrals.items()}
        for leaf, (_, measure) in sampled.integrals.items():
            self._known[leaf] = (self._integrands[leaf].result.reshape(-1, len(measure)) * measure).sum(axis=1)
        self._run(sampled.program.calls)
        self.result = self.spread(self._known[sampled.program.expression])

    def _run(self, calls: Sequence[Call]) -> None:
        for node in calls:
            self._known[node] = call(node, [self._known[arg] for arg in node._args], self.backend)

    def spread(self, value: Array | float) -> Array:
        """One entry for each point."""
        count = self.sampled.count
        return value * self.backend.xp.ones(count) if isinstance(value, float) or value.shape != (count,) else value

    @property
    def leaves(self) -> list[Array]:
        return [self.spread(self._known[leaf]) for leaf in self.sampled.program.leaves]

    @cached_property
    def slopes(self) -> list[Any]:
        self._run(self.sampled.program.derivative_calls)
        return [self._known[slope] for slope in self.sampled.program.slopes]

    @property
    def curvatures(self) -> list[list[Any]]:
        _ = self.slopes
        return [[self._known[entry] for entry in row] for row in self.sampled.program.curvatures]

    def bends(self) -> Iterator[tuple[Parameter, Array, Array]]:
        _ = self.slopes
        for leaf, (slope, bend) in self.sampled.program.bends.items():
            yield leaf, self.spread(self._known[slope]), self.spread(self._known[bend])

    def integral_sizes(self) -> dict[Expression, float]:
        """∫|e| for each integral among the leaves."""
        return {
            leaf: float((abs(self._integrands[leaf].result).reshape(-1, len(measure)) * measure).sum(axis=1).mean())
            for leaf, (_, measure) in self.sampled.integrals.items()
        }

    def tangents(self, weights: Array) -> Parts:
        """Those of weights·result."""
        leaves = self.sampled.program.leaves
        return self.leaf_tangents({leaf: weights * slope for leaf, slope in zip(leaves, self.slopes, strict=True)})

    def leaf_tangents(self, adjoints: Mapping[Expression, Array]) -> Parts:
        """Those of Σ adjoint·leaf."""
        parts: Parts = []
        for jet, (index, _, leaves) in zip(self._jets, self.sampled.samplers, strict=True):
            if own := {orders: adjoints[leaf] for orders, leaf in leaves.items() if leaf in adjoints}:
                parts.append((index, jet.tangents(own)))
        for leaf, (inner, measure) in self.sampled.integrals.items():
            copies = inner.count // len(measure)
            for index, tangents in self._integrands[leaf].tangents(self.backend.xp.tile(measure, copies)):
                parts.append((index, _Integrated(tangents, copies, len(measure), adjoints[leaf], self.backend)))
        return parts


class _Integrated(NamedTuple):
    """Tangents summed over the nodes of `copies` integrals: one for each point, or one for all."""

    inner: Tangents
    copies: int
    nodes: int
    adjoint: Array
    backend: Backend

    def fill(self, out: Array, block: slice) -> None:
        rows = self.backend.xp.empty((len(out), self.copies * self.nodes))
        self.inner.fill(rows, block)
        out[...] = rows.reshape(len(out), self.copies, self.nodes).sum(axis=2) * self.adjoint

    def vjp(self, weights: Array) -> Array:
        outer = (weights * self.adjoint).reshape(self.copies, -1).sum(axis=1)
        return self.inner.vjp(self.backend.xp.repeat(outer, self.nodes))

    def jvp(self, direction: Array) -> Array:
        return self.inner.jvp(direction).reshape(self.copies, self.nodes).sum(axis=1) * self.adjoint


def batch_size(program: Program, context: Context) -> int:
    """So many points stay near the cache."""
    return max(Algebra.least_batch_rows, context.backend.batch_bytes // (8 * program.floats_per_point(context)))


def batch_slices(program: Program, points: range, context: Context) -> list[slice]:
    most = batch_size(program, context)
    ends = np.linspace(points.start, points.stop, -(-len(points) // most) + 1).round().astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(ends)]


def evaluate(program: Program, rule: Rule, theta: HostArray, context: Context) -> HostArray:
    """The values at any number of points."""
    parts, at = batch_slices(program, range(len(rule)), context), context.backend.asarray(theta)
    return np.concatenate(
        [context.backend.to_host(Sampled(program, Site.of(rule, part), context)(at).result) for part in parts]
    )
