"""The judgement of a θ, on points that the solver never saw."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, HostArray
from .._discretisation import (
    Discretisation,
    Discretiser,
    Program,
    Sampled,
    Site,
    Stream,
    batch_slices,
    default_counts,
    evaluate,
    frame,
    reach,
    soft_share,
)
from .._geometry import Rule, Style
from .._language import Expression, Field, FieldValue, Parameter
from .._models import Cells, Network
from .._settings import Verdict
from .imbalance import residual_norms
from .stationarity import stationarity


class Review(NamedTuple):
    residuals: dict[int, float]
    """The root mean square of each residual on a domain."""
    defects: dict[int, float]
    """Its mean size relative to its own parts, which is free of units."""
    spreads: dict[int, tuple[float, float]]
    """The mean and the standard deviation of each field."""
    stationarity: float = 0.0
    """The Newton decrement of the misfits and energies, as a multiple of what is allowed."""
    local_defects: Mapping[int, float] = {}
    """Each defect where it is worst, relative to the parts there."""
    places: Mapping[int, Mapping[str, float]] = {}
    """Where that is."""

    @property
    def failing(self) -> list[int]:
        """The equations that don't hold, the worst first."""
        excess = {
            term: max(defect / Verdict.holds, self.local_defects.get(term, 0.0) / Verdict.holds_locally)
            for term, defect in self.defects.items()
        }
        return sorted((term for term in excess if not excess[term] <= 1), key=excess.__getitem__, reverse=True)

    @property
    def defect(self) -> float:
        return max(self.defects.values(), default=0.0)

    @property
    def score(self) -> float:
        """At most 1 for a success."""
        return max(self.defect / Verdict.holds, self.stationarity)


def _defects(sizes: HostArray, parts: HostArray, mean: HostArray) -> tuple[float, float, int]:
    """A residual's size over its parts: in the mean, and on the worst of its points; and the very worst point."""
    size, typical = float(sizes @ mean), float(parts @ mean)
    if not (size and typical and isfinite(size)):
        return (inf, inf, int(np.argmax(sizes))) if size else (0.0, 0.0, 0)
    ratios = sizes / np.maximum(parts, Verdict.least_parts * typical)
    order = np.argsort(-ratios)
    weights = np.diff(np.minimum(np.cumsum(mean[order]), Verdict.worst_share), prepend=0.0)
    return size / typical, float(weights @ ratios[order] / weights.sum()), int(np.argmax(ratios * np.sqrt(mean)))


