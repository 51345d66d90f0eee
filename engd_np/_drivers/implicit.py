"""The linear systems of one window, all solved with one factorisation in space.

There are more rows than coefficients. With ∂/∂t replaced by a number σ, and the slopes by their means over the
window, the weighted rows are one matrix A = QR: a step of ENGD for implicit Euler. The window's equations are
Qᵀr = 0 at every node. As Q is the same at all nodes, they are Radau's method for a system of ordinary equations,
which is stable where the problem is. GMRES solves them, with R in space and a small matrix in time to precondition.
"""

from collections.abc import Sequence
from functools import cache
from math import inf, isfinite, sqrt

import numpy as np

from .._backend import HOST, HostArray
from .._deadline import check_deadline
from .._language import Expression
from .._linalg import Elements, Pattern
from .._models import Tile
from .._settings import Implicit, Marching
from .linearised import Bound, Coupling
from .radau import Collocation, radau
from .row_scales import RowScales, frozen
from .space import Sample, Space


DEBUG = 0
N = [0]


@cache
def _in_time(count: int, order: int) -> tuple[float, HostArray, HostArray]:
    """For a window of length 1: σ, the matrix D that differentiates, and the preconditioner.

    That is Peaceman and Rachford's for first order, which lies halfway between what slow and stiff modes need.
    """
    integral = radau(count, order).integrals[1]
    derivative, shift = np.linalg.inv(integral), float(abs(np.linalg.det(integral)) ** (-1 / count))
    halfway = shift * integral if order > 1 else 2 * shift * np.linalg.inv(derivative + shift * np.eye(count))
    return shift, derivative, halfway


def shift_of(rule: Collocation) -> float:
    return _in_time(rule.count, len(rule.integrals) - 1)[0] / rule.length


