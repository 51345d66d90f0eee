"""A user's problem, as each call of the library takes it up."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .._assembly.integrals import forget_rules
from .._assembly.statement import Statement
from .._checks import real_number
from .._language import Constant, Problem, constants_of, instance_of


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


def values_of_constants(problem: Problem, given: Mapping[Any, Any] | None) -> dict[Constant, float]:
    """Return the value of each of its constants, in their order."""
    if not isinstance(problem, Problem):
        raise TypeError(f"expected a Problem, as in Problem(Residual(e, domain), ...), not {problem!r:.60}")
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"constants must be a dict, as in constants={{c: 2.0}}, not {given!r:.60}")
    values = {constant: constant.value for constant in constants_of(problem)}
    for key, value in (given or {}).items():
        values[constant_among(values, key, "constants")] = real_number(value, f"constants: the value of {key!r}")
    return values


def statement_of(problem: Problem, constants: Mapping[Any, Any] | None = None) -> Statement:
    """Return its statement, with values for its constants, and nothing kept from what its functions gave before."""
    values = values_of_constants(problem, constants)
    statement = Statement(instance_of(problem, values))
    statement.constants = values
    forget_rules(term.expression for term in statement.terms)
    return statement
