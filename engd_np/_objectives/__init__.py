"""From terms and points, or plain functions, to an objective and its linearisations."""

from .functions import FunctionObjective
from .linearisations import Chunked as Linearisation
from .linearisations import Solver
from .routes import choose_route, fits, linearise, refuse_early
from .sampling import Context, Program, Sampled, Site, batch_slices, call, evaluate, given_values
from .seam import Layout, Objective, Point
from .terms import Piece, ProblemObjective, ProblemPoint

__all__ = [
    "Context",
    "FunctionObjective",
    "Layout",
    "Linearisation",
    "Objective",
    "Piece",
    "Point",
    "ProblemObjective",
    "ProblemPoint",
    "Program",
    "Sampled",
    "Site",
    "Solver",
    "batch_slices",
    "call",
    "choose_route",
    "evaluate",
    "fits",
    "given_values",
    "linearise",
    "refuse_early",
]
