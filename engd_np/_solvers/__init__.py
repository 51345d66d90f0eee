"""One loop, the methods and their step rules. Nothing here knows of PDEs."""

from .first_order import BFGS, GD, Adam
from .loop import Budget, Loop, Run, Status, Track
from .natural import ENGD, NGD
from .own import as_method
from .steps import Method
from .view import ObjectiveView

__all__ = [
    "BFGS",
    "ENGD",
    "GD",
    "NGD",
    "Adam",
    "Budget",
    "Loop",
    "Method",
    "ObjectiveView",
    "Run",
    "Status",
    "Track",
    "as_method",
]
