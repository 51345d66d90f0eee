"""Problems in which something varies: a constant, a load along a branch, knobs, or a field that data determine."""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

import engd_np as engd
from engd_np import (
    Ball,
    Box,
    Constant,
    Field,
    Points,
    Problem,
    Residual,
    div,
    grad,
    integral,
    laplacian,
    normal,
    tensor,
)

LINE, SQUARE = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))
X, Y = SQUARE.coordinates
DOMAINS = [SQUARE, SQUARE, Box(x=(0, 2), y=(0, 1)), Ball(0.5, x=0.5, y=0.5)]


def cylinder(kind=Constant):
    """Schäfer and Turek's case 2D-1, with its viscosity and its drag coefficient."""
    channel, disk, viscosity = Box(x=(0, 2.2), y=(0, 0.41)), Ball(0.05, x=0.2, y=0.2), kind(1e-3)
    fluid, inlet, outlet = channel - disk, channel.face(x=0), channel.face(x=2.2)
    u, p = Field(fluid, shape=(2,)), Field(fluid)
    stress = viscosity * grad(u, X, Y) - p * tensor(np.eye(2))
    problem = Problem(
        Residual(grad(u, X, Y) @ u - div(stress, X, Y), fluid),
        Residual(div(u, X, Y), fluid),
        Residual(u - tensor([1.2 * Y * (0.41 - Y) / 0.41**2, 0]), inlet),
        Residual(u, fluid.boundary - inlet - outlet),
        Residual(stress @ normal(outlet), outlet),
    )
    return problem, viscosity, 500 * integral((stress @ normal(disk.boundary))[0], disk.boundary)


def bratu(domain, rate=np.exp):
    u, load = Field(domain, name="u"), Constant(1.0, name="load")
    equation = laplacian(u, *domain.coordinates) + load * rate(u)
    return Problem(Residual(equation, domain), Residual(u, domain.boundary)), u, load


def combustion():
    """With Arrhenius's own rate, the branch is shaped like an S."""
    return bratu(LINE, lambda u: np.exp(u / (1 + u / 5)))


