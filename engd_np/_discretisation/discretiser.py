"""From a problem and a discretisation to its objective."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend import Backend, Communicator, HostArray
from .._geometry import Rule, Style, join
from .._language import Field, Parameter, Points, Unknown
from .._linalg import Layout
from .._models import Model, Number
from .choices import formula_of, quadrature
from .discretisation import Discretisation, Stream
from .program import Context
from .statement import Role, Statement
from .terms import Piece, ProblemObjective, problem_objective


def context_of(index: Mapping[Unknown, int], models: Sequence[Model], backend: Backend, density: float) -> Context:
    """Here models get users' own functions and bounds, which no discretisation holds."""
    bound = list(models)
    for unknown, place in index.items():
        if isinstance(unknown, Field) and unknown._formula:
            bound[place] = formula_of(unknown, backend)
        elif isinstance(unknown, Parameter):
            bound[place] = Number(unknown.positive, unknown.bounds)
    return Context(index, Layout(bound), backend, quadrature(density))


class Discretiser(NamedTuple):
    statement: Statement
    backend: Backend
    communicator: Communicator

    def context(self, chosen: Discretisation, density: float = 1.0) -> Context:
        return context_of(self.statement.index, chosen.models, self.backend, density * chosen.density)

    def rule(self, chosen: Discretisation, term: int, count: int, stream: Stream, style: Style = "gauss") -> Rule:
        """Points on a term's domain, within the window of time."""
        domain = self.statement.terms[term].domain
        if domain is None:
            return Rule.uniform({})
        self.backend.require(count * (3 * len(domain._names) + 8), f"a term with {count:,} points", "reduce points=")
        rng = chosen.random(stream, term, count, chosen.draw if stream is Stream.POINTS else 0)
        return self.windowed(chosen, domain._rule(count, rng, style))

    def windowed(self, chosen: Discretisation, rule: Rule) -> Rule:
        if chosen.window < 1 and self.statement.time and self.statement.time[0] in rule.points:
            name, start = self.statement.time
            rule = replace(rule, points=rule.points | {name: start + chosen.window * (rule.points[name] - start)})
        return rule

    def own_rule(self, chosen: Discretisation, term: int) -> Rule:
        stated = self.statement.terms[term]
        if isinstance(stated.points, Points) and stated.domain is not None:
            given = Rule.uniform(stated.points._locations)
            return replace(given, measure=given.mean * quadrature(1.0)(stated.domain).measure.sum())
        rule = self.rule(chosen, term, chosen.counts[term], Stream.POINTS)
        if (added := chosen.added[term]) is None:
            return rule
        mean = np.append(rule.mean, added.mean)
        return Rule(join([rule.points, added.points]), mean, mean)

    def objective(self, chosen: Discretisation, theta: HostArray, rules: Sequence[Rule] = ()) -> ProblemObjective:
        statement = self.statement
        rules = rules or [self.own_rule(chosen, term) for term in range(len(statement.terms))]
        pieces = [
            Piece(program, rule, role is Role.ENERGY)
            for program, rule, role in zip(statement.programs, rules, statement.roles, strict=True)
        ]
        minimum = None if statement.is_fit else 0.0
        bare = problem_objective(pieces, self.context(chosen), self.backend.asarray(theta), self.communicator, minimum)
        return bare.weighted(chosen.weights, chosen.multipliers, chosen.ridges)
