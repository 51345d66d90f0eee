"""The method itself, as in docs/methods.md. It knows nothing of PDEs, networks or how a matrix is stored."""

from .descent import GD, DescentState, line_descent, line_minimum, natural_steps
from .direction import damped_direction, energy_gram, gradient, refined, undamped_direction
from .loop import Budget, Loop, Method, Progress, Run, State, Status, Step
from .objective import CHOLESKY_FLOOR, SMALL_MODEL, Factorisation, Linearisation, Objective, Point