def _relative(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def uncertain_rod():
    """A heated rod whose conductivity has six uncertain modes. The error is that of the slope at one end."""
    knobs = Box(**{f"a{number}": (-1, 1) for number in range(6)})
    u, places = Field(LINE * knobs), np.random.default_rng(0).uniform(-1, 1, (6, 200))

    def conductivity(x, amplitudes):
        return 1 + sum(a * np.cos(n * np.pi * x) / (2 * n**2) for n, a in enumerate(amplitudes, 1))

    def error_of(solution):
        nodes, weights = roots_sh_legendre(80)
        resistances = weights / conductivity(nodes, places[..., None])
        slopes = resistances @ nodes / resistances.sum(axis=1) / conductivity(0, places)
        return _relative(solution(u.diff(X), x=0, **{f"a{number}": a for number, a in enumerate(places)}), slopes)

    heat = (conductivity(X, knobs.coordinates) * u.diff(X)).diff(X) + 1
    return Problem(Residual(heat, LINE * knobs), Residual(u, LINE.boundary * knobs)), error_of


def harvest():
    """A logistic population under a harvest, which grows by five orders of magnitude. It has four knobs."""
    ranges = {"t": (0, 20), "r": (0.9, 1.1), "k": (0.9, 1.1), "h": (0, 0.1), "a": (1, 2)}
    box = Box(**ranges)
    (t, r, k, h, a), u = box.coordinates, Field(box)
    level = k * (r - h) / r
    exact = level / (1 + (1e5 * level / a - 1) * np.exp((h - r) * t))

    def error_of(solution):
        rng = np.random.default_rng(0)
        places = {name: rng.uniform(*ends, 2000) for name, ends in ranges.items()}
        return _relative(solution(u, **places), solution(exact, **places))

    growth = Residual(u.diff(t) - r * u * (1 - u / k) + h * u, box)
    return Problem(growth, Residual(u - 1e-5 * a, box.face(t=0))), error_of


def uncertain_plate():
    """The members of this family are problems in the plane. Its solution is exp(a·x)·sin(b·y + c·x)."""
    knobs = Box(a=(1, 3), b=(1, 3), c=(1, 3))
    (a, b, c), u = knobs.coordinates, Field(SQUARE * knobs)
    exact = np.exp(a * X) * np.sin(b * Y + c * X)

    def error_of(solution):
        points = np.random.default_rng(0).uniform((0, 0, 1, 1, 1), (1, 1, 3, 3, 3), (2000, 5))
        places = dict(zip("xyabc", points.T, strict=True))
        return _relative(solution(u, **places), solution(exact, **places))

    equation = laplacian(u - exact, X, Y) - (u**3 - exact**3) / 100
    return Problem(Residual(equation, SQUARE * knobs), Residual(u - exact, SQUARE.boundary * knobs)), error_of


class Hidden(NamedTuple):
    """A problem, its unknown coefficient, and the truth behind its data."""

    problem: Problem
    field: Field
    truth: object
    domain: object


def points_in(domain, count, rng):
    places = {name: rng.uniform(0, 2, 20 * count) for name in ("x", "y")}
    is_inside = domain._inside(places)
    return {name: values[is_inside][:count] for name, values in places.items()}


def any_conductivity(rng):
    """Return a sum of waves or of bumps about a level of any size, or the exponential of one."""
    if rng.random() < 0.5:
        waves = rng.normal(0, rng.uniform(2, 5), (6, 2))
        shape = sum(np.sin(a * X + b * Y + rng.uniform(0, 7)) for a, b in waves) / 6
    else:
        bumps = zip(rng.uniform(0.1, 0.9, (3, 2)), rng.uniform(0.15, 0.35, 3), rng.uniform(-0.3, 1, 3), strict=True)
        shape = sum(height * np.exp(-((X - a) ** 2 + (Y - b) ** 2) / width**2) for (a, b), width, height in bumps)
    return 10 ** rng.uniform(-1, 1) * (np.exp(rng.uniform(0.7, 2) * shape) if rng.random() < 0.5 else 1 + 0.9 * shape)


def hidden_conductivity(seed):
    """A heated plate with 150 to 500 sensors, whose noise is 0.1% to 3% of the temperature's variation."""
    rng = np.random.default_rng(seed)
    domain, truth = DOMAINS[rng.integers(len(DOMAINS))], any_conductivity(rng)
    u, k = Field(domain, name="u"), Field(domain, name="k")
    load = [1, 10 * np.sin(np.pi * X) * np.sin(np.pi * Y), 1 + 3 * X * Y][rng.integers(3)]
    terms = {"wall": Residual(u - (X - Y / 2) * rng.integers(2), domain.boundary)}

    def heat(conductivity):
        return Residual(div(conductivity * grad(u, X, Y), X, Y) + load, domain)

    sensors = points_in(domain, rng.integers(150, 501), rng)
    readings = engd.solve(Problem(heat(truth), **terms), tol=1e-7)(u, **sensors)
    readings += rng.normal(0, 10 ** rng.uniform(-3, -1.5) * readings.std(), len(readings))
    if rng.random() < 0.3:
        terms["rim"] = Residual(k - truth, domain.boundary)
    return Hidden(Problem(heat=heat(k), sensors=Residual(u - readings, Points(**sensors)), **terms), k, truth, domain)


def coverage(solution, hidden, seed=0):
    """Return the share of fresh points that lie within two standard errors, and the relative error there."""
    places = points_in(hidden.domain, 500, np.random.default_rng([seed, 1]))
    truth = solution(hidden.truth, **places)
    errors = solution(hidden.field, **places) - truth
    return np.mean(abs(errors) <= 2 * solution.std(hidden.field, **places)), np.linalg.norm(errors) / np.linalg.norm(
        truth
    )
