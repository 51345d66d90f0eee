"""The targets of scale: `python benchmarks/scripts/scale.py [section ...]`. `ranks` needs mpi4py and mpiexec."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np
from harness import apart, iteration_seconds, main, peak_memory, report

import engd_np as engd
from engd_np.suite._library.paper import poisson_2d, poisson_5d


def many_points_run(count):
    times = iteration_seconds(poisson_2d((125,), count, count // 100).problem, 3)
    return [times.mean(), peak_memory()]


def many_points():
    (few, _), (many, memory) = (apart(many_points_run, count) for count in (100_000, 1_000_000))
    report("1,000,000 points, 501 parameters: peak MiB", memory, 1024)
    report(f"an iteration there ({many:.1f} s) over one at 100,000 points", many / few, 11)


def many_parameters_run(method):
    case = poisson_5d((256, 256, 128), 3000, 500, dimension=10)
    solution = engd.solve(case.problem, getattr(engd, method)(), max_time=600)
    return [case.error(solution), peak_memory(), solution.iterations, solution.history["seconds"][-1]]


def many_parameters():
    methods = ("ENGD", "Adam")
    with ThreadPoolExecutor() as pool:  # side by side, a thread each, so that both get the same ten minutes
        runs = dict(zip(methods, pool.map(partial(apart, many_parameters_run), methods), strict=True))
    for method, (error, _, iterations, seconds) in runs.items():
        print(f"{method}: error {error:.2e} after {iterations} iterations and {seconds:.0f} s")
    report("10-D Poisson, 101,633 parameters, 3,500 points: peak MiB", runs["ENGD"][1], 2048)
    report("Adam's error over ENGD's, after ten minutes each", runs["Adam"][0] / runs["ENGD"][0], 10, at_least=True)


def ranks_run():
    from mpi4py import MPI

    times = iteration_seconds(poisson_2d((64,), 200_000, 2000).problem, 4, comm=MPI.COMM_WORLD)
    return None if MPI.COMM_WORLD.rank else times.mean()


def halves_run():
    """Each rank solves a problem of half the size by itself: the most that the machine allows."""
    from mpi4py import MPI

    slowest = max(MPI.COMM_WORLD.allgather(iteration_seconds(poisson_2d((64,), 100_000, 1000).problem, 4).mean()))
    return None if MPI.COMM_WORLD.rank else slowest


def ranks():
    runs = ((ranks_run, 1), (ranks_run, 2), (halves_run, 2))
    rounds = [[apart(run, launcher=("mpiexec", "-n", str(count))) for run, count in runs] for _ in range(7)]
    one, two, halves = np.transpose(rounds)
    print(f"an iteration takes {median(one):.2f} s on one rank; the ratios are {np.sort(one / two).round(2)}")
    print(f"two ranks take {median(two / halves):.2f} times as long as two halves that never communicate")
    report("200,000 points: an iteration on one rank over one on two", median(one / two), 1.7, at_least=True)


if __name__ == "__main__":
    main(globals(), [many_points, many_parameters, ranks])
