"""What solves a problem as a sequence of others: an initial-value problem, window after window."""

from .assembly import Piece
from .evolution import Evolution
from .marching import March
from .misfits import Misfits, Shot, laid_out
from .onwards import MarchState, Onwards
from .recognition import evolution_of
from .shooting import Shooting, ShootingState, bounded_step
from .verdict import WindowValidation, unbounded
