"""The error of a solution in windows of time, and of any other model of an initial-value problem."""

from collections.abc import Callable, Collection
from math import inf

import numpy as np

from .._backend import SERIAL, HostArray
from .._core import Budget, Loop, Status
from .._deadline import allowance
from .._discretisation import Program, clips_exactly, frame
from .._drivers import Evolution, Inputs, Models, Onwards, corrected, lacks_conditions, laid_out
from .._geometry import Rule
from .assessment import Assessment, Finding
from .comparison import Approximation, Comparison


def assess_march(
    evolution: Evolution,
    inputs: Inputs,
    comparison: Comparison,
    solution: Approximation,
    reference: Callable[[], tuple[Models, HostArray] | None],
    ignored: Collection[int] = (),
) -> Assessment:
    fields, sizes = [evolution.statement.index[field] for field in evolution.fields], comparison.sizes(solution)
    if lacks_conditions(evolution, inputs, [sizes[index] for index in fields]):
        return Assessment(Finding.NOT_UNIQUE, free=tuple(fields))
    better = reference()
    return comparison.assessed(solution, Approximation(*better), ignored) if better else Assessment(Finding.UNRESOLVED)


def by_marching(
    evolution: Evolution, comparison: Comparison, solution: Approximation, tol: float, work: float
) -> Assessment | None:
    """Against windows. None if they give out, take more `work`, or would fix a free constant in their own way."""
    if any(part.term < 0 for part in evolution.equations) or not all(map(clips_exactly, evolution.groups)):
        return None
    guesses, status = {}, None
    for field in evolution.fields:
        place = dict(zip(field._names, frame(field)[0], strict=True)) | {evolution.time: evolution.start}
        rule = Rule.uniform({name: np.array([at]) for name, at in place.items()})
        guesses[field] = float(comparison.sampled(Program(field, 0), rule, solution)[0])
    loop, inputs = Loop(Budget(tol, inf, inf), SERIAL, lambda _: False), Inputs(tol, {}, guesses)
    loop.begin([(0.0, 0.0)])
    with allowance(work):
        status = (onwards := Onwards(evolution, loop, guesses, None, {})).run()
    if status is not Status.converged:
        return None
    models, (theta,) = laid_out(evolution, onwards.now.pieces(), np.zeros(0))
    return assess_march(evolution, inputs, comparison, solution, lambda: corrected(evolution, models, theta, inputs))
