"""What the structure of a problem says, before any number is computed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

from .._features import is_rough
from .._geometry import SPACE
from .._language import (
    ZERO,
    Constant,
    Constraint,
    Energy,
    Expression,
    Field,
    FieldValue,
    Integral,
    Parameter,
    Points,
    Problem,
    Term,
    Unknown,
    is_users_own,
    unknowns_in,
    walk,
    whole_of,
    with_leaves,
)
from .counts import Pairing, are_points_conditions, pairings
from .program import Program


class Role(Enum):
    EQUATION = auto()
    """A residual that must vanish. The library weights it."""
    MISFIT = auto()
    """A residual on `Points`, unless those are only the conditions that the equations need."""
    PENALTY = auto()
    """Any other residual with a weight of the user's."""
    ENERGY = auto()


def _role(term: Term) -> Role:
    if isinstance(term, Energy):
        return Role.ENERGY
    if isinstance(term.domain, Points):
        return Role.MISFIT
    return Role.EQUATION if term.weight is None else Role.PENALTY


def is_chosen(unknown: Unknown) -> bool:
    """Return whether the library picks this unknown's network."""
    return isinstance(unknown, Field) and unknown._hidden is None and not unknown._formula


def _components(unknowns: Sequence[Unknown]) -> list[list[int]]:
    wholes = list(map(whole_of, unknowns))
    by_whole: dict[object, list[int]] = defaultdict(list)
    for index, whole in enumerate(wholes):
        by_whole[whole].append(index)
    return [by_whole[whole] for whole in wholes]


