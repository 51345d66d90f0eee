"""An expression bound to points: its values at θ, and their tangents."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Backend, HostArray
from .._deadline import check_deadline
from .._geometry import Rule
from .._language import ZERO, Expression, Field, Integral, Parameter, leaves_of
from .._models import Jet, Tangents, Tiles
from .evaluator import Evaluator, Quadrature, Site, Values, given_values, on_backend
from .panels import PanelRule
from .program import Context, Program, check_integrals

TangentParts: TypeAlias = list[tuple[int, Tangents]]
"""Tangents that add up, each in the columns of one model."""

_RECORDED_BATCHES = 6
"""A user's function gets so many times more points at once, as each recording of it costs milliseconds."""
_LEAST_BATCH = 128
"""With fewer points, Python would take most of the time."""


def places_of(args: Sequence[Expression], site: Site, quadrature: Quadrature) -> HostArray:
    """Return the values of a field's arguments, one to a row."""
    given = given_values(args, site, quadrature)
    places = np.empty((len(args), site.count))
    for row, arg in zip(places, args, strict=True):
        row[:] = given[arg]
    return places


class Sampled:
    """An expression at some points. All that does not depend on θ is worked out here, once."""

    def __init__(
        self, program: Program, site: Site, context: Context, known: Mapping[Expression, HostArray] = {}
    ) -> None:
        """Some integrals may be `known` already. They then have no tangents."""
        self.program = program
        self.count = site.count
        self.context = context
        backend = context.backend
        if program.has_integrals:
            check_integrals(program.expression, site.count, context.quadrature, backend)

        given = program.evaluator.given(site, context.quadrature)
        self.given = on_backend({node: given[node] for node in program.evaluator.inputs} | dict(known), backend)
        self.samplers = []
        """For each unknown at each place: its index, its model bound to the points, and its leaves."""
        self.blanks: dict[Expression, Array] = {}
        for (unknown, args), leaves in program.sources.items():
            index = context.unknowns[unknown]
            places = places_of(args, site, context.quadrature)
            self.samplers.append((index, context.layout.models[index].at(places, list(leaves), backend), leaves))
            blanks = context.blanks(unknown, places) if context.blanks and isinstance(unknown, Field) else None
            if blanks is not None:
                self.blanks |= dict.fromkeys(leaves.values(), backend.asarray(blanks))
        self.integrals = {}
        """Each integrand, with a row of weights for all points or for each."""
        for leaf, integrand in program.integrands.items():
            if leaf in known:
                continue
            rule = context.nodes(leaf)
            if isinstance(rule, PanelRule):
                nodes, measure = rule.at(site, leaf, context.quadrature)
            else:
                nodes, measure = site.times(rule, leaf._free), rule.measure[None]
            self.integrals[leaf] = Sampled(integrand, nodes, context), backend.asarray(measure)

    def __call__(self, theta: Array) -> "Evaluation":
        return Evaluation(self, theta)


