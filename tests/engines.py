"""One small problem with a known answer for each way in which the library solves."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
import scipy.optimize

import engd_np as engd
from engd_np import Box, Energy, Field, Parameter, Points, Problem, Residual

LINE, SPAN = Box(x=(0, 1)), Box(t=(0, 1))
X, T = (LINE * SPAN).coordinates

PLACES = np.linspace(0.05, 1, 20)
READINGS = np.exp(-2 * PLACES) + 0.01 * np.cos(40 * PLACES)


def _best_rate():
    """Return the rate of exp(−rate·x) that fits the readings best, and its standard error, by SciPy alone."""

    def slope(rate):
        return PLACES * np.exp(-rate * PLACES)

    rate = scipy.optimize.brentq(lambda rate: (np.exp(-rate * PLACES) - READINGS) @ slope(rate), 1, 3, xtol=1e-15)
    misses = np.exp(-rate * PLACES) - READINGS
    return rate, np.sqrt(misses @ misses / (len(PLACES) - 1) / (slope(rate) @ slope(rate)))


RATE, RATE_ERROR = _best_rate()


class Engine(NamedTuple):
    call: Callable[..., Any]
    """It takes the options, and returns one solution."""
    route: str
    answer: float
    accuracy: float
    """The relative error that it reaches with no options."""
    problem: Problem | None = None
    """Its field is called "u", and the answer is that field's value at the `place`."""
    place: dict | None = None
    guess: dict | None = None
    can_resume: bool = True
    has_sharp_error: bool = True
    """Whether the estimate at one place is meant to match the error there."""

    def read(self, solution):
        """Return what a solution, or a callback's state, has in the place of the answer."""
        return solution("u", **self.place) if self.problem else solution.theta[0]

    def miss(self, solution):
        return abs(self.read(solution) / self.answer - 1)


def _stated(problem, route, answer, accuracy, guess, **place):
    return Engine(partial(engd.solve, problem), route, answer, accuracy, problem, place, guess)


def _bent_string(u, route, accuracy, shift=1.0):
    """Its solution is 1/(shift + x)."""
    problem = Problem(Residual(u.diff(X, X) - 2 * u**3, LINE), Residual(u - 1 / (shift + X), LINE.boundary))
    return _stated(problem, route, 1 / (shift + 0.5), accuracy, {"u": 1 - X / 2}, x=0.5)


def network():
    return _bent_string(Field(LINE, hidden=(10,), name="u"), "dense", 1e-9)


def cells():
    return _bent_string(Field(LINE, name="u"), "sparse", 1e-12, shift=0.1)


def rational(theta, x):
    return theta[0] / (1 + theta[1] * x) + theta[2] * x


def own_function():
    return _bent_string(Field.from_function(LINE, rational, [1.3, 0.6, 0.1], name="u"), "dense", 1e-12)


def energy():
    u = Field(LINE, name="u")
    problem = Problem(Energy((u.diff(X) ** 2 + u**4) / 2, LINE), Residual(u - (1 - X / 2), LINE.boundary))
    return _stated(problem, "sparse", 1 / 1.5, 1e-10, {"u": 1 - X / 2}, x=0.5)


def energy_in_a_plane():
    """Its solution is 1/(1 + x)."""
    strip = Box(x=(0, 1), y=(0, 0.5))
    u, ends = Field(strip, name="u"), strip.face(x=0) | strip.face(x=1)
    slope = engd.grad(u, *strip.coordinates)
    problem = Problem(Energy((slope @ slope + u**4) / 2, strip), Residual(u - (1 - X / 2), ends))
    return _stated(problem, "sparse", 1 / 1.5, 1e-11, {"u": 1 - X / 2}, x=0.5, y=0.2)


def ordinary_windows():
    u = Field(SPAN, name="u")
    problem = Problem(Residual(u.diff(T, T) + 900 * u, SPAN), Residual(u.at(t=0) - 1), Residual(u.diff(T).at(t=0)))
    return _stated(problem, "windows", np.cos(27), 1e-12, {"u": 1}, t=0.9)


