"""Random nonlinear two-point problems, by `solve` and by SciPy's `solve_bvp` from the same guess.

    python benchmarks/peers/two_point.py --seeds 0 25 --jobs 2

Many of them have several solutions or none, so there is no truth to compare with. A result counts as solved if its
solver says so, and if SciPy's collocation, started from it with a tight tolerance, confirms it. The script fails if
`solve_bvp` solves a problem that we don't, or if a success of ours is refuted.
"""

import argparse
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable
from statistics import median
from time import process_time
from typing import NamedTuple

import joblib
import numpy as np
from numpy import cos, exp, pi, sin
from scipy.integrate import solve_bvp

import engd_np as engd

PEER_TOL, PEER_NODES, FIRST_NODES = 1e-5, 50_000, 51
CHECK_TOL, AGREED = 1e-6, 1e-3
"""A result is confirmed if a solve at that tolerance moves it by less than this share of its largest value."""


class TwoPoint(NamedTuple):
    """A state lists each field and its derivatives below the highest, field after field."""

    length: float
    orders: tuple[int, ...]
    highest: Callable
    """It takes x and the state, and returns each field's highest derivative."""
    conditions: Callable
    """It takes the states at the two ends."""
    guess: Callable
    """It takes x, and returns each field."""


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _between(rng, length, highest, left, right):
    """Return an equation of second order with values at its ends, and a level, straight or wavy guess."""
    height, waves, kind = rng.uniform(-2, 2), rng.integers(1, 4), rng.integers(3)

    def guess(x):
        straight = left + (right - left) * x / length
        return [[0 * x, straight, straight + height * sin(waves * pi * x / length)][kind]]

    return TwoPoint(length, (2,), highest, lambda a, b: [a[0] - left, b[0] - right], guess)


def bratu(rng):
    rate, tilt, saturation = rng.uniform(0.5, 6), rng.uniform(-0.8, 0.8), rng.choice([0, rng.uniform(0.05, 0.25)])
    return _between(rng, 1, lambda x, y: [-rate * (1 + tilt * cos(pi * x)) * exp(y[0] / (1 + saturation * y[0]))], 0, 0)


def troesch(rng):
    rate = rng.uniform(1, 16)
    return _between(rng, 1, lambda x, y: [rate * np.sinh(rate * y[0])], 0, 1)


def carrier(rng):
    eps, bowl = _log_uniform(rng, 3e-4, 0.1), rng.uniform(0, 2)
    return _between(rng, 2, lambda x, y: [(1 - y[0] ** 2 - bowl * x * (2 - x) * y[0]) / eps], 0, 0)


def bistable(rng):
    eps, bias, (left, right) = _log_uniform(rng, 3e-4, 0.1), rng.uniform(-0.4, 0.4), rng.uniform(-1.5, 1.5, 2)
    return _between(rng, 1, lambda x, y: [(y[0] ** 2 - 1) * (y[0] - bias * (1 + x)) / eps], left, right)


def pendulum(rng):
    gravity, drive, friction = _log_uniform(rng, 2, 150), rng.uniform(-20, 20), rng.uniform(0, 2)
    left, right = rng.uniform(-3, 3, 2)
    return _between(rng, 1, lambda x, y: [drive * cos(3 * x) - gravity * sin(y[0]) - friction * y[1]], left, right)


def duffing(rng):
    stiffness, hardening, drive = rng.uniform(-2, 2), rng.uniform(0.1, 2), rng.uniform(0.1, 3)
    friction, height = rng.uniform(0.02, 0.5), rng.uniform(-1.5, 1.5)
    return TwoPoint(
        2 * pi,
        (2,),
        lambda x, y: [drive * cos(x) - friction * y[1] - stiffness * y[0] - hardening * y[0] ** 3],
        lambda a, b: [a[0] - b[0], a[1] - b[1]],
        lambda x: [height * cos(x)],
    )


def shock(rng):
    """Lagerstrom and Cole's equation."""
    eps, (left, right) = _log_uniform(rng, 1e-3, 0.2), rng.uniform(-2, 2, 2)
    return _between(rng, 1, lambda x, y: [y[0] * (1 - y[1]) / eps], left, right)


def capillary(rng):
    weight, load, (left, right) = rng.uniform(0, 6), rng.uniform(-1.5, 1.5), rng.uniform(-0.4, 0.4, 2)
    return _between(rng, 1, lambda x, y: [(weight * y[0] + load) * (1 + y[1] ** 2) ** 1.5], left, right)


