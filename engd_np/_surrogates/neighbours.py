"""Many small members at once, by Gauss-Newton steps on the rows of one that is near.

A whole solve of a two-point problem spends nearly all its time in setting up. Here that is done once, and the members'
matrices are stacked. They are on the host, in coordinates that make the anchor's own matrix orthonormal.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.evaluator import Site, Values
from .._assembly.program import Context, Program
from .._assembly.sampling import places_of
from .._backend import HOST, SOLVE_ROUNDING, HostArray, Indices
from .._deadline import check_deadline
from .._geometry import Locations
from .._language import Expression
from .._models import Approximation, Model, Orders
from .._work import work_of

_MOST_STEPS = 8
"""From a neighbour, Newton's method needs fewer. Otherwise a whole solve takes over."""
_CONTRACTION = 0.5
"""A step that leaves more of the residual has reached the cells' own error, or is on its way to another solution."""
_BELOW_TOL = 1e-2
"""A residual of this share of `tol` needs no further step."""
_ENTRIES_AT_ONCE = 2**19
"""Stacks of this size stay in the cache."""
_PASSES_OVER_ENTRIES = 0.5
"""Forming an entry of a stacked matrix is a product and a sum, which take this share of the usual work."""


def affine_map(model: Model, points: HostArray, orders: Orders) -> tuple[HostArray, HostArray]:
    """Return a derivative of a linear model at θ = 0, and its tangents as θ × points."""
    jet, ones = model.at(points, [orders], HOST)(HOST.xp.zeros(model.size)), HOST.xp.ones(points.shape[1])
    tangents = HOST.xp.empty((model.size, points.shape[1]))
    jet.tangents({orders: ones}).fill(tangents, slice(0, model.size))
    return HOST.to_host(jet.values[orders] * ones), HOST.to_host(tangents)


class _TermRows(NamedTuple):
    """Those of one term."""

    program: Program
    points: Locations
    weights: HostArray
    importance: HostArray
    leaves: Mapping[Expression, tuple[HostArray, HostArray]]
    """Each leaf's values at the anchor, and its tangents as coordinates × points."""

    def in_basis(self, basis: HostArray) -> "_TermRows":
        return self._replace(leaves={leaf: (at, basis.T @ tangents) for leaf, (at, tangents) in self.leaves.items()})

    def given(self, knobs: Locations, count: int, context: Context) -> Values:
        """Return what holds no unknown, as members × points."""
        places = self.points | {name: values[:, None] for name, values in knobs.items()}
        evaluator, shape = self.program.evaluator, (count, len(self.weights))
        given = evaluator.given_on_grid(places, shape, context.quadrature)
        return {node: np.broadcast_to(given[node], shape) for node in evaluator.inputs}

    def values(self, given: Values, members: Indices, changes: HostArray) -> Values:
        values = {node: value[members] for node, value in given.items()}
        values |= {leaf: at + changes @ tangents for leaf, (at, tangents) in self.leaves.items()}
        self.program.evaluator.run(values)
        return values

    def matrices(self, values: Values, members: Indices) -> HostArray:
        """Return Aᵀ for some of the members, as members × coordinates × points."""
        self.program.evaluator.run_derivatives(values)
        partials = [self.weights * values[first][members] for first in self.program.partials]
        tangents = [self.leaves[leaf][1] for leaf in self.program.leaves]
        return np.asarray(np.einsum("lmp,lcp->mcp", partials, tangents))


def _leaves(
    program: Program, site: Site, at: Approximation, context: Context
) -> Iterator[tuple[Expression, tuple[HostArray, HostArray]]]:
    for (unknown, args), leaves in program.sources.items():
        index, places = context.unknowns[unknown], places_of(args, site, context.quadrature)
        for orders, leaf in leaves.items():
            offsets, own_tangents = affine_map(at.models[index], places, orders)
            tangents = np.zeros((len(at.theta), site.count))
            tangents[at.layout.spans[index]] = own_tangents
            yield leaf, (offsets + at.theta @ tangents, tangents)


