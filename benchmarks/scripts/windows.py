"""The targets in time, on one thread: `python benchmarks/scripts/windows.py [section ...]`."""

import tracemalloc
from functools import partial

import numpy as np
from harness import apart, main, report, seconds
from outcomes import against_targets, outcome  # noqa: F401  (a child process calls it)
from targets import IN_TIME

import engd_np as engd
from engd_np import Box, Field, Problem, Residual


def in_time():
    against_targets(IN_TIME)


def van_der_pol(spans):
    time = Box(t=(0, 3200 * spans))
    (t,), y = time.coordinates, Field(time)
    motion = Residual(y.diff(t, t) - 1000 * (1 - y**2) * y.diff(t) + y, time)
    return Problem(motion, Residual(y.at(t=0) - 2), Residual(y.diff(t).at(t=0)))


def oscillator(spans):
    time = Box(t=(0, 3000 * spans))
    (t,), y = time.coordinates, Field(time)
    return Problem(Residual(y.diff(t, t) + 2 * y, time), Residual(y.at(t=0) - 1), Residual(y.diff(t).at(t=0)))


def circling_pulse(spans):
    box, time = Box(x=(0, 1), t=(0, spans)), Box(t=(0, spans))
    (x, t), u = box.coordinates, Field(box)
    start = Residual(u - np.exp(-10 * np.sin(np.pi * (x - 0.5)) ** 2), box.face(t=0))
    return Problem(Residual(u.diff(t) + u.diff(x), box), start, Residual(u.at(x=0) - u.at(x=1), time))


def costs(name):
    """For one span and for ten: the windows, the least seconds of three solves, and the bytes."""
    found = []
    for problem in map(globals()[name], (1, 10)):
        taken = min(seconds(partial(engd.solve, problem), 1) for _ in range(3))
        tracemalloc.start()
        solution = engd.solve(problem)
        assert solution.success
        found.append([solution.iterations, taken, tracemalloc.get_traced_memory()[1]])
        tracemalloc.stop()
    return found


def scaling():
    for build in (van_der_pol, oscillator, circling_pulse):
        short, long = apart(costs, build.__name__)
        _, time, memory = np.divide(long, short)
        report(f"{build.__name__}, ten times the span, {long[0]} windows for {short[0]}: time", time, 12)
        report(f"{build.__name__}, ten times the span: memory", memory, 12)


if __name__ == "__main__":
    main(globals(), [in_time, scaling])
