"""The four problems of Müller and Zeinhofer (2023), with their networks."""

from typing import Any

import numpy as np

from ... import Box, Energy, Field, Problem, Residual, laplacian
from .._case import Case
from .notation import cos, exp, sin

pi = np.pi


def poisson_2d(hidden: Any = (64,), inside: Any = None, on_wall: Any = None) -> Case:
    square = Box(x=(0, 1), y=(0, 1))
    x, y = square.coordinates
    u = Field(square, hidden=hidden, name="u")
    truth = sin(pi * x) * sin(pi * y)
    problem = Problem(
        pde=Residual(laplacian(u, x, y) + 2 * pi**2 * truth, square, points=inside),
        wall=Residual(u, square.boundary, points=on_wall),
    )
    return Case(problem, {u: truth}, ("linear", "paper"), "Poisson's equation on the unit square")


def heat_1d(hidden: Any = (64,), inside: Any = None, on_face: Any = None) -> Case:
    box = Box(t=(0, 1), x=(0, 1))
    t, x = box.coordinates
    u = Field(box, hidden=hidden, name="u")
    problem = Problem(
        pde=Residual(u.diff(t) - u.diff(x, x) / 4, box, points=inside),
        start=Residual(u - sin(pi * x), box.face(t=0), points=on_face),
        left=Residual(u, box.face(x=0), points=on_face),
        right=Residual(u, box.face(x=1), points=on_face),
    )
    truth = exp(-(pi**2) * t / 4) * sin(pi * x)
    return Case(problem, {u: truth}, ("linear", "time-dependent", "paper"), "The heat equation on an interval")


def ritz_1d() -> Case:
    line = Box(x=(-1, 1))
    (x,) = line.coordinates
    u = Field(line, hidden=(32,), name="u")
    load = pi**2 * cos(pi * x) + cos(pi * x) ** 3
    problem = Problem(energy=Energy(u.diff(x) ** 2 / 2 + u**4 / 4 - load * u, line))
    return Case(
        problem, {u: cos(pi * x)}, ("energy", "nonlinear", "paper"), "A quartic energy, with natural conditions"
    )


def poisson_5d(hidden: Any = (64,), inside: Any = None, on_wall: Any = None, dimension: int = 5) -> Case:
    cube = Box(**{f"x{axis}": (0, 1) for axis in range(dimension)})
    u = Field(cube, hidden=hidden, name="u")
    truth = sum(sin(pi * x) for x in cube.coordinates)
    problem = Problem(
        pde=Residual(laplacian(u, *cube.coordinates) + pi**2 * truth, cube, points=inside),
        wall=Residual(u - truth, cube.boundary, points=on_wall),
    )
    return Case(problem, {u: truth}, ("linear", "high-dimensional", "paper"), "Poisson's equation in five dimensions")
