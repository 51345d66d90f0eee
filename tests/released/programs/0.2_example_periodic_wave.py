"""Advection around a periodic interval."""

import numpy as np

import engd_np as engd

line, time = engd.Box(x=(0, 1)), engd.Box(t=(0, 1))
x, t = (line * time).coordinates
u = engd.Field(line * time, name="u")

problem = engd.Problem(
    pde=engd.Residual(u.diff(t) + u.diff(x), line * time),
    periodic=engd.Residual(u.at(x=0) - u.at(x=1), time),
    start=engd.Residual(u - np.sin(2 * np.pi * x), line * time.face(t=0)),
)
solution = engd.solve(problem, tol=1e-10)
print(solution)
axes = solution.plot(u)

# Above is examples/periodic_wave.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("u", x=0.75, t=0.5), 1, rtol=1e-9, atol=0)
