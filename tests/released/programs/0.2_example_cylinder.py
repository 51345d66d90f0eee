"""Steady flow past a cylinder in a channel at Re = 20, and its drag (Schäfer and Turek's case 2D-1)."""

import numpy as np

import engd_np as engd

channel, disk, viscosity = engd.Box(x=(0, 2.2), y=(0, 0.41)), engd.Ball(0.05, x=0.2, y=0.2), 1e-3
fluid = channel - disk
x, y = fluid.coordinates
u, p = engd.Field(fluid, shape=(2,), name="u"), engd.Field(fluid, name="p")
inlet, outlet = channel.face(x=0), channel.face(x=2.2)
stress = viscosity * engd.grad(u, x, y) - p * engd.tensor(np.eye(2))

problem = engd.Problem(
    momentum=engd.Residual(engd.grad(u, x, y) @ u - engd.div(stress, x, y), fluid),
    mass=engd.Residual(engd.div(u, x, y), fluid),
    inflow=engd.Residual(u - engd.tensor([1.2 * y * (0.41 - y) / 0.41**2, 0]), inlet),
    walls=engd.Residual(u, fluid.boundary - inlet - outlet),
    outflow=engd.Residual(stress @ engd.normal(outlet), outlet),
)
solution = engd.solve(problem, tol=1e-4)
drag, lift = solution(500 * engd.integral(stress @ engd.normal(disk.boundary), disk.boundary))
print(solution.message, f"\ndrag coefficient {drag:.5f}, lift coefficient {lift:.5f}")
axes = solution.plot(np.hypot(*u), cells=True)
axes.set(title="speed", xlim=(0, 0.7), aspect="equal")

# Above is examples/cylinder.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(drag, 5.57953523384, rtol=1e-6, atol=0)
