"""The runs whose files are in `tests/samples`. They use public names only. Each version has those that it could run."""

import autograd.numpy as anp
import numpy as np

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Parameter, Points, Polygon, Problem, Residual, integral, laplacian

line, square = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))
x, y = square.coordinates
XS = np.linspace(0, 1, 12)
DATA = np.exp(-2 * XS) + 0.5 + 0.01 * np.cos(40 * XS)


def inverse(c=1.0):
    u, rate = Field(line, hidden=(6,), name="u"), Parameter(1, name="rate")
    floor = Parameter(0.3, positive=True, name="floor")
    return Problem(Residual(u.diff(x) + rate * (u - floor), line), readings=Residual(u - c * DATA, Points(x=XS)))


def energy(c=1.0):
    u = Field(line, hidden=(8,), name="u")
    return Problem(Energy(u.diff(x) ** 2 / 2 + u**4 / 4 - c * np.exp(x) * u, line), Residual(u - 1, line.boundary))


def deep(c=1.0):
    u = Field(square, hidden=(5, 4), activation="sin", name="u")
    truth = np.exp(x * y) * (1 + x) ** y
    return Problem(
        Residual(laplacian(u, x, y) - c * truth.diff(y), square, points=100), Residual(u - truth, square.boundary)
    )


def fourier(c=1.0):
    disk = Ball(1, x=0, y=0)
    u = Field(disk, name="u")
    return Problem(Residual(laplacian(u, x, y) + c * np.exp(u), disk), Residual(u, disk.boundary))


def marching(c=1.0):
    days = Box(t=(0, 30))
    u = Field(days, name="u")
    return Problem(Residual(u.diff(*days.coordinates) - c * u * (1 - u) / 2, days), Residual(u.at(t=0) - 1e-3))


def shapes(c=1.0):
    outline, hole = Polygon(x=[0, 1, 1, 0], y=[0, 0, 1.5, 1]), Ball(0.2, x=0.5, y=0.5)
    plate = outline - hole - Box(x=(0.8, 2), y=(-1, 0.2))
    u, table = Field(plate, hidden=(10,), name="u"), engd.known(lambda xs: np.interp(xs, [0, 1], [1, 3 * c]), x)
    return Problem(
        Residual(table * laplacian(u, x, y) - 1, plate),
        Residual(engd.normal_derivative(u, plate.boundary) + u, plate.boundary - outline.edge(3)),
        Residual(u, outline.edge(3), points=Points(x=0, y=XS)),
    )


def solid(c=1.0):
    block = Box(x=(0, 1), y=(0, 1), z=(0, 1)) - Ball(0.2, x=0.3, y=0.3, z=0.5) - Ball(0.1 * c, x=0.8, y=0.8, z=0.5)
    time = Box(t=(0, 1))
    u = Field(block * time, hidden=(6,), name="u")
    return Problem(
        Residual(u.diff(*time.coordinates) + u, block * time, points=200),
        Residual(u - 1, block * time.face(t=0), points=60),
        Residual(u - np.exp(-time.coordinates[0]), block.boundary * time, points=100, weight=2),
    )


def formula(c=1.0):
    u = Field.from_function(line, lambda theta, at: theta[0] * anp.sin(theta[1] * at), [1.0, 3.0], name="u")
    level = Parameter(9, name="level")
    return Problem(
        Residual(u.diff(x, x) + level * u, line), Residual(u.at(x=1)), Residual(integral(c * u**2, line) - 1)
    )


def cells(c=1.0):
    plate = square - Ball(0.2, x=0.4, y=0.6)
    u = Field(plate, name="u")
    return Problem(Residual(laplacian(u, x, y) + c * np.sign(x - 0.7), plate), Residual(u - y, plate.boundary))


def windows(c=1.0):
    rod = Box(t=(0, 1), x=(0, 1))
    t, u = rod.coordinates[0], Field(rod, name="u")
    return Problem(
        Residual(u.diff(t) - c * u.diff(x, x), rod), Residual(u - abs(x - 0.4), rod.boundary - rod.face(t=1))
    )