class Step:
    """Frozen at the last evaluation of the equations."""

    def __init__(self, space: Space, rule: Collocation, equations: Sequence[Bound], scales: RowScales) -> None:
        self._space, self._rule, self._equations, self._shift = space, rule, equations, shift_of(rule)
        _, derivative, self._halfway = _in_time(rule.count, len(rule.integrals) - 1)
        powers = [np.linalg.matrix_power(derivative / rule.length, order) for order in range(len(rule.integrals))]
        self._derivatives, self.weights = np.array(powers), np.concatenate(scales.weights)
        self._ends = np.cumsum([0, *(len(own) for own in scales.weights)]).tolist()
        self._frozen, tiles = [], []
        for first, weights, equation in zip(self._ends, scales.weights, equations, strict=False):
            by_sample: dict[tuple[int, Sample], HostArray] = {}
            self._frozen.append([frozen(own, len(weights)) for own in equation.couplings()])
            for (field, _, order, sample), slope, outer in self._frozen[-1]:
                if outer is None:
                    by_sample[field, sample] = by_sample.get((field, sample), 0) + slope * self._shift**order * weights
                elif len(weights) == 1:
                    own = slope * outer * self._shift**order * weights
                    tiles += [
                        (field, Tile(cell, np.array([first]), matrix @ own[rows, None]))
                        for cell, rows, matrix in sample.tiles
                    ]
            for (field, sample), own in by_sample.items():
                tiles += [(field, Tile(cell, first + rows, matrix * own[rows])) for cell, rows, matrix in sample.tiles]
        pattern = Pattern.of(space.layout, tiles, HOST, Implicit.group)
        self._elements = Elements(pattern, tiles, HOST)
        norms = np.sqrt(self._elements.squares)
        self._damping = np.where(space.is_cut, Implicit.damping_if_cut, Implicit.damping) * np.where(
            norms > 0, norms, 1.0
        )
        self._upper = self._elements.factor(self._damping)

    def tested(self, rows: Sequence[HostArray] | HostArray, change: HostArray | None = None) -> HostArray:
        """Qᵀr at each node, as columns. The damping's rows hold the fields' `change` in this window."""
        joined = np.concatenate(rows, axis=1) if isinstance(rows, Sequence) else rows
        slope = self._elements.transposed_times((joined * self.weights).T)
        return np.asarray(self._upper.forward(slope if change is None else slope + (change * self._damping**2).T))

    def frozen_solve(self, rows: Sequence[HostArray]) -> HostArray:
        """A⁺r at each node."""
        return np.asarray(self._upper.backward(self.tested(rows)).T)

    def solve(self, right: HostArray, tolerance: float) -> HostArray:
        """The Y that changes `tested` by `right`, at the equations' present slopes. It may fall short."""
        from scipy.sparse.linalg import LinearOperator, gmres

        spans, beyond = self._space.layout.spans, []
        for place, (equation, means) in enumerate(zip(self._equations, self._frozen, strict=True)):
            for own, mean in zip(equation.couplings(), means, strict=True):
                if own.leaf.time_order or own.outer is not None or np.any(own.slope != mean.slope):
                    beyond.append((slice(*self._ends[place : place + 2]), own, mean))

        def product(vector: HostArray) -> HostArray:
            """A itself gives the identity, so only what the window's equations have beyond it is formed."""
            check_deadline()
            N[0] += 1
            mixed = vector.reshape(right.shape) @ self._halfway.T
            change, rows, sampled = self._upper.backward(mixed).T, np.zeros((right.shape[1], self._ends[-1])), {}
            for part, own, mean in beyond:
                field, _, order, sample = own.leaf
                if (key := (field, sample)) not in sampled:
                    sampled[key] = sample(change[:, spans[field]])
                rows[:, part] += own(self._derivatives[order] @ sampled[key] if order else sampled[key])
                rows[:, part] -= mean(sampled[key]) * self._shift**order
            return (mixed + self.tested(rows)).ravel()

        operator = LinearOperator((right.size, right.size), product, dtype=float)
        found, _ = gmres(
            operator, right.ravel(), rtol=0, atol=tolerance, restart=Implicit.restart, maxiter=Implicit.cycles
        )
        change = self._upper.backward(found.reshape(right.shape) @ self._halfway.T).T
        return self._rule.of_fields(self._derivatives @ change)

    def newton(
        self, taylor: HostArray, rows: list[HostArray], tol: float, is_guessed: bool
    ) -> tuple[HostArray, list[HostArray], float] | None:
        """From Y = 0, where the equations have these `rows`: Y, their values there, and the size of their rounding.

        Where algebraic fields start from a guess, no shorter window would help, so the steps get more patience.
        """
        rule, highest, before = self._rule, np.zeros(taylor.shape[1:]), inf
        wanted = Implicit.below_tol * tol * sqrt(rule.count)
        for iteration in range(Marching.iterations * (1 + is_guessed)):
            norm = float(np.linalg.norm(tested := self.tested(rows, rule.of_fields(rule.integrals @ highest))))
            if iteration < 2:
                rounding = np.concatenate([own.rounding() for own in self._equations], axis=1)
                noise = float(np.linalg.norm(rounding * self.weights))
            left = Implicit.below_rows * float(np.linalg.norm(np.concatenate(rows, axis=1) * self.weights))
            if DEBUG:
                print(f"   newton {norm:.1e} {wanted:.0e} {noise:.0e} N={N[0]}")
            if norm <= (least := max(wanted, noise, left)) or before / 2 < norm <= Implicit.stalled * least:
                return highest, rows, noise / sqrt(rule.count)
            if not isfinite(norm) or (
                norm > before * (Implicit.rise if iteration < 3 and not self._space.is_linear else 1 / Implicit.gain)
                and not is_guessed
            ):
                break
            # Each step is solved as closely as the last has shown to be of use (Eisenstat and Walker, 1996).
            share = np.clip((norm / before) ** 2, Implicit.least_share, Implicit.share) if iteration else Implicit.share
            tolerance = max((Implicit.least_share if self._space.is_linear else share) * norm, least / 2)
            highest, before = highest - self.solve(tested, tolerance), norm
            levels = taylor + rule.integrals @ highest
            rows = [own.evaluate(levels) for own in self._equations]
        return None

    def sensitivity(self, levels: HostArray, parameter: Expression, tol: float) -> HostArray:
        """The derivative of Y in a parameter, given that of the fields where Y = 0."""
        spans = self._space.layout.spans

        def change(own: Coupling) -> HostArray:
            return own(own.leaf.sample(levels[own.leaf.depth, :, spans[own.leaf.field]]))

        tested = self.tested([sum(map(change, own.couplings()), own.slope_in(parameter)) for own in self._equations])
        return self.solve(-tested, max(tol, Implicit.least_share) * float(np.linalg.norm(tested)))
