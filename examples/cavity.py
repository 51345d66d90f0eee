"""The driven cavity at Re = 100. The lid's speed jumps at its corners, and the cells close in on them."""

import engd_np as engd

box = engd.Box(x=(0, 1), y=(0, 1))
x, y = box.coordinates
u, v, p = (engd.Field(box, name=name) for name in "uvp")
lid = box.face(y=1)

problem = engd.Problem(
    along=engd.Residual(u * u.diff(x) + v * u.diff(y) + p.diff(x) - engd.laplacian(u, x, y) / 100, box),
    across=engd.Residual(u * v.diff(x) + v * v.diff(y) + p.diff(y) - engd.laplacian(v, x, y) / 100, box),
    mass=engd.Residual(u.diff(x) + v.diff(y), box),
    lid=engd.Residual(u - 1, lid),
    wall_u=engd.Residual(u, box.boundary - lid),
    wall_v=engd.Residual(v, box.boundary),
    level=engd.Residual(p.at(x=0.5, y=0.5)),
)
solution = engd.solve(problem, tol=1e-4)
print(solution)
axes = solution.plot(engd.tensor([u, v]), cells=True)
axes.set(title="speed")
