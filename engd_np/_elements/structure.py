"""Which problems are solved on continuous cells, and how their terms are read there."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from math import inf
from typing import NamedTuple

from .._assembly.body import Body, solids_in
from .._assembly.cell_rules import jump
from .._assembly.counts import is_same
from .._assembly.evaluator import Evaluator
from .._assembly.program import Program
from .._assembly.shapes_in_terms import replaced, with_solids, without_solids
from .._assembly.statement import Role, Statement
from .._assembly.suitability import by_domain, governing, is_governed
from .._assembly.switches import given_switch
from .._features import gauges_of, is_rough, is_switch
from .._geometry import SPACE
from .._language import ZERO, Call, Constraint, Domain, Expression, Field, FieldValue, Inside, Points, Term, walk
from .batches import Slot

_MOST_PINS = 3
"""So many points fix a rigid body. More are data."""


class TermKind(Enum):
    ENERGY = auto()
    EQUALITY = auto()
    INEQUALITY = auto()
    INTERFACE = auto()
    """The equality of a field on both sides of the surfaces between materials."""


@dataclass(frozen=True, eq=False)
class Integrand:
    """A term as the cells take it."""

    kind: TermKind
    program: Program
    """The density of an energy, what must vanish, or what must not be negative."""
    domain: Domain | None
    term: int | None
    sides: tuple[tuple[Expression, ...], ...]
    """The arguments at which it takes fields."""
    slots: list[Slot]
    """That of each leaf."""
    switches: Evaluator
    """They jump where it has a jump or a kink that the faces of cells need not follow."""

    @staticmethod
    def of(
        kind: TermKind, expression: Expression, domain: Domain | None, term: int | None, statement: Statement
    ) -> "Integrand":
        program = Program(expression, 2)
        distinct = dict.fromkeys(leaf._args for leaf in program.leaves if isinstance(leaf, FieldValue))
        sides = {args: side for side, args in enumerate(distinct)}
        slots = []
        for leaf in program.leaves:
            if isinstance(leaf, FieldValue):
                derivative = leaf._orders.index(1) + 1 if any(leaf._orders) else 0
                slots.append(Slot(sides[leaf._args], statement.index[leaf._field], derivative))
            else:
                slots.append(Slot(0, statement.index[leaf], 0))  # type: ignore[index]
        gauges = filter(is_switch, gauges_of([without_solids(expression)]))
        switches = [one for one in gauges if one._free <= expression._free and (one._varies or len(one._free) > 1)]
        return Integrand(kind, program, domain, term, tuple(sides), slots, Evaluator(switches))

    @property
    def curvatures(self) -> Iterator[tuple[Slot, Slot, Expression]]:
        """The second derivatives that are not zero."""
        for row, seconds in zip(self.slots, self.program.second_partials, strict=True):
            pairs = zip(self.slots, seconds, strict=True)
            yield from ((row, column, second) for column, second in pairs if second is not ZERO)

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether its part of the augmented Lagrangian is."""
        if self.kind is TermKind.ENERGY:
            is_smooth = not any(map(is_rough, self.program.evaluator.calls))
            return is_smooth and not any(second._varies for *_, second in self.curvatures)
        return self.kind is not TermKind.INEQUALITY and not self.program.is_nonlinear

    @cached_property
    def is_polynomial(self) -> bool:
        """Whether it is quadratic, with coefficients that are constant in each material."""
        given = walk(self.program.evaluator.inputs, lambda node: not isinstance(node, Inside))
        return self.is_quadratic and not any(node._free and not node._args for node in given)


class Total(NamedTuple):
    """A condition on some integrals that are linear in the fields."""

    kind: TermKind
    term: int
    summands: list[Integrand]
    rest: Expression
    """What it has beside them."""


def _is_solid(domain: Domain | None, dimension: int) -> bool:
    return domain is not None and not isinstance(domain, Points) and domain._dimension >= dimension


def _is_local(program: Program, where: Domain | None, domain: Domain) -> bool:
    """Return whether it holds values anywhere, or first derivatives too in their own places in a solid."""
    values = [leaf for leaf in program.leaves if isinstance(leaf, FieldValue)]
    highest = max((sum(leaf._orders) for leaf in values), default=0)
    if program.integrands or (where and where._unbounded):
        return False
    if not (where and _is_solid(where, domain._dimension)):
        return highest == 0
    is_in_place = all(leaf._is_in_place for leaf in values)
    return set(where._names) == set(domain._names) and is_in_place and highest <= 1


def _expression_of(term: Term) -> Expression:
    return term._margin if isinstance(term, Constraint) else term.expression


def _is_total(term: Term, domain: Domain) -> bool:
    program = Program(_expression_of(term), 1)
    is_linear = program.is_linear_throughout and term.domain is None and len(program.integrands) == len(program.leaves)
    return is_linear and all(_is_local(inner, leaf._domain, domain) for leaf, inner in program.integrands.items())


def _suits(statement: Statement, term: int, domain: Domain) -> bool:
    """An equation in a solid would need a space of its own for its multiplier."""
    stated = statement.terms[term]
    is_energy, is_solid = statement.roles[term] is Role.ENERGY, _is_solid(stated.domain, domain._dimension)
    if stated._given not in (None, stated.domain) or not (is_energy or statement.fields[term]):
        return False
    if is_solid and not (is_energy or isinstance(stated, Constraint)):
        return False
    return _is_local(statement.programs[term], stated.domain, domain) or _is_total(stated, domain)


