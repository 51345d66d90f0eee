"""The wider language against its targets: `python benchmarks/scripts/language.py [section ...]`."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from harness import apart, geqrt_seconds, main, peak_memory, report
from outcomes import against_targets
from targets import LANGUAGE

import engd_np as engd

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks import wider
from benchmarks.pairs import PAIRS


def outcome(name, seed):
    began, stages = perf_counter(), getattr(wider, name.replace("-", "_"))(seed)
    solutions, taken = next(stages), perf_counter() - began
    peak, unit, (error, estimate) = peak_memory(), geqrt_seconds((1020, 257)), next(stages)
    model = f"{solutions[0]._record.report[-1].partition(': ')[2]}, with an estimated error of {estimate:.1e}"
    return [taken, unit, float(error), peak, all(own.success for own in solutions), model]


def problems():
    against_targets(LANGUAGE, outcome)


def ratio(name, hidden):
    """Of stating and solving. The two forms take turns, and each counts with its median."""
    options, times = {"max_iterations": 30, "tol": 0} if hidden else {}, [[], []]
    for _ in range(15):
        for build, own in zip(PAIRS[name][:2], times, strict=True):
            began = perf_counter()
            engd.solve(build(hidden=hidden)[0], **options)
            own.append(perf_counter() - began)
    return float(np.divide(*np.median(times, axis=1)))


def costs():
    for name in PAIRS:
        for model, hidden in (("cells", None), ("networks, for 30 iterations", 12)):
            report(f"{name} on {model}: time over the scalar form's", apart(ratio, name, hidden), 1.3)


if __name__ == "__main__":
    main(globals(), [problems, costs])
