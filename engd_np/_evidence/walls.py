"""What the conditions on the boundary say of a problem, whatever its solution.

Few degrees can't show that a wall lacks its condition, and no number of them shows that continuous fields have the
wrong limit. So both are read from the terms.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._assembly.points import scattered_rule, stacked
from .._assembly.program import Program
from .._assembly.sampling import Bundle
from .._assembly.suitability import by_domain, governing
from .._backend import AMPLIFIED_ROUNDING, ROOT_ROUNDING, HostArray
from .._geometry import SPACE, Locations, Rule, join, outline, scatter
from .._language import ZERO, Domain, Expression, Field, FieldValue, Numeral, sides_of
from .._models import Approximation
from .comparison import Comparison
from .verdict import Evidence, Finding

_PROBES = 16
"""So many points stand for each side."""
_NEIGHBOURS, _NEAR = 400, 1e-5
"""So many points, at this share of the domain from a corner, show whether it is re-entrant."""


class _Boundary(NamedTuple):
    points: Locations
    normals: HostArray
    sides: np.ndarray
    """The patch of each point."""
    corners: list[Locations]
    """Those of each patch."""

    @staticmethod
    def of(domain: Domain) -> "_Boundary | None":
        patches = [patch for side in sides_of(domain) for patch in side._patches]
        if not patches:
            return None
        probes = [scatter(patch, _PROBES) for patch in patches]
        counts = [len(points[domain._names[0]]) for points in probes]
        normals = [
            [patch.normal(points).get(name, 0.0) * np.ones(count) for name in domain._names]
            for patch, points, count in zip(patches, probes, counts, strict=True)
        ]
        has_corners = [patch.smooth and not any(patch.periodic) and len(domain._names) <= SPACE for patch in patches]
        corners = [outline(patch) if has else {} for patch, has in zip(patches, has_corners, strict=True)]
        return _Boundary(join(probes), np.hstack(normals), np.repeat(range(len(patches)), counts), corners)

    def place(self, point: int) -> dict[str, float]:
        return {name: float(at[point]) for name, at in self.points.items()}


def _holds_at(domain: Domain | None, field: Field, args: Sequence[Expression], points: Locations) -> np.ndarray | None:
    """Mark the points at which a term takes a field with these arguments. Return None if that can't be told."""
    names = set(domain._names if domain else ())
    holds, own = np.ones(len(points[field._names[0]]), dtype=bool), dict(points)
    for name, arg, plain in zip(field._names, args, field._args, strict=True):
        if isinstance(arg, Numeral):
            holds &= np.isclose(points[name], arg._value, rtol=AMPLIFIED_ROUNDING, atol=0)
            own[name] = np.full(len(holds), domain._bounds[name][0] if domain and name in names else 0.0)
        elif arg is not plain:
            return None
    if not names <= set(field._names):
        return None
    return holds & domain._inside(own) if domain else holds


