"""A soft layer that is thinner than a cell's polynomial can follow.

It adds next to nothing to an energy, and so is no peak of any term. Yet it takes up a jump of the field, which the
polynomial bridges. That jump is the flux times the layer's compliance, the integral of 1/k for the modulus k.
"""

from collections.abc import Callable

import numpy as np

from .._assembly.program import Program
from .._assembly.statement import Statement
from .._backend import TINY, HostArray
from .._geometry import Mesh
from .._language import ZERO, Domain, Expression, FieldValue

_REACH = 1 / 8
"""A polynomial follows a change over this share of its cell."""
_SOFTER = 2
"""A layer is so many times softer than both of its sides."""


def modulus_on(domain: Domain, statement: Statement) -> Expression:
    """Return the sum of its energies' second derivatives in the fields' slopes."""
    found = ZERO
    for term in statement.energies:
        if statement.terms[term].domain is domain:
            program = Program(statement.programs[term].expression, 2)
            for place, leaf in enumerate(program.leaves):
                if isinstance(leaf, FieldValue) and any(leaf._orders):
                    found = found + program.second_partials[place][place]
    return found


def added_compliance(modulus: Callable[[HostArray], HostArray], mesh: Mesh, places: HostArray) -> HostArray:
    """Return at each place in such a layer how much 1/k exceeds that beside it, relative to the latter.

    The `modulus` is NaN outside the body.
    """
    reaches, beside = _REACH * mesh.widths[mesh.locate(places)].T, np.zeros(places.shape[1])
    for along in np.eye(len(places))[..., None]:
        beside = np.fmax(beside, np.minimum(modulus(places - along * reaches), modulus(places + along * reaches)))
    ratios = beside / (modulus(places) + TINY**0.5)
    return np.where(ratios > _SOFTER, ratios - 1, 0.0)
