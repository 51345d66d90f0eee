"""From a problem and a discretisation to its objective."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backend import SERIAL, Backend, Communicator
from .._geometry import CellRule, Rule, Style, collocation_rule, join
from .._language import Domain, Parameter, Points, Unknown
from .._models import Layout, Model, Number
from .causality import fading_in_time
from .cell_rules import INTEGRATION_DENSITY, as_one_region, rule_on_cells
from .cell_terms import cell_terms
from .corners import beside_corners
from .discretisation import Discretisation, Stream
from .integrals import integral_nodes, quadrature
from .points import plain_rule, stacked
from .program import Context, Program
from .solid_rules import rule_in_solid
from .stated_models import formula_of
from .statement import Statement
from .terms import PlacedTerm, ProblemObjective, ProblemPoint, problem_objective

_FLOATS_PER_COORDINATE, _FLOATS_PER_POINT = 3, 8
"""A rule takes so many while it is drawn."""
_FLOATS_PER_POINT_ON_MESH = 200
"""The tables of polynomials take about so many."""


def context_of(
    index: Mapping[Unknown, int], models: Sequence[Model], backend: Backend, density: float = 1.0
) -> Context:
    """Here models get users' own functions and bounds, which no discretisation holds."""
    bound = list(models)
    for unknown, place in index.items():
        if isinstance(unknown, Parameter):
            bound[place] = Number(unknown.positive, unknown.bounds)
        elif unknown._formula and models[place].is_users_function:
            bound[place] = formula_of(unknown, backend)
    return Context(index, Layout(bound), backend, quadrature(density), integral_nodes(index, bound, density))


def in_norm(rule: Rule, statement: Statement, term: int, discretisation: Discretisation) -> Rule:
    """Return a term's rule with the weights of the norm in which networks are trained."""
    rule = beside_corners(rule, statement, term, discretisation.corners)
    return fading_in_time(rule, statement, term, discretisation.growth)


