"""Whether `max_time` holds on problems whose single steps are long: `python benchmarks/scripts/budgets.py [NAME ...]`.

A call may take `max_time`, a grace of a tenth of that or half a second, and three more graces for its verdict.
"""

import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from harness import apart, main, report

import engd_np as engd
from engd_np import Ball, Box, Field, Parameter, Problem, Residual, laplacian

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks import solids

SQUARE = Box(x=(0, 1), y=(0, 1))
X, Y = SQUARE.coordinates


def coupled_fields(count=20):
    """Their one cell is one front of the sparse factorisation."""
    fields = [Field(SQUARE) for _ in range(count)]
    terms = []
    for field, neighbour in zip(fields, [*fields[1:], fields[0]], strict=True):
        terms.append(Residual(laplacian(field, X, Y) + neighbour - field + 1, SQUARE))
        terms.append(Residual(field, SQUARE.boundary))
    return partial(engd.solve, Problem(*terms))


def bracket(is_drilled=False):
    return partial(engd.solve, solids.bracket(is_drilled).problem)


def dense_system(count=30):
    times = Box(t=(0, 10))
    (t,) = times.coordinates
    matrix = np.random.default_rng(0).normal(size=(count, count)) / count**0.5 - np.eye(count)
    y = Field(times, shape=(count,))
    return partial(engd.solve, Problem(Residual(y.diff(t) - engd.tensor(matrix) @ y, times), Residual(y.at(t=0) - 1)))


def long_chain(count=1000):
    """Each species turns into the next."""
    times = Box(t=(0, 50))
    (t,) = times.coordinates
    species = [Field(times) for _ in range(count)]
    sources = [0, *species[:-1]]
    rates = [Residual(own.diff(t) + own - source, times) for own, source in zip(species, sources, strict=True)]
    return partial(engd.solve, Problem(*rates, *(Residual(own.at(t=0) - 1) for own in species)))


def wide_network():
    u = Field(SQUARE, hidden=(1500,))
    terms = Residual(laplacian(u, X, Y) + 1, SQUARE, points=8000), Residual(u, SQUARE.boundary)
    return partial(engd.solve, Problem(*terms))


def modes_of_a_ball():
    ball = Ball(1, x=0, y=0, z=0)
    u, level = Field(ball), Parameter(0)
    problem = Problem(Residual(laplacian(u, *ball.coordinates) + level * u, ball), Residual(u, ball.boundary))
    return partial(engd.eigenmodes, problem, level, 10)


CALLS = {
    "coupled-fields": (coupled_fields, (3, 20)),
    "dense-system": (dense_system, (0.5, 2)),
    "long-chain": (long_chain, (0.5, 2, 10)),
    "wide-network": (wide_network, (2, 10)),
    "modes-of-a-ball": (modes_of_a_ball, (2, 15)),
    "bracket": (bracket, (5, 45)),
    "drilled-bracket": (partial(bracket, is_drilled=True), (5, 90)),
}
"""Each with the budgets under which it runs."""


def timed(name, max_time):
    """Return the seconds that a call takes, and the iterations that it finishes."""
    call = CALLS[name][0]()
    began = perf_counter()
    result = call(max_time=max_time)
    seconds = perf_counter() - began
    solutions = result if isinstance(result, list) else [result]
    return seconds, max((solution.iterations for solution in solutions), default=0)


def measure(name):
    for max_time in CALLS[name][1]:
        seconds, iterations = apart(timed, name, max_time)
        grace = max(0.5, max_time / 10)
        report(f"{name}, max_time={max_time}: seconds, for {iterations} iterations", seconds, max_time + 4 * grace)


if __name__ == "__main__":
    sections = [partial(measure, name) for name in CALLS]
    for section, name in zip(sections, CALLS, strict=True):
        section.__name__ = name
    main(globals(), sections)
