"""Steady flow past a cylinder in a channel at Re = 20, and its drag (Schäfer and Turek's case 2D-1)."""

import numpy as np

import engd_np as engd

channel, disk, viscosity = engd.Box(x=(0, 2.2), y=(0, 0.41)), engd.Ball(0.05, x=0.2, y=0.2), 1e-3
fluid = channel - disk
x, y = fluid.coordinates
u, v, p = (engd.Field(fluid, name=name) for name in "uvp")
inlet, outlet = channel.face(x=0), channel.face(x=2.2)

problem = engd.Problem(
    along=engd.Residual(u * u.diff(x) + v * u.diff(y) + p.diff(x) - viscosity * engd.laplacian(u, x, y), fluid),
    across=engd.Residual(u * v.diff(x) + v * v.diff(y) + p.diff(y) - viscosity * engd.laplacian(v, x, y), fluid),
    mass=engd.Residual(u.diff(x) + v.diff(y), fluid),
    inflow=engd.Residual(u - 1.2 * y * (0.41 - y) / 0.41**2, inlet),
    wall_u=engd.Residual(u, fluid.boundary - inlet - outlet),
    wall_v=engd.Residual(v, fluid.boundary - outlet),
    outflow_u=engd.Residual(viscosity * u.diff(x) - p, outlet),
    outflow_v=engd.Residual(v.diff(x), outlet),
)
solution = engd.solve(problem, tol=1e-4)
traction = viscosity * engd.normal_derivative(u, disk.boundary) - p * engd.normal(disk.boundary)[0]
drag = solution(500 * engd.integral(traction, disk.boundary))
print(solution.message, f"\ndrag coefficient {drag:.5f}")
axes = solution.plot(np.hypot(u, v), cells=True)
axes.set(title="speed", xlim=(0, 0.7), aspect="equal")
