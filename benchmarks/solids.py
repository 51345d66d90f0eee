"""Parts and materials with a known number each. Those are from curved finite elements of high order."""

from typing import Any, NamedTuple

import numpy as np

from engd_np import Ball, Box, Energy, Field, Problem, Residual, grad, inside, integral


class Part(NamedTuple):
    problem: Problem
    quantity: Any
    value: float

    def error(self, solution):
        return abs(solution(self.quantity) / self.value - 1)


def bracket(is_drilled=False):
    """A steel bracket in millimetres, which is pulled at its top. The quantity is the mean sway there."""
    base, upright = Box(x=(0, 60), y=(0, 40), z=(0, 10)), Box(x=(50, 60), y=(0, 40), z=(0, 50))
    solid, top = base | upright, upright.face(z=50)
    if is_drilled:
        solid = solid - Ball(5, x=25, y=20) * Box(z=(-1, 11))
    u = Field(solid, shape=(3,))
    strain = (grad(u, *base.coordinates) + grad(u, *base.coordinates).T) / 2
    stored = Energy(2.1e5 / 2.6 * ((strain @ strain).trace() + 0.75 * strain.trace() ** 2), solid)
    problem = Problem(stored, Energy(-u[0], top), Residual(u, base.face(x=0)))
    return Part(problem, integral(u[0], top) / 400, 0.08120 if is_drilled else 0.07580)


def inclusion():
    """A plate with a disk that conducts a hundred times better. The quantity is the current through it."""
    plate = Box(x=(-1, 1), y=(-1, 1))
    (x, y), u = plate.coordinates, Field(plate)
    conductivity, slope = np.where(inside(Ball(0.5, x=0.1, y=0.2)), 100, 1), grad(u, x, y)
    ends = Residual(u, plate.face(x=-1)), Residual(u - 1, plate.face(x=1))
    problem = Problem(Energy(conductivity * (slope @ slope) / 2, plate), *ends)
    return Part(problem, integral(u.diff(x), plate.face(x=1)), 1.4736076418)
