"""One round: the minima of two degrees on a mesh, and what their difference says of the error."""

from typing import NamedTuple

import numpy as np

from .._assembly.start import Beginning
from .._backend import AMPLIFIED_ROUNDING, EPS, TINY, Backend, HostArray
from .._resumable import resumable
from .forces import Forces, forces_of
from .indicators import GAP, Indicators, indicators_of, with_history
from .newton import Minimum, Newton
from .objective import EnergyObjective
from .space import Polynomials, Topology
from .start import Starter
from .structure import Structure

_EXCESSES = 0.2, 300.0
"""The range of the error over the difference. It may be less, but a singularity may be about to show."""
_SEVERE, _FADING = 5.0, 0.9
"""Above the first, that ratio is a severe singularity's, and falls by at most the second in a round."""
_FIRST_GOAL, _GOAL = 1e-5, 3e-3
"""Newton's method ends at a step of this size: in the first round, and then as a share of the last error."""
_APART = 0.3
"""Two minima that differ by over this share may be different ones, such as a strut that buckles to either side."""
_MOVED = 1e-3
"""A free mode moves the unknowns that have over this share of its largest part."""
_SAME_IMBALANCE = 0.1
"""If two rules agree to this share on a load that nothing balances, it is not their error."""


@resumable
class Round(NamedTuple):
    """All from which a run carries on."""

    solution: Polynomials
    lower: Polynomials
    """The solution of the lower degree."""
    difference: HostArray
    """The modes of the difference of the two, without any change that no term notices."""
    forces: Forces
    lower_forces: Forces
    pressures: HostArray
    """The mean reaction of each inequality in each cell."""
    indicators: Indicators
    excess: float
    """The error over the difference of the two, as far as a run may count on it."""
    observed: float | None
    """That ratio as this round alone shows it. The first shows none."""
    error: float
    """The largest of an unknown, relative to its variation."""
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
        return self.observed is not None and self.observed <= _EXCESSES[0]

    @property
    def is_bridged(self) -> bool:
        """Whether most of its error is from a gap or a layer. That doesn't fall until cells are as thin."""
        return bool(self.indicators.bridged.sum() > self.error / 2)

    @property
    def likely_excess(self) -> float:
        """The best guess at that ratio, with no margin for a singularity that has yet to show."""
        return self.observed if self.observed is not None and self.is_quick else self.excess


def _goal(last: Round | None, structure: Structure) -> float:
    """Return the size of a step at which Newton's method ends. One round may square the error, but not at a contact."""
    if not last:
        return _FIRST_GOAL
    share = _GOAL if structure.has_inequalities else min(_GOAL, last.error)
    return max(share * min(last.error, 1.0), EPS)


def _excess(observed: float, last: Round) -> float:
    """One round's ratio is noisy, so the last round's counts too."""
    present, past = np.clip([observed, observed if last.observed is None else last.observed], *_EXCESSES).tolist()
    found = (2 * present + past) / 3
    is_severe = last.excess > _SEVERE and last.indicators.ends.any()
    return max(found, _FADING * last.excess) if is_severe else found


def _share_at_jumps(indicators: Indicators, objective: EnergyObjective) -> float:
    """Return that of the error in cells where the data jump. Degrees gain slowly there, whatever one round shows."""
    return float(indicators.errors @ objective.pieces.are_crossed / (indicators.errors.sum() + TINY))


def _freedom(objective: EnergyObjective, minimum: Minimum) -> tuple[tuple[int, ...], bool]:
    """Return the unknowns that the free modes move, and whether those are only constants."""
    sizes = objective.volume.sizes(minimum.theta)
    is_moved = np.zeros((2, len(sizes)), dtype=bool)
    for mode in minimum.free:
        moves = np.abs(objective.volume.spreads(mode)) / sizes
        is_moved |= moves > _MOVED * moves.max()
    return tuple(np.flatnonzero(is_moved.any(axis=0)).tolist()), not is_moved[1].any()


def _theta_on(objective: EnergyObjective, found: Polynomials) -> HostArray:
    return objective.tangents.theta_of(found.on(objective.mesh).modes)


