"""The error in the cells through which the energy's modulus k jumps.

Under a flux q across the jump, a field has the slope q/k. A polynomial can't follow that: it bridges a thin soft layer,
and a thin stiff one locks it. All degrees may do so alike, and their difference then doesn't show this error.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._backend import EPS, TINY, HostArray
from .._geometry import touching
from .batches import Batch
from .objective import EnergyObjective

_ACROSS = 0.5
"""The share of the energy that is taken to be in the flux across a jump, whose direction is not known."""


def _varying_moduli(objective: EnergyObjective, theta: HostArray) -> dict[tuple[Batch, int], HostArray]:
    """Return the modulus of each unknown on each batch with a crossed cell, less its mean in each cell."""
    series, backend = objective.tangents.series(theta), objective.backend
    found: dict[tuple[Batch, int], Any] = defaultdict(float)
    for part in objective.energies:
        if not (objective.structure.fills(part.integrand) and objective.pieces.are_crossed[part.batch.cells[0]].any()):
            continue
        for (row, column), modulus in part.curvatures(part.at(series)).items():
            if row == column and row.derivative and np.ndim(modulus):
                found[part.batch, row.unknown] += backend.to_host(abs(modulus) - part.batch.means(abs(modulus)))
    return found


def _compliances(table: HostArray, weights: HostArray, moduli: HostArray) -> tuple[float, float]:
    """Split ∫ 1/k into what the best polynomial slope attains, and the rest. The `table` is the weighted one."""
    scaled, slopes = np.sqrt(moduli * weights.sum())[:, None] * table, np.sqrt(weights / moduli)
    attained = scaled @ np.linalg.lstsq(scaled, slopes)[0]
    missed = slopes - attained
    return float(attained @ attained), float(missed @ missed)


def _with_neighbours(boxes: HostArray, values: Sequence[HostArray]) -> Iterator[HostArray]:
    """Yield each of some values, summed over every box and those that it touches."""
    cells, neighbours = touching(boxes)
    for own in values:
        total = own.copy()
        np.add.at(total, cells, own[neighbours])
        yield total


def in_layers(objective: EnergyObjective, theta: HostArray, shares: HostArray) -> HostArray:
    """Return the share of the energy that each cell misses. The `shares` that they have are cells × unknowns.

    A cell and its neighbours are taken as springs in series, and the compliance that it misses as one more.
    """
    mesh, basis, are_crossed = objective.mesh, objective.tangents.space.basis, objective.pieces.are_crossed
    varying = _varying_moduli(objective, theta) if are_crossed.any() else {}
    if not varying:
        return np.zeros(len(mesh))
    means, volumes = objective.moduli[..., 1:].sum(axis=2), np.zeros((len(mesh), 1))
    least = EPS * means.max(axis=0) + TINY**0.5
    for batch in objective.volume.batches:
        volumes[batch.cells[0], 0] = batch.host_weights.sum(axis=1)

    attained, missed = volumes / np.maximum(means, least), np.zeros(means.shape)
    for (batch, unknown), changes in varying.items():
        for group, cell in enumerate(batch.cells[0].tolist()):
            if are_crossed[cell] and np.ptp(changes[group]):
                table = objective.backend.to_host(batch.weighted_table(group))[:, basis.orders < basis.degree]
                moduli = np.maximum(means[cell, unknown] + changes[group], least[unknown])
                attained[cell, unknown], missed[cell, unknown] = _compliances(table, batch.host_weights[group], moduli)

    shares_around, attained_around = _with_neighbours(mesh.boxes, [shares, attained])
    found = _ACROSS * (shares_around * missed / attained_around).sum(axis=1)
    return np.asarray(found / (1 + found.sum()))
