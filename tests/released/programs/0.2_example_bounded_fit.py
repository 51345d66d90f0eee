"""A curve fit with bounds: four spectral lines, none of which may be negative. The third is absent."""

import autograd.numpy as np
import matplotlib.pyplot as plt
from numpy.random import default_rng

import engd_np as engd

wavelengths, listed = np.linspace(400, 700, 300), np.array([450.0, 520, 560, 610])


def spectrum(p):
    return np.exp(-(((wavelengths[:, None] - listed - p["shift"]) / p["width"]) ** 2)) @ p["heights"] + p["floor"]


truth = {"heights": np.array([900, 400, 0, 650]), "shift": 3, "width": 18, "floor": 100}
counts = spectrum(truth) + default_rng(3).normal(0, 25, 300)

start = {"heights": [100] * 4, "shift": 0, "width": 10, "floor": 0}
low, high = {"heights": 0, "shift": -10, "width": 1}, {"shift": 10}
solution = engd.least_squares(lambda p: spectrum(p) - counts, start, bounds=(low, high))
print(solution, solution.x["heights"], sep="\n")

_, axes = plt.subplots(layout="constrained")
axes.plot(wavelengths, counts, ".", markersize=3)
axes.plot(wavelengths, spectrum(solution.x))
axes.set(xlabel="wavelength (nm)", ylabel="counts")

# Above is examples/bounded_fit.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.allclose(solution.x["heights"], [900, 400, 0, 650], rtol=0.03, atol=0)
