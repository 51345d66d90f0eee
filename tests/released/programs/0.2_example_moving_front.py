"""A viscous shock that crosses an interval. The cells follow it, and merge behind it."""

import numpy as np

import engd_np as engd

box, viscosity = engd.Box(x=(0, 1), t=(0, 1.5)), 0.005
x, t = box.coordinates
u = engd.Field(box, name="u")

problem = engd.Problem(
    pde=engd.Residual(u.diff(t) + u * u.diff(x) - viscosity * u.diff(x, x), box),
    given=engd.Residual(u - (1 - np.tanh((x - 0.1 - t / 2) / (4 * viscosity))) / 2, box.boundary - box.face(t=1.5)),
)
solution = engd.solve(problem, tol=1e-9)
print(solution)
axes = solution.plot(u, cells=True)
axes.collections[0].set_cmap("coolwarm")  # on which the cells show

# Above is examples/moving_front.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("u", x=0.6, t=1), 0.5, rtol=1e-7, atol=0)
