"""The speed targets, each as a ratio taken in one run: `python benchmarks/scripts/speed.py [section ...]`."""

import compileall
import subprocess
import sys
from statistics import median
from time import perf_counter

import numpy as np
from harness import apart, geqrt_seconds, iteration_seconds, main, peak_memory, report, seconds
from targets import IN_TIME, STEADY

import engd_np as engd
from engd_np._cli import main as command_line
from engd_np._linalg import form
from engd_np.suite import problems
from engd_np.suite._library.paper import poisson_2d, poisson_5d

NETWORKS = {
    "2-64-1": (lambda: poisson_2d((64,), 900, 120), 2.5),
    "5-64-1": (lambda: poisson_5d((64,), 3000, 500), 2.0),
    "2-20-20-20-1": (lambda: poisson_2d((20, 20, 20), 2700, 300), 1.5),
}


def solve_in_geqrts(seed):
    case = poisson_2d((64,), 900, 120)
    needed = engd.solve(case.problem, seed=seed, callback=lambda state: case.error(state) <= 2.4e-7).iterations
    return seconds(lambda: engd.solve(case.problem, seed=seed, max_iterations=needed)) / geqrt_seconds((1020, 257))


def to_tolerance():
    report(
        "poisson-2d to 2.4e-7, in dgeqrt of 1020 × 257", median(apart(solve_in_geqrts, seed) for seed in range(5)), 55
    )


def iteration_in_geqrts(name, seed, factorisation):
    form.CHOLESKY_FLOOR = {"Cholesky": 0, "QR": np.inf}[factorisation]
    problem = NETWORKS[name][0]().problem
    view = engd.objective(problem)
    return iteration_seconds(problem, 12, seed=seed)[2:].mean() / geqrt_seconds(view.tangents(view.theta0).shape)


def iteration():
    for name, (_, bound) in NETWORKS.items():
        for factorisation in ("Cholesky", "QR"):
            ratio = median(apart(iteration_in_geqrts, name, seed, factorisation) for seed in range(5))
            report(f"an iteration at {name} by {factorisation}, in geqrt", ratio, bound)


def solve_seconds(width, iterations):
    problem = poisson_2d((width,)).problem
    return seconds(lambda: engd.solve(problem, max_iterations=iterations, tol=0), 3 if width < 200 else 1)


def threads():
    for width, iterations, bound in ((32, 60, 0.9), (64, 60, 0.9), (128, 30, 0.9), (200, 20, 0.9), (500, 16, 1.5)):
        ratios = [
            apart(solve_seconds, width, iterations) / apart(solve_seconds, width, iterations, threads=None)
            for _ in range(3)
        ]
        report(
            f"one thread's time over default threads', {4 * width + 1} parameters", median(ratios), bound, at_least=True
        )


def import_time():
    def cost(statement):
        return seconds(lambda: subprocess.run([sys.executable, "-c", statement], check=True), 1)

    compileall.compile_dir(engd.__path__[0], quiet=1)  # as an installation does
    first_use = "from engd_np import Problem, solve"  # The bare import is lazy, and loads next to nothing.
    ratios = [cost(first_use) / cost("import numpy, scipy.linalg, autograd") for _ in range(41)]
    report("import of Problem and solve over NumPy, scipy.linalg and autograd", median(ratios), 1.2)


def command_memory():
    command_line(["solve", "poisson-2d", "--json"])
    return peak_memory()


def memory():
    report("peak MiB of engd-np solve poisson-2d", apart(command_memory, threads=None), 150)


def verdict_share(name):
    """The seconds of a whole solve, and those of its verdict over the rest: the least of up to three."""
    runs = []
    while len(runs) < 3 and sum(whole for whole, _ in runs) < 3:
        began = perf_counter()
        solving = engd.solve(problems[name].problem).history["seconds"][-1]
        whole = perf_counter() - began
        runs.append((whole, (whole - solving) / solving))
    return min(runs)


def verdicts():
    for name in (*STEADY, *IN_TIME, "poisson-2d", "heat-1d", "wave-1d", "poisson-nd", "poisson-100", "exit-time"):
        whole, share = apart(verdict_share, name)
        if whole > 0.1:
            report(f"{name}, in {whole:.2f} s: the verdict over the rest", share, 1 / 3)


if __name__ == "__main__":
    main(globals(), [to_tolerance, iteration, threads, import_time, memory, verdicts])
