"""The suite's problems with no options, against their targets."""

from time import perf_counter

import numpy as np
from harness import apart, geqrt_seconds, peak_memory, report
from targets import GEQRT_SECONDS

import engd_np as engd
from engd_np.suite import problems


def outcome(name, seed):
    case, began = problems[name], perf_counter()
    solution = case.solve(engd.ENGD(), seed=seed)
    taken, peak, model = perf_counter() - began, peak_memory(), solution._fields.models[0].describe()
    return [taken, geqrt_seconds((1020, 257)), case.error(solution), peak, solution.success, model]


def against_targets(targets, outcome=outcome):
    for name, target in targets.items():
        runs = [apart(outcome, name, seed) for seed in range(3)]
        taken, units, errors, peaks, verdicts, models = zip(*runs, strict=True)
        print(f"{name}: {'; '.join(sorted(set(models)))}")
        report(f"{name}: worst error of 3 seeds, {sum(verdicts)} with success", max(errors), target.error)
        scaling = f"scaled from {max(taken):.2f} by geqrt's {1e3 * min(units):.1f} ms"
        report(f"{name}: most seconds, {scaling}", max(np.divide(taken, units)) * GEQRT_SECONDS, target.seconds)
        report(f"{name}: peak memory in MiB", max(peaks), 2048)
