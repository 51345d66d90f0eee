"""What an evolution's given functions say of each of its spaces, at all times."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders
from .._backend import HostArray
from .._cells.start import least_degrees
from .._cells.survey import Surveyor
from .._geometry import Mesh
from .._language import Domain, Problem, Residual
from .evolution import NOWHERE, POINT, Evolution, TimeTerm, at_time

_MOMENTS = 4
"""Sources and coefficients are surveyed at so many moments of each kind."""
_LEAST_DEGREES = {1: 10, 2: 5, 3: 4}
"""By dimension. With fewer, what spills from a rough neighbour doesn't fade."""


class SpaceSurvey(NamedTuple):
    domain: Domain
    members: list[int]
    """The places of its fields."""
    least: Sequence[int] = (0,)
    """The least degree along each axis."""
    order: int = 0
    vertices: HostArray = np.zeros((0, 1))
    base: Mesh = POINT
    """Its cells' faces stay, as coefficients or sources jump or peak there."""
    first: Mesh = POINT
    """It follows the initial values too."""


def _moments(evolution: Evolution, breaks: Sequence[float], pulses: Sequence[float]) -> list[float]:
    """Return a few at which to look: some evenly spaced, some of the pulses, and some between the breaks."""
    edges = sorted([evolution.start, *breaks, evolution.end])
    between = [(before + after) / 2 for before, after in pairwise(edges)] if breaks else []
    even: list[float] = np.linspace(evolution.start, evolution.end, 2 * _MOMENTS + 1)[1::2].tolist()
    return [*even, *pulses[:_MOMENTS], *between[:_MOMENTS]]


def _at_moments(terms: Sequence[TimeTerm], time: str, moments: Sequence[float]) -> Iterator[Residual]:
    for _, program, space in terms:
        if space:
            changes = time in program.evaluator.free
            for moment in moments if changes else moments[:1]:
                yield Residual(at_time(program.expression, time, moment), space)


def survey_of(evolution: Evolution, space: Domain, breaks: Sequence[float], pulses: Sequence[float]) -> SpaceSurvey:
    fields, members = evolution.groups[space], evolution.places_in(space)
    if space is NOWHERE:
        return SpaceSurvey(space, members)
    by_field = [evolution.in_space(field, tuple(axis_orders(evolution.statement, field))) for field in fields]
    orders = np.max(by_field, axis=0).tolist()
    least = [max(degree, _LEAST_DEGREES[len(orders)]) for degree in least_degrees(orders)]

    lasting = list(_at_moments(evolution.equations, evolution.time, _moments(evolution, breaks, pulses)))
    initial = list(_at_moments(evolution.initial, evolution.time, [evolution.start]))
    of_lasting = Surveyor(Statement(Problem(*lasting)), space, fields)
    of_all = Surveyor(Statement(Problem(*lasting, *initial)), space, fields)
    base, first = of_lasting.first_mesh(least), of_all.first_mesh(least)
    return SpaceSurvey(space, members, least, max(orders), of_all.vertices(), base, first)
