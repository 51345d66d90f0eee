"""A sparse grid with its members: all that its engine must remember."""

from collections.abc import Sequence
from math import ceil, hypot, inf
from typing import NamedTuple

import numpy as np

from .._assembly.points import stacked
from .._backend import FORMULA_ROUNDING, HostArray, Indices
from .._evidence.comparison import POINTS_PER_COORDINATE, size_of
from .._geometry import SparseGrid
from .._language import Field, Unknown
from .._models import Approximation, Part
from .._resumable import resumable
from .family import Family
from .members import Anchor, Member
from .model import Surrogate, member_values
from .skeleton import Skeleton

_POINTS_IN_CELLS = 1000
"""At most so many more samples follow the cells, which are small where a member has a layer."""
_BELOW_TOL = 1e-2
"""Members are told apart down to this share of their tolerance, so that their derivatives lose nothing."""
_LAST_SHARE = 0.15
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


def sampled(member: Part, points: HostArray) -> HostArray:
    (values,) = member_values(member, points, [(0,) * len(points)]).values()
    return values


def _skeletons(family: Family, members: Sequence[Member]) -> tuple[Skeleton, ...]:
    """Return empty ones, whose points and sizes suit these members."""
    points, variations, levels, units = [], [], [], []
    for index, unknown in enumerate(family.members.values()):
        parts = [member.parts[index] for member in members]
        points.append(points_for(unknown, parts, np.random.default_rng(0)))
        even = points[-1][:, : POINTS_PER_COORDINATE * max(len(points[-1]), 1)]
        values = np.array([sampled(part, even) for part in parts])
        variations.append(float(values.std()))
        levels.append(float(abs(values).max()))
        units.append(max(model.typical_size() for model, _ in parts) or levels[-1] or 1.0)
    sizes = [
        size_of(hypot(*(variations[other] for other in components)), level, unit)
        for components, level, unit in zip(family.statement.components, levels, units, strict=True)
    ]
    return tuple(map(Skeleton.empty, points, sizes))


@resumable
class GridState(NamedTuple):
    """It is replaced whole, so Ctrl-C can't tear it."""

    tol: float = 0.0
    """That of the members."""
    anchors: tuple[Anchor, ...] = ()
    """The first is the first node, and the others are the checks."""
    checks: tuple[HostArray, ...] = ()
    """For each field, the samples of the checks."""
    better: Approximation | None = None
    """The reference of the first node."""
    degrees: Indices = np.zeros((0, 0), dtype=np.intp)
    skeletons: tuple[Skeleton, ...] = ()
    energies: HostArray = np.zeros((0, 1))
    """The surpluses of the members' energies."""
    route: str | None = None
    work: float = 0.0
    error: float = inf
    halved_at: tuple[int, float] = (0, inf)
    """The count of nodes and the error, when that was last halved."""
    is_full: bool = False
    """Whether it has run out of degrees."""

    @staticmethod
    def first(family: Family, anchor: Anchor, member: Member, tol: float) -> "GridState":
        empty = GridState(tol, (anchor,), skeletons=_skeletons(family, [member]))
        return empty.with_nodes(SparseGrid.first(len(family.knobs)), [member])

    @property
    def grid(self) -> SparseGrid:
        return SparseGrid.first(0)._replace(degrees=self.degrees)

    @property
    def is_idle(self) -> bool:
        """Whether the nodes have doubled, and the error has not halved."""
        return len(self.degrees) > 2 * self.halved_at[0]

    @property
    def newest(self) -> slice:
        """There are at least two, as one may vanish by symmetry."""
        return slice(max(len(self.degrees) - max(ceil(_LAST_SHARE * len(self.degrees)), 2), 1), None)

    def samples_of(self, member: Member) -> list[HostArray]:
        return member.samples or [
            sampled(part, one.points) for part, one in zip(member.parts, self.skeletons, strict=True)
        ]

    def with_checks(
        self, family: Family, first: Member, anchors: Sequence[Anchor], members: Sequence[Member]
    ) -> "GridState":
        """They also show where the members should be sampled, so the grid begins again."""
        state = self._replace(anchors=(*self.anchors, *anchors), skeletons=_skeletons(family, [first, *members]))
        checks = tuple(np.transpose(samples) for samples in zip(*map(state.samples_of, members), strict=True))
        work = self.work + sum(member.work for member in members)
        return state._replace(checks=checks, energies=self.energies[:0], work=work).with_nodes(self.grid, [first])

    def with_nodes(self, grid: SparseGrid, members: Sequence[Member]) -> "GridState":
        """The `members` are those at the last nodes of the grid."""
        samples, skeletons = list(map(self.samples_of, members)), []
        for index, skeleton in enumerate(self.skeletons):
            values = np.transpose([of_member[index] for of_member in samples])
            rounding = FORMULA_ROUNDING * np.linalg.norm(skeleton.scaled(values), axis=0).max()
            parts = [member.parts[index] for member in members]
            skeletons.append(skeleton.with_nodes(grid, parts, values, max(_BELOW_TOL * self.tol, rounding)))
        state = self._replace(
            degrees=grid.degrees,
            skeletons=tuple(skeletons),
            energies=grid.with_values(self.energies, np.array([[member.energy] for member in members])),
            work=self.work + sum(member.work for member in members),
        )
        error = max(*state.errors_at_checks(), *state.newest_terms()) if self.checks else inf
        is_halved = error <= self.halved_at[1] / 2
        return state._replace(error=error, halved_at=(grid.count, error) if is_halved else self.halved_at)

    def _term_sizes(self) -> HostArray:
        """Return fields × nodes."""
        return np.array([one.norms(one.surpluses) for one in self.skeletons]) * self.grid.norms()

    def newest_terms(self) -> list[float]:
        """Return their relative size, for each field."""
        sizes: list[float] = np.linalg.norm(self._term_sizes()[:, self.newest], axis=1).tolist()
        return sizes

    def errors_at_checks(self) -> list[float]:
        """Return each field's relative error."""
        places, errors = np.transpose([anchor.place for anchor in self.anchors[1:]]), []
        for skeleton, right in zip(self.skeletons, self.checks, strict=True):
            misses = skeleton.samples @ self.grid.values(skeleton.surpluses, places).T - skeleton.scaled(right)
            errors.append(float(np.linalg.norm(misses) / np.sqrt(places.shape[1])))
        return errors

    def grown(self, count: int) -> SparseGrid:
        return self.grid.grown(self._term_sizes().max(axis=0), count)

    def approximation(self, family: Family) -> Approximation:
        """Before the first member, each field is zero."""
        fields = family.statement.all_fields
        if not self.skeletons:
            nothing = Approximation((), np.empty(0))
            grid = SparseGrid.first(len(family.knobs))
            return Approximation.of(surrogate(family, field, grid, nothing, np.empty((1, 0))) for field in fields)
        pairs = zip(fields, self.skeletons, strict=True)
        return Approximation.of(surrogate(family, field, self.grid, one.members, one.surpluses) for field, one in pairs)


def surrogate(family: Family, field: Field, grid: SparseGrid, members: Approximation, surpluses: HostArray) -> Part:
    axes, ranges = tuple(map(field._names.index, family.knobs)), np.array(list(family.knobs.values()))
    knots = grid.knots[: grid.degrees.max() + 1]
    return Surrogate(axes, ranges, grid.degrees, knots, *members), surpluses.ravel()
