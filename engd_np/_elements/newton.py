"""The minimum of an energy on one space: Newton's method with a line search, and new multipliers after each descent."""

from contextlib import suppress
from math import inf
from typing import NamedTuple

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, ROOT_ROUNDING, TINY, HostArray
from .inverse import Inverse
from .objective import EnergyObjective, EnergyPoint

_DAMPINGS = 1e-15, 3e-14, 1e-12, 1e-10
"""These shares of the diagonal are added in turn. A cut cell has modes that live in its void, with no stiffness."""
_SHIFTS = tuple(1e-3 * 4.0**power for power in range(12))
"""Where the energy is not convex, each leaf's own second derivative is then raised by these shares in turn."""
_RUNGS = [(damping, 0.0) for damping in _DAMPINGS] + [(_DAMPINGS[-2], shift) for shift in _SHIFTS]
_LEVEL_ENOUGH = 0.5
"""A line search ends where the slope is within this share of the first."""
_LENGTHENING, _BACKTRACK = 4, 0.4
"""With no slope to go by, a trial that is too short grows by the first, and one that is too long keeps the second."""
_SECANT_SHARES = 0.1, 0.9
"""The secant keeps within these shares of its bracket, as a steep wall would draw it to one end."""
_MOST_TRIALS = 30
"""Each changes the length by a factor of up to 10."""
_QUICK = 0.25
"""A factorisation is kept for as long as it shrinks the steps by this factor."""
_DESCENT = 0.03
"""The multipliers change once a step is this share of the first since their last change."""
_SLOW = 0.6
"""If a change of the multipliers moves θ by over this share of the last, only what the cells can't meet is left."""
_MOST_STEPS, _MOST_UPDATES = 200, 30
"""Either is many times what a convex energy takes."""
_FURTHEST_SLIDE = 1e6
"""Beyond so many times its own size, only rounding would stop a body that slides."""
_KICK = 1e-2
"""A saddle is left by this share of the unknowns' size."""


class NoMinimumError(Exception):
    """The energy falls without end."""


class Minimum(NamedTuple):
    theta: HostArray
    remaining: float
    """Its distance from the minimum on this space, relative to the unknowns' sizes."""
    free: HostArray
    """The changes of θ that no term notices, one to a row."""
    free_loads: HostArray
    """Their inner products in L² with the tangents."""
    imbalance: float
    """The load on those, as a share of all loads. It was left out."""


class _LinePoint(NamedTuple):
    length: float
    slope: float
    """It is infinite where the energy is not finite, or is higher without a slope that says so."""


def _next_length(short: _LinePoint, long: _LinePoint | None) -> float:
    """Return one between a trial that was too short and one that was too long, by the secant where there is one."""
    if not long:
        return _LENGTHENING * short.length
    share = _BACKTRACK
    if long.slope < inf:
        share = float(np.clip(short.slope / (short.slope - long.slope), *_SECANT_SHARES))
    return short.length + share * (long.length - short.length)


def _searched(objective: EnergyObjective, start: EnergyPoint, direction: HostArray) -> tuple[EnergyPoint, float]:
    """Return a point near the least on a line, with its share of the direction. Slopes show it to more digits."""
    first_slope = float(start.gradient @ direction)
    best, short, length = start, _LinePoint(0.0, first_slope), 1.0
    long: _LinePoint | None = None
    for _ in range(_MOST_TRIALS):
        point = objective.at(start.theta + length * direction)
        if point.energy == -inf:
            raise NoMinimumError
        slope = float(point.gradient @ direction)
        is_lower = point.is_finite and point.energy <= start.energy + AS_GOOD_AS_ZERO * start.size
        if is_lower and abs(slope) <= -_LEVEL_ENOUGH * first_slope:
            return point, length
        if is_lower and slope < 0:
            best, short = point, _LinePoint(length, slope)
            if long and long.slope == inf:  # it goes no nearer to where the energy ends
                break
        else:
            long = _LinePoint(length, slope if point.is_finite and slope > 0 else inf)
        length = _next_length(short, long)
    if not long:
        raise NoMinimumError
    return best, short.length


