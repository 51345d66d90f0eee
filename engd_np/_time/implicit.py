"""Newton's method for one window in space and time, with one factorisation in space.

There are more rows than coefficients. The window's equations are Qᵀr = 0 at every node, with the Q of an `EulerMatrix`.
As Q is the same at all nodes, they are Radau's method for a system of ordinary equations, which is stable where the
problem is. GMRES solves each step, preconditioned by R in space and a small matrix in time.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from .._assembly.evaluator import Values
from .._backend import Array, Backend, HostArray
from .._cells.correction import STEP_TOLERANCE
from .._cells.numbering import numbering
from .._deadline import check_deadline
from .._language import Expression
from .linearised import Coupling, WindowEquation
from .matrix import EulerMatrix
from .newton import NewtonOutcome
from .radau import Collocation, radau
from .row_scales import RowScales
from .rows import SpatialRows

ROUGH_NEWTON_TOL = 1e-5
"""A solution to this tolerance shows whether a window is worth solving to the end."""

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
def _for_unit_length(count: int, order: int) -> tuple[float, HostArray]:
    """Return σ and the matrix that differentiates. σ is the geometric mean of that matrix's eigenvalues."""
    integral = radau(count, order).integrals[1]
    return float(abs(np.linalg.det(integral)) ** (-1 / count)), np.linalg.inv(integral)


def shift_of(rule: Collocation) -> float:
    """Return the σ that suits a window."""
    shift, _ = _for_unit_length(rule.count, len(rule.integrals) - 1)
    return shift / rule.length


def _in_time(rule: Collocation, shift: float) -> tuple[HostArray, HostArray]:
    """Return the powers of the matrix that differentiates, and the preconditioner.

    That lies halfway between what slow modes and stiff ones need; for first order, it is Peaceman and Rachford's.
    """
    integral, order = rule.integrals[1], len(rule.integrals) - 1
    derivative = _for_unit_length(rule.count, order)[1] / rule.length
    powers = np.array([np.linalg.matrix_power(derivative, power) for power in range(order + 1)])
    return powers, shift * integral if order > 1 else 2 * np.linalg.inv(derivative / shift + np.eye(rule.count))


def _is_beyond(coupling: Coupling, in_matrix: Coupling) -> bool:
    """Return whether the matrix lacks any of a coupling."""
    if coupling.leaf.time_order or coupling.outer is not None:
        return True
    differs = coupling.partial != in_matrix.partial
    return bool(differs.any() if np.ndim(differs) else differs)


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


class EvaluatedWindow(NamedTuple):
    """The equations of one window, evaluated at its first iterate."""

    space: SpatialRows
    rule: Collocation
    equations: list[WindowEquation]
    first: Iterate

    @staticmethod
    def at(
        space: SpatialRows, rule: Collocation, state: HostArray, times: HostArray, parameters: Values
    ) -> "EvaluatedWindow | None":
        """Return None if they are not finite."""
        equations = [WindowEquation(space, rows, times, parameters) for rows in space.rows]
        taylor = rule.taylor(state)
        rows = _evaluated(equations, taylor, space.backend)
        if rows is None:
            return None
        return EvaluatedWindow(space, rule, equations, Iterate(np.zeros(taylor.shape[1:]), taylor, rows))

    def matrix(self, sizes: HostArray) -> EulerMatrix:
        return EulerMatrix(self.space, self.equations, shift_of(self.rule), sizes)


