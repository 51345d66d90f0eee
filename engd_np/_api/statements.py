"""A user's problem, as each call of the library takes it up."""

from collections.abc import Mapping
from typing import Any

from .._assembly.integrals import forget_rules
from .._assembly.statement import Statement
from .._checks import real_number
from .._language import Constant, Problem, constant_among, constants_of, instance_of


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
