"""A model fitted to given values: for a guess, or for one network to take over from another."""

from itertools import islice

from .._backend import SERIAL, Backend, HostArray
from .._core import Point
from .._discretisation import Piece, Program, context_of, problem_objective
from .._geometry import Rule
from .._language import Field
from .._methods import ENGD, RidgeState
from .._models import Model
from .._settings import Growth


def fitted(field: Field, model: Model, theta: HostArray, rule: Rule, values: HostArray, backend: Backend) -> HostArray:
    pieces, context = [Piece(Program(field - values, 1), rule, False)], context_of({field: 0}, [model], backend, 1.0)
    objective = problem_objective(pieces, context, backend.asarray(theta), SERIAL)
    point: Point = objective.evaluate(objective.theta0)
    state, iterations = (RidgeState(Growth.fitting_ridge), 1) if objective.is_linear else (None, Growth.fitting_steps)
    for step in islice(ENGD()._steps(objective, point, state, 0.0), iterations):
        point = step.point
    return backend.to_host(point.theta)
