"""An inverse problem: the conductivity of a heated plate, from 300 noisy thermometers."""

import numpy as np

import engd_np as engd

plate = engd.Box(x=(0, 1), y=(0, 1))
x, y = plate.coordinates
T, k = engd.Field(plate, name="T"), engd.Field(plate, name="k")


def physics(conductivity):
    heat = engd.Residual(engd.div(conductivity * engd.grad(T, x, y), x, y) + 10, plate)
    return {"heat": heat, "walls": engd.Residual(T, plate.boundary)}


truth = 1 + np.exp(-20 * ((x - 0.3) ** 2 + (y - 0.7) ** 2))
rng = np.random.default_rng(0)
sensors = engd.Points(x=rng.uniform(size=300), y=rng.uniform(size=300))
readings = engd.solve(engd.Problem(**physics(truth)), tol=1e-6)(T, sensors) + rng.normal(0, 0.002, 300)

solution = engd.solve(engd.Problem(**physics(k), readings=engd.Residual(T - readings, sensors)))
print(solution)

xs = np.linspace(0, 1, 100)
found, band = solution(k, x=xs, y=0.7), 2 * solution.std(k, x=xs, y=0.7)
axes = solution.plot(k, y=0.7)
axes.fill_between(xs, found - band, found + band, alpha=0.3, label="two standard errors")
axes.plot(xs, solution(truth, x=xs, y=0.7), "k--", label="the truth")
axes.legend()

assert solution.success
