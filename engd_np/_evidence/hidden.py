"""Whether a solution has stepped over a narrow feature of its terms, which no rule's points have met.

A correction on other points would step over it too. So the terms are also taken wherever the detector of features
points, at the solution's own values.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from .._assembly.charts import Chart, charts_of, features_in, probes_in
from .._assembly.features import beyond_rounding
from .._assembly.integrals import unseen_in
from .._assembly.points import rule_at, scattered_rule, stacked
from .._assembly.program import Program
from .._assembly.sampling import Bundle
from .._assembly.stated_models import frame
from .._assembly.statement import Statement
from .._assembly.unseen import BEYOND_LARGEST, UnseenFeature
from .._backend import HostArray
from .._features import Boxes, Features, features_of, gauges_of
from .._geometry import Locations, Mesh, Rule
from .._io.record import Estimate
from .._language import ZERO, Call, Constraint, Domain, Expression, FieldValue, Integral, Points, leaves_of, walk
from .._models import Approximation
from .comparison import Comparison
from .soft_layers import added_compliance, modulus_on
from .verdict import Evidence, Finding

_HALVINGS_OF_CELL = 4
"""A field is smooth over so small a part of one of its cells on a line."""
_POINTS_IN_CELL = 100
"""So many show what is usual there."""
_BEYOND_USUAL = 100
"""A residual of so many times the usual one in its cell is not the cell's own error."""
_BROAD, _BEYOND_BROAD = 0.01, 4
"""Nor is a feature narrow if its residuals stay within the factor of those which this share of the points exceed."""
_GREEN_SLOPE = 4
"""Green's function rises from a held end by so many times its greatest value over the interval's length."""
_NEGLIGIBLE = 1e-4
"""A smaller share of a term's parts leaves the error a digit within that of a success."""
_BEYOND_ESTIMATE = 3
"""A feature that is not so many times the estimated error changes no verdict."""


def matters(hidden: UnseenFeature) -> bool:
    return not hidden.share <= _NEGLIGIBLE


class Followed(NamedTuple):
    """What a solution's rules have done about features."""

    gauges: Collection[Expression] = ()
    """Those that mark surfaces which the rules have exactly."""
    nodes: Callable[[], HostArray] | None = None
    """It gives the nodes of rules that search for jumps, in the mesh's coordinates. They see more than even points."""


_NOTHING = Followed()


class _Usual(NamedTuple):
    """What the points of a cell have seen of a term."""

    size: HostArray
    """No smaller one is a surprise there."""
    parts: HostArray
    """What the cell adds to the mean parts. A layer may hold far more of those than all the rest of the domain."""


def _held_ends(statement: Statement) -> Iterator[float]:
    """Yield the ends of a two-point problem for one field at which a condition has its value alone."""
    if len(statement.unknowns) > 1 or not statement.pairings:
        return
    ((field, order),) = statement.pairings.values()
    ((name, ends),) = field.domain._bounds.items()
    for term, program in zip(statement.terms, statement.programs, strict=True):
        if order < 2 or len(program.leaves) > 1:
            continue
        is_on_wall = term.domain is not None and not term._given and not term.domain._solid
        for end, leaf in product(ends, program.leaves):
            is_on_end = is_on_wall and term.domain and term.domain._inside({name: np.array([end])}).all()
            if leaf is field.at(**{name: end}) or (leaf is field and is_on_end):
                yield end