class ImplicitStep:
    """Its partials are those of the last evaluation of its equations.

    All that has a number for each row is on the backend. Y and the vectors of GMRES are on the host.
    """

    def __init__(self, window: EvaluatedWindow, matrix: EulerMatrix) -> None:
        self.space, self.rule, self._equations, self.first_iterate = window
        self.scales = matrix.scales
        self._matrix = matrix
        self._backend = self.space.backend
        self._derivatives, self._halfway = map(self._backend.asarray, _in_time(self.rule, matrix.shift))
        self._least_forcing = _LEAST_FORCING_IF_CUT if self.space.is_cut.any() else _LEAST_FORCING

    def scales_for(self, sizes: HostArray) -> RowScales:
        return RowScales(self.space, self._equations, self._matrix.shift, sizes)

    def _side_by_side(self, rows: Sequence[Array]) -> Array:
        """Return the weighted rows of all equations, as nodes × rows."""
        return self._backend.xp.concatenate(rows, axis=1) * self._matrix.weights

    def _solve(self, right: Array, tolerance: float) -> HostArray:
        """Return the Y that changes Qᵀr by `right`. It may fall short."""
        from scipy.sparse.linalg import LinearOperator, gcrotmk

        backend = self._backend
        beyond_matrix = [
            (span, coupling, mean)
            for span, equation, means in zip(self._matrix.spans, self._equations, self._matrix.frozen, strict=True)
            for coupling, mean in zip(equation.couplings(), means, strict=True)
            if _is_beyond(coupling, mean)
        ]
        spans = [span for span, _, _ in beyond_matrix]

        def preconditioned(vector: HostArray) -> tuple[Array, Array]:
            mixed = backend.asarray(vector).reshape(right.shape) @ self._halfway.T
            return mixed, self._matrix.upper.backward(mixed).T

        def product(vector: HostArray) -> HostArray:
            """A itself gives the identity, so only what the window's equations have beyond it is formed."""
            check_deadline()
            mixed, change = preconditioned(vector)
            rows, at_points = backend.xp.zeros((right.shape[1], len(self._matrix.weights))), {}
            for span, coupling, mean in beyond_matrix:
                field, _, order, table = coupling.leaf
                if (field, table) not in at_points:
                    at_points[field, table] = table(change[:, self.space.layout.spans[field]])
                values = at_points[field, table]
                rows[:, span] += coupling(self._derivatives[order] @ values if order else values)
                rows[:, span] -= mean(values) * self._matrix.shift**order
            return backend.to_host((mixed + self._matrix.tested_in(spans, rows * self._matrix.weights)).ravel())

        operator = LinearOperator((right.size, right.size), product, dtype=float)
        on_host = backend.to_host(right).ravel()
        found, _ = gcrotmk(operator, on_host, rtol=0, atol=tolerance, maxiter=_CYCLES, m=_RESTART, k=_CYCLES)
        _, change = preconditioned(found)
        return self.rule.of_fields(backend.to_host(self._derivatives @ change))

    def iterations(self, start: Iterate, tol: float) -> Iterator[NewtonOutcome[Iterate]]:
        """Yield the `start`, and then Newton's iterates from it."""
        rule, norm_of = self.rule, self._backend.norm
        highest, levels, rows, _ = start
        last_norm = inf
        for iteration in count():
            weighted = self._side_by_side(rows)
            tested = self._matrix.tested(weighted, rule.of_fields(levels))
            norm = norm_of(tested)
            if not isfinite(norm):
                return
            if iteration < 2:
                noise = norm_of(self._side_by_side([equation.rounding() for equation in self._equations]))
            target = max(_BELOW_TOL * tol * sqrt(rule.count), noise, _BELOW_ROWS * norm_of(weighted))
            may_be_rounding = norm <= min(_STALLED * target, ROUGH_NEWTON_TOL)
            iterate = Iterate(highest, levels, rows, noise / sqrt(rule.count))
            yield NewtonOutcome(iterate, norm <= target, norm / last_norm, may_be_rounding)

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

    def _response(self, changes: HostArray, rows: Sequence[Array], forcing: float, enough: float = 0.0) -> HostArray:
        """Return the change of Y that makes up for these changes of the levels and of the rows.

        It may leave the share `forcing` of them, or a norm that is small `enough`.
        """
        spans, levels = self.space.layout.spans, self._backend.asarray(changes)

        def change(coupling: Coupling) -> Array:
            leaf = coupling.leaf
            return coupling(leaf.table(levels[leaf.depth, :, spans[leaf.field]]))

        totals = [sum(map(change, one.couplings()), more) for one, more in zip(self._equations, rows, strict=True)]
        tested = self._matrix.tested(self._side_by_side(totals))
        share = max(forcing, self._least_forcing)
        return self._solve(-tested, max(share * self._backend.norm(tested), enough))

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
                changes = moved + self.rule.integrals @ highest
                size = float(np.linalg.norm(self.space.norms(self.rule.of_fields(changes), self.scales.units)))
                highest += self._response(changes, rows, STEP_TOLERANCE, STEP_TOLERANCE * size)
        return highest

    def has_free_mode(self) -> bool:
        """Return whether a smooth change of the fields goes unnoticed by the rows of an implicit Euler step."""
        pairs = zip(self.space.projections, self.scales.units, strict=True)
        smooth = np.concatenate([numbering(projection.mesh).magnitudes / unit.max() for projection, unit in pairs])
        probe = self._backend.asarray(smooth * np.random.default_rng(0).normal(size=len(smooth)))
        response = self.space.norms(self._backend.to_host(self._matrix.upper.inverse_times(probe)), self.scales.units)
        return bool(response.max() > _UNNOTICED**-2)

    def nonconformity(self) -> HostArray:
        """Return the least change of the fields that accounts for what their conditions miss at the start."""
        misses = []
        for values, rows in zip(self.first_iterate.rows, self.space.rows, strict=True):
            misses.append(values[:1] if rows.binds_state else 0 * values[:1])
        return self._backend.to_host(self._matrix.upper.backward(self._matrix.tested(self._side_by_side(misses))))[:, 0]
