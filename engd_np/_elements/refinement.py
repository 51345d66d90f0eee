"""The next mesh: of all degrees and depths of cutting, the one that promises the least error for some more work."""

from collections.abc import Iterator
from math import log10
from typing import NamedTuple

import numpy as np

from .._assembly.materials import SplitMesh
from .._backend import EPS, HostArray, Indices
from .._geometry import SPACE, Cutter
from .._work import work_of
from .basis import basis_of
from .indicators import GAP, Indicators
from .quadrature import node_counts
from .structure import Structure

_MOST_DEGREES = {1: 24, 2: 20, 3: 16}
"""Beyond these, smaller cells are cheaper."""
_FREE_DEGREE_IN_SPACE, _DEGREES_PER_DIGIT = 6, 2
"""Beyond the first, a degree in space must be earned by digits. It would be dear in the many cells along an edge."""
_MOST_RISE = 4
"""A decay is trusted for so many more degrees."""
_LEADING = 0.25
"""A cell is cut along each axis that has this share of the largest error along any."""
_BESIDE_SINGULARITY = 0.3
"""The decay in a cell that is its own width away from a singularity."""
_OWN_ERROR = 0.02
"""An error η in a cell's squared gradient moves the whole field by η, and the cell by this times its size and √η."""
_PERSISTENCES = 0.2, 0.9
"""The shares of a singularity's error that a level is expected to leave. A crack has a half."""
_AT_KINK = 0.25
"""The share of the error that a halving leaves at a kink: between a half at a jump, and an eighth at a contact."""
_MOST_DECAY = 0.85
"""A series that falls more slowly is not yet in its tail."""
_THINNEST = 1e4 * EPS
"""Points in a cell under this share of its coordinates have too few digits. At the origin it may be far smaller."""
_SMALLEST = 1e-60
"""That share of the domain keeps the powers of a cell's width from underflow."""
_FILL_EXPONENTS = {1: 0.0, 2: 0.3, 3: 0.5}
"""By dimension, the power of the number of cells with which the factorisation's work for each of them grows."""
_FOLLOWERS = 1.5
"""Neighbours are cut too, so a level of grading adds so many times its own cells."""
_MOST_LEVELS = 40
"""A round grades at most so deeply, and at most twice as deeply as the last one has confirmed."""
_THRESHOLDS = 0.6 ** np.arange(-1, 50)
"""The cells above each of these shares of the largest error are tried."""


class NextMesh(NamedTuple):
    degree: int
    levels: Indices
    """How often each cell is cut."""
    gain: float
    """The factor by which the error should fall."""
    growth: float
    """That by which the work should rise."""


def _most_degree(mesh: SplitMesh, indicators: Indicators, structure: Structure, error: float) -> int:
    """A higher degree would take many more of Newton's steps to find the edge of a contact."""
    if structure.has_inequalities and indicators.are_kinked.any():
        return mesh.degree
    if mesh.dimension < SPACE:
        return _MOST_DEGREES[mesh.dimension]
    return min(max(_FREE_DEGREE_IN_SPACE, round(-_DEGREES_PER_DIGIT * log10(error))), _MOST_DEGREES[SPACE])


