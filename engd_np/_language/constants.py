"""Given numbers that can change, and a problem with values in their places. Nothing below the language sees one."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._checks import real_number
from .expressions import Expression, as_expression, walk
from .leaves import rebuilt
from .operands import Operand
from .pickling import Portable
from .terms import Problem
from .unknowns import FieldValue, checked_name


class Constant(Portable, Expression):
    """A given number that can change without restating the problem.

    `solve(problem, constants={c: 2.0})` gives it another value, `solution.derivative(e, c)` differentiates in it, and
    `follow(problem, c, to)` follows the solutions as it changes.

    Args:
        value: The one that it has unless `constants=` gives another.
        name: It finds the constant in a saved solution, and stands for it in messages and plots.

    Examples:
        >>> area, side = engd.Constant(2.0, name="area"), engd.Parameter(1.0)
        >>> solution = engd.solve(engd.Problem(engd.Residual(side**2 - area)), constants={area: 9.0})
        >>> solution(area), round(solution(side), 10), round(solution.derivative(side, area), 10)
        (9.0, 3.0, 0.1666666667)
    """

    def __init__(self, value: float, name: str | None = None) -> None:
        if not isinstance(value, Operand) and np.iscomplexobj(value):
            raise TypeError("a Constant is real; build a complex one from two, as a + 1j * b")
        self.value = real_number(value, "a Constant's value")
        self.name = checked_name(name)
        self._made_by(Constant, self.value, name)

    def _maker(self) -> Callable[..., Expression]:
        return partial(as_expression, self)

    def __repr__(self) -> str:
        return self.name or f"Constant({self.value:g})"


def constants_in(expressions: Iterable[Expression]) -> list[Constant]:
    """Return them in order of their first appearance."""
    return [node for node in walk(expressions) if isinstance(node, Constant)]


def constants_of(problem: Problem) -> list[Constant]:
    return constants_in(term.expression for term in problem._terms.values())


def with_constants(expression: Expression, values: Mapping[Constant, float | Expression]) -> Expression:
    """Return it with these values for some constants, and with their own for the others."""

    def replacement(old: Expression, new: Expression) -> Expression:
        if isinstance(new, FieldValue) and new is not old:
            new._field.domain._check_within(dict(zip(new._field._names, new._args, strict=True)))
        return as_expression(values.get(old, old.value)) if isinstance(old, Constant) else new

    return rebuilt(expression, replacement)


def loses_functions(expression: Expression, values: Mapping[Constant, float]) -> bool:
    """Return whether these values leave some function in it with a factor of zero."""
    lost = []

    def replacement(old: Expression, new: Expression) -> Expression:
        if old._free and not new._free:
            lost.append(old)
        return as_expression(values.get(old, old.value)) if isinstance(old, Constant) else new

    rebuilt(expression, replacement)
    return bool(lost)


def instance_of(problem: Problem, values: Mapping[Constant, float | Expression]) -> Problem:
    """Return the problem as if these values had been written in the places of its constants."""
    if not constants_of(problem):
        return problem
    instance = problem._mapped(partial(with_constants, values=values))
    for unknown, label in zip(problem._unknowns, problem._labels, strict=True):
        if unknown not in set(instance._unknowns):
            raise ValueError(f"with these values of its constants, no term holds the unknown {label!r}")
    return instance


def constant_among(constants: Collection[Constant], key: Any, what: str) -> Constant:
    """Return the one that the user means, by the object or by its name."""
    if not isinstance(key, Constant | str):
        raise TypeError(
            f"{what}: {key!r:.60} is not a Constant; write that number as c = Constant(value) in the problem"
        )
    found = [one for one in constants if one is key or (isinstance(key, str) and one.name == key)]
    if len(found) > 1:
        raise ValueError(f"{what}: several constants have the name {key!r}; give the Constant itself")
    if not found:
        held = ", ".join(map(repr, constants)) or "none"
        raise ValueError(f"{what}: {key!r} is not a constant of this problem, which has {held}")
    return found[0]


def place_among(symbols: Iterable[Any], symbol: Any) -> int:
    """`list.index` would compare them with ==, which expressions refuse."""
    return [one is symbol for one in symbols].index(True)
