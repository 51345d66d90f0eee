"""Problems in tensors or complex numbers, each beside its form in real scalars.

Each gives its problem, its unknowns as one expression, and their error.
"""

import numpy as np

from engd_np import Box, Field, Problem, Residual, div, grad, laplacian, tensor

line, time = Box(x=(0, 1)), Box(t=(0, 1))
x, y, t = Box(x=(0, 1), y=(0, 1), t=(0, 1)).coordinates
XS, YS = np.array([0.2, 0.55, 0.8]), np.array([0.3, 0.9, 1.4])


def flow(u, v, p):
    """Kovasznay's at a Reynolds number of 10, and what is left of it in these fields."""
    rate = 5 - np.sqrt(25 + 4 * np.pi**2)
    decay = np.exp(rate * x)
    return (
        u - (1 - decay * np.cos(2 * np.pi * y)),
        v - rate / (2 * np.pi) * decay * np.sin(2 * np.pi * y),
        p - (1 - decay**2) / 2,
    )


patch = Box(x=(0, 0.5), y=(0, 0.25))


def navier_stokes(**options):
    u, p = Field(patch, shape=(2,), **options), Field(patch, **options)
    *wall, level = flow(*u, p)
    momentum = grad(u, x, y) @ u + grad(p, x, y) - laplacian(u, x, y) / 10
    terms = Residual(momentum, patch), Residual(div(u, x, y), patch), Residual(tensor(wall), patch.boundary)
    return Problem(*terms, Residual(level.at(x=0, y=0))), tensor([*u, p]), tensor(flow(*u, p))


def navier_stokes_in_scalars(**options):
    u, v, p = (Field(patch, **options) for _ in range(3))
    *wall, level = flow(u, v, p)
    momentum = [u * w.diff(x) + v * w.diff(y) + p.diff(s) - laplacian(w, x, y) / 10 for w, s in ((u, x), (v, y))]
    terms = [Residual(e, patch) for e in (*momentum, u.diff(x) + v.diff(y))] + [
        Residual(e, patch.boundary) for e in wall
    ]
    return Problem(*terms, Residual(level.at(x=0, y=0))), tensor([u, v, p]), tensor(flow(u, v, p))


def waves(**options):
    """In a lossy medium, leaving through one end."""
    u, k = Field(line, dtype=complex, **options), 6 + 0.5j
    ends = Residual(u.at(x=0) - 1), Residual((u.diff(x) - 1j * k * u).at(x=1))
    return Problem(Residual(u.diff(x, x) + k**2 * u, line), *ends), u, u - np.exp(1j * k * x)


def waves_in_scalars(**options):
    a, b = Field(line, **options), Field(line, **options)
    inside = a.diff(x, x) + 35.75 * a - 6 * b, b.diff(x, x) + 35.75 * b + 6 * a
    ends = a.at(x=0) - 1, b.at(x=0), (a.diff(x) + 0.5 * a + 6 * b).at(x=1), (b.diff(x) + 0.5 * b - 6 * a).at(x=1)
    u = a + 1j * b
    return Problem(*(Residual(e, line) for e in inside), *map(Residual, ends)), u, u - np.exp((6j - 0.5) * x)


def oscillator(**options):
    z = Field(time, dtype=complex, **options)
    return (
        Problem(Residual(z.diff(t) - 5j * abs(z) ** 2 * z, time), Residual(z.at(t=0) - 2j)),
        z,
        z - 2j * np.exp(20j * t),
    )


def oscillator_in_scalars(**options):
    a, b = Field(time, **options), Field(time, **options)
    inside, z = (a.diff(t) + 5 * (a**2 + b**2) * b, b.diff(t) - 5 * (a**2 + b**2) * a), a + 1j * b
    terms = *(Residual(e, time) for e in inside), Residual(a.at(t=0)), Residual(b.at(t=0) - 2)
    return Problem(*terms), z, z - 2j * np.exp(20j * t)


PAIRS = {
    "navier-stokes": (navier_stokes, navier_stokes_in_scalars, {"x": XS / 2, "y": YS / 6}),
    "waves": (waves, waves_in_scalars, {"x": XS}),
    "oscillator": (oscillator, oscillator_in_scalars, {"t": XS}),
}