def windows_in_space():
    u = Field(LINE * SPAN, name="u")
    problem = Problem(
        Residual(u.diff(T) - u.diff(X, X), LINE * SPAN),
        Residual(u, LINE.boundary * SPAN),
        Residual(u - np.sin(np.pi * X), LINE * SPAN.face(t=0)),
    )
    return _stated(problem, "windows", np.exp(-0.9 * np.pi**2), 1e-10, {"u": 0}, x=0.5, t=0.9)


def _fit(route, hidden=None):
    """With its condition at the start it is an initial-value problem, and with one on both ends it is none."""
    u, rate = Field(LINE, hidden=hidden, name="u"), Parameter(1, name="rate")
    condition = u - 1 if route == "windows" else u - u.at(x=1) - 1 + np.exp(-rate)
    problem = Problem(
        Residual(u.diff(X) + rate * u, LINE), Residual(condition.at(x=0)), Residual(u - READINGS, Points(x=PLACES))
    )
    return _stated(problem, route, np.exp(-RATE / 2), 1e-6, {"rate": 1.5}, x=0.5)


def fit_on_cells():
    return _fit("sparse")


def fit_on_a_network():
    return _fit("dense", hidden=(8,))


def fit_in_time():
    return _fit("windows")


def knobs():
    """Its solution is b/(a + x)."""
    ranges = Box(a=(2, 2.2), b=(1, 2))
    (a, b), u = ranges.coordinates, Field(LINE * ranges, name="u")
    problem = Problem(
        Residual(u.diff(X, X) - 2 * u**3 / b**2, LINE * ranges), Residual(u - b / (a + X), LINE.boundary * ranges)
    )
    return _stated(problem, "sparse", 1.5 / 2.6, 1e-11, {"u": b / 3}, x=0.5, a=2.1, b=1.5)._replace(
        has_sharp_error=False
    )


def unknown_coefficient():
    """The conductivity is 1 + x, and the readings are exact. The first cell misses the bump, so `tol` matters."""

    def temperature(x):
        return x * (1 - x) / (1 + 16 * (x - 0.3) ** 2)

    u, k = Field(LINE, name="u"), Field(LINE, name="k")
    problem = Problem(
        Residual((k * u.diff(X) - (1 + X) * temperature(X).diff(X)).diff(X), LINE),
        Residual(u, LINE.boundary),
        Residual(u - temperature(PLACES), Points(x=PLACES)),
    )
    return _stated(problem, "sparse", temperature(0.52), 1e-8, {"k": 2}, x=0.52)._replace(has_sharp_error=False)


def eigenmodes():
    """The oscillator's ground state, on a line so long that its first mesh isn't its last."""
    line, level = Box(x=(-9, 9)), Parameter(0, name="level")
    u = Field(line, name="u")
    problem = Problem(Residual(u.diff(X, X) + (level - X**2) * u, line), Residual(u, line.boundary))

    def lowest(**options):
        return next(iter(engd.eigenmodes(problem, level, 2, **options)), None)

    return Engine(lowest, "sparse", np.pi**-0.25, 1e-11, problem, {"x": 0.0}, can_resume=False)


def _decay(theta):
    """Written with numbers alone, it runs on either backend."""
    return anp.array([anp.exp(-theta[0] * place) - reading for place, reading in zip(PLACES, READINGS, strict=True)])


def least_squares():
    return Engine(partial(engd.least_squares, _decay, [0.5]), "dense", RATE, 1e-9)


def minimize():
    return Engine(partial(engd.minimize, lambda misses: anp.sum(misses**2), _decay, [0.5]), "dense", RATE, 1e-9)


FITS = [fit_on_cells, fit_on_a_network, fit_in_time]
SOLVES = [
    network,
    cells,
    own_function,
    energy,
    energy_in_a_plane,
    ordinary_windows,
    windows_in_space,
    *FITS,
    knobs,
    unknown_coefficient,
]
FUNCTIONS = [least_squares, minimize]
ENGINES = {build.__name__: build for build in (*SOLVES, eigenmodes, *FUNCTIONS)}
