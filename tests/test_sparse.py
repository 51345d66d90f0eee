"""The parts of a solve on cells: their polynomials, their rules, and the sparse step against the dense one."""

from itertools import product

import numpy as np
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Legendre
from zoo import assert_close, central_difference

from engd_np import Ball, Box, Polygon
from engd_np._backend import HOST
from engd_np._cells.batches import GridBatch
from engd_np._cells.boxes import divided, mesh_of
from engd_np._cells.numbering import modes
from engd_np._cells.polynomials import Cells
from engd_np._geometry import Mesh, TotalDegreeCell, View, cell_rule
from engd_np._sparse.form import Sparse

EPS = np.finfo(float).eps


@pytest.mark.parametrize("orders", [(0,), (3,), (0, 0), (1, 2), (2, 0, 1)])
def test_a_cell_holds_legendres_polynomials(orders):
    rng, dimension = np.random.default_rng(0), len(orders)
    boxes = np.array([[(0, 0.3), (-1, 2), (4, 5)], [(0.3, 1), (-1, 2), (4, 5)]])[:, :dimension]
    model = Cells(Mesh(boxes, np.array([[4, 3, 2], [5, 2, 3]])[:, :dimension]), offset=0.3, scale=1.7)
    theta, points = rng.normal(size=model.size), rng.uniform(*boxes[1].T, (6, dimension)).T
    indices, expected = modes(tuple(model.mesh.degrees[1].tolist()))[0].T, 0 if any(orders) else 0.3
    for amplitude, degrees in zip(theta[-len(indices) :], indices, strict=True):
        axes = zip(degrees, boxes[1], orders, points, strict=True)
        factors = [(2 * k + 1) ** 0.5 * Legendre.basis(k, ends).deriv(order)(at) for k, ends, order, at in axes]
        expected += 1.7 * amplitude * np.prod(factors, axis=0)
    assert_close(model.at(points, [orders], HOST)(theta).values[orders], expected, 1e-13)


@pytest.mark.parametrize("build", zoo.ON_CELLS)
def test_the_gradient_is_the_slope_of_the_energy(build):
    view = zoo.on_cells(build)
    theta, directions = view.theta0, np.random.default_rng(0).normal(size=(len(view.theta0), 4))
    slopes = central_difference(lambda move: view.energy(theta + directions @ move), np.zeros(4), 1e-6)
    assert_close(view.gradient(theta) @ directions, slopes, 1e-7)


@pytest.mark.parametrize("dimension", [2, 3])
def test_points_on_grids_give_what_the_same_points_give_in_any_order(dimension):
    rng, names = np.random.default_rng(0), "xyz"[:dimension]
    box = Box(**dict.fromkeys(names, (0, 1)))
    boxes = divided(tuple(box._bounds.values()), {0: [0.3], 1: [0.6]})
    model = Cells(mesh_of(box, [(part, rng.integers(4, 8, dimension)) for part in boxes]))
    rule = cell_rule(box._clipper, dimension, (View(model.mesh, tuple(names)),)).rule
    points, shuffle = np.array([rule.points[name] for name in names]), rng.permutation(len(rule))
    theta, weights = rng.normal(size=model.size), rng.normal(size=len(rule))
    orders = [(0,) * dimension, (2, 1, 0)[:dimension], (0, 1, 2)[:dimension]]

    found = []
    for order, is_on_grids in ((np.arange(len(rule)), True), (shuffle, False)):
        jet = model.at(points[:, order], orders, HOST)(theta)
        tangents, matrix = jet.tangents(jet.values), np.empty((model.size, len(rule)))
        assert all(isinstance(batch, GridBatch) == is_on_grids for batch in tangents.basis.batches)
        tangents.fill(matrix, slice(0, model.size))
        several = rng.normal(size=(len(rule), 3))
        assert_close(tangents.tester()(several), matrix @ several, 1e-13)
        back = np.argsort(order)
        found.append([*(jet.values[alpha][back] for alpha in orders), matrix[:, back], tangents.vjp(weights[order])])
    for on_grids, scattered in zip(*found, strict=True):
        assert_close(on_grids, scattered, 1e-13)