class _Inspection:
    """That of an expression on one chart of its domain. It is a residual, unless it `is_integrated`."""

    def __init__(
        self,
        comparison: Comparison,
        solution: Approximation,
        expression: Expression,
        slopes: Mapping[FieldValue, Expression],
        domain: Domain,
        chart: Chart,
        is_integrated: bool,
        followed: Followed,
    ) -> None:
        statement = self._statement = comparison.statement
        self._comparison = comparison
        self._solution = solution
        self._context = comparison.context(solution)
        self._domain = domain
        self._chart = chart
        self._is_integrated = is_integrated
        self._followed = followed
        self._expression = expression
        self._slopes = slopes
        own = [leaf._field for leaf in self._slopes if set(leaf._field._names) == set(domain._names)]
        model = solution.models[statement.index[own[0]]].meshed if own else None
        self._mesh: Mesh | None = model.mesh if model else None
        self._names = own[0]._names if own else domain._names

    def _values(self, nodes: Sequence[Expression], points: Locations) -> Mapping[Expression, HostArray]:
        return Bundle(nodes).values(Rule.uniform(points), self._solution.theta, self._context)

    def _sampled(self, nodes: Sequence[Expression], parameters: Locations) -> Mapping[Expression, HostArray]:
        """Fields mean nothing in a hole."""
        points = self._chart.placed(parameters)
        found = self._values(nodes, points)
        is_box = self._domain._is_made_of_boxes and len(self._domain._patches) == 1
        if is_box or not self._domain._solid or set(points) != set(self._names):
            return found
        return {node: np.where(self._domain._inside(points), found[node], np.nan) for node in nodes}

    def _features(self, gauges: Sequence[Call]) -> Iterator[Features]:
        if self._mesh and len(self._names) == 1:
            return features_of(gauges, self._names, Boxes.of(self._mesh.boxes), self._sampled, _HALVINGS_OF_CELL)
        return features_in(self._chart, self._domain, gauges, self._sampled)

    def _missed(self, found: Features) -> tuple[HostArray, HostArray]:
        """Return places around a feature, with the share of the term's parts that was not seen at each."""
        parameters, points, volumes = probes_in(self._chart, self._domain, found)
        places = stacked(points, self._names)
        if not len(volumes):
            return places, volumes
        sizes, usual = self._sizes(places), self._usual_around(parameters, places)
        shares = sizes * volumes * self._reach(places) / np.maximum(usual.parts, self._typical_parts)
        are_missed = sizes > usual.size
        if are_missed.any():
            suspects = np.flatnonzero(are_missed)
            are_missed[suspects] = sizes[suspects] > BEYOND_LARGEST * self._largest_at_nodes(places[:, suspects])
        of_peaks = np.where(are_missed, shares, 0.0)
        of_layers = volumes * self._in_soft_layers(found.gauge, places)
        return places, of_peaks + of_layers

    @cached_property
    def _modulus(self) -> Expression:
        is_in_solid = self._is_integrated and set(self._domain._names) == set(self._names) and self._domain._solid
        return modulus_on(self._domain, self._statement) if is_in_solid else ZERO

    def _in_soft_layers(self, gauge: Call, places: HostArray) -> HostArray:
        """Return the compliance that a layer adds at each place, if this gauge is one of the modulus."""
        if self._mesh is None or gauge not in set(gauges_of([self._modulus])):
            return np.zeros(places.shape[1])

        def modulus_at(at: HostArray) -> HostArray:
            points = dict(zip(self._names, at, strict=True))
            moduli = self._values([self._modulus], points)[self._modulus]
            return np.where(self._domain._inside(points), abs(moduli), np.nan)

        return added_compliance(modulus_at, self._mesh, places)

    def _largest_at_nodes(self, places: HostArray) -> HostArray:
        """Return the largest size that rules which follow jumps have seen in the cell of each place."""
        if not (self._mesh and self._followed.nodes):
            return np.zeros(places.shape[1])
        nodes, cells, largest = self._followed.nodes(), self._mesh.locate(places), np.zeros(len(self._mesh))
        owners = self._mesh.locate(nodes)
        are_near = np.isin(owners, cells) & self._domain._inside(dict(zip(self._names, nodes, strict=True)))
        if are_near.any():
            np.maximum.at(largest, owners[are_near], self._sizes(nodes[:, are_near]))
        return largest[cells]

    def _reach(self, places: HostArray) -> HostArray:
        """Return how much a residual counts. On an interval, that vanishes towards an end whose value is held."""
        reach = np.ones(places.shape[1])
        for end in () if self._is_integrated else _held_ends(self._statement):
            length = np.ptp(self._domain._bounds[self._names[0]])
            reach = np.minimum(reach, _GREEN_SLOPE * abs(places[0] - end) / length)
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
        """Their median, as a feature's own parts are huge. Where a field is mostly at rest, an energy's is noise."""
        parts = self._parts_at(scattered_rule(self._domain).points)
        least = _NEGLIGIBLE * np.quantile(parts, 1 - _BROAD) if self._is_integrated else 0.0
        return float(max(np.median(parts), least) or np.mean(parts))

    def _sizes(self, places: HostArray) -> HostArray:
        """Return those of the residual, or of an integrand with its slopes."""
        measured = self._parts if self._is_integrated else self._expression
        bundle = Bundle([measured])

        def with_rounding(at: HostArray) -> tuple[HostArray, HostArray]:
            values = bundle.values(rule_at(at, self._names), self._solution.theta, self._context)
            ones = np.ones(at.shape[1])
            return values[measured] * ones, bundle.evaluator.rounding(values, ones.shape)[0] * ones

        return abs(beyond_rounding(with_rounding, places))

    def _usual_residual(self, seen: HostArray) -> float:
        """A network leaves most of its residual along a kink, where the points of its estimate meet it."""
        broad = 0.0 if self._mesh else np.quantile(seen, 1 - _BROAD)
        return float(max(_BEYOND_USUAL * np.median(seen), _BEYOND_BROAD * broad))

    def _usual_in(self, samples: Locations, volumes: HostArray) -> _Usual:
        """Return it for cells with these shares of the domain. The `samples` go cell by cell, equally many in each."""
        usual = _Usual(*np.full((2, len(volumes)), np.inf))
        sizes = self._sizes(stacked(samples, self._names)).reshape(len(volumes), -1)
        parts = self._parts_at(samples).reshape(sizes.shape)
        for cell, is_inside in enumerate(self._domain._inside(samples).reshape(sizes.shape)):
            if not is_inside.any():
                continue
            seen = sizes[cell, is_inside]
            usual.size[cell] = BEYOND_LARGEST * seen.max() if self._is_integrated else self._usual_residual(seen)
            usual.parts[cell] = volumes[cell] * np.median(parts[cell, is_inside])
        return usual

    def _usual_around(self, parameters: HostArray, places: HostArray) -> _Usual:
        """Return it for each of some places. Without a mesh, the whole domain is their cell."""
        if not self._mesh:
            return self._usual_in(scattered_rule(self._domain).points, np.ones(1))
        cells, firsts, of_places = np.unique(self._mesh.locate(places), return_index=True, return_inverse=True)
        ends = dict(zip(self._names, self._mesh.boxes[cells].transpose(1, 2, 0), strict=True))
        lows, highs = self._chart.ranges_over(ends, parameters[:, firsts])[..., None]
        shares = np.random.default_rng(0).random((len(lows), 1, _POINTS_IN_CELL))
        in_ranges = (lows + shares * (highs - lows)).reshape(len(lows), -1)
        samples = self._chart.placed(dict(zip(self._chart.bounds, in_ranges, strict=True)))
        usual = self._usual_in(samples, self._mesh.shares[cells].prod(axis=1))
        return _Usual(usual.size[of_places], usual.parts[of_places])

    def hidden(self, gauges: Sequence[Call]) -> UnseenFeature:
        worst = UnseenFeature()
        for found in self._features(gauges):
            places, shares = self._missed(found)
            share = max(float(shares.sum()), self._rounded_away(found))
            if not share <= worst.share:
                at = places[:, shares.argmax()] if shares.any() else found.jumps.lows[:, 0]
                worst = UnseenFeature(share, dict(zip(self._names, at.tolist(), strict=True)))
        return worst


