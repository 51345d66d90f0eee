"""A rigid cylinder is pressed into a steel block, in plane strain and in millimetres. Hertz gave the pressure."""

import matplotlib.pyplot as plt
import numpy as np

import engd_np as engd

block, radius, force, young, poisson = engd.Box(x=(-20, 20), y=(-20, 0)), 50, 1000, 2.1e5, 0.3
x, y = block.coordinates
u, depth = engd.Field(block, shape=(2,), name="u"), engd.Parameter(0, name="depth")
strain = (engd.grad(u, x, y) + engd.grad(u, x, y).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - 2 * poisson) * strain.trace() * engd.tensor(np.eye(2)))

problem = engd.Problem(
    stored=engd.Energy((stress @ strain).trace() / 2, block),
    work=engd.Energy(-force * depth, engd.Points(x=0, y=0)),
    held=engd.Residual(u, block.face(y=-20)),
    contact=engd.Constraint(u[1] <= x**2 / (2 * radius) - depth, block.face(y=0)),
)
solution = engd.solve(problem)
print(solution)

half_width = np.sqrt(4 * force * radius * (1 - poisson**2) / (np.pi * young))
places = np.linspace(-1.5, 1.5, 301) * half_width
pressure = solution(-stress[1, 1], x=places, y=0)
hertz = 2 * force / (np.pi * half_width) * np.sqrt(np.maximum(1 - (places / half_width) ** 2, 0))

_, axes = plt.subplots(layout="constrained")
axes.plot(places, pressure, label="solution")
axes.plot(places[::10], hertz[::10], "k.", label="Hertz")
axes.set(xlabel="x in mm", ylabel="contact pressure in MPa")
axes.legend()

assert solution.success
