"""Random inverse problems: a smooth conductivity in the plane, seen by noisy sensors."""

from typing import NamedTuple

import numpy as np

import engd_np as engd
from engd_np import Ball, Box, Field, Points, Problem, Residual, div, grad

SQUARE = Box(x=(0, 1), y=(0, 1))
X, Y = SQUARE.coordinates
DOMAINS = [SQUARE, SQUARE, Box(x=(0, 2), y=(0, 1)), Ball(0.5, x=0.5, y=0.5)]


class Hidden(NamedTuple):
    """A problem, its unknown coefficient, and the truth behind its data."""

    problem: Problem
    field: Field
    truth: object
    domain: object


def points_in(domain, count, rng):
    places = {name: rng.uniform(0, 2, 20 * count) for name in ("x", "y")}
    is_inside = domain._inside(places)
    return {name: values[is_inside][:count] for name, values in places.items()}


def any_conductivity(rng):
    """Return a sum of waves or of bumps about a level of any size, or the exponential of one."""
    if rng.random() < 0.5:
        waves = rng.normal(0, rng.uniform(2, 5), (6, 2))
        shape = sum(np.sin(a * X + b * Y + rng.uniform(0, 7)) for a, b in waves) / 6
    else:
        bumps = zip(rng.uniform(0.1, 0.9, (3, 2)), rng.uniform(0.15, 0.35, 3), rng.uniform(-0.3, 1, 3), strict=True)
        shape = sum(height * np.exp(-((X - a) ** 2 + (Y - b) ** 2) / width**2) for (a, b), width, height in bumps)
    return 10 ** rng.uniform(-1, 1) * (np.exp(rng.uniform(0.7, 2) * shape) if rng.random() < 0.5 else 1 + 0.9 * shape)


def hidden_conductivity(seed):
    """A heated plate with 150 to 500 sensors, whose noise is 0.1% to 3% of the temperature's variation."""
    rng = np.random.default_rng(seed)
    domain, truth = DOMAINS[rng.integers(len(DOMAINS))], any_conductivity(rng)
    u, k = Field(domain, name="u"), Field(domain, name="k")
    load = [1, 10 * np.sin(np.pi * X) * np.sin(np.pi * Y), 1 + 3 * X * Y][rng.integers(3)]
    terms = {"wall": Residual(u - (X - Y / 2) * rng.integers(2), domain.boundary)}

    def heat(conductivity):
        return Residual(div(conductivity * grad(u, X, Y), X, Y) + load, domain)

    sensors = points_in(domain, rng.integers(150, 501), rng)
    readings = engd.solve(Problem(heat(truth), **terms), tol=1e-7)(u, **sensors)
    readings += rng.normal(0, 10 ** rng.uniform(-3, -1.5) * readings.std(), len(readings))
    if rng.random() < 0.3:
        terms["rim"] = Residual(k - truth, domain.boundary)
    return Hidden(Problem(heat=heat(k), sensors=Residual(u - readings, Points(**sensors)), **terms), k, truth, domain)


def coverage(solution, hidden, seed=0):
    """Return the share of fresh points that lie within two standard errors, and the relative error there."""
    places = points_in(hidden.domain, 500, np.random.default_rng([seed, 1]))
    truth = solution(hidden.truth, **places)
    errors = solution(hidden.field, **places) - truth
    return np.mean(abs(errors) <= 2 * solution.std(hidden.field, **places)), np.linalg.norm(errors) / np.linalg.norm(
        truth
    )
