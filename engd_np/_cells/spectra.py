"""How well each cell resolves its fields, read from the decay of their Legendre coefficients."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import Mesh
from .numbering import modes, numbering
from .polynomials import Cells
from .projection import Projection

_RESIDUAL_SHARE = 0.3
"""A cell's error is about this share of its scaled residual."""
HEAD_DEGREE = 4
"""It and the degree before are the first that say more of a singularity than of the smooth part."""
_LEAST_SIZE = 1e-30
"""It keeps the logarithm of a vanishing tail finite."""


class Spectra(NamedTuple):
    """Each is cells × axes. A size is that of two neighbouring degrees, in the fields' units."""

    tails: HostArray
    """The size of the last degrees."""
    middles: HostArray
    heads: HostArray
    """The size at `HEAD_DEGREE`."""
    rates: HostArray
    """By how much the logarithm of the size falls with each degree, from the middle to the tail."""
    sides: HostArray
    """Towards 1 or −1 if the field is hard to resolve at the upper or the lower end alone.

    The coefficients of a singularity at ξ = 1 keep their sign, and those of one at −1 alternate.
    """
    ends: HostArray
    """Towards 1 if it is so at either end or at both, as then every second coefficient has the same sign."""


def _spectrum_inside(projection: Projection, cell: int, thetas: HostArray) -> HostArray:
    """Return a cut cell's squared spectrum by the norm of its modes, made orthonormal on the part inside the domain."""
    mesh = projection.mesh
    if mesh.is_total:
        shells = numbering(mesh).modes[cell].sum(axis=0)
    else:
        _, norms = modes(tuple(mesh.degrees[cell].tolist()))
        highest = mesh.degrees[cell].max()
        shells = np.minimum(np.round(norms * (highest + 0.5)), highest)
    span = slice(*numbering(mesh).starts[cell : cell + 2])
    upper = projection.triangle(cell)
    return np.bincount(shells.astype(int), ((thetas[:, span] @ upper.T) ** 2).sum(axis=0)).astype(float)


def _correlation(lines: HostArray, squares: HostArray, middles: np.ndarray, lag: int) -> HostArray:
    """Return that of the coefficients so many degrees apart, from the middle degree on."""
    is_upper = np.arange(lag, lines.shape[1]) >= middles[:, None] + lag - 1
    products = (lines[:, lag:] * lines[:, :-lag]).sum(axis=2)
    both, later, earlier = ((terms * is_upper).sum(axis=1) for terms in (products, squares[:, lag:], squares[:, :-lag]))
    return np.asarray(np.nan_to_num(both / np.sqrt(later * earlier)))


def _along(mesh: Mesh, axis: int, tensors: HostArray, inside: Mapping[int, HostArray]) -> list[HostArray]:
    """Return each cell's tail, middle and head along an axis, the degrees between the first two, and correlations."""
    degrees, cells = mesh.degrees[:, axis], np.arange(len(mesh))
    middles = np.minimum(degrees - 2, (degrees + 1) // 2)
    lines = np.moveaxis(tensors, axis + 1, 1).reshape(len(mesh), tensors.shape[axis + 1], -1)
    squares = (lines * lines).sum(axis=2)
    sides, ends = (_correlation(lines, squares, middles, lag) for lag in (1, 2))

    for cell, shells in inside.items():
        count = degrees[cell] + 1
        by_degree = shells[np.round(np.linspace(0, len(shells) - 1, count)).astype(int)]
        # With total degrees, the last one along an axis is a single mode, which says too little.
        squares[cell, :count] = by_degree if mesh.is_total else np.minimum(squares[cell, :count], by_degree)
        sides[cell] = ends[cell] = 0.0

    places = degrees, middles, np.minimum(degrees, HEAD_DEGREE)
    sizes = [np.sqrt(squares[cells, at] + squares[cells, at - 1]) + _LEAST_SIZE for at in places]
    return [*sizes, (degrees - middles).astype(float), sides, ends]


def spectra(
    projection: Projection, thetas: Sequence[HostArray], weights: Sequence[HostArray], residuals: HostArray, order: int
) -> Spectra:
    """Return those of the fields on one mesh together. `weights` are what a coefficient of 1 counts in each cell.

    Least squares flattens the tails, by up to the degree to the power of the equations' `order`, as their
    derivatives are large. What is missing from them shows in the cells' `residuals`, and is put back.
    """
    mesh = projection.mesh
    counts = np.diff(numbering(mesh).starts)
    weighted = np.array([theta * np.repeat(weight, counts) for theta, weight in zip(thetas, weights, strict=True)])
    tensors = np.stack([Cells(mesh).coefficients(theta) for theta in weighted], axis=-1)
    inside = {cell: _spectrum_inside(projection, cell, weighted) for cell in projection.cut}
    by_axis = [_along(mesh, axis, tensors, inside) for axis in range(mesh.dimension)]
    tails, middles, heads, steps, sides, ends = np.stack(by_axis, axis=-1)

    flattening = (mesh.degrees.max(axis=1) / 2) ** order
    flattening[list(projection.cut)] = np.inf  # modes that are large outside the domain hide in any degree
    tails = tails * np.clip(_RESIDUAL_SHARE * residuals / tails.max(axis=1), 1, flattening)[:, None]
    return Spectra(tails, middles, heads, np.log(middles / tails) / steps, sides, ends)
