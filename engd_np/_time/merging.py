"""Joining neighbouring cells whose fields one polynomial resolves, as behind a front."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from .._backend import HostArray
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._cells.subdivision import SLACK
from .._cells.transfer import EXTRA_DEGREES
from .._geometry import Mesh
from .survey import SpaceSurvey

_KEPT_EMBEDDINGS = 1024


@lru_cache(_KEPT_EMBEDDINGS)
def _embedding(low: float, high: float, size: int, whole_size: int) -> HostArray:
    """Return the matrix from so many coefficients on (low, high), and zero elsewhere, to those on (−1, 1)."""
    count = max(size, whole_size)
    nodes, weights = _gauss(count)
    places = np.array([low + (high - low) * (nodes + 1) / 2, nodes])
    outer, inner = legendre.legvander(places, count - 1) * np.sqrt(2 * np.arange(count) + 1)
    return np.asarray((outer[:, :whole_size].T * weights * (high - low) / 4) @ inner[:, :size])


_gauss = lru_cache(legendre.leggauss)


def _errors(lower: HostArray, upper: HostArray, share: float, most: int) -> HostArray:
    """Return those of one polynomial for both, for each number of coefficients. `lower` has this share of the width."""
    cut = 2 * share - 1
    parts = [
        (_embedding(low, high, len(series), most), series.reshape(len(series), -1), (high - low) / 2)
        for low, high, series in ((-1, cut, lower), (cut, 1, upper))
    ]
    joined = sum(matrix @ series for matrix, series, _ in parts)
    lost = sum(width * ((matrix.T @ joined / width - series) ** 2).sum() for matrix, series, width in parts)
    tails = np.cumsum(np.square(joined).sum(axis=1)[::-1])[::-1]
    return np.asarray(np.sqrt(lost + tails))


def _neighbours(mesh: Mesh, base: Mesh) -> Iterator[tuple[float, int, list[int]]]:
    """Yield the pairs that share a whole face within one cell of the `base`, with their width and their axis."""
    owners = base.locate(mesh.boxes.mean(axis=2).T)
    for axis in range(mesh.dimension):
        below, above, _ = mesh.faces(axis)
        sections = np.delete(mesh.boxes, axis, axis=1)
        are_alike = (sections[below] == sections[above]).all(axis=(1, 2)) & (owners[below] == owners[above])
        for pair in np.transpose([below, above])[are_alike].tolist():
            yield float(mesh.shares[pair, axis].sum()), axis, pair


def merges(
    projection: Projection,
    thetas: HostArray,
    units: HostArray,
    survey: SpaceSurvey,
    allowed: Callable[[HostArray], float],
    rough: set[int],
    most_degree: int,
) -> tuple[list[int], Mesh]:
    """Return the cells to drop, and those that take their place, narrowest first. Cut and `rough` cells stay.

    `allowed` gives the error of a cell from its shares of the domain.
    """
    mesh = projection.mesh
    most = most_degree - 2 * EXTRA_DEGREES  # with room to rise before it is cut again
    tensors = np.stack([Cells(mesh).coefficients(theta) for theta in thetas], axis=-1)
    fixed, dropped = rough | set(projection.cut), set[int]()
    boxes, degrees = [], []
    for width, axis, pair in sorted(_neighbours(mesh, survey.base)):
        if not (fixed.isdisjoint(pair) and dropped.isdisjoint(pair)):
            continue
        unit = units[:, pair].min(axis=1)
        lower, upper = (np.moveaxis(tensors[cell], axis, 0)[: mesh.degrees[cell, axis] + 1] / unit for cell in pair)
        shares = mesh.shares[pair[0]].copy()
        errors = _errors(lower, upper, shares[axis] / width, most + 1)
        shares[axis] = width
        degree = int((errors > allowed(shares) * np.exp(-SLACK)).sum()) + 1
        if degree <= min(most, mesh.degrees[pair, axis].sum()):
            dropped |= set(pair)
            boxes.append(np.stack([mesh.boxes[pair[0], :, 0], mesh.boxes[pair[1], :, 1]], axis=1))
            degrees.append(mesh.degrees[pair].max(axis=0))
            degrees[-1][axis] = max(degree, survey.least[axis])

    shape = len(boxes), mesh.dimension
    return sorted(dropped), Mesh(np.reshape(boxes, (*shape, 2)), np.reshape(degrees, shape).astype(np.intp))
