"""Newton's method for one window in space and time, with one factorisation in space.

There are more rows than coefficients. With ∂/∂t replaced by a number σ, and the partials frozen at the start, the
weighted rows are one matrix A = QR: a step of ENGD for implicit Euler. The window's equations are Qᵀr = 0 at
every node. As Q is the same at all nodes, they are Radau's method for a system of ordinary equations, which is
stable where the problem is. GMRES solves each step, preconditioned by R in space and a small matrix in time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, count, pairwise
from math import inf, isfinite, sqrt
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from .._assembly.evaluator import Values
from .._backend import SOLVE_ROUNDING, Array, Backend, HostArray
from .._cells.basis import Basis
from .._cells.correction import STEP_TOLERANCE
from .._cells.numbering import numbering
from .._cells.projection import RANK_TOLERANCE
from .._deadline import check_deadline
from .._geometry import SPACE
from .._language import Expression
from .._models import Tiles
from .._sparse.matrix import TiledMatrix
from .._sparse.multifrontal import multifrontal_factor
from .._sparse.pattern import Patch, Pattern
from .linearised import Coupling, WindowEquation
from .newton import Iteration
from .radau import Collocation, radau
from .row_scales import RowScales, frozen, varies_in_time
from .rows import SpatialRows, Tabulation
from .window import WindowStart

ROUGH_NEWTON_TOL = 1e-5
"""A solution to this tolerance shows whether a window is worth solving to the end."""

_GROUP = 64
"""Neighbouring cells are eliminated together until they have so many coefficients, as a front has its overhead."""
_RESTART, _CYCLES = 20, 6
"""The work of GMRES grows with the first. A window that needs more cycles is too long."""
_FIRST_FORCING = 1e-2
"""The share of its residual that a linear solve may leave at first."""
_LEAST_FORCING, _LEAST_FORCING_IF_CUT = 1e-8, 1e-4
"""GMRES is lost if it aims below the rounding of R."""

_BELOW_TOL = 0.05
"""Newton's errors add up over the windows."""
_BELOW_ROWS = 1e-7
"""The residual that no step can remove amplifies rounding, so this share of it counts as noise."""
_STALLED = 1e4
"""A residual that no longer falls, within so many times its tolerance, is rounding."""
_MOST_PLAIN_ORDER, _REFINEMENTS = 3, 2
"""With higher derivatives in space, or with two in time, a slight change of the last degrees makes rows that swamp it.
So a correction is refined, as Newton's steps are by those that follow. Each time gains some three digits, and such
rows may have lost six."""
_UNNOTICED = 1e-7
"""The rows of a free mode are smaller, though a cut cell's damping blurs them."""


@cache
def _in_time(count: int, order: int) -> tuple[float, HostArray, HostArray]:
    """Return σ, the matrix D that differentiates, and the preconditioner, for a window of length 1.

    That lies halfway between what slow modes and stiff ones need; for first order, it is Peaceman and Rachford's.
    """
    integral = radau(count, order).integrals[1]
    derivative = np.linalg.inv(integral)
    shift = float(abs(np.linalg.det(integral)) ** (-1 / count))
    halfway = shift * integral if order > 1 else 2 * shift * np.linalg.inv(derivative + shift * np.eye(count))
    return shift, derivative, halfway


def _combined(terms: Sequence[tuple[Tabulation, Array]], batch: int, chosen: Any = slice(None)) -> Array:
    """Return a sum of the tiles of one batch, each with a factor at each point."""
    points = terms[0][0].basis.batches[batch].points[chosen]
    return reduce(iadd, (table.tiles[batch][chosen] * factors[points][:, None] for table, factors in terms))


class Iterate(NamedTuple):
    highest: HostArray
    """Y."""
    levels: HostArray
    """Depths × nodes × coefficients."""
    rows: list[Array]
    """The values of each equation."""
    noise: float = 0.0
    """The size of their rounding errors."""


def _evaluated(equations: Sequence[WindowEquation], levels: HostArray, backend: Backend) -> list[Array] | None:
    """Return the values of each equation, or None if any is not finite."""
    on_backend = backend.asarray(levels)
    rows = [equation.evaluate(on_backend) for equation in equations]
    return rows if all(bool(backend.xp.isfinite(values).all()) for values in rows) else None


