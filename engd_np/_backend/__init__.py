"""The array layer: the only code that knows NumPy from CuPy."""

from .arrays import TINY, AnyArray, Array, HostArray, Indices, Namespace, as_slice, mixes_arrays
from .base import Backend
from .communicator import SERIAL, Communicator, communicating
from .host import Host
from .rounding import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, EPS, FORMULA_ROUNDING, ROOT_ROUNDING, SOLVE_ROUNDING
from .stacks import PADDING, joined_ranges, padded, ranges, slots_of

NUMPY = Host()
"""To mypy, this one takes NumPy's arrays."""
HOST: Backend = NUMPY


def get_backend(name: str, communicator: Communicator = SERIAL) -> Backend:
    if name == "numpy":
        return HOST
    if name == "cupy":
        from .device import Device

        return Device(communicator)
    raise ValueError(f"backend must be 'numpy' or 'cupy', not {name!r}")
