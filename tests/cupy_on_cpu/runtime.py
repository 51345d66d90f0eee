"""CUDA's runtime and driver, for one imaginary device whose memory is the host's.

CuPy's Cython modules call each other through tables of C pointers, which each reads when it is imported. So the
two modules that wrap CUDA are imported first, and their tables are changed before any other module reads them.
"""

import ctypes
import sysconfig
from typing import NamedTuple

import psutil

from .build import SOURCES, shared_library
from .libraries import calls

CARD = "no GPU: CuPy on the CPU"
_CUDA_VERSION = 13
_WARP, _MOST_THREADS = 32, 1024
_ATTRIBUTES = {10: _WARP, 16: 132, 75: 9, 76: 0}
"""By `cudaDeviceAttr`: the warp's size, the multiprocessors, and the compute capability 9.0. Others are limits."""

_ARGUMENTS = [
    *("-O2", "-fPIC", f"-I{sysconfig.get_path('include')}", SOURCES / "runtime.cpp", SOURCES / "threads.cpp"),
    "-U_FORTIFY_SOURCE",  # it forbids a jump to another stack
]
_NATIVE = ctypes.PyDLL(shared_library("runtime", _ARGUMENTS), mode=ctypes.RTLD_GLOBAL)  # kernels link to it

_IN_CPP = {
    "allocate": ["malloc", "hostAlloc"],
    "release": ["free", "freeHost"],
    "copy": ["memcpy", "memcpyAsync"],
    "fill": ["memset", "memsetAsync"],
    "launch_kernel": ["launchKernel"],
    "load_module": ["moduleLoadData"],
    "kernel_of": ["moduleGetFunction"],
    "zero": ["getDevice", "streamIsCapturing", "pointerGetMemoryType"],
    # All work is done by the time that its call returns, so there is nothing to wait for.
    "nothing": [
        *("_ensure_context", "setDevice", "moduleUnload", "deviceSynchronize", "streamSynchronize"),
        *("eventDestroy", "eventRecord", "eventSynchronize"),
    ],
}
"""For each function of runtime.cpp, the calls that it serves."""


def _memory():
    memory = psutil.virtual_memory()
    return memory.available, memory.total


def _properties():
    return {"name": CARD.encode(), "warpSize": _WARP, "maxThreadsPerBlock": _MOST_THREADS}


_INT, _HANDLE, _OBJECT = ctypes.c_int, ctypes.c_ssize_t, ctypes.py_object
_IN_PYTHON = {
    "getDeviceCount": ctypes.PYFUNCTYPE(_INT)(lambda: 1),
    "getDeviceProperties": ctypes.PYFUNCTYPE(_OBJECT, _INT)(lambda device: _properties()),
    "deviceGetAttribute": ctypes.PYFUNCTYPE(_INT, _INT, _INT)(lambda key, device: _ATTRIBUTES.get(key, _MOST_THREADS)),
    "memGetInfo": ctypes.PYFUNCTYPE(_OBJECT)(_memory),
    "driverGetVersion": ctypes.PYFUNCTYPE(_INT)(lambda: 1000 * _CUDA_VERSION),
    "runtimeGetVersion": ctypes.PYFUNCTYPE(_INT)(lambda: 1000 * _CUDA_VERSION),
    "_getCUDAMajorVersion": ctypes.PYFUNCTYPE(_INT)(lambda: _CUDA_VERSION),
    "eventCreate": ctypes.PYFUNCTYPE(_HANDLE)(lambda: 1),
    "eventCreateWithFlags": ctypes.PYFUNCTYPE(_HANDLE, _INT)(lambda flags: 1),
    "eventQuery": ctypes.PYFUNCTYPE(_OBJECT, _HANDLE)(lambda event: 0),
}
_ALSO_CALLED_FROM_PYTHON = {
    "getDevice": lambda: 0,
    "streamIsCapturing": lambda stream: False,
    **dict.fromkeys(_IN_CPP["nothing"], lambda *arguments: None),
    **_IN_PYTHON,
}


class Counts(NamedTuple):
    launches: int
    uploads: int
    downloads: int


def counts():
    """Return how many kernels and transfers there have been. A call of cuBLAS or cuSOLVER counts as one kernel."""
    found = Counts(*(ctypes.c_long.in_dll(_NATIVE, name).value for name in Counts._fields))
    return found._replace(launches=found.launches + calls.total())


def install():
    from cupy_backends.cuda.api import driver, runtime

    set_pointer = ctypes.PYFUNCTYPE(_INT, _OBJECT, ctypes.c_void_p)(("PyCapsule_SetPointer", ctypes.pythonapi))
    in_cpp = {call: getattr(_NATIVE, function) for function, calls in _IN_CPP.items() for call in calls}
    capsules = driver.__pyx_capi__ | runtime.__pyx_capi__
    for call, function in (in_cpp | _IN_PYTHON).items():
        set_pointer(capsules[call], ctypes.cast(function, ctypes.c_void_p))
    for call, function in _ALSO_CALLED_FROM_PYTHON.items():
        setattr(runtime, call, function)
