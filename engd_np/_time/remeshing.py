"""The next meshes: finer ahead of a front, merged behind it, and no larger than their digits are worth."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._backend import EPS, HostArray
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._cells.spectra import spectra
from .._cells.subdivision import Subdivider
from .._geometry import SPACE, Mesh
from .._work import worth
from .evolution import NOWHERE, POINT
from .merging import merges
from .survey import SpaceSurvey

EVERY_DIGIT = 1000 * EPS
"""A tolerance below this asks for every digit, at any price."""
AIM_BELOW = 0.03
"""A mesh aims at this share of its tolerance, as fronts move on."""
HALF_DIGIT = 10**0.5
"""A tolerance is relaxed by this factor at a time."""
HYSTERESIS = 0.3
"""Once it is relaxed, cells below this share of it are merged, and not refined."""
WORTHWHILE = 0.9
"""A mesh that is no smaller than this share of the last saves less than its making costs."""

_COEFFICIENTS_FOR_DIGITS: dict[int, Mapping[int, float]] = {
    1: {7: 8000, 9: 6000, 11: 4000},
    2: {3: 8000, 5: 6000, 7: 4000, 9: 2500, 11: 1500},
    3: {3: 2000, 5: 1500, 7: 1200, 9: 900, 11: 700},
}
"""By dimension, the size that meshes may reach for the sake of so many digits."""
_UNCUT_IN_SPACE = 28
"""Up to this degree, one cell in three dimensions resolves the layers on all its faces most cheaply."""


def importance(shares: HostArray, lenience: float) -> HostArray:
    """Return what a cell's error counts: its L² norm, but less by up to `lenience` in a thin cell, where it fades."""
    return np.asarray(np.sqrt(shares.prod(axis=-1)) * np.maximum(shares.min(axis=-1) ** 2, 1 / lenience))


class CellErrors:
    """The indicators of the fields on one mesh, at a few times.

    `units` has a row for each of the `thetas`, with its unit in each cell. `lasting` says in how far a singular corner
    in each cell stays so, and then spoils the field far away.
    """

    error = 0.0
    """The largest indicator, with thin cells counting less."""
    plain_error = 0.0
    """The same in the L² norm."""

    def __init__(
        self,
        survey: SpaceSurvey,
        projection: Projection,
        thetas: HostArray,
        units: HostArray,
        residuals: HostArray,
        lenience: float,
        lasting: HostArray | float = 0.0,
    ) -> None:
        self.survey = survey
        self.mesh = mesh = projection.mesh
        self._projection = projection
        self._thetas = thetas
        self._units = units
        self._lenience = lenience
        if survey.domain is NOWHERE:
            return
        found = spectra(projection, list(thetas), list(1 / units), residuals, survey.order)
        weights = importance(mesh.shares, lenience)
        uncut = _UNCUT_IN_SPACE if mesh.dimension == SPACE else 0
        self._subdivider = Subdivider(
            survey.domain, mesh, found, weights, lasting * residuals, survey.vertices, survey.least, uncut
        )
        self.error = max(self._subdivider.errors)
        self.plain_error = float((found.tails.max(axis=1) * importance(mesh.shares, 1.0)).max())

    def mesh_for(self, level: float, may_merge: bool, is_relaxed: bool) -> Mesh:
        """A rough feature leaves a wake at about its own error, which without hysteresis is resolved for ever."""
        if self.survey.domain is NOWHERE:
            return POINT
        mesh, errors = self.mesh, self._subdivider.errors
        aim = AIM_BELOW * level
        ample = HYSTERESIS * level if is_relaxed else aim

        def allowed(shares: HostArray) -> float:
            return ample / float(importance(shares, self._lenience))

        parts, merged = [], list[int]()
        if may_merge and len(mesh) > len(self.survey.base):
            rough = {cell for cell, error in enumerate(errors) if error > aim and mesh.dimension > 1}
            merged, unions = merges(self._projection, self._thetas, self._units, self.survey, allowed, rough)
            parts.append(unions)
        kept = [cell for cell, error in enumerate(errors) if aim < error < ample and cell not in merged]
        parts.append(Mesh(mesh.boxes[kept], mesh.degrees[kept]))
        if len(merged) + len(kept) < len(mesh):
            parts.append(self._subdivider.refined(aim, without={*merged, *kept}))

        boxes = np.concatenate([part.boxes for part in parts])
        degrees = np.concatenate([part.degrees for part in parts])
        order = np.lexsort(boxes[..., 0].T)
        return Mesh(boxes[order], degrees[order])


def size_of(errors: Sequence[CellErrors], meshes: Sequence[Mesh]) -> int:
    return sum(len(one.survey.members) * Cells(mesh).size for one, mesh in zip(errors, meshes, strict=True))


def affordable(
    errors: Sequence[CellErrors], level: float, tol: float, may_merge: bool
) -> tuple[tuple[Mesh, ...], float]:
    """Return the meshes for the lowest error that is worth their size, from `level` up; and that error."""
    table = _COEFFICIENTS_FOR_DIGITS[max(one.mesh.dimension for one in errors)]
    smaller_size = WORTHWHILE * size_of(errors, [one.mesh for one in errors])
    while True:
        meshes = tuple(one.mesh_for(level, may_merge, is_relaxed=level > HALF_DIGIT * tol) for one in errors)
        if tol <= EVERY_DIGIT or not level < 1 or size_of(errors, meshes) <= max(worth(level, table), smaller_size):
            return meshes, level
        level *= HALF_DIGIT
