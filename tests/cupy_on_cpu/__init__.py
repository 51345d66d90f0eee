"""The real CuPy wheel, run on a CPU. It is no GPU.

CuPy's own Python, Cython and CUDA code runs as it is. Only the three layers beneath it are exchanged.

| on a GPU                     | here                                                       | file         |
|------------------------------|------------------------------------------------------------|--------------|
| the CUDA runtime and driver  | host memory, and a block's threads taking turns on a core  | runtime.py   |
| NVRTC, the kernels' compiler | g++                                                        | compiler.py  |
| cuBLAS and cuSOLVER          | NumPy and SciPy                                            | libraries.py |

So it shows calls that CuPy refuses, wrong layouts and wrong values. It can't show speed, a race between threads, a
missing synchronisation or the real libraries' own faults. It needs Linux, g++, Python's headers and the extra
`cupy-on-cpu`, whose version is bounded because this reaches into CuPy's insides.
"""

import os


def install():
    """Make `import cupy` give a CuPy that runs here. Call it once, before CuPy is imported."""
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB's reductions come compiled for GPUs alone

    from . import compiler, libraries, runtime

    runtime.install()
    libraries.install()
    compiler.install()
