"""The error of a solution, from a better one; and the verdict that rests on it."""

from .assessment import FINAL, Assessment, Estimate, Finding, no_estimate, stuck_above, unchecked
from .comparison import Approximation, Comparison
from .implied import built_in_conditions
from .models import assess
from .on_modes import Checked, Mode, as_found, checked
from .on_windows import Marched
from .underfit import underfitted
