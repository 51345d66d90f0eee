"""What one evaluation shows of a user's function."""

import os
from typing import NamedTuple

from .._autodiff import Tape
from .._backend import HostArray


class Traits(NamedTuple):
    floats_per_point: int = 1
    is_redundant: bool = False
    amplitudes: HostArray | None = None


def traits_of(tape: Tape) -> Traits:
    floats = -(-tape.floats() // tape.values[0].size)
    return Traits(floats, bool(int(os.environ.get("RED", "0"))))
