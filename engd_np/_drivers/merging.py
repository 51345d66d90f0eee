"""Joining neighbouring cells whose fields one polynomial resolves, as behind a front."""

from functools import cache, lru_cache

import numpy as np
from numpy.polynomial import legendre

from .._adaptivity import Projection
from .._backend import HostArray
from .._geometry import Mesh
from .._models import Cells
from .._settings import Remeshing, Subdivision


@cache
def _gauss(count: int) -> tuple[HostArray, HostArray]:
    return legendre.leggauss(count)


@lru_cache(1024)
def _embedding(low: float, high: float, size: int, whole: int) -> HostArray:
    """From so many coefficients on (low, high), and zero elsewhere, to `whole` on (−1, 1)."""
    (nodes, weights), norms = _gauss(max(size, whole)), np.sqrt(2 * np.arange(max(size, whole)) + 1)
    outer = legendre.legvander(low + (high - low) * (nodes + 1) / 2, whole - 1) * norms[:whole]
    return np.asarray((outer.T * weights * (high - low) / 4) @ (legendre.legvander(nodes, size - 1) * norms[:size]))


def merges(
    projection: Projection, thetas: HostArray, units: HostArray, base: Mesh, least: list[int], target: float
) -> tuple[list[int], Mesh]:
    """The cells to drop, and those that take their place. No cell reaches beyond one of the `base` mesh.

    `units` has a row for each of the `thetas`, with its unit in each cell.
    """
    mesh, model = projection.mesh, Cells(projection.mesh)
    tensors, owners = (
        np.stack([model.coefficients(theta) for theta in thetas], axis=-1),
        base.locate(mesh.boxes.mean(axis=2).T),
    )
    taken, boxes, degrees, most = set(projection.cut), [], [], Remeshing.most_merged[mesh.dimension]
    candidates = [
        (float(mesh.shares[pair, axis].sum()), axis, pair)
        for axis in range(mesh.dimension)
        for pair in np.transpose(mesh.faces(axis)[:2]).tolist()
        if owners[pair[0]] == owners[pair[1]]
        and not np.delete(np.diff(mesh.boxes[pair], axis=0)[0], axis, axis=0).any()
    ]
    for _, axis, pair in sorted(candidates):
        if not taken.isdisjoint(pair):
            continue
        (low, middle), (_, high) = mesh.boxes[pair, axis]
        cut, sizes = 2 * (middle - low) / (high - low) - 1, mesh.degrees[pair, axis] + 1
        lines = [
            np.moveaxis(tensors[cell], axis, 0)[:size] / units[:, pair].min(axis=1)
            for cell, size in zip(pair, sizes, strict=True)
        ]
        halves = [_embedding(*ends, size, most + 1) for ends, size in zip(((-1, cut), (cut, 1)), sizes, strict=True)]
        joined = sum(matrix @ own.reshape(len(own), -1) for matrix, own in zip(halves, lines, strict=True))
        lost = sum(
            share * ((matrix.T @ joined / share - own.reshape(len(own), -1)) ** 2).sum()
            for matrix, own, share in zip(halves, lines, ((cut + 1) / 2, (1 - cut) / 2), strict=True)
        )
        tails = np.sqrt(
            (lost + np.cumsum((joined * joined).sum(axis=1)[::-1])[::-1]) * mesh.shares[pair].prod(axis=1).sum()
        )
        degree = int((tails > target * np.exp(-Subdivision.slack)).sum()) + 1
        if degree <= min(most, sizes.sum() - 2):
            taken |= set(pair)
            boxes.append(np.stack([mesh.boxes[pair[0], :, 0], mesh.boxes[pair[1], :, 1]], axis=1))
            degrees.append(mesh.degrees[pair].max(axis=0))
            degrees[-1][axis] = max(degree, least[axis])
    shape = len(boxes), mesh.dimension
    return sorted(taken - set(projection.cut)), Mesh(
        np.reshape(boxes, (*shape, 2)), np.reshape(degrees, shape).astype(np.intp)
    )
