"""How well each cell resolves its fields, read from the decay of their Legendre coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import HOST, HostArray
from .._models import Cells, modes, numbering
from .._settings import Subdivision
from .transfer import Projection


class Spectra(NamedTuple):
    """Each is cells × axes. Sizes are in the fields' units, times the cell's importance."""

    tails: HostArray
    """The size of the last two degrees: the estimate of the error."""
    rates: HostArray
    """By how much its logarithm falls with each degree, over the upper half of them."""
    sides: HostArray
    """Towards 1 or −1 if the field is hard to resolve at the upper or the lower end alone.

    The coefficients of a singularity at ξ = 1 keep their sign, and those of one at −1 alternate.
    """


def _inside(projection: Projection, cell: int, thetas: HostArray) -> HostArray:
    """A cut cell's spectrum by the norm of its modes, made orthonormal on the part inside the domain."""
    span, degrees = slice(*numbering(projection.mesh).starts[cell : cell + 2]), projection.mesh.degrees[cell]
    upper = HOST.to_host(HOST.triangle(HOST.asarray(projection.cut[cell][1])))
    shells = np.minimum(np.round(modes(tuple(degrees.tolist()))[1] * (degrees.max() + 0.5)), degrees.max())
    return np.bincount(shells.astype(int), ((thetas[:, span] @ upper.T) ** 2).sum(axis=0))


def spectra(projection: Projection, thetas: Sequence[HostArray], weights: Sequence[HostArray]) -> Spectra:
    """Of the fields on one mesh together. `weights` are what a coefficient of 1 counts in each cell."""
    mesh = projection.mesh
    sizes, cells = np.diff(numbering(mesh).starts), np.arange(len(mesh))
    weighted = np.array([theta * np.repeat(own, sizes) for theta, own in zip(thetas, weights, strict=True)])
    tensors = np.stack([Cells(mesh).coefficients(theta) for theta in weighted], axis=-1)
    inside = {cell: _inside(projection, cell, weighted) for cell in projection.cut}
    found = np.zeros((3, *mesh.degrees.shape))
    for axis, degrees in enumerate(mesh.degrees.T):
        lines = np.moveaxis(tensors, axis + 1, 1).reshape(len(mesh), tensors.shape[axis + 1], -1)
        squares, middles = (lines * lines).sum(axis=2), np.minimum(degrees - 2, (degrees + 1) // 2)
        pairs, is_upper = (lines[:, 1:] * lines[:, :-1]).sum(axis=2), np.arange(1, lines.shape[1]) >= middles[:, None]
        norms = np.sqrt(squares[:, 1:] * squares[:, :-1])
        found[2, :, axis] = np.nan_to_num((pairs * is_upper).sum(axis=1) / (norms * is_upper).sum(axis=1))
        for cell, shells in inside.items():
            own = shells[np.round(np.linspace(0, len(shells) - 1, degrees[cell] + 1)).astype(int)]
            squares[cell, : len(own)], found[2, cell, axis] = np.minimum(squares[cell, : len(own)], own), 0.0
        tail, middle = (np.sqrt(squares[cells, at] + squares[cells, at - 1]) + Subdivision.tiny for at in (degrees, middles))
        found[:2, :, axis] = tail, np.log(middle / tail) / (degrees - middles)
    return Spectra(*found)
