"""Small problems that between them use every feature of the language."""

from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import scipy.interpolate
import scipy.special

import engd_np as engd
from engd_np._assembly.assembler import Assembler
from engd_np._assembly.scaling import Probe
from engd_np._assembly.start import Beginning, FieldStart, Start, beginning, first_discretisation
from engd_np._assembly.statement import Statement
from engd_np._assembly.suitability import by_domain
from engd_np._backend import SERIAL, get_backend
from engd_np._cells.boxes import divided, mesh_of
from engd_np._cells.start import on_cells as start_on_cells
from engd_np._cells.transfer import on_meshes
from engd_np._linalg.choice import FORMS
from engd_np._methods import ObjectiveView
from engd_np._networks.composite import Composite
from engd_np._networks.decaying import Decaying
from engd_np._networks.resizing import network
from engd_np._networks.start import on_networks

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


def constrained(hidden=(6,)):
    u = engd.Field(line, hidden=hidden)
    return engd.Problem(
        engd.Energy(u.diff(x) ** 2 / 2 - np.exp(x) * u, line, points=40), engd.Residual(u - 1, line.boundary)
    )


def nonlocal_terms(hidden=(5,)):
    u, level = engd.Field(square, hidden=hidden), engd.Parameter(2.0, positive=True)
    across = engd.Box(y=(-1, 2))
    return engd.Problem(
        engd.Residual(
            u.diff(x) + level * engd.integral(y * u**2, across) - engd.integral(u, line * across), square, points=12
        ),
        engd.Residual(u.at(x=0) - u.diff(y).at(x=1) * np.log(level), across, points=6),
        engd.Residual(u - u.at(x=1 - x) - 1, square, points=9),
        engd.Residual(engd.integral(u**2, square) - 1),
    )


def shapes(hidden=(5,)):
    hole = engd.Ball(0.2, x=0.5, y=0.5)
    plate = engd.Polygon(x=[0, 1, 1, 0], y=[0, 0, 1.5, 1]) - hole
    u = engd.Field(plate, hidden=hidden)
    table = engd.known(lambda xs: np.interp(xs, [0, 0.4, 1], [1, 3, 2]), x)
    return engd.Problem(
        engd.Residual(
            table * engd.laplacian(u, x, y) + np.where(u > 0.1, u**2, scipy.special.erf(u)), plate, points=60
        ),
        engd.Residual(
            engd.normal_derivative(u, plate.boundary) + np.maximum(u, x) - abs(u) ** 3, plate.boundary, points=30
        ),
    )


