"""The targets on cells, on one thread: `python benchmarks/scripts/cells.py [section ...]`."""

import sys
import tracemalloc
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from harness import apart, main, report, seconds
from outcomes import against_targets, outcome  # noqa: F401  (a child process calls it)
from targets import STEADY

import engd_np as engd
from engd_np.suite._library.paper import poisson_2d

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from benchmarks.grids import counts_of_a_step, starting_on_grid  # noqa: E402


def steady():
    against_targets(STEADY)


def on_a_grid(across, along):
    """The seconds and the bytes of a whole solve that is made to start on so many cells of degree 12."""
    case = poisson_2d(None, None, None)
    with starting_on_grid(across, along):
        tracemalloc.start()
        solution = engd.solve(case.problem)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(solution._fields.models[0].mesh) == across * along
        assert case.error(solution) < 1e-12
        return [seconds(lambda: engd.solve(case.problem), 3), peak]


def scaling():
    for few, many in (((4, 4), (10, 16)), ((10, 10), (25, 40))):
        time, memory = np.divide(apart(on_a_grid, *many), apart(on_a_grid, *few))
        report(f"Poisson on {np.prod(many)} cells over {np.prod(few)}: time", time, 40)
        report(f"Poisson on {np.prod(many)} cells over {np.prod(few)}: memory", memory, 15)


def on_ranks():
    """The least seconds of three whole solves on 1,000 cells, which the first rank returns."""
    from mpi4py.MPI import COMM_WORLD

    case, times = poisson_2d(None, None, None), []
    with starting_on_grid(25, 40):
        for _ in range(3):
            COMM_WORLD.Barrier()
            began = perf_counter()
            solution = engd.solve(case.problem, comm=COMM_WORLD)
            times.append(perf_counter() - began)
    assert solution.success
    assert case.error(solution) < 1e-12
    return None if COMM_WORLD.rank else min(times)


def ranks():
    ratios = [apart(on_ranks) / apart(on_ranks, launcher=("mpiexec", "-n", "2")) for _ in range(3)]
    work = f"two ranks over one on 1,000 cells, from {min(ratios):.2f} to {max(ratios):.2f}"
    report(work, median(ratios), 1.5, at_least=True)


def launches():
    """It needs the extra `cupy-on-cpu`. A call of cuBLAS or cuSOLVER counts as one launch."""
    import cupy_on_cpu

    cupy_on_cpu.install()
    from cupy_on_cpu.runtime import Counts, counts

    few, many = (Counts(*counts_of_a_step(counts, side)) for side in (4, 16))
    report(f"launches of a step on 256 cells over 16, which has {few.launches}", many.launches / few.launches, 3)
    report("uploads in a step on an unchanged mesh", many.uploads, 0)


if __name__ == "__main__":
    main(globals(), [steady, scaling, ranks, launches])
