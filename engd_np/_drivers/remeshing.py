"""The meshes for the next window: finer ahead of a front, merged behind it, and no larger than their digits are worth."""

from collections.abc import Sequence
from math import log10
from typing import NamedTuple

import numpy as np

from .._adaptivity import Projection, Subdivider, Surveyor, spectra
from .._backend import HostArray
from .._discretisation import Statement, axis_orders
from .._geometry import Mesh
from .._language import Domain, Problem, Residual
from .._models import Cells
from .._settings import Meshing, Remeshing
from .evolution import NOWHERE, Evolution, Part
from .merging import merges
from .ordinary import POINT


class Region(NamedTuple):
    """What the problem says of one space, at all times."""

    domain: Domain
    fields: int
    least: list[int]
    """Degrees."""
    order: int
    vertices: HostArray
    base: Mesh
    """Its cells' faces stay, as coefficients or sources jump or peak there."""
    first: Mesh


def region_of(evolution: Evolution, space: Domain, moments: Sequence[float]) -> Region:
    """Given functions are surveyed at these moments."""
    fields, time = evolution.groups[space], evolution.time
    if space is NOWHERE:
        return Region(space, len(fields), [0], 0, np.zeros((0, 1)), POINT, POINT)
    orders = np.max([evolution.in_space(own, tuple(axis_orders(evolution.statement, own))) for own in fields], axis=0)
    least = (orders + Meshing.above_order).tolist()

    def terms(parts: Sequence[Part], times: Sequence[float]) -> list[Residual]:
        return [
            Residual(own.at(**{time: at}) if time in own._free else own, part.space)
            for part in parts
            for own in [part.program.expression]
            for at in (times if any(time in node._free and not node._varies for node in _given(part)) else times[:1])
            if part.space
        ]

    lasting = terms(evolution.equations, moments)
    every = lasting + terms(evolution.initial, [evolution.start])
    base, first = (Surveyor(Statement(Problem(*own)), space, fields) for own in (lasting, every))
    return Region(
        space, len(fields), least, int(orders.max()), first.vertices(), base.first_mesh(least), first.first_mesh(least)
    )


def _given(part: Part) -> list:  # type: ignore[type-arg]
    return [arg for node in part.program.calls for arg in node._args]


class Survey(NamedTuple):
    """Of the fields on one mesh at a few times. `units` has each one's unit in each cell."""

    region: Region
    projection: Projection
    thetas: HostArray
    units: HostArray
    subdivider: Subdivider | None

    @staticmethod
    def of(
        region: Region, projection: Projection, thetas: HostArray, units: HostArray, residuals: HostArray
    ) -> "Survey":
        if region.domain is NOWHERE:
            return Survey(region, projection, thetas, units, None)
        mesh = projection.mesh
        found = spectra(projection, list(thetas), list(1 / units), residuals, region.order)
        importance = np.sqrt(mesh.shares.prod(axis=1))
        subdivider = Subdivider(
            region.domain,
            mesh,
            found,
            importance,
            residuals,
            region.vertices,
            region.least,
            Remeshing.uncut[mesh.dimension],
        )
        return Survey(region, projection, thetas, units, subdivider)

    @property
    def error(self) -> float:
        return self.subdivider.error if self.subdivider else 0.0

    def mesh_for(self, target: float, kept: float, may_merge: bool) -> Mesh:
        """Errors fall to `target`, and none rises above `kept`."""
        if not self.subdivider:
            return POINT
        region, dropped, joined = self.region, list[int](), None
        if may_merge and len(self.projection.mesh) > len(region.base):
            dropped, joined = merges(self.projection, self.thetas, self.units, region.base, region.least, kept)
        parts = [self.subdivider.refined(target, kept, dropped)] if len(dropped) < len(self.projection.mesh) else []
        parts += [joined] if joined else []
        boxes, degrees = np.concatenate([own.boxes for own in parts]), np.concatenate([own.degrees for own in parts])
        order = np.lexsort(boxes[..., 0].T)
        return Mesh(boxes[order], degrees[order])


def size_of(surveys: Sequence[Survey], meshes: Sequence[Mesh]) -> int:
    return sum(own.region.fields * Cells(mesh).size for own, mesh in zip(surveys, meshes, strict=True))


def _allowance(error: float, dimension: int) -> float:
    """The coefficients that this error is worth."""
    return float(np.exp(np.interp(-log10(error), Remeshing.digits, np.log(Remeshing.sizes[dimension]))))


def affordable(
    surveys: Sequence[Survey], target: float, least: float, slack: float, may_merge: bool
) -> tuple[tuple[Mesh, ...], float]:
    """The meshes for the lowest error that is worth its price, from `least` up, and that error.

    Cells are refined only to `target`. An error counts less by the `slack`; with none, any price is paid.
    """
    dimension = max(own.projection.mesh.dimension for own in surveys)
    present, level = size_of(surveys, [own.projection.mesh for own in surveys]), least
    while True:
        aim = max(level, target)
        meshes = tuple(own.mesh_for(aim * Remeshing.margin, level * Remeshing.margin, may_merge) for own in surveys)
        if (
            level >= 1
            or not slack
            or size_of(surveys, meshes) <= max(_allowance(aim / slack**0.5, dimension), Remeshing.worthwhile * present)
        ):
            return meshes, level if level > target else 0.0
        level = aim * Remeshing.step if level == aim else min(aim, level * Remeshing.step**4)
