"""A classifier: a small network under the cross-entropy, on three noisy spiral arms."""

import autograd.numpy as np
import matplotlib.pyplot as plt
from autograd.scipy.special import logsumexp
from numpy.random import default_rng

import engd_np as engd

rng = default_rng(0)
labels, radii = np.arange(600) % 3, rng.uniform(0.1, 1, 600)
angles = 2 * np.pi * labels / 3 + 4 * radii + rng.normal(0, 0.5, 600)
points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def scores(p, points):
    return np.tanh(points @ p["hidden"] + p["bias"]) @ p["output"]


def model(p):
    """The weights are among its values, so that the functional can penalise them."""
    return np.concatenate([scores(p, points).ravel(), p["hidden"].ravel(), p["bias"], p["output"].ravel()])


def loss(values):
    logits, weights = values[:1800].reshape(600, 3), values[1800:]
    return np.sum(logsumexp(logits, axis=1) - logits[np.arange(600), labels]) + 0.05 * np.sum(weights**2)


start = {"hidden": rng.normal(size=(2, 12)), "bias": np.zeros(12), "output": rng.normal(0, 0.3, (12, 3))}
solution = engd.minimize(loss, model, start)
accuracy = np.mean(scores(solution.x, points).argmax(axis=1) == labels)
print(solution, f"It labels {accuracy:.1%} of the points as given.", sep="\n")

grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 300)] * 2), axis=-1)
_, axes = plt.subplots(layout="constrained")
axes.pcolormesh(*grid.T, scores(solution.x, grid).argmax(axis=-1).T, alpha=0.25)
axes.scatter(*points.T, c=labels, s=8, edgecolors="black", linewidths=0.2)
axes.set(xlabel="x", ylabel="y", aspect="equal")

# Above is examples/classifier.py, as released in 0.2. Below is what it must give.
assert solution.success
assert accuracy > 0.95
