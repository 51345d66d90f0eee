"""Whether a term is L·u + λ·M·u, for linear operators L and M; and its two parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from .._assembly.evaluator import Site, given_values
from .._assembly.integrals import quadrature
from .._assembly.points import scattered_rule
from .._backend import AS_GOOD_AS_ZERO
from .._geometry import Rule
from .._language import ZERO, Call, Data, Expression, FieldValue, Integral, Parameter, Term, as_expression, walk

_PROBES = 8
"""So many points show whether a term is linear."""

_Degrees: TypeAlias = frozenset[tuple[float, float]]
"""Those in the fields and in λ, of each product that an expression sums."""


def _unknown_nodes(expression: Expression) -> Iterable[Expression]:
    """Return the nodes of an expression, without the insides of its given parts."""
    return walk([expression], lambda node: node._varies)


def _is_built(node: Expression) -> bool:
    return node._varies and isinstance(node, Call | Integral)


def _of_any_function(arguments: Sequence[_Degrees]) -> _Degrees:
    in_fields, in_level = np.max([(0, 0), *(pair for degrees in arguments for pair in degrees)], axis=0)
    return frozenset([(np.inf if in_fields else 0, np.inf if in_level else 0)])


def _of_product(left: _Degrees, right: _Degrees) -> _Degrees:
    return frozenset((a + c, b + d) for a, b in left for c, d in right)


def _of_call(node: Expression, arguments: Sequence[_Degrees]) -> _Degrees:
    if not isinstance(node, Call) or node._function in (np.add, np.subtract, np.negative, np.positive):
        return frozenset().union(*arguments)
    if node._function is np.where and not node._args[0]._varies:
        return arguments[1] | arguments[2]
    if node._function is np.multiply:
        return _of_product(*arguments)
    if node._function is np.divide:
        return _of_product(arguments[0], _of_any_function(arguments[1:]))
    return _of_any_function(arguments)


def _degrees(expression: Expression) -> _Degrees:
    found: dict[Expression, _Degrees] = {ZERO: frozenset()}
    for node in _unknown_nodes(expression):
        if _is_built(node):
            found[node] = _of_call(node, [found[arg] for arg in node._args])
        elif node._varies:
            found[node] = frozenset([(1, 0) if isinstance(node, FieldValue) else (0, 1)])
        else:
            found.setdefault(node, frozenset([(0, 0)]))
    return found[expression]


def fault_of(expression: Expression) -> str | None:
    """Return what keeps an expression out of an eigenproblem, as the rest of a sentence."""
    degrees = _degrees(expression)
    if any(in_fields > 1 for in_fields, _ in degrees):
        return "is not linear in the fields; leave out any condition on the norm, or use solve for a nonlinear mode"
    if any(in_level > 1 for _, in_level in degrees):
        return "is not linear in the level; let that stand for ω², or add a field v with the equation v - level * u"
    if any(not in_fields for in_fields, _ in degrees):
        return "is not homogeneous: it has a part without a field; leave out loads, and any condition on the size"
    if any(isinstance(node, Data) for node in walk([expression])):
        return "holds a data array; write a formula, or engd.known(fn, x)"
    return None


def with_values(expression: Expression, values: Mapping[Any, Expression]) -> Expression:
    """Return it with these in the place of some parameters."""
    done: dict[Expression, Expression] = dict(values)
    for node in _unknown_nodes(expression):
        if node not in done:
            done[node] = node._maker()(*(done[arg] for arg in node._args)) if _is_built(node) else node
    return done[expression]


def derivative_in(expression: Expression, parameter: Expression) -> Expression:
    """Return the derivative in a parameter, through any integrals."""
    found = {parameter: as_expression(1)}
    for node in _unknown_nodes(expression):
        if _is_built(node):
            of_args = [found[arg] for arg in node._args]
            found[node] = node._chain(of_args) if isinstance(node, Call) else node._maker()(*of_args)
        else:
            found.setdefault(node, ZERO)
    return found[expression]


def is_complex_linear(term: Term, level: Sequence[Parameter]) -> bool:
    """Return whether a factor i on the fields, or on the level, comes out in front. Random numbers stand for fields."""
    rng = np.random.default_rng(0)
    rule = Rule.uniform({}) if term.domain is None else scattered_rule(term.domain, _PROBES)
    number_for = cache(lambda *key: complex(*rng.normal(size=2)))

    def values(part: Callable[[Expression], Expression], factor: complex) -> Any:
        def stand_in(leaf: FieldValue, args: Any) -> float:
            entry, _, real_or_imag = leaf._field._suffix.rpartition(".")
            number = number_for(id(leaf._field._whole), entry, leaf._orders, *map(id, leaf._args))
            return float(getattr(factor * number, real_or_imag))

        scalars = list(map(part, term.expression._scalars))
        found = given_values(scalars, Site.of(rule), quadrature(1.0), stand_in)
        return term.expression._shape.joined([found[scalar] * np.ones(len(rule)) for scalar in scalars])

    stiffness = partial(with_values, values=dict.fromkeys(level, ZERO))
    mass, *imaginary_mass = (partial(derivative_in, parameter=part) for part in level)
    pairs = [(values(part, 1), values(part, 1j)) for part in (stiffness, mass)]
    pairs += [(values(mass, 1), values(part, 1)) for part in imaginary_mass]
    return all(abs(1j * plain - turned).max() <= AS_GOOD_AS_ZERO * abs(plain).max() for plain, turned in pairs)
