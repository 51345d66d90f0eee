"""Smooth problems in the plane, outside the library: `python benchmarks/scripts/smooth.py`.

Each has a manufactured solution, and the library's own model.
"""

from statistics import median
from time import perf_counter

import numpy as np
from harness import apart, main, report

import engd_np as engd
from engd_np.suite import Case

pi = np.pi
UNIT, CENTRED = engd.Box(x=(0, 1), y=(0, 1)), engd.Box(x=(-1, 1), y=(-1, 1))
x, y = UNIT.coordinates


def laplacian(u):
    return engd.laplacian(u, x, y)


def diffusion(coefficient, u):
    return sum((coefficient * u.diff(axis)).diff(axis) for axis in (x, y))


PROBLEMS = {
    "cubic reaction": (lambda u: u**3 - laplacian(u), np.exp(x) * np.sin(2 * pi * y) + x * y, UNIT),
    "quasilinear": (lambda u: diffusion(1 + u**2, u), np.sin(2 * pi * x) * np.cos(3 * y) * np.exp(-x * y), UNIT),
    "convection, poles nearby": (lambda u: laplacian(u) + (1 + y) * u.diff(x), 1 / (1 + x**2 + y**2), CENTRED),
    "Helmholtz, four waves": (lambda u: laplacian(u) + u, np.sin(pi * x) * np.sin(4 * pi * y), CENTRED),
    "a bump on a disk": (
        lambda u: laplacian(u) - np.exp(u),
        np.exp(-8 * ((x - 0.3) ** 2 + y**2)),
        engd.Ball(1, x=0, y=0),
    ),
    "Burgers on a polygon": (
        lambda u: laplacian(u) + u * u.diff(x),
        np.log(2.2 + x + y),
        engd.Polygon(x=[-1, 1, 0.5, 0], y=[-1, -0.5, 1, 0.3]),
    ),
    "a strip with a hole": (
        lambda u: laplacian(u) - np.sqrt(u),
        np.sin(3 * x) * np.cosh(y) + 2,
        engd.Box(x=(0, 4), y=(0, 1)) - engd.Ball(0.3, x=1, y=0.5),
    ),
    "mean curvature": (
        lambda u: diffusion(1 / np.sqrt(1 + u.diff(x) ** 2 + u.diff(y) ** 2), u),
        np.sin(2 * x + y) * np.cos(2 * y),
        UNIT,
    ),
    "sine-Gordon, rough coefficient": (
        lambda u: diffusion(2 + np.sin(7 * x * y), u) - 5 * np.sin(u),
        3 * np.exp(np.sin(3 * x) * np.cos(2 * y)),
        UNIT,
    ),
    "a front": (lambda u: laplacian(u) / 20 + u - u**3, np.tanh(3 * (x**2 + y - 0.8)), UNIT),
}


def outcome(name, seed):
    operator, truth, domain = PROBLEMS[name]
    u = engd.Field(domain)
    terms = engd.Residual(operator(u) - operator(truth), domain), engd.Residual(u - truth, domain.boundary)
    case, began = Case(engd.Problem(*terms), {u: truth}), perf_counter()
    solution = case.solve(engd.ENGD(), seed=seed, tol=0, max_iterations=1000, max_time=50)
    return [perf_counter() - began, case.error(solution)]


def smooth():
    for name in PROBLEMS:
        seconds, errors = zip(*(apart(outcome, name, seed) for seed in range(3)), strict=True)
        report(f"{name}: worst error of 3 seeds, in a median of {median(seconds):.1f} s", max(errors), 1e-12)


if __name__ == "__main__":
    main(globals(), [smooth])
