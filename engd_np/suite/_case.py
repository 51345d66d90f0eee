"""A benchmark: a problem, and the truth that the solver never sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import Points, Problem, Solution, least_squares, minimize, solve
from .._language import Expression, Field, unknowns_in

_TEST_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Case:
    """A problem with its true solution.

    For a `Problem`, `truth` maps expressions (usually the unknowns) to their true values: a
    number, a formula in the coordinates, or `known(fn, x)`. The error is the largest of their
    relative L2 errors, on random points of their fields' domains.

    For plain arrays, `problem` is `(residual, theta0)` or `(functional, model, theta0)`, and
    `truth` is the true θ.
    """

    problem: Problem | tuple[Any, ...]
    truth: Any = None
    tags: Sequence[str] = ()
    description: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.problem, Problem):
            if self.truth is not None and not (isinstance(self.truth, Mapping) and self.truth):
                raise TypeError("the truth of a Problem maps expressions to their true values, as in {u: np.sin(x)}")
        elif not isinstance(self.problem, tuple) or len(self.problem) not in (2, 3):
            raise TypeError("a Case needs a Problem, (residual, theta0) or (functional, model, theta0)")

    def solve(self, method: Any, *, seed: int = 0, **options: Any) -> Solution:
        """On plain arrays, a seed other than 0 moves the start by about a tenth."""
        if isinstance(self.problem, Problem):
            return solve(self.problem, method, seed=seed, **options)
        *functions, theta0 = self.problem
        moved = np.asarray(theta0) * (1 + 0.1 * (seed != 0) * np.random.default_rng(seed).uniform(-1, 1, len(theta0)))
        solver: Callable[..., Solution] = least_squares if len(functions) == 1 else minimize
        return solver(*functions, moved, method, **options)

    @cached_property
    def _places(self) -> list[tuple[Expression, Any, Points | None]]:
        places = []
        for expression, truth in self.truth.items():
            fields = [one for one in unknowns_in([expression]) if isinstance(one, Field)]
            points = None
            if expression._free:
                domain = fields[0].domain
                points = Points(**domain._rule(_TEST_POINTS, np.random.default_rng(2302_13163), "random").points)
            places.append((expression, truth, points))
        return places

    @cached_property
    def _true_values(self) -> dict[Expression, Any]:
        return {}

    def error(self, solution: Any) -> float:
        """The relative error of a solution, or of a callback's state."""
        if not isinstance(self.problem, Problem):
            return _relative(solution.theta, np.asarray(self.truth, dtype=float))
        errors = []
        for expression, truth, points in self._places:
            if expression not in self._true_values:
                self._true_values[expression] = solution(truth, points)
            errors.append(_relative(solution(expression, points), self._true_values[expression]))
        return float(np.max(errors))


def _relative(found: Any, true: Any) -> float:
    return float(np.linalg.norm(found - true) / (np.linalg.norm(true) or 1.0))