class Statement:
    """A problem as real, scalar terms and unknowns. A term is named by its index."""

    def __init__(self, problem: Problem, keeps_models: bool = True) -> None:
        """Unless it `keeps_models`, any field may go on cells, whatever model it asks for."""
        self._keeps_models = keeps_models
        self.written = problem._written
        self.compounds = problem._compounds
        self.constants: Mapping[Constant, float] = {}
        """The values that took the places of the user's constants."""

        self.unknowns = problem._unknowns
        self.labels = problem._labels
        self.index = {unknown: index for index, unknown in enumerate(self.unknowns)}
        self.components = _components(self.unknowns)
        """For each unknown, all those that stand for the same tensor or complex one. They share a scale."""
        self.all_fields = [unknown for unknown in self.unknowns if isinstance(unknown, Field)]
        self.parameters = [unknown for unknown in self.unknowns if isinstance(unknown, Parameter)]
        self.plain_fields = [field for field in self.all_fields if not (field._formula and keeps_models)]
        """The fields that are not a user's own function, so that the library gives them their models."""
        is_free_to_choose = not keeps_models or all(is_chosen(one) and not one._activation for one in self.all_fields)
        self.is_open = is_free_to_choose and all(field.domain._solid for field in self.all_fields)
        """Whether the library may put all fields on cells."""

        self.names = list(problem._terms)
        self.terms = list(problem._terms.values())
        self.springs = set[Expression]()
        """The margins whose kinks stand for a bound. A residual there is no narrow feature."""
        self.groups = problem._groups
        self.siblings = [group for group in self.groups.values() for _ in group]
        """For each term, all those that stand for the same tensor or complex one."""
        self.programs = [Program(term.expression, 2 if isinstance(term, Energy) else 1) for term in self.terms]
        self.fields = [
            [unknown for unknown in unknowns_in([term.expression]) if isinstance(unknown, Field)] for term in self.terms
        ]
        self.terms_with: dict[Field, list[int]] = defaultdict(list)
        """For each field, the terms that hold it."""
        for term, held in enumerate(self.fields):
            for field in held:
                self.terms_with[field].append(term)

        self.roles = [_role(term) for term in self.terms]
        if Role.ENERGY not in self.roles and are_points_conditions(self.terms, self.programs, self.unknowns):
            self.roles = [Role.EQUATION] * len(self.terms)
        self.equations = self._terms_in(Role.EQUATION)
        self.misfits = self._terms_in(Role.MISFIT)
        self.energies = self._terms_in(Role.ENERGY)
        self.soft = self._terms_in(Role.MISFIT, Role.PENALTY, Role.ENERGY)
        self.on_domains = self._terms_in(Role.EQUATION, Role.PENALTY)
        self.is_fit = bool(self.misfits or self.energies)
        """Whether the minimum may lie above zero."""
        self.must_hold = self.equations if self.is_fit else self.on_domains
        """Beside a fit, a residual with its own weight is a part of what is minimised, such as a regulariser."""
        self.is_constrained = bool(self.is_fit and self.equations)

    def with_terms(self, terms: Mapping[str, Term]) -> "Statement":
        """Return the statement of other terms in some of its unknowns, which keep their labels."""
        other = Statement(Problem(**terms))
        other.labels = [self.labels[self.index[unknown]] for unknown in other.unknowns]
        return other

    def _terms_in(self, *roles: Role) -> list[int]:
        return [term for term, role in enumerate(self.roles) if role in roles]

    def is_interior(self, term: int) -> bool:
        """Return whether a term fills the domain of one of its fields, rather than a face or a point.

        An inequality counts as none, as it determines no field.
        """
        domain = None if isinstance(self.terms[term], Constraint) else self.terms[term].domain
        return domain is not None and any(domain._dimension >= len(field._names) for field in self.fields[term])

    def order(self, field: Field) -> int:
        return self._order_in(self.terms_with[field], field)

    def _order_in(self, terms: Sequence[int], field: Field) -> int:
        nodes = walk(self.terms[term].expression for term in terms)
        orders = (sum(node._orders) for node in nodes if isinstance(node, FieldValue) and node._field is field)
        return max(orders, default=0)

    @cached_property
    def pairings(self) -> Mapping[int, Pairing] | None:
        """If its rows on cells can be as many as its coefficients, the field that each equation is solved for."""
        return None if self.is_fit else pairings(self.terms, self.programs, self.unknowns)

    @property
    def has_only_inequalities(self) -> bool:
        """Whether it is a fit beside which a constraint holds on a domain, and no equation."""
        held = [self.terms[term] for term in self.equations]
        return self.is_fit and all(isinstance(term, Constraint) for term in held) and any(term.domain for term in held)

    @property
    def has_equations_at_given_points(self) -> bool:
        """Whether `points=` ties a term to the user's own points, so that it holds nowhere between them."""
        return any(isinstance(term.points, Points) for term in self.terms)

    @cached_property
    def is_nonlinear(self) -> bool:
        return not all(program.is_linear_throughout for program in self.programs)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether it has no jump or kink in its unknowns."""
        return not any(is_rough(call) for program in self.programs for call in program.evaluator.calls)

    @property
    def may_fold(self) -> bool:
        """Whether a residual that Newton's steps can't lower suggests that there is no solution."""
        return self.is_nonlinear and self.is_smooth and not self.is_fit

    @cached_property
    def can_resample(self) -> bool:
        """Whether it has only equations, on Sobol points of the library's own."""
        domains = [term.domain for term in self.terms if term.domain is not None]
        is_scattered = any(domain._dimension > SPACE or domain._unbounded for domain in domains)
        return is_scattered and not self.is_fit and not any(term._given for term in self.terms)

    @cached_property
    def is_normalised(self) -> bool:
        """Whether it is one equation of second order on scattered points, for one field whose size an integral sets."""
        if len(self.all_fields) != 1 or not self.can_resample or self.order(self.all_fields[0]) != 2:
            return False
        pairs = zip(self.terms, self.programs, strict=True)
        has_norm = any(term.domain is None and program.integrands for term, program in pairs)
        return has_norm and sum(map(self.is_interior, self.equations)) == 1

    @cached_property
    def relative_programs(self) -> Mapping[int, Program]:
        """The inner equation over its field, if that `is_normalised` on all of space, and is linear and homogeneous.

        For a positive field it is an equation for the logarithm, such as the local energy of a ground state.
        """
        if not self.is_normalised or len(self.all_fields[0].domain._unbounded) < len(self.all_fields[0]._names):
            return {}
        (term,) = filter(self.is_interior, self.equations)
        program = self.programs[term]
        at_rest = with_leaves(program.expression, lambda leaf: ZERO if isinstance(leaf, FieldValue) else leaf)
        is_linear = not any(isinstance(one, Field) for one in unknowns_in(program.field_partials.values()))
        is_local = not program.integrands and len([one for one, _ in program.sources if isinstance(one, Field)]) == 1
        return (
            {term: Program(program.expression / self.all_fields[0], 1)}
            if is_linear and is_local and at_rest is ZERO
            else {}
        )

    @cached_property
    def kernels(self) -> list[Integral]:
        """The integrals that vary from point to point. No rule is sure to resolve them."""
        nodes = walk(term.expression for term in self.terms)
        return [node for node in nodes if isinstance(node, Integral) and node._free]

    @cached_property
    def has_known_functions(self) -> bool:
        """Whether a term holds a function or a spline that the user gave to `known`."""
        return any(map(is_users_own, walk(term.expression for term in self.terms)))

    def _has_derivatives(self, term: int) -> bool:
        return any(any(orders) for by_orders in self.programs[term].sources.values() for orders in by_orders)

    @cached_property
    def free_fields(self) -> list[Field]:
        """The library's own networks that only data determine, as no equation is left for them."""
        if not self.misfits or self.energies:
            return []
        governing = sum(map(self._has_derivatives, self.misfits)) + sum(map(self.is_interior, self.on_domains))
        fields = list(self.plain_fields)
        fields.sort(key=lambda field: (self.order(field), len(self.terms_with[field])))
        free = fields[: max(0, len(fields) - governing)]
        return [field for field in free if field._hidden is None or not self._keeps_models]

    @cached_property
    def governed_fields(self) -> list[Field]:
        """Those that equations or an energy determine. In a fit, an inner equation takes one of the highest order."""
        inner = list(filter(self.is_interior, self.must_hold))
        has_energy = any(self.is_interior(term) for term in self.energies)
        if not self.is_fit or (has_energy and not (inner or self.misfits)):
            return self.all_fields
        held = [field for field in self.all_fields if set(inner) & set(self.terms_with[field])]
        held.sort(key=lambda field: (self._order_in(inner, field), len(self.terms_with[field])), reverse=True)
        return [field for field in self.all_fields if field in set(held[: len(inner)])]

    @cached_property
    def fitted_fields(self) -> set[Field]:
        """The others: an unknown coefficient, a control, or a field that no equation holds."""
        return set(self.all_fields) - set(self.governed_fields)

    @cached_property
    def is_constrained_energy(self) -> bool:
        """Whether an energy takes derivatives of a field that an inner equation holds too, as at an obstacle."""
        inner = list(filter(self.is_interior, self.must_hold))
        return bool(inner) and any(self._order_in(self.energies, field) for field in self.governed_fields)
