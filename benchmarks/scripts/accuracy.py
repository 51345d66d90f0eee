"""The accuracy targets, on one thread: `python benchmarks/scripts/accuracy.py [section ...]`."""

from statistics import median
from time import perf_counter

from harness import apart, main, report
from targets import APPLIED

import engd_np as engd
from engd_np.suite import problems

PAPER = {"poisson-2d": (2.4e-7, 100), "heat-1d": (6.3e-6, 100), "ritz-1d": (5e-8, 200), "poisson-5d": (1e-4, 200)}
ROUND_OFF = {"poisson-2d": (1e-14, 500), "heat-1d": (1e-13, 1000), "ritz-1d": (1e-9, 1000)}
TIMED = {"poisson-5d": (1e-6, 300), "kovasznay": (1e-8, 300), "burgers": (1e-6, 600)}


def outcome(name, seed, options, enough=0):
    """The error, the seconds and the verdict. The run stops early once its error is `enough`."""
    case, began = problems[name], perf_counter()
    watch = (lambda state: state.iteration % 10 == 0 and case.error(state) <= enough) if enough else None
    solution = engd.solve(case.problem, seed=seed, callback=watch, **options)
    seconds = perf_counter() - began
    return [case.error(solution), seconds, solution.success]


def paper():
    for name, (bound, iterations) in PAPER.items():
        errors = [apart(outcome, name, seed, {"max_iterations": iterations})[0] for seed in range(10)]
        report(f"{name}: worst error of 10 seeds after {iterations} iterations", max(errors), bound)


def applied():
    for name, bound in APPLIED.items():
        errors, seconds, verdicts = zip(*(apart(outcome, name, seed, {}) for seed in range(3)), strict=True)
        report(f"{name}: worst error of 3 seeds, {sum(verdicts)} with success", max(errors), bound)
        report(f"{name}: most seconds", max(seconds), 45)


def round_off():
    for name, (bound, iterations) in ROUND_OFF.items():
        errors = [apart(outcome, name, seed, {"tol": 0, "max_iterations": iterations})[0] for seed in range(5)]
        report(f"{name}: median error of 5 seeds after {iterations} iterations", median(errors), bound)


def timed():
    for name, (bound, limit) in TIMED.items():
        runs = [apart(outcome, name, seed, {"tol": 0, "max_time": limit}, bound) for seed in range(3)]
        report(
            f"{name}: median error, stopped at the target, after {[round(run[1]) for run in runs]} s",
            median(run[0] for run in runs),
            bound,
        )


if __name__ == "__main__":
    main(globals(), [paper, applied, round_off, timed])
