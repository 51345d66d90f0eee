"""The code blocks of README.md, as released in 0.3."""

import numpy as np
import engd_np as engd

square = engd.Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates
u = engd.Field(square, hidden=(64,))  # a network; without hidden=, polynomials on cells
load = 2 * np.pi**2 * np.sin(np.pi * x) * np.sin(np.pi * y)
problem = engd.Problem(engd.Residual(engd.laplacian(u, x, y) + load, square), engd.Residual(u, square.boundary))

solution = engd.solve(problem)
print(solution)  # the residuals, the estimated error and a verdict
assert solution.success and abs(solution(u, x=0.5, y=0.5) - 1) < 1e-9


time, ring = engd.Box(t=(0, 1)), engd.Box(x=(0, 2 * np.pi))
t, x = (time * ring).coordinates
u = engd.Field(time * ring, name="u")
u1, u2, u3, u4 = (u.diff(*[x] * order) for order in (1, 2, 3, 4))

problem = engd.Problem(
    engd.Residual(u.diff(t) + 100 * (u * u1 / 16 + u2 / 16**2 + u4 / 16**4), time * ring),
    engd.Residual(u - np.cos(x) * (1 + np.sin(x)), time.face(t=0) * ring),
    *(engd.Residual(e.at(x=0) - e.at(x=2 * np.pi), time) for e in (u, u1, u2, u3)),
)
solution = engd.solve(problem)
assert solution.success and solution.error() < 1e-4  # estimated without the true solution
axes = solution.plot(u)
