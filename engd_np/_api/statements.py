"""A user's problem, as each call of the library takes it up."""

from .._assembly.integrals import forget_rules
from .._assembly.statement import Statement
from .._language import Problem


def statement_of(problem: Problem) -> Statement:
    """Return its statement, with nothing kept from what its functions gave in an earlier call."""
    statement = Statement(problem)
    forget_rules(term.expression for term in statement.terms)
    return statement
