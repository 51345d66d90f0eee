"""The judgement of a θ, on points that the solver never saw."""

from functools import cached_property
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray
from .._geometry import Rule
from .._language import Expression, Field, FieldValue, Parameter
from .._models import Network
from .._objectives import Objective, Point, Program, Sampled, Site, batch_slices, evaluate, linearise
from .plan import Plan, Workshop, default_counts, weighted
from .units import frame
from .weights import term_sizes

HOLDS = 1e-3
"""The largest defect of an equation that still counts as holding."""
ROUND_OFF = 2e-13
"""A defect that rounding alone may explain."""
STATIONARY = 1e-4
"""The largest relative Newton decrement that still counts as stationary."""

_MOST_POINTS = 40_000


class Review(NamedTuple):
    residuals: dict[int, float]
    """The root mean square of each residual on a domain."""
    defects: dict[int, float]
    """Its mean size relative to its own parts, which is free of units."""
    spreads: dict[int, tuple[float, float]]
    """The mean and the standard deviation of each field."""
    unrest: float = 0.0
    """The Newton decrement of the misfits and energies, as a multiple of what is allowed."""

    @property
    def defect(self) -> float:
        return max(self.defects.values(), default=0.0)

    @property
    def score(self) -> float:
        """At most 1 for a success."""
        return max(self.defect / HOLDS, self.unrest)


def unrest(objective: Objective, point: Point, share: float = 1.0, noise: float = 0.0) -> float:
    """Newton's decrement over its allowance, which for data is at least a part of their `noise`.

    `share` is the part of the rows' norm that belongs to the terms that are being minimised.
    """
    xp = objective.backend.xp
    model = linearise(objective, point, precise=share < 0.1)
    if not isfinite(reference := share * model.reference()):
        return inf
    step = model.solver(share * xp.where(objective.in_network > 0, 1e-4, 1e-6) * model.units)(*model.right_sides)
    decrement = sqrt(abs(float((model.gradient * step).sum())))
    allowed = max(STATIONARY * (reference if objective.layout.networks else reference / 100), 0.05 * noise)
    return objective.team.agree(decrement / allowed if allowed else inf if decrement else 0.0)


class Examiner:
    """The fresh points of one plan."""

    def __init__(self, workshop: Workshop, plan: Plan) -> None:
        self.workshop, self.plan = workshop, plan
        self._statement, self._backend = workshop.statement, workshop.backend
        self._context = workshop.context(plan, density=1.3)
        self._last: tuple[Array, Review] | None = None
        self._defaults = default_counts(self._statement, plan.models)

    def rule(self, term: int) -> Rule:
        """More points than the solver's, and so other Gauss nodes, nearer to the corners too."""
        plan, stated = self.plan, self._statement.terms[term]
        if self._statement.programs[term].has_data:
            return self.workshop.own_rule(plan, term)
        count = max(plan.total(term), min(self._defaults[term] if stated.points is None else 300, 3000))
        count = round(1.6 * count) + 1 if count <= _MOST_POINTS else _MOST_POINTS // 2
        return self.workshop.rule(plan, term, count, 1, "gauss" if term in self._statement.energies else "graded")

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
                rule = unknown.domain._rule(200, self.plan.stream(3), "random")
                rule = self.workshop.windowed(self.plan, rule[:: 1 + len(rule) // 400])
                fields[unknown] = Sampled(Program(unknown, 0), Site.of(rule), self._context)
        return fields

    def residuals(self, term: int, rule: Rule, theta: Array) -> HostArray:
        return evaluate(self._statement.programs[term], rule, theta, self._context)

    def energy(self, term: int, theta: Array) -> float:
        rule = self.rule(term)
        return self.workshop.team.agree(float(rule.measure @ self.residuals(term, rule, theta)))

    def judge(self, theta: Array, with_fit: bool) -> Review:
        """Judging the misfits and energies too takes a linearisation."""
        if self._last is None or self._last[0] is not theta:
            self._last = theta, self._equations(theta)
        review = self._last[1]
        return review._replace(unrest=self._stationarity(self._backend.to_host(theta))) if with_fit else review

    def _equations(self, theta: Array) -> Review:
        backend, xp = self._backend, self._backend.xp
        spreads = {}
        for unknown, sampled in self._fields.items():
            values = backend.to_host(sampled(theta).result)
            spreads[self._statement.index[unknown]] = float(values.mean()), float(values.std())
        residuals, defects = {}, {}
        for term, batches in self._sampled.items():
            columns = []
            for sampled in batches:
                own = sampled(theta)
                columns.append(backend.to_host(xp.stack([own.result, *own.leaves, *map(own.spread, own.slopes)])))
            table, mean = abs(np.concatenate(columns, axis=1)), self._rules[term].mean
            residuals[term] = float(np.nan_to_num(np.sqrt(table[0] ** 2 @ mean), nan=inf))
            if term in self._statement.must_hold:
                defects[term] = self._defect(term, table, mean, spreads, own.integral_sizes())
        return self.workshop.team.agree(Review(residuals, defects, spreads))

    def _defect(
        self,
        term: int,
        table: HostArray,
        mean: HostArray,
        spreads: dict[int, tuple[float, float]],
        integrals: dict[Expression, float],
    ) -> float:
        """mean|e| over Σ mean|∂e/∂leaf·leaf|, times the turns of the solution over which errors add up."""
        leaves = self._statement.programs[term].leaves
        parts, turns = 0.0, 1.0
        for leaf, values, slopes in zip(leaves, table[1:], table[1 + len(leaves) :], strict=False):
            floor = integrals.get(leaf) or self._natural_size(leaf, spreads)
            if isinstance(leaf, FieldValue) and any(leaf._orders) and floor:
                turns = max(turns, float(values @ mean / floor) ** (1 / sum(leaf._orders)) / np.pi)
            parts += float(np.nan_to_num(slopes * np.maximum(values, floor), posinf=0) @ mean)
        size = float(table[0] @ mean)
        return 0.0 if size == 0 else turns * size / parts if parts and isfinite(size) else inf

    def _natural_size(self, leaf: Expression, spreads: dict[int, tuple[float, float]]) -> float:
        """What a leaf would measure if its field varied gently; it stands in where the leaf vanishes."""
        if not isinstance(leaf, FieldValue):
            return 1e-6 * abs(leaf.start) if isinstance(leaf, Parameter) and not leaf.positive else 0.0
        index = self._statement.index[leaf._field]
        model, (level, spread) = self.plan.models[index], spreads[index]
        spread = max(spread, 1e-4 * (model.scale if isinstance(model, Network) else abs(level)))
        lengths = [length or 1.0 for length in frame(leaf._field)[1]]
        return float(spread / np.prod(np.power(lengths, leaf._orders)))

    def _stationarity(self, theta: HostArray) -> float:
        """Energies and penalties get fresh points. Equations keep theirs, to which their multipliers belong."""
        workshop, plan, statement = self.workshop, self.plan, self._statement
        rules = [
            workshop.own_rule(plan, term) if term in statement.equations + statement.misfits else self.rule(term)
            for term in range(len(statement.terms))
        ]
        objective = weighted(workshop.objective(plan, theta, rules), plan)
        point = objective.evaluate(objective.theta0)
        if not isfinite(point.energy):
            return inf
        share = 1.0
        if statement.equations:
            sizes = term_sizes(objective, point)
            share = sqrt(sizes[statement.soft].sum() / sizes.sum()) or 1.0
        noise = max((sqrt(2 * point.energies[term]) for term in statement.misfits), default=0.0)
        return unrest(objective, point, share, noise)
