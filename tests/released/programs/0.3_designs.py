"""The code blocks of designs.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Box, Constant, Field, Problem, Residual, integral

line = Box(x=(0, 1))
(x,) = line.coordinates
u, load = Field(line, name="u"), Constant(1.0, name="load")
slab = Problem(Residual(u.diff(x, x) + load * np.exp(u), line), Residual(u, line.boundary))

solution = engd.solve(slab, constants={load: 2})
assert solution(load) == 2
slope = solution.derivative(integral(u, line), load)
profile = solution.derivative(u, load, x=np.linspace(0, 1, 50))


branch = engd.follow(slab, load, to=4)
(fold,) = branch.folds
assert abs(fold(load) - 3.513830719) < 1e-8
branch.plot(u, x=0.5)


knobs = Box(k=(1, 2), q=(0, 1))
k, q = knobs.coordinates
v = Field(line * knobs)
family = engd.solve(Problem(Residual(k * v.diff(x, x) + 1 + q, line * knobs), Residual(v, line.boundary * knobs)))

assert abs(family(v.diff(k), x=0.5, k=1.5, q=0.5) + 1 / 12) < 1e-10
mean = integral(v, knobs)  # the knobs' volume is 1
variance = family(integral((v - mean) ** 2, knobs), x=0.5)


temperature, w = solution(u, x=x), Field(line)
bending = engd.solve(Problem(Residual(w.diff(x, x) - temperature.diff(x, x), line), Residual(w, line.boundary)))
assert abs(bending(w, x=0.5) - solution(u, x=0.5)) < 1e-9
