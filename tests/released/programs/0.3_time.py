"""The code blocks of time.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Ball, Box, Field, Problem, Residual

time = Box(t=(0, 1e11))
(t,) = time.coordinates
a, b, c = (Field(time, name=name) for name in "abc")
robertson = Problem(
    Residual(a.diff(t) + 0.04 * a - 1e4 * b * c, time),
    Residual(c.diff(t) - 3e7 * b**2, time),
    Residual((a + b + c).diff(t), time),
    *(Residual(e.at(t=0)) for e in (a - 1, b, c)),
)
solution = engd.solve(robertson)
assert solution.route == "windows"
assert abs(solution(b, t=1e11) / 8.333360770334713e-14 - 1) < 1e-10


disk, span = Ball(1, x=0, y=0), Box(t=(0, 2))
x, y = disk.coordinates
v = Field(disk * span)
drum = Problem(
    Residual(v.diff(t, t) - engd.laplacian(v, x, y), disk * span),
    Residual(v, disk.boundary * span),
    Residual(v - (1 - x**2 - y**2) ** 3, disk * span.face(t=0)),
    Residual(v.diff(t), disk * span.face(t=0)),
)


from scipy.special import erf

line, later = Box(x=(0, 1)), Box(t=(1, 4))
heat, s, latent = Field(line * later), Field(later), 2 / (np.sqrt(np.pi) * np.exp(0.25) * erf(0.5))
rate = heat.diff(t) - x * s.diff(t) / s * heat.diff(x)

stefan = Problem(
    Residual(rate - heat.diff(x, x) / s**2, line * later),
    Residual(heat - (1 - x), line.boundary * later),
    Residual(latent * s.diff(t) + heat.diff(x).at(x=1) / s, later),
    Residual(heat - 1 + erf(x / 2) / erf(0.5), line * later.face(t=1)),
    Residual(s.at(t=1) - 1),
)
assert abs(engd.solve(stefan)(s, t=4) - 2) < 1e-9  # Neumann's solution has s = √t


u = Field(span)
burst = engd.solve(Problem(Residual(u.diff(t) - u**2, span), Residual(u.at(t=0) - 1)))
assert "blows up at t = 1," in burst.message
assert np.allclose(burst(u, t=[0.999, 1.5]), [1000, np.nan], equal_nan=True)
