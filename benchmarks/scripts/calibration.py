"""The error estimate and the verdict against the truth: `python benchmarks/scripts/calibration.py [section ...]`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod
from os import cpu_count
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from harness import apart, main, report
from matplotlib.figure import Figure

import engd_np as engd
from engd_np._api.attempts import Attempts

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))
from benchmarks import spoiling  # noqa: E402
from benchmarks.spoiling import Run  # noqa: E402


def spoiled(name):
    seed = spoiling.NAMES.index(name)
    return [spoiling.run(name, spoiler, seed) for spoiler in spoiling.SPOILERS]


def draw(runs, path):
    figure = Figure(figsize=(6.4, 5.6), layout="constrained")
    panel, ends = figure.subplots(), np.array([spoiling.ROUND_OFF / 3, 1e3])
    panel.fill_between(ends, ends / 3, ends * 3, color="0.88", label="within a factor of 3")
    panel.plot(ends, ends / 10, ":", color="0.3", linewidth=1, label="10 times too small")
    for index, model in enumerate(("network", "cells", "windows", "own function")):
        for success in (True, False):
            some = [own for own in runs if own.is_measurable and (own.model, own.success) == (model, success)]
            style = {"marker": "o" if success else "x", "color": f"C{index}", "label": model if success else None}
            panel.scatter([own.error for own in some], [own.estimate for own in some], s=16, linewidths=1, **style)
    panel.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title="Dots are successes, and crosses failures")
    panel.set(xlabel="true relative L2 error", ylabel="solution.error()")
    panel.legend(frameon=False)
    figure.savefig(path, dpi=100)


def calibration():
    """It times nothing, so it takes all cores."""
    runs = []
    with ThreadPoolExecutor(cpu_count()) as pool:
        for found in pool.map(lambda name: apart(spoiled, name), spoiling.NAMES):
            runs += (some := [Run(*own) for own in found])
            for own in some:
                if own.is_misjudged or (own.is_measurable and not 1 / 3 < own.estimate / own.error < 3):
                    print(
                        f"{own.name}, {own.spoiler}: {own.estimate:.1e} for {own.error:.1e}. {own.message}", flush=True
                    )
    ratios = spoiling.ratios(runs)
    report(f"runs, {sum(own.success for own in runs)} with success", len(runs), 300, at_least=True)
    report("successes above 1e-2, and failures under 1e-4", sum(own.is_misjudged for own in runs), 0)
    within = f"share within a factor of 3, of {len(ratios)} above round-off ({np.isnan(ratios).sum()} are NaN)"
    report(within, np.mean((ratios > 1 / 3) & (ratios < 3)), 0.8, at_least=True)
    report("least estimate over truth", np.nanmin(ratios), 0.1, at_least=True)
    draw(runs, ROOT / "docs" / "images" / "calibration.png")


def verdict_and_rest(name, options):
    """The seconds of each, in as many solves as a second holds, after one that warms the caches."""
    verdicts, wholes = [], []

    def timed(task, judged, status):
        began = perf_counter()
        record = judged(task, status)
        verdicts.append(perf_counter() - began)
        return record

    Attempts.judged = partialmethod(timed, Attempts.judged)
    while sum(wholes) < 1 or (len(wholes) < 2 and wholes[0] < 5):
        began = perf_counter()
        engd.solve(spoiling.case_of(name).problem, seed=len(wholes), **options)
        wholes.append(perf_counter() - began)
    return [median(own[len(own) > 1 :]) for own in (verdicts, np.subtract(wholes, verdicts))]


def cost():
    runs = [(name, {}) for name in spoiling.NAMES if name not in spoiling.PUSHED]
    for name, options in [("poisson-2d", {"max_iterations": 20}), *runs]:  # so many reach the paper's error
        verdict, rest = apart(verdict_and_rest, name, options)
        report(f"{name} {options or ''}: the verdict over the rest, which took {rest:.3f} s", verdict / rest, 1 / 3)


if __name__ == "__main__":
    main(globals(), [calibration, cost])
