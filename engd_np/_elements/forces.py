"""The forces that loads and conditions put on the body's walls. A facet is the part of one wall in one cell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray, Indices
from .._resumable import resumable
from .objective import EnergyObjective
from .parts import TermOnBatch
from .structure import Structure, TermKind


@resumable
class Forces(NamedTuple):
    """Each has a row for each facet on which a term acts."""

    facets: Indices
    """Its cell times the number of walls, plus its wall. They rise."""
    moments: HostArray
    """The integral of the force on each unknown, times the hat of each of the cell's vertices. It is NaN if unknown."""
    are_loaded: np.ndarray
    """Whether any term acts on each unknown."""
    are_held: np.ndarray
    """Whether a condition does."""

    def extrapolated(self, lower: "Forces", excess: float) -> "Forces":
        """Return them with this multiple of their difference from those of a lower degree."""
        _, own, theirs = np.intersect1d(self.facets, lower.facets, return_indices=True)
        moments = self.moments.copy()
        moments[own] += excess * (moments[own] - lower.moments[theirs])
        return self._replace(moments=moments)


def _no_forces(facets: Indices, structure: Structure) -> Forces:
    shape = len(facets), len(structure.are_fields)
    moments = np.zeros((*shape, 2**structure.domain._dimension))
    return Forces(facets, moments, np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool))


def _forces_of_part(part: TermOnBatch, series: Array, structure: Structure) -> Forces:
    """The reaction of a constraint counts as unknown, as it settles more slowly than the field does."""
    batch, kind, backend = part.batch, part.integrand.kind, part.batch.backend
    assert batch.walls is not None
    wall_count = len(structure.body.skin.quadrics)
    groups, points = np.nonzero(batch.walls >= 0)
    groups, walls = np.divmod(np.unique(groups * wall_count + batch.walls[groups, points]), wall_count)
    hats = backend.to_host(batch.hats())[groups] * (batch.walls[groups] == walls[:, None])[:, None]

    values = part.at(series)
    reaction = 1.0 if kind is TermKind.ENERGY else part.multiplier
    found = _no_forces(batch.cells[0, groups] * wall_count + walls, structure)
    for slot, slope in zip(part.integrand.slots, part.slopes(values), strict=True):
        forces = backend.to_host(reaction * slope * batch.weights)[groups]
        found.moments[:, slot.unknown] = (
            np.nan if kind is TermKind.INEQUALITY else np.einsum("fhp,fp->fh", hats, forces)
        )
        found.are_loaded[:, slot.unknown] = structure.are_fields[slot.unknown]
        found.are_held[:, slot.unknown] = kind is TermKind.EQUALITY
    return found


def _unplaced(objective: EnergyObjective) -> Iterator[tuple[Indices, int]]:
    """Yield the cells and the unknown of each term that may act on a wall from elsewhere, as a periodic one does."""
    structure = objective.structure
    for part in objective.parts:
        if part.batch.normals is None:
            for slot in part.integrand.slots:
                is_in_flux = slot.derivative and part.integrand.kind is not TermKind.ENERGY
                if is_in_flux or not structure.fills(part.integrand):
                    yield part.batch.cells[slot.side], slot.unknown
    for summand in structure.summands:
        for slot in summand.slots:
            if slot.derivative or not structure.fills(summand):
                yield np.arange(len(objective.mesh)), slot.unknown


def forces_of(objective: EnergyObjective, theta: HostArray) -> Forces:
    """Return those at a minimum, whose multipliers are up to date."""
    structure, series = objective.structure, objective.tangents.series(theta)
    of_parts = [_forces_of_part(part, series, structure) for part in objective.parts if part.batch.walls is not None]
    facets = np.concatenate([np.zeros(0, dtype=np.intp), *(one.facets for one in of_parts)])
    total = _no_forces(np.unique(facets), structure)
    for one in of_parts:
        rows = np.searchsorted(total.facets, one.facets)
        total.moments[rows] += one.moments
        total.are_loaded[rows] |= one.are_loaded
        total.are_held[rows] |= one.are_held

    cells_of_facets = total.facets // len(structure.body.skin.quadrics)
    for cells, unknown in _unplaced(objective):
        total.moments[np.isin(cells_of_facets, cells), unknown] = np.nan
    return total
