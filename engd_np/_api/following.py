"""The steps along a branch: predict on the tangent, solve, and check that the result is on the same arc."""

from collections.abc import Generator, Mapping
from contextlib import suppress
from itertools import pairwise
from math import copysign, inf, radians
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import brentq

from .._assembly.start import Start
from .._backend import AS_GOOD_AS_ZERO, ROOT_ROUNDING, HostArray
from .._cells.price import price
from .._cells.transfer import meshes_of
from .._language import Unknown
from .._strides import Strides, steps_over
from .arclength import ConstantRange, Extent, Gauge, Sample
from .stations import Corrector, Posed, Station, afresh

_STRIDES = Strides(shortest=1e-4, longest=0.25, most_gain=0.1)
_FIRST_STRIDE = 0.1
"""In these lengths the constant's span is 1, and so is the range of each unknown."""
_LEAST_SPEED = 0.7
"""If the constant has a smaller part in the unit tangent, a fold may be near, and a pin takes its place."""
_MOST_TURN = radians(30)
"""The tangent may turn so far in one step."""
_MOST_SWERVE = 0.05
"""On a circular arc, the chord bisects the two tangents. If it is off by more, the step may have left the arc."""
_EASY = 0.5
"""A step that used this share of those limits could have been longer."""
_MOST_SETBACKS, _RECOVERY = 12, 0.5
"""A failed step is a setback, and a good one makes up for this share of one. With more, the tangents are only noise."""
_MOST_STEPS = 1000
"""Only a branch that winds without end takes so many."""
_STANDSTILL = 1e-3
"""If the constant has a smaller part in two steps in a row, the branch runs off to infinity at that value."""
_MOST_GROWTH_OF_MESH = 2
"""Cells are never merged, so when the unknowns have multiplied by this, a step starts on a new mesh."""
_COSTLY = 0.03
_TOL_IF_COSTLY = 1e-6
"""Where an iteration takes more than that work, the steps between the ends and the folds ask for no more than this."""
_MOST_TRIES_AT_FOLD = 10
"""The secant method takes about four."""


class BranchPoint(NamedTuple):
    """A solution to be shown."""

    station: Station
    is_fold: bool = False


class End(NamedTuple):
    has_left_interval: bool
    message: str


class _Knot(NamedTuple):
    """A station, with the level, the constant and its derivative in the parametrisation of one step."""

    station: Station
    level: float
    value: float
    slope: float

    @staticmethod
    def of(station: Station, pinned: Any) -> "_Knot":
        slope = station.rate(station.posed.constant) / station.rate(pinned)
        return _Knot(station, station.solution(pinned), station.value, slope)


class _ArcStep(NamedTuple):
    posed: Posed
    pinned: Any
    """The expression that its level stands for."""
    station: Station
    direction: float
    """The sign with which the level changes."""
    strain: float
    """The share that it used of what is allowed."""

    def knots(self, origin: Station) -> list[_Knot]:
        return [_Knot.of(station, self.pinned) for station in (origin, self.station)]


def _unit(vector: HostArray) -> HostArray:
    return np.asarray(vector / np.linalg.norm(vector))


def _cubic(knots: list[_Knot]) -> CubicHermiteSpline:
    """Return the constant as a function of the level, between two knots."""
    _, levels, values, slopes = zip(*sorted(knots, key=lambda knot: knot.level), strict=True)
    return CubicHermiteSpline(levels, values, slopes, extrapolate=False)


def _strain(gauge: Gauge, direction: float, sample: Sample, new_direction: float) -> float:
    """Return the share that a step has used of its limits. It is NaN where the constant has the wrong sign."""
    before, after = _unit(direction * gauge.tangent(gauge.origin)), _unit(new_direction * gauge.tangent(sample))
    chord = _unit(gauge.position(sample) - gauge.position(gauge.origin))
    turn = np.arccos(np.clip(before @ after, -1.0, 1.0))
    swerve = np.linalg.norm(chord - _unit(before + after))
    return float(np.maximum(turn / _MOST_TURN, np.sqrt(swerve / _MOST_SWERVE)))  # both grow like the stride


