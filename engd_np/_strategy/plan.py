"""A plan: the networks, points and weights that turn a problem into one objective."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .._backend import Backend, HostArray, Team
from .._geometry import Rule, Style, join
from .._language import Domain, Parameter, Points, Unknown
from .._models import Formula, Model, Network, Number, Waves, draw, network
from .._objectives import Context, Layout, Piece, ProblemObjective
from .statement import Role, Statement
from .units import frame


class Plan(NamedTuple):
    seed: int
    models: tuple[Model, ...]
    counts: tuple[int, ...]
    """The points of each term, roughly."""
    extra: tuple[Rule | None, ...]
    """Points added where fresh ones showed a large residual."""
    weights: tuple[float, ...]
    shifts: tuple[HostArray | None, ...]
    """Lagrange multipliers, each over its term's weight."""
    ridges: tuple[float, ...]
    nodes: float = 1.0
    """The density of the rules inside `integral`."""
    window: float = 1.0
    """The share of the time span that is covered so far."""
    penalty: float = 1.0
    """How much more the equations weigh than the misfits and energies."""

    draw: int = 0
    """How often the Sobol points have been drawn anew."""

    @property
    def layout(self) -> Layout:
        return Layout.of(self.models)

    @property
    def has_waves(self) -> bool:
        return any(isinstance(model, Waves) for model in self.models)

    def without_additions(self) -> "Plan":
        """With no added points and no multipliers."""
        return self._replace(extra=(None,) * len(self.extra), shifts=(None,) * len(self.shifts))

    def total(self, term: int) -> int:
        return self.counts[term] + len(self.extra[term] or ())

    def stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])


def first_width(dimension: int) -> int:
    return {1: 20, 2: 48, 3: 64}.get(dimension, min(16 * dimension, 128))


def model_of(unknown: Unknown, offset: float = 0.0, scale: float = 1.0) -> Model:
    if isinstance(unknown, Parameter):
        return Number(unknown.positive)
    if unknown._formula:
        return Formula(unknown._formula[0], len(unknown._formula[1]))
    hidden = unknown._hidden or (first_width(len(unknown._names)),)
    return network(hidden, unknown._activation or "tanh", *frame(unknown), offset, scale)


def start_of(unknown: Unknown, model: Model, rng: np.random.Generator) -> HostArray:
    if isinstance(model, Network):
        return draw(model, rng)
    if isinstance(unknown, Parameter):
        return np.array([np.log(unknown.start) if unknown.positive else unknown.start])
    assert unknown._formula
    return unknown._formula[1]


def default_count(domain: Domain, parameters: int, dimension: int, is_energy: bool) -> int:
    """About two points to a parameter inside a `dimension`-dimensional solid, and its faces' share."""
    per_parameter = {1: 2, 2: 1.8, 3: 3}.get(dimension, 6)
    inside = min(
        max(per_parameter * parameters, 100 if dimension == 1 else 200), 3000 + parameters * (parameters < 5000)
    )
    inside *= 1 if not is_energy else 2 if dimension == 1 else 3
    if domain._dimension >= dimension:
        return round(max(inside, 6 * len(domain._patches)))
    faces = len(domain._faces)
    on_faces = 1.3 * min(faces, 2 * dimension) * inside ** (domain._dimension / dimension)
    return round(max(min(on_faces, inside / 2), 4 * faces))


def default_counts(statement: Statement, models: Sequence[Model]) -> tuple[int, ...]:
    counts = []
    for term, fields, role in zip(statement.terms, statement.fields, statement.roles, strict=True):
        if term.domain is None or term._given is not None:
            counts.append(len(term._given or [0]))
        elif isinstance(term.points, int):
            counts.append(term.points)
        else:
            parameters = max((models[statement.index[field]].size for field in fields), default=1)
            dimension = max(1, term.domain._dimension, *(len(field._names) for field in fields))
            counts.append(default_count(term.domain, parameters, dimension, role is Role.ENERGY))
    return tuple(counts)


def quadrature(density: float) -> Callable[[Domain], Rule]:
    """The rules for `integral`."""

    @cache
    def rule(domain: Domain) -> Rule:
        count = {0: 1, 1: 100, 2: 1600}.get(domain._dimension, 4096) * max(1, len(domain._patches) / 4)
        return domain._rule(round(density * count), np.random.default_rng(0))

    return rule


class Workshop:
    """Builds the objectives of one problem."""

    def __init__(self, statement: Statement, backend: Backend, team: Team) -> None:
        self.statement, self.backend, self.team = statement, backend, team

    def context(self, plan: Plan, density: float = 1.0) -> Context:
        return Context(self.statement.index, plan.layout, self.backend, quadrature(density * plan.nodes))

    def rule(self, plan: Plan, term: int, count: int, stream: int, style: Style = "gauss") -> Rule:
        """Points on a term's domain, within the plan's window of time."""
        domain = self.statement.terms[term].domain
        if domain is None:
            return Rule.uniform({})
        self.backend.require(count * (3 * len(domain._names) + 8), f"a term with {count:,} points", "reduce points=")
        return self.windowed(
            plan, domain._rule(count, plan.stream(stream, term, count, 0 if stream else plan.draw), style)
        )

    def windowed(self, plan: Plan, rule: Rule) -> Rule:
        if plan.window < 1 and self.statement.time and self.statement.time[0] in rule.points:
            name, start = self.statement.time
            rule = replace(rule, points=rule.points | {name: start + plan.window * (rule.points[name] - start)})
        return rule

    def own_rule(self, plan: Plan, term: int) -> Rule:
        stated = self.statement.terms[term]
        if isinstance(stated.points, Points) and stated.domain is not None:
            given = Rule.uniform(stated.points._locations)
            return replace(given, measure=given.mean * quadrature(1.0)(stated.domain).measure.sum())
        rule = self.rule(plan, term, plan.counts[term], stream=0)
        if (extra := plan.extra[term]) is None:
            return rule
        mean = np.append(rule.mean, extra.mean)
        return Rule(join([rule.points, extra.points]), mean, mean)

    def objective(self, plan: Plan, theta: HostArray, rules: Sequence[Rule] | None = None) -> ProblemObjective:
        statement = self.statement
        rules = rules or [self.own_rule(plan, term) for term in range(len(statement.terms))]
        pieces = [
            Piece(program, rule, role is Role.ENERGY)
            for program, rule, role in zip(statement.programs, rules, statement.roles, strict=True)
        ]
        objective = ProblemObjective(pieces, self.context(plan), self.backend.asarray(theta), self.team)
        objective.must_vanish = not statement.is_fit
        return objective


def weighted(objective: ProblemObjective, plan: Plan) -> ProblemObjective:
    return objective.weighted(plan.weights, plan.shifts, plan.ridges)