class RoundSolver:
    def __init__(self, structure: Structure, beginning: Beginning, backend: Backend) -> None:
        self._structure = structure
        self._starter = Starter(beginning)
        self._backend = backend

    def objectives(self, boxes: HostArray, degree: int) -> tuple[EnergyObjective, EnergyObjective]:
        """Return those of this degree and of the lower one. Their points differ, so the rules' errors show too."""
        body = self._structure.body
        body.forget_unused()
        pieces = body.pieces(boxes, degree)
        skeleton, lower = Topology(pieces.mesh), pieces._replace(mesh=pieces.mesh.raised(-GAP))
        units = self._starter.units
        high, low = (EnergyObjective(self._structure, one, skeleton, units, self._backend) for one in (pieces, lower))
        return high, low

    def _minimum(self, objective: EnergyObjective, theta: HostArray, last: Round | None) -> Minimum:
        return Newton(objective, self._starter.near(objective, theta), _goal(last, self._structure)).minimum()

    def _lower_minimum(self, low: EnergyObjective, last: Round | None) -> Minimum:
        """Each degree starts from its own last solution, which the new space holds exactly."""
        if not last:
            guess = self._starter.guess(low)
            return self._minimum(low, self._starter.level(low) if guess is None else guess, last)
        low.take_pressures(last.pressures[last.solution.mesh.parents_of(low.mesh)])
        return self._minimum(low, _theta_on(low, last.lower), last)

    def _higher_minimum(
        self, high: EnergyObjective, low: EnergyObjective, lower: HostArray, last: Round | None
    ) -> Minimum:
        """The `lower` solution is given in the higher space."""
        if not last:
            high.take_pressures(low.pressures())
            guess = self._starter.guess(high)
            return self._minimum(high, lower if guess is None else guess, last)
        high.take_pressures(last.pressures[last.solution.mesh.parents_of(high.mesh)])
        found = self._minimum(high, _theta_on(high, last.solution), last)
        is_apart = not self._structure.is_quadratic and high.volume.relative(found.theta - lower, found.theta) > _APART
        return self._minimum(high, lower, last) if is_apart and last.error > _APART else found

    def round(self, high: EnergyObjective, low: EnergyObjective, last: Round | None) -> Round:
        coarse = self._lower_minimum(low, last)
        lower = Polynomials(low.mesh, low.tangents.modes(coarse.theta))
        raised = _theta_on(high, lower)
        fine = self._higher_minimum(high, low, raised, last)

        def held(change: HostArray) -> HostArray:
            return change - (fine.free_loads @ change) @ fine.free

        def relative(change: HostArray) -> float:
            return high.volume.relative(held(change), fine.theta)

        modes, difference = high.tangents.modes(fine.theta), high.tangents.modes(held(fine.theta - raised))
        indicators, observed, excess = indicators_of(high, modes, difference), None, 1.0
        if last:
            # If the error is a multiple of the difference on both meshes, their changes show that multiple.
            change = fine.theta - _theta_on(high, last.solution)
            of_lower = raised - _theta_on(high, last.lower)
            observed = relative(change) / (relative(change - of_lower) + TINY)
            observed = max(observed, _share_at_jumps(indicators, high))
            excess = _excess(observed, last)
            indicators = with_history(indicators, high.mesh, last.indicators, last.solution.mesh)

        error = max(excess * relative(fine.theta - raised), float(indicators.bridged.sum())) + fine.remaining
        (measures, defects), (free, is_level) = high.measures(fine.theta), _freedom(high, fine)
        is_same = abs(fine.imbalance - coarse.imbalance) < fine.imbalance * _SAME_IMBALANCE
        return Round(
            solution=Polynomials(high.mesh, modes),
            lower=lower,
            difference=difference,
            forces=forces_of(high, fine.theta),
            lower_forces=forces_of(low, coarse.theta),
            pressures=high.pressures(),
            indicators=indicators,
            excess=excess,
            observed=observed,
            error=error,
            means=high.volume.spreads(fine.theta)[0],
            sizes=high.volume.sizes(fine.theta),
            measures=measures,
            defects=defects,
            free=free,
            is_level=is_level,
            is_unbalanced=bool(fine.imbalance > AMPLIFIED_ROUNDING and is_same),
            work=high.work + low.work,
            floats=high.floats,
        )
