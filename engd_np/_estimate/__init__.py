"""The error of a solution, from a better one; and the verdict that rests on it."""

from .assessment import Assessment, Estimate, Finding
from .comparison import Approximation, Comparison
from .models import assess, unchecked
