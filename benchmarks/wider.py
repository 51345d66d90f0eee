"""Problems in tensors, complex numbers and modes, on curved shapes, and with tables or a memory.

Each yields its solutions, and then their error with the estimate of it.
"""

from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import h1vp, hankel1, jn_zeros, jv, jvp

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Parameter, Problem, Residual, div, grad, laplacian, tensor

x, y = Box(x=(0, 1), y=(0, 1)).coordinates


def l2_error(solution, field, exact):
    """With its estimate, on fresh points."""
    points = field.domain._rule(3000, np.random.default_rng(1), "random").points
    truth = exact(**points)
    errors = solution(field, **points) - truth, solution.error(field, **points)
    return [np.linalg.norm(own) / np.linalg.norm(truth) for own in errors]


def worst_level(modes, level, exact):
    errors = [(abs(mode(level) - own), mode.error(level)) for mode, own in zip(modes, exact, strict=True)]
    return (np.transpose(errors) / np.abs(exact)).max(axis=1).tolist()


def drum(domain, exact, seed):
    u, level = Field(domain), Parameter(0)
    problem = Problem(Residual(laplacian(u, x, y) + level * u, domain), Residual(u, domain.boundary))
    modes = engd.eigenmodes(problem, level, len(exact), seed=seed)
    yield modes
    yield worst_level(modes, level, exact)


def l_shaped_drum(seed):
    """Trefethen and Betcke (2006) have the values."""
    exact = 9.639723844022, 15.197251926454, 2 * np.pi**2, 29.521481114145, 31.912635957138, 41.474509890215
    return drum(Box(x=(-1, 1), y=(-1, 1)) - Box(x=(0, 1), y=(0, 1)), exact, seed)


def round_drum(seed):
    return drum(Ball(1, x=0, y=0), np.sort([jn_zeros(abs(n), 3) ** 2 for n in range(-6, 7)], axis=None)[:10], seed)


def orr_sommerfeld(seed):
    channel = Box(y=(-1, 1))
    v, c, flow = Field(channel, dtype=complex), Parameter(0j), 1 - y**2
    w = v.diff(y, y) - v
    problem = Problem(
        Residual((flow - c) * w - flow.diff(y, y) * v - (w.diff(y, y) - w) / 1e4j, channel),
        Residual(v, channel.boundary),
        Residual(v.diff(y), channel.boundary),
    )
    modes = engd.eigenmodes(problem, c, 1, near=0.24, seed=seed)
    yield modes
    yield worst_level(modes, c, [0.23752648882047 + 0.00373967062298j])


def scattered(k, x, y):
    """The Bessel series of that problem, with its own condition at r = 3."""
    n, r, rate = np.arange(-45, 46)[:, None], np.hypot(x, y), 1j * k - 1 / 6
    echo = -(k * h1vp(n, 3 * k) - rate * hankel1(n, 3 * k)) / (k * jvp(n, 3 * k) - rate * jv(n, 3 * k))
    radial = (hankel1(n, k * r) + echo * jv(n, k * r)) / (hankel1(n, k) + echo * jv(n, k))
    return -(1j**n * jv(n, k) * radial * np.exp(1j * n * np.arctan2(y, x))).sum(axis=0)


def scattering(seed):
    k, disk, outer = 10, Ball(1, x=0, y=0), Ball(3, x=0, y=0)
    u = Field(outer - disk, dtype=complex)
    problem = Problem(
        Residual(laplacian(u, x, y) + k**2 * u, outer - disk),
        Residual(u + np.exp(1j * k * x), disk.boundary),
        Residual(engd.normal_derivative(u, outer.boundary) - (1j * k - 1 / 6) * u, outer.boundary),
    )
    yield [solution := engd.solve(problem, seed=seed)]
    yield l2_error(solution, u, partial(scattered, k))


def cook(seed, as_energy=False):
    """The error is the distance from the middle of the published range, 23.96 to 23.97."""
    plate, nu = engd.Polygon(x=[0, 48, 48, 0], y=[0, 44, 60, 44]), 1 / 3
    u, load, loaded, clamped = Field(plate, shape=(2,)), tensor([0, 1 / 16]), plate.edge(1), plate.edge(3)
    strain = (grad(u, x, y) + grad(u, x, y).T) / 2
    stress = (strain + nu / (1 - nu) * strain.trace() * tensor(np.eye(2))) / (1 + nu)
    if as_energy:
        terms = [Energy((stress @ strain).trace() / 2, plate), Energy(-load @ u, loaded)]
    else:
        free = plate.boundary - loaded - clamped
        terms = [Residual(div(stress, x, y), plate), Residual(stress @ tensor(engd.normal(free)), free)]
        terms += [Residual(stress @ tensor(engd.normal(loaded)) - load, loaded)]
    yield [solution := engd.solve(Problem(*terms, Residual(u, clamped)), seed=seed)]
    yield abs(solution(u[1], x=48, y=52) / 23.965 - 1), solution.error(u[1], x=48, y=52) / 23.965


def cook_energy(seed):
    return cook(seed, as_energy=True)


def ellipse(seed):
    shape = engd.Ellipsoid((2, 1), x=0, y=0)
    u = Field(shape)
    yield [
        solution := engd.solve(Problem(Residual(laplacian(u, x, y) + 2, shape), Residual(u, shape.boundary)), seed=seed)
    ]
    yield l2_error(solution, u, lambda x, y: 0.8 * (1 - x**2 / 4 - y**2))


def tabulated(seed):
    """By Kirchhoff's transform, ∫k dT is linear in x."""
    k = CubicSpline([250, 300, 400, 500, 600, 800, 1000, 1200], [13.4, 14.9, 16.6, 19.0, 19.8, 22.6, 25.4, 28.0])
    wall = Box(x=(0, 0.1))
    heat = Field(wall)
    problem = Problem(
        Residual((engd.known(k, heat) * heat.diff(x)).diff(x), wall),
        Residual(heat.at(x=0) - 1100),
        Residual(heat.at(x=0.1) - 290),
    )
    yield [solution := engd.solve(problem, seed=seed)]
    hot, cold = (potential := k.antiderivative())([1100, 290])
    yield l2_error(
        solution, heat, lambda x: [potential.solve(own, extrapolate=False)[0] for own in hot + (cold - hot) * x / 0.1]
    )


def volterra(seed):
    line, past = Box(x=(0, 1)), Box(z=(0, x))
    u, (z,) = Field(line), past.coordinates
    equation = u - np.exp(x) - x * (1 - np.exp(3 * x)) / 3 - x * engd.integral(u.at(x=z) ** 3, past)
    yield [solution := engd.solve(Problem(Residual(equation, line)), seed=seed)]
    yield l2_error(solution, u, lambda x: np.exp(x))
