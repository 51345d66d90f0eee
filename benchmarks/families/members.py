"""All families by their names, and the member of one that a seed draws."""

import zlib

import numpy as np

from .generator import SOLVABLE
from .solids import SOLIDS
from .traps import TRAPS

FAMILIES = SOLVABLE | SOLIDS | TRAPS


def random_stream(name, seed):
    return np.random.default_rng([zlib.crc32(name.encode()), seed])


def problem_of(family, seed):
    """Return one member of a family, as a `Case`."""
    return FAMILIES[family](random_stream(family, seed))
