"""A sparse grid with its members: all that its engine must remember."""

from collections.abc import Sequence
from math import ceil, hypot, inf
from typing import NamedTuple

import numpy as np

from .._assembly.points import stacked
from .._backend import HostArray, Indices
from .._evidence.comparison import POINTS_PER_COORDINATE, size_of
from .._geometry import SparseGrid
from .._language import Field, Unknown
from .._models import Approximation, Part
from .._resumable import resumable
from .._work import work_of
from .family import Family
from .members import Anchor, Members
from .model import Surrogate
from .skeleton import Placed, Skeleton, sampled

_POINTS_IN_CELLS = 1000
"""At most so many more samples follow the cells, which are small where a member has a layer."""
_PASSES_OVER_SURPLUSES = 5
"""They are all found anew after each batch, for about so much work each."""
_LAST_SHARE = 0.05
"""The terms of this share of the nodes, the newest, are about as large as all that the grid still lacks."""


def points_for(unknown: Unknown, members: Sequence[Part], rng: np.random.Generator) -> HostArray:
    """Return scattered points, and some in the cells of these members."""
    if not isinstance(unknown, Field):
        return np.empty((0, 1))
    domain, names = unknown.domain, unknown._names
    points = stacked(domain._rule(POINTS_PER_COORDINATE * len(names), rng, "random").points, names)
    meshes = [model.meshed.mesh for model, _ in members if model.meshed]
    if not (boxes := [mesh.boxes for mesh in meshes if len(mesh) > 1]):
        return points
    cells = rng.choice(np.concatenate(boxes), min(_POINTS_IN_CELLS, points.shape[1]))
    more = rng.uniform(cells[..., 0], cells[..., 1]).T
    return np.hstack([points, more[:, domain._inside(dict(zip(names, more, strict=True)))]])


def skeletons_for(family: Family, members: Sequence[Sequence[Part]], noise: float) -> tuple[Skeleton, ...]:
    """Return an empty one for each field, whose points and size suit these members."""
    points, variations, levels, units = [], [], [], []
    for unknown, parts in zip(family.members.values(), zip(*members, strict=True), strict=True):
        points.append(points_for(unknown, parts, np.random.default_rng(0)))
        even = points[-1][:, : POINTS_PER_COORDINATE * max(len(points[-1]), 1)]
        values = np.array([sampled(part, even) for part in parts])
        variations.append(float(values.std()))
        levels.append(float(np.sqrt(np.mean(values**2))))
        units.append(max(model.typical_size() for model, _ in parts) or levels[-1] or 1.0)
    skeletons = []
    for index, components in enumerate(family.statement.components):
        size = size_of(hypot(*(variations[other] for other in components)), levels[index], units[index])
        skeletons.append(Skeleton.empty(points[index], size, levels[index], noise))
    return tuple(skeletons)


class Share(NamedTuple):
    """What one rank has found of a batch."""

    fields: list[Placed]
    energies: dict[int, float]
    work: float

    @staticmethod
    def of(skeletons: Sequence[Skeleton], batch: Sequence[Members], work: float) -> "Share":
        fields = [
            skeleton.placed([(members.indices, members.parts[index]) for members in batch])
            for index, skeleton in enumerate(skeletons)
        ]
        return Share(fields, {int(members.indices[0]): members.energy for members in batch}, work)


