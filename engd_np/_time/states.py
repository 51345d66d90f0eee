"""States on meshes: the first, from the initial conditions, and any on other meshes."""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.polynomial import legendre

from .._assembly.points import rule_at
from .._backend import SOLVE_ROUNDING, HostArray
from .._cells.numbering import numbering
from .._cells.polynomials import Cells
from .._cells.projection import Projection
from .._cells.refinement import Refiner
from .._cells.transfer import transferred
from .._geometry import Mesh
from .._language import Domain, Field
from .._models import Approximation
from .evolution import Evolution
from .initial import initial_values
from .remeshing import CellErrors, affordable
from .rows import SpatialRows
from .survey import SpaceSurvey
from .window import Inputs, Window

_DATA_DENSITY = 2.0
"""Initial values are read at so many nodes for each degree, as they may jump inside a cell."""


def in_space(evolution: Evolution, meshes: Sequence[Mesh], coefficients: HostArray) -> Approximation:
    """Return the fields in space whose coefficients lie along the last axis of a state or a series."""
    return Approximation(tuple(map(Cells, evolution.meshes_of_fields(meshes))), coefficients)


def remeshed(evolution: Evolution, coefficients: HostArray, old: Sequence[Mesh], new: Sequence[Mesh]) -> HostArray:
    targets = zip(evolution.spaces.values(), evolution.meshes_of_fields(new), strict=True)
    return transferred(in_space(evolution, old, coefficients), dict(enumerate(targets))).theta


def series_over(evolution: Evolution, window: Window, others: Sequence[Window], other_ends: HostArray) -> HostArray:
    """Return the series of other windows over this one's time, on its cells. `other_ends` are shares of all time."""
    count = window.series.shape[1]
    nodes, _ = legendre.leggauss(count)
    times = window.start + (window.end - window.start) * (nodes + 1) / 2
    owners = np.minimum(other_ends.searchsorted(evolution.share(times)), len(others) - 1)
    values = np.empty(window.series.shape[1:])
    for owner in np.unique(owners).tolist():
        other, is_own = others[owner], owners == owner
        places = 2 * (times[is_own] - other.start) / (other.end - other.start) - 1
        found = legendre.legvander(places, other.series.shape[1] - 1) @ other.series[0]
        values[is_own] = remeshed(evolution, found, other.meshes, window.meshes) if evolution.dimension else found
    return np.asarray(np.linalg.solve(legendre.legvander(nodes, count - 1), values))


def variation(projection: Projection, values: HostArray, least: float) -> float:
    """Return a field's root mean square about its mean, at some times; at `least` this share of that about zero."""
    level = float(abs(values).max())
    if not 0 < level < inf:
        return 0.0
    constants, volumes = numbering(projection.mesh).starts[:-1], projection.volumes
    scaled = values / level
    about_zero = float(projection.mean_squares(scaled).mean(axis=0) @ volumes)
    scaled[:, constants] -= scaled[:, constants].mean(axis=0) @ volumes
    about_mean = float(projection.mean_squares(scaled).mean(axis=0) @ volumes)
    return level * float(np.clip(about_mean, about_zero * min(least, 1.0) ** 2, about_zero) ** 0.5)


def variations(space: SpatialRows, values: HostArray, least: float) -> HostArray:
    pairs = zip(space.projections, space.layout.spans, strict=True)
    return np.array([variation(projection, values[:, span], least) for projection, span in pairs])


def least_variation(tol: float) -> float:
    """Return the share of a field's level below which `tol` would ask for digits that are only its rounding."""
    return SOLVE_ROUNDING / tol


def _projected(evolution: Evolution, space: Domain, mesh: Mesh, inputs: Inputs) -> tuple[Projection, HostArray]:
    """Return the initial values as fields × (1 + parameters) × depths × coefficients."""
    projection = Projection.on(space, mesh, _DATA_DENSITY)
    values = initial_values(evolution, space, rule_at(projection.points, space._names).points, inputs)
    return projection, projection.coefficients(np.moveaxis(values, 2, 0))


def initial_state(evolution: Evolution, meshes: Sequence[Mesh], inputs: Inputs) -> HostArray:
    by_field: dict[Field, HostArray] = {}
    for (space, fields), mesh in zip(evolution.groups.items(), meshes, strict=True):
        by_field.update(zip(fields, _projected(evolution, space, mesh, inputs)[1], strict=True))
    return np.concatenate([by_field[field] for field in evolution.fields], axis=-1)


def _initial_errors(evolution: Evolution, survey: SpaceSurvey, mesh: Mesh, inputs: Inputs) -> CellErrors:
    projection, state = _projected(evolution, survey.domain, mesh, inputs)
    thetas = state[:, 0].reshape(-1, state.shape[-1])
    sizes = [variation(projection, theta[None], least_variation(inputs.tol)) or 1.0 for theta in thetas]
    units = np.outer(sizes, np.ones(len(mesh)))
    return CellErrors(survey, projection, thetas, units, np.zeros(len(mesh)), inputs.tol, 1.0)


def first_meshes(
    evolution: Evolution, surveys: Sequence[SpaceSurvey], inputs: Inputs
) -> tuple[tuple[Mesh, ...], float]:
    """Return meshes that resolve the initial values, and the error that is affordable."""
    meshes, level, refiner = tuple(survey.first for survey in surveys), inputs.tol, Refiner()
    while True:
        errors = [_initial_errors(evolution, *pair, inputs) for pair in zip(surveys, meshes, strict=True)]
        error = max(in_one_space.error for in_one_space in errors)
        refiner = refiner.after(error)
        if refiner.stop(error, level):
            return meshes, max(level, error)
        finer, level = affordable(errors, level, inputs.tol, may_merge=False)
        if not error > level or finer == meshes:
            return meshes, level
        meshes = finer
