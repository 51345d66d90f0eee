"""Random problems with known answers, other ways to write any problem, and what the solver makes of them."""

from .generator import FAMILIES, problem_of
from .outcomes import Outcome, Trial, attempt, trials
from .rewritings import REWRITINGS

__all__ = ["FAMILIES", "REWRITINGS", "Outcome", "Trial", "attempt", "problem_of", "trials"]
