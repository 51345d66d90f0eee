"""The curvature that a constraint on an integral adds to an energy.

Beside ∫c = constant, the Hessian of ∫e is that of the Lagrangian's density e + λ·c. The constraint's own row has only
its slope. Without the rest, Newton's steps converge slowly or not at all, and the last of them is no error estimate.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .._language import Expression, Integral
from .counts import is_same
from .program import Program
from .statement import Statement


class CurvedIntegral(NamedTuple):
    constraint: int
    integral: Integral
    energy: int
    """A term on the same domain."""


def curved_integrals(statement: Statement) -> list[CurvedIntegral]:
    found = []
    for term in statement.equations:
        for integral, integrand in statement.programs[term].integrands.items():
            if statement.terms[term].domain is None and integrand.is_nonlinear and not integrand.has_integrals:
                domains = {energy: statement.terms[energy].domain for energy in statement.energies}
                energies = [
                    energy for energy, domain in domains.items() if domain and is_same(domain, integral._domain)
                ]
                found += [CurvedIntegral(term, integral, energy) for energy in energies[:1]]
    return found


def lagrangians(statement: Statement, multipliers: Sequence[float]) -> dict[int, Program]:
    """Return the energies with their new curvature, given λ for each of the `curved_integrals`, or for none."""
    densities: dict[int, Expression] = {}
    for (_, integral, energy), multiplier in zip(curved_integrals(statement), multipliers, strict=False):
        densities[energy] = densities.get(energy, statement.terms[energy].expression) + multiplier * integral._args[0]
    return {term: Program(statement.terms[term].expression, 2, density) for term, density in densities.items()}
