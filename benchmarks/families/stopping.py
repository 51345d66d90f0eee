"""A member of a family that is stopped at a random budget, with its true and its estimated error."""

import warnings
from math import inf
from time import process_time
from typing import NamedTuple

import numpy as np

import engd_np as engd

from ..spoiling import ROUND_OFF, fresh_points
from .generator import log_uniform, pick
from .members import problem_of, random_stream

MOST_SECONDS = 20
"""No run gets more, so that a thousand take under an hour."""
WRONG, RIGHT = 3e-3, 1e-5
"""No success may have more than the first, and a run that ends by itself with the second should be one."""


class Stopped(NamedTuple):
    family: str
    seed: int
    budget: dict
    success: bool
    has_ended: bool
    """Whether it ended by itself."""
    to_variation: float
    """The true error over the unknown's variation. It is inf if there is no one answer, or no value."""
    error: float
    """The true relative L2 error."""
    estimate: float
    seconds: float
    message: str

    @property
    def is_false_success(self):
        return self.success and self.to_variation > WRONG

    @property
    def is_right(self):
        return self.has_ended and self.to_variation < RIGHT

    @property
    def is_measurable(self):
        return ROUND_OFF < self.error < inf


def budget_of(family, seed):
    rng = random_stream(f"{family} budget", seed)
    budgets = [
        {"max_iterations": round(log_uniform(rng, 1, 100))},
        {"max_iterations": round(log_uniform(rng, 10, 1000))},
        {"tol": log_uniform(rng, 1e-8, 1e-1)},
        {"max_time": log_uniform(rng, 0.03, MOST_SECONDS)},
    ]
    return {"max_time": MOST_SECONDS} | pick(rng, budgets)


def true_errors(case, solution):
    """Return the largest of an unknown, relative to its variation and to its norm. A tensor counts as a whole."""
    models, errors = dict(zip(case.problem._unknowns, solution._fields.models, strict=True)), []
    for unknown, truth in (case.truth or {}).items():
        first = unknown._scalars[0]
        if first in models:
            points, weights = fresh_points(first, models[first]) if first._free else (None, np.ones(1))
            found = np.reshape(solution(unknown, points), (len(weights), -1))
            true = np.reshape(solution(truth, points), (len(weights), -1))
            parts = found - true, true - weights @ true * bool(points), true
            miss, variation, norm = (np.sqrt((weights @ abs(part) ** 2).sum()) for part in parts)
            errors.append([miss / variation, miss / norm])
    return np.nan_to_num(errors or [[inf, inf]], nan=inf, posinf=inf).max(axis=0).tolist()


def stopped(family, seed, budget=None):
    """By default the seed draws the budget too."""
    case = problem_of(family, seed)
    if budget is None:
        budget = budget_of(family, seed)
    began = process_time()
    with warnings.catch_warnings(action="ignore"):
        solution = engd.solve(case.problem, seed=seed, progress=False, **budget)
        seconds = process_time() - began
        errors = *true_errors(case, solution), solution.error()
    has_ended = solution.status in ("converged", "stalled")
    return Stopped(family, seed, budget, solution.success, has_ended, *errors, seconds, solution.message)
