"""Paths of a linearised equation's diffusion, by the method of Euler and Maruyama.

The steps are long, as a tenth of the correction is accuracy enough. They start short and grow with a path's age, so
that a near wall is resolved as well as a far one.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._assembly.points import scattered_rule, stacked
from .._assembly.program import Context
from .._assembly.stated_models import frame
from .._backend import AMPLIFIED_ROUNDING, TINY, HostArray, Indices
from .._deadline import check_deadline
from .._evidence.verdict import UncheckableError
from .._geometry import CLOUD_REACH
from .equation import ScalarEquation
from .operator import Coefficients, LinearisedOperator
from .seams import Seam
from .walls import NO_CONDITION, Crossings, Walls

_FIRST_STRIDE = 0.04
"""A stride is a share of the domain. The first is this over the dimension, as the nearest wall is about so near."""
_GROWTH = 1.025
"""A stride is then about a fifth of the way that its path has come."""
_LONG_STRIDE = 0.08
"""With a longer stride, a path would too often step past a wall at which it should end."""
_OLD = 300
"""A path that has not ended after so many steps is taken to meet only walls that mirror it."""
_LONGEST_STRIDE = 0.3
"""An old path may take this stride, as a mirror also turns back a step that has gone past it."""
_STEADY_COEFFICIENTS = 0.15
"""If the coefficients' change over a step would move its end by a larger share of its stride, the next is shorter."""
_RATE_PER_STRIDE = 3
"""The weight's logarithm may change by so many strides in a step."""
_FADED = 1e-2
"""A path of a smaller weight has ended."""
_MOST_STEPS = 5000
"""Paths of which half don't end in so many steps have crossed the domain many times over, or are trapped."""
_MOST_STEPS_OF_VISITS = 150
"""Paths that only choose points must be cheap."""
_LAST_STRIDE = 1e-4
"""Towards the start of time, each step takes half of what is left, and this share of the span. Residuals peak there."""
_STRIDE_OF_VISITS = 3.0
"""Places may be rougher than an estimate, so their paths take strides that are so many times longer."""
_ESCAPE = 100.0
"""From so many times the width of a `Gaussian`'s box, a path in space or beyond hardly ever returns."""
_SAMPLES = 12
"""The residual is taken at so many random moments of a path, as it costs more than a step."""
_NOISES = 2**14
"""So many random steps are drawn once. Each path goes through them in its own order."""


class MissingConditionError(Exception):
    """A path has left the domain at a place where no condition holds."""

    def __init__(self, place: dict[str, float]) -> None:
        self.place = place


class PathSums(NamedTuple):
    corrections: HostArray
    """What each path has gathered. Its mean is Newton's correction at the start."""
    lifetimes: HostArray
    """The integral of its weight over its time."""
    peaks: HostArray
    """The largest weight that it had."""
    places: HostArray
    """Where it was at a random moment, as axes × paths."""
    mean_steps: float


class Visits(NamedTuple):
    inside: HostArray
    """Places at random moments of the paths: first one of each path, then another, and so on."""
    at_walls: HostArray
    conditions: np.ndarray
    """Where each path last met a condition, and which that was."""


