"""Where Newton's method starts, before there is a solution on a coarser mesh or if that one won't do."""

from collections.abc import Iterator

import numpy as np

from .._assembly.start import Beginning, FieldFunction
from .._backend import HostArray
from .._language import Field
from .objective import EnergyObjective

_TILT = 1e-2
"""On a level field some energies have no stiffness. So it is then tilted by this share of its size."""
_SHRINKINGS = 0.9, 0.5, 0.1, 0.0
"""A start is drawn towards its level by these factors in turn, until the energy is finite at the new points."""


class NoStartError(Exception):
    """The energy is not finite at any start that was tried."""


class Starter:
    def __init__(self, beginning: Beginning) -> None:
        levels, units = [], []
        self._guesses: list[FieldFunction | None] = []
        for unknown in beginning.statement.unknowns:
            if isinstance(unknown, Field):
                level, unit, guess, _ = beginning.fields[unknown]
            else:
                level = float(beginning.parts[unknown][1][0])
                unit, guess = abs(level) or 1.0, None
            levels.append(level)
            units.append(unit)
            self._guesses.append(guess)
        self._levels = np.array(levels)
        self.units = np.array(units)
        """The expected size of each unknown."""

    def _affine(self, objective: EnergyObjective, tilt: float) -> HostArray:
        slopes = np.random.default_rng(0).uniform(0.5, 1, (len(self.units), objective.mesh.dimension))
        return objective.tangents.affine(np.column_stack([self._levels, tilt * self.units[:, None] * slopes]))

    def _guessed_at(self, points: HostArray) -> list[HostArray]:
        """Return each unknown's guess or level, at coordinates × groups × points."""
        found = []
        for guess, level in zip(self._guesses, self._levels, strict=True):
            values = guess(points.reshape(len(points), -1)) if guess else np.full(points[0].size, level)
            found.append(np.nan_to_num(values, posinf=0, neginf=0).reshape(points.shape[1:]))
        return found

    def guess(self, objective: EnergyObjective) -> HostArray | None:
        """Return θ for the guesses, if there are any. A quadratic energy has no use for them."""
        if objective.structure.is_quadratic or not any(self._guesses):
            return None
        values = [self._guessed_at(batch.points) for batch in objective.volume.batches]
        return objective.volume.projected(values, self.level(objective))

    def level(self, objective: EnergyObjective) -> HostArray:
        return self._affine(objective, 0.0)

    def _candidates(self, objective: EnergyObjective, theta: HostArray) -> Iterator[HostArray]:
        yield theta
        level, tilted = self.level(objective), self._affine(objective, _TILT)
        yield theta + tilted - level
        yield from (tilted + factor * (theta - level) for factor in _SHRINKINGS)

    def near(self, objective: EnergyObjective, theta: HostArray) -> HostArray:
        """Return θ, or else a point near it at which the energy is finite and has some stiffness."""
        for start in self._candidates(objective, theta):
            if objective.at(start).is_finite and (objective.structure.is_quadratic or objective.is_stiff_at(start)):
                return start
        raise NoStartError
