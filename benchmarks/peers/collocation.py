"""Three of the suite's problems for SciPy's `solve_bvp`, with the help that an expert would give it.

It gets exact Jacobians, a derivative in the layer's units, and the best of several meshes: graded towards the layer
and then refined or kept, or even and refined during continuation. Errors are measured as the suite measures ours.
"""

from functools import partial

import numpy as np
from scipy.integrate import solve_bvp
from scipy.special import erf

pi = np.pi
SAMPLES = np.random.default_rng(0).random(4000)


def relative(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


def solved(stages, mesh, ends, tol):
    """A stage is a width w, and a function of x, u and u′ that gives u″ and its slopes. The state is u and w·u′."""
    state = np.array([np.interp(mesh, mesh[[0, -1]], ends), 0 * mesh])
    for stage, (width, curvature) in enumerate(stages, 1):

        def rates(x, y, width=width, curvature=curvature):
            return np.array([y[1] / width, width * curvature(x, y[0], y[1] / width)[0]])

        def jacobian(x, y, width=width, curvature=curvature):
            _, by_value, by_slope = curvature(x, y[0], y[1] / width)
            return np.array([[0 * x, 1 / width + 0 * x], [width * by_value + 0 * x, by_slope + 0 * x]])

        result = solve_bvp(
            rates,
            lambda left, right: np.array([left[0], right[0]]) - ends,
            mesh,
            state,
            fun_jac=jacobian,
            tol=(tol or 1e-9) if stage == len(stages) else 1e-2,
            max_nodes=50_000 if tol else len(mesh),
        )
        mesh, state = result.x, result.y
    return lambda x: result.sol(x)[0]


def graded(width, length, count):
    return np.append(0, np.geomspace(width / 10, length, count))


def outflow(count, tol):
    widths = [1e-8] if count else np.geomspace(1e-1, 1e-8, 8)
    mesh = 1 - graded(1e-8, 1, count)[::-1] if count else np.linspace(0, 1, 20)
    u = solved([(w, lambda x, u, slope, w=w: ((slope - 1) / w, 0, 1 / w)) for w in widths], mesh, [0, 0], tol)
    return lambda: max(relative(u(x), x - np.exp((x - 1) / 1e-8)) for x in (SAMPLES, 1 - 1e-7 * SAMPLES))


def turning_point(count, tol):
    def truth(x):
        return np.cos(pi * x) + erf(x / np.sqrt(2e-8))

    def curvature(diffusion, x, u, slope):
        return -(pi**2) * np.cos(pi * x) - x * (pi * np.sin(pi * x) + slope) / diffusion, 0, -x / diffusion

    diffusions = [1e-8] if count else np.geomspace(1e-1, 1e-8, 8)
    mesh = np.union1d(-graded(1e-4, 1, count), graded(1e-4, 1.3, count)) if count else np.linspace(-1, 1.3, 20)
    u = solved([(one**0.5, partial(curvature, one)) for one in diffusions], mesh, truth(mesh[[0, -1]]), tol)
    places = 2.3 * SAMPLES - 1
    return lambda: max(relative(u(x), truth(x)) for x in (places, 5e-4 * places))


def steep_source(count, tol):
    def curvature(scale, x, u, slope):
        return 10 ** (u / scale), np.log(10) / scale * 10 ** (u / scale), 0

    mesh = graded(1e-11, 1, count) if count else np.linspace(0, 1, 20)
    u = solved([(1, partial(curvature, 1 / rate)) for rate in range(1, 21)], mesh, [1, 0], tol)
    return lambda: relative(u(0.5), -0.0252651095)


def series(run):
    """A count of 0 means continuation from an even mesh, and a tolerance of 0 keeps the mesh as it is."""
    adaptive = [[partial(run, count, 10.0**-digits) for digits in range(1, 10)] for count in (0, 50, 200, 800)]
    return [*adaptive, [partial(run, 50 * 2**doublings, 0) for doublings in range(9)]]


SERIES = {
    "outflow": partial(series, outflow),
    "turning-point": partial(series, turning_point),
    "steep-source": partial(series, steep_source),
}