class _WallCensus:
    """Those of the fields on one domain."""

    def __init__(self, comparison: Comparison, solution: Approximation, fields: Sequence[Field], boundary: _Boundary):
        statement = self._statement = comparison.statement
        self._fields = fields
        self._boundary = boundary
        self._theta = solution.theta
        self._context = comparison.context(solution)
        self._inner = sorted({term for field in fields for term in governing(statement, field)})
        held = {term for field in fields for term in statement.terms_with[field]}
        self._outer = [term for term in statement.must_hold if term in held and term not in self._inner]

    def _values(self, expressions: Sequence[Expression], points: Locations) -> HostArray:
        found = Bundle(expressions).values(Rule.uniform(points), self._theta, self._context)
        return np.array([found[one] * np.ones(len(points[self._fields[0]._names[0]])) for one in expressions])

    def _counts(self) -> HostArray | None:
        """Return the number of conditions at each point. One that joins two places counts half at each."""
        counts = np.zeros(len(self._boundary.sides))
        for term in self._outer:
            domain, program = self._statement.terms[term].domain, self._statement.programs[term]
            if program.integrands and domain and domain._dimension:
                return None
            places = {(field.domain, args): field for field, args in program.sources if isinstance(field, Field)}
            for (own_domain, args), field in places.items():
                if any(own_domain is other.domain for other in self._fields):
                    holds = _holds_at(domain, field, args, self._boundary.points)
                    if holds is None:
                        return None
                    counts += holds / len(places)
        return counts

    def _across(self, slopes: Mapping[FieldValue, tuple[HostArray, float]], field: Field, order: int) -> HostArray:
        """Return the sign of the coefficient of a field's derivative of this order along the normal, or zero."""
        across, usual = np.zeros((2, len(self._boundary.sides)))
        for leaf, (at_walls, typical) in slopes.items():
            if leaf._field is field and sum(leaf._orders) == order:
                power = (self._boundary.normals.T**leaf._orders).prod(axis=1)
                across += at_walls * power
                usual += abs(typical * power)
        return np.where(abs(across) > ROOT_ROUNDING * usual, np.sign(across), 0.0)

    def _needs(self) -> tuple[HostArray, np.ndarray]:
        """Return how many conditions each point needs, and mark the points of which the equations say that.

        A wall needs one for every two derivatives of a field across it. Where a diffusion doesn't cross it, it needs
        one if the drift does, as at the start of time (Fichera). It needs none where a coefficient is infinite, as on
        an axis of symmetry.
        """
        needs = np.zeros((len(self._fields), len(self._boundary.sides)))
        is_end, inside = np.zeros(needs.shape[1], dtype=bool), scattered_rule(self._fields[0].domain).points
        for term in self._inner:
            partials = self._statement.programs[term].field_partials
            at_walls, within = (self._values(list(partials.values()), at) for at in (self._boundary.points, inside))
            typical = abs(within).mean(axis=1) * np.sign(within.mean(axis=1))
            slopes = dict(zip(partials, zip(at_walls, typical, strict=True), strict=True))
            for of_field, field in zip(needs, self._fields, strict=True):
                order = max((sum(leaf._orders) for leaf in partials if leaf._field is field), default=0)
                needed = order // 2 * abs(self._across(slopes, field, order))
                signs = {
                    np.sign(size) for leaf, (_, size) in slopes.items() if leaf._field is field and 2 in leaf._orders
                }
                if order == 2 and len(signs) == 1:
                    drift = np.where(needed, 0.0, signs.pop() * self._across(slopes, field, 1))
                    needed += drift > 0
                    is_end |= drift < 0
                np.maximum(of_field, needed * np.isfinite(at_walls).all(axis=0), out=of_field)
        return needs.sum(axis=0), is_end | needs.any(axis=0)

    def missing_condition(self) -> dict[str, float] | None:
        """Return a place with no condition that needs one, unless other places have more than they need."""
        counts = self._counts()
        if counts is None or counts.all():
            return None
        needs, is_known = self._needs()
        lacking = np.flatnonzero((needs > 0) & (counts == 0))
        return self._boundary.place(lacking[0]) if len(lacking) and not (counts > needs)[is_known].any() else None

    def _held(self) -> dict[int, HostArray]:
        """Return, for each side that holds some components and not all, the projector on those at one of its points."""
        _, firsts = np.unique(self._boundary.sides, return_index=True)
        points = {name: at[firsts] for name, at in self._boundary.points.items()}
        rows = [np.zeros((len(self._fields), len(firsts)))]
        for term in self._outer:
            partials, domain = self._statement.programs[term].field_partials, self._statement.terms[term].domain
            if any(any(leaf._orders) for leaf in partials) or len({leaf._args for leaf in partials}) != 1:
                continue
            by_field = {leaf._field: first for leaf, first in partials.items()}
            holds = _holds_at(domain, self._fields[0], next(iter(partials))._args, points)
            if holds is not None:
                row = np.nan_to_num(self._values([by_field.get(field, ZERO) for field in self._fields], points))
                rows.append(holds * row / np.maximum(abs(row).max(axis=0), np.finfo(float).tiny))
        matrices = np.transpose(rows, (2, 0, 1))
        projectors = np.linalg.pinv(matrices, ROOT_ROUNDING) @ matrices
        ranks = np.trace(projectors, axis1=1, axis2=2).round()
        sides = self._boundary.sides[firsts].tolist()
        return {side: one for side, one, rank in zip(sides, projectors, ranks, strict=True) if 0 < rank < len(one)}

    def _is_reentrant(self, corner: HostArray) -> bool:
        """Return whether two points near a corner have a middle that is outside."""
        domain = self._fields[0].domain
        extents = np.ptp(list(domain._bounds.values()), axis=1)
        one, other = corner[:, None] + _NEAR * extents[:, None] * np.random.default_rng(0).normal(
            size=(2, len(corner), _NEIGHBOURS)
        )
        first, second, middle = (
            domain._inside(dict(zip(domain._names, at, strict=True))) for at in (one, other, (one + other) / 2)
        )
        return bool((first & second & ~middle).any())

    def _shared_corners(self, one: int, other: int) -> Iterator[HostArray]:
        domain, corners = self._fields[0].domain, self._boundary.corners
        if corners[one] and corners[other]:
            extents = np.ptp(list(domain._bounds.values()), axis=1)
            first, second = (stacked(corners[side], domain._names).T for side in (one, other))
            gaps = (abs(first[:, None] - second) / extents).max(axis=2).min(axis=1)
            yield from first[gaps < _NEAR**2]

    def _controls_gradient(self, term: int) -> bool:
        """Return whether an energy's Hessian in the gradients vanishes on rotations at most."""
        program, dimension = self._statement.programs[term], len(self._fields[0]._names)
        slopes = [
            at for at, leaf in enumerate(program.leaves) if isinstance(leaf, FieldValue) and sum(leaf._orders) == 1
        ]
        entries = [program.second_partials[row][column] for row in slopes for column in slopes]
        points = scattered_rule(self._fields[0].domain).points
        hessian = np.nan_to_num(self._values(entries, points)).mean(axis=1).reshape(len(slopes), len(slopes))
        roots = np.sqrt(abs(hessian.diagonal())) + np.finfo(float).tiny
        rank = np.linalg.matrix_rank(hessian / roots / roots[:, None], ROOT_ROUNDING)
        return bool(rank >= dimension * (dimension + 1) // 2)

    def _couples(self, program: Program) -> bool:
        """Return whether a term holds derivatives of several of the fields."""
        return len({leaf._field for leaf in program.field_partials if any(leaf._orders)} & set(self._fields)) > 1

    def unbounded_corner(self) -> dict[str, float] | None:
        """Return a re-entrant corner at which a vector may be unbounded, as an electric field is at a conductor's.

        Its walls hold different components of the vector, and no energy holds its whole strain.
        """
        statement, domain = self._statement, self._fields[0].domain
        coupling = [term for term in (*self._inner, *self._outer) if self._couples(statement.programs[term])]
        if not coupling or any(self._controls_gradient(term) for term in coupling if term in statement.energies):
            return None
        for (one, first), (other, second) in combinations(self._held().items(), 2):
            for corner in self._shared_corners(one, other) if abs(first - second).max() > ROOT_ROUNDING else ():
                if self._is_reentrant(corner):
                    return dict(zip(domain._names, corner.tolist(), strict=True))
        return None


def _walls(comparison: Comparison, solution: Approximation) -> Iterator[tuple[list[Field], _WallCensus]]:
    """On an interval, the correction itself shows all."""
    statement = comparison.statement
    if any(field._formula for field in statement.all_fields):  # it may have conditions built in
        return
    for domain, fields in by_domain(statement).items():
        if len(domain._names) > 1 and (boundary := _Boundary.of(domain)):
            yield fields, _WallCensus(comparison, solution, fields, boundary)


def fault_of_walls(comparison: Comparison, solution: Approximation) -> Evidence | None:
    """Return what the conditions show to be wrong. No better solution would then be a standard, so none is sought."""
    statement = comparison.statement
    if statement.is_fit and len(statement.all_fields) == 1:  # it needs no conditions, and has no vector
        return None
    for fields, walls in _walls(comparison, solution):
        if not statement.is_fit and (place := walls.missing_condition()):
            return Evidence(Finding.NOT_UNIQUE, free=tuple(statement.index[field] for field in fields), place=place)
        if corner := walls.unbounded_corner():
            return Evidence(Finding.WRONG_SPACE, place=corner)
    return None


def unbounded_corner(comparison: Comparison, solution: Approximation) -> dict[str, float] | None:
    """Return a corner at which continuous fields may have the wrong limit."""
    if len(comparison.statement.all_fields) == 1:
        return None
    return next(filter(None, (walls.unbounded_corner() for _, walls in _walls(comparison, solution))), None)
