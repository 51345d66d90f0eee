"""Equations with a step of pseudo-time added, by the implicit Euler method.

An equation a·∂ᵐu + … = 0 of even order is the steady state of a parabolic one. A step of that from u₀ adds
±σ·a·(u − u₀)/Lᵐ, with the sign that damps short waves. L is the domain's length, so σ has no unit.
"""

from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._geometry import Rule
from .._language import Expression, Field
from .definitions import definitions_in, without
from .program import Context, Program
from .sampling import evaluate
from .statement import Statement
from .suitability import inner_equations


class LeadingPart(NamedTuple):
    field: Field
    coefficient: Expression
    """±a/Lᵐ, summed over the axes."""


def _diffusion(program: Program) -> LeadingPart | None:
    """Return None unless an equation's highest derivatives along the axes are of even order, and of one field."""
    order = max((sum(leaf._orders) for leaf in program.field_partials), default=0)
    highest = {leaf: first for leaf, first in program.field_partials.items() if max(leaf._orders) == order}
    fields = {leaf._field for leaf in highest}
    if not order or order % 2 or len(fields) != 1:
        return None
    (field,) = fields
    lengths = [float(np.ptp(field.domain._bounds[name])) for name in field._names]
    total = sum(first / float(np.prod(np.power(lengths, leaf._orders))) for leaf, first in highest.items())
    return LeadingPart(field, (-1) ** (order // 2) * total)


def diffusions(statement: Statement) -> dict[int, LeadingPart]:
    """Return that of each equation that has one. A system of first order has those of the equations it stands for."""
    definitions = definitions_in(statement)
    found = {}
    for term in inner_equations(statement, statement.plain_fields):
        if diffusion := _diffusion(Program(without(statement.terms[term].expression, definitions), 1)):
            found[term] = diffusion
    return found


def with_inertia(
    program: Program, diffusion: LeadingPart, inertia: float, rule: Rule, theta: HostArray, context: Context
) -> Program:
    """Return the equation of a step from θ, on this rule."""
    start, coefficient = (evaluate(Program(one, 0), rule, theta, context) for one in diffusion)
    return Program(
        program.expression + inertia * np.nan_to_num(coefficient) * (diffusion.field - np.nan_to_num(start)), 1
    )
