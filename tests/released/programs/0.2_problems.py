"""The code blocks of problems.md, as released in 0.2."""

import numpy as np
import engd_np as engd
from engd_np import Box, Energy, Field, Parameter, Points, Problem, Residual, integral, laplacian, normal_derivative

square = Box(x=(0, 1), y=(0, 1))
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


disk, time = engd.Ball(1, x=0, y=0), Box(t=(0, 2))
(t,) = time.coordinates
v = Field(disk * time)
wave = Problem(
    Residual(v.diff(t, t) - laplacian(v, x, y), disk * time),
    Residual(v, disk.boundary * time),
    Residual(v - (1 - x**2 - y**2) ** 3, disk * time.face(t=0)),
    Residual(v.diff(t), disk * time.face(t=0)),
)


hole = engd.Ball(0.2, x=0.5, y=0.5)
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


line = Box(x=(0, 1))
w = Field(line)
cantilever = Problem(
    Energy(w.diff(x, x) ** 2 / 2, line),
    Energy(-3 * w, Points(x=1)),
    Residual(w.at(x=0)),
    Residual(w.diff(x).at(x=0)),
)
assert abs(engd.solve(cantilever)(w, x=1) - 1) < 1e-7


psi, level = Field(line), Parameter(4)
condensate = Problem(
    Residual(psi.diff(x, x) / 2 + (level - 0.01 * psi**2) * psi, line),
    Residual(psi, line.boundary),
    Residual(integral(psi**2, line) - 1),
)
assert abs(engd.solve(condensate)(level) - np.pi**2 / 2 - 0.015) < 1e-5  # to first order in 0.01


xs = np.linspace(0, 1, 40)
data = np.exp(-2 * xs) + np.random.default_rng(0).normal(0, 0.01, 40)
c, k = Field(line), Parameter(1, positive=True)
fit = engd.solve(Problem(Residual(c.diff(x) + k * c, line), Residual(c - data, Points(x=xs))))
assert abs(fit(k) - 2) < 3 * fit.std(k)
band, of_half_life = fit.std(c, x=xs), fit.std(np.log(2) / k)
