"""The code blocks of results.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Ball, Box, Field, Problem, Residual, grad, integral, laplacian

square, hole, span = Box(x=(0, 1), y=(0, 1)), Ball(0.2, x=0.5, y=0.5), Box(t=(0, 0.2))
plate, left = square - hole, square.face(x=0)
(x, y), (t,) = plate.coordinates, span.coordinates
T = Field(plate * span, name="T")

insulated = plate.boundary - left
problem = Problem(
    heat=Residual(T.diff(t) - laplacian(T, x, y), plate * span),
    heater=Residual(T - np.sin(5 * np.pi * t) ** 4, left * span),
    walls=Residual(engd.normal_derivative(T, insulated), insulated * span),
    start=Residual(T, plate * span.face(t=0)),
)
solution = engd.solve(problem, tol=1e-4)
flux = -grad(T, x, y)


along_top = solution(T, x=np.linspace(0, 1, 50), y=1, t=0.1)
assert solution(flux, x=[0.1, 0.2, 0.3], y=0.9, t=0.1).shape == (3, 2)
stored = solution(integral(T, plate), t=0.2)
assert np.isnan(solution("T", x=0.5, y=0.5, t=0.1))  # in the hole


hottest, place = solution.maximum(T, x=1)
assert abs(solution(T, **place) - hottest) < 1e-12 and np.isclose(place["t"], 0.2)

near_hole = np.where(engd.inside(Ball(0.25, x=0.5, y=0.5)), np.hypot(*flux), 0)
steepest, place = solution.maximum(near_hole, t=0.1)
assert solution.error(near_hole, **place) < 1e-3 * steepest


import matplotlib.pyplot as plt

figure, (first, second, axes) = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
solution.plot(T, t=0.1, y=0.6, ax=first)
solution.plot(T, t=0.1, cells=True, ax=second)
solution.plot(flux, t=0.1, ax=axes)


film = solution.animate(T, t=np.linspace(0, 0.2, 9))
film.save("plate.gif", writer="pillow")


solution.export("plate.vtu", temperature=T, flux=flux, t=0.1)
solution.export("plate.xdmf", t=np.linspace(0, 0.2, 5))  # all fields

import meshio

mesh = meshio.read("plate.vtu")
assert np.allclose(mesh.point_data["temperature"], solution(T, x=mesh.points[:, 0], y=mesh.points[:, 1], t=0.1))


data = solution.to_xarray({"T": T, "flux": flux, "stored": integral(T, plate)}, t=[0.1, 0.2], x=np.linspace(0, 1, 21))
assert data["flux"].dims == ("t", "x", "y", "flux_component") and data["stored"].dims == ("t",)
data["stored"].to_dataframe().to_csv("stored.csv")


solution.save("plate.npz")
assert engd.load("plate.npz")("T", x=0.1, y=0.1, t=0.1) == solution(T, x=0.1, y=0.1, t=0.1)
assert engd.load("plate.npz", problem)(flux, x=0.1, y=0.1, t=0.1).shape == (2,)
