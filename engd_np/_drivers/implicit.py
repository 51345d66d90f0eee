"""Newton's method for one window in space and time, with one factorisation in space.

There are more rows than coefficients. With ∂/∂t replaced by a number σ, and the slopes frozen at the start, the
weighted rows are one matrix A = QR: a step of ENGD for implicit Euler. The window's equations are Qᵀr = 0 at
every node. As Q is the same at all nodes, they are Radau's method for a system of ordinary equations, which is
stable where the problem is. GMRES solves each step, preconditioned by R in space and a small matrix in time.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import pairwise
from math import inf, isfinite, sqrt
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from .._backend import HOST, HostArray
from .._deadline import spend
from .._language import Expression
from .._linalg import Elements, Pattern
from .._models import Tile, numbering
from .._settings import Cost, Estimation, Implicit, Marching
from .front import Front
from .linearised import Bound, Coupling
from .pointwise import Values
from .radau import Collocation, radau
from .row_scales import RowScales, frozen
from .space import Sample, Space


@cache
def _in_time(count: int, order: int) -> tuple[float, HostArray, HostArray]:
    """For a window of length 1: σ, the matrix D that differentiates, and the preconditioner.

    That lies halfway between what slow modes and stiff ones need; for first order, it is Peaceman and Rachford's.
    """
    integral = radau(count, order).integrals[1]
    derivative, shift = np.linalg.inv(integral), float(abs(np.linalg.det(integral)) ** (-1 / count))
    halfway = shift * integral if order > 1 else 2 * shift * np.linalg.inv(derivative + shift * np.eye(count))
    return shift, derivative, halfway


class Iterate(NamedTuple):
    highest: HostArray
    """Y."""
    levels: HostArray
    """Depths × nodes × coefficients."""
    rows: list[HostArray]
    """The values of each equation."""
    noise: float = 0.0
    """The size of their rounding errors."""


class Step:
    """Its slopes are those of the last evaluation of its equations."""

    @staticmethod
    def at(space: Space, rule: Collocation, front: Front, times: HostArray, parameters: Values) -> "Step | None":
        """None if the equations are not finite at the start."""
        equations, taylor = [Bound(space, own, times, parameters) for own in space.rows], rule.taylor(front.state[0])
        start = Iterate(np.zeros(taylor.shape[1:]), taylor, [own.evaluate(taylor) for own in equations])
        is_finite = all(np.isfinite(own).all() for own in start.rows)
        return Step(space, rule, equations, start, front.sizes.last) if is_finite else None

    def __init__(
        self, space: Space, rule: Collocation, equations: Sequence[Bound], start: Iterate, sizes: HostArray
    ) -> None:
        self.space, self.rule, self.start, self._equations = space, rule, start, equations
        shift, derivative, self._halfway = _in_time(rule.count, len(rule.integrals) - 1)
        powers = [np.linalg.matrix_power(derivative / rule.length, order) for order in range(len(rule.integrals))]
        self._shift, self._derivatives = shift / rule.length, np.array(powers)
        self.scales = self.scales_for(sizes)
        self._weights = np.concatenate(self.scales.weights)
        self._parts = [slice(*pair) for pair in pairwise(np.cumsum([0, *map(len, self.scales.weights)]).tolist())]
        self._frozen = [[frozen(one, own.shape[1]) for one in own.couplings()] for own in equations]
        tiles = [tile for pair in zip(self._parts, self._frozen, strict=True) for tile in self._tiles(*pair)]
        elements: Any = Elements(Pattern.of(space.layout, tiles, HOST, Implicit.group), tiles, HOST)
        norms = np.sqrt(elements.squares)
        self._damping = np.where(space.is_cut, Implicit.damping_if_cut, Implicit.damping) * np.where(
            norms > 0, norms, 1.0
        )
        # In space the degrees are low, and R, which only preconditions, takes most of the time.
        is_solid = max(mesh.dimension for mesh in space.meshes) == 3 and not space.is_cut.any()
        self._least_share = Implicit.least_shares[bool(space.is_cut.any())]
        self._elements, self._upper = elements, elements.factor(self._damping, is_solid)

    def scales_for(self, sizes: HostArray) -> RowScales:
        return RowScales(self.space, self._equations, self._shift, sizes)

    def _tiles(self, part: slice, couplings: Sequence[Coupling]) -> Iterator[tuple[int, Tile]]:
        weights, by_place = self._weights[part], dict[tuple[int, int], list[tuple[Sample, HostArray]]]()
        for (field, _, order, sample), slope, outer in couplings:
            if outer is None:
                by_place.setdefault((field, sample.place), []).append((sample, slope * self._shift**order * weights))
            elif len(weights) == 1:
                own, row = slope * outer * self._shift**order * weights, np.array([part.start])
                yield from (
                    (field, Tile(cell, row, HOST.asarray(matrix @ own[rows, None])))
                    for cell, rows, matrix in sample.tiles
                )
        for (field, _), terms in by_place.items():
            for index, (cell, rows, _) in enumerate(terms[0][0].tiles):
                matrices = (sample.tiles[index][2] * slopes[rows] for sample, slopes in terms)
                yield field, Tile(cell, part.start + rows, HOST.asarray(reduce(iadd, matrices)))

    def _tested(self, rows: HostArray, fields: HostArray | None = None) -> HostArray:
        """Qᵀr at each node, as columns. The damping's rows hold the `fields`, so that unseen modes don't build up."""
        slope = self._elements.transposed_times((rows * self._weights).T)
        return np.asarray(self._upper.forward(slope if fields is None else slope + (fields * self._damping**2).T))

    def _solve(self, right: HostArray, tolerance: float) -> HostArray:
        """The Y that changes `_tested` by `right`. It may fall short."""
        from scipy.sparse.linalg import LinearOperator, gcrotmk

        spans = self.space.layout.spans
        beyond = [
            (part, own, mean)
            for part, equation, means in zip(self._parts, self._equations, self._frozen, strict=True)
            for own, mean in zip(equation.couplings(), means, strict=True)
            if own.leaf.time_order or own.outer is not None or np.any(own.slope != mean.slope)
        ]

        def product(vector: HostArray) -> HostArray:
            """A itself gives the identity, so only what the window's equations have beyond it is formed."""
            spend(Cost.per_cell * len(beyond))
            mixed = vector.reshape(right.shape) @ self._halfway.T
            change, rows, sampled = self._upper.backward(mixed).T, np.zeros((right.shape[1], len(self._weights))), {}
            for part, own, mean in beyond:
                field, _, order, sample = own.leaf
                if (key := (field, sample)) not in sampled:
                    sampled[key] = sample(change[:, spans[field]])
                rows[:, part] += own(self._derivatives[order] @ sampled[key] if order else sampled[key])
                rows[:, part] -= mean(sampled[key]) * self._shift**order
            return (mixed + self._tested(rows)).ravel()

        operator = LinearOperator((right.size, right.size), product, dtype=float)
        found, _ = gcrotmk(
            operator,
            right.ravel(),
            rtol=0,
            atol=tolerance,
            maxiter=Implicit.cycles,
            m=Implicit.restart,
            k=Implicit.cycles,
        )
        return self.rule.of_fields(
            self._derivatives @ self._upper.backward(found.reshape(right.shape) @ self._halfway.T).T
        )

    def newton(self, iterate: Iterate, tol: float, is_guessed: bool) -> Iterate | None:
        """Where algebraic fields start from a guess, no shorter window would help, so the steps get more patience."""
        rule, before, (highest, levels, rows, _) = self.rule, inf, iterate
        for iteration in range(Marching.iterations * (1 + is_guessed)):
            joined = np.concatenate(rows, axis=1)
            norm = float(np.linalg.norm(tested := self._tested(joined, rule.of_fields(levels))))
            if iteration < 2:
                noise = float(
                    np.linalg.norm(np.concatenate([own.rounding() for own in self._equations], axis=1) * self._weights)
                )
            left = Implicit.below_rows * float(np.linalg.norm(joined * self._weights))
            least = max(Implicit.below_tol * tol * sqrt(rule.count), noise, left)
            most = Implicit.falls[-1 if self.space.is_linear else min(iteration, len(Implicit.falls) - 1)]
            is_stalled = Implicit.falls[-1] * before < norm <= min(Implicit.stalled * least, Implicit.rough)
            if norm <= least or is_stalled:
                return Iterate(highest, levels, rows, noise / sqrt(rule.count))
            if not isfinite(norm) or (norm > most * before and not is_guessed):
                break
            # Each step is solved as closely as the last has shown to be of use (Eisenstat and Walker, 1996).
            share = np.clip((norm / before) ** 2, self._least_share, Implicit.share) if iteration else Implicit.share
            tolerance = max((self._least_share if self.space.is_linear else share) * norm, least / 2)
            highest, before = highest - self._solve(tested, tolerance), norm
            levels = self.start.levels + rule.integrals @ highest
            rows = [own.evaluate(levels) for own in self._equations]
        return None

    def _response(self, state: HostArray, rows: Sequence[HostArray], share: float) -> HostArray:
        """The change of Y that makes up for these changes of the state and of the rows."""
        spans, levels = self.space.layout.spans, self.rule.taylor(state)

        def change(own: Coupling) -> HostArray:
            return own(own.leaf.sample(levels[own.leaf.depth, :, spans[own.leaf.field]]))

        moved = [sum(map(change, own.couplings()), more) for own, more in zip(self._equations, rows, strict=True)]
        tested = self._tested(np.concatenate(moved, axis=1))
        return self._solve(-tested, max(share, self._least_share) * float(np.linalg.norm(tested)))

    def sensitivity(self, state: HostArray, parameter: Expression, tol: float) -> HostArray:
        """The derivative of Y in a parameter, given that of the state."""
        return self._response(state, [own.slope_in(parameter) for own in self._equations], tol)

    def correction(self, levels: HostArray, change: HostArray) -> HostArray | None:
        rows = [own.evaluate(levels) for own in self._equations]
        return self._response(change, rows, Estimation.share) if all(np.isfinite(own).all() for own in rows) else None

    def has_free_mode(self) -> bool:
        """Whether a smooth change of the fields goes unnoticed by the rows of an implicit Euler step."""
        pairs = zip((own.mesh for own in self.space.projections), self.scales.units, strict=True)
        smooth = np.concatenate([numbering(mesh).magnitudes / unit.max() for mesh, unit in pairs])
        probe = smooth * np.random.default_rng(0).normal(size=len(smooth))
        response = self.space.norms(self._upper.backward(self._upper.forward(probe)), self.scales.units)
        return bool(response.max() > Estimation.unnoticed_in_time**-2)

    def nonconformity(self) -> HostArray:
        """The least change of the fields that accounts for what their seams and conditions miss at the start."""
        misses = [
            values[:1] * (not own.is_inner and all(leaf.depth for leaf in own.leaves.values()))
            for values, own in zip(self.start.rows, self.space.rows, strict=True)
        ]
        return np.asarray(self._upper.backward(self._tested(np.concatenate(misses, axis=1)))[:, 0])
