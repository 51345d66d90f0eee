"""A steel bracket with a bolt hole, in millimetres. It is held at one end, and pulled at its top with 1 MPa."""

import numpy as np

import engd_np as engd

base, upright = engd.Box(x=(0, 60), y=(0, 40), z=(0, 10)), engd.Box(x=(50, 60), y=(0, 40), z=(0, 50))
bracket = (base | upright) - engd.Ball(5, x=25, y=20) * engd.Box(z=(-1, 11))
x, y, z = bracket.coordinates
u, young, poisson = engd.Field(bracket, shape=(3,), name="u"), 2.1e5, 0.3
strain = (engd.grad(u, x, y, z) + engd.grad(u, x, y, z).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - 2 * poisson) * strain.trace() * engd.tensor(np.eye(3)))
top = upright.face(z=50)

problem = engd.Problem(
    stored=engd.Energy((stress @ strain).trace() / 2, bracket),
    work=engd.Energy(-u[0], top),
    held=engd.Residual(u, base.face(x=0)),
)
solution = engd.solve(problem)
sway = solution(engd.integral(u[0], top)) / 400
print(solution, f"\nthe top sways by {sway:.4f} mm")

von_mises = np.sqrt(1.5 * (stress @ stress).trace() - 0.5 * stress.trace() ** 2)
at_hole = np.where(engd.inside(engd.Ball(8, x=25, y=20)), von_mises, 0)
peak, place = solution.maximum(at_hole)
print(f"the greatest stress at the hole is {peak:.0f} ± {solution.error(at_hole, **place):.0f} MPa, at {place}")

axes = solution.plot(von_mises)
axes.set(title="von Mises stress in MPa")
axes.view_init(azim=-125)

assert solution.success
