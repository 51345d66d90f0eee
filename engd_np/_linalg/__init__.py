"""A in its forms, behind one `factor(damping).solve(r, g₀)`. Sums over MPI ranks happen here."""

from .choice import FormedObjective, refuse_early
from .form import chunk_rows
from .multifrontal import Elements, Multifrontal, Pattern, as_slice, connected
from .row_space import RowSpace
from .rows import Block, Layout, RowObjective, RowPoint, assemble
from .sparse import Sparse
from .square import Chunked
