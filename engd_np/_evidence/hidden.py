"""Whether a solution has stepped over a narrow feature of its terms, which no rule's points have met.

A correction on other points would step over it too. So the terms are also taken wherever the detector of features
points, at the solution's own values.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._assembly.features import beyond_rounding, within
from .._assembly.points import rule_at, scattered_rule, stacked
from .._assembly.program import Program
from .._assembly.sampling import Bundle
from .._assembly.stated_models import frame
from .._backend import HostArray
from .._features import Boxes, Features, features_of, gauges_of
from .._geometry import SPACE, Locations, Mesh, Rule
from .._io.record import Estimate
from .._language import ZERO, Call, Domain, Expression, Points, leaves_of
from .._models import Approximation
from .comparison import Comparison
from .verdict import Evidence, Finding

_HALVINGS_OF_CELL, _HALVINGS_OF_DOMAIN = 4, 9
"""A field is smooth over so small a part of one of its cells on a line, or else of its whole domain."""
_POINTS_IN_CELL = 100
"""So many show what is usual there."""
_BEYOND_USUAL = 100
"""A residual of so many times the usual one in its cell is not the cell's own error."""
_BEYOND_LARGEST = 2
"""An integrand doesn't vanish, so it is held against the largest that is seen in its cell."""
_GREEN_SLOPE = 4
"""Green's function rises from a held end by so many times its greatest value over the interval's length."""
_NEGLIGIBLE = 1e-4
"""A smaller share of a term's parts leaves the error a digit within that of a success."""
_BEYOND_ESTIMATE = 3
"""A feature that is not so many times the estimated error changes no verdict."""


class Hidden(NamedTuple):
    share: float = 0.0
    """The integral of what was not seen, relative to that of the term's parts. It is a rough relative error."""
    place: Mapping[str, float] = {}

    @property
    def matters(self) -> bool:
        return not self.share <= _NEGLIGIBLE


