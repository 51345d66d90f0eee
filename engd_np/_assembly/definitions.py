"""Fields that only name a derivative of another, as in a system of first order."""

from collections.abc import Mapping
from math import isfinite, nan
from typing import NamedTuple

from .._language import ZERO, Expression, Field, FieldValue, Numeral, coordinate, walk
from .counts import is_same
from .program import Program, rewritten
from .statement import Statement


class Definition(NamedTuple):
    term: int
    """The equation that states it."""
    value: Expression
    """A constant multiple of a derivative, plus a constant. It holds no defined field."""

    @property
    def derivative(self) -> tuple[FieldValue, float]:
        """That derivative, and its factor."""
        ((leaf, factor),) = Program(self.value, 1).field_partials.items()
        assert isinstance(factor, Numeral)
        return leaf, factor._value

    @property
    def shift(self) -> float:
        """That constant."""
        return _rest(Program(self.value, 1))


def _rest(program: Program) -> float:
    """Return the value of an expression where its leaves vanish, or NaN if that varies."""
    leaves = set(program.leaves)
    rest = rewritten(program, lambda old, new: ZERO if old in leaves else new).expression
    return rest._value if isinstance(rest, Numeral) else nan


def _stated_by(statement: Statement, term: int) -> tuple[Field, Expression] | None:
    """Return the field and its value, if a term has the form a·w + b·∂u + c throughout the domain of both."""
    program, domain = statement.programs[term], statement.terms[term].domain
    if not len(program.field_partials) == len(program.leaves) == 2 or domain is None or statement.terms[term].points:
        return None
    named, derivative = sorted(program.field_partials, key=lambda leaf: sum(leaf._orders))
    source = derivative._field
    if not isinstance(named, Field) or source is named or not any(derivative._orders):
        return None
    is_everywhere = is_same(domain, named.domain) and is_same(domain, source.domain)
    if not is_everywhere or (source, source._args) not in program.sources:
        return None

    slopes, rest = program.field_partials, _rest(program)
    if not isfinite(rest) or not all(isinstance(slope, Numeral) and slope._value for slope in slopes.values()):
        return None
    return named, -(slopes[derivative] * derivative + rest) / slopes[named]


def leaf_in_terms_of(leaf: FieldValue, value: Expression) -> Expression:
    """Return what a leaf is if its field is this expression."""
    names = leaf._field._names
    steps = [coordinate(name) for name, order in zip(names, leaf._orders, strict=True) for _ in range(order)]
    place = {name: at for name, at in zip(names, leaf._args, strict=True) if at is not coordinate(name)}
    derivative: Expression = value.diff(*steps) if steps else value
    return derivative.at(**place) if place else derivative


def without(expression: Expression, definitions: Mapping[Field, Definition]) -> Expression:
    """Return an expression with the defined fields replaced by their values."""
    done: dict[Expression, Expression] = {}
    for node in walk([expression], lambda node: node._varies):
        if isinstance(node, FieldValue):
            found = definitions.get(node._field)
            done[node] = leaf_in_terms_of(node, found.value) if found else node
        else:
            done[node] = node._maker()(*map(done.__getitem__, node._args)) if node._varies and node._args else node
    return done[expression]


def definitions_in(statement: Statement) -> dict[Field, Definition]:
    """Return one for each such field. An equation that would close a circle, as v′ = −u does after u′ = v, is none."""
    definitions: dict[Field, Definition] = {}
    for term in statement.equations:
        stated = _stated_by(statement, term)
        if not stated or stated[0] in definitions:
            continue
        field, value = stated[0], without(stated[1], definitions)
        if not any(isinstance(node, FieldValue) and node._field is field for node in walk([value])):
            new = {field: Definition(term, value)}
            definitions = {
                other: old._replace(value=without(old.value, new)) for other, old in definitions.items()
            } | new
    return definitions
