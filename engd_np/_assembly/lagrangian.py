"""The curvature that a constraint on an integral adds to an energy.

Beside ∫c = constant, the Hessian of ∫e is that of the Lagrangian's density e + λ·c. The constraint's own row has only
its slope. Without the rest, Newton's steps converge slowly or not at all, and the last of them is no error estimate.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .._language import Domain, Expression, Integral
from .counts import is_same
from .program import Program
from .statement import Statement


class CurvedIntegral(NamedTuple):
    constraint: int
    integral: Integral
    energy: int
    """A term on the same domain."""


def _energy_on(statement: Statement, domain: Domain) -> int | None:
    """Return the first energy on this domain, if there is one."""
    for term in statement.energies:
        its_domain = statement.terms[term].domain
        if its_domain and is_same(its_domain, domain):
            return term
    return None


def curved_integrals(statement: Statement) -> list[CurvedIntegral]:
    """Return the nonlinear integrals that are constrained, where an energy has the same domain."""
    constraints = [term for term in statement.equations if statement.terms[term].domain is None]
    found = []
    for term in constraints:
        for integral, integrand in statement.programs[term].integrands.items():
            energy = _energy_on(statement, integral._domain)
            if energy is not None and integrand.is_nonlinear and not integrand.has_integrals:
                found.append(CurvedIntegral(term, integral, energy))
    return found


def lagrangians(statement: Statement, multipliers: Sequence[float]) -> dict[int, Program]:
    """Return the energies with their new curvature, given λ for each of the `curved_integrals`, or for none."""
    densities: dict[int, Expression] = {}
    for (_, integral, energy), multiplier in zip(curved_integrals(statement), multipliers, strict=False):
        densities[energy] = densities.get(energy, statement.terms[energy].expression) + multiplier * integral._args[0]
    return {term: Program(statement.terms[term].expression, 2, density) for term, density in densities.items()}
