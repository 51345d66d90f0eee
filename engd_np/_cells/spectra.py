"""How well each cell resolves its fields, read from the decay of their Legendre coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import HOST, HostArray
from .polynomials import Cells, modes, numbering
from .projection import Projection

_RESIDUAL_SHARE = 0.3
"""A cell's error is about this share of its scaled residual."""
_LEAST_SIZE = 1e-30
"""It keeps the logarithm of a vanishing tail finite."""


class Spectra(NamedTuple):
    """Each is cells × axes. A size is that of two neighbouring degrees, in the fields' units."""

    tails: HostArray
    """The size of the last degrees."""
    middles: HostArray
    heads: HostArray
    """Of degrees 3 and 4: the first that say more of a singularity than of the smooth part."""
    rates: HostArray
    """By how much the logarithm of the size falls with each degree, from the middle to the tail."""
    sides: HostArray
    """Towards 1 or −1 if the field is hard to resolve at the upper or the lower end alone.

    The coefficients of a singularity at ξ = 1 keep their sign, and those of one at −1 alternate.
    """
    ends: HostArray
    """Towards 1 if it is so at either end or at both, as then every second coefficient has the same sign."""


def _inside(projection: Projection, cell: int, thetas: HostArray) -> HostArray:
    """A cut cell's squared spectrum by the norm of its modes, made orthonormal on the part inside the domain."""
    span, degrees = slice(*numbering(projection.mesh).starts[cell : cell + 2]), projection.mesh.degrees[cell]
    upper = HOST.to_host(HOST.triangle(HOST.asarray(projection.cut[cell][1])))
    if projection.mesh.is_total:
        shells = numbering(projection.mesh).modes[cell].sum(axis=0)
    else:
        shells = np.minimum(np.round(modes(tuple(degrees.tolist()))[1] * (degrees.max() + 0.5)), degrees.max())
    return np.bincount(shells.astype(int), ((thetas[:, span] @ upper.T) ** 2).sum(axis=0)).astype(float)


def _correlation(lines: HostArray, squares: HostArray, middles: np.ndarray, lag: int) -> HostArray:
    """Of the coefficients so many degrees apart, from the middle on."""
    is_upper = np.arange(lag, lines.shape[1]) >= middles[:, None] + lag - 1
    products = ((lines[:, lag:] * lines[:, :-lag]).sum(axis=2) * is_upper).sum(axis=1)
    later, earlier = ((own * is_upper).sum(axis=1) for own in (squares[:, lag:], squares[:, :-lag]))
    return np.asarray(np.nan_to_num(products / np.sqrt(later * earlier)))


def spectra(
    projection: Projection, thetas: Sequence[HostArray], weights: Sequence[HostArray], residuals: HostArray, order: int
) -> Spectra:
    """Of the fields on one mesh together. `weights` are what a coefficient of 1 counts in each cell.

    Least squares flattens the tails, by up to the degree to the power of the equations' `order`, as their
    derivatives are large. What is missing from them shows in the cells' `residuals`, and is put back.
    """
    mesh = projection.mesh
    counts, cells = np.diff(numbering(mesh).starts), np.arange(len(mesh))
    weighted = np.array([theta * np.repeat(own, counts) for theta, own in zip(thetas, weights, strict=True)])
    tensors = np.stack([Cells(mesh).coefficients(theta) for theta in weighted], axis=-1)
    inside = {cell: _inside(projection, cell, weighted) for cell in projection.cut}
    found = np.zeros((len(Spectra._fields), *mesh.degrees.shape))
    for axis, degrees in enumerate(mesh.degrees.T):
        lines = np.moveaxis(tensors, axis + 1, 1).reshape(len(mesh), tensors.shape[axis + 1], -1)
        squares, middles = (lines * lines).sum(axis=2), np.minimum(degrees - 2, (degrees + 1) // 2)
        signs = np.array([_correlation(lines, squares, middles, lag) for lag in (1, 2)])
        for cell, shells in inside.items():
            own = shells[np.round(np.linspace(0, len(shells) - 1, degrees[cell] + 1)).astype(int)]
            if not mesh.is_total:  # whose last degree along an axis is a single mode
                own = np.minimum(squares[cell, : len(own)], own)
            squares[cell, : len(own)], signs[:, cell] = own, 0.0
        places = degrees, middles, np.minimum(degrees, 4)
        sizes = [np.sqrt(squares[cells, at] + squares[cells, at - 1]) + _LEAST_SIZE for at in places]
        found[..., axis] = *sizes, degrees - middles, *signs
    tails, middles, heads, steps, sides, ends = found
    most = (mesh.degrees.max(axis=1) / 2) ** order
    most[list(projection.cut)] = np.inf  # modes that are large outside the domain hide in any degree
    tails = tails * np.clip(_RESIDUAL_SHARE * residuals / tails.max(axis=1), 1, most)[:, None]
    return Spectra(tails, middles, heads, np.log(middles / tails) / steps, sides, ends)
