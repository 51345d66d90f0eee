"""CuPy's kernels, compiled by g++ in the place of NVRTC."""

import ctypes
import re
from importlib.util import find_spec
from pathlib import Path

from .build import FOLDER, SOURCES, compiled, shared_library

_CUPY_HEADERS = Path(find_spec("cupy").origin).parent / "_core" / "include"
_FLAGS = [
    *("-std=c++17", "-O1", "-fPIC", "-fno-strict-aliasing", "-fpermissive", "-w"),
    *(f"-I{folder}" for folder in (FOLDER, SOURCES, _CUPY_HEADERS)),
    *(f"-I{_CUPY_HEADERS}/cupy/_cccl/{library}" for library in ("thrust", "libcudacxx")),
]
_ALREADY_INCLUDED = re.compile(r"#include [<\"]cupy/(atomics|carray|complex|float16|math_constants)\.\w+[>\"]")
"""cuda.hpp holds these headers of CuPy's, or what is needed of those that only NVIDIA's compilers can read."""
_KERNEL = re.compile(r'extern "C"\s+__global__\s+void\s+(?:__launch_bounds__\(\w+\)\s+)?(\w+)')


def _compile_module(source, *options, **more_options):
    import cupy

    name = _KERNEL.search(source)[1]
    is_plain_loop = "CUPY_FOR" in source and "sync" not in source
    program = f"""#include "cuda.hpp"
        {_ALREADY_INCLUDED.sub("", source)}
        static void run(void **addresses) {{ call_at({name}, addresses); }}
        extern "C" const Kernel KERNEL{{run, {int(is_plain_loop)}}};
    """
    # Linking with no standard library takes half the time, and the process has all that a kernel calls.
    library = ctypes.CDLL(shared_library(name, [*_FLAGS, "-pipe", "-nostdlib", "-x", "c++", "-", "-lgcc"], program))
    module = cupy.cuda.function.Module()
    module.load(str(ctypes.addressof(ctypes.c_char.in_dll(library, "KERNEL"))).encode())
    return module


def install():
    import cupy.cuda.compiler

    compiled("cuda.hpp.gch", [*_FLAGS, "-x", "c++-header", SOURCES / "cuda.hpp"])
    cupy.cuda.compiler._compile_module_with_cache = _compile_module
