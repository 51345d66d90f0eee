"""Time to an error, beside SciPy's `solve_ivp` and ETDRK4: `python benchmarks/peers/integrators.py`.

Everything runs in one process, on one thread. Each side gets the loosest of its tolerances that meets the error.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np
from racing import least_time
from scipy.integrate import solve_ivp
from threadpoolctl import threadpool_limits

import engd_np as engd
from engd_np._assembly.evaluator import Site, given_values
from engd_np.suite import problems
from engd_np.suite._library import in_time

LONGEST = 5
"""Seconds, after which a series of ever finer runs ends."""
TOLERANCES = [*10.0 ** -np.arange(2, 14), 3e-14]
FINE = 1e-12


class System(NamedTuple):
    error: float
    rates: Any
    start: list[float]
    end: float
    small: float = 1.0
    """The size below which `atol` takes over."""
    options: dict[str, Any] = {}  # noqa: RUF012


def robertson_jacobian(t, y):
    _, b, c = y
    return [[-0.04, 1e4 * c, 1e4 * b], [0.04, -1e4 * c - 6e7 * b, -1e4 * b], [0, 6e7 * b, 0]]


def robertson(t, y):
    a, b, c = y
    return [1e4 * b * c - 0.04 * a, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b]


def dose(t, y):
    return np.exp(-(((t - 50.3) / 0.02) ** 2)) / (0.02 * np.pi**0.5) - y / 20


def van_der_pol(t, y):
    return [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]


def van_der_pol_jacobian(t, y):
    return [[0, 1], [-2000 * y[0] * y[1] - 1, 1000 * (1 - y[0] ** 2)]]


BLOCH = np.array([[0, 1, -200], [0, -1, 200], [100, -100, -0.5]])
SYSTEMS = {
    "growth": System(1e-10, lambda t, y: y - 293, [294], 20),
    "epidemic": System(1e-9, lambda t, y: [-y[0] * y[1] / 2, y[0] * y[1] / 2 - y[1] / 10], [1 - 1e-6, 1e-6], 100, 1e-9),
    "dose": System(1e-9, dose, [1], 100, 1e-3, {"max_step": 0.1}),
    "bloch": System(1e-9, lambda t, y: BLOCH @ y, [1, 0, 0], 7, 1e-2),
    "long-oscillator": System(1e-9, lambda t, y: [y[1], -2 * y[0]], [1, 0], 300),
    "robertson": System(1e-8, robertson, [1, 0, 0], 1e11, 1e-14, {"jac": robertson_jacobian}),
    "van-der-pol": System(1e-8, van_der_pol, [2, 0], 2000, 1e-3, {"jac": van_der_pol_jacobian}),
}
SPECTRAL = {
    "allen-cahn": (1e-8, in_time.allen_cahn_reference),
    "kdv": (1e-6, in_time.kdv_reference),
    "kuramoto-sivashinsky": (1e-6, in_time.kuramoto_sivashinsky_reference),
}


def timed(function, *args, **options):
    """The least of up to three calls, and the result."""
    return least_time(lambda: function(*args, **options), enough_seconds=1)


def as_solution(case, dense):
    """What a case can measure. Its fields are named after the entries of the state, in their order."""
    names = [name for name in case.problem._terms if name in case.problem._labels] or ["y"]

    def evaluate(expression, points=None):
        site = Site(points._locations, slice(None), len(points)) if points else Site({}, slice(None), 1)
        root = engd._language.as_expression(expression)
        return given_values([root], site, None, lambda leaf, at: dense(at[0])[names.index(leaf._field.name)])[root]

    return evaluate


def series(run):
    """Pairs of seconds and errors, at ever finer tolerances."""
    found = []
    for tol in TOLERANCES:
        found.append(run(tol))
        if found[-1][0] > LONGEST:
            break
    return found


def soonest(found, error):
    return min((taken for taken, own in found if own <= error), default=inf)


def ordinary(name, system):
    case = problems[name]

    def ours(tol):
        taken, solution = timed(engd.solve, case.problem, tol=tol)
        return taken, case.error(solution)

    def theirs(method):
        options = {key: value for key, value in system.options.items() if key != "jac" or method != "DOP853"}

        def run(tol):
            more = {"rtol": tol, "atol": tol * system.small, "dense_output": True, **options}
            taken, result = timed(solve_ivp, system.rates, (0, system.end), system.start, method, **more)
            return taken, case.error(as_solution(case, result.sol)) if result.success else inf

        return series(run)

    methods = ("LSODA", "Radau", "BDF") if "jac" in system.options else ("LSODA", "DOP853")
    found = {"engd_np": series(ours)} | {method: theirs(method) for method in methods}
    for error in (system.error, FINE):
        print(
            f"{name} to {error:g}:",
            ", ".join(f"{who} {soonest(own, error):.3g}" for who, own in found.items()),
            flush=True,
        )


def spectral(name, error, reference):
    """ETDRK4 keeps the reference's modes, and is timed for its steps alone."""
    case, (x, t) = problems[name], np.random.default_rng(0).uniform(0, 1, (2, 400))
    ((field, _),) = case.truth.items()
    x = np.interp(x, (0, 1), field.domain._bounds["x"])
    truth, steps, end = reference()(x, t), 25, (np.zeros(1), np.ones(1))

    def meets(values):
        return np.linalg.norm(values - truth) <= error * np.linalg.norm(truth)

    while not meets(reference(steps)(x, t)):
        steps = round(steps * 2**0.5)
    runs = (timed(engd.solve, case.problem, tol=tol) for tol in TOLERANCES)
    ours = next(taken for taken, solution in runs if meets(solution(field, x=x, t=t)))
    theirs, whole = timed(reference(steps), *end)[0], timed(reference(), *end)[0]
    print(
        f"{name} to {error:g}: engd_np {ours:.3g}, ETDRK4 {theirs:.3g} in {steps} steps; the reference {whole:.3g}",
        flush=True,
    )


if __name__ == "__main__":
    with threadpool_limits(1), np.errstate(all="ignore"):
        for item in SYSTEMS.items():
            ordinary(*item)
        for name, pair in SPECTRAL.items():
            spectral(name, *pair)