def compound(c=1.0):
    shape = engd.Ellipsoid((1, 0.5), x=0.4, y=0) & (square | Ball(0.5, x=0, y=0))
    u, rate = Field(shape, shape=(2,), dtype=complex, hidden=(3,), name="u"), Parameter(1j, name="rate")
    past = integral(u.at(x=y), Box(y=(0, x / 2)))
    return Problem(Residual(u + rate * past - engd.tensor([c, 1j * y]), shape, points=20), Residual(rate - 2j))


def decay(theta):
    return theta[0] * anp.exp(-theta[1] * XS) + theta[2]


def bounded(c=1.0):
    start = {"wave": [1.0, 2.0], "floor": 0}
    u = Field.from_function(
        line, lambda p, at: p["wave"][0] * anp.exp(-p["wave"][1] * at) + p["floor"], start, name="u"
    )
    gain = Parameter(1, bounds=(0.5, 1.2 * c), name="gain")
    return Problem(Residual(gain * u - DATA, Points(x=XS)), Residual(u.at(x=0) - 1))


def rate_in_time(c=1.0):
    u, rate = Field(line, name="u"), Parameter(1, positive=True, name="rate")
    decay = Residual(u.diff(x) + rate * (u - 0.5), line), Residual(u.at(x=0) - 1.5)
    return Problem(*decay, readings=Residual(u - c * DATA, Points(x=XS)))


LEVEL = Parameter(0, name="level")


def string(c=1.0):
    u = Field(line, name="u")
    return Problem(Residual(u.diff(x, x) + LEVEL * (c + x) * u, line), Residual(u, line.boundary))


def materials(c=1.0):
    plate = square - Ball(0.15, x=0.3, y=0.7)
    u, stiffness = Field(plate, name="u"), np.where(engd.inside(Ball(0.2, x=0.6, y=0.3)), 10 * c, 1)
    stored = Energy(stiffness * (u.diff(x) ** 2 + u.diff(y) ** 2) / 2 + 3 * u, plate)
    return Problem(stored, Residual(u, square.boundary), engd.Constraint(u >= -0.1, plate))


def loaded(c=1.0):
    u, load = Field(line, name="u"), engd.Constant(1.0, name="load")
    return Problem(Residual(u.diff(x, x) + c * load * np.exp(u), line), Residual(u, line.boundary))


def first_order(c=1.0):
    u, slope = Field(line, name="u"), Field(line, name="slope")
    return Problem(
        Residual(slope - u.diff(x), line), Residual(slope.diff(x) - c * u, line), Residual(u - x, line.boundary)
    )


def knobs(c=1.0):
    box = Box(y=(0, 1), z=(0, 1))
    _, z = box.coordinates
    u = Field(line * box, name="u")
    return Problem(Residual((1 + y) * u.diff(x, x) + c + z, line * box), Residual(u, line.boundary * box))


def conductivity(c=1.0):
    u, k = Field(line, name="u"), Field(line, name="k")
    readings = np.log2(1 + XS) - XS + 1e-3 * np.cos(40 * XS)
    return Problem(
        Residual((k * u.diff(x)).diff(x) + c, line), Residual(u, line.boundary), Residual(u - readings, Points(x=XS))
    )


def cube(c=1.0):
    box = Box(x=(0, 1), y=(0, 1), z=(0, 1), t=(0, 1))
    u, slope = Field(box, name="u"), Field(box, name="slope")
    equation = slope.diff(x) + laplacian(u, *box.coordinates[1:]) - c
    return Problem(Residual(equation, box), Residual(slope - u.diff(x), box), Residual(u - x**2 / 2 - y, box.boundary))


def ball(c=1.0):
    solid = Ball(1.5, x=0, y=0, z=0)
    u, load = Field(solid, name="u"), engd.Constant(2.0, name="load")
    return Problem(Residual(laplacian(u, *solid.coordinates) - c * u + load, solid), Residual(u - x, solid.boundary))


def density(c=1.0):
    space = engd.Gaussian(x=(0, 1), y=(0, 1), z=(0, 1), t=(0, 1))
    u = Field(space, name="u")
    balance = sum((u.diff(axis) + c * axis * u).diff(axis) for axis in space.coordinates)
    return Problem(Residual(balance, space), Residual(integral(u, space) - 1))


