"""Small parametric models, on which the order of convergence shows.

Their points are made from θ's own array type, so that they run on either backend.
"""

from typing import Any

import autograd.numpy as anp
import numpy as np

from ... import Box, Energy, Field, Points, Problem, Residual
from .._case import Case


def rosenbrock() -> Case:
    def residual(theta: Any) -> Any:
        return anp.array([10 * (theta[1] - theta[0] ** 2), 1 - theta[0]])

    return Case((residual, [-1.2, 1.0]), [1.0, 1.0], ("parametric",), "Rosenbrock's valley, as least squares")


def _decay(theta: Any, t: Any) -> Any:
    return theta[0] * anp.exp(-theta[1] * t) + theta[2]


def decay() -> Case:
    time = Box(t=(0, 4))
    (t,) = time.coordinates
    u = Field.from_function(time, _decay, [1.0, 0.5, 0.0], name="u")
    times, truth = np.linspace(0, 4, 40), [2.0, 1.3, 0.5]
    problem = Problem(fit=Residual(u - _decay(truth, times), Points(t=times)))
    return Case(problem, {u: _decay(truth, t)}, ("parametric", "regression"), "An exponential decay, fitted to samples")


def poisson_likelihood() -> Case:
    time = Box(t=(0, 4))
    (t,) = time.coordinates
    log_rate = Field.from_function(time, _decay, [1.0, 0.5, 0.0], name="log_rate")
    truth = _decay([2.0, 1.3, 0.5], t)
    problem = Problem(likelihood=Energy(anp.exp(log_rate) - anp.exp(truth) * log_rate, time))
    tags = ("parametric", "energy", "nonlinear")
    return Case(problem, {log_rate: truth}, tags, "A non-quadratic functional of a nonlinear model")


def polynomial_ritz() -> Case:
    line = Box(x=(-1, 1))
    (x,) = line.coordinates

    def polynomial(theta: Any, x: Any) -> Any:
        return sum(theta[power] * x**power for power in range(4))

    u = Field.from_function(line, polynomial, [2.0, 1.0, 1.0, 1.0], name="u")
    truth = 1 + x - x**3 / 3
    problem = Problem(energy=Energy(u.diff(x) ** 2 / 2 + u**4 / 4 - (truth**3 + 2 * x) * u, line))
    return Case(problem, {u: truth}, ("parametric", "energy", "nonlinear"), "A quartic energy of a linear model")
