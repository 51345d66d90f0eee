"""A benchmark: a problem, and the truth that the solver never sees."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np

from .. import Points, Problem, Solution, least_squares, minimize, solve
from .._language import Domain, Expression, Field, as_operand, free_in, unknowns_in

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
        """Make one run, with the options of `solve`. On plain arrays, a seed other than 0 moves the start a little."""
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
            points = None
            if free_in(expression._scalars):
                domain = _domain(expression)
                points = Points(**domain._rule(_TEST_POINTS, np.random.default_rng(2302_13163), "random").points)
            places.append((expression, truth, points))
        return places

    @cached_property
    def _true_values(self) -> dict[Expression, Any]:
        return {}

    def _values(self, solution: Any) -> Iterator[tuple[Any, Any]]:
        """Yield those found and the true ones, for each entry of the truth."""
        if not isinstance(self.problem, Problem):
            yield solution.theta, np.asarray(self.truth, dtype=float)
            return
        for expression, truth, points in self._places:
            if expression not in self._true_values:
                self._true_values[expression] = solution(truth, points)
            yield solution(expression, points), self._true_values[expression]

    def _with_slopes(self, solution: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the same, followed by their derivatives in each coordinate."""
        for (expression, truth, points), pair in zip(self._places, self._values(solution), strict=True):
            parts = [pair]
            if points is not None:
                domain = _domain(expression)
                for name, axis in zip(domain._names, domain.coordinates, strict=True):
                    if name in free_in(expression._scalars):
                        parts.append(tuple(solution(as_operand(one).diff(axis), points) for one in (expression, truth)))
                yield np.array([found for found, _ in parts]), np.array([true for _, true in parts])

    def error(self, solution: Any) -> float:
        """Return the relative error of a solution, or of a callback's state."""
        return _largest(self._values(solution), 2)

    def _errors(self, solution: Any) -> dict[str, float]:
        """Return one for each norm. There is no H1 error unless the truth is a function with derivatives."""
        errors = {"l2": self.error(solution), "h1": nan, "max": nan}
        if type(self).error is Case.error:  # a subclass's own error may read the truth in another way
            errors["max"] = _largest(self._values(solution), inf)
            with suppress(ValueError, TypeError):
                errors["h1"] = _largest(self._with_slopes(solution), 2) if isinstance(self.problem, Problem) else nan
        return errors


def _domain(expression: Any) -> Domain:
    """Return that of its first field."""
    fields = [one for one in unknowns_in(expression._scalars) if isinstance(one, Field)]
    return fields[0].domain


def _largest(pairs: Iterable[tuple[Any, Any]], order: float) -> float:
    """Return the largest of the relative errors in that norm."""

    def relative(found: Any, true: Any) -> float:
        true = np.broadcast_to(np.transpose(true), np.shape(found)[::-1]).T  # a tensor's truth may be one number
        miss, size = (np.linalg.norm(np.ravel(values), order) for values in (found - true, true))
        return float(miss / (size or 1.0))

    return float(np.max([relative(*pair) for pair in pairs] or nan))
