"""Carrying terms, expressions and domains over to other unknowns and other coordinates."""

from typing import NamedTuple

import numpy as np

from engd_np import (
    Ball,
    Box,
    Constraint,
    Ellipsoid,
    Energy,
    Field,
    Gaussian,
    Parameter,
    Points,
    Polygon,
    Problem,
    Residual,
    inside,
    integral,
)
from engd_np._language import Coordinate, Domain, FieldValue, Inside, Integral, as_operand, coordinate, walk


class Axis(NamedTuple):
    """A new coordinate, which is factor·(the old one) + shift."""

    name: str
    factor: float = 1.0
    shift: float = 0.0

    def new(self, old):
        return self.factor * old + self.shift

    def old(self, new):
        return (new - self.shift) / self.factor


def with_expression(term, expression, domain):
    """Return a term of the same kind, with the same options."""
    points = None if domain is None else term.points
    if isinstance(term, Energy):
        return Energy(expression, domain, points=points)
    return Residual(expression, domain, points=points, weight=term.weight)


def wholes_of(problem):
    """Return the unknowns as they were made: a tensor or a complex one as a whole."""
    return list(dict.fromkeys(one if one._whole is None else one._whole for one in problem._unknowns))


def field_like(field, domain, **options):
    return Field(domain, hidden=field._hidden, activation=field._activation, **options)


class Translation:
    """It changes nothing until it is given `axes`, or `replace` is called. All axes must have factors of one size."""

    def __init__(self, axes=None):
        self._axes = axes or {}
        self._stretch = max((abs(axis.factor) for axis in self._axes.values()), default=1.0)
        self._unknowns, self._domains = {}, {}

    def _axis(self, name):
        return self._axes.get(name, Axis(name))

    def replace(self, old, new, unit=1.0, zero=0.0):
        """Let the scalar unknown `old` be unit·new + zero."""
        self._unknowns[old] = new, unit, zero

    def renew(self, whole, unit=1.0, zero=0.0):
        """Replace an unknown by a new one of its kind. A parameter keeps its zero, as it may have to be positive."""
        first, (axes, is_complex) = whole._scalars[0], whole._shape
        if isinstance(first, Parameter):
            limits = {} if is_complex else {"positive": whole.positive, "bounds": np.divide(whole.bounds, unit)}
            new, zero = Parameter(whole.start / unit, **limits), 0.0
        elif first._formula:
            new = self._own_function(first, unit, zero)
        else:
            new = field_like(first, self.domain(first.domain), shape=axes, dtype=complex if is_complex else float)
        for old_scalar, new_scalar in zip(whole._scalars, new._scalars, strict=True):
            self.replace(old_scalar, new_scalar, unit, zero)

    def _own_function(self, field, unit, zero):
        function, theta = field._formula
        axes = [self._axis(name) for name in field._names]

        def translated(theta, *coordinates):
            return (function(theta, *(axis.old(at) for axis, at in zip(axes, coordinates, strict=True))) - zero) / unit

        return Field.from_function(self.domain(field.domain), translated, theta)

    def _moved(self, coordinates):
        return {self._axis(name).name: self._axis(name).new(np.asarray(at)) for name, at in coordinates.items()}

    def domain(self, old):
        """Build a domain again by the steps that built it. One old object gives one new one."""
        if not self._axes or not isinstance(old, Domain):
            return old
        if old not in self._domains:
            self._domains[old] = self._rebuilt(old)
        return self._domains[old]

    def _rebuilt(self, old):
        build, arguments, coordinates = old._recipe
        moved = self._moved(coordinates)
        if build is Box:
            return Box(**{name: sorted(ends) for name, ends in moved.items()})
        if build is Gaussian:
            axes = {name: self._axis(name) for name in coordinates}
            pairs = {
                axes[name].name: (axes[name].new(at), self._stretch * width)
                for name, (at, width) in coordinates.items()
            }
            return Gaussian(**pairs)
        if build in (Ball, Ellipsoid):
            return build(self._stretch * np.asarray(arguments[0]), **moved)
        if build == Polygon.from_shapely:
            raise NotImplementedError("a Shapely shape has no other coordinates than x and y")
        if build in (Polygon, Points, Box.face):
            return build(*map(self.domain, arguments), **moved)
        return build(*map(self.domain, arguments)) if arguments else old

    def _measure(self, old):
        """Return the old measure of a domain over its new one."""
        is_moved = old._names[0] in self._axes
        return self._stretch**-old._dimension if is_moved else 1.0

    def expression(self, old):
        return as_operand(old)._mapped(self._scalar)

    def _scalar(self, root):
        done = {}
        for node in walk([root]):
            arguments = [done[argument] for argument in node._args]
            if isinstance(node, Coordinate):
                done[node] = self._axis(node.name).old(coordinate(self._axis(node.name).name))
            elif isinstance(node, FieldValue):
                done[node] = self.field_value(node, arguments)
            elif isinstance(node, Parameter):
                new, unit, _ = self._unknowns.get(node, (node, 1.0, 0.0))
                done[node] = unit * new
            elif isinstance(node, Inside):
                done[node] = inside(self.domain(node._domain))
            elif isinstance(node, Integral):
                done[node] = self._measure(node._domain) * integral(*arguments, self.domain(node._domain))
            else:
                done[node] = node._maker()(*arguments) if arguments else node
        return done[root]

    def field_value(self, leaf, place):
        """Return a field's derivative at a place, whose old coordinates are given in terms of the new ones."""
        new, unit, zero = self._unknowns.get(leaf._field, (leaf._field, 1.0, 0.0))
        arguments = []
        for name, order, written, at in zip(leaf._field._names, leaf._orders, leaf._args, place, strict=True):
            axis = self._axis(name)
            arguments.append(coordinate(axis.name) if written is coordinate(name) else axis.new(at))
            unit = unit * axis.factor**order
        return unit * new._value(leaf._orders, *arguments) + (0.0 if any(leaf._orders) else zero)

    def term(self, old):
        if isinstance(old, Constraint):
            return Constraint(self.expression(old._margin) >= 0, self.domain(old.domain))
        expression, domain = self.expression(old.expression), self.domain(old.domain)
        points = self.domain(old.points)
        if isinstance(old, Energy):
            return Energy(self._measure(old.domain) * expression, domain, points=points)
        return Residual(expression, domain, points=points, weight=old.weight)

    def terms(self, problem):
        return [self.term(term) for term in problem._written.values()]


class Rewritten(NamedTuple):
    problem: Problem
    translation: Translation

    def in_old_terms(self, solution):
        """Return what evaluates the first problem's expressions at its points, as its own solution would."""
        return lambda e, points: solution(self.translation.expression(e), self.translation.domain(points))