@resumable
class GridState(NamedTuple):
    """It is replaced whole, so Ctrl-C can't tear it."""

    tol: float = 0.0
    """That of the members."""
    floor: float = 0.0
    """Their relative error, below which no grid gets."""
    anchors: tuple[Anchor, ...] = ()
    """The first is the first node, and the others are the checks."""
    checks: tuple[HostArray, ...] = ()
    """For each field, the samples of the checks."""
    better: Approximation | None = None
    """The reference of the first node."""
    route: str | None = None
    degrees: Indices = np.zeros((0, 0), dtype=np.intp)
    skeletons: tuple[Skeleton, ...] = ()
    energies: HostArray = np.zeros(0)
    sizes: HostArray = np.zeros((0, 0))
    """The relative size of each node's term, as fields × nodes."""
    work: float = 0.0
    error: float = inf
    halved_at: tuple[int, float] = (0, inf)
    """The count of nodes and the error, when that was last halved."""
    is_full: bool = False
    """Whether it has run out of degrees."""

    @property
    def grid(self) -> SparseGrid:
        return SparseGrid.first(0)._replace(degrees=self.degrees)

    @property
    def is_idle(self) -> bool:
        """Whether the nodes have doubled, and the error has not halved."""
        return len(self.degrees) > 2 * self.halved_at[0]

    @property
    def newest(self) -> slice:
        """There are two at least and one for each knob, as some may vanish by symmetry."""
        count, knobs = self.degrees.shape
        return slice(max(count - max(ceil(_LAST_SHARE * count), 2, knobs), 1), None)

    @property
    def places_of_checks(self) -> HostArray:
        return np.transpose([anchor.place for anchor in self.anchors[1:]])

    def newest_terms(self) -> HostArray:
        """Return their relative size, for each field."""
        return np.asarray(np.linalg.norm(self.sizes[:, self.newest], axis=1))

    def with_batch(self, grid: SparseGrid, shares: Sequence[Share]) -> "GridState":
        """Return it with the last nodes of a grid."""
        placed = zip(*(share.fields for share in shares), strict=True)
        skeletons = tuple(map(Skeleton.with_batch, self.skeletons, placed))
        energies = np.pad(self.energies, (0, grid.count - len(self.energies)))
        for share in shares:
            energies[[len(self.energies) + index for index in share.energies]] = list(share.energies.values())
        surpluses = [grid.surpluses(skeleton.shares) for skeleton in skeletons]
        own_work = work_of(entries=_PASSES_OVER_SURPLUSES * sum(one.size for one in surpluses))
        state = self._replace(
            degrees=grid.degrees,
            skeletons=skeletons,
            energies=energies,
            sizes=np.array(list(map(Skeleton.norms, skeletons, surpluses))) * grid.norms(),
            work=self.work + own_work + sum(share.work for share in shares),
        )
        return state._with_error(surpluses) if self.checks else state

    def _with_error(self, surpluses: Sequence[HostArray]) -> "GridState":
        places, errors = self.places_of_checks, self.newest_terms().tolist()
        for skeleton, of_field, right in zip(self.skeletons, surpluses, self.checks, strict=True):
            misses = self.grid.values(of_field, places) @ skeleton.samples - right
            errors.append(float(np.linalg.norm(misses) / np.sqrt(len(right))))
        is_halved = (error := max(errors)) <= self.halved_at[1] / 2
        return self._replace(error=error, halved_at=(len(self.degrees), error) if is_halved else self.halved_at)

    def approximation(self, family: Family) -> Approximation:
        """Before the first member, each field is zero."""
        fields = family.statement.all_fields
        if not self.skeletons:
            nothing = Approximation((), np.empty(0))
            grid = SparseGrid.first(len(family.knobs))
            return Approximation.of(surrogate(family, field, grid, nothing, np.empty((1, 0))) for field in fields)
        return Approximation.of(
            surrogate(family, field, self.grid, skeleton.members, self.grid.surpluses(skeleton.shares))
            for field, skeleton in zip(fields, self.skeletons, strict=True)
        )


def surrogate(family: Family, field: Field, grid: SparseGrid, members: Approximation, surpluses: HostArray) -> Part:
    axes, ranges = tuple(map(field._names.index, family.knobs)), np.array(list(family.knobs.values()))
    knots = grid.knots[: grid.degrees.max() + 1]
    return Surrogate(axes, ranges, grid.degrees, knots, *members), surpluses.ravel()
