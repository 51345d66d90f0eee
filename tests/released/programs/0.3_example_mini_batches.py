"""A network that learns a function from noisy mini-batches, none of which it sees twice."""

import autograd.numpy as np
import matplotlib.pyplot as plt
from numpy.random import default_rng

import engd_np as engd


def signal(x):
    return np.sin(6 * x) * np.exp(-(x**2))


def sampler(theta, rng):
    x = rng.uniform(-2, 2, 64)
    return x, signal(x) + rng.normal(0, 0.2, 64)


def network(p, x):
    return np.tanh(np.outer(x, p["slopes"]) + p["biases"]) @ p["output"]


def residual(p, batch):
    x, seen = batch
    return network(p, x) - seen


rng = default_rng(0)
start = {"slopes": rng.normal(0, 3, 20), "biases": rng.normal(0, 3, 20), "output": rng.normal(0, 0.1, 20)}
solution = engd.least_squares(residual, start, sampler=sampler, max_iterations=1000)
xs = np.linspace(-2, 2, 400)
error = np.std(network(solution.x, xs) - signal(xs))
print(solution, f"Its error is {error:.1g}, where each sample has a noise of 0.2.", sep="\n")

_, axes = plt.subplots(layout="constrained")
axes.plot(*sampler(solution.x, rng), ".", label="one batch")
axes.plot(xs, network(solution.x, xs), label="the network")
axes.set(xlabel="x")
axes.legend()

assert solution.success