def second_mode():
    return engd.eigenmodes(string(), LEVEL, 2)[1]


def solving(build, method=None, **options):
    def run(**more):
        return engd.solve(build(), method or engd.ENGD(), **options | more)

    return build, run


def fitting(solver, *args, **options):
    return None, lambda **more: solver(*args, **options | more)


CASES = {
    "inverse": solving(inverse),
    "energy": solving(energy),
    "energy-checkpoint": solving(energy, max_iterations=14),
    "deep": solving(deep, max_iterations=12),
    "fourier-checkpoint": solving(fourier, max_iterations=2),
    "marching-checkpoint": solving(marching, max_iterations=75),
    "shapes": solving(shapes, max_iterations=5),
    "solid": solving(solid, engd.ENGD(damping=1e-4, step=0.5), max_iterations=5),
    "formula": solving(formula),
    "adam": solving(deep, engd.Adam(step=0.01), max_iterations=20),
    "least-squares": fitting(engd.least_squares, lambda theta: decay(theta) - DATA, [1, 1, 0], max_iterations=2),
    "minimize": fitting(engd.minimize, lambda rho: anp.mean(rho - DATA * anp.log(rho)), decay, [1, 1, 0]),
    "bounded": solving(bounded),
    "cells": solving(cells, tol=1e-4),
    "windows": solving(windows, tol=1e-4),
    "estimated": solving(deep, max_iterations=25),
    "compound": solving(compound, max_iterations=3),
    "nested": fitting(engd.least_squares, lambda p: decay([*p[0], p[1]]) - DATA, ([1, 1], 0), bounds=(0, 1.9)),
    "fit-in-time": solving(rate_in_time),
    "windows-checkpoint": solving(windows, tol=1e-4, max_iterations=3),
    "mode": (string, second_mode),
    "materials": solving(materials, tol=1e-2),
    "constant": solving(loaded),
    "first-order": solving(first_order),
    "knobs": solving(knobs, tol=1e-4),
    "conductivity": solving(conductivity),
    "many-dimensions": solving(cube),
    "ball": solving(ball),
    "density": solving(density),
}
"""For each: what builds its problem, if it has one, and what runs it."""


def branch():
    return engd.follow(loaded(), "load", to=4, tol=1e-6)


PLACES = {"x": [0.1, 0.6], "y": [0.2, 0.1], "z": 0.9, "t": [0.3, 0.8]}
COORDINATES = {"deep": "xy", "fourier": "xy", "shapes": "xy", "cells": "xy", "marching": "t", "solid": "xyzt"}
COORDINATES |= {
    "windows": "xt",
    "compound": "xy",
    "materials": "xy",
    "knobs": "xyz",
    "cube": "xyzt",
    "density": "xyzt",
    "ball": "xyz",
}


def values(name, solution):
    """All that a user can read from a solution."""
    members = ("energy", "iterations", "status", "success", "message", "route", "weights")
    found = {member: getattr(solution, member) for member in members} | {"text": str(solution)}
    found |= {"theta": solution.theta.tolist()} | {f"history {k}": v.tolist() for k, v in solution.history.items()}
    if name == "nested":
        found["x"] = [solution.x[0].tolist(), solution.x[1]]
    if build := CASES[name][0]:
        places = PLACES | {"t": [0.001, 0.01]} if name == "windows-checkpoint" else PLACES
        own = solution("u", **{axis: places[axis] for axis in COORDINATES.get(build.__name__, "x")})
        found["u"] = np.ravel(own).view(float).tolist()
    if name == "estimated":
        found["errors"] = [f"{own:.6e}" for own in (solution.error(), solution.error("u", x=0.1, y=0.2))]
    if build is inverse:
        found |= {label: [solution(label), solution.std(label)] for label in ("rate", "floor")}
    if build is rate_in_time:
        found["rate"] = [solution("rate"), solution.std("rate")]
    if build is loaded:
        found["load"] = solution("load")
    if build is first_order:
        found["slope"] = f"{solution('slope', x=0.3):.10e}"
    if build in (materials, knobs, cube, density):
        found["error"] = solution.error()
    if build is string:
        found["level"] = [solution("level"), solution.error()]
    return found