class Diffusion:
    """The diffusion that belongs to an equation times a `sign`, about a solution."""

    def __init__(self, equation: ScalarEquation, theta: HostArray, context: Context) -> None:
        field = equation.field
        self.equation = equation
        self.inner = LinearisedOperator(field, equation.expression, theta, context)
        self.linearised = cache(partial(LinearisedOperator, field, theta=theta, context=context))
        self.walls = Walls(equation)
        self.widths: HostArray = np.ptp(list(field.domain._bounds.values()), axis=1)[:, None]
        self.is_unbounded = np.array([name in field.domain._unbounded for name in field._names])
        self._escapes = self.is_unbounded & bool(context.layout.models[context.unknowns[field]].bulk)
        self.centre = np.array(frame(field)[0])[:, None]

        rng = np.random.default_rng(0)
        noises = rng.normal(size=(len(self.widths), _NOISES // 2))
        self.noises = np.hstack([noises, -noises])  # so that they have no drift of their own
        self.chances = rng.random((_SAMPLES, _NOISES))
        self.sign = self._sign(stacked(scattered_rule(field.domain).points, field._names))

    def widths_at(self, places: HostArray) -> HostArray:
        """Return the lengths of which strides are shares. On all of space they grow with the way from its centre."""
        if not self.is_unbounded.any():
            return self.widths
        offsets = ((places - self.centre) / self.widths)[self.is_unbounded]
        factors = np.maximum(2 * CLOUD_REACH * np.sqrt((offsets**2).mean(axis=0)), 1.0)
        return np.asarray(np.where(self.is_unbounded[:, None], factors * self.widths, self.widths))

    def have_escaped(self, places: HostArray) -> np.ndarray:
        """Mark those that are so far out that a field which decays has no error there."""
        offsets = abs(places - self.centre)[self._escapes] / self.widths[self._escapes]
        return np.asarray(offsets.max(axis=0, initial=0.0) > _ESCAPE)

    def drifting_axes(self, found: Coefficients) -> Indices:
        """Return the bounded axes that have no diffusion, such as time."""
        return np.flatnonzero(~(found.diagonal.any(axis=1) | self.is_unbounded))

    def _sign(self, places: HostArray) -> float:
        """Return the sign that makes a positive. Without diffusion, it is the one that leads to the conditions."""
        found = self.inner.coefficients(places)
        if found.diagonal.any():
            return float(np.sign((found.diagonal / self.widths**2).sum()))
        if not found.drift.any():
            return float(-np.sign(found.rate.sum()))
        self.sign = 1.0
        try:
            self.followed(places, np.random.default_rng(0))
        except (MissingConditionError, UncheckableError):
            return -1.0
        return 1.0

    def followed(self, starts: HostArray, rng: np.random.Generator) -> PathSums:
        """Follow one path from each start. Generators in the same state give the paths the same noise.

        Raises:
            MissingConditionError: If a path leaves where no condition holds.
            UncheckableError: If one doesn't end.
        """
        return _Paths(self, starts, rng).followed().sums()

    def visited(self, starts: HostArray, rng: np.random.Generator) -> Visits:
        """Follow the same paths with longer strides, for their places alone."""
        return _Paths(self, starts, rng, is_rough=True).followed().visits()


class _Paths:
    def __init__(
        self, diffusion: Diffusion, starts: HostArray, rng: np.random.Generator, is_rough: bool = False
    ) -> None:
        dimension, count = starts.shape
        self._is_rough = is_rough
        self._stride_factor = _STRIDE_OF_VISITS if is_rough else 1.0
        self._at_halving = count, 0
        """How many were alive when their number last halved, and the most steps that any had then taken."""
        self._diffusion = diffusion
        self._places = starts.copy()
        self._before = starts.copy()
        """The last place of each that was not outside."""
        self._weights, self._peaks = np.ones((2, count))
        self._strides = np.full(count, _FIRST_STRIDE / max(1, np.sum(~diffusion.is_unbounded)))
        self._steps = np.zeros(count, dtype=int)
        self._offsets, self._skips = rng.integers(_NOISES, size=(2, count))

        self._last_durations = np.zeros(count)
        self._last_drifts, self._last_roots = np.zeros((2, dimension, count))

        self._lifetimes = np.zeros(count)
        self._samples = np.tile(starts, (_SAMPLES, 1, 1))
        self._at_walls = np.zeros(count)
        self._last_crossings = starts.copy()
        self._last_conditions = np.full(count, NO_CONDITION)

    def followed(self) -> "_Paths":
        """Paths that have stepped outside wait until they are the most, as each look at the walls costs much."""
        moving, waiting = np.arange(len(self._weights)), np.arange(0)
        while len(moving) or len(waiting):
            check_deadline()
            if len(waiting) < len(moving):
                chosen, moving = moving, moving[:0]
                self._step(chosen)
            else:
                chosen, waiting = waiting, waiting[:0]
                self._meet_walls(chosen)
            self._count_step(chosen, len(chosen) + len(moving) + len(waiting))
            chosen = chosen[
                (abs(self._weights[chosen]) > _FADED) & ~self._diffusion.have_escaped(self._places[:, chosen])
            ]
            is_inside = self._diffusion.walls.are_inside(self._places[:, chosen])
            moving, waiting = np.append(moving, chosen[is_inside]), np.append(waiting, chosen[~is_inside])
        return self

    def visits(self) -> Visits:
        return Visits(np.hstack(list(self._samples)), self._last_crossings, self._last_conditions)

    def sums(self) -> PathSums:
        residuals = np.mean([self._diffusion.inner.residuals(places) for places in self._samples], axis=0)
        inside = np.where(self._lifetimes, self._diffusion.sign * residuals * self._lifetimes, 0.0)
        return PathSums(
            inside + self._at_walls, self._lifetimes, self._peaks, self._samples[0], float(self._steps.mean())
        )

    def _count_step(self, chosen: np.ndarray, alive: int) -> None:
        self._steps[chosen] += 1
        steps = int(self._steps[chosen].max())
        if 2 * alive <= self._at_halving[0]:
            self._at_halving = alive, steps
        _, steps_before = self._at_halving
        if steps - steps_before > max(_MOST_STEPS_OF_VISITS if self._is_rough else _MOST_STEPS, steps_before):
            raise UncheckableError(
                "its paths don't end, so that a small residual may hide any error",
                "Hold the field's value on more of the boundary, or in each well of the drift.",
            )

    def _adapt_strides(self, chosen: np.ndarray, drifts: HostArray, roots: HostArray) -> HostArray:
        """Return the strides. `drifts` and the `roots` of 2a are in shares of the domain."""
        durations, strides = self._last_durations[chosen], self._strides[chosen]
        by_drift = abs(drifts - self._last_drifts[:, chosen]).max(axis=0) * durations
        by_noise = abs(roots - self._last_roots[:, chosen]).max(axis=0) * np.sqrt(durations)
        is_steady = np.maximum(by_drift, by_noise) <= _STEADY_COEFFICIENTS * self._stride_factor**2 * strides
        longest = np.where(self._steps[chosen] < _OLD, _LONG_STRIDE, _LONGEST_STRIDE)
        self._strides[chosen] = np.where(is_steady, np.minimum(_GROWTH * strides, longest), strides / 2)
        self._last_drifts[:, chosen], self._last_roots[:, chosen] = drifts, roots
        return np.asarray(self._strides[chosen])

    def _pace_towards_walls(self, places: HostArray, found: Coefficients) -> HostArray:
        """Return one over the longest step, along the axes without diffusion, such as time."""
        diffusion = self._diffusion
        axes = diffusion.drifting_axes(found)
        drifts, offsets = found.drift[axes], (places - diffusion.centre)[axes]
        left = np.maximum(diffusion.widths[axes] / 2 - np.sign(drifts) * offsets, 0)
        reach = (left if self._is_rough else left / 2) + _LAST_STRIDE * diffusion.widths[axes]
        return np.asarray((abs(drifts) / reach).max(axis=0, initial=0.0))

    def _step(self, chosen: np.ndarray) -> None:
        diffusion, places = self._diffusion, self._places[:, chosen]
        found = diffusion.inner.coefficients(places, diffusion.sign)
        widths = diffusion.widths_at(places)
        drifts, roots = found.drift / widths, np.sqrt(2 * abs(found.diagonal)) / widths
        strides = self._stride_factor * self._adapt_strides(chosen, drifts, roots)
        paces = (roots.max(axis=0) / strides) ** 2, abs(drifts).max(axis=0) / strides
        pace_of_weight = abs(found.rate) / (_RATE_PER_STRIDE * strides)
        durations = 1 / np.max([*paces, pace_of_weight, self._pace_towards_walls(places, found)], axis=0)
        self._last_durations[chosen] = durations
        if not np.isfinite(durations * self._weights[chosen]).all():
            raise UncheckableError("its linearised equation vanishes, or is not finite, in a part of the domain")

        # Each sample is replaced with the step's share of the lifetime so far, so it is drawn from the whole path.
        draws = (self._offsets[chosen] + self._steps[chosen] * (2 * self._skips[chosen] + 1)) % _NOISES
        half_growth = np.exp(found.rate * durations / 2)
        spans = self._weights[chosen] * half_growth * durations
        self._lifetimes[chosen] += spans
        samples, replaced = np.nonzero(diffusion.chances[:, draws] * self._lifetimes[chosen] < spans)
        self._samples[samples, :, chosen[replaced]] = places[:, replaced].T

        self._weights[chosen] *= half_growth**2
        self._peaks[chosen] = np.maximum(self._peaks[chosen], abs(self._weights[chosen]))
        self._before[:, chosen] = places
        noise = found.spread(diffusion.noises[:, draws])
        self._places[:, chosen] = places + found.drift * durations + noise * np.sqrt(durations)

    def _meet_walls(self, chosen: np.ndarray) -> None:
        walls = self._diffusion.walls
        crossings = walls.crossings(self._before[:, chosen], self._places[:, chosen])
        conditions = walls.conditions_at(crossings)
        self._last_crossings[:, chosen], self._last_conditions[chosen] = crossings.places, conditions
        for index in np.unique(conditions).tolist():
            is_there = conditions == index
            there = Crossings(*(part[..., is_there] for part in crossings))
            if index == NO_CONDITION:
                self._meet_free_wall(chosen[is_there], there)
            elif isinstance(condition := self._diffusion.equation.conditions[index], Seam):
                self._meet_seam(chosen[is_there], there, condition)
            else:
                self._meet_condition(chosen[is_there], there, self._diffusion.linearised(condition.expression))

    def _meet_seam(self, chosen: np.ndarray, crossings: Crossings, seam: Seam) -> None:
        """Move the paths across the domain, where δ and its slope differ by what the solution's do."""
        sides = crossings.normals[seam.axis]
        depths = sides * (self._places[seam.axis, chosen] - crossings.places[seam.axis])
        value, slope = (self._diffusion.linearised(one).residuals(crossings.places) for one in (seam.value, seam.slope))
        self._at_walls[chosen] += self._weights[chosen] * (sides * value + depths * slope)
        self._places[seam.axis, chosen] -= sides * np.ptp(seam.ends)
        self._before[:, chosen] = crossings.places
        self._before[seam.axis, chosen] = np.where(sides > 0, *seam.ends)

    def _meet_condition(self, chosen: np.ndarray, crossings: Crossings, condition: LinearisedOperator) -> None:
        """Mirror the paths along β, for the condition β·∇δ + γ·δ = −g.

        For a place that is h beyond the wall, and its image, (β·n + 2h·γ)·δ(place) = β·n·δ(image) − 2h·g. With no β,
        as in Dirichlet's condition, the path so ends.
        """
        found, residuals = condition.coefficients(crossings.places), condition.residuals(crossings.places)
        across = (found.drift * crossings.normals).sum(axis=0)
        depths = ((self._places[:, chosen] - crossings.places) * crossings.normals).sum(axis=0)
        depths = np.maximum(depths, AMPLIFIED_ROUNDING * self._diffusion.widths.min())
        if (found.drift.any(axis=0) & (across == 0)).any():
            raise UncheckableError("a condition has a derivative along the boundary, and none across it")
        factors = across + 2 * depths * found.rate
        self._at_walls[chosen] -= self._weights[chosen] * 2 * depths * residuals / factors
        self._weights[chosen] *= across / factors
        self._places[:, chosen] -= np.where(across, 2 * depths * found.drift / across, 0.0)
        self._before[:, chosen] = crossings.places

    def _meet_free_wall(self, chosen: np.ndarray, crossings: Crossings) -> None:
        """Undo the steps. A wall needs no condition if neither noise nor drift crosses it (Fichera)."""
        diffusion = self._diffusion
        if diffusion.equation.is_open:
            self._weights[chosen] = 0.0
            return
        at_wall, before = (
            _outward_parts(diffusion.inner.coefficients(places, diffusion.sign), crossings.normals)
            for places in (crossings.places, self._before[:, chosen])
        )
        is_crossed = (at_wall > AMPLIFIED_ROUNDING * abs(before) + TINY).any(axis=0) & (crossings.walls >= 0)
        is_crossed &= np.isfinite(at_wall).all(axis=0)  # an infinite drift keeps paths off an axis of symmetry
        if is_crossed.any():
            place = crossings.places[:, is_crossed.argmax()]
            raise MissingConditionError(dict(zip(diffusion.equation.field._names, place.tolist(), strict=True)))
        self._places[:, chosen] = self._before[:, chosen]
        self._strides[chosen] /= _GROWTH


def _outward_parts(found: Coefficients, normals: HostArray) -> HostArray:
    """Return n·a·n and n·b."""
    mixed = sum(2 * entry * normals[row] * normals[column] for (row, column), entry in found.mixed.items())
    return np.array([(found.diagonal * normals**2).sum(axis=0) + mixed, (found.drift * normals).sum(axis=0)])
