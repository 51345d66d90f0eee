"""How well a window of partial differential equations is resolved, in time and in space.

Errors are L² norms in space, relative to each field's variation in the window. Soon after an onset, where data
may clash, the tolerance in time and in thin cells is larger by the whole time over the time since then.
"""

from collections.abc import Sequence

import numpy as np

from .._backend import HostArray
from .._settings import Implicit, Marching, Remeshing
from .front import Front, Sizes, Span
from .implicit import Iterate, Step
from .regions import Region
from .remeshing import Resolution
from .states import least_variation, variations


class Judgement:
    def __init__(
        self, regions: Sequence[Region], front: Front, span: Span, step: Step, iterate: Iterate, tol: float
    ) -> None:
        self._space, self._rule, self._span, self._tol, self._before = step.space, step.rule, span, tol, front
        self._values = step.rule.of_fields(iterate.levels)
        self._variations = variations(step.space, self._values, least_variation(tol))
        self.sizes = self._sizes()
        self._scales, conceded = step.scales_for(self.sizes.last), front.concessions
        pairs = zip(step.scales.units, self._scales.units, strict=True)
        self.overrated = max(float(np.median(assumed / found)) for assumed, found in pairs)
        """By how much Newton's steps took a field to be larger than it is."""
        noise = iterate.noise * min(max(self.overrated, 1), Implicit.overrated)
        self.floor = max(
            tol,
            noise,
            Remeshing.least_if_cut * bool(step.space.is_cut.any()),
            conceded.to_windows,
            Remeshing.below_past * conceded.past,
        )
        """The least error that is asked for."""
        self._lenience = max(1.0, min(1 / span.age, Remeshing.roughest / tol))
        self.resolutions = self._resolutions(regions, iterate.rows)
        self.error = max(own.error for own in self.resolutions)
        self.plain_error = max(own.plain_error for own in self.resolutions)
        """Of the cells: with thin ones counting less, and in the L² norm."""
        self.tails = self._tails(iterate.highest)
        """The size of each degree in time."""
        self.tail = float(self.tails[-2:].max())
        self.is_flat = self.tails[len(self.tails) // 2 :].max() < Remeshing.flat * self.tail
        self.excess = self.tails / self._tolerance_in_time()

    def _sizes(self) -> Sizes:
        """A field that starts level looks the same in every window, so it is held to its size in the longest."""
        last, floors, peaks, changes = self._before.sizes
        if self._span.is_onset:
            before = variations(self._space, self._rule.of_fields(self._before.state[0][:, None]), 0.0)
            floors = np.where((floors == 0) & (before < Marching.rough * self._variations), self._variations, floors)
        floored = np.max([self._variations, floors, Marching.fading * peaks], axis=0)
        return Sizes(np.where(floored > 0, floored, last), floors, peaks, changes)

    def sizes_after(self, series: HostArray) -> Sizes:
        """Once the window is accepted."""
        (last, floors, peaks, _), own = self.sizes, self._variations
        pairs = zip(self._space.mean_squares(series[1]), self._scales.units, strict=True)
        changes = np.array([(np.sqrt(squares) / unit).max() for squares, unit in pairs])
        return Sizes(last, np.where(own > Marching.reached * floors, 0.0, floors), np.maximum(peaks, own), changes)

    def _tails(self, highest: HostArray) -> HostArray:
        """A later window's start may be off by what other cells have lost, which no shorter window mends."""
        rule = self._rule
        spectra = [rule.of_fields(rule.spectra(rule.series(self._before.state[0], highest)))]
        spectra += [] if self._span.is_onset else [rule.spectrum_at_nodes(self._values)]
        found: list[HostArray] = [self._space.norms(own, self._scales.units).max(axis=0) for own in spectra]
        return min(found, key=lambda own: own[-2:].max())

    def _resolutions(self, regions: Sequence[Region], rows: Sequence[HostArray]) -> list[Resolution]:
        space, count = self._space, self._rule.count
        squares = {mesh: np.zeros(len(mesh)) for mesh in space.meshes}
        for own, residual, sizes in zip(space.rows, rows, self._scales.sizes, strict=True):
            for mesh, leaf in {space.projections[leaf.field].mesh: leaf for leaf in own.leaves.values()}.items():
                squares[mesh] += np.bincount(leaf.sample.cells, own.rule.mean * (residual[-1] / sizes) ** 2, len(mesh))
        found, nodes = [], [count // 3, 2 * count // 3, -1]
        for region, mesh in zip(regions, space.meshes, strict=True):
            thetas = np.concatenate([self._values[nodes, space.layout.spans[place]] for place in region.members])
            units = np.repeat([self._scales.units[place] for place in region.members], len(nodes), axis=0)
            projection, residuals = space.projections[region.members[0]], np.sqrt(squares[mesh])
            lasting = (1 - 1 / self._scales.stiffness[mesh]) ** 2  # a stiff cell is singular for good, or not at all
            found.append(
                Resolution(region, projection, thetas, units * len(nodes) ** 0.5, residuals, self._lenience, lasting)
            )
        return found

    def _tolerance_in_time(self) -> float:
        """No finer than the cells. Data that clash, or a change of cells, leave a flat tail a few times theirs."""
        if self._span.is_onset:
            beside_cells = self.plain_error * min(Remeshing.clash, Remeshing.onset / self._span.age**0.5)
        elif self.is_flat:
            beside_cells = Remeshing.clash * max(self.plain_error, self._before.concessions.lately)
        else:
            beside_cells = self.plain_error * (self._before.concessions.to_size > 0)
        return float(max(self.floor, self._tol * self._lenience, beside_cells))
