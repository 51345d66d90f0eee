"""The code blocks of energies.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Ball, Box, Constraint, Energy, Field, Problem, Residual, grad, inside, integral, tensor

plate = Box(x=(-1, 1), y=(-1, 1))
x, y = plate.coordinates


body = plate - Ball(0.25, x=0, y=0)
v, poisson = Field(body, shape=(2,)), 0.3
strain = (grad(v, x, y) + grad(v, x, y).T) / 2
stress = (strain + poisson / (1 - poisson) * strain.trace() * tensor(np.eye(2))) / (1 + poisson)

ends = plate.face(x=-1) | plate.face(x=1)
pulled = engd.solve(Problem(Energy((stress @ strain).trace() / 2, body), Energy(-x * v[0], ends)))
peak, place = pulled.maximum(stress[0, 0])
print(f"{peak:.6f} ± {pulled.error(stress[0, 0], **place):.0e} at {place}")
assert 3.5 < peak < 3.7 and abs(abs(place["y"]) - 0.25) < 1e-9


u = Field(plate)
slope = grad(u, x, y)
conductivity = np.where(inside(Ball(0.5, x=0.1, y=0.2)), 100, 1)
electrodes = Residual(u, plate.face(x=-1)), Residual(u - 1, plate.face(x=1))
heat = engd.solve(Problem(Energy(conductivity * (slope @ slope) / 2, plate), *electrodes), tol=1e-7)
assert abs(heat(integral(u.diff(x), plate.face(x=1))) - 1.47360764) < 1e-7


floor = Constraint(u >= -0.2, plate)
sagging = engd.solve(Problem(Energy(slope @ slope / 2 + 3 * u, plate), Residual(u, plate.boundary), floor), tol=1e-3)
assert sagging.success and abs(sagging(u, x=0, y=0) + 0.2) < 1e-5


w = Field(plate, shape=(2,))
F = tensor(np.eye(2)) + grad(w, x, y)
rubber = Energy((F.T @ F).trace() / 2 - np.log(np.linalg.det(F)) + np.log(np.linalg.det(F)) ** 2, plate)
stretched = Problem(rubber, Residual(w, plate.face(x=-1)), Residual(w - tensor([1, 0]), plate.face(x=1)))
assert engd.solve(stretched, tol=1e-3).success
