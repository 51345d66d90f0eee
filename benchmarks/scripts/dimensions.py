"""The figures of docs/performance.md on many dimensions.

python benchmarks/scripts/dimensions.py high-dimensional --seeds 0 3   # or the tag neural
python benchmarks/scripts/dimensions.py random --seeds 100 130         # the family of random problems
python benchmarks/scripts/dimensions.py steps                          # a step's time, by dimension
"""

import argparse
import sys
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np

import engd_np as engd
from engd_np import suite

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.families.structures import member

MAX_TIME = 120


def solves(tag, seeds):
    """Print the worst error and the most seconds, verdict included, and the range of estimates over true errors."""
    for name, case in suite.problems.items():
        if tag not in case.tags:
            continue
        errors, seconds, ratios, successes = [], [], [], 0
        for seed in seeds:
            began = process_time()
            solution = case.solve(engd.ENGD(), seed=seed, max_time=MAX_TIME)
            seconds.append(process_time() - began)
            errors.append(case.error(solution))
            ratios.append(_estimate(case, solution) / errors[-1])
            successes += solution.success
        estimates = f"estimates {min(ratios):.2g} to {max(ratios):.2g} times that"
        print(
            f"{name}: {max(errors):.1e} in {max(seconds):.0f} s, {successes} of {len(seeds)} a success, {estimates}",
            flush=True,
        )


def _estimate(case, solution):
    """Return that of the value which a case measures, or else that of its fields."""
    (expression, truth), *_ = case.truth.items()
    return solution.error(expression) / abs(truth) if isinstance(truth, float) else solution.error()


def random_problems(seeds):
    for seed in seeds:
        drawn, began = member(seed), process_time()
        solution = engd.solve(drawn.problem, max_time=MAX_TIME)
        seconds, error = process_time() - began, drawn.error(solution)
        figures = f"error {error:.1e}, estimate {solution.error():.1e}, {seconds:.0f} s, success={solution.success}"
        print(f"{seed} ({drawn.description}): {figures}", flush=True)


class _Enough(Exception):
    pass


def _seconds_per_step(dimension, hidden):
    cube = engd.Box(**{f"x{axis}": (0, 1) for axis in range(dimension)})
    xs, u = cube.coordinates, engd.Field(cube, hidden=hidden)
    pde = engd.Residual(engd.laplacian(u, *xs) - 1, cube, points=500)
    problem, times = engd.Problem(pde, engd.Residual(u - xs[0] ** 2, cube.boundary, points=500)), []

    def note(_):
        times.append(process_time())
        if len(times) == 8:  # a verdict isn't wanted
            raise _Enough

    try:
        engd.solve(problem, callback=note)
    except _Enough:
        return median(np.diff(times))
    raise RuntimeError("the run ended too soon")


def steps():
    for hidden in ((16,), (32,), (64,), (16, 16), (32, 32)):
        few, many = (_seconds_per_step(dimension, hidden) for dimension in (10, 100))
        print(f"hidden={hidden}: {few:.3f} s in 10 dimensions, and {many / few:.0f} times that in 100", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("high-dimensional", "neural", "random", "steps"))
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 3), metavar=("FIRST", "STOP"))
    arguments = parser.parse_args()
    if arguments.part == "steps":
        steps()
    elif arguments.part == "random":
        random_problems(range(*arguments.seeds))
    else:
        solves(arguments.part, range(*arguments.seeds))


if __name__ == "__main__":
    main()
