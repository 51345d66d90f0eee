"""A model fitted to given values: for a guess, or for one network to take over from another."""

from dataclasses import replace
from itertools import islice

import numpy as np

from .._backend import SERIAL, Backend, HostArray
from .._core import Point
from .._discretisation import Piece, Probe, Program, context_of, model_of, problem_objective, start_of
from .._geometry import Rule
from .._language import Field
from .._methods import ENGD
from .._models import Model, Network, with_output_scaled
from .._settings import Growth


def fitted(
    field: Field,
    model: Model,
    theta: HostArray,
    rule: Rule,
    values: HostArray,
    backend: Backend,
    steps: int = Growth.fitting_steps,
) -> HostArray:
    pieces, context = [Piece(Program(field - values, 1), rule, False)], context_of({field: 0}, [model], backend, 1.0)
    objective = problem_objective(pieces, context, backend.asarray(theta), SERIAL)
    point: Point = objective.evaluate(objective.theta0)
    for step in islice(ENGD()._steps(objective, point, None, 0.0), steps):
        point = step.point
    return backend.to_host(point.theta)


def guessed(
    field: Field,
    rule: Rule,
    values: HostArray,
    probe: Probe,
    rng: np.random.Generator,
    backend: Backend,
    steps: int = Growth.fitting_steps,
) -> tuple[Model, HostArray]:
    """A model in the units of a guess, and its weights. A level guess is met exactly."""
    model, is_level = model_of(field), not np.ptp(values)
    if isinstance(model, Network):
        level = float(values[0] if is_level else values.mean())
        scale = probe.sizes({field: level})[field][1] if is_level else float(values.std())
        model = replace(model, offset=level, scale=scale)
        if is_level:
            return model, with_output_scaled(model, model.draw(rng), 0.0)
    return model, fitted(field, model, start_of(field, model, rng), rule, values, backend, steps)