class _Inspected(NamedTuple):
    program: Program
    domain: Domain
    is_integrated: bool
    has_own_rule: bool = False
    """The features of what is given are then held against that rule."""
    margin: Expression | None = None
    """That of a constraint. It is the measure of a violation, whose own kinks are no features."""


def _inspected(statement: Statement) -> Iterator[_Inspected]:
    """Yield each equation, energy and integrand, with its domain."""
    for term in (*statement.must_hold, *statement.energies):
        stated, program = statement.terms[term], statement.programs[term]
        domain = None if stated._given else stated.domain
        if domain:
            margin = stated._margin if isinstance(stated, Constraint) else None
            yield _Inspected(program, domain, is_integrated=term in statement.energies, margin=margin)
        for leaf, integrand in program.integrands.items():
            if integrand.has_data or isinstance(leaf._domain, Points):
                continue
            if not leaf._free:
                yield _Inspected(integrand, leaf._domain, is_integrated=True, has_own_rule=True)
            elif domain and set(domain._names).isdisjoint(leaf._domain._names):
                yield _Inspected(integrand, domain * leaf._domain, is_integrated=True)


def hidden_features(
    comparison: Comparison, solution: Approximation, followed: Followed = _NOTHING
) -> Iterator[UnseenFeature]:
    """Yield the largest feature that the solution has missed in each part of each term."""
    context, known = comparison.context(solution), set(followed.gauges)
    for node in walk(term.expression for term in comparison.statement.terms):
        if isinstance(node, Integral):
            yield unseen_in(node, context.nodes if node._varies else context.quadrature)
    for program, domain, is_integrated, has_own_rule, margin in _inspected(comparison.statement):
        searched = program if margin is None else Program(margin, 1)
        if not (searched.field_partials and gauges_of([searched.expression])):
            continue
        for chart in charts_of(domain):
            gauges = gauges_of([chart.restricted(searched.expression)])
            gauges = [one for one in gauges if one not in known and one._args[0] not in comparison.statement.springs]
            if gauges := [gauge for gauge in gauges if gauge._varies or not has_own_rule]:
                terms = program.expression, searched.field_partials
                yield _Inspection(comparison, solution, *terms, domain, chart, is_integrated, followed).hidden(gauges)


def _variation_over_norm(comparison: Comparison, solution: Approximation) -> float:
    """Return the largest of an unknown."""
    ratios = []
    for index, (values, size) in enumerate(zip(comparison.values(solution), comparison.sizes(solution), strict=True)):
        ratios.append(size / max(comparison.norm(index, values), size))
    return max(ratios)


def with_hidden_features(
    evidence: Evidence, comparison: Comparison, solution: Approximation, followed: Followed = _NOTHING
) -> Evidence:
    """Return the evidence of a better solution that may have stepped over the same features, with those counted."""
    is_own_correction = evidence.finding in (Finding.ESTIMATED, Finding.NO_SOLUTION) and solution.layout.meshed
    if not (evidence.is_accurate or is_own_correction):  # a whole solve has shown a failure already
        return evidence
    share = 0.0
    for hidden in hidden_features(comparison, solution, followed):
        if matters(hidden) and not hidden.share < _BEYOND_ESTIMATE * evidence.error:
            return Evidence(Finding.HIDDEN, place=hidden.place)
        share = max(share, hidden.share)
    if not share or evidence.finding is not Finding.ESTIMATED:
        return evidence
    relative = share * _variation_over_norm(comparison, solution)

    def estimate() -> Estimate | None:
        found = evidence.estimate()
        return found and found._replace(relative=max(found.relative, relative))

    return evidence._replace(error=max(evidence.error, share), estimate=estimate)
