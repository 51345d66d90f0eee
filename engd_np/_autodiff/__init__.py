"""Derivatives of users' own functions: in θ, in the coordinates, and in a functional's argument."""

from .adjoints import NOBODY, compact
from .arrays import weight_arrays
from .check import check_derivative
from .hessian import Hessian, Partition
from .jacobian import Jacobian, Seed
from .parts import Parts, dense_parts
from .tape import RecordedCall, Tape
