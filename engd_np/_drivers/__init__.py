"""What solves a problem as a sequence of others: window after window in time, or a search for modes."""

from .assembly import Models, laid_out
from .correction import corrected, poorer
from .eigenproblem import Eigenproblem
from .evolution import Evolution
from .front import Inputs
from .misfits import Misfits
from .modes import Found, Search
from .onwards import MarchState, Onwards
from .pencil import Pencil
from .recognition import evolution_of
from .shooting import Shooting, ShootingState
from .spectrum import Spectrum, vectors_of
from .verdict import WindowValidation, lacks_conditions, unbounded
