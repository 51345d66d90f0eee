"""Telling an eigenproblem by its structure: every term is L·u + λ·M·u, for linear operators L and M."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .._assembly.cell_rules import MESH_DIMENSIONS
from .._assembly.evaluator import Site, given_values
from .._assembly.integrals import quadrature
from .._assembly.program import ignores_level
from .._assembly.statement import Statement
from .._assembly.suitability import is_governed
from .._geometry import Rule
from .._language import (
    ZERO,
    Call,
    Data,
    Energy,
    Expression,
    Field,
    FieldValue,
    Integral,
    Operand,
    Parameter,
    Points,
    Problem,
    Residual,
    Term,
    as_expression,
    free_in,
    integral,
    walk,
)
from .pencil import AS_GOOD_AS_ZERO

_PROBES = 8
"""So many points show whether a term is linear."""

_Degrees = frozenset[tuple[float, float]]
"""In the fields and in λ, of each product that an expression sums."""
_TINY = 1e-100
"""In the place of a zero, which would take its product out of a term, and so change the order of the unknowns."""


def _nonlinear(arguments: Sequence[_Degrees]) -> _Degrees:
    fields, levels = np.max([(0, 0), *(pair for some in arguments for pair in some)], axis=0)
    return frozenset([(np.inf if fields else 0, np.inf if levels else 0)])


def _degrees(expression: Expression) -> _Degrees:
    found: dict[Expression, _Degrees] = {}
    for node in walk([expression], lambda node: node._varies):
        function, own = getattr(node, "_function", None), [found[arg] for arg in node._args if node._varies]
        if not node._varies:
            found[node] = frozenset([(0, 0)] * (node is not ZERO))
        elif not isinstance(node, Call | Integral):
            found[node] = frozenset([(1, 0) if isinstance(node, FieldValue) else (0, 1)])
        elif function in (None, np.add, np.subtract, np.negative, np.positive):
            found[node] = frozenset().union(*own)
        elif function is np.where and not node._args[0]._varies:
            found[node] = own[1] | own[2]
        elif function in (np.multiply, np.divide):
            second = own[1] if function is np.multiply else _nonlinear(own[1:])
            found[node] = frozenset((a + c, b + d) for a, b in own[0] for c, d in second)
        else:
            found[node] = _nonlinear(own)
    return found[expression]


def _fault(expression: Expression) -> str | None:
    degrees = _degrees(expression)
    if any(fields > 1 for fields, _ in degrees):
        return "is not linear in the fields; leave out any condition on the norm, or use solve for a nonlinear mode"
    if any(levels > 1 for _, levels in degrees):
        return "is not linear in the level; let that stand for ω², or add a field v with the equation v - level * u"
    if any(not fields for fields, _ in degrees):
        return "is not homogeneous: it has a part without a field; leave out loads, and any condition on the size"
    if any(isinstance(node, Data) for node in walk([expression])):
        return "holds a data array; write a formula, or engd.known(fn, x)"
    return None


def _with_values(expression: Expression, values: dict[Expression, Expression]) -> Expression:
    done = dict(values)
    for node in walk([expression], lambda node: node._varies):
        if node not in done:
            is_built = node._varies and isinstance(node, Call | Integral)
            done[node] = node._maker()(*map(done.__getitem__, node._args)) if is_built else node
    return done[expression]


def _slope(expression: Expression, parameter: Expression) -> Expression:
    slopes = {parameter: as_expression(1)}
    for node in walk([expression], lambda node: node._varies):
        if node not in slopes:
            own = [slopes[arg] for arg in node._args if node._varies]
            is_built = node._varies and isinstance(node, Call | Integral)
            slopes[node] = ZERO if not is_built else node._chain(own) if isinstance(node, Call) else node._maker()(*own)
    return slopes[expression]


def _as_equations(name: str, term: Term) -> Iterator[tuple[str, Residual]]:
    """Each must hold, so weights and points mean nothing, and neither does a misfit."""
    if not isinstance(term.domain, Points):
        yield name, Residual(term.expression, term.domain)
        return
    free = free_in(term.expression._scalars)
    for index in range(len(term.domain)):
        place = {axis: at[index] for axis, at in term.domain._locations.items() if axis in free}
        yield f"{name} at point {index}", Residual(term.expression.at(**place) if place else term.expression)


def _gauges(statement: Statement) -> Iterator[tuple[str, Residual]]:
    """A field of which only differences matter, such as a pressure, has a mean of zero."""
    for field, label in zip(statement.unknowns, statement.labels, strict=True):
        if isinstance(field, Field) and ignores_level(statement.programs, field):
            yield f"mean of {label}", Residual(integral(field, field.domain))


class Eigenproblem:
    def __init__(self, stated: Statement, level: Any, implied: Sequence[Residual] = ()) -> None:
        """`implied` are the conditions that users' own functions have built in."""
        self.level: list[Parameter] = level._scalars if isinstance(level, Operand) else []
        if not (self.level and all(isinstance(own, Parameter) for own in self.level) and not level._shape.axes):
            raise TypeError(f"level must be the Parameter that stands for the eigenvalue, not {level!r:.60}")
        if not all(own in stated.index for own in self.level):
            raise ValueError(f"no term holds the level, {level!r}")
        for name, term in stated.written.items():
            self._check(f"eigenmodes: term {name!r}", term)
        equations = dict(pair for name, term in stated.written.items() for pair in _as_equations(name, term))
        equations |= {f"built-in condition {index}": term for index, term in enumerate(implied)}
        equations |= dict(_gauges(Statement(Problem(**equations), keeps_models=False)))
        self.statement = Statement(Problem(**equations), keeps_models=False)
        self.is_complex = self._has_complex_fields()
        for field, label in zip(stated.unknowns, stated.labels, strict=True):
            if isinstance(field, Field):
                if not field.domain._solid or len(field._names) > MESH_DIMENSIONS:
                    raise ValueError(f"eigenmodes needs fields on solids of up to three coordinates, unlike {label!r}")
                if not is_governed(self.statement, field):
                    raise ValueError(f"eigenmodes: no equation holds throughout the domain of {label!r}")
        for name, term in stated.written.items() if self.is_complex else ():
            if not self._is_analytic(term):
                raise ValueError(f"eigenmodes: term {name!r} is not linear over the complex numbers, as .conj() isn't")

    def _check(self, where: str, term: Term) -> None:
        if isinstance(term, Energy):
            raise ValueError(f"{where} is an Energy; write its equation as a Residual, with the level in it")
        for node in walk(term.expression._scalars):
            if isinstance(node, Parameter) and not any(node is own for own in self.level):
                raise ValueError(f"{where} holds {node!r}, but the level must be the only Parameter")
        if fault := next(filter(None, map(_fault, term.expression._scalars)), None):
            raise ValueError(f"{where} {fault}")

    def _has_complex_fields(self) -> bool:
        fields = self.statement.plain_fields
        are_complex = [field._whole is not None and field._whole._shape.is_complex for field in fields]
        has_complex_terms = any(term.expression._shape.is_complex for term in self.statement.written.values())
        if not all(are_complex) and (any(are_complex) or has_complex_terms):
            label = self.statement.labels[self.statement.index[fields[are_complex.index(False)]]]
            raise ValueError(f"eigenmodes: the problem is complex, so {label!r} needs dtype=complex too")
        return all(are_complex)

    def _is_analytic(self, term: Term) -> bool:
        """Whether a factor i on the fields, or on the level, comes out in front. Random numbers stand for fields."""
        rng = np.random.default_rng(0)
        rule = Rule.uniform({}) if term.domain is None else term.domain._rule(_PROBES, rng, "random")
        number = cache(lambda *key: complex(*rng.normal(size=2)))

        def values(part: Callable[[Expression], Expression], factor: complex) -> Any:
            def stand_in(leaf: FieldValue, args: Any) -> float:
                entry, _, which = leaf._field._suffix.rpartition(".")
                own = factor * number(id(leaf._field._whole), entry, leaf._orders, *map(id, leaf._args))
                return float(getattr(own, which))

            scalars = list(map(part, term.expression._scalars))
            found = given_values(scalars, Site.of(rule), quadrature(1.0), stand_in)
            return term.expression._shape.joined([found[own] * np.ones(len(rule)) for own in scalars])

        at_zero = partial(_with_values, values=dict.fromkeys(self.level, ZERO))
        along, *across = (partial(_slope, parameter=own) for own in self.level)
        pairs = [(values(part, 1), values(part, 1j)) for part in (at_zero, along)]
        pairs += [(pairs[1][0], values(part, 1)) for part in across]
        return all(abs(1j * one - other).max() <= AS_GOOD_AS_ZERO * abs(one).max() for one, other in pairs)

    def shifted(self, shift: complex) -> Statement:
        """With this number for the level: L + shift·M."""
        parts = (as_expression(part or _TINY) for part in (shift.real, shift.imag))
        values: Any = dict(zip(self.level, parts, strict=False))
        terms = {
            name: Residual(term.expression._mapped(partial(_with_values, values=values)), term.domain)
            for name, term in self.statement.written.items()
        }
        return Statement(Problem(**terms), keeps_models=False)

    def masses(self) -> list[Expression]:
        """M, for each scalar term."""
        return [_slope(term.expression, self.level[0]) for term in self.statement.terms]