class Newton:
    """The `goal` is the relative size of a step that no longer matters."""

    def __init__(self, objective: EnergyObjective, theta: HostArray, goal: float) -> None:
        self._objective = objective
        self._relative = objective.volume.relative
        self._start = theta
        self._goal = goal
        self._rung = 0
        self._imbalance = 0.0
        objective.guess_multipliers(theta)
        self._factorise(theta)

    @property
    def _is_shifted(self) -> bool:
        return self._rung >= len(_DAMPINGS)

    def _factorise(self, theta: HostArray) -> None:
        """Begin at the damping that was needed last, or a little below the last shift."""
        objective, tangents = self._objective, self._objective.tangents
        first = self._rung - 2 if self._is_shifted else self._rung
        for rung in range(first, len(_DAMPINGS if objective.structure.is_quadratic else _RUNGS)):
            damping, shift = _RUNGS[rung]
            objective.work += tangents.factor_work
            if factor := tangents.factor(objective.hessian(theta, shift), damping):
                self._rung, self._inverse = rung, Inverse(objective, factor, theta)
                return
        raise NoMinimumError

    def _anew(self, theta: HostArray) -> EnergyPoint:
        """Factorise at θ, and return its point under the new penalties."""
        del self._inverse  # two factors may not fit
        self._factorise(theta)
        return self._objective.at(theta)

    def _kick(self, direction: HostArray, theta: HostArray) -> HostArray:
        return direction * (_KICK / self._relative(direction, theta))

    def _unresisted(self, point: EnergyPoint) -> tuple[HostArray, float]:
        """Return the direction in which the loads push the free modes, and that push as a share of all loads."""
        pushes = self._inverse.free @ point.gradient
        direction = -pushes @ self._inverse.free
        if not pushes.any():
            return direction, 0.0
        gross = abs(direction) @ self._objective.gross_loads(point.theta)
        return direction, float(pushes @ pushes / (gross + TINY))

    def _slid(self, point: EnergyPoint, direction: HostArray) -> EnergyPoint | None:
        """Follow a free mode until something resists, as a body falls onto its support. Return None if nothing does."""
        with suppress(NoMinimumError):
            found, length = _searched(self._objective, point, self._kick(direction, point.theta))
            if 0 < length * _KICK < _FURTHEST_SLIDE:
                return found
        return None

    def _off_saddle(self, theta: HostArray) -> HostArray:
        """Return a point nearby in the direction of the least curvature, which inverse iteration finds."""
        objective, loads = self._objective, self._objective.volume.affine_loads
        response = self._inverse.response(np.random.default_rng(0).uniform(0.5, 1, len(loads)) @ loads)
        response = self._inverse.response(objective.volume.inertia(response))
        return theta + self._kick(response, theta)

    def _stepped(self, theta: HostArray) -> tuple[HostArray, float]:
        """Return the minimum of a quadratic for the present multipliers."""
        point = self._objective.at(theta)
        _, self._imbalance = self._unresisted(point)
        return theta - self._inverse.response(point.gradient), 0.0

    def _descended(self, theta: HostArray) -> tuple[HostArray, float]:
        """Return the minimum for the present multipliers, with the size of the last step if that was no end."""
        objective = self._objective
        is_renewed = objective.structure.has_curved_conditions and theta is not self._start
        point = self._anew(theta) if is_renewed else objective.at(theta)
        is_fresh, goal, last = is_renewed or theta is self._start, None, inf
        for _ in range(_MOST_STEPS):
            push, self._imbalance = self._unresisted(point)
            if self._imbalance > AMPLIFIED_ROUNDING and (slid := self._slid(point, push)):
                self._imbalance = 0.0
                point, is_fresh = self._anew(slid.theta), True
                continue
            direction = -self._inverse.response(point.gradient)
            size = self._relative(direction, point.theta)
            if goal is None:
                goal = max(self._goal, _DESCENT * min(size, _DESCENT)) if objective.has_conditions else self._goal
            is_trusted = is_fresh or size < _QUICK * last
            is_noise = is_fresh and last / 2 < size < ROOT_ROUNDING
            if is_trusted and (size <= goal or is_noise):
                if not self._is_shifted:
                    is_safe = size < ROOT_ROUNDING or objective.at(point.theta + direction).is_finite
                    return (point.theta + direction if is_safe else point.theta), 0.0
                self._rung = 0
                point, is_fresh, last = self._anew(point.theta), True, inf
                if self._is_shifted:
                    point = objective.at(self._off_saddle(point.theta))
                continue

            length = 0.0
            if is_trusted:
                point, length = _searched(objective, point, direction)
                last = size
                if not length and is_fresh:
                    return point.theta, size
            is_fresh = length != 1 or self._is_shifted
            if is_fresh:
                point = self._anew(point.theta)
        return point.theta, min(last, 1.0)

    def minimum(self) -> Minimum:
        theta, changes = self._start, [inf]
        descend = self._stepped if self._objective.structure.is_quadratic else self._descended
        for update in range(_MOST_UPDATES):
            before = theta
            theta, left = descend(before)
            changes.append(self._relative(theta - before, theta))
            self._objective.update_multipliers(theta)
            is_slow = update > 1 and not changes[-1] < _SLOW * changes[-2]
            if changes[-1] <= self._goal or is_slow or left > ROOT_ROUNDING:
                break
        remaining = changes[-1] * min(changes[-1] / changes[-2], 1.0)
        return Minimum(theta, max(remaining, left), self._inverse.free, self._inverse.free_loads, self._imbalance)
