"""A model fitted to given values: for a guess, or for one network to take over from another."""

from itertools import islice

from .._backend import ALONE, Backend, HostArray
from .._geometry import Rule
from .._language import Field
from .._models import Model
from .._objectives import Context, Layout, Piece, Point, ProblemObjective, Program
from .._solvers import ENGD
from .plan import quadrature

_ITERATIONS = 12
_RIDGE = 1e-4
"""A start need not be exact, but its amplitudes should be small."""


def fitted(field: Field, model: Model, theta: HostArray, rule: Rule, values: HostArray, backend: Backend) -> HostArray:
    context = Context({field: 0}, Layout.of([model]), backend, quadrature(1.0))
    objective = ProblemObjective(
        [Piece(Program(field - values, 1), rule, False)], context, backend.asarray(theta), ALONE
    )
    point: Point = objective.evaluate(objective.theta0)
    memory, iterations = ({"mu": _RIDGE}, 1) if objective.layout.is_linear else ({}, _ITERATIONS)
    for step in islice(ENGD()._steps(objective, point, memory), iterations):
        point = step.point
    return backend.to_host(point.theta)
