"""`follow`, and the branch that it returns."""

import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import get_backend
from .._checks import real_number, whole_number
from .._deadline import Overdue
from .._io.files import PathLike, write
from .._io.record import BranchRecord
from .._language import Constant, Problem, constant_among, place_among
from .arclength import ConstantRange
from .following import BranchPoint, End, Follower
from .session import TOL, budget
from .solution import Solution
from .statements import values_of_constants
from .stations import Corrector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Branch:
    """The solutions that `follow` has found.

    Attributes:
        solutions: They are in order along the branch, the folds among them. Each is a success.
        folds: The solutions at which the constant turns back.
        success: Whether the branch was followed until it left the interval.
        message: Why it ends.
    """

    def __init__(self, solutions: Sequence[Solution], outline: BranchRecord) -> None:
        self._outline = outline
        self.solutions = list(solutions)
        self.folds = [self.solutions[place] for place in outline.folds]
        self.success = outline.success
        self.message = outline.message

    def _constant_of(self, solution: Solution) -> Constant:
        return list(solution._constants)[self._outline.constant]

    def plot(self, expression: Any, /, *, ax: "Axes | None" = None, **fixed: float) -> "Axes":
        """Plot an expression against the constant, and mark the folds.

        Over any coordinate that is not fixed, as in `plot(u, x=0.5)`, its greatest magnitude is shown.
        """
        from .._results.plots import plot_branch

        if not self.solutions:
            raise ValueError(f"this branch has no solutions. {self.message}")
        fields = [solution._fields for solution in self.solutions]
        return plot_branch(fields, self._constant_of(self.solutions[0]), self._outline.folds, expression, ax, fixed)

    def save(self, path: PathLike) -> None:
        """Write all its solutions to one .npz file, from which `load` gives the branch again."""
        write(self._outline._replace(solutions=tuple(solution._settled for solution in self.solutions)), path)

    def __repr__(self) -> str:
        lines = [f"Branch: {len(self.solutions)} solutions, success={self.success}"]
        for fold in self.folds:
            constant = self._constant_of(fold)
            lines.append(f"  fold at {constant!r} = {fold(constant):.10g}")
        return "\n".join([*lines, self.message])

    def _repr_html_(self) -> str:
        """Return the table that a notebook shows."""
        from .._results.notebook import table

        rows = [("solutions", str(len(self.solutions)))]
        for fold in self.folds:
            constant = self._constant_of(fold)
            rows.append(("fold", f"{constant!r} = {fold(constant):.10g}"))
        return table("Branch", self.success, rows, self.message)


def follow(
    problem: Problem,
    constant: Constant | str,
    to: float,
    start: Solution | Mapping[Any, Any] | None = None,
    max_time: float | None = None,
    *,
    constants: Mapping[Any, float] | None = None,
    seed: int = 0,
    tol: float = TOL,
    callback: Callable[[Solution], Any] | None = None,
    progress: bool | None = None,
    backend: str = "numpy",
) -> Branch:
    """Follow a branch of solutions from a constant's value towards another, through its folds.

    It ends where the constant leaves the interval between the two, at either end. Ctrl-C returns what has been found.

    Args:
        constant: A `Constant` of the problem, or its name.
        to: The other end of the interval.
        start: Guesses or a solution, which choose the branch. A solution brings the values of its constants.
        max_time: In seconds, for the whole branch.
        constants, seed, tol, progress, backend: As for `solve`.
        callback: Called with each new solution. Returning True ends the branch there.

    Returns:
        The branch, with its `solutions`, its `folds`, `plot(e)` and `save(path)`.

    Examples:
        >>> load, x = engd.Constant(-1.0, name="load"), engd.Parameter(-1.5)
        >>> branch = engd.follow(engd.Problem(engd.Residual(x**3 / 3 - x - load)), load, to=1)
        >>> [round(fold(load), 10) for fold in branch.folds]
        [0.6666666667, -0.6666666667]
    """
    values = _first_values(problem, start, constants)
    constant = constant_among(values, constant, "follow")
    span = ConstantRange(values[constant], real_number(to, "to"))
    if span.first == span.last:
        raise ValueError(f"follow: {constant!r} is already {to:g}; `to` is the other end of its interval")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of a solution, not {callback!r:.60}")
    limits = budget(tol, None, max_time)
    with np.errstate(all="ignore"):
        seed = whole_number(seed, "seed", 0)
        corrector = Corrector(problem, constant, values, span.last, seed, get_backend(backend), limits.max_time)
        found = _Collector(corrector, callback, progress)
        end = found.run(Follower(corrector, span, limits.tol).stops(start))
    return Branch(found.solutions, BranchRecord((), place_among(values, constant), tuple(found.folds), *end))


def _first_values(problem: Problem, start: Any, constants: Mapping[Any, float] | None) -> dict[Constant, float]:
    """The values of a solution to start from come before the constants' own, and `constants=` before both."""
    values = values_of_constants(problem, constants)
    given = {constant_among(values, key, "constants") for key in constants or ()}
    for constant in values.keys() - given if isinstance(start, Solution) else ():
        with suppress(ValueError):  # it has no such constant
            key = constant if constant in start._constants else constant.name or ""
            values[constant] = start._constants[constant_among(start._constants, key, "start")]
    return values


class _Collector:
    """It keeps the solutions as they come, so that no interruption loses one."""

    def __init__(self, corrector: Corrector, callback: Callable[[Solution], Any] | None, progress: bool | None) -> None:
        self._corrector = corrector
        self._callback = callback
        self._shows_bar = bool(sys.stderr and sys.stderr.isatty() if progress is None else progress)
        self.solutions: list[Solution] = []
        self.folds: list[int] = []

    def run(self, stops: Generator[BranchPoint, None, End]) -> End:
        from tqdm import tqdm

        with tqdm(disable=not self._shows_bar, leave=False, unit=" solutions") as bar:
            try:
                while not self._keep(stop := next(stops)):
                    bar.set_postfix_str(f"{self._corrector.natural.level!r} = {stop.station.value:.6g}", refresh=False)
                    bar.update()
            except StopIteration as finished:
                end: End = finished.value
                return end
            except Overdue:
                return End(False, "max_time has ended the branch.")
            except KeyboardInterrupt:
                return End(False, "The branch was interrupted.")
            except MemoryError as error:
                if not self.solutions:
                    raise
                return End(False, f"The branch ends early: {error}")
        return End(False, "The callback has ended the branch.")

    def _keep(self, stop: BranchPoint) -> bool:
        """Return whether the callback wants no more."""
        self.solutions.append(self._corrector.as_solution(stop.station))
        if stop.is_fold:
            self.folds.append(len(self.solutions) - 1)
        answer = self._callback and self._callback(self.solutions[-1])
        return isinstance(answer, bool | np.bool_) and bool(answer)
