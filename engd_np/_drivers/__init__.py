"""What solves a problem as a sequence of others: an initial-value problem, window after window."""

from .assembly import Models, laid_out
from .correction import corrected, poorer
from .evolution import Evolution
from .front import Inputs
from .misfits import Misfits
from .onwards import MarchState, Onwards
from .recognition import evolution_of
from .shooting import Shooting, ShootingState
from .verdict import WindowValidation, lacks_conditions, unbounded
