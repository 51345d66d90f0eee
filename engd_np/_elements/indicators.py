"""Where the error is, from the difference between the solutions of two degrees on one mesh."""

from typing import NamedTuple

import numpy as np

from .._assembly.materials import SplitMesh
from .._backend import AMPLIFIED_ROUNDING, TINY, HostArray
from .._resumable import resumable
from .batches import Slot
from .layers import in_layers
from .objective import EnergyObjective

GAP = 2
"""The lower degree is less by this. By symmetry, one degree more may gain nothing."""
_SLOPE_POWER = 3
"""The mean squared slope of Legendre's polynomials grows with this power of their degree."""
_GATHERED = 0.85
"""A singularity at one end of a cell leaves more than this share of the error in the part at that end."""
_PERSISTENT = 0.1
"""It also leaves more than this share of the error after each halving. One like r^(3/2) leaves an eighth."""


@resumable
class Indicators(NamedTuple):
    """Each has a row for each cell."""

    errors: HostArray
    """Its part of the squared difference in the gradient, relative to the whole gradient."""
    decays: HostArray
    """The factor by which one more degree would shrink the error."""
    directions: HostArray
    """The share of the error that is due to each axis."""
    bridged: HostArray
    """Its part of the error from tying together the sides of a narrow gap or soft layer, which no difference shows."""
    are_cut: np.ndarray
    are_kinked: np.ndarray
    """Whether a jump or a kink of a term runs through it."""
    ends: HostArray
    """Along each axis, −1 or 1 if a singularity is at that end, or else 0."""
    persistences: HostArray
    """The share of a singularity's error that a halving leaves."""
    depths: HostArray
    """Over so many halvings that was seen."""


def _squares(objective: EnergyObjective, modes: HostArray) -> tuple[HostArray, HostArray]:
    """Return as cells × fields the integral of |∇u|², and that about its mean.

    Errors from elsewhere turn or tilt a cell as a whole, and so are in that mean.
    """
    backend, mesh, fields = objective.backend, objective.mesh, objective.structure.fields
    series = objective.tangents.series_of(modes)
    found = np.zeros((2, len(mesh), len(fields)))
    for batch in objective.volume.batches:
        for place, field in enumerate(fields):
            slopes = batch.values(series, [Slot(0, field, 1 + axis) for axis in range(mesh.dimension)])
            densities = sum(slope**2 for slope in slopes), sum((slope - batch.means(slope)) ** 2 for slope in slopes)
            for integrals, density in zip(found, densities, strict=True):
                integrals[batch.cells[0], place] = backend.to_host((density * batch.weights).sum(axis=1))
    return found[0], found[1]


def _weights(objective: EnergyObjective, squares: HostArray) -> HostArray:
    """Return the factors that turn squared gradients into shares, of the energy and of the plain norm alike.

    Either alone would neglect the softer or the stiffer of two materials.
    """
    structure, mesh, found = objective.structure, objective.mesh, np.zeros(squares.shape)
    moduli = objective.moduli[:, structure.fields, 1:].sum(axis=2)
    for place, field in enumerate(structure.fields):
        is_of_tensor = np.isin(structure.fields, structure.statement.components[field])
        least_slope = AMPLIFIED_ROUNDING * objective.volume.units[field] / np.ptp(mesh.bounds, axis=1).max()
        with_floor = squares + least_slope**2 * mesh.widths.prod(axis=1, keepdims=True)
        for factors in (moduli, np.ones(squares.shape)):
            found[:, place] += factors[:, place] / (2 * (factors * with_floor)[:, is_of_tensor].sum() + TINY)
    return found


def _bridged(objective: EnergyObjective, shares: HostArray) -> HostArray:
    """If the gap were open, the flux through such cells would have to go round. That costs up to its square."""
    mesh = objective.mesh
    sizes = mesh.widths / np.ptp(mesh.bounds, axis=1).max()
    fluxes = np.sqrt(shares * sizes.prod(axis=1)) / sizes.min(axis=1) * objective.pieces.are_bridged
    return np.asarray(fluxes * fluxes.sum())