class Planner:
    def __init__(self, mesh: SplitMesh, indicators: Indicators, structure: Structure, error: float) -> None:
        self._mesh = mesh
        self._degree = mesh.degree
        self._unknowns = len(structure.statement.unknowns)
        self._most_degree = max(_most_degree(mesh, indicators, structure, error), mesh.degree)
        self._are_cut = indicators.are_cut
        self._are_kinked = indicators.are_kinked
        self._decays = np.where(self._are_kinked, _MOST_DECAY, indicators.decays.clip(max=_MOST_DECAY))
        self._errors = indicators.errors * self._decays**GAP
        """The differences are the errors of the lower degree, and these are nearer to the solution's."""
        self._persistences = indicators.persistences.clip(*_PERSISTENCES)

        least = np.maximum(_THINNEST * abs(mesh.boxes).max(axis=2), _SMALLEST * np.ptp(mesh.bounds, axis=1))
        directions = indicators.directions
        self._axes = (directions >= _LEADING * directions.max(axis=1, keepdims=True)) & (mesh.widths > 2 * least)
        self._ends = indicators.ends * self._axes
        self._is_singular = self._ends.any(axis=1)
        room = np.where(self._ends != 0, np.log2(mesh.widths / least), _MOST_LEVELS).min(axis=1).astype(np.intp)
        self._most_levels = np.where(
            self._is_singular, np.minimum(room, np.round(2 * indicators.depths).clip(1)), self._axes.any(axis=1)
        )
        self._sizes = (mesh.shares * directions).sum(axis=1)

    def _effects(self, errors: HostArray, sizes: HostArray) -> HostArray:
        """Return how far these errors in the squared gradient move the field, in cells of these sizes."""
        return errors + _OWN_ERROR * sizes * np.sqrt(errors)

    def _work(self, degree: int, cells: float, cut: float) -> float:
        """Return that of a round on so many cells, of which so many are cut. Only ratios of it are used."""
        dimension = self._mesh.dimension
        modes = basis_of(degree, dimension).size
        size, counts = self._unknowns * modes, node_counts(degree, dimension, True)
        points = dimension * counts.along_lines * counts.across_lines ** (dimension - 1)
        in_blocks = work_of(blocks=2, entries=3 * size**2, flops=size**3 * cells ** _FILL_EXPONENTS[dimension])
        return float(
            cells * in_blocks + cut * work_of(blocks=4, entries=2 * points * modes, flops=8 * points * modes**2)
        )

    def _plans_at(self, degree: int) -> Iterator[NextMesh]:
        now, decays, persistences, rise = self._errors, self._decays, self._persistences, degree - self._degree

        # A singularity's error goes with h/p².
        at_singularity = persistences ** (2 * np.log2(degree / self._degree))
        errors = now * np.where(self._is_singular, at_singularity, decays ** (2 * rise))
        errors = np.where(self._are_kinked, now * self._degree / degree, errors)
        effects, total = self._effects(errors, self._sizes), self._effects(now, self._sizes).sum()
        beside = self._effects(now * _BESIDE_SINGULARITY ** (2 * (degree - GAP)), self._sizes)

        # Halving a cell halves a quick decay, and does less for a slow one.
        halved = now * decays.clip(0.5) ** (2 * (self._degree - GAP)) * (decays * decays.clip(0.5)) ** (2 * rise)
        when_halved = self._effects(np.where(self._are_kinked, _AT_KINK * errors, halved), self._sizes)
        last_work = self._work(self._degree, len(now), self._are_cut.sum())

        # The first level cuts along all leading axes, and each further one only towards the singular end.
        by_first_level = 2.0 ** self._axes.sum(axis=1) - 1
        by_further_level = 2.0 ** abs(self._ends).sum(axis=1) - 1
        for threshold in effects.max() * _THRESHOLDS:
            needed = np.ceil(np.log(threshold / errors) / np.log(persistences)).clip(1)
            levels = np.where(effects >= threshold, np.minimum(needed, self._most_levels), 0)
            at_end = self._effects(errors * persistences**levels, self._sizes / 2**levels)
            after = np.minimum(np.where(self._is_singular, at_end + beside, when_halved), effects)
            added = np.where(levels > 0, by_first_level + _FOLLOWERS * (levels - 1) * by_further_level, 0.0)
            cut = self._are_cut.sum() + (added - 1).clip(0) @ self._are_cut / 2
            growth = self._work(degree, len(levels) + added.sum(), cut) / last_work
            gain = np.where(levels > 0, after, effects).sum() / total
            yield NextMesh(degree, levels.astype(np.intp), float(gain), float(growth))

    def plans(self) -> list[NextMesh]:
        """Return all that gain anything."""
        highest = min(self._degree + _MOST_RISE, self._most_degree)
        return [plan for degree in range(self._degree, highest + 1) for plan in self._plans_at(degree) if plan.gain < 1]

    def boxes(self, plan: NextMesh, cutter: Cutter) -> HostArray:
        """Cut the boxes as planned. Where several materials share one, that with the most levels decides."""
        order = np.lexsort([-self._errors, -plan.levels])
        boxes, firsts = np.unique(self._mesh.boxes[order], axis=0, return_index=True)
        cells = order[firsts]
        levels, axes, ends = plan.levels[cells], self._axes[cells], self._ends[cells]
        while levels.any():
            parts, parents = cutter.cut(boxes, axes & (levels > 0)[:, None])
            keeps_end = np.where(
                ends[parents] < 0, parts[..., 0] == boxes[parents, :, 0], parts[..., 1] == boxes[parents, :, 1]
            )
            is_at_end = (keeps_end | (ends[parents] == 0)).all(axis=1)
            boxes, ends = parts, ends[parents]
            levels, axes = np.maximum(levels[parents] - 1, 0) * is_at_end, ends != 0
        return boxes
