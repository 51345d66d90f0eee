"""Random problems with known answers, other ways to write any problem, and what the solver makes of them."""

from .generator import SOLVABLE
from .members import FAMILIES, problem_of
from .outcomes import Outcome, Trial, attempt, in_one_wording, trials
from .rewritings import REWRITINGS
from .traps import TRAPS

__all__ = [
    "FAMILIES",
    "REWRITINGS",
    "SOLVABLE",
    "TRAPS",
    "Outcome",
    "Trial",
    "attempt",
    "in_one_wording",
    "problem_of",
    "trials",
]
