"""What an evolution's given functions say of each of its spaces, at all times."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._adaptivity import Surveyor
from .._backend import HostArray
from .._discretisation import Statement, axis_orders
from .._geometry import Mesh
from .._language import Domain, Problem, Residual
from .._settings import Meshing, Remeshing
from .evolution import NOWHERE, POINT, Evolution, Part, at_time


class Region(NamedTuple):
    domain: Domain
    members: list[int]
    """The places of its fields."""
    least: list[int]
    """Degrees."""
    order: int
    vertices: HostArray
    base: Mesh
    """Its cells' faces stay, as coefficients or sources jump or peak there."""
    first: Mesh

    @staticmethod
    def bare(evolution: Evolution, space: Domain) -> "Region":
        """Without what only refinement needs."""
        members = [place for place, own in enumerate(evolution.spaces.values()) if own is space]
        return Region(space, members, [0], 0, np.zeros((0, 1)), POINT, POINT)


def _moments(evolution: Evolution, breaks: Sequence[float], pulses: Sequence[float]) -> list[float]:
    """A few at which to look: some of the pulses, some between the breaks, and some evenly spaced."""
    edges, count = sorted([evolution.start, *breaks, evolution.end]), Remeshing.moments
    between = [sum(pair) / 2 for pair in pairwise(edges)] if breaks else []
    even: list[float] = np.linspace(evolution.start, evolution.end, 2 * count + 1)[1::2].tolist()
    return [at for own in (even, pulses, between) for at in own[:count]]


def _frozen(parts: Sequence[Part], time: str, moments: Sequence[float]) -> Iterator[Residual]:
    for _, program, space in parts:
        changes = any(time in arg._free and not arg._varies for node in program.calls for arg in node._args)
        for moment in (moments if changes else moments[:1]) if space else ():
            yield Residual(at_time(program.expression, time, moment), space)


def region_of(evolution: Evolution, space: Domain, breaks: Sequence[float], pulses: Sequence[float]) -> Region:
    fields, bare = evolution.groups[space], Region.bare(evolution, space)
    if space is NOWHERE:
        return bare
    orders = np.max([evolution.in_space(own, tuple(axis_orders(evolution.statement, own))) for own in fields], axis=0)
    least = np.maximum(orders + Meshing.above_order, Remeshing.least_degrees[len(orders)]).tolist()
    lasting = list(_frozen(evolution.equations, evolution.time, _moments(evolution, breaks, pulses)))
    every = [*lasting, *_frozen(evolution.initial, evolution.time, [evolution.start])]
    base, first = (Surveyor(Statement(Problem(*terms)), space, fields) for terms in (lasting, every))
    meshes = base.first_mesh(least), first.first_mesh(least)
    return Region(space, bare.members, least, int(orders.max()), first.vertices(), *meshes)
