"""The reference for a network on an initial-value problem: the same problem in windows of time."""

from math import inf

import numpy as np

from .._backend import SERIAL
from .._core import Budget, Loop, Status
from .._discretisation import Program, frame
from .._drivers import Evolution, Inputs, Onwards, corrected, laid_out
from .._geometry import Rule
from .._settings import Estimation
from .assessment import Assessment
from .comparison import Approximation, Comparison


def by_marching(evolution: Evolution, comparison: Comparison, solution: Approximation, tol: float) -> Assessment | None:
    """None if the windows give out, or would fix a free constant in a way of their own."""
    if any(part.term < 0 for part in evolution.equations):
        return None
    guesses = {}
    for field in evolution.fields:
        place = dict(zip(field._names, frame(field)[0], strict=True)) | {evolution.time: evolution.start}
        rule = Rule.uniform({name: np.array([at]) for name, at in place.items()})
        guesses[field] = float(comparison.sampled(Program(field, 0), rule, solution)[0])
    loop = Loop(Budget(tol, Estimation.most_windows[evolution.dimension > 0], inf), SERIAL, lambda _: False)
    loop.begin([(0.0, 0.0)])
    onwards = Onwards(evolution, loop, guesses, None, {})
    if onwards.run() is not Status.converged:
        return None
    models, theta = laid_out(evolution, onwards.now.pieces(), np.zeros(0))
    reference = corrected(evolution, models, theta[0], Inputs(tol, {}, guesses))
    return comparison.assessed(solution, Approximation(*reference)) if reference else None
