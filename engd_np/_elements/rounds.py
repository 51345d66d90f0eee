"""One round: the minima of two degrees on a mesh, and what their difference says of the error."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._assembly.start import Beginning
from .._backend import AMPLIFIED_ROUNDING, EPS, TINY, Backend, HostArray
from .._language import Field
from .._resumable import resumable
from .indicators import GAP, Indicators, indicators_of, with_history
from .newton import Minimum, Newton
from .objective import Objective
from .space import Polynomials, Skeleton
from .structure import Structure

_EXCESSES = 0.2, 300.0
"""The range of the error over the difference. It may be less, but a singularity may be about to show."""
_SEVERE, _FADING = 5.0, 0.9
"""Above the first, that ratio is a severe singularity's, and falls by at most the second in a round."""
_FIRST_GOAL, _GOAL = 1e-5, 3e-3
"""Newton's method ends at a step of this size: in the first round, and then as a share of the last error."""
_RIPPLE = 1e-2
"""On a level field some energies have no stiffness. So it is then tilted by this share of its size."""
_SHRINKINGS = 0.9, 0.5, 0.1, 0.0
"""A start is drawn towards its level by these factors in turn, until the energy is finite at the new points."""
_PROJECTION_DAMPING = 1e-10
"""It keeps a guess tame in the void of a cut cell."""
_SAME_IMBALANCE = 0.1
"""If two rules agree to this share on a load that nothing balances, it is not their error."""


class NoStartError(Exception):
    """The energy is not finite at any start that was tried."""


@resumable
class Round(NamedTuple):
    """All from which a run carries on."""

    solution: Polynomials
    lower: Polynomials
    """The solution of the lower degree."""
    difference: HostArray
    """The modes of the difference of the two, without any change that no term notices."""
    pressures: HostArray
    """The mean reaction of each inequality in each cell."""
    indicators: Indicators
    excess: float
    """The error over the difference of the two."""
    observed: float
    """That ratio as this round alone shows it. The first shows none, and has 0."""
    error: float
    """The largest of an unknown, relative to its variation."""
    remaining: float
    """The part of it that Newton's method has left."""
    means: HostArray
    sizes: HostArray
    measures: HostArray
    """The energy or the rms violation of each term."""
    defects: HostArray
    free: tuple[int, ...]
    """The unknowns that can change without any term noticing."""
    is_level: bool
    """Whether they can do so only by constants."""
    is_unbalanced: bool
    """Whether a load acts on such a change."""
    work: float
    floats: float

    @property
    def is_quick(self) -> bool:
        """Whether the degrees gain more than its `error` counts on, which is then too large."""
        return self.observed == _EXCESSES[0]


