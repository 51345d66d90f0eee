"""A model fitted to given values: for a guess, or for one model to take over from another."""

from itertools import islice

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.points import stacked
from .._assembly.program import Program
from .._assembly.start import FieldFunction, guess_rule
from .._assembly.terms import PlacedTerm, ProblemObjective, problem_objective
from .._backend import SERIAL, Backend, HostArray
from .._core import Point
from .._geometry import Rule
from .._language import Field
from .._methods import ENGD
from .._models import Part

FITTING_STEPS = 12
"""A start need not be exact."""


def after_steps(objective: ProblemObjective, steps: int = FITTING_STEPS) -> Point:
    """Return the point that so many steps of ENGD reach from an objective's start."""
    point: Point = objective.evaluate(objective.theta0)
    for step in islice(ENGD()._steps(objective, point, None, 0.0), steps):
        point = step.point
    return point


def fitted(
    field: Field, start: Part, rule: Rule, values: HostArray, backend: Backend, steps: int = FITTING_STEPS
) -> Part:
    model, theta = start
    misfit = PlacedTerm(Program(field - values, 1), rule, is_energy=False)
    objective = problem_objective([misfit], context_of({field: 0}, [model], backend), backend.asarray(theta), SERIAL)
    return model, backend.to_host(after_steps(objective, steps).theta)


def fitted_to(field: Field, start: Part, function: FieldFunction, rng: np.random.Generator, backend: Backend) -> Part:
    """Fit a model to a function, on two points for each of its parameters, or those of an integral if they are more."""
    model, theta = start
    rule = max(field.domain._rule(2 * model.size, rng), guess_rule(field), key=len)
    values = function(stacked(rule.points, field._names))
    if (values == model.level()).all() and model.typical_size():  # a level guess is met exactly
        return model, model.shrunk(theta, 0.0)
    return fitted(field, start, rule, values, backend)