def wedge(rng):
    """Falkner and Skan's equation, with suction or blowing."""
    angle, suction, is_level = rng.uniform(-0.18, 2), rng.uniform(-0.5, 1), rng.random() < 0.5
    return TwoPoint(
        rng.uniform(5, 30),
        (3,),
        lambda x, y: [-y[0] * y[2] - angle * (1 - y[1] ** 2)],
        lambda a, b: [a[0] - suction, a[1], b[1] - 1],
        lambda x: [0 * x if is_level else x],
    )


def reactor(rng):
    """A tube with dispersion, and a reaction that gives off heat."""
    peclet, rate, heat = _log_uniform(rng, 1, 300), _log_uniform(rng, 0.01, 0.5), rng.uniform(1, 14)
    cooling, first = rng.uniform(0, 3), rng.choice([0, rng.uniform(0, 1)])

    def highest(x, y):
        made = rate * (1 - y[0]) * exp(y[2] / (1 + y[2] / 20))
        return [peclet * (y[1] - made), peclet * (y[3] + cooling * y[2] - heat * made)]

    def conditions(a, b):
        return [a[1] - peclet * a[0], a[3] - peclet * a[2], b[1], b[3]]

    return TwoPoint(1, (2, 2), highest, conditions, lambda x: [first + 0 * x, first * heat / 2 + 0 * x])


def disks(rng):
    """The flow between two disks that turn."""
    eps, ratio = _log_uniform(rng, 3e-4, 0.1), rng.uniform(-1, 1)
    return TwoPoint(
        1,
        (4, 2),
        lambda x, y: [-(y[0] * y[3] + y[4] * y[5]) / eps, (y[1] * y[4] - y[0] * y[5]) / eps],
        lambda a, b: [a[0], a[1], b[0], b[1], a[4] - 1, b[4] - ratio],
        lambda x: [0 * x, 1 + (ratio - 1) * x],
    )


def elastica(rng):
    """A rod between two points, as a system of first order in which two of the fields are constant forces."""
    across, up, (left, right) = rng.uniform(0.2, 0.85), rng.uniform(-0.3, 0.3), rng.uniform(-1, 1, 2)
    height = rng.uniform(0.5, 2)
    return TwoPoint(
        1,
        (1,) * 6,
        lambda x, y: [cos(y[2]), sin(y[2]), y[3], y[4] * sin(y[2]) - y[5] * cos(y[2]), 0 * x, 0 * x],
        lambda a, b: [a[0], a[1], b[0] - across, b[1] - up, a[2] - left, b[2] - right],
        lambda x: [across * x, up * x, height * sin(2 * pi * x), 0 * x, 0 * x, 0 * x],
    )


def control(rng):
    """The state and the costate of van der Pol's oscillator, steered to rest with the least effort."""
    swing, (place, speed) = rng.uniform(0.2, 3), rng.uniform(-2.5, 2.5, 2)

    def highest(x, y):
        u, v, p, q = y
        return [v, swing * (1 - u * u) * v - u - q, q * (2 * swing * u * v + 1) - u, -v - p - q * swing * (1 - u * u)]

    def conditions(a, b):
        return [a[0] - place, a[1] - speed, b[0], b[1]]

    return TwoPoint(rng.uniform(1, 12), (1,) * 4, highest, conditions, lambda x: [0 * x] * 4)


def system(rng):
    """Equations of first order with random linear and nonlinear couplings, and a value of each field at one end."""
    count = int(rng.integers(2, 5))
    linear, bent = rng.normal(0, 3, (2, count, count))
    values, ends = rng.normal(size=count), rng.permutation([0, 1, *rng.integers(2, size=count - 2)])
    bend = [sin, np.tanh, lambda u: u * u / 3][rng.integers(3)]

    def highest(x, y):
        return [sum(linear[i, j] * y[j] + bent[i, j] * bend(y[j]) for j in range(count)) + x for i in range(count)]

    def conditions(a, b):
        return [(a, b)[end][index] - values[index] for index, end in enumerate(ends)]

    return TwoPoint(1, (1,) * count, highest, conditions, lambda x: [0 * x] * count)


_SINGLE = bratu, troesch, carrier, bistable, pendulum, duffing, shock, capillary, wedge
_SYSTEMS = reactor, disks, elastica, control, system
KINDS = {kind.__name__: kind for kind in (*_SINGLE, *_SYSTEMS)}


def draw(kind, seed):
    return KINDS[kind](np.random.default_rng([zlib.crc32(kind.encode()), seed]))


def _state(fields, orders, x):
    return [
        field.diff(*[x] * order) if order else field
        for field, highest in zip(fields, orders, strict=True)
        for order in range(highest)
    ]


