"""Joining neighbouring cells whose fields one polynomial resolves, as behind a front."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from .._backend import HostArray
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._cells.subdivision import SLACK
from .._geometry import Mesh
from .survey import SpaceSurvey

_MOST_DEGREES = {1: 28, 2: 18, 3: 12}
"""By dimension. They are a few below those at which a cell is cut again."""

_KEPT_EMBEDDINGS = 1024


@lru_cache(_KEPT_EMBEDDINGS)
def _embedding(low: float, high: float, size: int, whole: int) -> HostArray:
    """From so many coefficients on (low, high), and zero elsewhere, to `whole` on (−1, 1)."""
    count = max(size, whole)
    (nodes, weights), norms = _gauss(count), np.sqrt(2 * np.arange(count) + 1)
    outer, inner = legendre.legvander(np.array([low + (high - low) * (nodes + 1) / 2, nodes]), count - 1) * norms
    return np.asarray((outer[:, :whole].T * weights * (high - low) / 4) @ inner[:, :size])


_gauss = lru_cache(legendre.leggauss)


def _errors(lower: HostArray, upper: HostArray, share: float, whole: int) -> HostArray:
    """Of one polynomial for both, with each number of coefficients. The `lower` takes this share of the width."""
    cut, lost = 2 * share - 1, 0.0
    parts = [
        (_embedding(*ends, len(own), whole), own.reshape(len(own), -1), (ends[1] - ends[0]) / 2)
        for ends, own in (((-1, cut), lower), ((cut, 1), upper))
    ]
    joined = sum(matrix @ own for matrix, own, _ in parts)
    for matrix, own, width in parts:
        lost += width * ((matrix.T @ joined / width - own) ** 2).sum()
    return np.asarray(np.sqrt(lost + np.cumsum(np.square(joined).sum(axis=1)[::-1])[::-1]))


def _neighbours(mesh: Mesh, base: Mesh) -> Iterator[tuple[float, int, list[int]]]:
    """The pairs that share a whole face within one cell of the `base`, with their width and their axis."""
    owners = base.locate(mesh.boxes.mean(axis=2).T)
    for axis in range(mesh.dimension):
        pairs = np.transpose(mesh.faces(axis)[:2])
        others = np.delete(mesh.boxes, axis, axis=1)[pairs]
        are_alike = (others[:, 0] == others[:, 1]).all(axis=(1, 2)) & (owners[pairs[:, 0]] == owners[pairs[:, 1]])
        yield from ((float(mesh.shares[pair, axis].sum()), axis, pair) for pair in pairs[are_alike].tolist())


def merges(
    projection: Projection,
    thetas: HostArray,
    units: HostArray,
    survey: SpaceSurvey,
    allowed: Callable[[HostArray], float],
    rough: set[int],
) -> tuple[list[int], Mesh]:
    """The cells to drop, and those that take their place, narrowest first. Cut and `rough` cells stay.

    `allowed` gives the error of a cell from its shares of the domain.
    """
    mesh, model, most = projection.mesh, Cells(projection.mesh), _MOST_DEGREES[projection.mesh.dimension]
    tensors = np.stack([model.coefficients(theta) for theta in thetas], axis=-1)
    taken, boxes, degrees = rough | set(projection.cut), [], []
    for width, axis, pair in sorted(_neighbours(mesh, survey.base)):
        if taken.isdisjoint(pair):
            sizes, shares, unit = mesh.degrees[pair, axis] + 1, mesh.shares[pair[0]].copy(), units[:, pair].min(axis=1)
            lower, upper = (
                np.moveaxis(tensors[cell], axis, 0)[:size] / unit for cell, size in zip(pair, sizes, strict=True)
            )
            errors, shares[axis] = _errors(lower, upper, shares[axis] / width, most + 1), width
            degree = int((errors > allowed(shares) * np.exp(-SLACK)).sum()) + 1
            if degree <= min(most, sizes.sum() - 2):
                taken |= set(pair)
                boxes.append(np.stack([mesh.boxes[pair[0], :, 0], mesh.boxes[pair[1], :, 1]], axis=1))
                degrees.append(mesh.degrees[pair].max(axis=0))
                degrees[-1][axis] = max(degree, survey.least[axis])
    shape = len(boxes), mesh.dimension
    joined = Mesh(np.reshape(boxes, (*shape, 2)), np.reshape(degrees, shape).astype(np.intp))
    return sorted(taken - rough - set(projection.cut)), joined
