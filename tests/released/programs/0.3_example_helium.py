"""Variational Monte Carlo for the ground state of helium, whose energy is −2.903724 hartree.

The trial function is ψ = exp(−2s + u/(2 + u) + P), in Hylleraas's coordinates s = r₁ + r₂, t = r₁ − r₂ and u = r₁₂.
It has both cusps, and P is a polynomial in bounded forms of those coordinates.
"""

import autograd.numpy as np
import matplotlib.pyplot as plt
import numpy

import engd_np as engd

POWERS = [(a, b, c) for a in range(5) for b in (0, 2, 4) for c in range(5) if 2 <= a + b + c <= 4]
WALKERS = 4000


def terms(electrons):
    """Return the fixed part of log ψ, and then each monomial of P."""
    first, second = numpy.sqrt((electrons**2).sum(axis=1))
    s, t, u = first + second, first - second, numpy.sqrt(((electrons[0] - electrons[1]) ** 2).sum(axis=0))
    bounded = [numpy.vander(part, 5, increasing=True).T for part in (s / (4 + s), t / (4 + s), u / (4 + u))]
    return numpy.array([u / (2 + u) - 2 * s, *(bounded[0][a] * bounded[1][b] * bounded[2][c] for a, b, c in POWERS)])


def log_psi(theta, values):
    return values[0] + np.dot(theta, values[1:])


def local_energies(theta, electrons, step=1e-4):
    """Return Hψ/ψ, with the derivatives of log ψ as central differences."""
    here, kinetic = log_psi(theta, terms(electrons)), 0.0
    for shift in step * numpy.eye(6).reshape(6, 2, 3, 1):
        ahead, behind = log_psi(theta, terms(electrons + shift)), log_psi(theta, terms(electrons - shift))
        kinetic -= ((ahead - 2 * here + behind) / step**2 + ((ahead - behind) / (2 * step)) ** 2) / 2
    attraction = (2 / numpy.linalg.norm(electrons, axis=1)).sum(axis=0)
    return kinetic - attraction + 1 / numpy.linalg.norm(electrons[0] - electrons[1], axis=0)


walkers = numpy.random.default_rng(0).normal(0, 0.6, (2, 3, WALKERS))


def sampler(theta, rng):
    """Move the walkers by Metropolis's rule, so that they follow ψ²."""
    here = log_psi(theta, terms(walkers))
    for _ in range(10):
        proposed = walkers + rng.normal(0, 0.3, walkers.shape)
        there = log_psi(theta, terms(proposed))
        is_accepted = numpy.log(rng.random(WALKERS)) < 2 * (there - here)
        walkers[..., is_accepted], here[is_accepted] = proposed[..., is_accepted], there[is_accepted]
    return {"terms": terms(walkers), "log_psi": here, "energies": local_energies(theta, walkers)}


def change_of_log_psi(theta, batch):
    change = log_psi(theta, batch["terms"]) - batch["log_psi"]
    return change - np.mean(change)


def energy(change, batch):
    """Its slope is that of the energy, and its curvature the metric of stochastic reconfiguration."""
    return np.mean(batch["energies"] * (1 + 2 * change) + 2 * change**2)


solution = engd.minimize(energy, change_of_log_psi, numpy.zeros(len(POWERS)), sampler=sampler, max_iterations=1000)
print(solution)

_, axes = plt.subplots(layout="constrained")
axes.plot(solution.history["energy"], ".", markersize=2, label="on each batch")
axes.axhline(-2.903724, color="black", linewidth=0.8, label="exact")
axes.set(xlabel="step", ylabel="energy in hartree", ylim=(-2.915, -2.89))
axes.legend()

assert solution.success
