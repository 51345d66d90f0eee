"""Random problems with known answers, other ways to write any problem, and what the solver makes of them."""

from .generator import FAMILIES, problem_of
from .outcomes import Outcome, Trial, attempt, in_one_wording, trials
from .rewritings import REWRITINGS

__all__ = ["FAMILIES", "REWRITINGS", "Outcome", "Trial", "attempt", "in_one_wording", "problem_of", "trials"]
