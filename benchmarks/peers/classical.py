"""Work against precision, beside SciPy's `solve_bvp` and scikit-fem: `python benchmarks/peers/classical.py PICTURE`.

It needs scikit-fem and the extra `plot`. Everything runs in one process, on one thread.
"""

import sys
from dataclasses import replace
from math import inf

import collocation
import elements
import numpy as np
from matplotlib.figure import Figure
from racing import least_time
from threadpoolctl import threadpool_limits

import engd_np as engd
from engd_np.suite import problems

EIGHT_DIGITS = 1e-8
LONGEST = 15
"""Seconds, after which a series of ever finer runs ends."""


def ours(name):
    def run(tol):
        case = problems[name]
        if name == "four-holes":  # the peer's error is that of the centre's value alone
            case = replace(case, truth={own: true for own, true in case.truth.items() if not own._free})
        solution = engd.solve(case.problem, tol=tol)
        return lambda: case.error(solution)

    return [[lambda digits=digits: run(10.0**-digits) for digits in range(2, 13)]]


def measured(series):
    """The seconds and the error of each run. A run returns what measures its error, which isn't timed."""
    for runs in series:
        for run in runs:
            seconds, error = least_time(run, enough_seconds=2)
            yield seconds, (found := error())
            if seconds > LONGEST or found < EIGHT_DIGITS / 1000:
                break


def front(points):
    """The runs that no faster one beats."""
    kept = []
    for seconds, error in sorted(points):
        if error < (kept[-1][1] if kept else inf):
            kept.append((seconds, max(error, 1e-16)))
    return kept


def main(picture):
    peers = {name: ("solve_bvp", series) for name, series in collocation.SERIES.items()}
    peers |= {name: ("scikit-fem", series) for name, series in elements.SERIES.items()}
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    for panel, (name, (peer, series)) in zip(figure.subplots(2, 3).flat, peers.items(), strict=True):
        for label, points in (("engd_np", front(measured(ours(name)))), (peer, front(measured(series())))):
            seconds = min((seconds for seconds, error in points if error <= EIGHT_DIGITS), default=inf)
            print(f"{name:<15}{label:<12}{seconds:8.3f} s to eight digits; least error {points[-1][1]:.1e}", flush=True)
            panel.loglog(*np.transpose(points)[::-1], "o-", markersize=4, label=label)
        panel.axvline(EIGHT_DIGITS, color="grey", linewidth=0.8)
        panel.set(title=name, xlabel="relative error", ylabel="seconds", xlim=(1, 3e-17))
        panel.legend(frameon=False, loc="lower right", handlelength=1)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    with threadpool_limits(1), np.errstate(all="ignore"):
        main(*sys.argv[1:])
