"""An expression bound to points: its values at θ, and their tangents."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray
from .._deadline import spend
from .._geometry import Rule
from .._language import Call, Expression, Parameter
from .._models import Jet, Tangents, Tile
from .._settings import Algebra, Cost
from .given import Site, call, check_integrals, given_values
from .panels import Panels
from .program import Context, Program

Parts = list[tuple[int, Tangents]]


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
        """Each integrand, with a row of weights for all points or for each."""
        for leaf, integrand in program.integrands.items():
            rule = context.nodes(leaf)
            if isinstance(rule, Panels):
                nodes, measure = rule.at(site, leaf, context.quadrature)
            else:
                nodes, measure = site.times(rule, leaf._free), rule.measure[None]
            self.integrals[leaf] = Sampled(integrand, nodes, context), backend.asarray(measure)

    def __call__(self, theta: Array) -> "Values":
        return Values(self, theta)


class Values:
    """A sampled expression at one θ."""

    result: Array

    def __init__(self, sampled: Sampled, theta: Array) -> None:
        spend(Cost.per_cell + Cost.per_entry * sampled.count * len(sampled.program.leaves))
        self.sampled, self.backend = sampled, sampled.context.backend
        self._known = dict(sampled.given)
        self._jets: list[Jet] = []
        for index, sampler, leaves in sampled.samplers:
            self._jets.append(sampler(theta[sampled.context.layout.spans[index]]))
            self._known.update({leaf: self._jets[-1].values[orders] for orders, leaf in leaves.items()})
        self._integrands = {leaf: inner(theta) for leaf, (inner, _) in sampled.integrals.items()}
        for leaf, (_, measure) in sampled.integrals.items():
            self._known[leaf] = (self._integrands[leaf].result.reshape(-1, measure.shape[1]) * measure).sum(axis=1)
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
            leaf: float((abs(self._integrands[leaf].result).reshape(-1, measure.shape[1]) * measure).sum(axis=1).mean())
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
            copies = inner.count // (nodes := measure.shape[1])
            weights = self.backend.xp.tile(measure.reshape(-1), copies // len(measure))
            for index, tangents in self._integrands[leaf].tangents(weights):
                parts.append((index, _Integrated(tangents, copies, nodes, adjoints[leaf], self.backend)))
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

    def tiles(self) -> Iterator[Tile]:
        inner: Any = self.inner
        for cell, nodes, matrix in inner.tiles():
            spend(Cost.per_entry * matrix.size)
            copies, places = np.unique(nodes // self.nodes, return_inverse=True)
            sums = self.backend.xp.zeros((len(copies), len(matrix)))
            self.backend.add_at(sums, places, matrix.T)
            rows = copies if self.copies > 1 else np.arange(len(self.adjoint))
            yield Tile(cell, rows, sums.T * self.adjoint[rows])

    def vjp(self, weights: Array) -> Array:
        outer = (weights * self.adjoint).reshape(self.copies, -1).sum(axis=1)
        return self.inner.vjp(self.backend.xp.repeat(outer, self.nodes))

    def jvp(self, direction: Array) -> Array:
        return self.inner.jvp(direction).reshape(self.copies, self.nodes).sum(axis=1) * self.adjoint


def batch_size(program: Program, context: Context) -> int:
    """So many points stay near the cache, unless recording a user's function would then take most of the time."""
    room = context.backend.batch_bytes * (Algebra.recorded_batches if context.layout.has_formulas else 1)
    return max(Algebra.least_batch_rows, room // (8 * program.floats_per_point(context)))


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


def changes(program: Program, rule: Rule, theta: HostArray, directions: HostArray, context: Context) -> HostArray:
    """Directions × points: the derivatives along these directions in θ."""
    backend, spans, found = context.backend, context.layout.spans, np.zeros((len(directions), len(rule)))
    for part in batch_slices(program, range(len(rule)), context):
        sampled = Sampled(program, Site.of(rule, part), context)
        for index, tangents in sampled(backend.asarray(theta)).tangents(backend.xp.ones(sampled.count)):
            for row, direction in zip(found, directions, strict=True):
                row[part] += backend.to_host(tangents.jvp(backend.asarray(direction[spans[index]])))
    return found