def stated(problem):
    """Return it in our language, with its guesses, and with the expressions of its state and of the guessed state."""
    line = engd.Box(x=(0, problem.length))
    (x,) = line.coordinates
    fields, guesses = [engd.Field(line) for _ in problem.orders], problem.guess(x)
    state = _state(fields, problem.orders, x)
    triples = zip(fields, problem.orders, problem.highest(x, state), strict=True)
    equations = [engd.Residual(field.diff(*[x] * order) - given, line) for field, order, given in triples]
    ends = ([entry.at(x=end) for entry in state] for end in (0, problem.length))
    whole = engd.Problem(*equations, *map(engd.Residual, problem.conditions(*ends)))
    return whole, dict(zip(fields, guesses, strict=True)), state, _state(guesses, problem.orders, x)


def _collocated(problem, places, state, tol):
    lasts = np.cumsum(problem.orders) - 1

    def slopes(x, y):
        found = np.roll(y, -1, axis=0)
        found[lasts] = problem.highest(x, y)
        return found

    def conditions(a, b):
        return np.array(problem.conditions(a, b))

    with np.errstate(all="ignore"):
        return solve_bvp(slopes, conditions, places, state, tol=tol, max_nodes=PEER_NODES)


def _is_confirmed(problem, places, state):
    """Return None if the check itself fails."""
    check = _collocated(problem, places, state, CHECK_TOL)
    if not check.success:
        return None
    firsts = np.cumsum(problem.orders) - problem.orders
    return bool(abs(check.sol(places) - state)[firsts].max() <= AGREED * max(abs(state[firsts]).max(), 1e-6))


def by_scipy(problem):
    """Return whether it is solved, and the seconds."""
    *_, guessed_state = stated(problem)
    places = np.linspace(0, problem.length, FIRST_NODES)
    evaluate = engd.solve(engd.Problem(engd.Residual(engd.Parameter(1.0))))
    state = np.array([evaluate(entry, x=places) * np.ones(FIRST_NODES) for entry in guessed_state])
    began = process_time()
    found = _collocated(problem, places, state, PEER_TOL)
    seconds = process_time() - began
    return bool(found.success and _is_confirmed(problem, found.x, found.y)), seconds


def by_engd(problem):
    """Return whether it is a success, the seconds, the message, and whether it is confirmed."""
    whole, guesses, state, _ = stated(problem)
    began = process_time()
    with warnings.catch_warnings(action="ignore"):
        solution = engd.solve(whole, start=guesses, max_time=20, progress=False)
    seconds = process_time() - began
    places = problem.length * (1 - cos(np.linspace(0, pi, 2001))) / 2
    values = np.array([solution(entry, x=places) for entry in state])
    return solution.success, seconds, solution.message, solution.success and _is_confirmed(problem, places, values)


def _both(kind, seed):
    problem = draw(kind, seed)
    return kind, seed, by_scipy(problem), by_engd(problem)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 25), metavar=("FIRST", "STOP"))
    parser.add_argument("--jobs", type=int, default=1, help="make so many runs at once, each on one thread")
    arguments = parser.parse_args()

    counts, times = {kind: Counter() for kind in (*arguments.kinds, "all")}, []
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        runs = (joblib.delayed(_both)(kind, seed) for kind in arguments.kinds for seed in range(*arguments.seeds))
        for kind, seed, theirs, ours in joblib.Parallel(arguments.jobs, return_as="generator")(runs):
            (is_solved_by_peer, peer_seconds), (success, seconds, message, is_confirmed) = theirs, ours
            if success and not is_confirmed:
                outcome = "unconfirmed" if is_confirmed is None else "refuted"
            else:
                outcome = [["neither", "solve_bvp alone"], ["ours alone", "both"]][success][is_solved_by_peer]
            counts[kind][outcome] += 1
            counts["all"][outcome] += 1
            if outcome == "both":
                times.append((seconds, peer_seconds))
            if outcome in ("solve_bvp alone", "unconfirmed", "refuted"):
                print(kind, seed, f"[{outcome}] after {seconds:.1f} s: {message[:120]}", flush=True)

    outcomes = "both", "ours alone", "solve_bvp alone", "neither", "unconfirmed", "refuted"
    print(f"\n| kind | {' | '.join(outcomes)} |\n{'|---' * (len(outcomes) + 1)}|")
    for kind, count in counts.items():
        print(f"| {kind} | {' | '.join(str(count[outcome]) for outcome in outcomes)} |")
    ours, theirs = map(median, zip(*times, strict=True))
    print(f"\nWhere both solve it, the median times are {ours:.3f} s, and {theirs:.3f} s for solve_bvp.")
    sys.exit(bool(counts["all"]["solve_bvp alone"] or counts["all"]["refuted"]))


if __name__ == "__main__":
    main()
