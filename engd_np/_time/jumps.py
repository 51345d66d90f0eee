"""The derivatives of a march in its parameters, where those move a jump.

The linearised equations lack the impulse that a moving jump gives. So each parameter gets a march of its own, and the
derivative is a difference quotient. In those marches the parameters are numbers, so windows and cells end at the jumps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._assembly.evaluator import Values
from .._assembly.program import Program
from .._language import as_expression, with_leaves
from .evolution import Evolution, TimeTerm
from .states import series_over
from .window import Window


def with_numbers(evolution: Evolution, parameters: Values) -> Evolution:
    """Return it with these values in the place of its parameters."""

    def given(part: TimeTerm) -> TimeTerm:
        expression = with_leaves(part.program.expression, lambda leaf: as_expression(parameters.get(leaf, leaf)))
        return part._replace(program=Program(expression, 1))

    return replace(
        evolution, equations=list(map(given, evolution.equations)), initial=list(map(given, evolution.initial))
    )


def with_difference(
    evolution: Evolution, windows: Sequence[Window], moved: Sequence[Window], step: float
) -> list[Window]:
    """Return the windows with one more derivative, from those of a march whose parameter was `moved` by this step."""
    ends, found = evolution.share(np.array([window.end for window in moved])), []
    for window in windows:
        quotient = (series_over(evolution, window, moved, ends) - window.series[0]) / step
        found.append(window._replace(series=np.concatenate([window.series, quotient[None]])))
    return found
