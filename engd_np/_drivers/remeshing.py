"""The next meshes: finer ahead of a front, merged behind it, and no larger than their digits are worth."""

from collections.abc import Sequence
from math import log10

import numpy as np

from .._adaptivity import Projection, Subdivider, spectra
from .._backend import HostArray
from .._geometry import Mesh
from .._models import Cells
from .._settings import Remeshing
from .evolution import NOWHERE, POINT
from .merging import merges
from .regions import Region


def importance(shares: HostArray, lenience: float) -> HostArray:
    """What a cell's error counts: its L² norm, but less by up to `lenience` in a thin cell, where it soon fades."""
    return np.asarray(np.sqrt(shares.prod(axis=-1)) * np.maximum(shares.min(axis=-1) ** 2, 1 / lenience))


class Resolution:
    """Of the fields on one mesh, at a few times.

    `units` has a row for each of the `thetas`, with its unit in each cell. `lasting` says in how far a singular corner
    in each cell stays so, and then spoils the field far away.
    """

    def __init__(
        self,
        region: Region,
        projection: Projection,
        thetas: HostArray,
        units: HostArray,
        residuals: HostArray,
        lenience: float,
        lasting: HostArray | float = 0.0,
    ) -> None:
        self.region, self.mesh, self.error, self.plain_error = region, projection.mesh, 0.0, 0.0
        self._projection, self._thetas, self._units, self._lenience = projection, thetas, units, lenience
        if region.domain is not NOWHERE:
            mesh, found = self.mesh, spectra(projection, list(thetas), list(1 / units), residuals, region.order)
            weights, uncut = importance(mesh.shares, lenience), Remeshing.uncut[mesh.dimension]
            self._subdivider = Subdivider(
                region.domain, mesh, found, weights, lasting * residuals, region.vertices, region.least, uncut
            )
            self.error = max(self._subdivider.errors)
            self.plain_error = float((found.tails.max(axis=1) * importance(mesh.shares, 1.0)).max())

    def mesh_for(self, level: float, may_merge: bool, is_conceded: bool) -> Mesh:
        """A rough feature leaves a wake at about its own error, which without hysteresis is resolved for ever."""
        region, mesh, dropped, parts = self.region, self.mesh, list[int](), []
        if region.domain is NOWHERE:
            return POINT
        aim, ample = Remeshing.margin * level, (Remeshing.hysteresis if is_conceded else Remeshing.margin) * level
        if may_merge and len(mesh) > len(region.base):

            def allowed(shares: HostArray) -> float:
                return ample / float(importance(shares, self._lenience))

            rough = {cell for cell, error in enumerate(self._subdivider.errors) if error > aim and mesh.dimension > 1}
            dropped, joined = merges(self._projection, self._thetas, self._units, region, allowed, rough)
            parts.append(joined)
        kept = [
            cell for cell, error in enumerate(self._subdivider.errors) if aim < error < ample and cell not in dropped
        ]
        parts.append(Mesh(mesh.boxes[kept], mesh.degrees[kept]))
        if len(dropped + kept) < len(mesh):
            parts.append(self._subdivider.refined(aim, {*dropped, *kept}))
        boxes, degrees = np.concatenate([own.boxes for own in parts]), np.concatenate([own.degrees for own in parts])
        order = np.lexsort(boxes[..., 0].T)
        return Mesh(boxes[order], degrees[order])


def size_of(resolutions: Sequence[Resolution], meshes: Sequence[Mesh]) -> int:
    return sum(len(own.region.members) * Cells(mesh).size for own, mesh in zip(resolutions, meshes, strict=True))


def worth(error: float, prices: Sequence[float]) -> float:
    """Of an error, by a table of prices for `Remeshing.digits`."""
    return float(np.exp(np.interp(-log10(error), Remeshing.digits, np.log(prices))))


def affordable(
    resolutions: Sequence[Resolution], level: float, tol: float, may_merge: bool
) -> tuple[tuple[Mesh, ...], float]:
    """The meshes for the lowest error that is worth their size, from `level` up, and that error."""
    sizes = Remeshing.sizes[max(own.mesh.dimension for own in resolutions)]
    smaller = Remeshing.worthwhile * size_of(resolutions, [own.mesh for own in resolutions])
    while True:
        meshes = tuple(own.mesh_for(level, may_merge, level > Remeshing.step * tol) for own in resolutions)
        if not (
            tol > Remeshing.unlimited and level < 1 and size_of(resolutions, meshes) > max(worth(level, sizes), smaller)
        ):
            return meshes, level
        level *= Remeshing.step