class Evaluation:
    """A sampled expression at one θ."""

    result: Array

    def __init__(self, sampled: Sampled, theta: Array) -> None:
        check_deadline()
        self.sampled = sampled
        self.backend = sampled.context.backend
        self._program = sampled.program
        self._values: Values = dict(sampled.given)
        self._jets: list[Jet] = []
        for index, sampler, leaves in sampled.samplers:
            jet = sampler(theta[sampled.context.layout.spans[index]])
            self._jets.append(jet)
            self._values.update({leaf: jet.values[orders] for orders, leaf in leaves.items()})
        for leaf, blanks in sampled.blanks.items():
            self._values[leaf] = self._values[leaf] * blanks
        self._integrands = {leaf: integrand(theta) for leaf, (integrand, _) in sampled.integrals.items()}
        for leaf, integrand in self._integrands.items():
            self._values[leaf] = self._integrated(leaf, integrand.result)
        self._program.evaluator.run(self._values, self.backend)
        self.result = self.spread(self._values[self._program.expression])

    def _integrated(self, leaf: Integral, integrand: Array) -> Array:
        _, measure = self.sampled.integrals[leaf]
        return (integrand.reshape(-1, measure.shape[1]) * measure).sum(axis=1)

    def spread(self, value: Array | float) -> Array:
        """Return a value with one entry for each point."""
        count = self.sampled.count
        return value * self.backend.xp.ones(count) if isinstance(value, float) or value.shape != (count,) else value

    @cached_property
    def _with_derivatives(self) -> Values:
        self._program.evaluator.run_derivatives(self._values, self.backend)
        return self._values

    @property
    def leaves(self) -> list[Array]:
        return [self.spread(self._values[leaf]) for leaf in self._program.leaves]

    @property
    def partials(self) -> list[Any]:
        return [self._with_derivatives[first] for first in self._program.partials]

    @property
    def second_partials(self) -> list[list[Any]]:
        return [[self._with_derivatives[second] for second in row] for row in self._program.second_partials]

    def in_parameters(self) -> Iterator[tuple[Parameter, Array, Array]]:
        """Yield each parameter, with the first and the second derivative in it."""
        values = self._with_derivatives
        for leaf, (first, second) in self._program.in_parameters.items():
            yield leaf, self.spread(values[first]), self.spread(values[second])

    def integral_sizes(self) -> dict[Expression, float]:
        """Return ∫|e| for each integral among the leaves."""
        return {
            leaf: float(self._integrated(leaf, abs(integrand.result)).mean())
            for leaf, integrand in self._integrands.items()
        }

    def tangents(self, weights: Array) -> TangentParts:
        """Return those of weights·result."""
        pairs = zip(self._program.leaves, self.partials, strict=True)
        return self.leaf_tangents({leaf: weights * first for leaf, first in pairs})

    def leaf_tangents(self, adjoints: Mapping[Expression, Array]) -> TangentParts:
        """Return those of Σ adjoint·leaf."""
        parts: TangentParts = []
        for jet, (index, _, leaves) in zip(self._jets, self.sampled.samplers, strict=True):
            if of_jet := {orders: adjoints[leaf] for orders, leaf in leaves.items() if leaf in adjoints}:
                parts.append((index, jet.tangents(of_jet)))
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

    def tiles(self) -> Iterator[Tiles]:
        inner: Any = self.inner
        for tiles in inner.tiles():
            if self.copies == 1:
                yield tiles.summed(self.adjoint)
                continue
            for cell, nodes, matrix in tiles.one_by_one():
                check_deadline()
                rows, places = np.unique(nodes // self.nodes, return_inverse=True)
                sums = self.backend.xp.zeros((len(rows), len(matrix)))
                self.backend.add_at(sums, places, matrix.T)
                yield Tiles.one(cell, rows, sums.T * self.adjoint[rows])

    def vjp(self, weights: Array) -> Array:
        outer = (weights * self.adjoint).reshape(self.copies, -1).sum(axis=1)
        return self.inner.vjp(self.backend.xp.repeat(outer, self.nodes))

    def jvp(self, direction: Array) -> Array:
        return self.inner.jvp(direction).reshape(self.copies, self.nodes).sum(axis=1) * self.adjoint


def batch_size(program: Program, context: Context) -> int:
    """So many points stay near the cache, unless recording a user's function would then take most of the time."""
    room = context.backend.batch_floats * (_RECORDED_BATCHES if context.layout.has_users_functions else 1)
    return max(_LEAST_BATCH, room // program.floats_per_point(context))


def batch_slices(program: Program, points: range, context: Context) -> list[slice]:
    most = batch_size(program, context)
    ends = np.linspace(points.start, points.stop, ceil(len(points) / most) + 1).round().astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(ends)]


def _totals(program: Program, theta: HostArray, context: Context) -> dict[Expression, HostArray]:
    """Return the integrals that are the same at all points. On a mesh in space, their nodes fill many batches."""
    found: dict[Expression, HostArray] = {}
    for leaf, integrand in program.integrands.items():
        if leaf._free:
            continue
        check_integrals(leaf, 1, context.quadrature, context.backend)
        if not isinstance(rule := context.nodes(leaf), PanelRule):
            found[leaf] = (evaluate(integrand, rule, theta, context) * rule.measure).sum(keepdims=True)
    return found


def evaluate(program: Program, rule: Rule, theta: HostArray, context: Context) -> HostArray:
    """Return the values at any number of points."""
    parts, at = batch_slices(program, range(len(rule)), context), context.backend.asarray(theta)
    totals = _totals(program, theta, context)
    batches = (Sampled(program, Site.of(rule, part), context, totals) for part in parts)
    return np.concatenate([context.backend.to_host(sampled(at).result) for sampled in batches])


def changes(program: Program, rule: Rule, theta: HostArray, directions: HostArray, context: Context) -> HostArray:
    """Return the derivatives along these directions in θ, as directions × points."""
    backend, spans, found = context.backend, context.layout.spans, np.zeros((len(directions), len(rule)))
    for part in batch_slices(program, range(len(rule)), context):
        sampled = Sampled(program, Site.of(rule, part), context)
        for index, tangents in sampled(backend.asarray(theta)).tangents(backend.xp.ones(sampled.count)):
            for row, direction in zip(found, directions, strict=True):
                row[part] += backend.to_host(tangents.jvp(backend.asarray(direction[spans[index]])))
    return found


class Bundle:
    """Several expressions that are wanted at the same points, without tangents. What they share is evaluated once."""

    def __init__(self, expressions: Sequence[Expression]) -> None:
        self.evaluator = Evaluator(expressions)
        leaves = dict.fromkeys(leaf for expression in expressions for leaf in leaves_of(expression))
        self._leaves = Program(sum(leaves, start=ZERO), 0)

    def values(self, rule: Rule, theta: HostArray, context: Context) -> Values:
        """Return those of all their nodes, on the host. What is the same at all points may be one number."""
        values = self.evaluator.given(Site.of(rule), context.quadrature)
        if self._leaves.leaves:
            backend, batches = context.backend, []
            for part in batch_slices(self._leaves, range(len(rule)), context):
                evaluation = Sampled(self._leaves, Site.of(rule, part), context)(backend.asarray(theta))
                batches.append(list(map(backend.to_host, evaluation.leaves)))
            values.update(zip(self._leaves.leaves, np.hstack(batches), strict=True))
        self.evaluator.run(values)
        return values
