"""Two standard hard problems."""

from typing import Any

import numpy as np

from ... import Box, Field, Problem, Residual, known, laplacian
from .._case import Case
from .notation import cos, exp, sin

pi = np.pi


def burgers() -> Case:
    box = Box(x=(-1, 1), t=(0, 1))
    x, t = box.coordinates
    u = Field(box, name="u")
    viscosity = 0.01 / pi
    problem = Problem(
        pde=Residual(u.diff(t) + u * u.diff(x) - viscosity * u.diff(x, x), box),
        start=Residual(u + sin(pi * x), box.face(t=0)),
        ends=Residual(u, box.boundary - box.face(t=0) - box.face(t=1)),
    )

    def cole_hopf(x: Any, t: Any) -> Any:
        nodes, weights = np.polynomial.hermite.hermgauss(120)
        source = x[:, None] - np.sqrt(4 * viscosity * t[:, None]) * nodes
        kernel = weights * np.exp(-np.cos(pi * source) / (2 * pi * viscosity))
        return -(kernel * np.sin(pi * source)).sum(axis=1) / kernel.sum(axis=1)

    tags = ("nonlinear", "time-dependent", "hard")
    return Case(problem, {u: known(cole_hopf, x, t)}, tags, "Burgers' equation, with a thin viscous shock")


def kovasznay() -> Case:
    box = Box(x=(-0.5, 1), y=(-0.5, 1.5))
    x, y = box.coordinates
    u, v, p = (Field(box, name=name) for name in "uvp")
    reynolds = 40
    rate = reynolds / 2 - np.sqrt(reynolds**2 / 4 + 4 * pi**2)
    truth = {
        u: 1 - exp(rate * x) * cos(2 * pi * y),
        v: rate / (2 * pi) * exp(rate * x) * sin(2 * pi * y),
        p: (1 - exp(2 * rate * x)) / 2,
    }
    problem = Problem(
        along=Residual(u * u.diff(x) + v * u.diff(y) + p.diff(x) - laplacian(u, x, y) / reynolds, box),
        across=Residual(u * v.diff(x) + v * v.diff(y) + p.diff(y) - laplacian(v, x, y) / reynolds, box),
        mass=Residual(u.diff(x) + v.diff(y), box),
        wall_u=Residual(u - truth[u], box.boundary),
        wall_v=Residual(v - truth[v], box.boundary),
        level=Residual(p.at(x=0, y=0)),
    )
    return Case(problem, truth, ("nonlinear", "hard"), "Kovasznay's steady Navier-Stokes flow at Re = 40")