@pytest.mark.parametrize(("mu", "padding"), [(1e-2, 0), (1e-5, HOST.floats_per_call), (1e-5, 10**9)])
@pytest.mark.parametrize("build", zoo.ON_CELLS)
def test_the_sparse_step_is_the_dense_one(build, mu, padding, monkeypatch):
    monkeypatch.setattr(HOST, "floats_per_call", padding)
    view = zoo.on_cells(build)
    objective, rows = view._objective, view.tangents(view.theta0)
    linear = Sparse(objective, objective.evaluate(objective.theta0))
    damping, residual, rest = mu * linear.units, linear.residual, linear.remainder
    stacked, factor = np.vstack([rows, np.diag(damping)]), linear.factor(damping)
    expected = np.linalg.lstsq(stacked, -np.append(residual, 0 * damping if rest is None else rest / damping))[0]
    assert_close(stacked @ factor.solve(residual, rest), stacked @ expected, 1000 * EPS / mu**2)
    hat = rows[:9] @ np.linalg.pinv(stacked)
    assert factor.leverage(rows[:9]) == pytest.approx((hat**2).sum(), rel=1e-9)


HOLE = Ball(0.3, x=0.45, y=0.5)
SHAPES = [
    (Ball(0.5, x=0.5, y=0.5), np.pi / 4, np.pi),
    (Box(x=(0, 1), y=(0, 1)) - HOLE, 1 - 0.09 * np.pi, 4 + 0.6 * np.pi),
    (Polygon(x=[0, 1, 1, 0.5, 0], y=[0, 0, 1, 0.5, 1]), 0.75, 3 + 2**0.5),
    (Box(x=(0, 1), y=(0, 1)) - Box(x=(0.5, 2), y=(0.5, 2)), 0.75, 4),
]
CUTS = st.lists(st.integers(1, 19).map(lambda at: at / 20), max_size=3)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(across=CUTS, along=CUTS)
@pytest.mark.parametrize(("domain", "area", "length"), SHAPES)
def test_cut_cells_tile_a_domain_and_its_boundary(domain, area, length, across, along):
    boxes = divided(tuple(domain._bounds.values()), {0: across, 1: along})
    views = (View(mesh_of(domain, product(boxes, [(16, 16)])), ("x", "y")),)
    for part, measure in ((domain, area), (domain.boundary, length)):
        assert cell_rule(part._clipper, part._dimension, views).rule.measure.sum() == pytest.approx(measure, rel=1e-9)


def test_a_corner_on_a_curve_leaves_no_piece_without_weight():
    plate = Box(x=(0, 2.2), y=(0, 0.41)) - Ball(0.05, x=0.2, y=0.2)
    box = [(0.239523529384406, 0.24062500000000003), (0.22914805954090253, 0.23062499999999997)]
    others = [part for part in divided(tuple(plate._bounds.values()), dict(enumerate(box))) if list(part) != box]
    mesh = Mesh(np.array([box, *others]), np.full((9, 2), 6))
    rule = cell_rule(plate.boundary._clipper, 1, (View(mesh, ("x", "y")),)).rule
    assert (rule.mean > 0).all()
    assert rule.measure.sum() == pytest.approx(2 * 2.61 + 0.1 * np.pi, rel=1e-9)


@pytest.mark.parametrize("kind", [Mesh, TotalDegreeCell])
def test_the_rule_on_a_ball_tells_its_highest_harmonics_apart(kind):
    ball, degree = Ball(1, x=0, y=0, z=0), 14
    views = (View(kind(np.array([[(-1.0, 1.0)] * 3]), np.full((1, 3), degree)), ("x", "y", "z")),)
    rule = cell_rule(ball._clipper, 3, views).rule
    harmonics = (rule.points["x"] + 1j * rule.points["y"]) ** np.arange(degree + 1)[:, None]
    harmonics = np.vstack([harmonics.real, harmonics.imag[1:]]) * np.sqrt(rule.measure)
    harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True)
    assert_close(harmonics @ harmonics.T, np.eye(2 * degree + 1), 1e-13)
