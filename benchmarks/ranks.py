"""Two MPI ranks against one. It is skipped without mpi4py and mpiexec."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from .common import tracked

_ITERATION = """
from mpi4py import MPI
import engd_np as engd
from engd_np.suite._library.paper import poisson_2d
solution = engd.solve(poisson_2d((64,), 40_000, 400).problem, max_iterations=3, comm=MPI.COMM_WORLD)
if MPI.COMM_WORLD.rank == 0:
    print(solution.history["seconds"][3] - solution.history["seconds"][1])
"""


class Ranks:
    def setup(self):
        self.launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
        if not (self.launcher and importlib.util.find_spec("mpi4py")):
            raise NotImplementedError("mpi4py or mpiexec is not installed")

    def track_two_ranks_over_one(self):
        one, two = (
            float(subprocess.check_output([self.launcher, "-n", n, sys.executable, "-c", _ITERATION])) for n in "12"
        )
        return tracked(two / one)

    track_two_ranks_over_one.unit = "ratio of times"
