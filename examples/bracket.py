"""Steady heat in an L-shaped bracket with a hole through which heat enters."""

import numpy as np

import engd_np as engd

outline = engd.Polygon(x=[0, 1, 1, 0.5, 0.5, 0], y=[0, 0, 0.5, 0.5, 1, 1])
hole = engd.Ball(1 / 8, x=0.25, y=0.5)
bracket = outline - hole
x, y = bracket.coordinates
r = np.hypot(x - 0.25, y - 0.5)
T = engd.Field(bracket, name="T")

problem = engd.Problem(
    pde=engd.Residual(engd.laplacian(T, x, y) - 0.1 / r**3, bracket),
    outside=engd.Residual(T - 0.1 / r, outline.boundary),
    hole=engd.Residual(engd.normal_derivative(T, hole.boundary, of=bracket) - 6.4, hole.boundary),
)
solution = engd.solve(problem, tol=1e-6)
print(solution)
axes = solution.plot(T)
