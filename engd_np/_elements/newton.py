"""The minimum of an energy on one space: Newton's method with a line search, and new multipliers after each descent."""

from math import inf
from typing import NamedTuple

import numpy as np

from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, ROOT_ROUNDING, HostArray
from .._sparse.cholesky import Cholesky
from .objective import Objective, Point

_DAMPINGS = 1e-15, 3e-14, 1e-12, 1e-10
"""These shares of the diagonal are added in turn. A cut cell has modes that live in its void, with no stiffness."""
_SHIFTS = tuple(1e-3 * 4.0**power for power in range(12))
"""Where the energy is not convex, each leaf's own second derivative is then raised by these shares in turn."""
_RUNGS = [(damping, 0.0) for damping in _DAMPINGS] + [(_DAMPINGS[-2], shift) for shift in _SHIFTS]
_LEVEL_ENOUGH = 0.5
"""A line search ends where the slope is within this share of the first."""
_MOST_TRIALS = 30
"""Each changes the length by a factor of up to 10."""
_QUICK = 0.25
"""A factorisation is kept for as long as it shrinks the steps by this factor."""
_DESCENT = 0.03
"""The multipliers change once a step is this share of the first since their last change."""
_SLOW = 0.6
"""If a change of the multipliers moves θ by more than this share of the last, only what the cells can't meet is left."""
_MOST_STEPS, _MOST_UPDATES = 200, 30
"""Either is many times what a convex energy takes."""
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


def _searched(objective: Objective, start: Point, direction: HostArray) -> tuple[Point, float]:
    """Return a point near the least on a line, with its share of the direction. Slopes show it to more digits."""
    first = float(start.gradient @ direction)
    low, high, length, best = (0.0, first), (inf, inf), 1.0, (start, 0.0)
    for _ in range(_MOST_TRIALS):
        trial = objective.at(start.theta + length * direction)
        if trial.energy == -inf:
            raise NoMinimumError
        slope = float(trial.gradient @ direction)
        is_lower = trial.is_finite and trial.energy <= start.energy + AS_GOOD_AS_ZERO * start.size
        if is_lower and abs(slope) <= -_LEVEL_ENOUGH * first:
            return trial, length
        if is_lower and slope < 0:
            low, best = (length, slope), (trial, length)
            if high[0] < inf and not high[1] < inf:  # it goes no nearer to where the energy ends
                break
        else:
            high = length, slope if trial.is_finite and slope > 0 else inf
        share = np.clip(low[1] / (low[1] - high[1]), 0.1, 0.9) if high[1] < inf else 0.4
        length = low[0] + float(share) * (high[0] - low[0]) if high[0] < inf else 4 * length
    if high[0] == inf:
        raise NoMinimumError
    return best


