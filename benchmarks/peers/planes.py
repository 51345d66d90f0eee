"""Two long marches in the plane, on one thread: `python benchmarks/peers/planes.py [separation] [shedding]`.

Cahn and Hilliard's equation runs beside ETDRK4 on cosines. Each side gets the fastest of its settings that reaches
the error at the last time. Vortex shedding is held against its published values.
"""

import sys
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from racing import fastest
from threadpoolctl import threadpool_limits

import engd_np as engd

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks import marches

FOUR_DIGITS = 1e-4


def separation():
    stated = marches.Separation()
    x, y = np.random.default_rng(0).random((2, 3000))
    truth = stated.by_cosines(96, 8000)(x, y)

    def error(values):
        return np.linalg.norm(values - truth) / np.linalg.norm(truth)

    def by_windows(tol):
        problem, u = stated.stated()
        return error(engd.solve(problem, tol=tol)(u, x=x, y=y, t=stated.end))

    def by_cosines(modes, steps):
        return error(stated.by_cosines(modes, steps)(x, y))

    theirs = fastest(by_cosines, product((24, 28, 32, 40), (125, 180, 250, 500)), FOUR_DIGITS)
    ours = fastest(by_windows, product((1e-3, 3e-4, 1e-4, 3e-5)), FOUR_DIGITS)
    for label, (seconds, missed, setting) in {"cosines": theirs, "engd_np": ours}.items():
        print(f"{label:<9}{seconds:7.3f} s, {seconds / theirs[0]:5.1f} times, error {missed:.1e}, {setting}")


def shedding():
    flow = marches.shedding()
    began = perf_counter()
    solution = engd.solve(flow.problem, tol=1e-4)
    print(f"shedding: {solution.history['seconds'][-1]:.0f} s, and {perf_counter() - began:.0f} s with the verdict")
    for name, force, published in (
        ("drag", flow.drag, marches.GREATEST_DRAG),
        ("lift", flow.lift, marches.GREATEST_LIFT),
    ):
        print(f"the greatest {name} is off by {flow.greatest(solution, force) / published - 1:.1e}")
    print(solution.message)


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or ("separation", "shedding"):
            {"separation": separation, "shedding": shedding}[name]()