class Validation:
    """The fresh points of one discretisation. What they show goes through the loop's `agree`."""

    def __init__(self, discretiser: Discretiser, chosen: Discretisation, agree: Callable[[Any], Any]) -> None:
        self.discretiser, self.chosen, self._agree = discretiser, chosen, agree
        self._statement, self._backend = discretiser.statement, discretiser.backend
        self._context = discretiser.context(chosen, Verdict.density)
        self._last: tuple[Array, Review] | None = None

    def of(self, chosen: Discretisation) -> "Validation":
        return Validation(self.discretiser, chosen, self._agree)

    @cached_property
    def _default_counts(self) -> tuple[int, ...]:
        return default_counts(self._statement, self.chosen.models)

    def rule(self, term: int) -> Rule:
        """More points than the solver's, and so other Gauss nodes, nearer to the corners too."""
        chosen, statement = self.chosen, self._statement
        if chosen.is_piecewise:
            return self._on_cells(term)
        if statement.programs[term].has_data:
            return self.discretiser.own_rule(chosen, term)
        is_own = statement.terms[term].points is None
        least = self._default_counts[term] if is_own else Verdict.least_points
        count = max(chosen.total(term), min(least, Verdict.most_least_points))
        count = round(Verdict.more_points * count) + 1 if count <= Verdict.many_points else Verdict.many_points // 2
        style: Style = "gauss" if term in statement.energies else "graded"
        return self.discretiser.rule(chosen, term, count, Stream.FRESH_POINTS, style)

    def _on_cells(self, term: int) -> Rule:
        """A singular corner's residual never falls, so a cell counts by its measure and by its reach."""
        rule = self.discretiser.cell_rule(self.chosen, term, Verdict.density).rule
        mean = rule.measure.copy()
        for field in self._statement.fields[term][:1]:
            model = self.chosen.models[self._statement.index[field]]
            if isinstance(model, Cells) and set(field._names) <= set(rule.points):
                mean *= reach(model.mesh)[model.mesh.locate(np.array([rule.points[name] for name in field._names]))]
        return Rule(rule.points, rule.measure, mean / mean.sum())

    def _seams(self, theta: Array) -> dict[int, float]:
        if not any(isinstance(model, Cells) and len(model.mesh) > 1 for model in self.chosen.models):
            return {}
        objective = self.discretiser.objective(self.chosen, self._backend.to_host(theta))
        return residual_norms(objective.evaluate(theta), ()).by_term

    @cached_property
    def _rules(self) -> dict[int, Rule]:
        return {term: self.rule(term) for term in self._statement.on_domains}

    @cached_property
    def _sampled(self) -> dict[int, list[Sampled]]:
        programs = self._statement.programs
        return {
            term: [
                Sampled(programs[term], Site.of(rule, part), self._context)
                for part in batch_slices(programs[term], range(len(rule)), self._context)
            ]
            for term, rule in self._rules.items()
        }

    @cached_property
    def _fields(self) -> dict[Field, Sampled]:
        fields = {}
        for unknown in self._statement.unknowns:
            if isinstance(unknown, Field):
                rule = unknown.domain._rule(Verdict.field_points, self.chosen.random(Stream.FIELD_SIZES), "random")
                rule = rule[:: 1 + len(rule) // (2 * Verdict.field_points)]
                fields[unknown] = Sampled(Program(unknown, 0), Site.of(rule), self._context)
        return fields

    def residuals(self, term: int, rule: Rule, theta: HostArray) -> HostArray:
        return evaluate(self._statement.programs[term], rule, theta, self._context)

    def energy(self, term: int, theta: HostArray) -> float:
        rule = self.rule(term)
        return float(self._agree(rule.measure @ self.residuals(term, rule, theta)))

    def review(self, theta: Array, with_fit: bool) -> Review:
        """Judging the misfits and energies too takes a linearisation."""
        if self._last is None or self._last[0] is not theta:
            self._last = theta, self._equations(theta)
        review = self._last[1]
        return review._replace(stationarity=self._stationarity(self._backend.to_host(theta))) if with_fit else review

    def _equations(self, theta: Array) -> Review:
        backend, xp = self._backend, self._backend.xp
        spreads = {}
        for unknown, sampled in self._fields.items():
            values = backend.to_host(sampled(theta).result)
            spreads[self._statement.index[unknown]] = float(values.mean()), float(values.std())
        residuals, defects, local, places, found = {}, {}, {}, {}, {}
        for term, batches in self._sampled.items():
            columns = []
            for sampled in batches:
                own = sampled(theta)
                columns.append(backend.to_host(xp.stack([own.result, *own.leaves, *map(own.spread, own.slopes)])))
            table, mean = np.concatenate(columns, axis=1), self._rules[term].mean
            residuals[term] = float(np.nan_to_num(np.sqrt(table[0] ** 2 @ mean), nan=inf))
            if term in self._statement.must_hold:
                parts, turns = self._parts(term, table, mean, spreads, own.integral_sizes())
                found[term] = turns * abs(table[0]), parts, float(parts @ mean)
        for term, (sizes, parts, typical) in found.items():
            beside = max(found[other][2] for other in self._statement.siblings[term]) - typical
            defects[term], local[term], worst = _defects(sizes, parts + beside, self._rules[term].mean)
            places[term] = {name: float(at[worst]) for name, at in self._rules[term].points.items()}
        for term, jumps in self._seams(theta).items():
            defects[term] = max(defects.get(term, 0.0), jumps)
        return Review(*self._agree((residuals, defects, spreads, 0.0, local, places)))

    def _parts(
        self,
        term: int,
        table: HostArray,
        mean: HostArray,
        spreads: dict[int, tuple[float, float]],
        integrals: dict[Expression, float],
    ) -> tuple[HostArray, float]:
        """Σ|∂e/∂leaf·leaf| at each point, and the turns of the solution over which errors add up.

        A field's value counts from its mean, so that the zero of its unit doesn't matter. At a single point only its
        natural size counts, as that mean may be far larger.
        """
        leaves = self._statement.programs[term].leaves
        parts, turns = np.zeros(len(mean)), 1.0
        for leaf, values, slopes in zip(leaves, table[1:], table[1 + len(leaves) :], strict=False):
            floor = integrals.get(leaf) or self._natural_size(leaf, spreads)
            if isinstance(leaf, FieldValue) and not any(leaf._orders):
                values = (values - spreads[self._statement.index[leaf._field]][0]) * (len(mean) > 1)
            elif isinstance(leaf, FieldValue) and floor:
                turns = max(turns, float(abs(values) @ mean / floor) ** (1 / sum(leaf._orders)) / np.pi)
            parts += np.nan_to_num(abs(slopes) * np.maximum(abs(values), floor), posinf=0)
        return parts, turns

    def _natural_size(self, leaf: Expression, spreads: dict[int, tuple[float, float]]) -> float:
        """What a leaf would measure if its field varied gently; it stands in where the leaf vanishes."""
        if not isinstance(leaf, FieldValue):
            start = leaf.start if isinstance(leaf, Parameter) and not leaf.positive else 0.0
            return Verdict.least_parameter * abs(start)
        index = self._statement.index[leaf._field]
        model, (level, spread) = self.chosen.models[index], spreads[index]
        scale = model.scale if isinstance(model, Network | Cells) else Verdict.least_spread * abs(level)
        spread = max(spread, Verdict.least_spread * scale)
        lengths = [length or 1.0 for length in frame(leaf._field)[1]]
        return float(spread / np.prod(np.power(lengths, leaf._orders)))

    def _stationarity(self, theta: HostArray) -> float:
        """Energies and penalties get fresh points. Equations keep theirs, to which their multipliers belong."""
        discretiser, statement = self.discretiser, self._statement
        own, terms = statement.equations + statement.misfits, range(len(statement.terms))
        if self.chosen.is_piecewise:
            objective = discretiser.objective(self.chosen._replace(density=Verdict.density), theta)
        else:
            rules = [discretiser.own_rule(self.chosen, term) if term in own else self.rule(term) for term in terms]
            objective = discretiser.objective(self.chosen, theta, rules)
        point = objective.evaluate(objective.theta0)
        if not isfinite(point.energy):
            return inf
        noise = max((sqrt(2 * point.energies[term]) for term in statement.misfits), default=0.0)
        return stationarity(objective, point, soft_share(statement, point), noise)
