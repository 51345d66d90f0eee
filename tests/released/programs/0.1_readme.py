"""The code blocks of README.md, as released in 0.1."""

import numpy as np
import engd_np as engd

square = engd.Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates
u = engd.Field(square)
f = 2 * np.pi**2 * np.sin(np.pi * x) * np.sin(np.pi * y)

problem = engd.Problem(
    pde=engd.Residual(engd.laplacian(u, x, y) + f, square),
    wall=engd.Residual(u, square.boundary),
)
solution = engd.solve(problem)
assert solution.success  # the equations hold on points that the solver never saw
assert abs(solution(u, x=0.5, y=0.5) - 1) < 1e-9
