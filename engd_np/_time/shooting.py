"""Parameters fitted to data across windows, by single shooting with the default step rule.

Early iterations integrate with a looser tolerance. Where they end with a large misfit, as at a wrong frequency, the
fit starts again on more and more of the data.
"""

from math import inf, sqrt
from typing import NamedTuple, cast

import numpy as np

from .._backend import HOST, HostArray
from .._core import CHOLESKY_FLOOR, Loop, Status
from .._methods import ENGD, DampingState
from .._models import Approximation
from .._resumable import resumable
from .correction import corrected
from .misfits import ROUGH_MARCH_TOL, Misfits, ShootingObjective, ShootingPoint

_SHARES_OF_DATA = (1, *(2.0**-halvings for halvings in range(6, -1, -1)), 1)
"""The share at each stage: the first, those on more and more of the data, and the one at the full tolerance."""
_LAST_STAGE = len(_SHARES_OF_DATA) - 1
_MOST_STEPS, _MOST_STEPS_ON_PART = 100, 8
"""At one stage. The minimum on a part of the data need not be exact."""
_LARGE_MISFIT = 0.1
"""A misfit above this share of the data's spread may be a wrong minimum."""
_NOISE_SHARE = 1e-3
"""A step that changes the rows by this share of one datum's noise moves no parameter by more of its standard error."""
_MORE_WINDOWS, _SPARE_WINDOWS = 8, 200
"""A trial has gone astray if it takes so many times the windows of the last march, and so many more."""


@resumable
class ShootingState(NamedTuple):
    theta: HostArray
    theta0: HostArray
    best: HostArray
    """The best θ over all the data."""
    stage: int = 0
    steps: int = 0
    damping: DampingState = DampingState()
    most_windows: float = inf


def _is_minimum(point: ShootingPoint) -> bool:
    """Return whether a Gauss-Newton step would be lost in the data's noise, or in the march's own error."""
    step, linear = point.gauss_newton_step()
    noise = point.residual_norm / sqrt(point.objective.rows)
    return HOST.norm(linear.jvp(step)) <= max(_NOISE_SHARE * noise, point.objective.precision * linear.reference)


def is_root(point: ShootingPoint) -> bool:
    """Return whether a change of the parameters within the march's tolerance would explain all of the residual."""
    return point.residual_norm <= point.objective.precision * point.objective.by_qr(point).reference


class Shooting:
    """An iteration is a step in the parameters."""

    def __init__(self, misfits: Misfits, loop: Loop, state: ShootingState) -> None:
        self.state = state
        self.best: ShootingPoint | None = None
        """The best march over all the data. It is None until one has reached the end."""
        self._misfits = misfits
        self._loop = loop

    def _objective(self, stage: int) -> ShootingObjective:
        state, tol = self.state, self._loop.budget.tol
        if stage != _LAST_STAGE:
            tol = max(tol, ROUGH_MARCH_TOL)
        share, agree = _SHARES_OF_DATA[stage], self._loop.agree
        return self._misfits.objective(state.theta0, tol, share, most_windows=state.most_windows, agree=agree)

    def _marched(self, theta: HostArray, stage: int) -> ShootingPoint | None:
        point = self._objective(stage).evaluate(HOST.asarray(theta))
        return point if point.shot else None

    def _note(self, state: ShootingState, point: ShootingPoint) -> None:
        """Take a point as the present one, and as the best if it is."""
        assert point.shot
        theta = HOST.to_host(point.theta)
        is_better = not self.best or point.energy <= self.best.energy or state.stage == _LAST_STAGE
        if is_better and _SHARES_OF_DATA[state.stage] == 1:
            self.best = point
            state = state._replace(best=theta)
        self.state = state._replace(theta=theta, most_windows=_MORE_WINDOWS * point.shot.windows + _SPARE_WINDOWS)

    def _minimise(self, here: ShootingPoint) -> Status | None:
        """Take the steps of one stage. Return a status only if the loop interrupts them."""
        most_steps = _MOST_STEPS if _SHARES_OF_DATA[self.state.stage] == 1 else _MOST_STEPS_ON_PART
        while not (status := self._loop.interruption()):
            state = self.state
            if state.steps >= most_steps or state.damping.remaining == 0 or _is_minimum(here):
                return None
            step = next(ENGD()._steps(self._objective(state.stage), here, state.damping, tol=0.0), None)
            if step is None:
                return None
            here = cast(ShootingPoint, step.point)
            self._note(state._replace(steps=state.steps + 1, damping=step.state), here)
            self._loop.count((self.best or here).energy)
        return status

    def run(self) -> Status:
        state = self.state
        if state.stage or state.steps:
            self.best = self._marched(state.best, _LAST_STAGE if state.stage == _LAST_STAGE else 0)
        while True:
            state = self.state
            is_at_best = state.steps and _SHARES_OF_DATA[state.stage] == 1 and np.array_equal(state.theta, state.best)
            here = self.best if self.best and is_at_best else self._marched(state.theta, state.stage)
            if here:
                self._note(state, here)
                if len(self._loop.history) == 1:
                    self._loop.begin([((self.best or here).energy, 0.0)])
                if status := self._minimise(here):
                    return status
            if self.state.stage == _LAST_STAGE:
                return Status.converged if self.state.steps < _MOST_STEPS else Status.stalled
            following = self._next_stage()
            if not following:
                return Status.stalled
            self.state = following

    def _next_stage(self) -> ShootingState | None:
        state, best = self.state, self.best
        fits_well = best and best.shot and best.residual_norm <= _LARGE_MISFIT * best.shot.data_spread
        if state.stage == 0 and not fits_well and self._misfits.evolution.statement.is_fit:
            return ShootingState(state.theta0, state.theta0, state.best, stage=1)
        if _SHARES_OF_DATA[state.stage] < 1:
            return ShootingState(state.theta, state.theta0, state.best, state.stage + 1)
        if not best:
            return None
        # What is left is the rough marches' error, which needs no more damping than their last step had.
        return ShootingState(state.best, state.theta0, state.best, _LAST_STAGE, damping=DampingState(CHOLESKY_FLOOR))

    def reference(self) -> Approximation | None:
        """Return the best march with its correction, and with the step in the parameters that this calls for."""
        best, misfits = self.best, self._misfits
        assert best and best.shot
        shot = best.shot
        better = corrected(
            misfits.evolution, shot.solution, misfits.inputs(HOST.to_host(best.theta), self._loop.budget.tol)
        )
        if not better:
            return None
        step, _ = ShootingPoint(best.objective, best.theta, misfits.with_fields(shot, better)).gauss_newton_step()
        change = shot.unknowns.at(HOST.to_host(step) @ shot.unknowns.theta[1:])
        embedded = {
            index: (model, old.embedded(theta, model.mesh) * (old.scale / model.scale))
            for (index, (old, theta)), model in zip(
                change.meshed_parts.items(), better.layout.meshed.values(), strict=True
            )
        }
        return better.at(better.theta + change.with_parts(embedded).theta)