class ImplicitStep:
    """Its partials are those of the last evaluation of its equations.

    All that has a number for each row is on the backend. Y and the vectors of GMRES are on the host.
    """

    @staticmethod
    def at(
        space: SpatialRows, rule: Collocation, start: WindowStart, times: HostArray, parameters: Values
    ) -> "ImplicitStep | None":
        """Return None if the equations are not finite at the start."""
        equations = [WindowEquation(space, rows, times, parameters) for rows in space.rows]
        taylor = rule.taylor(start.state[0])
        rows = _evaluated(equations, taylor, space.backend)
        if rows is None:
            return None
        return ImplicitStep(space, rule, equations, Iterate(np.zeros(taylor.shape[1:]), taylor, rows), start.sizes.last)

    def __init__(
        self,
        space: SpatialRows,
        rule: Collocation,
        equations: Sequence[WindowEquation],
        first: Iterate,
        sizes: HostArray,
    ) -> None:
        self.space = space
        self.rule = rule
        self.first_iterate = first
        self._equations = equations
        self._backend = backend = space.backend
        depths = len(rule.integrals)
        shift, derivative, halfway = _in_time(rule.count, depths - 1)
        self._shift = shift / rule.length
        self._halfway = backend.asarray(halfway)
        powers = [np.linalg.matrix_power(derivative / rule.length, order) for order in range(depths)]
        self._derivatives = backend.asarray(np.array(powers))

        self.scales = self.scales_for(sizes)
        self._weights = backend.asarray(np.concatenate(self.scales.weights))
        ends = accumulate(map(len, self.scales.weights), initial=0)
        self._spans = [slice(start, stop) for start, stop in pairwise(ends)]
        """The rows of each equation."""
        self._frozen = [[frozen(one, equation.shape[1]) for one in equation.couplings()] for equation in equations]

        patches = [one for pair in zip(self._spans, self._frozen, strict=True) for one in self._patches(*pair)]
        space.pattern = space.pattern or Pattern(space.layout, patches, backend, least_columns=_GROUP)
        self._matrix = TiledMatrix(space.pattern, patches)
        norms = backend.xp.sqrt(self._matrix.squares)
        dampings = backend.asarray(np.where(space.is_cut, RANK_TOLERANCE, SOLVE_ROUNDING))
        self._damping = dampings * backend.xp.where(norms > 0, norms, 1.0)
        is_cut = bool(space.is_cut.any())
        self._least_forcing = _LEAST_FORCING_IF_CUT if is_cut else _LEAST_FORCING
        # In three dimensions the degrees are low, and R, which only preconditions, takes most of the time.
        may_square = space.evolution.dimension == SPACE and not is_cut
        self._upper = multifrontal_factor(self._matrix, self._damping, may_square)

    def scales_for(self, sizes: HostArray) -> RowScales:
        return RowScales(self.space, self._equations, self._shift, sizes)

    def _patches(self, span: slice, couplings: Sequence[Coupling]) -> Iterator[Patch]:
        """Yield one equation's part of A."""
        weights = self._weights[span]
        by_place: dict[tuple[int, Basis, bool], list[tuple[Tabulation, Array]]] = defaultdict(list)
        for (field, _, order, table), first, outer in couplings:
            if outer is None or len(weights) == 1:
                factors = first * self._shift**order * weights * (1.0 if outer is None else outer)
                by_place[field, table.basis, outer is not None].append((table, self._backend.with_spare(factors)))
        for (field, basis, is_integral), terms in by_place.items():
            for index, batch in enumerate(basis.batches):
                tiles = Tiles(batch.places, partial(_combined, terms, index))
                yield Patch(field, span.start, tiles.summed() if is_integral else tiles)

    def _side_by_side(self, rows: Sequence[Array]) -> Array:
        """Return the weighted rows of all equations, as nodes × rows."""
        return self._backend.xp.concatenate(rows, axis=1) * self._weights

    def _tested(self, rows: Array, fields: HostArray | None = None) -> Array:
        """Return Qᵀr at each node, as columns. The damping's rows hold the `fields`, so unseen modes can't build up."""
        slope = self._matrix.vjp(rows.T)
        if fields is not None:
            slope = slope + (self._backend.asarray(fields) * self._damping**2).T
        return self._upper.forward(slope)

    def _solve(self, right: Array, tolerance: float) -> HostArray:
        """Return the Y that changes `_tested` by `right`. It may fall short."""
        from scipy.sparse.linalg import LinearOperator, gcrotmk

        backend = self._backend
        beyond_matrix = [
            (span, coupling, mean)
            for span, equation, means in zip(self._spans, self._equations, self._frozen, strict=True)
            for coupling, mean in zip(equation.couplings(), means, strict=True)
            if coupling.leaf.time_order or coupling.outer is not None or varies_in_time(coupling)
        ]

        def preconditioned(vector: HostArray) -> tuple[Array, Array]:
            mixed = backend.asarray(vector).reshape(right.shape) @ self._halfway.T
            return mixed, self._upper.backward(mixed).T

        def product(vector: HostArray) -> HostArray:
            """A itself gives the identity, so only what the window's equations have beyond it is formed."""
            check_deadline()
            mixed, change = preconditioned(vector)
            rows, at_points = backend.xp.zeros((right.shape[1], len(self._weights))), {}
            for span, coupling, mean in beyond_matrix:
                field, _, order, table = coupling.leaf
                if (field, table) not in at_points:
                    at_points[field, table] = table(change[:, self.space.layout.spans[field]])
                values = at_points[field, table]
                rows[:, span] += coupling(self._derivatives[order] @ values if order else values)
                rows[:, span] -= mean(values) * self._shift**order
            return backend.to_host((mixed + self._tested(rows * self._weights)).ravel())

        operator = LinearOperator((right.size, right.size), product, dtype=float)
        on_host = backend.to_host(right).ravel()
        found, _ = gcrotmk(operator, on_host, rtol=0, atol=tolerance, maxiter=_CYCLES, m=_RESTART, k=_CYCLES)
        _, change = preconditioned(found)
        return self.rule.of_fields(backend.to_host(self._derivatives @ change))

    def iterations(self, start: Iterate, tol: float) -> Iterator[Iteration[Iterate]]:
        """Yield the `start`, and then Newton's iterates from it."""
        rule, norm_of = self.rule, self._backend.norm
        highest, levels, rows, _ = start
        last_norm = inf
        for iteration in count():
            weighted = self._side_by_side(rows)
            tested = self._tested(weighted, rule.of_fields(levels))
            norm = norm_of(tested)
            if not isfinite(norm):
                return
            if iteration < 2:
                noise = norm_of(self._side_by_side([equation.rounding() for equation in self._equations]))
            target = max(_BELOW_TOL * tol * sqrt(rule.count), noise, _BELOW_ROWS * norm_of(weighted))
            may_be_rounding = norm <= min(_STALLED * target, ROUGH_NEWTON_TOL)
            iterate = Iterate(highest, levels, rows, noise / sqrt(rule.count))
            yield Iteration(iterate, norm <= target, norm / last_norm, may_be_rounding)

            # Each step is solved as closely as the last has shown to be of use (Eisenstat and Walker, 1996).
            if self.space.evolution.is_linear:
                forcing = self._least_forcing
            elif iteration:
                forcing = np.clip((norm / last_norm) ** 2, self._least_forcing, _FIRST_FORCING)
            else:
                forcing = _FIRST_FORCING
            highest = highest - self._solve(tested, max(forcing * norm, target / 2))
            levels = self.first_iterate.levels + rule.integrals @ highest
            evaluated = _evaluated(self._equations, levels, self._backend)
            if evaluated is None:
                return
            rows, last_norm = evaluated, norm

    def _response(self, changes: HostArray, rows: Sequence[Array], forcing: float) -> HostArray:
        """Return the change of Y that makes up for these changes of the levels and of the rows."""
        spans, levels = self.space.layout.spans, self._backend.asarray(changes)

        def change(coupling: Coupling) -> Array:
            leaf = coupling.leaf
            return coupling(leaf.table(levels[leaf.depth, :, spans[leaf.field]]))

        totals = [sum(map(change, one.couplings()), more) for one, more in zip(self._equations, rows, strict=True)]
        tested = self._tested(self._side_by_side(totals))
        return self._solve(-tested, max(forcing, self._least_forcing) * self._backend.norm(tested))

    def sensitivity(self, state: HostArray, parameter: Expression, tol: float) -> HostArray:
        """Return the derivative of Y in a parameter, given that of the state."""
        rows = [equation.derivative_in(parameter) for equation in self._equations]
        return self._response(self.rule.taylor(state), rows, tol)

    def correction(self, levels: HostArray, change: HostArray) -> HostArray | None:
        """Return Newton's step from these levels, if the state at the start moves by `change`."""
        rows = _evaluated(self._equations, levels, self._backend)
        if rows is None:
            return None
        moved = self.rule.taylor(change)
        highest = self._response(moved, rows, STEP_TOLERANCE)
        in_space = max(leaf.table.order for one in self.space.rows for leaf in one.leaves.values())
        if in_space > _MOST_PLAIN_ORDER or self.space.evolution.order > 1:
            for _ in range(_REFINEMENTS):
                highest += self._response(moved + self.rule.integrals @ highest, rows, STEP_TOLERANCE)
        return highest

    def has_free_mode(self) -> bool:
        """Return whether a smooth change of the fields goes unnoticed by the rows of an implicit Euler step."""
        pairs = zip(self.space.projections, self.scales.units, strict=True)
        smooth = np.concatenate([numbering(projection.mesh).magnitudes / unit.max() for projection, unit in pairs])
        probe = self._backend.asarray(smooth * np.random.default_rng(0).normal(size=len(smooth)))
        response = self.space.norms(self._backend.to_host(self._upper.inverse_times(probe)), self.scales.units)
        return bool(response.max() > _UNNOTICED**-2)

    def nonconformity(self) -> HostArray:
        """Return the least change of the fields that accounts for what their conditions miss at the start."""
        misses = []
        for values, rows in zip(self.first_iterate.rows, self.space.rows, strict=True):
            is_condition_on_state = not rows.is_inner and all(leaf.depth for leaf in rows.leaves.values())
            misses.append(values[:1] if is_condition_on_state else 0 * values[:1])
        return self._backend.to_host(self._upper.backward(self._tested(self._side_by_side(misses))))[:, 0]
