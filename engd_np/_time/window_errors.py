"""How well a window of partial differential equations is resolved, in time and in space.

Errors are L² norms in space, relative to each field's variation in the window. Soon after an onset, where data
may clash, the tolerance in time and in thin cells is larger by the whole time over the time since then.
"""

from collections.abc import Sequence

import numpy as np

from .._assembly.row_sizes import by_cell
from .._backend import AMPLIFIED_ROUNDING, Array, HostArray
from .._geometry import Mesh
from .implicit import ImplicitStep, Iterate
from .remeshing import CellErrors
from .states import least_variation, variations
from .survey import SpaceSurvey
from .window import ROUGH_TAIL, FieldSizes, Span, WindowStart

ROUGHEST = 1e-4
"""The largest tolerance after an onset. With more, a fast reaction would lose digits for good."""
OVERRATED = 100.0
"""A field that is so much smaller than Newton's steps assumed is solved for again."""
FADING = 1e-20
"""A field that has decayed below this share of its peak needs no more digits."""

_BELOW_PAST = 1e-3
"""Digits below this share of the error that is already made would be wasted."""
_FLAT, _FLAT_POWER = 300, 0.4
"""Degrees in time that fall by less over their upper half show a rough field. With a loose tolerance they need not
fall so far, but only by this power of their whole fall, which is between that of a geometric and an algebraic decay."""
_REACHED = 0.3
"""A field has reached its floor at this share of it, as a long window has shown that only roughly."""
_CLASH, _ONSET = 5, 0.03
"""The tail in time over that in space: where data clash, and as both count in the L² norm."""


class WindowErrors:
    def __init__(
        self,
        surveys: Sequence[SpaceSurvey],
        start: WindowStart,
        span: Span,
        step: ImplicitStep,
        iterate: Iterate,
        tol: float,
    ) -> None:
        self._space = step.space
        self._rule = step.rule
        self._span = span
        self._tol = tol
        self._start = start
        self._values = step.rule.of_fields(iterate.levels)
        self._variations = variations(step.space, self._values, least_variation(tol))
        self.sizes = self._sizes()
        self._scales = step.scales_for(self.sizes.last)

        units = zip(step.scales.units, self._scales.units, strict=True)
        self.overrated = max(float(np.median(assumed / found)) for assumed, found in units)
        """By how much Newton's steps took a field to be larger than it is."""
        noise = iterate.noise * min(max(self.overrated, 1), OVERRATED)
        least_if_cut = AMPLIFIED_ROUNDING if step.space.is_cut.any() else 0.0
        relaxed = start.relaxed
        self.floor = max(tol, noise, least_if_cut, relaxed.to_windows, _BELOW_PAST * relaxed.past)
        """The least error that is asked for."""

        self._lenience = max(1.0, min(1 / span.age, ROUGHEST / tol))
        self.in_cells = self._cell_errors(surveys, iterate.rows)
        self.error = max(errors.error for errors in self.in_cells)
        self.plain_error = max(errors.plain_error for errors in self.in_cells)

        by_degree = self._sizes_of_degrees(iterate.highest)
        self.tail = float(by_degree[-2:].max())
        whole_fall, last_fall = (by_degree[start:].max() / (self.tail or 1.0) for start in (0, len(by_degree) // 2))
        self.is_flat = last_fall < min(_FLAT, whole_fall**_FLAT_POWER)
        self.excess = by_degree / self._tolerance_in_time()

    def _sizes(self) -> FieldSizes:
        """A field that starts level looks the same in every window, so it is held to its size in the longest."""
        last, floors, peaks, changes = self._start.sizes
        if self._span.is_onset:
            at_start = variations(self._space, self._rule.of_fields(self._start.state[0][:, None]), 0.0)
            starts_level = (floors == 0) & (at_start < ROUGH_TAIL * self._variations)
            floors = np.where(starts_level, self._variations, floors)
        floored = np.max([self._variations, floors, FADING * peaks], axis=0)
        return FieldSizes(np.where(floored > 0, floored, last), floors, peaks, changes)

    def sizes_after(self, series: HostArray) -> FieldSizes:
        """Return the sizes once the window is accepted."""
        last, floors, peaks, _ = self.sizes
        linear_parts = zip(self._space.mean_squares(series[1]), self._scales.units, strict=True)
        changes = np.array([(np.sqrt(squares) / unit).max() for squares, unit in linear_parts])
        floors = np.where(self._variations > _REACHED * floors, 0.0, floors)
        return FieldSizes(last, floors, np.maximum(peaks, self._variations), changes)

    def _sizes_of_degrees(self, highest: HostArray) -> HostArray:
        """A later window's start may be off by what other cells have lost, which no shorter window mends."""
        rule = self._rule
        spectra = [rule.of_fields(rule.spectra(rule.series(self._start.state[0], highest)))]
        if not self._span.is_onset:
            spectra.append(rule.spectrum_at_nodes(self._values))
        found: list[HostArray] = [self._space.norms(spectrum, self._scales.units).max(axis=0) for spectrum in spectra]
        return min(found, key=lambda sizes: sizes[-2:].max())

    def _residuals_in_cells(self, rows: Sequence[Array]) -> dict[Mesh, HostArray]:
        """Return the norm of the scaled rows in each cell, at the window's end."""
        space = self._space
        squares = {mesh: np.zeros(len(mesh)) for mesh in space.meshes}
        for equation, residual, sizes in zip(space.rows, rows, self._scales.sizes, strict=True):
            scaled = space.backend.to_host(residual[-1]) / sizes
            cells_in = {space.projections[leaf.field].mesh: leaf.table.cells for leaf in equation.leaves.values()}
            for mesh, cells in cells_in.items():
                squares[mesh] += by_cell(cells, equation.rule.mean, scaled**2, len(mesh))
        return {mesh: np.sqrt(totals) for mesh, totals in squares.items()}

    def _cell_errors(self, surveys: Sequence[SpaceSurvey], rows: Sequence[Array]) -> list[CellErrors]:
        space, count, residuals = self._space, self._rule.count, self._residuals_in_cells(rows)
        nodes = [count // 3, 2 * count // 3, -1]
        found = []
        for survey, mesh in zip(surveys, space.meshes, strict=True):
            thetas = np.concatenate([self._values[nodes, space.layout.spans[place]] for place in survey.members])
            units = np.repeat([self._scales.units[place] for place in survey.members], len(nodes), axis=0)
            projection = space.projections[survey.members[0]]
            lasting = (1 - 1 / self._scales.stiffness[mesh]) ** 2  # a stiff cell is singular for good, or not at all
            units *= len(nodes) ** 0.5
            found.append(
                CellErrors(survey, projection, thetas, units, residuals[mesh], self._tol, self._lenience, lasting)
            )
        return found

    def _tolerance_in_time(self) -> float:
        """It is no finer than the cells. Data that clash, or a change of cells, leave a tail a few times theirs.

        Under constraints the fields are made to conform after each change, so a flat tail is a real oscillation.
        """
        relaxed = self._start.relaxed
        if self._span.is_onset:
            beside_cells = self.plain_error * min(_CLASH, _ONSET / self._span.age**0.5)
        elif self.is_flat and not self._space.evolution.has_constraints:
            beside_cells = _CLASH * max(self.plain_error, relaxed.lately)
        else:
            beside_cells = self.plain_error if relaxed.to_size else 0.0
        return float(max(self.floor, self._tol * self._lenience, beside_cells))
