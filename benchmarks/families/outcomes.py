"""One solve of one problem in one wording, and whether its verdict was right."""

import warnings
from enum import StrEnum
from itertools import islice, product
from math import inf, isnan
from time import process_time
from typing import NamedTuple

import engd_np as engd
from engd_np import suite

from .members import FAMILIES, problem_of, random_stream
from .rewritings import REWRITINGS

WRONG, RIGHT = 1e-2, 1e-4
"""Relative errors a digit to either side of the 1e-3 that a success promises. In between, either verdict is fair."""


class Outcome(StrEnum):
    solved = "solved"
    flagged = "flagged"
    """It is no success, and rightly so."""
    false_success = "false successes"
    false_failure = "false failures"
    crash = "crashes"
    """The solve raised an error, or its verdict did."""


class Trial(NamedTuple):
    source: str
    """A family, or a problem of the suite."""
    seed: int
    """It draws the member of the family and the rewriting's numbers, and it is the solver's seed."""
    rewriting: str

    def posed(self):
        """Return the case, and its problem rewritten; or None in the place of that, if the rewriting doesn't apply."""
        case = problem_of(self.source, self.seed) if self.source in FAMILIES else suite.problems[self.source]
        rng = random_stream(f"{self.source} {self.rewriting}", self.seed)
        return case, REWRITINGS[self.rewriting](case.problem, rng)


class Result(NamedTuple):
    trial: Trial
    outcome: Outcome
    error: float
    seconds: float
    message: str


def trials(sources, seeds, rewritings=REWRITINGS):
    """Return those that apply."""
    every = (Trial(source, seed, rewriting) for source in sources for seed in seeds for rewriting in rewritings)
    return [trial for trial in every if trial.posed()[1]]


def in_one_wording(sources, seeds, rewritings=REWRITINGS):
    """Return a trial of each problem, in a wording that is drawn from those that apply."""
    chosen = []
    for source, seed in product(sources, seeds):
        names = random_stream(f"{source} wording", seed).permutation(list(rewritings)).tolist()
        every = (Trial(source, seed, name) for name in names)
        chosen += islice((trial for trial in every if trial.posed()[1]), 1)
    return chosen


def outcome_of(success, error):
    if success:
        return Outcome.solved if error <= WRONG else Outcome.false_success
    return Outcome.false_failure if error <= RIGHT else Outcome.flagged


def attempt(trial, **options):
    """Solve it with these options. Its error is measured on the first problem's truth, in that problem's units."""
    case, rewritten = trial.posed()
    began = process_time()
    with warnings.catch_warnings(action="ignore"):
        try:
            solution = engd.solve(rewritten.problem, seed=trial.seed, progress=False, **options)
        except Exception as error:
            return Result(trial, Outcome.crash, inf, process_time() - began, f"{type(error).__name__}: {error}")
        seconds = process_time() - began
        error = case.error(rewritten.in_old_terms(solution)) if case.truth else inf
    error = inf if isnan(error) else error
    has_crashed = "no verdict: it failed" in solution.message
    outcome = Outcome.crash if has_crashed else outcome_of(solution.success, error)
    return Result(trial, outcome, error, seconds, solution.message)
