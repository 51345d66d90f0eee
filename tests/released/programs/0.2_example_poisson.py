"""Poisson's equation on the unit square."""

import numpy as np

import engd_np as engd

square = engd.Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates
u = engd.Field(square, name="u")
f = 2 * np.pi**2 * np.sin(np.pi * x) * np.sin(np.pi * y)

problem = engd.Problem(
    pde=engd.Residual(engd.laplacian(u, x, y) + f, square),
    wall=engd.Residual(u, square.boundary),
)
solution = engd.solve(problem)
print(solution)
axes = solution.plot(u)

# Above is examples/poisson.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("u", x=0.5, y=0.5), 1, rtol=1e-13, atol=0)