class Solver:
    def __init__(self, structure: Structure, beginning: Beginning, backend: Backend) -> None:
        self._structure = structure
        self._beginning = beginning
        self._backend = backend
        levels, units = [], []
        for unknown in structure.statement.unknowns:
            if isinstance(unknown, Field):
                level, unit = beginning.fields[unknown][:2]
            else:
                level = float(beginning.parts[unknown][1][0])
                unit = abs(level) or 1.0
            levels.append(level)
            units.append(unit)
        self.levels, self.units = np.array(levels), np.array(units)

    def objectives(self, boxes: HostArray, degree: int) -> tuple[Objective, Objective]:
        """Return those of this degree and of the lower one. Their points differ, so the rules' errors show too."""
        body = self._structure.body
        body.forget_unused()
        pieces = body.pieces(boxes, degree)
        skeleton, lower = Skeleton(pieces.mesh), pieces._replace(mesh=pieces.mesh.raised(-GAP))
        high, low = (Objective(self._structure, one, skeleton, self.units, self._backend) for one in (pieces, lower))
        return high, low

    def _affine(self, objective: Objective, tilt: float) -> HostArray:
        slopes = np.random.default_rng(0).uniform(0.5, 1, (len(self.units), objective.mesh.dimension))
        return objective.tangents.affine(np.column_stack([self.levels, tilt * self.units[:, None] * slopes]))

    def guessed_values(self, objective: Objective) -> list[list[HostArray]]:
        """Return those of each unknown's guess or level, on each batch of the volume."""
        unknowns = self._structure.statement.unknowns
        starts = [self._beginning.fields[one] if isinstance(one, Field) else None for one in unknowns]
        found = []
        for batch in objective.volume:
            points, shape = batch.points.reshape(len(batch.points), -1), batch.entries.shape
            pairs = zip(starts, self.levels, strict=True)
            values = (
                one.values(points).reshape(shape) if one and one.values else np.full(shape, level)
                for one, level in pairs
            )
            found.append([np.nan_to_num(of_unknown, posinf=0, neginf=0) for of_unknown in values])
        return found

    @property
    def has_guess(self) -> bool:
        """Whether it has one that may choose among minima. A quadratic energy has no use for any."""
        return not self._structure.is_quadratic and any(start.values for start in self._beginning.fields.values())

    def guess(self, objective: Objective) -> HostArray:
        """Return θ for the start, by projection in L²."""
        level = self._affine(objective, 0.0)
        factor = objective.tangents.factor(objective.mass(), _PROJECTION_DAMPING) if self.has_guess else None
        if not factor:
            return level
        values = [list(map(self._backend.asarray, of_batch)) for of_batch in self.guessed_values(objective)]
        return level + factor.solve(objective.loads_of(values) - objective.loads_of(objective.values(level)))

    def _starts(self, objective: Objective, theta: HostArray) -> Iterator[HostArray]:
        level, tilted = self._affine(objective, 0.0), self._affine(objective, _RIPPLE)
        yield theta
        yield theta + tilted - level
        yield from (tilted + factor * (theta - level) for factor in _SHRINKINGS)

    def _minimum(self, objective: Objective, theta: HostArray, goal: float) -> Minimum:
        for start in self._starts(objective, theta):
            if objective.at(start).is_finite and (self._structure.is_quadratic or objective.is_stiff_at(start)):
                return Newton(objective, start, goal).minimum()
        raise NoStartError

    def round(self, high: Objective, low: Objective, last: Round | None) -> Round:
        """Each degree starts from its own last solution, which the new space holds exactly."""
        tangents = high.tangents
        goal = _FIRST_GOAL
        if last:  # one round may square the error, unless a contact holds it back
            goal = max(min(last.error, 1.0) * min(_GOAL, 1.0 if self._structure.has_inequalities else last.error), EPS)
        low_start = low.tangents.theta_of(last.lower.on(low.mesh).modes) if last else self.guess(low)
        if last:
            low.take_pressures(last.pressures[last.solution.mesh.parents_of(low.mesh)])
        coarse = self._minimum(low, low_start, goal)
        high.take_pressures(last.pressures[last.solution.mesh.parents_of(low.mesh)] if last else low.pressures())
        lower = Polynomials(low.mesh, low.tangents.modes(coarse.theta))
        raised = tangents.theta_of(lower.on(high.mesh).modes)
        before = tangents.theta_of(last.solution.on(high.mesh).modes) if last else raised
        fine = self._minimum(high, self.guess(high) if self.has_guess and not last else before, goal)

        def held(change: HostArray) -> HostArray:
            return change - (fine.free_loads @ change) @ fine.free

        difference, sizes = held(fine.theta - raised), high.sizes(fine.theta)

        def relative(change: HostArray) -> float:
            return float((high.norms(change) / sizes).max())

        # If the error is a multiple of the difference on both meshes, their changes show that multiple.
        # One such ratio is noisy, so the last round's counts too.
        observed, excess = 0.0, 1.0
        if last:
            earlier = before - tangents.theta_of(last.lower.on(high.mesh).modes)
            ratio = relative(held(fine.theta - before)) / (relative(held(earlier) - difference) + TINY)
            observed = float(np.clip(ratio, *_EXCESSES))
            excess = (2 * observed + (last.observed or observed)) / 3
            if last.excess > _SEVERE and last.indicators.ends.any():
                excess = max(excess, _FADING * last.excess)

        modes = tangents.modes(fine.theta)
        indicators = indicators_of(high, modes, tangents.modes(difference))
        if last:
            indicators = with_history(indicators, high.mesh, last.indicators, last.solution.mesh)
        remaining = max(fine.remaining, float(indicators.bridged.sum()))
        moves = [np.array(high.spreads(mode)) / sizes for mode in fine.free]
        moved = np.max([np.zeros((2, len(sizes))), *(abs(move) / abs(move).max() for move in moves)], axis=0) > 1e-3
        is_same = abs(fine.imbalance - coarse.imbalance) < fine.imbalance * _SAME_IMBALANCE
        return Round(
            Polynomials(high.mesh, modes),
            lower,
            tangents.modes(difference),
            high.pressures(),
            indicators,
            excess,
            observed,
            excess * relative(difference) + remaining,
            remaining,
            high.spreads(fine.theta)[0],
            sizes,
            *high.measures(fine.theta),
            free=tuple(np.flatnonzero(moved.any(axis=0)).tolist()),
            is_level=not moved[1].any(),
            is_unbalanced=bool(fine.imbalance > AMPLIFIED_ROUNDING and is_same),
            work=high.work + low.work,
            floats=high.floats,
        )