def _is_pin(misfit: Term) -> bool:
    """Return whether it only keeps a body from moving. A single point in a plane can take no force, so it holds."""
    return misfit.weight is None and len(misfit._given or ()) <= _MOST_PINS


def _is_stiff(statement: Statement, field: Field) -> bool:
    """Return whether energies hold its slope along each axis. Otherwise its minimiser need not be continuous."""
    terms = [term for term in governing(statement, field) if term in statement.energies]
    held = {orders for term in terms for orders in statement.programs[term].sources[field, field._args]}
    is_tensor = len(statement.components[statement.index[field]]) > 1
    return sum(map(any, held)) >= (1 if is_tensor else len(field._names)) and is_governed(statement, field)


def suits_elements(statement: Statement) -> bool:
    """Return whether it is an energy of first order on one solid, with conditions and constraints.

    On an interval, separate polynomials give more digits at no more cost, so only a constraint brings it here.
    """
    if not statement.energies or not statement.is_open or len(groups := by_domain(statement)) != 1:
        return False
    ((domain, fields),) = groups.items()
    has_constraints = any(isinstance(term, Constraint) for term in statement.terms)
    if domain._unbounded or not (1 if has_constraints else 2) <= len(domain._names) <= SPACE:
        return False
    pins = [term for term in statement.misfits if len(domain._names) > 1 and _is_pin(statement.terms[term])]
    if len(statement.energies) + len(statement.equations) + len(pins) < len(statement.terms):
        return False
    if any(one.positive or tuple(one.bounds) != (-inf, inf) for one in statement.parameters):
        return False
    is_local = all(_suits(statement, term, domain) for term in range(len(statement.terms)))
    solids = solids_in(term.expression for term in statement.terms)
    has_own_solids = all(set(solid._names) <= set(domain._names) for solid in solids)
    is_alike = all(field._names == domain._names for field in fields)
    return is_local and has_own_solids and is_alike and all(_is_stiff(statement, field) for field in fields)


class Structure:
    """That of a problem that `suits_elements`."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.domain = statement.all_fields[0].domain
        self.fields = [statement.index[field] for field in statement.all_fields]
        self.are_fields = [isinstance(unknown, Field) for unknown in statement.unknowns]
        self.integrands, self.totals = list[Integrand](), list[Total]()
        for term in range(len(statement.terms)):
            self._add(term)
        self.summands = [summand for total in self.totals for summand in total.summands]

        solid = list(filter(self.fills, self.integrands + self.summands))
        parts = [one.domain for one in solid if one.domain and not is_same(one.domain, self.domain)]
        densities = (one for one in solid if one.kind is TermKind.ENERGY)  # a constraint holds point by point
        switch = given_switch((gauge for one in densities for gauge in one.switches.expressions), self.domain._names)
        self.body = Body(self.domain, [*solids_in(one.program.expression for one in solid), *parts], switch)
        on_surfaces = (one for one in self.integrands + self.summands if not self.fills(one))
        self.switches = {one: given_switch(one.switches.expressions, self.domain._names) for one in on_surfaces}
        """The rule of a term that is not on a solid follows only that term's own."""
        if self.body.solids:
            jumps = (jump(field, 0, 0).expression for field in statement.all_fields)
            self.integrands += [Integrand.of(TermKind.INTERFACE, one, None, None, statement) for one in jumps]
        conditions = [one for one in self.integrands if one.kind is not TermKind.ENERGY]
        self.has_inequalities = any(one.kind is TermKind.INEQUALITY for one in conditions)
        are_equalities = all(total.kind is TermKind.EQUALITY for total in self.totals)
        self.is_quadratic = are_equalities and all(one.is_quadratic for one in self.integrands)
        self.has_kinks = self.has_inequalities or any(one.switches.expressions for one in solid)
        """Whether a kink may run right through the body, as at the edge of a contact."""
        self.has_curved_conditions = any(one.program.is_nonlinear for one in conditions)

    def _density(self, expression: Expression, domain: Domain | None, term: int) -> Integrand:
        if _is_solid(domain, self.domain._dimension):
            expression = with_solids(expression, self.domain._bounds)
        return Integrand.of(TermKind.ENERGY, expression, domain, term, self.statement)

    def _add(self, term: int) -> None:
        stated = self.statement.terms[term]
        kind, expression = (
            TermKind.INEQUALITY if isinstance(stated, Constraint) else TermKind.EQUALITY,
            _expression_of(stated),
        )
        program = Program(expression, 1)
        if term in self.statement.energies:
            self.integrands.append(self._density(expression, stated.domain, term))
        elif program.integrands:
            pairs = zip(program.integrands, program.partials, strict=True)
            summands = [self._density(factor * leaf._args[0], leaf._domain, term) for leaf, factor in pairs]
            rest = replaced(expression, lambda node: ZERO if node in program.integrands else None)
            self.totals.append(Total(kind, term, summands, rest))
        else:
            self.integrands.append(Integrand.of(kind, expression, stated.domain, term, self.statement))

    def fills(self, integrand: Integrand) -> bool:
        """Return whether a term is on a solid."""
        return _is_solid(integrand.domain, self.domain._dimension)

    @property
    def followed_gauges(self) -> set[Call]:
        """Those of its terms that only mark the boundaries of materials."""
        written = gauges_of(map(_expression_of, self.statement.terms))
        kept = gauges_of(without_solids(one.program.expression) for one in self.integrands + self.summands)
        return {*written} - {*kept}
