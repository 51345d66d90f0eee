"""The code blocks of problems.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Points, Problem, Residual
from engd_np import div, grad, integral, laplacian, normal, normal_derivative, tensor

line, square = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates


u = Field(square)
left, right, top = square.face(x=0), square.face(x=1), square.face(y=1)

dirichlet = Residual(u - np.sin(y), left)
neumann = Residual(normal_derivative(u, top) - 2, top)
robin = Residual(normal_derivative(u, right) + 5 * (u - 293), right)
elsewhere = Residual(u, square.boundary - top)
point_value = Residual(u.at(x=0.5, y=0.5) - 1)
mean_zero = Residual(integral(u, square))


periodic = [Residual(e.at(x=0) - e.at(x=1), Box(y=(0, 1))) for e in (u, u.diff(x))]


hole = Ball(0.2, x=0.5, y=0.5)
T = Field(square - hole)
heated = Residual(normal_derivative(T, hole.boundary, of=square - hole) - 1, hole.boundary)


glass, copper = Box(x=(0, 0.5)), Box(x=(0.5, 1))
a, b = Field(glass), Field(copper)
layers = Problem(
    Residual(a.diff(x, x), glass),
    Residual(b.diff(x, x), copper),
    Residual(a.at(x=0) - 293),
    Residual(400 * b.diff(x).at(x=1) - 200),
    Residual(a - b, glass.face(x=0.5)),
    Residual(1.38 * a.diff(x) - 400 * b.diff(x), glass.face(x=0.5)),
)
assert abs(engd.solve(layers)(b, x=1) - (293 + 100 / 1.38 + 0.25)) < 1e-6


w = Field(line)
cantilever = Problem(
    Energy(w.diff(x, x) ** 2 / 2, line),
    Energy(-3 * w, Points(x=1)),
    Residual(w.at(x=0)),
    Residual(w.diff(x).at(x=0)),
)
assert abs(engd.solve(cantilever)(w, x=1) - 1) < 1e-7


import shapely

half = engd.Ellipsoid((2, 1), x=0, y=0) & Box(x=(0, 2), y=(-1, 1))
straight = half.boundary & Box(x=(-1, 0), y=(-1, 1))
w = Field(half)
torsion = Problem(
    Residual(laplacian(w, x, y) + 2, half),
    Residual(w, half.boundary - straight),
    Residual(normal_derivative(w, straight), straight),
)
twisted = engd.solve(torsion)
assert abs(twisted(w, x=0, y=0) - 0.8) < 1e-10

drilled = Box(x=(0, 1), y=(0, 1), z=(0, 1)) - hole * Box(z=(-1, 2))
frame = engd.Polygon.from_shapely(shapely.box(0, 0, 3, 2) - shapely.box(1, 0.5, 2, 1.5))
assert np.isclose(twisted(integral(1, frame)), 5)


u, young, poisson = Field(square, shape=(2,)), 2e11, 0.3
strain = (grad(u, x, y) + grad(u, x, y).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - poisson) * strain.trace() * tensor(np.eye(2)))
rollers = square.face(x=0) | square.face(y=0)
outside = square.boundary - rollers

pressed = Problem(
    Residual(div(stress, x, y), square),
    Residual(stress @ normal(outside) + 1e6 * tensor(normal(outside)), outside),
    Residual(u @ normal(rollers), rollers),
    Residual(stress[0, 1], rollers),
)
assert np.allclose(engd.solve(pressed)(u, x=1, y=0.5), [-3.5e-6, -1.75e-6], rtol=1e-9, atol=0)

p = Field(square)
navier_stokes = Residual(grad(u, x, y) @ u + grad(p, x, y) - laplacian(u, x, y) / 100, square)


wave, k = Field(line, dtype=complex), 20 + 1j
outgoing = Problem(
    Residual(wave.diff(x, x) + k**2 * wave, line),
    Residual(wave.at(x=0) - 1),
    Residual((wave.diff(x) - 1j * k * wave).at(x=1)),
)
assert abs(engd.solve(outgoing)(wave, x=1) - np.exp(1j * k)) < 1e-10


from scipy.interpolate import CubicSpline

table = CubicSpline([300, 400, 600, 800, 1200], [14.9, 16.6, 19.8, 22.6, 28.0])
T = Field(line)
flux = -engd.known(table, T) * T.diff(x)
wall = Problem(Residual(flux.diff(x), line), Residual(T.at(x=0) - 1100), Residual(T.at(x=1) - 300))
assert abs(engd.solve(wall)(flux, x=0.5) / table.integrate(300, 1100) - 1) < 1e-8


past = Box(z=(0, x))
(z,) = past.coordinates
v = Field(line)
renewal = Problem(Residual(v - 1 - integral((x - z) * v.at(x=z), past), line))
assert abs(engd.solve(renewal)(v, x=1) - np.cosh(1)) < 1e-12


from scipy.special import erf


def d(e):
    """Return the derivative in r, for L = 1."""
    return (1 - x) ** 2 * e.diff(x)


r, f = x / (1 - x), Field(line)
decay = Problem(Residual(d(d(f)) + 2 * r * d(f), line), Residual(f.at(x=0) - 1), Residual(f.at(x=1)))
assert abs(engd.solve(decay)(f, x=0.5) - (1 - erf(1))) < 1e-10  # at r = 1
