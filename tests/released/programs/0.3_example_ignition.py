"""A reacting slab ignites and is extinguished at different loads: a branch with two folds."""

import numpy as np

import engd_np as engd

slab = engd.Box(x=(0, 1))
(x,) = slab.coordinates
u, load = engd.Field(slab, name="u"), engd.Constant(1.0, name="load")

problem = engd.Problem(
    heat=engd.Residual(u.diff(x, x) + load * np.exp(u / (1 + u / 5)), slab),
    walls=engd.Residual(u, slab.boundary),
)
branch = engd.follow(problem, load, to=5)
solution = branch.folds[0]
print(branch)
axes = branch.plot(u, x=0.5)

assert solution.success