class Assembler(NamedTuple):
    """A problem, with the place where it is computed."""

    statement: Statement
    backend: Backend
    communicator: Communicator = SERIAL

    def context(self, discretisation: Discretisation, density: float = 1.0) -> Context:
        return context_of(self.statement.index, discretisation.models, self.backend, density * discretisation.density)

    def rule(
        self, discretisation: Discretisation, term: int, count: int, stream: Stream, style: Style = "gauss"
    ) -> Rule:
        """Return about so many points on a term's domain."""
        domain = self.statement.terms[term].domain
        if domain is None:
            return Rule.uniform({})
        self._require_points(count, _FLOATS_PER_COORDINATE * len(domain._names) + _FLOATS_PER_POINT)
        draw = discretisation.draw if stream is Stream.POINTS else 0
        return domain._rule(count, discretisation.random(stream, term, count, draw), style)

    def _require_points(self, count: int, floats_per_point: int) -> None:
        self.backend.require(count * floats_per_point, f"a term with {count:,} points", "reduce points=")

    def own_rule(self, discretisation: Discretisation, term: int) -> Rule:
        """Return the points on which a term is solved, if they follow no mesh."""
        stated = self.statement.terms[term]
        if isinstance(stated.points, Points) and stated.domain is not None:
            given = Rule.uniform(stated.points._locations)
            return replace(given, measure=given.mean * plain_rule(stated.domain).measure.sum())
        added = discretisation.added[term]
        if added and not discretisation.counts[term]:
            return added
        rule = self.rule(discretisation, term, discretisation.counts[term], Stream.POINTS)
        if added is not None:
            mean = np.append(rule.mean, added.mean)
            rule = Rule(join([rule.points, added.points]), mean, mean)
        return in_norm(rule, self.statement, term, discretisation)

    def cell_rule(self, discretisation: Discretisation, term: int, density: float = 1.0) -> CellRule:
        """Return the points of a term on its fields' meshes. There, a number of `points=` is a lower bound."""
        statement = self.statement
        stated = statement.terms[term]
        least = stated.points if isinstance(stated.points, int) else 0
        self._require_points(least, _FLOATS_PER_POINT_ON_MESH)
        if statement.is_fit and term in statement.soft:
            density *= discretisation.density * INTEGRATION_DENSITY
        found = rule_on_cells(stated._siblings, stated.domain, statement.index, discretisation.models, density, least)
        if found and not found.is_exact and stated.domain and term in statement.energies:
            found = self._in_solid(discretisation, term, stated.domain, density / INTEGRATION_DENSITY) or found
        return found or as_one_region(self.own_rule(discretisation, term))

    def _in_solid(self, discretisation: Discretisation, term: int, domain: Domain, density: float) -> CellRule | None:
        """Return Gauss's points on a curved solid or its surface. Scattered ones would do only for an equation."""
        statement, models = self.statement, discretisation.models
        rule = rule_in_solid(statement.terms[term].expression, domain, statement.index, models, density)
        field = statement.fields[term][0]
        if not rule or not (model := models[statement.index[field]].meshed):
            return None
        cells = model.mesh.locate(stacked(rule.points, field._names))
        return CellRule(replace(rule, mean=rule.measure / np.bincount(cells, rule.measure)[cells]), cells, True)

    def _rule_of_rows(self, discretisation: Discretisation, term: int) -> CellRule:
        """Return the points on its fields' meshes at which a term is solved."""
        pairings = self.statement.pairings if discretisation.is_collocated else None
        if not pairings or term not in pairings:
            return self.cell_rule(discretisation, term)
        field, order = pairings[term]
        mesh = discretisation.approximation.layout.meshed[self.statement.index[field]].mesh
        return collocation_rule(field._names[0], mesh, order)

    def objective(self, discretisation: Discretisation, rules: Sequence[Rule] = ()) -> ProblemObjective:
        """Return the objective. Without meshes, other `rules` may take the place of the terms' own."""
        statement = self.statement
        context = self.context(discretisation)
        terms = range(len(statement.terms))
        if discretisation.is_piecewise:
            cell_rules = [self._rule_of_rows(discretisation, term) for term in terms]
            cells = cell_terms(statement, discretisation, cell_rules, context)
            pieces = cells.pieces + [interface.piece for interface in cells.interfaces]
        else:
            cells = None
            rules = rules or [self.own_rule(discretisation, term) for term in terms]
            pieces = [self._piece(discretisation, term, rules[term]) for term in terms]

        theta = self.backend.asarray(discretisation.theta)
        minimum = None if statement.is_fit else 0.0
        communicator = self.communicator.with_all_points() if cells else self.communicator
        objective = problem_objective(pieces, context, theta, communicator, minimum)
        objective = replace(objective, cells=cells, groups=statement.groups, is_square=discretisation.is_collocated)
        objective = replace(objective, is_sample=discretisation.draw > 0)
        weights = discretisation.weights + (discretisation.penalty,) * (len(pieces) - len(terms))
        return objective.weighted(weights, discretisation.multipliers, () if cells else discretisation.ridges)

    def program(self, discretisation: Discretisation, term: int) -> Program:
        """Return a term as it is solved."""
        statement = self.statement
        is_relative = any(model.is_positive for model in discretisation.models) and term in statement.relative_programs
        return statement.relative_programs[term] if is_relative else statement.programs[term]

    def _piece(self, discretisation: Discretisation, term: int, rule: Rule) -> PlacedTerm:
        statement = self.statement
        stated = statement.terms[term]
        domain = None if stated._given else stated.domain
        return PlacedTerm(self.program(discretisation, term), rule, term in statement.energies, domain=domain)

    def first_point(self, discretisation: Discretisation) -> ProblemPoint:
        objective = self.objective(discretisation)
        return objective.evaluate(objective.theta0)
