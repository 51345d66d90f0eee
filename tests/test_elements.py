"""Energies on continuous cells: solids, materials and constraints, against exact solutions."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import cos, exp, log, pi, sin, sqrt

import engd_np as engd
from benchmarks.families import Outcome, Trial, attempt
from engd_np import (  # fmt: skip
    Ball,
    Box,
    Constraint,
    Energy,
    Field,
    Parameter,
    Points,
    Problem,
    Residual,
    grad,
    inside,
    integral,
    laplacian,
    normal_derivative,
    tensor,
)

LINE, SQUARE, PLATE = Box(x=(-1, 1)), Box(x=(0, 1), y=(0, 1)), Box(x=(-1, 1), y=(-1, 1))
CUBE, DISK = Box(x=(0, 1), y=(0, 1), z=(0, 1)), Ball(1, x=0, y=0)
X, Y, Z = CUBE.coordinates
SMOOTH = sin(3 * X + 1) * exp(Y)


def stored(u):
    slope = grad(u, *u.domain.coordinates)
    return slope @ slope / 2


def stress_of(u, coordinates, poisson=0.3):
    strain = (grad(u, *coordinates) + grad(u, *coordinates).T) / 2
    return (strain + poisson / (1 - 2 * poisson) * strain.trace() * tensor(np.eye(len(coordinates)))) / (1 + poisson)


def elastic(u, coordinates):
    return (stress_of(u, coordinates) @ grad(u, *coordinates)).trace() / 2


def error_of(solution, u, exact, domain):
    """Return the relative L² error on random points."""
    rng = np.random.default_rng(1)
    at = {name: rng.uniform(*ends, 3000) for name, ends in domain._bounds.items()}
    return sqrt(np.nanmean(solution(u - exact, **at) ** 2) / np.nanmean(solution(exact + 0 * u, **at) ** 2))


def solved(*terms, **options):
    solution = engd.solve(Problem(*terms), **options)
    assert solution.success, solution.message
    return solution


SHAPES = {
    "square": SQUARE,
    "disk": DISK,
    "triangle": engd.Polygon(x=[0, 1, 0.3], y=[0, 0.2, 1]),
    "a wall that is upright but for rounding": engd.Polygon(x=[0, 0.3, 0.1 + 0.2, -0.1], y=[0, 0.1, 1, 0.8]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_smooth_minimum_has_all_its_digits(name):
    u = Field(shape := SHAPES[name])
    solution = solved(Energy(stored(u) + laplacian(SMOOTH, X, Y) * u, shape), Residual(u - SMOOTH, shape.boundary))
    assert error_of(solution, u, SMOOTH, shape) < 2e-11


def test_cells_are_graded_towards_a_corner_and_the_estimate_knows_what_is_left():
    shape = PLATE - Box(x=(-1, 0), y=(-1, 0))
    u, exact = Field(shape), (X**2 + Y**2) ** (1 / 3) * cos(2 / 3 * np.arctan2(Y - X, Y + X))
    solution = solved(Energy(stored(u), shape), Residual(u - exact, shape.boundary), tol=1e-6)
    assert 0.1 < error_of(solution, u, exact, shape) / solution.error() < 10
    assert error_of(solution, u, exact, shape) < 1e-6
    assert 0.5 < abs(solution(u - exact, x=1e-3, y=1e-3)) / solution.error(u, x=1e-3, y=1e-3) < 2


@pytest.mark.slow
def test_the_estimate_follows_a_quick_decay_where_a_reference_would_be_dear():
    u, exact = Field(CUBE - Ball(0.25, x=0.5, y=0.5, z=0.5)), sin(3 * X + 2 * Z) * exp(Y)
    energy = Energy(stored(u) + laplacian(exact, X, Y, Z) * u, u.domain)
    solution = solved(energy, Residual(u - exact, u.domain.boundary))
    assert 1 / 3 < solution.error() / error_of(solution, u, exact, u.domain) < 3


@pytest.mark.slow
@pytest.mark.parametrize("opening", [1.9, 1.99])
def test_the_sides_of_a_narrow_notch_are_not_tied(opening):
    angles = np.linspace(-1, 1, 4) * opening * pi / 2
    shape = engd.Polygon(x=[0, *cos(angles)], y=[0, *sin(angles)])
    u, exact = Field(shape), (X**2 + Y**2) ** (0.5 / opening) * sin(np.arctan2(Y, X) / opening)
    solution = solved(Energy(stored(u), shape), Residual(u - exact, shape.boundary - shape.edge(0) - shape.edge(4)))
    assert error_of(solution, u, exact, shape) < 1e-4


@pytest.mark.slow
def test_a_thin_slit_is_opened_or_else_it_is_no_success():
    """It bars nine tenths of the way, so it must take over half of the energy."""

    def through(width):
        shape = SQUARE - engd.Polygon(x=[0.1, 1.2, 1.2, 0.1], y=[0.2, 0.75, 0.75 + width, 0.2 + width])
        u = Field(shape)
        ends = Residual(u - Y, SQUARE.face(y=0) | SQUARE.face(y=1))
        return engd.solve(Problem(Energy(stored(u), shape), ends), tol=1e-3)

    wide, thin = through(0.02), through(1e-4)
    assert wide.success and wide.energy < 0.25
    assert not thin.success or thin.energy < 0.25


def test_a_periodic_condition_holds():
    u, exact = Field(SQUARE), sin(2 * pi * X + 1) * exp(Y)
    walls = Residual(u - u.at(x=1), SQUARE.face(x=0)), Residual(u - exact, SQUARE.face(y=0) | SQUARE.face(y=1))
    solution = solved(Energy(stored(u) + laplacian(exact, X, Y) * u, SQUARE), *walls, tol=1e-8)
    assert error_of(solution, u, exact, SQUARE) < 1e-8


# Materials.


def maxwell(is_in, contrast):
    """Return the terms, the field and the solution for a disk of radius ½ in a uniform field."""
    u, exact = Field(PLATE), X * (1 - (contrast - 1) / (contrast + 1) / np.maximum(4 * (X**2 + Y**2), 1))
    return (Energy(np.where(is_in, contrast, 1) * stored(u), PLATE), Residual(u - exact, PLATE.boundary)), u, exact


@pytest.mark.parametrize(
    ("is_in", "contrast"),
    [
        (inside(Ball(0.5, x=0, y=0)), 1e6),
        (inside(Ball(0.5, x=0, y=0)), 1e-6),
        (~(X * X + Y**2 >= 0.25), 10),
        (np.hypot(X, Y) < 0.5, 10),
    ],
    ids=["stiff", "soft", "by squares", "by a root"],
)
def test_a_field_has_its_kink_on_the_true_boundary(is_in, contrast):
    terms, u, exact = maxwell(is_in, contrast)
    solution = solved(*terms, tol=1e-6)
    assert error_of(solution, u, exact, PLATE) < 1e-6
    inner, outer = solution(u.diff(X), x=[0.5 - 1e-9, 0.5 + 1e-9], y=0)
    assert np.isclose(outer, contrast * inner, rtol=1e-3, atol=1e-4)


def test_a_slanted_layer_is_followed():
    u, depth = Field(PLATE), X + 0.3 * Y - 0.1
    exact = np.where(depth > 0, depth / 50, depth)
    solution = solved(Energy(np.where(depth > 0, 50, 1) * stored(u), PLATE), Residual(u - exact, PLATE.boundary))
    assert error_of(solution, u, exact, PLATE) < 1e-11


def test_materials_are_saved_and_carried_on(tmp_path):
    terms, u, exact = maxwell(inside(Ball(0.5, x=0, y=0)), 10)
    problem, whole = Problem(*terms), solved(*terms, max_iterations=3)
    engd.solve(problem, max_iterations=1).save(tmp_path / "first.npz")
    carried = engd.solve(problem, start=engd.load(tmp_path / "first.npz", problem), max_iterations=2)
    np.testing.assert_array_equal(carried.theta, whole.theta)
    whole.save(tmp_path / "whole.npz")
    for copy in (engd.load(tmp_path / "whole.npz"), pickle.loads(pickle.dumps(whole))):
        assert np.allclose(copy("field0", x=[0.49, 0.51], y=0), whole(exact + 0 * u, x=[0.49, 0.51], y=0), atol=1e-7)
    with pytest.raises(ValueError, match="problem"):
        engd.load(tmp_path / "whole.npz", Problem(*maxwell(inside(Ball(0.5001, x=0, y=0)), 10)[0]))


def test_inside_is_a_condition_on_any_shape():
    shape, at = (Ball(0.6, x=0, y=0) | engd.Polygon(x=[0, 1, 1], y=[0, 0, 1])) - Box(x=(-1, 0), y=(-1, 0)), Field(PLATE)
    solution = solved(Energy(stored(at), PLATE), Residual(at, PLATE.boundary))
    assert solution(inside(shape), x=[-0.3, -0.3, 0.9, 0.5], y=[0.3, -0.3, 0.8, 0.9]).tolist() == [1, 0, 1, 0]
    area = 0.36 * pi * 5 / 8 + 0.5
    assert abs(solution(integral(np.where(inside(shape), 1, 0), PLATE)) - area) < 1e-9
    with pytest.raises(ValueError, match="bounded solid"):
        inside(PLATE.boundary)


# Solids in space.


@cache
def level_in(solid):
    u = Field(solid)
    return u, solved(Energy(stored(u) + (u - 1) ** 2, solid))


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.floats(0.1, 0.25), st.floats(0.3, 0.7), st.floats(0.3, 0.7))
def test_a_drilled_block_has_its_volume_and_its_surface(radius, x, y):
    solid = CUBE - Ball(radius, x=x, y=y) * Box(z=(-1, 2))
    u, solution = level_in(solid)
    assert abs(solution(integral(u, solid)) - (1 - pi * radius**2)) < 1e-9
    assert abs(solution(integral(u, solid.boundary)) - (6 - 2 * pi * radius**2 + 2 * pi * radius)) < 1e-9


@pytest.mark.slow
def test_the_divergence_theorem_holds_where_curved_surfaces_cross():
    solid = CUBE - Ball(0.2, x=0.4, y=0.5) * Box(z=(-1, 2)) - engd.Ellipsoid((0.3, 0.2, 0.25), x=0.6, y=0.55, z=0.9)
    u, solution = level_in(solid)
    flux = integral(u * normal_derivative(X**3 + Y * Z**2, solid.boundary), solid.boundary)
    assert abs(solution(flux) / solution(integral(u * (6 * X + 2 * Y), solid)) - 1) < 1e-8


@pytest.mark.slow
def test_an_equation_of_diffusion_in_a_hollow_solid_is_solved_as_its_energy():
    hollow = Ball(0.3, x=0.5, y=0.4, z=0.5)
    u = Field(CUBE - hollow)
    miss = u - SMOOTH * cos(Z)
    solution = solved(
        Residual(engd.div((1 + X * Y) * grad(miss, X, Y, Z), X, Y, Z) - miss, CUBE - hollow),
        Residual(miss, CUBE.boundary),
        Residual(normal_derivative(miss, hollow.boundary, of=CUBE - hollow) + 2 * miss, hollow.boundary),
        tol=1e-5,
    )
    assert error_of(solution, u, SMOOTH * cos(Z), CUBE) < 1e-5
    assert "cells of degree" in str(solution) and "term0  rms residual" in str(solution)


@pytest.mark.slow
def test_a_sphere_in_a_cube_has_its_capacity():
    """The value is from curved elements of high order."""
    cube, void = Box(x=(-1, 1), y=(-1, 1), z=(-1, 1)), Ball(0.4, x=0.2, y=0.1, z=0)
    u = Field(cube - void)
    walls = Residual(u, cube.boundary), Residual(u - 1, void.boundary)
    solution = solved(Residual(laplacian(u, X, Y, Z), cube - void), *walls, tol=1e-3)
    assert abs(solution(integral(normal_derivative(u, void.boundary), void.boundary)) / -7.90779 - 1) < 1e-5


@pytest.mark.slow
def test_a_drilled_bracket_sways_as_finite_elements_find():
    """The value is from curved elements of high order."""
    base, upright = Box(x=(0, 60), y=(0, 40), z=(0, 10)), Box(x=(50, 60), y=(0, 40), z=(0, 50))
    solid, top = (base | upright) - Ball(5, x=25, y=20) * Box(z=(-1, 11)), upright.face(z=50)
    u = Field(solid, shape=(3,))
    solution = solved(Energy(2.1e5 * elastic(u, (X, Y, Z)), solid), Energy(-u[0], top), Residual(u, base.face(x=0)))
    assert abs(solution(integral(u[0], top)) / 400 / 0.08120 - 1) < 1e-3


# The flux through a wall. Each solve is rough, so that only the balance gives these digits.

BORE = Ball(0.2, x=0.4, y=0.5)
LEFT, RIGHT = SQUARE.face(x=0), SQUARE.face(x=1)
POLE = log((X + 0.3) ** 2 + (Y - 0.4) ** 2)
FLUX_OF_POLE = -2 * (np.arctan(0.6 / 0.3) + np.arctan(0.4 / 0.3))
"""That through the left side of the square."""


def test_the_flux_into_a_hole_has_more_digits_than_the_field_and_its_estimate_knows():
    shape = SQUARE - BORE
    u, exact = Field(shape), log((X - 0.45) ** 2 + (Y - 0.5) ** 2)
    solution = solved(Energy(stored(u), shape), Residual(u - exact, shape.boundary), tol=1e-3)
    flux = integral(normal_derivative(u, BORE.boundary), BORE.boundary)
    error = abs(solution(flux) - 4 * pi)
    assert error / (4 * pi) < error_of(solution, u, exact, shape)
    assert 0.1 < solution.error(flux) / error < 30


def test_the_outflow_is_the_source_despite_a_singular_corner():
    shape = PLATE - Box(x=(-1, 0), y=(-1, 0))
    u = Field(shape)
    solution = solved(Energy((1 + X**2) * stored(u) - u, shape), Residual(u, shape.boundary), tol=1e-3)
    assert abs(solution(integral((1 + X**2) * normal_derivative(u, shape.boundary), shape.boundary)) + 3) < 1e-7


WALLS = {
    "plain": lambda u: [Energy(stored(u), SQUARE)],
    "held twice and loaded too": lambda u: [
        Energy(stored(u), SQUARE),
        Residual(1e6 * (u - POLE), LEFT & Box(x=(-1, 1), y=(0, 0.37))),
        Energy(3 * Y * u, LEFT),
    ],
    "another coefficient on the wall itself": lambda u: [Energy(np.where(X > 0, 1, 9) * stored(u), SQUARE)],
    "an energy in two parts": lambda u: [
        Energy(stored(u), part) for part in (SQUARE & Ball(0.5, x=0, y=0.2), SQUARE - Ball(0.5, x=0, y=0.2))
    ],
}


@pytest.mark.parametrize("name", WALLS)
def test_the_flux_through_a_held_wall_is_the_same_in_any_words(name):
    u = Field(SQUARE)
    loads = Energy(-normal_derivative(POLE, SQUARE.boundary) * u, SQUARE.boundary)
    solution = solved(*WALLS[name](u), loads, Residual(u - POLE, LEFT), tol=1e-4)
    assert abs(solution(integral(-u.diff(X), LEFT)) / FLUX_OF_POLE - 1) < 1e-9


def test_a_support_of_rubber_carries_the_whole_load():
    u = Field(SQUARE, shape=(2,))
    gradient = tensor(np.eye(2)) + grad(u, X, Y)
    logarithm = log(np.linalg.det(gradient))
    rubber = Energy((gradient.T @ gradient).trace() / 2 - logarithm + logarithm**2, SQUARE)
    solution = solved(rubber, Residual(u, LEFT), Energy(-0.8 * u[0] - 0.1 * u[1], RIGHT), tol=1e-3)
    stress = gradient + (2 * logarithm - 1) * np.linalg.inv(gradient).T
    assert np.allclose([solution(integral(stress[row, 0], LEFT)) for row in (0, 1)], [0.8, 0.1], rtol=1e-6, atol=0)


def test_a_load_that_a_condition_on_an_integral_takes_up_is_no_flux():
    u, exact = Field(SQUARE), sin(2 * pi * Y) * exp(cos(2 * pi * X))
    held = Residual(u, SQUARE.face(y=0) | SQUARE.face(y=1)), Residual(integral(u, LEFT))
    solution = solved(Energy(stored(u) + laplacian(exact, X, Y) * u, SQUARE), Energy(1e-2 * u, LEFT), *held, tol=1e-3)
    assert abs(solution(integral(u.diff(X), LEFT))) < 1e-6


# What nothing holds.


def test_a_body_in_balance_floats_and_one_that_is_not_has_no_minimum():
    u = Field(SQUARE, shape=(2,))
    pulled = Energy(elastic(u, (X, Y)), SQUARE), Energy(-u[0], SQUARE.face(x=1))
    floating = solved(*pulled, Energy(u[0], SQUARE.face(x=0)))
    assert "not unique" in floating.message
    assert np.allclose(floating(stress_of(u, (X, Y)), x=0.3, y=0.8), [[1, 0], [0, 0]], atol=1e-10)
    falling = engd.solve(Problem(*pulled))
    assert not falling.success and "no minimum" in falling.message and "moves freely" in falling.message


def test_a_mean_holds_the_level():
    u, exact = Field(DISK), X * (3 - X**2 - Y**2) + 7
    solution = solved(Energy(stored(u) - 8 * X * u, DISK), Residual(integral(u, DISK) / pi - 7))
    assert error_of(solution, u, exact, DISK) < 1e-11 and "not unique" not in solution.message


def test_an_energy_that_curves_downwards_has_no_minimum():
    u = Field(SQUARE)
    solution = engd.solve(Problem(Energy(stored(u) - 15 * u**2 - u, SQUARE), Residual(u, SQUARE.boundary)))
    assert not solution.success and "no minimum" in solution.message


def test_conditions_that_contradict_each_other_are_no_success():
    u = Field(SQUARE)
    held = Energy(stored(u), SQUARE), Residual(u - X, SQUARE.boundary)
    assert not engd.solve(Problem(*held, Residual(u - 1, SQUARE.face(x=0))), max_iterations=3).success
    assert not engd.solve(Problem(*held, Constraint(u >= 0.5, SQUARE.face(x=0))), max_iterations=3).success


# Nonlinear energies.


def test_scherks_surface_is_found():
    u, exact = Field(PLATE), log(cos(X) / cos(Y))
    solution = solved(Energy(sqrt(1 + 2 * stored(u)), PLATE), Residual(u - exact, PLATE.boundary), tol=1e-8)
    assert error_of(solution, u, exact, PLATE) < 1e-8


def test_an_energy_with_no_stiffness_at_its_start_is_minimised():
    u, exact = Field(DISK), 0.75 * 0.5 ** (1 / 3) * (1 - (X**2 + Y**2) ** (2 / 3))
    solution = solved(Energy(stored(u) ** 2 - u, DISK), Residual(u, DISK.boundary), tol=1e-4)
    assert error_of(solution, u, exact, DISK) < 3e-4


def test_a_saddle_is_left_and_a_guess_picks_the_well():
    u = Field(SQUARE)
    wells = Energy(stored(u) + (u**2 - 1) ** 2, SQUARE)
    assert abs(abs(solved(wells)(u, x=0.3, y=0.6)) - 1) < 1e-10
    for sign in (-1, 1):
        assert abs(solved(wells, start={u: sign * (0.3 + X / 5)})(u, x=0.3, y=0.6) - sign) < 1e-10


def test_rubber_is_stretched_evenly():
    """With a stretch of 2 along x, the free sides of this neo-Hookean material need s² = 1 − 2 log(2s)."""
    u = Field(SQUARE, shape=(2,))
    gradient = tensor(np.eye(2)) + grad(u, X, Y)
    logarithm = log(np.linalg.det(gradient))
    rubber = Energy((gradient.T @ gradient).trace() / 2 - logarithm + logarithm**2, SQUARE)
    held = Residual(u[0] - X, SQUARE.face(x=0) | SQUARE.face(x=1)), Residual(u[1], Points(x=0, y=0))
    side = solved(rubber, *held)(gradient[1, 1], x=0.4, y=0.7)
    assert abs(side**2 - 1 + 2 * log(2 * side)) < 1e-10


def test_curl_determinant_and_inverse_agree_with_numpy():
    u, solution = level_in(CUBE)
    at, vector = {"x": 0.3, "y": 0.5, "z": 0.7}, tensor([X * Y**2, sin(Z) * X + Y, exp(X * Y) + Z**2]) * u
    slopes = solution(grad(vector, X, Y, Z), **at)
    turning = (slopes - slopes.T)[[2, 0, 1], [1, 2, 0]]
    assert np.allclose(solution(engd.curl(vector, X, Y, Z), **at), turning)
    assert np.isclose(solution(engd.curl(vector[:2], X, Y), **at), turning[2])
    assert np.allclose(solution(engd.curl(vector[0], X, Y), **at), [slopes[0, 1], -slopes[0, 0]])
    for function in (np.linalg.det, np.linalg.inv):
        assert np.allclose(solution(function(grad(vector, X, Y, Z)), **at), function(slopes))
    with pytest.raises(ValueError, match="square matrix"):
        np.linalg.det(vector)
    with pytest.raises(ValueError, match="curl needs"):
        engd.curl(vector, X, Y)


# Inequalities.

LEAVES = 1 - sqrt(2 / 9)
HANGING = 4.5 * np.maximum(abs(X) - LEAVES, 0) ** 2 - 1
"""A string under a load of 9, over a floor at −1."""

STRINGS = {
    "a constraint": lambda u: [Energy(stored(u) + 9 * u, LINE), Constraint(u >= -1, LINE)],
    "two bounds in other units": lambda u: [
        Energy(1e9 * (stored(u) + 9 * u), LINE),
        Constraint((1e-6 * u >= -1e-6) & (u <= 5), LINE),
    ],
    "a minimum": lambda u: [Residual(np.minimum(9 - u.diff(X, X), u + 1), LINE)],
    "a maximum": lambda u: [Residual(-3 * np.maximum(-1 - u, u.diff(X, X) - 9), LINE)],
}


@pytest.mark.parametrize("name", STRINGS)
def test_a_string_lies_on_the_floor(name):
    u = Field(LINE)
    solution = solved(*STRINGS[name](u), Residual(u, LINE.boundary), tol=1e-6)
    assert error_of(solution, u, HANGING, LINE) < 1e-5
    assert solution(u, x=np.linspace(-1, 1, 2001)).min() > -1 - 1e-5


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_volume_is_held_under_a_ceiling(is_bound):
    u, exact = Field(LINE), 1 - (np.maximum(abs(X) - 0.4, 0) / 0.6) ** 2
    volume = Constraint(integral(u, LINE) >= 1.6) if is_bound else Residual(integral(u, LINE) - 1.6)
    solution = solved(Energy(stored(u), LINE), Residual(u, LINE.boundary), volume, Constraint(u <= 1, LINE), tol=1e-6)
    assert error_of(solution, u, exact, LINE) < 1e-5


@pytest.mark.slow
def test_a_bound_on_the_slope_gives_plastic_torsion():
    u, radius = Field(DISK), np.hypot(X, Y)
    twisted = Energy(stored(u) - 4 * u, DISK), Residual(u, DISK.boundary)
    solution = solved(*twisted, Constraint(stored(u) <= 0.5, DISK), tol=2e-4)
    assert error_of(solution, u, np.where(radius > 0.5, 1 - radius, 0.75 - radius**2), DISK) < 2e-4


def test_a_block_falls_onto_its_support():
    u = Field(SQUARE, shape=(2,))
    loaded = Energy(elastic(u, (X, Y)), SQUARE), Energy(0.01 * u[1], SQUARE.face(y=1))
    solution = solved(*loaded, Residual(u[0], SQUARE.face(x=0)), Constraint(u[1] >= -0.3, SQUARE.face(y=0)))
    assert abs(solution(u[1], x=0.5, y=1) + 0.3 + 0.01 * (1 - 0.3**2)) < 1e-9


@pytest.mark.slow
def test_a_cylinder_gives_hertzs_pressure():
    """The block is a hundred times as wide as the contact, which changes the pressure by about 1e-4."""
    block, force, radius = Box(x=(-10, 10), y=(-10, 0)), 1e-3, 10
    u, depth, top = Field(block, shape=(2,)), Parameter(0), block.face(y=0)
    solution = solved(
        Energy(elastic(u, (X, Y)), block),
        Energy(-force * depth, Points(x=0, y=0)),
        Residual(u, block.face(y=-10)),
        Constraint(u[1] <= X**2 / (2 * radius) - depth, top),
    )
    half_width, shares = sqrt(4 * force * radius * (1 - 0.3**2) / pi), np.linspace(-0.9, 0.9, 19)
    pressure = solution(-stress_of(u, (X, Y))[1, 1], x=shares * half_width, y=0)
    assert np.allclose(pressure, 2 * force / (pi * half_width) * sqrt(1 - shares**2), rtol=2e-3, atol=0)


def test_a_level_rests_on_its_floor_in_time():
    span = Box(t=(0, 6))
    (t,), u = span.coordinates, Field(span)
    solution = solved(Residual(np.minimum(u.diff(t) + sin(t), u), span), Residual(u.at(t=0) - 1))
    assert error_of(solution, u, np.where(t < pi, np.maximum(cos(t), 0), 1 + cos(t)), span) < 1e-8


@pytest.mark.slow
def test_an_american_put_has_its_price_and_the_estimate_covers_the_bound():
    market = Box(s=(0, 400), t=(0, 1))
    (s, t), u = market.coordinates, Field(market)
    payoff, held = np.maximum(100 - s, 0), u.diff(t) - 0.02 * s**2 * u.diff(s, s) - 0.05 * s * u.diff(s) + 0.05 * u
    ends = Residual(u - 100, market.face(s=0)), Residual(u, market.face(s=400))
    solution = solved(Residual(np.minimum(held, u - payoff), market), Residual(u - payoff, market.face(t=0)), *ends)
    assert abs(solution(u, s=100, t=1) / 6.09037 - 1) < 1e-4
    assert 0 < solution(payoff - u, s=50, t=1) < 100 * solution.error()


def test_a_fitted_line_stays_under_a_ceiling():
    """The best line through (1, 1.5) has the slope Σ(1 − x)(1.5 − y)/Σ(1 − x)²."""
    level, slope, places = Parameter(0.2), Parameter(0.1), np.linspace(0, 1, 20)
    line = level + slope * X
    fit = solved(Residual(line - (1 + places), Points(x=places)), Constraint(line <= 1.5, Box(x=(0, 1))))
    assert abs(fit(slope) - (1 - places) @ (0.5 - places) / ((1 - places) @ (1 - places))) < 1e-3
    assert abs(fit(level + slope) - 1.5) < 1e-4


def test_a_constraint_needs_an_inequality():
    with pytest.raises(TypeError, match="needs an inequality"):
        Constraint(Field(LINE) - 1, LINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "trial",
    [Trial("solid", 2, "other-origin"), Trial("inclusion", 1, "other-units"), Trial("contact", 2, "mirrored")],
    ids=lambda trial: trial.source,
)
def test_a_member_of_each_family_is_solved_in_other_words(trial):
    result = attempt(trial)
    assert result.outcome is Outcome.solved and result.error < 1e-4, result
