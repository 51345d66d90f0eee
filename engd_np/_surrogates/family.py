"""Whether a problem has knobs, and the smaller problem at each of their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._assembly.features import given_features
from .._assembly.integrals import quadrature
from .._assembly.program import Program
from .._assembly.statement import Statement
from .._backend import HostArray
from .._features import is_rough
from .._geometry import SPACE, Bounds
from .._language import (
    Expression,
    Field,
    FieldValue,
    Integral,
    Parameter,
    Problem,
    Remainders,
    Term,
    Unknown,
    as_expression,
    coordinate,
    intervals_in,
    rebuilt,
    substitute,
    unknowns_like,
    walk,
)


def _is_passive(name: str, node: Expression) -> bool:
    """Return whether a node ties no two values of a coordinate together."""
    if isinstance(node, Integral):
        return name not in node._domain._names
    if isinstance(node, FieldValue):
        axis = node._field._names.index(name)
        return not node._orders[axis] and node._args[axis] is coordinate(name)
    return True


def fits_cells(statement: Statement) -> bool:
    """Return whether cells could hold the whole problem, with its knobs."""
    return all(len(field._names) <= SPACE for field in statement.all_fields)


def knobs_of(statement: Statement) -> Bounds:
    domains = [term.domain for term in statement.terms] + [field.domain for field in statement.all_fields]
    if statement.parameters or not statement.is_open or any(term.points is not None for term in statement.terms):
        return {}
    if any(domain is None or domain._unbounded for domain in domains):
        return {}
    first, *others = (intervals_in(domain) for domain in domains if domain is not None)
    shared = {name: ends for name, ends in first.items() if all(other.get(name) == ends for other in others)}
    nodes = list(walk(term.expression for term in statement.terms))
    return {name: ends for name, ends in shared.items() if all(_is_passive(name, node) for node in nodes)}


@dataclass(frozen=True, eq=False)
class Family:
    """A place in the knobs has one entry for each, between −1 and 1."""

    statement: Statement
    knobs: Bounds

    @cached_property
    def _without_knobs(self) -> Remainders:
        return Remainders(self.knobs)

    @cached_property
    def members(self) -> Mapping[Field, Unknown]:
        """What stands for each field at one place: a field of fewer coordinates, or a number."""
        fields = self.statement.all_fields
        return dict(zip(fields, unknowns_like(fields, self._without_knobs).values(), strict=True))

    def _in_members(self, _: Expression, node: Expression) -> Expression:
        if not isinstance(node, FieldValue):
            return node
        member, kept = self.members[node._field], self._other_axes(node._field)
        if isinstance(member, Parameter):
            return member
        return member._value(tuple(node._orders[axis] for axis in kept), *(node._args[axis] for axis in kept))

    def _other_axes(self, field: Field) -> list[int]:
        return [axis for axis, name in enumerate(field._names) if name not in self.knobs]

    @cached_property
    def _terms(self) -> dict[str, Term]:
        """Those of a member, in which the knobs are still coordinates."""
        terms = {}
        for name, term in self.statement.written.items():
            terms[name] = term._mapped(partial(rebuilt, replacement=self._in_members))
            terms[name].domain = term.domain and self._without_knobs(term.domain)
        return terms

    @cached_property
    def programs(self) -> list[Program]:
        """One for each scalar term of a member, in which the knobs are still coordinates."""
        return [Program(rebuilt(term.expression, self._in_members), 1) for term in self.statement.terms]

    @cached_property
    def can_share_rows(self) -> bool:
        """Whether no knob moves a jump or a field's argument, and no term has an integral, whose rule is its own."""
        for node in walk(program.expression for program in self.programs):
            is_placed = is_rough(node) or isinstance(node, FieldValue)
            if isinstance(node, Integral) or (is_placed and not node._free.isdisjoint(self.knobs)):
                return False
        return True

    def values_at(self, places: HostArray) -> dict[str, Any]:
        """Return those of the knobs, at one place or at one for each row."""
        lows, highs = np.transpose(list(self.knobs.values()))
        return dict(zip(self.knobs, (lows + (highs - lows) * (places + 1) / 2).T, strict=True))

    def at(self, place: HostArray) -> Statement:
        values = {name: as_expression(value) for name, value in self.values_at(place).items()}
        terms = {name: term._mapped(partial(substitute, values=values)) for name, term in self._terms.items()}
        statement = Statement(Problem(**terms))
        labels = dict(zip(self.members.values(), self.statement.labels, strict=True))
        statement.labels = [labels[unknown] for unknown in statement.unknowns]
        return statement


def _is_sharp_in(knobs: Bounds, statement: Statement) -> bool:
    """Return whether something given has a jump or a kink in a knob alone, or a feature that is narrow in one."""
    bounds = {name: ends for field in statement.all_fields for name, ends in field.domain._bounds.items()}
    given = given_features((term.expression for term in statement.terms), bounds, quadrature(1.0))
    return any(given.breaks(name) or given.pulses(name) or given.pulses(name, beside_others=True) for name in knobs)


def family_of(statement: Statement) -> Family | None:
    """Return None also where the members would be mere numbers, and cells or a plain fit find all of them at once."""
    if not (knobs := knobs_of(statement)):
        return None
    if fits_cells(statement) and _is_sharp_in(knobs, statement):
        return None  # cells can end there, and a polynomial in the knobs can't
    numbers = [field for field in statement.all_fields if set(field._names) <= set(knobs)]
    is_direct = statement.is_fit or not statement.is_nonlinear or len(knobs) <= SPACE
    if len(numbers) == len(statement.all_fields) and is_direct:
        return None
    has_tensors = any(field._whole is not None and field._whole._shape.axes for field in numbers)
    energies = (statement.terms[term].domain for term in statement.energies)
    has_energy_of_numbers = any(domain and set(domain._names) <= set(knobs) for domain in energies)
    return None if has_tensors or has_energy_of_numbers else Family(statement, knobs)
