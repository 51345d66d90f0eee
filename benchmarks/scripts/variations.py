"""Derivatives, branches, knobs and unknown fields, on one thread: `python benchmarks/scripts/variations.py`."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from harness import apart, main, report

import engd_np as engd

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks import designs


def timed(function):
    began = perf_counter()
    return function(), perf_counter() - began


def derivative():
    problem, viscosity, drag = designs.cylinder()
    with_derivative, plain = [], []
    for _ in range(3):
        plain.append(timed(lambda: engd.solve(designs.cylinder(float)[0], tol=1e-4))[1])
        solution, of_solve = timed(lambda: engd.solve(problem, tol=1e-4))
        slope, of_derivative = timed(lambda solution=solution: solution.derivative(drag, viscosity))
        with_derivative.append(of_solve + of_derivative)
    below, above = (
        engd.solve(problem, tol=1e-4, start=solution, constants={viscosity: 1e-3 + step})(drag)
        for step in (-1e-6, 1e-6)
    )
    report("the drag's derivative, from a difference of solves", abs(slope * 2e-6 / (above - below) - 1), 1e-5)
    report("its time and what the constant adds, over a solve", min(with_derivative) / min(plain) - 1, 0.2)


def folds():
    for domain, end, fold, most in (designs.LINE, 4, 3.513830719, 3), (designs.SQUARE, 7, 6.808124423, 60):
        problem, _, load = designs.bratu(domain)
        branch, seconds = timed(lambda problem=problem, load=load, end=end: engd.follow(problem, load, end))
        report(f"Bratu's fold on {domain}: relative error", abs(branch.folds[0](load) / fold - 1), 1e-8)
        report("its whole branch: seconds", seconds, most)


def family(name):
    """Return the seconds and the error, on the first rank."""
    from mpi4py import MPI

    problem, error_of = getattr(designs, name)()
    solution, seconds = timed(lambda: engd.solve(problem, comm=MPI.COMM_WORLD))
    return None if MPI.COMM_WORLD.rank else [seconds, error_of(solution)]


def knobs():
    for name in "uncertain_rod", "harvest", "uncertain_plate":
        rounds = [[apart(family, name, launcher=("mpiexec", "-n", size)) for size in "12"] for _ in range(3)]
        (seconds, error), _ = np.median(rounds, axis=0)
        gains = [alone[0] / shared[0] for alone, shared in rounds]
        report(f"{name}: error", error, 1e-6)
        report(f"{name}: seconds", seconds, 30)
        report(f"{name}: two ranks over one, of {np.round(gains, 2)}", np.median(gains), 1.7, at_least=True)


def conductivities():
    rows = []
    for seed in range(400, 440):
        hidden = designs.hidden_conductivity(seed)
        solution, seconds = timed(lambda hidden=hidden: engd.solve(hidden.problem))
        rows.append([solution.success, seconds, *designs.coverage(solution, hidden)])
    successes, seconds, shares, errors = np.transpose(rows)
    report("fits that are a success, of 40", successes.sum(), 40, at_least=True)
    report(f"seconds of the longest; the median is {np.median(seconds):.2g}", seconds.max(), 60)
    report(
        f"points within two standard errors; the least share is {shares.min():.2f}", shares.mean(), 0.85, at_least=True
    )
    report(f"the same; the median error is {np.median(errors):.1e}", shares.mean(), 0.99)


if __name__ == "__main__":
    main(globals(), [derivative, folds, knobs, conductivities])
