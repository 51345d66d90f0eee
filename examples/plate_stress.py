"""A quarter of a steel plate with a hole, pulled along x with 1 MPa, in plane stress."""

import numpy as np

import engd_np as engd

square, hole, young, poisson = engd.Box(x=(0, 0.4), y=(0, 0.4)), engd.Ball(0.1, x=0, y=0), 2e11, 0.3
plate = square - hole
x, y = plate.coordinates
u = engd.Field(plate, shape=(2,), name="u")
strain = (engd.grad(u, x, y) + engd.grad(u, x, y).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - poisson) * strain.trace() * engd.tensor(np.eye(2)))
mirrors, pulled = (square.face(x=0) | square.face(y=0)) - hole, square.face(x=0.4)
free = plate.boundary - mirrors - pulled

problem = engd.Problem(
    balance=engd.Residual(engd.div(stress, x, y), plate),
    load=engd.Residual(stress @ engd.normal(pulled) - engd.tensor([1e6, 0]), pulled),
    free=engd.Residual(stress @ engd.normal(free), free),
    held=engd.Residual(u @ engd.normal(mirrors), mirrors),
    sliding=engd.Residual(stress[0, 1], mirrors),
)
solution = engd.solve(problem, tol=1e-6)
von_mises = np.sqrt(1.5 * (stress @ stress).trace() - 0.5 * stress.trace() ** 2)
peak, place = solution.maximum(stress[0, 0])
print(solution.message, f"\nstress concentration {peak / 1e6:.4f} at {place}")
axes = solution.plot(von_mises / 1e6)
axes.set(title="von Mises stress in MPa")
