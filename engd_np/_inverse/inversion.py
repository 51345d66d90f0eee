"""The parts of an inverse problem: what is fitted, and the forward problem that then determines the states."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._assembly.definitions import leaf_in_terms_of
from .._assembly.program import Program, ignores_level
from .._assembly.solved import Givens
from .._assembly.statement import Role, Statement
from .._assembly.suitability import is_governed
from .._geometry import SPACE
from .._language import (
    ZERO,
    Constraint,
    Expression,
    Field,
    FieldValue,
    Unknown,
    as_expression,
    with_leaves,
)
from .._models import Approximation


def _is_inner(statement: Statement, term: int) -> bool:
    """Return whether a term fills the domains of all its fields."""
    domain = statement.terms[term].domain
    return domain is not None and all(domain._dimension >= len(field._names) for field in statement.fields[term])


def states_of(statement: Statement) -> list[Field]:
    """Return the fields that equations determine. One that only gives a wider field its conditions is none of them."""

    def is_only_a_condition(field: Field) -> bool:
        terms = statement.terms_with[field]
        return not statement.order(field) and not any(_is_inner(statement, term) for term in terms)

    return [field for field in statement.governed_fields if not is_only_a_condition(field)]


def _forward_terms(statement: Statement) -> list[int]:
    """Return the equations that hold a state."""
    states = set(states_of(statement))
    return [term for term in statement.equations if not states.isdisjoint(statement.fields[term])]


def is_inversion(statement: Statement) -> bool:
    """Return whether data are to determine some fields, and equations with their conditions may determine the rest."""
    states = states_of(statement)
    if not (statement.misfits and 0 < len(states) < len(statement.all_fields) and statement.is_open):
        return False
    if Role.ENERGY in statement.roles or Role.PENALTY in statement.roles or statement.has_equations_at_given_points:
        return False
    if any(isinstance(term, Constraint) for term in statement.terms):
        return False
    if any(np.isfinite(parameter.bounds).any() for parameter in statement.parameters):
        return False
    if any(len(field._names) > SPACE or field.domain._unbounded for field in statement.all_fields):
        return False

    forward = _forward_terms(statement)
    if any(sibling not in forward for term in forward for sibling in statement.siblings[term]):
        return False
    programs = [statement.programs[term] for term in forward]
    has_conditions = not all(_is_inner(statement, term) for term in forward)
    return has_conditions and all(is_governed(statement, one) and not ignores_level(programs, one) for one in states)


def _leading_coefficients(statement: Statement, program: Program) -> dict[FieldValue, Expression]:
    """Return the factors on a term's highest derivatives of the states."""
    states = set(states_of(statement))
    partials = {leaf: factor for leaf, factor in program.field_partials.items() if leaf._field in states}
    highest = max([1, *(sum(leaf._orders) for leaf in partials)])
    return {leaf: factor for leaf, factor in partials.items() if sum(leaf._orders) == highest}


def _vanishes_with(field: Field, expression: Expression) -> bool:
    def at_zero(leaf: Expression) -> Expression:
        return ZERO if isinstance(leaf, FieldValue) and leaf._field is field else leaf

    return with_leaves(expression, at_zero) is ZERO


def must_keep_its_sign(statement: Statement, field: Field) -> bool:
    """Return whether an equation would degenerate where this field vanished, as it does with a conductivity.

    It would if it lost all its derivatives there, or its highest along one axis, from the second order on.
    """
    for term in _forward_terms(statement):
        if _is_inner(statement, term):
            factors = _leading_coefficients(statement, statement.programs[term])
            lost = [leaf for leaf, factor in factors.items() if _vanishes_with(field, factor)]
            if lost and (len(lost) == len(factors) or any(max(leaf._orders) == sum(leaf._orders) > 1 for leaf in lost)):
                return True
    return False


def is_stationary_at_zero(statement: Statement, field: Field) -> bool:
    """Return whether no term responds to a field while it is zero, as with its square."""
    partials = (item for program in statement.programs for item in program.field_partials.items())
    return all(_vanishes_with(field, factor) for leaf, factor in partials if leaf._field is field)


@dataclass(frozen=True, eq=False)
class Inversion:
    """An iterate has a part for each unknown of the statement. For a field that has a sign, that is log|field|."""

    statement: Statement
    signs: tuple[float, ...]
    """For each unknown: ±1 if it must keep that sign, as a conductivity must, and otherwise 0."""

    @cached_property
    def fitted(self) -> list[int]:
        """The places of the parameters, and of the fields that no equation determines."""
        states = set[Unknown](states_of(self.statement))
        return [index for index, unknown in enumerate(self.statement.unknowns) if unknown not in states]

    @cached_property
    def forward_terms(self) -> list[int]:
        return _forward_terms(self.statement)

    @cached_property
    def conditions(self) -> list[int]:
        """The equations that hold only what is fitted, such as a coefficient's values on the boundary."""
        return [term for term in self.statement.equations if term not in self.forward_terms]

    def _as_exponential(self, leaf: Expression) -> Expression:
        if not isinstance(leaf, FieldValue) or not (sign := self.signs[self.statement.index[leaf._field]]):
            return leaf
        return leaf_in_terms_of(leaf, as_expression(sign * np.exp(leaf._field)))

    @cached_property
    def programs(self) -> list[Program]:
        """The terms, as they depend on an iterate."""
        return [Program(with_leaves(term.expression, self._as_exponential), 1) for term in self.statement.terms]

    @cached_property
    def leading_coefficients(self) -> Mapping[int, list[Program]]:
        """Those of each equation inside a domain."""
        return {
            term: [Program(factor, 0) for factor in _leading_coefficients(self.statement, self.programs[term]).values()]
            for term in filter(self.statement.is_interior, self.forward_terms)
        }

    def forward(self, iterate: Approximation) -> Statement:
        """Return the problem for the states, in which all that is fitted is given."""
        whole, parts = self.statement, iterate.parts
        givens = Givens({whole.unknowns[index]: parts[index] for index in self.fitted})
        in_iterate = partial(with_leaves, replacement=self._as_exponential)
        terms = {
            name: term._mapped(lambda scalar: givens(in_iterate(scalar)))
            for name, term in whole.written.items()
            if whole.groups[name][0] in self.forward_terms
        }
        return whole.with_terms(terms)

    def with_states(self, iterate: Approximation, forward: Statement, states: Approximation) -> Approximation:
        places = (self.statement.index[unknown] for unknown in forward.unknowns)
        return iterate.with_parts(dict(zip(places, states.parts, strict=True)))

    def columns(self, iterate: Approximation) -> np.ndarray:
        """Return the entries of θ that are fitted."""
        entries = np.arange(len(iterate.theta))
        return np.concatenate([entries[iterate.layout.spans[index]] for index in self.fitted])
