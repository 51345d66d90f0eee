"""States on meshes: the first, from the initial conditions, and any on other meshes."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from .._adaptivity import Projection
from .._backend import EPS, HOST, HostArray
from .._geometry import Mesh
from .._models import Cells, numbering
from .._settings import Meshing, Remeshing
from .evolution import Evolution
from .front import Inputs
from .initial import initial_values
from .regions import Region
from .remeshing import Resolution, affordable
from .space import Space


def variation(projection: Projection, values: HostArray, least: float) -> float:
    """A field's root mean square about its mean, at some times; at `least` this share of that about zero."""
    constants, volumes = numbering(projection.mesh).starts[:-1], projection.volumes
    if not 0 < (level := float(abs(values).max())) < inf:
        return 0.0
    shifted = values / level
    whole = float(projection.mean_squares(shifted).mean(axis=0) @ volumes)
    shifted[:, constants] -= shifted[:, constants].mean(axis=0) @ volumes
    about = float(projection.mean_squares(shifted).mean(axis=0) @ volumes)
    return level * float(np.clip(about, whole * min(least, 1.0) ** 2, whole) ** 0.5)


def variations(space: Space, values: HostArray, least: float) -> HostArray:
    pairs = zip(space.projections, space.layout.spans, strict=True)
    return np.array([variation(projection, values[:, span], least) for projection, span in pairs])


def least_variation(tol: float) -> float:
    """As a share of a field's level, whose rounding a smaller one would have to resolve."""
    return Remeshing.level * EPS / tol


def _joined(regions: Sequence[Region], states: Sequence[HostArray]) -> HostArray:
    """From those of each region's fields."""
    found = {
        place: own
        for region, every in zip(regions, states, strict=True)
        for place, own in zip(region.members, every, strict=True)
    }
    return np.concatenate([found[place] for place in sorted(found)], axis=-1)


def _projected(evolution: Evolution, region: Region, mesh: Mesh, inputs: Inputs) -> tuple[Projection, HostArray]:
    """Fields × (1 + parameters) × depths × coefficients. The rule is a fine one, as data may jump inside a cell."""
    projection = Projection.on(region.domain, mesh, Remeshing.data_density[mesh.dimension])
    values = initial_values(
        evolution, region.domain, dict(zip(region.domain._names, projection.points, strict=True)), inputs
    )
    return projection, projection.coefficients(np.moveaxis(values, 2, 0))


def initial_state(evolution: Evolution, regions: Sequence[Region], meshes: Sequence[Mesh], inputs: Inputs) -> HostArray:
    return _joined(regions, [_projected(evolution, *pair, inputs)[1] for pair in zip(regions, meshes, strict=True)])


def first_meshes(evolution: Evolution, regions: Sequence[Region], inputs: Inputs) -> tuple[tuple[Mesh, ...], float]:
    """Those that resolve the initial values, and the error that is affordable."""
    meshes, level, before = tuple(region.first for region in regions), inputs.tol, inf
    for _ in range(Remeshing.first_rounds):
        resolutions = []
        for region, mesh in zip(regions, meshes, strict=True):
            projection, state = _projected(evolution, region, mesh, inputs)
            thetas, ones = state[:, 0].reshape(-1, state.shape[-1]), np.ones(len(mesh))
            units = np.outer(
                [variation(projection, own[None], least_variation(inputs.tol)) or 1.0 for own in thetas], ones
            )
            resolutions.append(Resolution(region, projection, thetas, units, 0 * ones, 1.0))
        if not (error := max(own.error for own in resolutions)) > level:
            break
        if before / Meshing.clear_gain < error < Meshing.rough:  # rounding
            return meshes, error
        before = error
        finer, level = affordable(resolutions, level, inputs.tol, False)
        if not error > level or finer == meshes:
            break
        meshes = finer
    return meshes, level


def transferred(
    regions: Sequence[Region], state: HostArray, meshes: Sequence[Mesh], others: Sequence[Mesh]
) -> HostArray:
    """By exact projection, so that what the other meshes lose is orthogonal to every smooth function."""
    sizes = {
        place: numbering(mesh).starts[-1]
        for region, mesh in zip(regions, meshes, strict=True)
        for place in region.members
    }
    by_field, states = np.split(state, np.cumsum([sizes[place] for place in sorted(sizes)]), axis=-1), []
    for region, old, new in zip(regions, meshes, others, strict=True):
        own = np.array([by_field[place] for place in region.members])
        if new != old:
            projection = Projection.on(region.domain, new, source=old)
            own = projection.coefficients(_values(old, own, projection.points))
        states.append(own)
    return _joined(regions, states)


def _values(mesh: Mesh, thetas: HostArray, points: HostArray) -> HostArray:
    orders = (0,) * mesh.dimension
    sampler: Any = Cells(mesh).at(points, [orders], HOST)
    return np.asarray(np.apply_along_axis(lambda theta: sampler(theta).values[orders], -1, thetas))