class Follower:
    def __init__(self, corrector: Corrector, span: ConstantRange, tol: float) -> None:
        self._corrector = corrector
        self._span = span
        self._tol = tol
        self._name = repr(corrector.natural.level)
        self._tol_between = tol
        """That of the solutions that are neither ends nor folds."""
        self._most_unknowns = inf
        """From a solution with more, the next step starts on a new mesh."""
        self._setbacks = 0.0
        self._obstacle = ""
        """Why the last step failed."""

    def stops(self, start: Any) -> Generator[BranchPoint, None, End]:
        """Yield the solutions along the branch, and return why it has ended."""
        station = self._corrector.first(start, self._tol)
        if not station.solution.success:
            return End(False, f"There is no solution to start from, at {self._at(station)}. {station.solution.message}")
        yield BranchPoint(station)
        self._most_unknowns = _MOST_GROWTH_OF_MESH * len(station.solution.theta)
        direction, stride, standstills = copysign(1.0, self._span.last - self._span.first), _FIRST_STRIDE, 0
        extents: Mapping[Unknown, Extent] = {}
        for _ in range(_MOST_STEPS):
            try:
                gauge = Gauge(self._corrector.statement, self._span, station, extents)
            except ValueError as error:
                return End(False, f"The branch has no tangent at {self._at(station)}: {error}")
            if self._tol_between < _TOL_IF_COSTLY and self._is_costly(station):
                self._tol_between, self._most_unknowns = _TOL_IF_COSTLY, 0
            step, stride = self._longest_step(station, gauge, direction, stride)
            if not step:
                return End(False, self._dead_end(station))
            if end := (yield from self._stops_within(station, step)):
                return end

            is_still = abs(self._span.share(step.station.value) - gauge.origin.share) < _STANDSTILL * stride
            standstills = standstills + 1 if is_still else 0
            station, direction, extents = step.station, step.direction, gauge.extents
            if standstills > 1:
                return End(False, f"The branch runs on while the constant stands still, near {self._at(station)}.")
            stride = _STRIDES.after_success(stride, step.strain < _EASY)
        return End(False, f"The branch still winds on after {_MOST_STEPS} steps, at {self._at(station)}.")

    def _at(self, station: Station) -> str:
        return f"{self._name} = {station.value:.10g}"

    def _dead_end(self, station: Station) -> str:
        message = f"The branch ends at {self._at(station)}, as ever shorter steps fail. {self._obstacle}"
        if self._corrector.statement.energies:
            message += " A minimum may vanish here. To go on through a fold, state the equations of equilibrium."
        return message

    def _longest_step(
        self, station: Station, gauge: Gauge, direction: float, stride: float
    ) -> tuple[_ArcStep | None, float]:
        while not (step := self._step(station, gauge, direction, stride)):
            self._setbacks += 1
            if self._setbacks > _MOST_SETBACKS or not (shorter := _STRIDES.after_failure(stride)):
                return None, stride
            stride = shorter
        self._setbacks = max(self._setbacks - _RECOVERY, 0.0)
        return step, stride

    def _step(self, station: Station, gauge: Gauge, direction: float, stride: float) -> _ArcStep | None:
        """Return a step of about this length, unless it fails."""
        corrector, span, origin = self._corrector, self._span, gauge.origin
        change = direction * stride / float(np.linalg.norm(gauge.tangent(origin)))
        advance = change * origin.rate
        pin = gauge.fastest() if corrector.can_pin and abs(advance) < _LEAST_SPEED * stride else None
        if pin:
            posed, pinned = corrector.pinned(pin), pin.expression
            here, value = station.solution(pinned), span.value(origin.share + advance)
            level = here + change * station.rate(pinned)
        else:
            end = float(advance > 0)
            steps = steps_over(abs(end - origin.share), abs(advance))
            share = end if steps == 1 else origin.share + (end - origin.share) / steps
            posed, pinned = corrector.natural, corrector.natural.level
            change, here = (share - origin.share) / origin.rate, station.value
            level = value = span.value(share)

        is_last = not pin and value in span
        tol = self._tol if is_last else self._tol_between
        if not (found := self._solved(posed, level, value, station, change, tol)):
            return None
        new_direction, strain = copysign(1.0, level - here), inf
        with suppress(ValueError):  # it has no tangent
            strain = _strain(gauge, direction, gauge.sample(found), new_direction)
        step = _ArcStep(posed, pinned, found, new_direction, strain)
        if strain <= 1 and not (pin and self._may_hide_folds(station, step)):
            return step
        self._obstacle = "The solutions beyond are on no smooth arc through this one."
        return None

    def _is_costly(self, station: Station) -> bool:
        statement = self._corrector.statement
        if self._corrector.is_march:
            return any(len(field._names) > 1 for field in statement.all_fields)
        if not all(station.parts[field][0].meshed for field in statement.all_fields):
            return True
        return price(statement, meshes_of(statement, station.approximation_of(statement))).work > _COSTLY

    def _solved(
        self, posed: Posed, level: float, value: float, near: Station, change: float, tol: float
    ) -> Station | None:
        """Solve from the tangent of a station that is `near`, at this `change` of its own level."""
        parts = near.predicted(change)
        is_new = tol == self._tol_between and len(near.solution.theta) > self._most_unknowns
        try:
            found = self._corrector(posed, level, value, afresh(parts) if is_new else Start(parts, {}, True), tol)
        except ValueError as error:  # the prediction is outside the domain of some function
            self._obstacle = f"There, {error}."
            return None
        if not found.solution.success:
            self._obstacle = found.solution.message
            return None
        if is_new:
            self._most_unknowns = _MOST_GROWTH_OF_MESH * len(found.solution.theta)
        return found

    def _may_hide_folds(self, station: Station, step: _ArcStep) -> bool:
        """Return whether the constant may have turned twice within a step."""
        cubic = _cubic(step.knots(station))
        turns = cubic.derivative().roots()
        return len(turns) == 2 and abs(np.ptp(cubic(turns)) * self._span.slope(station.value)) > AS_GOOD_AS_ZERO

    def _stops_within(self, station: Station, step: _ArcStep) -> Generator[BranchPoint, None, End | None]:
        """Yield any fold in a step, and then its last station or the end of the interval."""
        if step.posed is self._corrector.natural:
            yield BranchPoint(step.station)
            return self._arrival(step.station) if step.station.value in self._span else None
        knots = step.knots(station)
        if knots[0].slope * knots[1].slope < 0:
            if not (fold := self._fold(step, knots)):
                return End(False, f"The fold beyond {self._at(station)} could not be located. {self._obstacle}")
            knots.insert(1, fold)
        for before, knot in pairwise(knots):
            if 0 < self._span.share(knot.value) < 1:
                yield BranchPoint(knot.station, is_fold=knot is not knots[-1])
            elif last := self._landing(step, [before, knot]):
                yield BranchPoint(last)
                return self._arrival(last)
            else:
                return End(False, f"The interval ends beyond {self._at(before.station)}. {self._obstacle}")
        return None

    def _arrival(self, station: Station) -> End:
        return End(True, f"The branch leaves the interval at {self._at(station)}.")

    def _between(self, step: _ArcStep, knots: list[_Knot], level: float, value: float) -> Station | None:
        """Solve at another level of a step, from the nearest knot."""
        near = min(knots, key=lambda knot: abs(knot.level - level))
        change = (level - near.level) / near.station.rate(step.pinned)
        return self._solved(step.posed, level, value, near.station, change, self._tol)

    def _fold(self, step: _ArcStep, bracket: list[_Knot]) -> _Knot | None:
        """Return the root of the constant's derivative, by the secant method within a bracket."""
        cubic, knots = _cubic(bracket), list(bracket)
        level = float(cubic.derivative().roots()[0])
        enough = abs(bracket[0].level - bracket[1].level) * max(self._tol, ROOT_ROUNDING)
        for _ in range(_MOST_TRIES_AT_FOLD):
            if not (station := self._between(step, knots, level, float(cubic(level)))):
                return None
            knots.append(knot := _Knot.of(station, step.pinned))
            bracket = [knot, next(one for one in bracket if one.slope * knot.slope <= 0)]
            best, second = sorted(knots, key=lambda one: abs(one.slope))[:2]
            level = best.level - best.slope * (best.level - second.level) / (best.slope - second.slope or inf)
            is_noise = len(knots) > 3 and best is not knot
            if is_noise or abs(level - best.level) <= enough:
                break
            if (level - bracket[0].level) * (level - bracket[1].level) > 0:
                level = (bracket[0].level + bracket[1].level) / 2
        return min(knots[2:], key=lambda one: abs(one.slope))

    def _landing(self, step: _ArcStep, knots: list[_Knot]) -> Station | None:
        """Return the solution at the end of the interval, which the constant passes between two knots."""
        end, cubic = self._span.value(float(self._span.share(knots[1].value) >= 1)), _cubic(knots)
        level = brentq(lambda level: cubic(level) - end, knots[0].level, knots[1].level)
        if not (near := self._between(step, knots, level, end)):
            return None
        change = (end - near.value) / near.rate(near.posed.constant)
        return self._solved(self._corrector.natural, end, end, near, change, self._tol)
