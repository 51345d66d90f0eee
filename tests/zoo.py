"""Small problems that between them use every feature of the language."""

import autograd.numpy as anp
import numpy as np
import scipy.special

import engd_np as engd

square, line = engd.Box(x=(0, 1), y=(-1, 2)), engd.Box(x=(0, 1))
x, y = square.coordinates


def poisson(hidden=(6,), activation=None, points=60):
    u = engd.Field(square, hidden=hidden, activation=activation, name="u")
    return engd.Problem(
        pde=engd.Residual(engd.laplacian(u, x, y) + u * u.diff(x) - np.sin(x + y), square, points=points),
        wall=engd.Residual(u - x, square.boundary, points=max(24, points // 8)),
    )


def deep():
    return poisson((4, 3, 3), "sin")


def energy(hidden=(5,)):
    u = x * (1 - x) * engd.Field(square, hidden=hidden) + y
    return engd.Problem(
        engd.Energy(np.sqrt(1 + u.diff(x) ** 2 + u.diff(y) ** 2) + np.cosh(u) - x * u, square, points=64)
    )


def deep_energy():
    return energy((3, 3))


def constrained():
    u = engd.Field(line, hidden=(6,))
    return engd.Problem(
        engd.Energy(u.diff(x) ** 2 / 2 - np.exp(x) * u, line, points=40), engd.Residual(u - 1, line.boundary)
    )


def nonlocal_terms():
    u, level = engd.Field(square, hidden=(5,)), engd.Parameter(2.0, positive=True)
    across = engd.Box(y=(-1, 2))
    return engd.Problem(
        engd.Residual(
            u.diff(x) + level * engd.integral(y * u**2, across) - engd.integral(u, line * across), square, points=12
        ),
        engd.Residual(u.at(x=0) - u.diff(y).at(x=1) * np.log(level), across, points=6),
        engd.Residual(u - u.at(x=1 - x) - 1, square, points=9),
        engd.Residual(engd.integral(u**2, square) - 1),
    )


def shapes():
    hole = engd.Ball(0.2, x=0.5, y=0.5)
    plate = engd.Polygon(x=[0, 1, 1, 0], y=[0, 0, 1.5, 1]) - hole
    u = engd.Field(plate, hidden=(5,))
    table = engd.known(lambda xs: np.interp(xs, [0, 0.4, 1], [1, 3, 2]), x)
    return engd.Problem(
        engd.Residual(
            table * engd.laplacian(u, x, y) + np.where(u > 0.1, u**2, scipy.special.erf(u)), plate, points=60
        ),
        engd.Residual(
            engd.normal_derivative(u, plate.boundary) + np.maximum(u, x) - abs(u) ** 3, plate.boundary, points=30
        ),
    )


def inverse():
    u, rate, floor = (
        engd.Field(line, hidden=(6,), name="u"),
        engd.Parameter(1.0, name="rate"),
        engd.Parameter(0.3, positive=True),
    )
    xs = np.linspace(0, 1, 12)
    data = np.exp(-2 * xs) + 0.5 + 0.01 * np.random.default_rng(0).normal(size=12)
    return engd.Problem(
        engd.Residual(u.diff(x) + rate * (u - floor), line, points=30), engd.Residual(u - data, engd.Points(x=xs))
    )


def formula():
    u = engd.Field.from_function(
        line, lambda theta, at: theta[0] * anp.exp(theta[1] * at) + theta[2] * at**2, [1.0, 0.5, 0.2]
    )
    v = engd.Field(line, hidden=(3,))
    return engd.Problem(
        engd.Residual(u.diff(x, x) - u * v, line, points=20), engd.Residual(u - 1 + v.diff(x), line.boundary)
    )


def own_network():
    def network(layers, x, y):
        state = anp.tanh(anp.stack([x, y], axis=1) @ layers["in"] + layers["bias"])
        return anp.dot(state + anp.sin(state @ layers["block"]), layers["out"])

    rng = np.random.default_rng(0)
    shapes = {"in": (2, 4), "bias": 4, "block": (4, 4), "out": 4}
    u = engd.Field.from_function(square, network, {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()})
    rate = engd.Parameter(1.0, bounds=(0.9, 1.1))
    return engd.Problem(
        engd.Residual(engd.laplacian(u, x, y) + rate * u.diff(x, y) - 1, square, points=60),
        engd.Residual(u - x * y, square.boundary, points=24),
    )


PROBLEMS = [poisson, deep, energy, deep_energy, constrained, nonlocal_terms, shapes, inverse, formula, own_network]


def central_difference(function, theta, step=1e-4):
    """The Jacobian by a fourth-order formula, with one column for each entry of θ."""

    def slope(unit):
        values = [np.asarray(function(theta + k * step * unit)) for k in (-2, -1, 1, 2)]
        return (values[0] - 8 * values[1] + 8 * values[2] - values[3]) / (12 * step)

    return np.stack([slope(unit) for unit in np.eye(len(theta))], axis=-1)


def assert_close(found, expected, tolerance):
    """Relative to the largest entry."""
    expected = np.asarray(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())
