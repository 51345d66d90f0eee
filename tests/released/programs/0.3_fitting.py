"""The code blocks of fitting.md, as released in 0.3."""

import autograd.numpy as np
import engd_np as engd
from engd_np import Box, Field, Parameter, Points, Problem, Residual

t = np.linspace(0, 2, 30)
counts = 20 * np.exp(-1.3 * t)


def residual(p):
    return p["size"] * np.exp(-p["rate"] * t) - counts


fit = engd.least_squares(residual, {"size": 10, "rate": 1})
assert np.isclose(fit.x["rate"], 1.3) and np.allclose(fit.theta, [20, 1.3])


held = engd.least_squares(residual, {"size": 10, "rate": 0.5}, bounds=(0, {"rate": 1}))
assert held.success and held.x["rate"] == 1


import math

rate = engd.least_squares(lambda theta: math.exp(-theta[0]) - 0.5, [1.0], jac="3-point").x[0]
assert np.isclose(rate, math.log(2))


def model(theta):
    return theta[0] * np.exp(-theta[1] * t)


def poisson_likelihood(rates):
    return np.mean(rates - counts * np.log(rates))


assert np.allclose(engd.minimize(poisson_likelihood, model, [15, 1]).x, [20, 1.3])


noisy = counts + np.sin(1000 * t)


def on_batch(p, batch):
    return p["size"] * np.exp(-p["rate"] * t[batch]) - noisy[batch]


start = {"size": 10, "rate": 1}
fit = engd.least_squares(on_batch, start, sampler=lambda p, rng: rng.integers(30, size=8), max_iterations=300)
assert fit.success and abs(fit.x["rate"] - engd.least_squares(lambda p: on_batch(p, ...), start).x["rate"]) < 0.02


line = Box(x=(0, 1))
(x,) = line.coordinates
xs = np.linspace(0, 1, 60)
data = np.exp(-2 * xs) + np.random.default_rng(0).normal(0, 0.01, 60)

c, k = Field(line), Parameter(1, positive=True)
fit = engd.solve(Problem(Residual(c.diff(x) + k * c, line), Residual(c - data, Points(x=xs))))
assert abs(fit(k) - 2) < 3 * fit.std(k)
band, of_half_life = fit.std(c, x=xs), fit.std(np.log(2) / k)


readings = np.log2(1 + xs) - xs + np.random.default_rng(0).normal(0, 3e-4, 60)
T, conductivity = Field(line), Field(line)
fit = engd.solve(
    Problem(
        Residual((conductivity * T.diff(x)).diff(x) + 1, line),
        Residual(T, line.boundary),
        Residual(T - readings, Points(x=xs)),
    )
)
assert abs(fit(conductivity, x=0.2) - 1.2) < 3 * fit.std(conductivity, x=0.2) < 0.05


def sines(theta, at):
    return np.dot(np.sin(np.pi * np.outer(at, np.arange(1, 4))), theta)


u = Field.from_function(line, sines, np.zeros(3))
string = engd.solve(Problem(Residual(u.diff(x, x) + np.sin(2 * np.pi * x), line)))
assert np.allclose(string.x, [0, 1 / (2 * np.pi) ** 2, 0])
