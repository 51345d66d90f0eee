"""The derivatives of a march in its parameters, where those move a jump.

The linearised equations lack the impulse that a moving jump gives. So each parameter gets a march of its own, and the
derivative is a difference quotient. In those marches the parameters are numbers, so windows and cells end at the jumps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre

from .._assembly.evaluator import Values
from .._assembly.program import Program
from .._backend import HostArray
from .._language import as_expression, with_leaves
from .evolution import Evolution, TimeTerm
from .states import remeshed
from .window import Window


def with_numbers(evolution: Evolution, parameters: Values) -> Evolution:
    """Return it with these values in the place of its parameters."""

    def given(part: TimeTerm) -> TimeTerm:
        expression = with_leaves(part.program.expression, lambda leaf: as_expression(parameters.get(leaf, leaf)))
        return part._replace(program=Program(expression, 1))

    return replace(
        evolution, equations=list(map(given, evolution.equations)), initial=list(map(given, evolution.initial))
    )


def _series_over(evolution: Evolution, window: Window, others: Sequence[Window], other_ends: HostArray) -> HostArray:
    """Return another march's series in this window, on its cells. `other_ends` are shares of the whole time."""
    count = window.series.shape[1]
    nodes, _ = legendre.leggauss(count)
    times = window.start + (window.end - window.start) * (nodes + 1) / 2
    owners = np.minimum(other_ends.searchsorted(evolution.share(times)), len(others) - 1)
    values = np.empty(window.series.shape[1:])
    for owner in np.unique(owners).tolist():
        other, is_own = others[owner], owners == owner
        places = 2 * (times[is_own] - other.start) / (other.end - other.start) - 1
        found = legendre.legvander(places, count - 1) @ other.series[0]
        values[is_own] = remeshed(evolution, found, other.meshes, window.meshes) if evolution.dimension else found
    return np.asarray(np.linalg.solve(legendre.legvander(nodes, count - 1), values))


def with_difference(
    evolution: Evolution, windows: Sequence[Window], moved: Sequence[Window], step: float
) -> list[Window]:
    """Return the windows with one more derivative, from those of a march whose parameter was `moved` by this step."""
    ends, found = evolution.share(np.array([window.end for window in moved])), []
    for window in windows:
        quotient = (_series_over(evolution, window, moved, ends) - window.series[0]) / step
        found.append(window._replace(series=np.concatenate([window.series, quotient[None]])))
    return found
