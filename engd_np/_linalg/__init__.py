"""A in its forms, behind one `factor(damping).solve(r, g₀)`. Sums over MPI ranks happen here."""

from .bounded import PINNING_MU
from .choice import FormedObjective, refuse_early
from .form import CHUNK_FLOATS, LIVE_VECTORS, Form, Triangle, chunk_rows
from .row_space import CHEAP_SQUARE, RowSpace
from .rows import Block, RowObjective, RowPoint, assemble
from .square import Chunked
