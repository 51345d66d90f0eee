"""The array layer: the only code that knows NumPy from CuPy."""

from .base import EPS, Array, Backend, HostArray
from .host import Host
from .team import ALONE, Team, get_team

__all__ = ["ALONE", "EPS", "HOST", "Array", "Backend", "HostArray", "Team", "get_backend", "get_team"]

HOST = Host()


def get_backend(name: str) -> Backend:
    if name == "numpy":
        return HOST
    if name == "cupy":
        from .device import Device

        return Device()
    raise ValueError(f"backend must be 'numpy' or 'cupy', not {name!r}")