class _Inspection:
    """That of an expression on a solid, or on a face of a box. It is a residual, unless it `is_integrated`."""

    def __init__(
        self, comparison: Comparison, solution: Approximation, program: Program, domain: Domain, is_integrated: bool
    ) -> None:
        statement = self._statement = comparison.statement
        self._comparison = comparison
        self._solution = solution
        self._context = comparison.context(solution)
        self._domain = domain
        self._is_integrated = is_integrated
        self._expression = program.expression
        self._slopes = program.field_partials
        own = [leaf._field for leaf in self._slopes if set(leaf._field._names) == set(domain._names)]
        model = solution.models[statement.index[own[0]]].meshed if own else None
        self._mesh: Mesh | None = model.mesh if model else None
        self._names = own[0]._names if own else domain._names

    def _values(self, nodes: Sequence[Expression], points: Locations) -> Mapping[Expression, HostArray]:
        return Bundle(nodes).values(Rule.uniform(points), self._solution.theta, self._context)

    def _values_inside(self, nodes: Sequence[Expression], points: Locations) -> Mapping[Expression, HostArray]:
        """Fields mean nothing in a hole."""
        found = self._values(nodes, points)
        if set(points) != set(self._names) or (self._domain._is_made_of_boxes and len(self._domain._patches) == 1):
            return found
        return {node: np.where(self._domain._inside(points), found[node], np.nan) for node in nodes}

    def _features(self, gauges: Sequence[Call]) -> Iterator[Features]:
        bounds = {name: ends for name, ends in self._domain._bounds.items() if ends[0] < ends[1]}
        if self._mesh and len(self._names) == 1:
            roots, halvings = Boxes.of(self._mesh.boxes), _HALVINGS_OF_CELL
        else:
            roots, halvings = Boxes.of([list(bounds.values())]), _HALVINGS_OF_DOMAIN
        return features_of(gauges, list(bounds), roots, self._values_inside, halvings)

    def _placed(self, names: Sequence[str], places: HostArray) -> tuple[HostArray, float]:
        """Return places with random values for the other coordinates, and the volume of the box of these."""
        ends, axes = np.array([self._domain._bounds[name] for name in self._names]), list(map(self._names.index, names))
        found = np.random.default_rng(0).uniform(ends[:, 0], ends[:, 1], size=(places.shape[1], len(ends))).T
        found[axes] = places
        return found, float(np.ptp(ends[axes], axis=1).prod())

    def _missed(self, found: Features) -> tuple[HostArray, HostArray]:
        """Return places around a feature, with the share of the term's parts that was not seen at each."""
        places, whole = self._placed(found.names, found.probes.middles)
        is_inside = self._domain._inside(dict(zip(self._names, places, strict=True)))
        places, volumes = places[:, is_inside], found.probes.volumes[is_inside] / whole
        if not is_inside.any():
            return places, volumes
        sizes, (seen, parts) = self._sizes(places), self._in_cells(places)
        volumes = volumes * self._reach(places)
        return places, np.where(sizes > seen, sizes * volumes / np.maximum(parts, self._typical_parts), 0.0)

    def _reach(self, places: HostArray) -> HostArray:
        """Return how much a residual counts. On an interval, that vanishes towards an end whose value is held."""
        statement, reach = self._statement, np.ones(places.shape[1])
        if self._is_integrated or len(statement.unknowns) > 1 or not statement.pairings:
            return reach
        ((field, order),), (name,) = statement.pairings.values(), self._names
        low, high = self._domain._bounds[name]
        for term, program in zip(statement.terms, statement.programs, strict=True):
            for end in (low, high) if order > 1 and len(program.leaves) == 1 else ():
                (leaf,), at_end = program.leaves, {name: np.array([end])}
                wall = None if term._given else term.domain
                is_on_end = wall is not None and not wall._solid and wall._inside(at_end).all()
                if leaf is field.at(**{name: end}) or (leaf is field and is_on_end):
                    reach = np.minimum(reach, _GREEN_SLOPE * abs(places[0] - end) / (high - low))
        return reach

    def _rounded_away(self, found: Features) -> float:
        """Return the share of the term's parts that a given jump moves, as its place is known only to rounding."""
        if len(self._names) > 1 or found.gauge._varies or not len(found.jumps.counts):
            return 0.0
        bundle, ((lows,), (highs,), counts) = Bundle([self._expression]), found.jumps
        before, after = (
            bundle.values(rule_at(at[None], self._names), self._solution.theta, self._context) for at in (lows, highs)
        )
        after |= {leaf: before[leaf] for leaf in leaves_of(self._expression)}
        bundle.evaluator.run(after)
        jumps = np.nan_to_num(abs(after[self._expression] - before[self._expression]), posinf=0.0)
        mean = (jumps * counts) @ np.spacing(abs(lows)) / 2 / np.ptp(self._domain._bounds[self._names[0]])
        return float(mean and mean / self._typical_parts)

    @cached_property
    def _parts(self) -> Expression:
        """Return by how much the term would change if each of its fields varied gently by its own size."""
        sizes, parts = self._comparison.sizes(self._solution), abs(self._expression) if self._is_integrated else ZERO
        for leaf, slope in self._slopes.items():
            widths = [width or 1.0 for width in frame(leaf._field)[1]]
            size = sizes[self._statement.index[leaf._field]] / np.prod(np.power(widths, leaf._orders))
            parts = parts + abs(slope) * float(size)
        return parts

    def _parts_at(self, points: Locations) -> HostArray:
        return np.asarray(self._values([self._parts], points)[self._parts] * np.ones(len(points[self._names[0]])))

    @cached_property
    def _typical_parts(self) -> float:
        """Their median, as a feature's own parts are huge."""
        parts = self._parts_at(scattered_rule(self._domain).points)
        return float(np.median(parts) or np.mean(parts))

    def _sizes(self, places: HostArray) -> HostArray:
        """Return those of the residual, or of an integrand with its slopes."""
        measured = self._parts if self._is_integrated else self._expression
        bundle = Bundle([measured])

        def with_rounding(at: HostArray) -> tuple[HostArray, HostArray]:
            values = bundle.values(rule_at(at, self._names), self._solution.theta, self._context)
            ones = np.ones(at.shape[1])
            return values[measured] * ones, bundle.evaluator.rounding(values, ones.shape)[0] * ones

        return abs(beyond_rounding(with_rounding, places))

    def _in_cells(self, places: HostArray) -> HostArray:
        """Return for each place the size that would be no surprise in its cell, and what that adds to the mean parts.

        A layer that its cells resolve may hold far more of those than all the rest of the domain.
        """
        if self._mesh:
            cells, of_places = np.unique(self._mesh.locate(places), return_inverse=True)
            lows, highs = self._mesh.boxes[cells].T[..., None]
            ends = np.array([self._domain._bounds[name] for name in self._names]).T[..., None, None]
            shares = np.random.default_rng(0).random((len(self._names), 1, _POINTS_IN_CELL))
            samples = np.clip(lows + shares * (highs - lows), *ends).reshape(len(self._names), -1)
            volumes = self._mesh.shares[cells].prod(axis=1)
        else:
            samples = stacked(scattered_rule(self._domain).points, self._names)
            volumes, of_places = np.ones(1), np.zeros(places.shape[1], dtype=int)

        points, found = dict(zip(self._names, samples, strict=True)), np.full((2, len(volumes)), np.inf)
        columns = self._sizes(samples), self._parts_at(points), self._domain._inside(points)
        for cell, (sizes, parts, counts) in enumerate(
            zip(*(np.split(one, len(volumes)) for one in columns), strict=True)
        ):
            if counts.any():
                usual = (
                    _BEYOND_LARGEST * sizes[counts].max()
                    if self._is_integrated
                    else _BEYOND_USUAL * np.median(sizes[counts])
                )
                found[:, cell] = usual, volumes[cell] * np.median(parts[counts])
        return found[:, of_places]

    def hidden(self, gauges: Sequence[Call]) -> Hidden:
        worst = Hidden()
        for found in self._features(gauges):
            places, shares = self._missed(found)
            share = max(float(shares.sum()), self._rounded_away(found))
            if not share <= worst.share:
                at = places[:, shares.argmax()] if shares.any() else found.jumps.lows[:, 0]
                worst = Hidden(share, dict(zip(self._names, at.tolist(), strict=True)))
        return worst