def inverse(hidden=(6,)):
    u, rate, floor = (
        engd.Field(line, hidden=hidden, name="u"),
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


def tensors(hidden=(2,)):
    """A complex vector on an ellipse and a box, with a complex parameter and a table of an unknown."""
    shape = engd.Ellipsoid((0.5, 0.8), x=0.5, y=0) | engd.Box(x=(0.3, 1), y=(0, 1))
    u, c = engd.Field(shape, shape=(2,), dtype=complex, hidden=hidden), engd.Parameter(1 - 0.5j)
    table = engd.known(scipy.interpolate.CubicSpline([-9, -2, 1, 9], [1, 2, 4, 3]), u[0].real)
    return engd.Problem(
        engd.Residual(engd.div(table * engd.grad(u, x, y), x, y) + c * abs(u[1]) ** 2 * u - 1j, shape, points=40),
        engd.Residual(u @ engd.tensor(engd.normal(shape.boundary)) - np.exp(1j * x), shape.boundary, points=20),
    )


def memory(hidden=(4,)):
    u, past = engd.Field(line, hidden=hidden), engd.Box(y=(x / 2, x))
    return engd.Problem(engd.Residual(u - 1 + engd.integral((x - y) * u.at(x=y) ** 2, past), line, points=12))


def whole_line(hidden=(3,)):
    """A field that decays on a strip, under an envelope."""
    space = engd.Gaussian(x=(0.5, 2))
    strip, u = space * engd.Box(y=(-1, 2)), engd.Field(space * engd.Box(y=(-1, 2)), hidden=hidden)
    return engd.Problem(
        engd.Residual(engd.laplacian(u, x, y) + u * u.diff(x, y, y) - np.exp(-(x**2)), strip, points=40),
        engd.Residual(u, space * engd.Box(y=(-1, 2)).boundary, points=20),
    )


def many_pairs():
    """Each second derivative in four dimensions, on a deep network."""
    cube = engd.Box(x=(0, 1), y=(-1, 2), z=(0, 3), w=(0, 1))
    u = engd.Field(cube, hidden=(3, 3))
    drift = sum(u.diff(one) for one in cube.coordinates)
    spread = sum(one * drift.diff(one) for one in cube.coordinates)
    return engd.Problem(
        engd.Residual(spread + u * drift - 1, cube, points=40), engd.Residual(u - x, cube.boundary, points=32)
    )


PROBLEMS = [poisson, deep, energy, deep_energy, constrained, nonlocal_terms, shapes, inverse, formula, own_network]
PROBLEMS += [tensors, memory, whole_line, many_pairs]
NETWORK_FORMS = list(FORMS)


def coupled(hidden):
    """A periodic system beside a fourth-order equation on another domain."""
    u, v, w = (engd.Field(domain, hidden=hidden) for domain in (square, square, line))
    return engd.Problem(
        engd.Residual(engd.laplacian(u, x, y) + v * u.diff(y) - w, square),
        engd.Residual(v.diff(x) + u.diff(y), square),
        engd.Residual(w.diff(x, x, x, x) - u.at(y=0.3), line),
        engd.Residual(w - 1 - x, line.boundary),
        engd.Residual(u.at(x=0) - u.at(x=1), engd.Box(y=(-1, 2))),
        engd.Residual(u + v - x, square.boundary),
    )


ON_CELLS = [poisson, energy, constrained, nonlocal_terms, shapes, inverse, coupled, tensors, memory]


def beginning_at(statement, discretisation):
    """Return the beginning whose guesses are the unknowns of a discretisation."""
    parts = dict(zip(statement.unknowns, discretisation.approximation.parts, strict=True))
    fields = {field: FieldStart.of(parts.pop(field)) for field in statement.plain_fields}
    return Beginning(statement, discretisation.seed, fields, parts, discretisation.weights)


def on_cells(build, backend="numpy", communicator=SERIAL):
    """The objective on a few cells of different sizes and degrees, whose corners don't all meet."""
    assembler = Assembler(statement := Statement(build(None)), get_backend(backend), communicator)
    meshes = {}
    for domain in by_domain(statement):
        whole = tuple(domain._bounds.values())
        first, *others = divided(whole, {axis: [0.6 * low + 0.4 * high] for axis, (low, high) in enumerate(whole)})
        boxes = [*divided(first, {axis: [sum(pair) / 2] for axis, pair in enumerate(first)}), *others]
        cells = [
            (box, [2 + (at + axis) % 2 + 3 * (len(box) == 1) for axis in range(len(box))])
            for at, box in enumerate(boxes)
        ]
        meshes[domain] = mesh_of(domain, cells)
    with np.errstate(all="ignore"):
        first = beginning(statement, Probe(statement, assembler.backend), Start(), seed=0)
        start = start_on_cells(beginning_at(statement, on_networks(first, assembler.backend)))
        fields = on_meshes(statement, start.approximation, meshes)
        theta = fields.theta + 0.01 * np.random.default_rng(0).normal(size=len(fields.theta))
        objective = assembler.objective(first_discretisation(statement, fields.at(theta), 0, first.weights))
    return ObjectiveView(objective, objective.theta0)


def composite(is_decaying=False):
    """The library's own network for many dimensions, with all its parts; a θ for it; and some points."""
    rng = np.random.default_rng(0)
    terms, inner_terms = (
        np.array([[0, 0, 0], [3, 0, 0], [1, 2, 1], [6, 5, 0]]),
        np.array([[1, 0, 0], [0, 2, 0], [1, 1, 2], [0, 0, 3]]),
    )
    outer = network((3, 3), "tanh", (0.1, -0.2), (1.0, 1.0))
    model = Composite(
        terms, inner_terms, outer, (0.5, 0.0, 1.0), (2.0, 1.0, 0.7), (True, False, True), (0, 2, 0), 0.3, 1.5
    )
    if is_decaying:
        model, _ = Decaying.bell(replace(model, outer=None, inner_terms=terms[:0]), 1.0, (model, np.zeros(model.size)))
    return model, rng.normal(size=model.size) / 2, rng.uniform(-1, 1, (3, 7))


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
