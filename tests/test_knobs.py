"""Problems with knobs: coordinates along which no term differentiates, integrates or imposes anything."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import exp, log, pi, sin

import engd_np as engd
from benchmarks import designs
from engd_np import Box, Constant, Energy, Field, Problem, Residual, integral
from engd_np._geometry import SparseGrid

LINE, KNOBS = Box(x=(0, 1)), Box(a=(1, 2), b=(0, 1))
X, A, B = (LINE * KNOBS).coordinates
PLACES = dict(zip("xab", np.random.default_rng(0).uniform((0, 1, 0), (1, 2, 1), (100, 3)).T, strict=True))
SAG = (1 + B) / A * X * (1 - X) / 2


def assert_is(solution, field, exact, accuracy):
    assert solution.success, solution.message
    assert "nodes" in str(solution)
    assert solution(field, **PLACES) == pytest.approx(solution(exact, **PLACES), abs=accuracy)


@pytest.fixture(scope="module")
def string():
    u = Field(LINE * KNOBS)
    return engd.solve(Problem(Residual(A * u.diff(X, X) + 1 + B, LINE * KNOBS), Residual(u, LINE.boundary * KNOBS))), u


def test_a_surrogate_has_derivatives_in_its_knobs(string):
    solution, u = string
    assert_is(solution, u, SAG, 1e-13)
    assert_is(solution, u.diff(A, B, X), SAG.diff(A, B, X), 1e-9)
    assert np.isnan(solution(u, x=0.5, a=3, b=0.5))


def test_it_has_means_and_variances(string):
    solution, u = string
    mean = integral(u, KNOBS)
    assert solution(mean, x=[0.5, 0]) == pytest.approx([1.5 * log(2) / 8, 0], abs=1e-13)
    assert solution(integral((u - mean) ** 2, KNOBS), x=0.5) == pytest.approx(
        (7 / 6 - 2.25 * log(2) ** 2) / 64, rel=1e-11
    )
    assert solution(integral(u, LINE * KNOBS)) == pytest.approx(log(2) / 8, rel=1e-12)
    assert solution(integral(u, Box(a=(1, 1.5))), x=0.5, b=0) == pytest.approx(log(1.5) / 8, rel=1e-12)


def wordings():
    whole, u = Box(b=(0, 1), x=(0, 1), a=(1, 2)), Field(LINE * KNOBS)
    v, equation = Field(whole), A * u.diff(X, X) + 1 + B
    return {
        "one box": (v, Residual(A * v.diff(X, X) + 1 + B, whole), Residual(v, whole.face(x=0) | whole.face(x=1))),
        "at": (u, Residual(equation, KNOBS * LINE), Residual(u.at(x=0), KNOBS), Residual(u.at(x=1), KNOBS)),
        "energy": (u, Energy(A * u.diff(X) ** 2 / 2 - (1 + B) * u, LINE * KNOBS), Residual(u, LINE.boundary * KNOBS)),
    }


@pytest.mark.parametrize("name", wordings())
def test_knobs_are_found_in_other_words(name):
    u, *terms = wordings()[name]
    assert_is(engd.solve(Problem(*terms), tol=1e-8), u, SAG, 1e-8)


def test_an_eigenvalue_is_a_field_of_the_knobs():
    u, level = Field(LINE * KNOBS), Field(KNOBS)
    problem = Problem(
        Residual(A * u.diff(X, X) + (level - B) * u, LINE * KNOBS),
        Residual(u, LINE.boundary * KNOBS),
        Residual(integral(u**2, LINE) - 1, KNOBS),
    )
    assert_is(engd.solve(problem, start={u: sin(pi * X), level: 12}), level, A * pi**2 + B, 1e-11)


def test_a_complex_field_and_a_constant():
    u, c = Field(LINE * KNOBS, dtype=complex), Constant(1.0)
    wave = (c + B) * exp(1j * A * X)
    solution = engd.solve(
        Problem(Residual(u.diff(X, X) + A**2 * u, LINE * KNOBS), Residual(u - wave, LINE.boundary * KNOBS))
    )
    assert_is(solution, u, wave, 1e-11)
    assert solution.derivative(u, c, x=0.5, a=2, b=0.3) == pytest.approx(exp(1j), abs=1e-10)


def test_an_equation_for_a_number():
    knobs = KNOBS * Box(x=(0, 1), c=(0, 0.2))
    u, c = Field(knobs), knobs.coordinates[-1]
    equation = A * u - c * sin(u) - B - X
    solution = engd.solve(Problem(Residual(equation, knobs)), tol=1e-7)
    assert solution.success and abs(solution(equation, c=0.13, **PLACES)).max() < 1e-5


@pytest.mark.parametrize("iterations", [4, 7])
def test_the_estimate_is_the_error(iterations):
    u, bump = Field(LINE * KNOBS), A * exp(-5 * (X - B) ** 2)
    problem = Problem(Residual((u - bump).diff(X, X), LINE * KNOBS), Residual(u - bump, LINE.boundary * KNOBS))
    solution = engd.solve(problem, max_iterations=iterations)
    error = np.linalg.norm(solution(u - bump, **PLACES)) / np.linalg.norm(solution(bump, **PLACES))
    assert 1e-12 < error / 2 < solution.error() < 30 * error


@pytest.mark.parametrize("load", [np.where(A < 1.4, 1, 2), abs(A - 1.4), 1 + 50 * exp(-(((A - 1.37) / 0.002) ** 2))])
def test_cells_take_a_family_that_is_sharp_in_a_knob(load):
    u = Field(LINE * KNOBS)
    solution = engd.solve(Problem(Residual(u.diff(X, X) + load + B, LINE * KNOBS), Residual(u, LINE.boundary * KNOBS)))
    assert solution.success
    assert solution(u - (load + B) / 8, x=0.5, a=[1.2, 1.37, 1.41], b=0.3) == pytest.approx(0, abs=1e-8)


def test_a_peak_between_the_nodes_is_no_success():
    knobs = KNOBS * Box(c=(0, 1))
    u, load = Field(LINE * knobs), 1 + 50 * exp(-(((A - 1.37) / 0.002) ** 2))
    solution = engd.solve(Problem(Residual(u.diff(X, X) + load, LINE * knobs), Residual(u, LINE.boundary * knobs)))
    assert not solution.success and "narrow feature" in solution.message and "a = 1.37" in solution.message


@pytest.mark.parametrize("load", [0, 2])
def test_knobs_that_change_nothing(load):
    u = Field(LINE * KNOBS)
    problem = Problem(Residual(A * (u.diff(X, X) + load), LINE * KNOBS), Residual(u, LINE.boundary * KNOBS))
    assert_is(engd.solve(problem), u, load * X * (1 - X) / 2, 1e-13)


def test_a_member_without_a_solution_is_named():
    u = Field(LINE * KNOBS)
    problem = Problem(Residual(u.diff(X, X) + (A + 2 * B) * exp(u), LINE * KNOBS), Residual(u, LINE.boundary * KNOBS))
    solution = engd.solve(problem)
    assert not solution.success
    assert "the problem at a = " in solution.message and "no solution" in solution.message


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(0, 99))
def test_a_grid_interpolates_and_integrates_its_own_polynomials(dimension, seed):
    rng, grid = np.random.default_rng(seed), SparseGrid.first(dimension)
    for _ in range(3):
        grid = grid.grown(rng.uniform(size=grid.count) ** 4, 6)
    factors, places = rng.normal(size=grid.count), rng.uniform(-1, 1, (dimension, 9))

    def polynomial(at):
        return (factors @ np.prod(at ** grid.degrees[..., None], axis=1))[:, None]

    assert len(np.unique(grid.degrees, axis=0)) == grid.count == 19
    assert grid.values(grid.surpluses(polynomial(grid.nodes)), places) == pytest.approx(polynomial(places), abs=1e-10)
    means = np.prod(np.where(grid.degrees % 2, 0, 1 / (grid.degrees + 1)), axis=1)
    assert grid.weights() @ polynomial(grid.nodes) == pytest.approx(factors @ means, abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("build", [designs.uncertain_rod, designs.harvest])
def test_many_knobs_reach_six_digits(build):
    problem, error_of = build()
    solution = engd.solve(problem)
    assert solution.success and error_of(solution) < 1e-6
