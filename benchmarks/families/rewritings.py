"""Other ways to write a problem, which leave its solution as it is.

Each takes any `Problem` and a random generator. It returns the problem `Rewritten`, or None if it would change nothing.
"""

import numpy as np

import engd_np as engd
from engd_np import Field, Problem, Residual
from engd_np._language import FieldValue, Integral, UnitInterval, walk

from . import grouping
from .grouping import is_equation
from .translation import Axis, Rewritten, Translation, field_like, wholes_of, with_expression

_DECADES = 6
"""Factors and units lie between 1e-6 and 1e6, as they do between micrometres and megapascals."""
_ZERO = 300
"""A field's zero moves by so many of its old units, about as it does from degrees Celsius to kelvins."""


def _terms(problem):
    return list(problem._written.values())


def _with_terms(problem, terms):
    """Return the problem of these terms, or None if they are the ones that it has."""
    return None if terms == _terms(problem) else Rewritten(Problem(*terms), Translation())


def _factor(rng):
    return float(10 ** rng.uniform(-_DECADES, _DECADES))


def as_written(problem, rng):
    return Rewritten(problem, Translation())


def split(problem, rng):
    return _with_terms(problem, grouping.split(_terms(problem)))


def joined(problem, rng):
    return _with_terms(problem, grouping.joined(_terms(problem)))


def by_at(problem, rng):
    return _with_terms(problem, grouping.by_at(_terms(problem)))


def on_points(problem, rng):
    """Beside data or an energy, a condition on `Points` would be traded against those."""
    if not all(map(is_equation, _terms(problem))):
        return None
    return _with_terms(problem, grouping.on_points(_terms(problem)))


def reordered(problem, rng):
    """The first term comes last, and the others in any order."""
    first, *others = _terms(problem)
    return _with_terms(problem, [*(others[place] for place in rng.permutation(len(others))), first])


def multiplied(problem, rng):
    """Each equation and condition has a constant factor of its own, of either sign."""

    def scaled(term):
        return with_expression(term, rng.choice([-1, 1]) * _factor(rng) * term.expression, term.domain)

    return _with_terms(problem, [scaled(term) if is_equation(term) else term for term in _terms(problem)])


def other_units(problem, rng):
    """Each unknown has another unit, and each field another zero."""
    translation = Translation()
    for whole in wholes_of(problem):
        translation.renew(whole, unit=_factor(rng), zero=-_ZERO)
    return Rewritten(Problem(*translation.terms(problem)), translation)


def _in_coordinates(problem, axis_for):
    """`axis_for` takes a coordinate's name, its place among all of them, and its extent."""
    nodes = list(walk(term.expression for term in problem._terms.values()))
    domains = [node._field.domain for node in nodes if isinstance(node, FieldValue)]
    domains += [node._domain for node in nodes if isinstance(node, Integral)]
    domains += [term.domain for term in _terms(problem) if term.domain is not None]
    extents = {}
    for domain in domains:
        if not isinstance(domain, UnitInterval):
            extents = {name: high - low for name, (low, high) in domain._bounds.items()} | extents
    if not extents:
        return None
    translation = Translation(
        {name: axis_for(name, place, extents[name]) for place, name in enumerate(sorted(extents))}
    )
    for whole in wholes_of(problem):
        translation.renew(whole)
    return Rewritten(Problem(*translation.terms(problem)), translation)


def other_origin(problem, rng):
    """The coordinates have another unit, and begin some lengths away from their origin."""
    factor = _factor(rng)
    return _in_coordinates(problem, lambda name, _, extent: Axis(name, factor, rng.uniform(1, 10) * factor * extent))


def mirrored(problem, rng):
    """Every coordinate runs the other way, time too."""
    return _in_coordinates(problem, lambda name, *_: Axis(name, -1.0))


def renamed(problem, rng):
    """The coordinates have names that say nothing, in the opposite alphabetical order."""
    return _in_coordinates(problem, lambda _, place, extent: Axis(f"q{999 - place}"))


def _one_lower(orders):
    """Return the orders without one derivative along their last axis that has any, and that axis."""
    axis = max(axis for axis, order in enumerate(orders) if order)
    return tuple(order - (at == axis) for at, order in enumerate(orders)), axis


class _FirstOrder(Translation):
    """Each derivative that is differentiated again becomes a field, with an equation that defines it."""

    def __init__(self, problem):
        super().__init__()
        self._fields, self.definitions = {}, []
        for node in walk(term.expression for term in problem._terms.values()):
            if isinstance(node, FieldValue) and sum(node._orders) > 1:
                self._introduce(node._field, _one_lower(node._orders)[0])

    def _introduce(self, field, orders):
        if any(orders) and (field, orders) not in self._fields:
            self._introduce(field, _one_lower(orders)[0])
            new = field_like(field, field.domain)
            self.definitions.append(Residual(new - self._value(field, orders, field._args), field.domain))
            self._fields[field, orders] = new

    def _value(self, field, orders, place):
        held = orders
        while any(held) and (field, held) not in self._fields:
            held, _ = _one_lower(held)
        remaining = tuple(np.subtract(orders, held).tolist())
        return self._fields.get((field, held), field)._value(remaining, *place)

    def field_value(self, leaf, place):
        return self._value(leaf._field, leaf._orders, place)


def first_order(problem, rng):
    translation = _FirstOrder(problem)
    if not translation.definitions:
        return None
    return Rewritten(Problem(*translation.terms(problem), *translation.definitions), translation)


def _grouped(items, key):
    groups = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def tensors(problem, rng):
    """The scalar fields of one domain are one vector, and so are the scalar equations on it."""
    scalars = [one for one in wholes_of(problem) if isinstance(one, Field) and not one._formula]
    groups = [group for group in _grouped(scalars, lambda one: (one.domain, one._hidden, one._activation)) if group[1:]]
    if not groups:
        return None
    translation = Translation()
    for group in groups:
        for old, new in zip(group, field_like(group[0], group[0].domain, shape=(len(group),)), strict=True):
            translation.replace(old, new)

    def place(term):
        is_scalar_equation = is_equation(term) and len(term.expression._scalars) == 1 and term.domain is not None
        return term.domain if is_scalar_equation else term

    terms = [
        with_expression(first, engd.tensor([term.expression for term in (first, *others)]), first.domain)
        if others
        else first
        for first, *others in _grouped(translation.terms(problem), place)
    ]
    return Rewritten(Problem(*terms), translation)


def components(problem, rng):
    """Each entry of a tensor, and each part of a complex number, is a field or a term of its own."""
    translation = Translation()
    entries = [one for one in problem._unknowns if isinstance(one, Field) and one._whole is not None]
    for entry in entries:
        translation.replace(entry, field_like(entry, entry.domain))
    if not entries and len(problem._terms) == len(problem._written):
        return None
    return Rewritten(Problem(*map(translation.term, problem._terms.values())), translation)


REWRITINGS = {
    rewriting.__name__.replace("_", "-"): rewriting
    for rewriting in (
        *(as_written, split, joined, by_at, on_points, reordered, multiplied),
        *(other_units, other_origin, mirrored, renamed, first_order, tensors, components),
    )
}