def _fills_its_box(domain: Domain) -> bool:
    """Return whether it is a solid, or a face of a box of few dimensions, so that boxes can divide it."""
    extents = sum(low < high for low, high in domain._bounds.values())
    return domain._dimension > 0 and domain._dimension == extents and (domain._solid or extents < SPACE)


def hidden_feature(comparison: Comparison, solution: Approximation) -> Hidden:
    """Return the largest feature that the solution has missed."""
    statement, found = comparison.statement, [Hidden()]

    def inspect(program: Program, domain: Domain | None, is_integrated: bool, has_own_rule: bool = False) -> None:
        """An integral's own rule has found the features of what is given."""
        if domain is not None and _fills_its_box(domain) and program.field_partials:
            gauges = gauges_of([within(program.expression, domain._bounds)])
            if gauges := [gauge for gauge in gauges if gauge._varies or not has_own_rule]:
                found.append(_Inspection(comparison, solution, program, domain, is_integrated).hidden(gauges))

    for term in (*statement.must_hold, *statement.energies):
        stated, program = statement.terms[term], statement.programs[term]
        if not stated._given:
            inspect(program, stated.domain, is_integrated=term in statement.energies)
        for leaf, integrand in program.integrands.items():
            if integrand.has_data or isinstance(leaf._domain, Points):
                continue
            if not leaf._free:
                inspect(integrand, leaf._domain, is_integrated=True, has_own_rule=True)
            elif stated.domain and not stated._given and set(stated.domain._names).isdisjoint(leaf._domain._names):
                inspect(integrand, stated.domain * leaf._domain, is_integrated=True)
    return max(found, key=lambda one: one.share)


def _variation_over_norm(comparison: Comparison, solution: Approximation) -> float:
    """Return the largest of an unknown."""
    ratios = []
    for index, (values, size) in enumerate(zip(comparison.values(solution), comparison.sizes(solution), strict=True)):
        ratios.append(size / max(comparison.norm(index, values), size))
    return max(ratios)


def with_hidden_features(evidence: Evidence, comparison: Comparison, solution: Approximation) -> Evidence:
    """Return the evidence of a better solution that may have stepped over the same features, with those counted."""
    is_own_correction = evidence.finding in (Finding.ESTIMATED, Finding.NO_SOLUTION) and solution.layout.meshed
    if not (evidence.is_accurate or is_own_correction):  # a whole solve has shown a failure already
        return evidence
    hidden = hidden_feature(comparison, solution)
    if hidden.matters and not hidden.share < _BEYOND_ESTIMATE * evidence.error:
        return Evidence(Finding.HIDDEN, place=hidden.place)
    if not hidden.share or evidence.finding is not Finding.ESTIMATED:
        return evidence
    relative = hidden.share * _variation_over_norm(comparison, solution)

    def estimate() -> Estimate | None:
        found = evidence.estimate()
        return found and found._replace(relative=max(found.relative, relative))

    return evidence._replace(error=max(evidence.error, hidden.share), estimate=estimate)
