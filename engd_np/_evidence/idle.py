"""The parameters of a `Problem` in which its terms have no slope, or a slope that lacks a part."""

from collections.abc import Collection

import numpy as np

from .._assembly.points import scattered_rule
from .._assembly.sampling import Bundle
from .._assembly.statement import Statement
from .._backend import AMPLIFIED_ROUNDING
from .._geometry import Rule
from .._language import Parameter, moving_jumps, unknowns_in
from .._models import Approximation
from .comparison import Comparison


def _has_slope(comparison: Comparison, solution: Approximation, term: int, parameter: Parameter) -> bool:
    """Return whether a change of a parameter by its own size would show in a term, beside all the term's parts."""
    statement = comparison.statement
    stated, program = statement.terms[term], statement.programs[term]
    if parameter in set(unknowns_in(program.integrands)):
        return True
    partials = dict(program.leaves_with_partials())
    if parameter not in partials:
        return False
    parts = sum((abs(leaf * first) for leaf, first in partials.items()), start=abs(stated.expression))
    effect = abs(partials[parameter]) * (abs(parameter) + comparison.unit(parameter))
    domain = stated._given or stated.domain
    rule = Rule.uniform({}) if domain is None else scattered_rule(domain)
    values = Bundle([effect, parts]).values(rule, solution.theta, comparison.context(solution))
    return bool(np.max(values[effect]) > AMPLIFIED_ROUNDING * np.max(values[parts]))


def idle_parameters(comparison: Comparison, solution: Approximation, undetermined: Collection[int]) -> tuple[int, ...]:
    """Return those of the undetermined ones that are on a plateau, as a peak's centre is if it misses all the data."""
    statement = comparison.statement
    return tuple(
        statement.index[parameter]
        for parameter in statement.parameters
        if statement.index[parameter] in undetermined
        and not any(_has_slope(comparison, solution, term, parameter) for term in range(len(statement.terms)))
    )


def jump_movers(statement: Statement) -> list[Parameter]:
    """Return the parameters that move a jump in a fit's equations or energies. Only a march in windows sees that."""
    on_continua = [term.expression for term in statement.terms if term.domain is not None and not term._given]
    unknowns = unknowns_in(jump for jump in moving_jumps(on_continua) if jump._free) if statement.is_fit else []
    return [unknown for unknown in unknowns if isinstance(unknown, Parameter)]