class Neighbourhood:
    def __init__(
        self, assembler: Assembler, anchor: Discretisation, programs: list[Program], knobs: Mapping[str, float]
    ) -> None:
        """The `programs` are those of the terms with the knobs as coordinates. The anchor is at these `knobs`."""
        objective = assembler.objective(anchor._replace(is_collocated=False))
        self._anchor, self._context, self._rows = anchor.approximation, objective.context, list[_TermRows]()
        for term, piece in enumerate(objective.pieces):
            program, rule = programs[term] if term < len(programs) else piece.program, piece.rule
            leaves = dict(_leaves(program, Site.of(rule), self._anchor, self._context))
            weights = np.sqrt(objective.weights[term] * rule.mean)
            importance = np.ones(len(rule)) if piece.importance is None else piece.importance
            self._rows.append(_TermRows(program, rule.points, weights, importance, leaves))

        size, one = len(anchor.theta), np.zeros(1, dtype=np.intp)
        given = self._given({name: np.array([value]) for name, value in knobs.items()})
        (matrix,) = self._matrices(self._values(given, one, np.zeros((1, size))), one)
        directions, strengths, _ = np.linalg.svd(np.nan_to_num(matrix), full_matrices=False)
        is_seen = strengths > SOLVE_ROUNDING * strengths[0]
        self._basis = directions[:, is_seen] / strengths[is_seen]
        self._rows = [rows.in_basis(self._basis) for rows in self._rows]
        self._entries = matrix.size
        self._work_of_step = work_of(entries=_PASSES_OVER_ENTRIES * matrix.size, flops=2 * size * matrix.size + size**3)

    def _given(self, knobs: Locations) -> list[Values]:
        count = len(next(iter(knobs.values())))
        return [rows.given(knobs, count, self._context) for rows in self._rows]

    def _values(self, given: list[Values], members: Indices, changes: HostArray) -> list[Values]:
        return [rows.values(its, members, changes) for rows, its in zip(self._rows, given, strict=True)]

    def _matrices(self, values: list[Values], members: Indices) -> HostArray:
        parts = [rows.matrices(its, members) for rows, its in zip(self._rows, values, strict=True)]
        return np.concatenate(parts, axis=2)

    def solved(self, knobs: Locations, tol: float) -> tuple[Approximation, np.ndarray, float]:
        """Return a θ for each member, whether its scaled residual is within `tol`, and the work."""
        count = len(next(iter(knobs.values())))
        stacks = np.array_split(np.arange(count), min(1 + count * self._entries // _ENTRIES_AT_ONCE, count))
        found = [self._stack({name: values[some] for name, values in knobs.items()}, tol) for some in stacks]
        changes, residuals, steps = map(np.concatenate, zip(*found, strict=True))
        thetas = self._anchor.theta + changes @ self._basis.T
        return self._anchor.at(thetas), residuals <= tol, float(steps.sum()) * self._work_of_step

    def _stack(self, knobs: Locations, tol: float) -> tuple[HostArray, HostArray, HostArray]:
        """Return each member's change from the anchor, its residual, and its count of steps."""
        check_deadline()
        given, count = self._given(knobs), len(next(iter(knobs.values())))
        changes, sizes, steps = np.zeros((count, self._basis.shape[1])), np.full(count, np.inf), np.zeros(count)
        members, importance = np.arange(count), np.concatenate([rows.importance for rows in self._rows])
        while len(members):
            values = self._values(given, members, changes[members])
            pairs = zip(self._rows, values, strict=True)
            residuals = np.hstack([rows.weights * its[rows.program.expression] for rows, its in pairs])
            earlier, sizes[members] = sizes[members], np.linalg.norm(importance * residuals, axis=1)
            is_gaining = (_BELOW_TOL * tol < sizes[members]) & (sizes[members] < _CONTRACTION * earlier)
            going_on = np.flatnonzero(is_gaining & (steps[members] < _MOST_STEPS))
            if not len(members := members[going_on]):
                break
            transposed = self._matrices(values, going_on)
            grams, gradients = transposed @ transposed.mT, transposed @ residuals[going_on, :, None]
            changes[members] -= np.linalg.solve(grams + SOLVE_ROUNDING * np.eye(changes.shape[1]), gradients)[..., 0]
            steps[members] += 1
        return changes, sizes, steps
