"""The next meshes: finer ahead of a front, merged behind it, and no larger than their digits are worth."""

from collections.abc import Sequence

import numpy as np

from .._backend import SOLVE_ROUNDING, HostArray
from .._cells.degrees import most_degree
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._cells.spectra import spectra
from .._cells.subdivision import Subdivider
from .._evidence.verdict import ACCURATE
from .._geometry import SPACE, Mesh
from .._work import MOST_WORK, work_of, worth
from .evolution import NOWHERE, POINT
from .merging import merges
from .survey import SpaceSurvey

AIM_BELOW = 0.03
"""A mesh aims at this share of its tolerance, as fronts move on."""
HALF_DIGIT = 10**0.5
"""A tolerance is relaxed by this factor at a time."""
HYSTERESIS = 0.3
"""Once it is relaxed, cells below this share of it are merged, and not refined."""
WORTHWHILE = 0.9
"""A mesh that is no smaller than this share of the last saves less than its making costs."""

_PASSES_PER_WINDOW = 13
_ENTRIES_PER_COEFFICIENT = {1: 3000, 2: 10_000, 3: 25_000}
"""A window in space takes about as long as so many passes and, by dimension, so many entries."""
_MOST_COEFFICIENTS = {1: 20_000, 2: 9000, 3: 2000}
"""By dimension, the meshes on which a usual march takes `MOST_WORK`. Its own windows are not known in advance."""
_UNCUT_IN_SPACE = 28
"""Up to this degree, one cell in three dimensions resolves the layers on all its faces most cheaply."""


def work_of_window(dimension: int, coefficients: int, order: int = 1) -> float:
    if not dimension:
        return work_of(passes=1)
    return work_of(passes=_PASSES_PER_WINDOW, entries=_ENTRIES_PER_COEFFICIENT[dimension] * order**2 * coefficients)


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
        tol: float,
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
            survey.domain, mesh, found, weights, lasting * residuals, survey.vertices, survey.least, tol, uncut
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
            most = most_degree(mesh.dimension, self._subdivider.tol)
            merged, unions = merges(self._projection, self._thetas, self._units, self.survey, allowed, rough, most)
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
    dimension = max(one.mesh.dimension for one in errors)
    smaller_size = WORTHWHILE * size_of(errors, [one.mesh for one in errors])
    while True:
        meshes = tuple(one.mesh_for(level, may_merge, is_relaxed=level > HALF_DIGIT * tol) for one in errors)
        # A march's work grows with about the square of its meshes' size, and in space with the cube.
        most = _MOST_COEFFICIENTS[dimension] * (worth(level) / MOST_WORK) ** (1 / max(dimension, 2))
        if level * HALF_DIGIT > ACCURATE:  # one more step would rule out a success, so each field gets so many
            most *= max(len(one.survey.members) for one in errors)
        if tol <= SOLVE_ROUNDING or not level < 1 or size_of(errors, meshes) <= max(most, smaller_size):
            return meshes, level
        level *= HALF_DIGIT
