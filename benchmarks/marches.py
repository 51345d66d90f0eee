"""Two long marches in the plane: vortex shedding, and the separation of two phases."""

from math import pi
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn, idctn
from scipy.optimize import minimize_scalar

import engd_np as engd
from engd_np import Ball, Box, Field, Problem, Residual, laplacian
from engd_np.suite._library.spectral import etdrk4_step

GREATEST_DRAG, GREATEST_LIFT = 2.950921575, 0.47795
"""The published values for case 2D-3 (John, 2004)."""


class Shedding(NamedTuple):
    problem: Problem
    drag: object
    lift: object
    end: float

    def greatest(self, solution, force):
        """Return the greatest value of the drag or the lift, from a scan and a search around its best time."""
        times = np.linspace(0, self.end, 801)
        best = times[np.nanargmax(solution(force, t=times))]
        around = max(best - times[1], 0), min(best + times[1], self.end)
        return -minimize_scalar(lambda time: -solution(force, t=time), bounds=around, method="bounded").fun


def shedding(end=8.0):
    """Schäfer and Turek's case 2D-3: a flow past a cylinder, whose Reynolds number rises to 100 and falls again."""
    channel, disk, viscosity = Box(x=(0, 2.2), y=(0, 0.41)), Ball(0.05, x=0.2, y=0.2), 1e-3
    section, span = channel - disk, Box(t=(0, end))
    fluid, inlet, outlet = section * span, channel.face(x=0), channel.face(x=2.2)
    x, y, t = fluid.coordinates
    u, v, p = (Field(fluid, name=name) for name in "uvp")

    def momentum(w, axis):
        return w.diff(t) + u * w.diff(x) + v * w.diff(y) + p.diff(axis) - viscosity * laplacian(w, x, y)

    problem = Problem(
        along=Residual(momentum(u, x), fluid),
        across=Residual(momentum(v, y), fluid),
        mass=Residual(u.diff(x) + v.diff(y), fluid),
        inflow=Residual(u - 6 * np.sin(pi * t / 8) * y * (0.41 - y) / 0.41**2, inlet * span),
        wall_u=Residual(u, (section.boundary - inlet - outlet) * span),
        wall_v=Residual(v, (section.boundary - outlet) * span),
        outflow_u=Residual(viscosity * u.diff(x) - p, outlet * span),
        outflow_v=Residual(v.diff(x), outlet * span),
        start_u=Residual(u.at(t=0), section),
        start_v=Residual(v.at(t=0), section),
    )
    normal = engd.normal(disk.boundary)
    drag, lift = (
        20 * engd.integral(viscosity * (normal[0] * w.diff(x) + normal[1] * w.diff(y)) - p * part, disk.boundary)
        for w, part in zip((u, v), normal, strict=True)
    )
    return Shedding(problem, drag, lift, end)


class Separation(NamedTuple):
    """Cahn and Hilliard's u_t = Δ(u³ − u − width²·Δu) on the unit square, with no flux through its walls."""

    width: float = 0.05
    end: float = 0.1

    @staticmethod
    def first(x, y):
        along, across = pi * x, pi * y
        return (
            0.1 * np.cos(2 * along) * np.cos(3 * across)
            + 0.2 * np.cos(along) * np.cos(across)
            + 0.05 * np.cos(3 * along)
        )

    def stated(self):
        """Return the problem, and its field u."""
        square, span = Box(x=(0, 1), y=(0, 1)), Box(t=(0, self.end))
        whole, walls = square * span, square.boundary * span
        x, y, t = whole.coordinates
        u, potential = Field(whole, name="u"), Field(whole, name="potential")
        normal = engd.normal(square.boundary)
        problem = Problem(
            flow=Residual(u.diff(t) - laplacian(potential, x, y), whole),
            potential=Residual(potential - u**3 + u + self.width**2 * laplacian(u, x, y), whole),
            angle=Residual(normal[0] * u.diff(x) + normal[1] * u.diff(y), walls),
            flux=Residual(normal[0] * potential.diff(x) + normal[1] * potential.diff(y), walls),
            start=Residual(u.at(t=0) - self.first(x, y), square),
        )
        return problem, u

    def by_cosines(self, modes, steps):
        """Return u(x, y) at the end, by ETDRK4 on so many cosines along each side."""
        places, wavenumbers = (np.arange(modes) + 0.5) / modes, pi * np.arange(modes)
        squares = wavenumbers[:, None] ** 2 + wavenumbers**2

        def nonlinear(series):
            values = idctn(series, norm="ortho")
            return -squares * dctn(values * values * values - 2 * values, norm="ortho")

        # The part −Δu of the nonlinear term is moved to the linear one, which makes long steps stable.
        step = etdrk4_step(-squares - self.width**2 * squares**2, nonlinear, self.end / steps)
        series = dctn(self.first(places[:, None], places), norm="ortho")
        for _ in range(steps):
            series = step(series)

        def values(x, y):
            norms = np.sqrt(np.where(wavenumbers, 2, 1) / modes)
            along, across = (norms * np.cos(np.outer(at, wavenumbers)) for at in (x, y))
            return (along @ series * across).sum(axis=1)

        return values
