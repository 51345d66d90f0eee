"""Parameters fitted to data across windows: Gauss-Newton steps, each from one march with its derivatives.

A step keeps within a box of trust and the parameters' bounds. The way is led by marches with a loose tolerance.
Where they end with a large misfit, as at a wrong frequency, the fit starts again on more and more of the data.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._core import Loop, Status
from .._resumable import resumable
from .._settings import Fitting
from .assembly import Models
from .correction import corrected, enriched
from .misfits import Misfits, Shot

_STAGES = (1, *Fitting.horizons, 1)
"""The share of the data: at first, on the detour, and at the full tolerance."""
_LAST = len(_STAGES) - 1


@resumable
class ShootingState(NamedTuple):
    theta: HostArray
    theta0: HostArray
    best: HostArray
    """Over all the data."""
    stage: int = 0
    steps: int = 0
    radius: float = Fitting.first_radius
    most_windows: float = inf


def _bounded_step(misfits: Misfits, shot: Shot, theta0: HostArray, radius: float) -> tuple[HostArray, HostArray]:
    """The step, and the sizes in which its radius is measured."""
    from scipy.optimize import lsq_linear

    norms, (low, high) = np.linalg.norm(shot.jacobian, axis=0), misfits.bounds
    sizes = np.where(misfits.is_logarithm, 1.0, np.maximum(abs(shot.theta), abs(theta0)))
    sizes = np.where(sizes > 0, sizes, np.nan_to_num(sqrt(2 * shot.energy) / norms, nan=1.0, posinf=1.0))
    low, high = np.maximum(low - shot.theta, -radius * sizes), np.minimum(high - shot.theta, radius * sizes)
    step, is_free = np.zeros(len(sizes)), (low < high) & (norms > 0)
    if is_free.any() and shot.energy:
        units = sqrt(2 * shot.energy) / norms[is_free]
        matrix = np.vstack([shot.jacobian[:, is_free] / norms[is_free], Fitting.ridge * np.eye(len(units))])
        right = np.append(-shot.residual / sqrt(2 * shot.energy), 0 * units)
        box = low[is_free] / units, high[is_free] / units
        step[is_free] = units * lsq_linear(matrix, right, box, "bvls", Fitting.least_tol).x
    return step, sizes


class Shooting:
    """An iteration is a step in the parameters."""

    def __init__(self, misfits: Misfits, loop: Loop, theta0: HostArray, saved: ShootingState | None) -> None:
        self._misfits, self._loop = misfits, loop
        self.state = saved or ShootingState(theta0, theta0, theta0)
        self.best: Shot | None = None
        """Over all the data. None until a march has reached the end."""

    def _shot(self, theta: HostArray, stage: int) -> Shot | None:
        tol = self._loop.budget.tol if stage == _LAST else max(self._loop.budget.tol, Fitting.rough_tol)
        return self._loop.agree(self._misfits.shot(theta, tol, _STAGES[stage], self.state.most_windows))

    def _note(self, state: ShootingState, shot: Shot | None) -> None:
        is_whole = shot is not None and _STAGES[state.stage] == 1
        if shot and is_whole and (not self.best or shot.energy <= self.best.energy or state.stage == _LAST):
            self.best, state = shot, state._replace(best=shot.theta)
        most = Fitting.more_windows * shot.windows + Fitting.spare_windows if shot else inf
        self.state = state._replace(most_windows=most)

    def _stepped(self, here: Shot) -> Shot | None:
        """None at a minimum."""
        state, tol = self.state, self._loop.budget.tol if self.state.stage == _LAST else Fitting.rough_tol
        radius, most = state.radius, Fitting.most_steps if _STAGES[state.stage] == 1 else Fitting.horizon_steps
        while radius > Fitting.least_radius and state.steps < most:
            step, sizes = _bounded_step(self._misfits, here, state.theta0, radius)
            change, length = here.jacobian @ step, float(abs(step / sizes).max())
            noise = Fitting.noise_share * sqrt(2 * here.energy / len(change))
            resolution = max(tol, Fitting.least_tol) * np.linalg.norm(here.jacobian * sizes)
            if np.linalg.norm(change) <= max(noise * (length < radius / 2), resolution):
                break
            promise = -float(change @ (here.residual + change / 2))
            trial = self._shot(np.clip(here.theta + step, *self._misfits.bounds), state.stage)
            share = (here.energy - trial.energy) / promise if trial and promise > 0 else -inf
            if share <= Fitting.poor:
                radius = Fitting.shrink * length
            elif share > Fitting.good:
                radius = max(radius, Fitting.grow * length)
            if trial and share > 0:
                self._note(state._replace(theta=trial.theta, steps=state.steps + 1, radius=radius), trial)
                return trial
            if length < Fitting.linear:  # so short a step fails only by the marches' own errors
                break
        return None

    def reference(self) -> tuple[Models, HostArray] | None:
        """The best march with its correction, and with the step in the parameters that the misfits then ask for."""
        best, misfits = self.best, self._misfits
        assert best
        inputs = misfits.inputs(best.theta, self._loop.budget.tol)
        if not (found := corrected(misfits.evolution, best.models, best.weights[0], inputs)):
            return None
        step, _ = _bounded_step(misfits, misfits.with_fields(best, *found), self.state.theta0, inf)
        return found[0], found[1] + enriched(best.models, found[0], step @ best.weights[1:])

    def run(self) -> Status:
        if self.state.stage or self.state.steps:
            self.best = self._shot(self.state.best, _LAST if self.state.stage == _LAST else 0)
        while True:
            state = self.state
            is_known = self.best and _STAGES[state.stage] == 1 and state.theta is state.best and state.steps
            self._note(state, here := self.best if is_known else self._shot(state.theta, state.stage))
            if here and len(self._loop.history) == 1:
                self._loop.begin([((self.best or here).energy, 0.0)])
            while here:
                if status := self._loop.interruption():
                    return status
                if here := self._stepped(here):
                    self._loop.count((self.best or here).energy)
            state, best = self.state, self.best
            if state.stage == _LAST:
                return Status.converged if state.steps < Fitting.most_steps else Status.stalled
            if state.stage == 0 and not (best and sqrt(2 * best.energy) <= Fitting.misfit * best.spread):
                self.state = ShootingState(state.theta0, state.theta0, state.best, 1)
            elif _STAGES[state.stage] < 1:
                self.state = ShootingState(state.theta, state.theta0, state.best, state.stage + 1)
            elif best:
                self.state = ShootingState(state.best, state.theta0, state.best, _LAST)
            else:
                return Status.stalled
