"""The entry points, and the solution that they return."""

from .arrays import least_squares, minimize
from .evaluation import State
from .modes import eigenmodes
from .problems import solve
from .solution import Solution, load
from .study import flow, objective