def indicators_of(objective: EnergyObjective, solution: HostArray, difference: HostArray) -> Indicators:
    """Both are given by their modes. One mesh shows no singularity."""
    basis, fields = objective.tangents.space.basis, objective.structure.fields
    squares, varying = _squares(objective, solution)
    _, missed = _squares(objective, difference)
    weights = _weights(objective, squares)
    theta, shares = objective.tangents.theta_of(solution), np.zeros(solution.shape[:2])
    shares[:, fields] = weights * squares
    at_jumps = in_layers(objective, theta, shares)
    bridged = _bridged(objective, shares.sum(axis=1)) + at_jumps
    weights /= objective.strained_share(theta)
    errors = (weights * missed).sum(axis=1)

    # A whole cell's series shows its own decay. That of a cut cell means nothing, as it is free in the void.
    powers = (weights[..., None] * (solution[:, fields] @ basis.to_legendre[0]) ** 2).sum(axis=1)
    powers *= basis.modes.max(axis=0) ** _SLOPE_POWER
    shells = (basis.degree - basis.orders) // GAP
    highest, lower = (powers[:, shells == shell].sum(axis=1) for shell in (0, 1))
    in_series = (highest / (lower + TINY)) ** (1 / (2 * GAP)) * objective.pieces.are_whole
    so_far = (errors / ((weights * varying).sum(axis=1) + TINY)) ** (1 / (2 * (basis.degree - GAP - 1)))
    decays = np.maximum(in_series, so_far).clip(max=1)

    shares_of_axes = basis.modes**2 / (basis.modes**2).sum(axis=0).clip(1)
    along_axes = (powers * (shells == 0)) @ shares_of_axes.T + TINY
    along_axes = np.where((at_jumps > errors)[:, None], objective.pieces.crossings, along_axes)
    directions = along_axes / along_axes.sum(axis=1, keepdims=True)
    are_kinked = objective.are_kinked(theta) | (bridged > 0)
    return Indicators(
        errors=errors + bridged,
        decays=decays,
        directions=directions,
        bridged=bridged,
        are_cut=~objective.pieces.are_whole,
        are_kinked=are_kinked,
        ends=np.zeros(directions.shape),
        persistences=np.zeros(len(errors)),
        depths=np.zeros(len(errors)),
    )


def with_history(now: Indicators, mesh: SplitMesh, before: Indicators, coarser: SplitMesh) -> Indicators:
    """Add what the last change has shown: how a degree pays, and where the error has gathered and hardly fallen."""
    parents = coarser.parents_of(mesh)
    is_at_end = mesh.boxes == coarser.boxes[parents]
    sides = is_at_end[..., 1] * 1.0 - is_at_end[..., 0]

    def by_parent(values: HostArray) -> HostArray:
        return np.asarray(np.bincount(parents, values, len(coarser))[parents], dtype=float)

    totals = by_parent(now.errors) + TINY
    shares = [[by_parent(now.errors * (along == end)) / totals for along in sides.T] for end in (-1, 1)]
    gathered = (np.transpose(shares[1]) > _GATHERED) * 1.0 - (np.transpose(shares[0]) > _GATHERED)
    levels = np.log2(coarser.widths[parents] / mesh.widths).max(axis=1)
    ratios, rise = totals / (before.errors[parents] + TINY), mesh.degree - coarser.degree
    persistences = np.where(levels > 0, ratios ** (1 / levels.clip(1)), before.persistences[parents])
    by_degree = ratios ** (1 / (2 * rise)) if rise else before.decays[parents]
    decays = np.maximum(now.decays, np.where(levels > 0, 0.0, by_degree))

    # Along an axis that was not cut, a cell has its parent's ends.
    ends = np.where(is_at_end.all(axis=2), before.ends[parents], gathered)
    is_singular = (persistences > _PERSISTENT) & (ends * sides >= abs(gathered)).all(axis=1)
    return now._replace(
        decays=decays,
        ends=ends * (is_singular & ~now.are_kinked)[:, None],
        persistences=persistences,
        depths=np.where(levels > 0, levels, before.depths[parents]),
    )