class Newton:
    """The `goal` is the relative size of a step that no longer matters."""

    def __init__(self, objective: Objective, goal: float) -> None:
        self._objective = objective
        self._tangents = objective.tangents
        self._goal = goal
        self._rung = 0
        self._factor: Cholesky | None = None
        self._free = self._free_loads = np.zeros((0, self._tangents.size))
        self._imbalance = 0.0

    @property
    def _is_shifted(self) -> bool:
        return self._rung >= len(_DAMPINGS)

    def _factorise(self, theta: HostArray) -> None:
        """Begin a little below the damping that was needed last."""
        objective, self._factor = self._objective, None
        first = max(self._rung - 2, 0) if self._is_shifted else self._rung
        gram, formed_for = None, -1.0
        for self._rung in range(first, len(_DAMPINGS if objective.structure.is_quadratic else _RUNGS)):
            damping, shift = _RUNGS[self._rung]
            if gram is None or shift != formed_for:
                gram, formed_for = objective.hessian(theta, shift), shift
            objective.work += self._tangents.factor_work
            self._factor = self._tangents.factor(gram, damping)
            if self._factor:
                return self._find_free_modes(self._factor)
        raise NoMinimumError

    def _solve(self, loads: HostArray) -> HostArray:
        assert self._factor
        self._objective.work += self._tangents.solve_work
        return self._factor.solve(loads)

    def _find_free_modes(self, factor: Cholesky) -> None:
        """They are the responses to affine loads that nothing but the damping resists. They are orthonormal in L²."""
        objective, loads = self._objective, self._objective.affine_loads
        responses = self._solve(loads.T)
        compliances, mixtures = np.linalg.eigh(loads @ responses)
        modes = (responses @ mixtures).T
        modes = modes[(compliances > 0) & (modes**2 @ factor.shift > compliances / 3)]
        self._free = self._free_loads = modes
        if len(modes):
            modes /= abs(modes).max(axis=1, keepdims=True)
            of_modes = np.array([objective.loads_of(objective.values(mode)) for mode in modes])
            squares, mixtures = np.linalg.eigh(modes @ of_modes.T)
            is_kept = squares > ROOT_ROUNDING * squares.max()
            normalising = (mixtures[:, is_kept] / np.sqrt(squares[is_kept])).T
            self._free, self._free_loads = normalising @ modes, normalising @ of_modes

    def _relative(self, change: HostArray, theta: HostArray) -> float:
        return float((self._objective.norms(change) / self._objective.sizes(theta)).max())

    def _scaled(self, direction: HostArray, theta: HostArray, size: float) -> HostArray:
        return direction * (size / self._relative(direction, theta))

    def _slid(self, point: Point) -> Point | None:
        """Follow a load on the free modes until something resists, as a body falls onto its support."""
        self._imbalance = 0.0
        if not (pushes := self._free @ point.gradient).any():
            return None
        direction = -pushes @ self._free
        imbalance = float(pushes @ pushes / (abs(direction) @ self._objective.gross_loads(point.theta)))
        if imbalance > AMPLIFIED_ROUNDING and not self._objective.structure.is_quadratic:
            try:
                found, length = _searched(self._objective, point, self._scaled(direction, point.theta, _KICK))
                if 0 < length * _KICK < 1 / ROOT_ROUNDING:
                    return found
            except NoMinimumError:
                pass
        self._imbalance = imbalance
        return None

    def _direction(self, point: Point) -> HostArray:
        """Return Newton's. A load on the free modes is balanced by their inertia, and they stay where they are."""
        found = -self._solve(point.gradient - (self._free @ point.gradient) @ self._free_loads)
        return np.asarray(found - (self._free_loads @ found) @ self._free)

    def _off_saddle(self, theta: HostArray) -> HostArray:
        """Return a point nearby in the direction of the least curvature, which inverse iteration finds."""
        loads = self._objective.affine_loads
        response = self._solve(np.random.default_rng(0).uniform(0.5, 1, len(loads)) @ loads)
        response = self._solve(self._objective.loads_of(self._objective.values(response)))
        return theta + self._scaled(response, theta, _KICK)

    def _descended(self, theta: HostArray) -> tuple[HostArray, float]:
        """Return the minimum for the present multipliers, with the size of the last step if that was no end."""
        objective = self._objective
        if not self._factor or objective.structure.has_curved_conditions:
            self._factorise(theta)
        point, is_fresh, goal, last = objective.at(theta), True, -1.0, inf
        for _ in range(_MOST_STEPS):
            if slid := self._slid(point):
                self._factorise(slid.theta)
                point = objective.at(slid.theta)
                continue
            direction = self._direction(point)
            if objective.structure.is_quadratic:
                return point.theta + direction, 0.0
            size = self._relative(direction, point.theta)
            if goal < 0:
                goal = max(self._goal, _DESCENT * min(size, _DESCENT) * objective.has_conditions)
            is_noise = is_fresh and last / 2 < size < ROOT_ROUNDING
            if (size <= goal and (is_fresh or size < _QUICK * last)) or is_noise:
                if not self._is_shifted:
                    return point.theta + direction * (size < ROOT_ROUNDING or self._is_safe(point, direction)), 0.0
                self._rung, theta = 0, point.theta
                self._factorise(theta)
                point, last = objective.at(self._off_saddle(theta) if self._is_shifted else theta), inf
                continue
            length = 0.0
            if is_fresh or size < _QUICK * last:
                point, length = _searched(objective, point, direction)
                if not length and is_fresh:
                    return point.theta, size
                last = size
            is_fresh = length != 1 or self._is_shifted
            if is_fresh:
                self._factorise(point.theta)
                point = objective.at(point.theta)
        return point.theta, last

    def _is_safe(self, point: Point, direction: HostArray) -> bool:
        return self._objective.at(point.theta + direction).is_finite

    def minimum(self, theta: HostArray) -> Minimum:
        self._objective.guess_multipliers(theta)
        changes = [inf, inf]
        for update in range(_MOST_UPDATES):
            before, (theta, left) = theta, self._descended(theta)
            change = self._relative(theta - before, theta)
            is_slow = update > 1 and not change < _SLOW * changes[-1]
            changes.append(change)
            if change <= self._goal or is_slow or left > ROOT_ROUNDING:
                break
            self._objective.update_multipliers(theta)
        remaining = changes[-1] * min(changes[-1] / changes[-2], 1.0)
        return Minimum(theta, max(remaining, left), self._free, self._free_loads, self._imbalance)
